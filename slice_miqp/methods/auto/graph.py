"""AutoSLICE from end to end."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np

from slice_miqp.core.checks import check_fraction, check_integer, check_memory, check_positive
from slice_miqp.core.criteria import supportable_size
from slice_miqp.core.graph import Graph
from slice_miqp.core.moments import Moments
from slice_miqp.core.types import Floats, Ints
from slice_miqp.gaussian import with_precision
from slice_miqp.methods.auto.candidates import ALL_PAIRS, closest_columns
from slice_miqp.methods.auto.columns import Knowledge, WorkingColumns, check_knowledge
from slice_miqp.methods.auto.neighbourhoods import BYTES_A_PAIR, choose_neighbourhoods
from slice_miqp.methods.auto.network import Network, Problem
from slice_miqp.methods.auto.result import Learned, assemble
from slice_miqp.methods.auto.sampler import average_graphs
from slice_miqp.methods.auto.settle import completed, first_network, with_edges
from slice_miqp.methods.method import Method
from slice_miqp.prepare import Preparation, Prepared, prepare
from slice_miqp.prepare.evidence import (
    Evidence,
    alternate,
    causes_note,
    choose_causes,
    first_evidence,
    loadings,
    needs_graph,
    revise,
)
from slice_miqp.prepare.factors import seeks_causes
from slice_miqp.prepare.prepared import SKIPPABLE
from slice_miqp.runtime.jit import has_compiled
from slice_miqp.runtime.workers import begin_run

_RING = 80  # nodes; enough for a pass over all pairs, and for the sparse precision matrix


def auto_graph(data: Any, false_share: float = 0.05, **options: Any) -> Graph:
    """Learn the graph from rows, which may have missing cells, or from `Moments`.

    `AutoSLICE` describes the options; it calls `transform` `column_transform`.
    """
    return AutoMethod(false_share=false_share, **options)(data)


@dataclass(frozen=True, kw_only=True)
class AutoMethod(Method):
    """AutoSLICE, with its options."""

    false_share: float = 0.05
    transform: str = "auto"
    adjust: Any = "auto"
    subject: Any = "auto"
    lags: Any = "auto"
    factors: Any = "auto"
    skip: Any = ()
    required: Any = ()
    forbidden: Any = ()
    max_degree: int | None = None
    effort: float = 1.0

    takes_gaps = takes_root = True

    def __post_init__(self) -> None:
        super().__post_init__()
        capped = self.max_degree is not None
        vars(self).update(
            false_share=check_fraction("false_share", self.false_share),
            max_degree=check_integer("max_degree", self.max_degree) if capped else None,
            effort=check_positive("effort", self.effort),
        )

    @classmethod
    def as_given(cls, **options: Any) -> Self:
        """Return the method for rows that are prepared already: no step changes them."""
        return cls(
            transform="none",
            adjust=None,
            subject=None,
            lags=0,
            factors=0,
            skip=SKIPPABLE,
            **options,
        )

    def _learn(self, prepared: Prepared) -> tuple[Graph, Floats]:
        moments, learned = prepared.moments, None
        check_memory(
            BYTES_A_PAIR * moments.p**2 * moments.holds_matrix, f"AutoSLICE on {moments.p} columns"
        )
        knowledge = check_knowledge(moments, self.required, self.forbidden, self.max_degree)
        columns = WorkingColumns(prepared, knowledge)
        if len(columns.order) > 1:
            learned, evidence = self._choose_edges(prepared, columns, knowledge)
            moments = evidence.tested
        settings = {"false_share": self.false_share, "transform": self.transform}
        settings |= prepared.gaps.notes[0].figures if prepared.gaps else {}
        settings |= {"max_degree": self.max_degree} if self.max_degree else {}
        settings |= {"effort": self.effort} if self.effort != 1 else {}
        graph = assemble(prepared, columns, knowledge, learned, self.max_degree, settings)
        if learned and evidence.n_causes:
            causes = loadings(prepared, evidence).T
            by_cause = {f"loading_{k}": column for k, column in enumerate(causes, 1)}
            notes = (causes_note(prepared, evidence), *graph.notes)
            graph = replace(graph, node_data={**graph.node_data, **by_cause}, notes=notes)
        if has_compiled():
            _compile_for_larger_tables()
        return with_precision(graph, moments), moments.mean

    def _choose_edges(
        self, prepared: Prepared, columns: WorkingColumns, knowledge: Knowledge
    ) -> tuple[Learned, Evidence]:
        """Return what was learned of the working columns, and the evidence under their graph."""
        evidence, gaps = first_evidence(prepared, columns.order), prepared.gaps
        n = evidence.observed.n
        rows = np.full(len(prepared.labels), n) if gaps is None else gaps.observed * n // gaps.n
        row_caps = _row_caps(rows[columns.order])
        caps = np.minimum(row_caps, self.max_degree or row_caps)
        known = Knowledge(*map(columns.to_working, knowledge))
        begin_run(("auto", prepared.moments.root, *known, caps, self.false_share, self.effort))
        quick = _QuickGraphs(row_caps, known, self)
        if needs_graph(prepared, evidence):
            evidence = alternate(prepared, evidence, quick.edges, 0)
        network = quick.network(evidence)
        if seeks_causes(prepared, network.problem.tested, network.edges):
            evidence = choose_causes(prepared, evidence, quick.edges)
        network = network if evidence is network.problem.evidence else quick.network(evidence)
        if not network.problem.tested.holds_matrix:
            network = completed(network, self.false_share)
        neighbourhoods = choose_neighbourhoods(network, caps, self.effort)
        if prepared.reliability is not None and len(columns.order) > ALL_PAIRS:
            problem = network.problem.node_by_node(prepared.reliability)
            network = Network(problem, network.pairs, network.edges)
        network = with_edges(network, neighbourhoods.pairs, self.false_share)
        posterior = average_graphs(network, self.false_share)
        learned = Learned(neighbourhoods, evidence.searched, posterior, row_caps)
        if gaps is not None and not np.array_equal(posterior.network.edges, evidence.pairs):
            evidence = revise(prepared, evidence, posterior.network.edges)
        return learned, evidence


class _QuickGraphs:
    """Graphs by tests alone. On a wide table, only the final one is worth passes over all pairs."""

    def __init__(self, caps: Ints, known: Knowledge, method: AutoMethod) -> None:
        self._given, self._false_share = (caps, known, method.n_jobs), method.false_share
        self._latest: Network | None = None
        self._closest: dict[int, Ints] = {}  # by the number of causes

    def network(self, evidence: Evidence) -> Network:
        """Climb from the evidence's own edges."""
        if self._latest is None or self._latest.problem.evidence is not evidence:
            problem = Problem.of(evidence, *self._given)
            narrow = problem.tested.holds_matrix
            if narrow or evidence.n_causes not in self._closest:
                self._closest[evidence.n_causes] = closest_columns(problem)
            closest = self._closest[evidence.n_causes]
            network = first_network(problem, closest, evidence.pairs, self._false_share)
            self._latest = completed(network, self._false_share) if narrow else network
        return self._latest

    def edges(self, evidence: Evidence) -> tuple[Ints, Floats]:
        """Return the edges, and the z of each."""
        network = self.network(evidence)
        return network.edges, network.z[network.present]


@cache
def _compile_for_larger_tables() -> None:
    """Finish the first run's pause with what a larger table needs, so that there is no second."""
    nodes = np.arange(_RING)
    moments = Moments.from_data(np.random.default_rng(0).normal(size=(2 * _RING, _RING)))
    ring = np.unique(np.sort(np.column_stack([nodes, np.roll(nodes, 1)])), axis=0)
    with_precision(Graph(moments.labels, ring, np.zeros(_RING)), moments)
    evidence = first_evidence(prepare(moments, Preparation()), nodes)
    closest_columns(Problem.of(evidence, nodes, Knowledge(ring[:0], ring[:0]), 1))


def _row_caps(rows: Ints) -> Ints:
    """Return the most neighbours that each column's number of values can support."""
    cap_of = {count: supportable_size(count, len(rows)) for count in set(rows.tolist())}
    return np.array([cap_of[count] for count in rows.tolist()], np.int64)
