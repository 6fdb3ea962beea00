"""How often each edge comes back when the rows are resampled, and how exact its weight is."""

import pickle
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController, threadpool_limits

from slice_miqp.analysis.centrality import SLOW_MEASURES, group_codes, measures_of
from slice_miqp.analysis.centrality_stability import (
    DROPPED_SHARES,
    case_dropping_note,
    centrality_intervals,
)
from slice_miqp.analysis.intervals import partial_intervals, refit_intervals
from slice_miqp.analysis.resampling import Learner, as_learner
from slice_miqp.analysis.units import FIT_ERRORS, Sample, resampler
from slice_miqp.core.checks import check_fraction, check_integer
from slice_miqp.core.errors import InputError
from slice_miqp.core.graph import Graph
from slice_miqp.core.moments import Moments
from slice_miqp.core.notes import Note, find_note
from slice_miqp.core.solution import Status
from slice_miqp.core.table import Table, as_pandas
from slice_miqp.core.types import Bools, Floats, Ints, Label
from slice_miqp.gaussian.model import as_generator, gaussian_rows
from slice_miqp.prepare import Prepared
from slice_miqp.runtime.checkpoint import Journal
from slice_miqp.runtime.pools import may_spawn
from slice_miqp.runtime.workers import count_workers, open_journal, run_tasks

RESAMPLINGS = ("halves", "bootstrap")
SAVED_FORMAT = "resamples 1"  # of an `_Outcome` in a checkpoint, and of the draws behind it

_WORTH_PROCESSES = 8.0  # seconds of work, below which starting them costs more than they save
_FEWEST_DRAWS, _MOST_DRAWS = 50, 200  # for a standard error, which is then right to 10 or 5%
_NETWORKS = ("temporal", "between")  # those that a graph may carry beside its own


@dataclass(frozen=True, eq=False, repr=False)
class Stability:
    """Edge frequencies and intervals.

    Attributes
    ----------
    graph : the graph of all rows, with "frequency", "lower" and "upper" in its `edge_data`, and
        intervals in its `centrality()`. So have its `temporal` and `between`, if any.
    pairs : array of shape (k, 2); every pair that all rows or any resample chose, sorted.
    partial_correlation : each pair's weight in `graph`; 0 where it is no edge.
    frequency : the share of resamples that chose the pair.
    lower, upper : an interval for its partial correlation, at the full sample size.
    n_resamples : how many were drawn.
    n_failed : how many gave no graph. The frequencies leave them out, and are NaN if all did.
    n_degenerate : how many failed, or lost a column's variation or the precision matrix.
    """

    graph: Graph
    pairs: Ints
    partial_correlation: Floats
    frequency: Floats
    lower: Floats
    upper: Floats
    n_resamples: int
    n_failed: int
    n_degenerate: int

    @property
    def coefficients(self) -> dict[str, float]:
        """Each centrality's case-dropping stability coefficient; empty unless it was asked for."""
        note = find_note(self.graph.notes, "case_dropping")
        return dict(note.figures["coefficients"]) if note else {}

    def to_frame(self) -> Any:
        """Return a row for each pair in `pairs`."""
        evidence = {"frequency": self.frequency, "lower": self.lower, "upper": self.upper}
        pairs = Graph(self.graph.labels, self.pairs, self.partial_correlation, edge_data=evidence)
        return pairs.to_frame()

    def __repr__(self) -> str:
        steady = np.count_nonzero(self.graph.edge_data["frequency"] >= 0.5)
        return (
            f"<Stability: {steady} of {len(self.graph.pairs)} edges return in at least half of "
            f"{self.n_resamples} resamples ({self.n_degenerate} degenerate)>"
        )


class _Job(NamedTuple):
    learn: Learner
    sample: Sample
    labels: tuple[Label, ...]
    varies: Bools
    seed: int


class _Outcome(NamedTuple):
    edges: dict[str, Any]  # the `_keys` and the weights of each of `_networks`
    failure: str = ""
    lost_column: bool = False
    has_precision: bool = True
    timed_out: bool = False


class _Results(NamedTuple):
    sample: Sample
    by_halves: bool  # whether the weights are partial correlations of the sample's own rows
    resampling: str
    seed: int
    confidence: float
    groups: Any
    resamples: list[_Outcome]
    subsamples: list[_Outcome]  # of case dropping, by each of `DROPPED_SHARES` in turn


