"""The practical form: an adaptive rate, averaging, and an exact refit on a shortlist."""

import copy
import math
from dataclasses import asdict, replace
from functools import cached_property
from itertools import combinations
from os import PathLike
from typing import Any, Self

import numpy as np

from slice_miqp.core.checks import check_degree, check_integer, check_memory
from slice_miqp.core.graph import Graph
from slice_miqp.core.least_squares import fit_supports
from slice_miqp.core.moments import Moments, repair_correlation
from slice_miqp.core.notes import Note
from slice_miqp.core.problem import SubsetProblem
from slice_miqp.core.solution import Answer, Solution, Status
from slice_miqp.core.types import Floats, Ints, Label
from slice_miqp.gaussian import with_precision
from slice_miqp.methods.slice import edge_rule, join_neighbourhoods
from slice_miqp.runtime.workers import raise_if_cancelled, run_tasks
from slice_miqp.solvers.refit import build_solutions
from slice_miqp.solvers.registry import get_solver
from slice_miqp.streams import share_out, state
from slice_miqp.streams.rows import Screen, as_batch
from slice_miqp.streams.weights import kernels
from slice_miqp.streams.weights.options import METHOD, WeightsOptions

_KIND = "learner"
_NO_HOLDOUT = np.empty((0, 0))
_LEAST_EIGENVALUE = 1e-3  # of a correlation matrix that gaps in the rows made indefinite
_FEW_SUBSETS = 300  # up to here, fitting them all costs less than starting a search


class Learner:
    """Learns a graph from a stream in O(p^2) time a row, and O(p^2) memory."""

    def __init__(self, labels: tuple[Label, ...], options: WeightsOptions) -> None:
        self.labels, self.options, self.n_rows = labels, options, 0
        p = len(labels)
        check_degree(options.d, options.d + 2, p)
        check_memory(8 * 8 * p * p, f"a stream of {p} columns")
        half_life = self.options.half_life
        self._keep = 1.0 if half_life is None else 0.5 ** (1 / half_life)
        self._screen = Screen(p, self.options.assume_centered)
        self._sums = np.zeros((3, p))
        self._tallies = np.zeros((p, 2))
        self._losses, self._average, self._products, self._squares = np.zeros((4, p, p))

    def update(self, rows: Any, n_jobs: int | None = 1) -> None:
        """Learn from more rows. A bad row refuses the whole batch."""
        values = as_batch(rows, self.labels, self.n_rows).values
        for outdated in ("moments", "graph"):
            vars(self).pop(outdated, None)
        step = kernels.rows_at_once(len(self.labels))
        for start in range(0, len(values), step):
            raise_if_cancelled()
            piece = values[start : start + step]
            self._learn(self._screen.clean(piece), n_jobs)
            self.n_rows += len(piece)

    @property
    def weights(self) -> Floats:
        """Row i holds the averaged weights that predict standardised column i."""
        return self._begun()._average.copy()

    @cached_property
    def moments(self) -> Moments:
        """Summarise the rows so far, weighted by age. Each pair uses the rows that have both."""
        learner = self._begun()
        weight, mean, squares = learner._sums
        lengths = np.sqrt(learner._squares)
        lengths = lengths * lengths.T
        correlation = np.divide(learner._products, lengths, out=lengths, where=lengths > 0)
        if learner._screen.unused.any():
            correlation = repair_correlation(correlation, _LEAST_EIGENVALUE)[0]
        count = max(2, self._effective_rows())
        moments = Moments.from_covariance(correlation, count, self.labels)
        unit, origin = learner._screen.unit, learner._screen.origin
        return replace(
            moments,
            mean=origin + unit * mean,
            scale=unit * np.sqrt(squares / np.where(weight > 0, weight, 1.0)),
            assume_centered=self.options.assume_centered,
        )

    @cached_property
    def graph(self) -> Graph:
        """Refit each node on the best d of its 2d heaviest weights, and keep mutual pairs."""
        d, learner, moments = self.options.d, self._begun(), self.moments
        settings = asdict(self.options) | {"edge_rule": edge_rule(self.options.kappa)}
        del settings["variance_bound"], settings["delta"]  # only the published form uses them
        if moments.n < d + 2:
            note = Note(f"No edges yet: d={d} needs at least {d + 2} rows.", "too_few_rows")
            none = np.empty((0, 2), np.int64)
            return Graph(self.labels, none, np.empty(0), self.n_rows, METHOD, settings, (note,))
        solutions = refit_shortlists(moments, learner._average, d)
        graph = replace(
            join_neighbourhoods(moments, solutions, self.options.kappa),
            method=METHOD,
            settings=settings,
            notes=moments.notes + learner._screen.notes(self.labels),
        )
        return with_precision(graph, moments)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the whole state, atomically."""
        header = {
            "labels": state.labels_to_json(self.labels),
            "settings": asdict(self.options),
            "n_rows": self.n_rows,
        }
        state.save_state(path, _KIND, header, self._arrays())

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Resume from a file that `save` wrote."""
        with state.open_state(path, _KIND) as (header, arrays):
            learner = cls(
                state.labels_from_json(header["labels"]), WeightsOptions(**header["settings"])
            )
            learner.n_rows = check_integer("n_rows", header["n_rows"], least=0)
            state.restore_arrays(learner._arrays(), arrays)
        return learner

    def _arrays(self) -> dict[str, np.ndarray]:
        names = ("sums", "tallies", "losses", "average", "products", "squares")
        return {name: getattr(self, f"_{name}") for name in names} | self._screen.arrays()

    def _begun(self) -> Self:
        """Return this learner or, while it holds its first rows back, a copy that used them."""
        if not self._screen.holding:
            return self
        early = copy.deepcopy(self)
        early._learn(early._screen.clean(np.empty((0, len(self.labels))), release=True), 1)
        return early

    def _learn(self, rows: Floats, n_jobs: int | None) -> None:
        deviations = np.empty_like(rows)
        kernels.standardise(rows, self._sums, self._keep, self.options.assume_centered, deviations)
        shared = (rows, deviations, float(self.options.l1_bound or self.options.d), self._keep)
        by_node = (self._losses, self._average, self._tallies, self._products, self._squares)
        blocks = share_out(len(self.labels), rows.size * len(self.labels), n_jobs)
        if len(blocks) == 1:
            _advance((*shared, by_node), blocks[0])
            return
        for (first, end), parts in run_tasks(_advance, (*shared, by_node), blocks, n_jobs):
            for whole, part in zip(by_node, parts, strict=True):
                whole[first:end] = part

    def _effective_rows(self) -> int:
        if self._keep == 1:
            return self.n_rows
        faded = self._keep**self.n_rows
        return round((1 + self._keep) / (1 - self._keep) * (1 - faded) / (1 + faded))