def stability(
    estimator: Any,
    data: Any,
    n_resamples: int = 200,
    random_state: Any = 0,
    n_jobs: int | None = -1,
    *,
    resampling: str = "halves",
    confidence: float = 0.95,
    groups: Any = None,
    case_dropping: int = 0,
) -> Stability:
    """Refit on resampled rows; give each pair's frequency, and intervals for weights and nodes.

    Rows that belong together are drawn together: a subject's, a block of a series, exact repeats.

    Parameters
    ----------
    estimator : a graph estimator, a pipeline that ends in one, or a function from data to a Graph.
    data : rows, or `Moments`, whose rows are then taken to be Gaussian.
    n_resamples : how many fits.
    random_state : a seed or a NumPy generator.
    n_jobs : the number of workers; it does not change the result.
    resampling : "halves" draws half of the rows without replacement. "bootstrap" draws n rows with
        replacement, which doubles the noise that a method expects and so inflates false edges.
    confidence : the level of the intervals.
    groups : the nodes' groups, as in `Graph.centrality`, for the bridge measures.
    case_dropping : how many further fits give the centralities' stability coefficients: 0, or at
        least 200. It also adds intervals for closeness, betweenness and predictability.

    Examples
    --------
    >>> import slice_miqp as sm
    >>> rows = sm.models.chain(6).sample(500, random_state=0)
    >>> result = sm.stability(sm.AutoSLICE(), rows, n_resamples=20)
    >>> bool(result.graph.edge_data["frequency"].min() > 0.9)
    True
    """
    learn = as_learner(estimator)
    n_resamples = check_integer("n_resamples", n_resamples)
    confidence = check_fraction("confidence", confidence)
    if not isinstance(resampling, str) or resampling not in RESAMPLINGS:
        raise InputError(f"resampling must be 'halves' or 'bootstrap'; got {resampling!r}")
    if check_integer("case_dropping", case_dropping, 0):  # 95% of fewer than 20 would mean all
        check_integer("case_dropping", case_dropping, 20 * len(DROPPED_SHARES))
    count_workers(n_jobs)
    rng = as_generator(random_state)
    rows = gaussian_rows(data, rng) if isinstance(data, Moments) else data
    graph = learn(data)
    group_codes(graph, groups)  # refuses bad groups before the long work
    learn, sample = resampler(estimator, rows, graph, independent=isinstance(data, Moments))
    job = _Job(learn, sample, graph.labels, _varying(sample.rows), int(rng.integers(2**63)))
    draws: list[tuple[str | float, int]] = [(resampling, k) for k in range(n_resamples)]
    draws += [(DROPPED_SHARES[k % len(DROPPED_SHARES)], k) for k in range(case_dropping)]
    journal = _open_journal(estimator, rows, graph, job)
    with threadpool_limits(1):  # as in the workers, so that even the rounding is the same
        outcomes = _run_all(job, draws, n_jobs, journal)
        parts = outcomes[:n_resamples], outcomes[n_resamples:]
        by_halves = isinstance(sample.rows, Prepared) and graph.temporal is None
        return _summarise(
            graph, _Results(sample, by_halves, resampling, job.seed, confidence, groups, *parts)
        )


def _open_journal(estimator: Any, rows: Any, graph: Graph, job: _Job) -> Journal | None:
    # Of a function, only its name and its graph can be known.
    own = not isinstance(job.sample.rows, Prepared)
    function = (getattr(estimator, "__qualname__", ""), graph.pairs) if own else ()
    cells = _cells(rows)
    identity = (
        SAVED_FORMAT, cells.shape, cells.tolist() if cells.dtype.kind == "O" else cells,
        graph.labels, graph.method, graph.settings, [note.kind for note in graph.notes if own],
        _cells(job.sample.rows).shape, job.sample.units.codes, job.seed, *function,
    )  # fmt: skip
    return open_journal(identity, lambda outcome: not outcome.timed_out)


def _run_all(
    job: _Job, draws: list[Any], n_jobs: int | None, journal: Journal | None
) -> list[_Outcome]:
    """Time one resample, then run the rest. Never on threads: a solver or function may mind."""
    saved = journal.load(draws) if journal else {}
    waiting = [draw for k, draw in enumerate(draws) if k not in saved]
    began = time.perf_counter()
    done = dict(run_tasks(_resample, job, waiting[:1], 1, label="First resample", journal=journal))
    left = (time.perf_counter() - began) * (len(waiting) - 1)
    spread = count_workers(n_jobs) > 1 and len(waiting) > 2 and left > _WORTH_PROCESSES
    spread = spread and may_spawn() and _pickles(job.learn)
    rest, n_jobs = [draw for draw in draws if draw not in done], n_jobs if spread else 1
    done.update(
        run_tasks(
            _resample, job, rest, n_jobs, processes=spread, label="Resamples", journal=journal
        )
    )
    return [_Outcome(*done[draw]) for draw in draws]