def _advance(shared: tuple[Any, ...], block: tuple[int, int]) -> list[Floats]:
    """Update a block of nodes and return its state, which another process cannot share."""
    rows, deviations, l1_bound, keep, by_node = shared
    first, end = block
    parts = [whole[first:end] for whole in by_node]
    if not parts[0].flags.writeable:
        parts = [part.copy() for part in parts]
    kernels.update_weights(rows, first, *parts[:3], l1_bound, keep, 0.0, _NO_HOLDOUT, 1)
    kernels.update_products(deviations, first, *parts[3:], keep)
    return parts


def refit_shortlists(moments: Moments, weights: Floats, d: int) -> list[Solution]:
    """Fit each node on the best d of the 2d columns that it weighs most."""
    p = moments.p
    size = np.where(moments.constant, -1.0, np.abs(weights))
    np.fill_diagonal(size, -2.0)
    width = min(2 * d, p - 1)
    shortlists = np.sort(np.argsort(-size, axis=1, kind="stable")[:, :width], axis=1)
    if math.comb(width, d) <= _FEW_SUBSETS:
        supports = _try_all(moments, shortlists, d)
    else:
        supports = [_search(moments, node, row, d) for node, row in enumerate(shortlists)]
    answers = [Answer(support, 0.0, Status.HEURISTIC, "weights") for support in supports]
    return build_solutions(moments, range(p), answers)


def _try_all(moments: Moments, shortlists: Ints, d: int) -> list[tuple[int, ...]]:
    nodes = np.arange(moments.p)
    subsets = shortlists[:, list(combinations(range(shortlists.shape[1]), d))]
    rss = fit_supports(moments, nodes.repeat(subsets.shape[1]), subsets.reshape(-1, d))[1]
    return list(map(tuple, subsets[nodes, rss.reshape(moments.p, -1).argmin(axis=1)].tolist()))


def _search(moments: Moments, node: int, shortlist: Ints, d: int) -> tuple[int, ...]:
    others = tuple(np.setdiff1d(np.arange(moments.p), shortlist).tolist())
    return get_solver("search").solve(SubsetProblem(moments, node, d, exclude=others)).support