def _pickles(learn: Learner) -> bool:
    from joblib.externals.loky.backend.reduction import dumps

    try:
        dumps(learn)
    except (pickle.PicklingError, TypeError):
        return False
    return True


@cache  # finding them takes longer than a small fit
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (it has a BLAS of its own, which is found only once loaded)

    return ThreadpoolController()


def _resample(job: _Job, draw: tuple[str | float, int]) -> _Outcome:
    part = job.sample.draw(draw[0], job.seed, draw[1])
    try:
        with _thread_pools().limit(limits=1):
            graph = job.learn(part)
        if graph.labels != job.labels:
            raise InputError("its graph has other nodes than that of all rows")
    except FIT_ERRORS as error:
        return _Outcome({}, failure=str(error) or repr(error))
    return _Outcome(
        {name: (_keys(x), x.weights) for name, x in _networks(graph).items()},
        lost_column=bool((job.varies & ~_varying(part)).any()),
        has_precision=graph.precision_diagonal is not None,
        timed_out=any(solution.status is Status.TIME_LIMIT for solution in graph.solutions),
    )


def _cells(rows: Any) -> np.ndarray:
    rows = rows.table if isinstance(rows, Prepared) else rows
    values = np.asarray(rows.values if isinstance(rows, Table) else as_pandas(rows))
    return values if values.dtype.kind in "fiub" else values.astype(object)


def _varying(rows: Any) -> Bools:
    values = _cells(rows)
    if values.dtype.kind == "O":  # text, for a pipeline to deal with, or pandas' own gaps
        import pandas as pd

        return np.asarray(pd.DataFrame(values).nunique() > 1)
    return np.asarray(np.fmin.reduce(values) < np.fmax.reduce(values))


def _networks(graph: Graph) -> dict[str, Graph]:
    beside = {name: getattr(graph, name) for name in _NETWORKS}
    return {"": graph} | {name: other for name, other in beside.items() if other is not None}


def _keys(graph: Graph) -> Ints:
    p, lags = len(graph.labels), 0 if graph.lags is None else graph.lags
    return np.asarray((lags * p + graph.pairs[:, 0]) * p + graph.pairs[:, 1])


def _from_keys(like: Graph, keys: Any, weights: Any) -> Graph:
    p = len(like.labels)
    lags, cells = np.divmod(np.asarray(keys, np.int64), p * p)
    pairs, weights = np.column_stack(np.divmod(cells, p)), np.asarray(weights, np.float64)
    return Graph(like.labels, pairs, weights, lags=lags if like.directed else None)


def _summarise(graph: Graph, results: _Results) -> Stability:
    found = {name: _assess(name, network, results) for name, network in _networks(graph).items()}
    own, outcomes = found.pop(""), results.resamples
    expected = graph.precision_diagonal is not None
    odd = sum(o.lost_column or (expected and not o.has_precision) for o in outcomes)
    notes = []
    if failures := [outcome.failure for outcome in outcomes if outcome.failure]:
        text = f"Resamples that gave no graph, left out: {len(failures)} ({failures[0]})."
        notes.append(Note(text, "failed_resamples", resamples=len(failures)))
    if odd:
        text = f"Resamples with a constant column or no precision matrix, kept: {odd}."
        notes.append(Note(text, "degenerate_resamples", resamples=odd))
    if stopped := sum(outcome.timed_out for outcome in outcomes):
        text = f"Resamples that reached the time limit, and may vary by run: {stopped}."
        notes.append(Note(text, "stopped_resamples", resamples=stopped))
    beside: dict[str, Any] = {name: other.graph for name, other in found.items()}
    graph = replace(own.graph, notes=(*own.graph.notes, *notes), **beside)
    return replace(own, graph=graph, n_degenerate=own.n_failed + odd)


def _assess(name: str, graph: Graph, results: _Results) -> Stability:
    """Return the figures of one of `_networks`."""

    def refit(outcome: _Outcome) -> Graph | None:
        return _from_keys(graph, *outcome.edges[name]) if name in outcome.edges else None

    refits = [x for x in map(refit, results.resamples) if x is not None]
    pairs, frequency, lower, upper = _edge_figures(graph, refits, results)
    edges = _keys(pairs).searchsorted(_keys(graph))
    evidence = {"frequency": frequency[edges], "lower": lower[edges], "upper": upper[edges]}

    measures, nodes = measures_of(graph, results.groups), dict(graph.node_data)
    del measures["community"]
    if graph.directed:
        del measures["predictability"]  # it is no function of the weights
    notes = [_resamples_note(graph, len(refits), results)]
    if name and not refits:
        text = "No resample had enough subjects or rows for this network, so it was not assessed."
        notes = [Note(text, "failed_resamples", resamples=len(results.resamples))]
    elif results.subsamples:
        step = len(DROPPED_SHARES)
        levels = [[*map(refit, results.subsamples[k::step])] for k in range(step)]
        notes.append(case_dropping_note(graph, levels, measures))
    else:
        measures = {key: x for key, x in measures.items() if key not in SLOW_MEASURES}
    if some := refits[:_MOST_DRAWS]:
        draws, freedom = _independent(len(some), results), results.sample.units.freedom
        nodes |= centrality_intervals(graph, some, measures, draws, freedom, results.confidence)
        if results.groups is not None:
            nodes["bridge_group"] = group_codes(graph, results.groups)

    graph = replace(
        graph, edge_data={**graph.edge_data, **evidence}, node_data=nodes,
        notes=(*graph.notes, *notes),
    )  # fmt: skip
    total, failed = len(results.resamples), len(results.resamples) - len(refits)
    return Stability(
        graph, pairs.pairs, pairs.weights, frequency, lower, upper, total, failed, failed
    )


def _edge_figures(
    graph: Graph, refits: Sequence[Graph], results: _Results
) -> tuple[Graph, Floats, Floats, Floats]:
    """Return a graph of every pair that was chosen, and their frequencies and intervals."""
    drawn = np.concatenate([np.empty(0, np.int64), *map(_keys, refits)])
    keys = np.union1d(drawn, _keys(graph))
    pair, edges = keys.searchsorted(drawn), keys.searchsorted(_keys(graph))
    estimate = np.zeros(len(keys))
    estimate[edges] = graph.weights
    pairs, counts = _from_keys(graph, keys, estimate), np.bincount(pair, minlength=len(keys))
    sample, confidence = results.sample, results.confidence
    ends = np.full((2, len(keys)), np.nan)
    if results.by_halves and len(keys):
        n_halves = min(max(len(results.resamples) // 2, _FEWEST_DRAWS), _MOST_DRAWS)
        ends = partial_intervals(sample, graph, pairs.pairs, n_halves, results.seed, confidence)
    if not refits:
        return pairs, np.full(len(keys), np.nan), ends[0], ends[1]

    weights = np.concatenate([refit.weights for refit in refits])
    squares = np.bincount(pair, (weights - estimate[pair]) ** 2, len(keys)) / counts.clip(1)
    frequency, draws = counts / len(refits), _independent(len(refits), results)
    rough = refit_intervals(
        graph, squares[edges], frequency[edges], draws, sample.units.freedom, confidence
    )
    lower, upper = np.where(np.isnan(ends[:, edges]), rough, ends[:, edges])
    ends[:, edges] = np.minimum(lower, graph.weights), np.maximum(upper, graph.weights)
    return pairs, frequency, ends[0], ends[1]


def _independent(count: int, results: _Results) -> float:
    """Return how many of so many resamples are independent: a split's halves mirror each other."""
    return count / 2 if results.resampling == "halves" else count


def _resamples_note(graph: Graph, used: int, results: _Results) -> Note:
    units, drawn = results.sample.units, results.sample.units.describe(results.resampling)
    text = (
        f"An edge's {100 * results.confidence:g}% interval says how exactly all the rows fix its "
        f"weight. Its frequency is the share of {used:,} refits, on {drawn}, that chose it again."
    )
    if results.resampling == "halves" or units.kind == "series":
        text += " Half of the rows show less, so a weak edge can be real and yet seldom return."
    if "probability" in graph.edge_data:
        text += " Its probability, which rests on all the rows, says whether it is there at all."
    text += (
        " A centrality's interval shows only how its estimate varies: it can miss the true value "
        "where edges are too weak to be found."
    )
    return Note(
        text, "resamples", unit=units.kind, units=units.size, resamples=used, drawn=drawn,
        resampling=results.resampling, level=100 * results.confidence,
        intervals="halves" if results.by_halves else "refits",
    )  # fmt: skip
