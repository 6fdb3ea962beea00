"""The search's batch interface: many (target, size) jobs on one table."""

import math
import time
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from slice_miqp.core.least_squares import fit_supports, least_squares, reaches, rounding, spans
from slice_miqp.core.moments import Moments
from slice_miqp.core.problem import SubsetProblem
from slice_miqp.core.tolerances import CLEAR_VOLUME, EXACT_FIT, PROOF_TOLERANCE
from slice_miqp.core.types import Bools, Floats, Ints
from slice_miqp.runtime.workers import open_journal
from slice_miqp.solvers.registry import Solver
from slice_miqp.solvers.search.bounds import BoundLadder
from slice_miqp.solvers.search.kernels.lanes import WIDTH
from slice_miqp.solvers.search.kernels.record import Records
from slice_miqp.solvers.search.kernels.seeds import Eligible
from slice_miqp.solvers.search.ledger import Ledger
from slice_miqp.solvers.search.strategy import prove
from slice_miqp.solvers.search.tasks import Context, Order, Task, TaskResult, perform, writable

# Lowering a column's variance by this many squared errors keeps the screens true of the data.
_MARGIN = 4 / PROOF_TOLERANCE
_HARMLESS_ERROR = 1e-11  # its margin lies within the shift that the kernels make anyway
_WIDEST_MARGIN = 1e-3  # a wider one would screen out too little


class Results(NamedTuple):
    """The best subsets of each job, best first."""

    supports: Ints  # [job, rank, slot], sorted and padded with -1
    rss: Floats  # [job, rank]: RSS/TSS to about nine digits, inf where there is no subset
    lower_bound: Floats  # on every subset of the job
    proved: Bools
    ended: Bools  # no limit stopped it; if it is still unproved, rounding cannot decide
    tied: Bools  # another subset fits as well as the best


class Search:
    """Exact best subsets for any columns of one table. Set-up is kept between calls."""

    _forced: Ints = np.empty(0, np.int64)

    def __init__(self, moments: Moments, distances: Floats | None = None) -> None:
        """`distances` replaces the columns' own errors and resolutions."""
        self._moments, p = moments, moments.p
        corr, root = writable(moments.correlation), writable(moments.root)
        if p < WIDTH:  # the kernels read whole tiles
            corr, root = np.eye(WIDTH), np.zeros((WIDTH, max(WIDTH, root.shape[1])))
            corr[:p, :p], root[:p, : moments.root.shape[1]] = moments.correlation, moments.root
        self._rounding = np.zeros((2, len(corr)))
        self._rounding[:, :p] = rounding(moments, slice(None)) if distances is None else distances
        error, resolution = self._rounding
        if (worst := float(error.max())) > _HARMLESS_ERROR:
            corr = corr - np.diag(np.minimum(_MARGIN * error**2, _WIDEST_MARGIN))
        usable, twin = np.zeros(len(corr), bool), np.full(len(corr), -1)
        usable[:p] = ~moments.constant
        for copy, original in reversed(moments.duplicates.items()):
            apart = np.linalg.norm(root[copy] - np.sign(corr[copy, original]) * root[original])
            if apart <= math.hypot(resolution[copy], resolution[original]):
                usable[copy], twin[original] = False, copy
        self._ladder = BoundLadder(corr, root, worst)
        self._corr, self._root, self._eligible = corr, root, Eligible(usable, twin)

    @property
    def _context(self) -> Context:
        return Context(self._corr, self._root, self._rounding, self._eligible, self._ladder.bounds)

    @staticmethod
    def of(problem: SubsetProblem) -> "Search":
        """Return a search for the problem's target that honours its include, exclude and ridge."""
        problem = problem.without_ridge()
        restricted = problem.include or problem.exclude
        return _RestrictedSearch(problem) if restricted else Search(problem.moments)

    def solve(
        self,
        targets: Any,
        sizes: Any,
        *,
        cutoffs: Any = None,
        n_best: int = 1,
        max_work: float | None = None,
        time_limit: float | None = None,
        n_jobs: int | None = 1,
    ) -> Results:
        """Find the `n_best` best subsets for each pair of a target and a size.

        Parameters
        ----------
        cutoffs : seek only subsets whose RSS/TSS is below these.
        max_work : a budget for each job, in counted units of roughly a nanosecond.
        time_limit : seconds for the whole call.
        """
        if time_limit is not None:
            load_kernels()  # compiling is not charged to the limit
        deadline = None if time_limit is None else time.time() + time_limit
        asked = _empty_records(targets, sizes, cutoffs, n_best)
        records, left, has_twin = self._run(asked, max_work, deadline, n_jobs)
        best, ended = records.rss[:, 0], left == math.inf
        # Where subsets run out before the ranks do, the doubtful ones would have filled them.
        last = np.minimum(records.rss[:, n_best - 1], records.cutoffs)
        return Results(
            records.supports[:, :n_best],
            records.rss[:, :n_best],
            np.minimum(
                np.minimum(left, records.doubts).clip(0.0), np.minimum(best, records.cutoffs)
            ),
            ended & reaches(records.doubts, last),
            ended,
            np.isfinite(best) & (best > 0) & ((records.rss[:, 1] == best) | has_twin),
        )

    def _run(
        self, records: Records, max_work: float | None, deadline: float | None, n_jobs: int | None
    ) -> tuple[Records, Floats, Bools]:
        """Return the records, the bounds on what is left, and which best subsets hold a twin."""
        self._ladder.widen(records.supports.shape[2])
        n_best = records.rss.shape[1] - 1
        identity = ("search", self._moments.correlation, *records[:3], n_best, max_work)
        check = partial(_fits_the_data, self._moments, records.targets)
        journal = open_journal(identity, lambda result: not TaskResult(*result).stopped, check)
        ledger = Ledger(self._context, records, n_jobs, deadline, journal)

        trivial = self._moments.constant[records.targets] | (records.sizes == 0)
        ledger.left[trivial] = math.inf
        records.rss[trivial & (records.cutoffs >= 1), 0] = 1.0
        prove(
            ledger,
            self._ladder,
            math.inf if max_work is None else float(max_work),
            len(self._forced),
        )
        has_twin = np.append(self._eligible.twin >= 0, False)[records.supports[:, 0]]
        return records, ledger.left, np.asarray(has_twin.any(axis=1))


class _RestrictedSearch(Search):
    """A search on what the forced columns leave unexplained of the target and the free ones.

    Sizes and supports count the forced columns.
    """

    def __init__(self, problem: SubsetProblem) -> None:
        moments, self._forced = problem.moments, np.array(problem.include, np.int64)
        self._columns = columns = np.append(problem.free, problem.target)
        kept = list(problem.include)
        basis, triangle = np.linalg.qr(moments.root[kept].T)
        if len(triangle) < len(kept) or abs(triangle.diagonal().prod()) < CLEAR_VOLUME:
            kept = least_squares(moments, problem.target, kept).kept
            basis, triangle = np.linalg.qr(moments.root[kept].T)
        residuals = moments.root[columns]
        coef = np.linalg.solve(triangle, (residuals @ basis).T)
        for _ in range(2):  # the second projection removes what rounding left of the first
            residuals -= residuals @ basis @ basis.T
        # A residual carries the rounding of every column in it, magnified as it is scaled up.
        lengths = np.linalg.norm(residuals, axis=1) + 1e-30
        own = rounding(moments, slice(None)) ** 2
        distances = np.sqrt(own[:, columns] + own[:, kept] @ coef**2) / lengths
        lost = distances[1] >= 1
        lost[-1] = lengths[-1] ** 2 <= EXACT_FIT
        residuals[lost], distances[:, lost] = 0.0, 0.0
        self._unexplained = max(float(residuals[-1] @ residuals[-1]), 1e-300)
        # The share of an RSS that the screens vouch for: all of it, unless a margin was capped.
        self._vouched = 1 / (1 + distances[0].max() ** 2 / _WIDEST_MARGIN)
        if not spans(moments, kept, [*problem.include, *columns[:-1][lost[:-1]]]):
            self._vouched = 0.0
        rows = np.vstack([residuals.T, np.zeros(len(residuals))])  # never fewer than two
        super().__init__(Moments.from_data(rows, assume_centered=True), distances)

    def _run(
        self, records: Records, max_work: float | None, deadline: float | None, n_jobs: int | None
    ) -> tuple[Records, Floats, Bools]:
        free = _empty_records(
            len(self._columns) - 1,
            records.sizes - len(self._forced),
            records.cutoffs / self._unexplained,
            records.rss.shape[1] - 1,
        )
        free, left, has_twin = super()._run(free, max_work, deadline, n_jobs)
        absent = np.iinfo(np.int64).max
        chosen = np.where(free.supports < 0, absent, self._columns[free.supports])
        forced = np.where(np.isfinite(free.rss)[..., None], self._forced, absent)
        supports = np.sort(np.concatenate([forced, chosen], axis=2))
        if self._vouched < 1 - 1 / _MARGIN:
            screened = np.minimum(np.minimum(free.rss[:, -2], free.cutoffs), left).clip(0.0, 1.0)
            vouched = np.where(free.sizes > 0, self._vouched * screened, math.inf)
            free = free._replace(doubts=np.minimum(free.doubts, vouched))
        found = records._replace(
            supports=np.where(supports == absent, -1, supports),
            rss=free.rss * self._unexplained,
            doubts=free.doubts * self._unexplained,
        )
        return found, left * self._unexplained, has_twin


@cache
def load_kernels() -> None:
    """Compile the kernels, or load them from numba's cache, by running each on a tiny problem."""
    search = Search(Moments.from_covariance(np.eye(3), n=5))
    search.solve(0, 2)
    for task in (Task(np.arange(1), 0.0, 1.0), Task(np.arange(1), sweep=True)):
        perform(search._context, Order(task, _empty_records(0, 2, None, 1), np.zeros(1), None))


def _fits_the_data(moments: Moments, targets: Ints, task: Task, result: Any) -> bool:
    """Whether each subset of a saved result has the RSS that is saved beside it."""
    saved = TaskResult(*result)
    rss, supports = np.array(saved.rss, np.float64), np.array(saved.supports, np.int64)
    found = np.isfinite(rss)
    refit = fit_supports(moments, targets[task.jobs][found.nonzero()[0]], supports[found])[1]
    well_formed = np.shape(saved.left) == task.jobs.shape and supports.min() >= -1
    return well_formed and np.allclose(refit, rss[found], rtol=Solver.tolerance, atol=0)


def _empty_records(targets: Any, sizes: Any, cutoffs: Any, n_best: int) -> Records:
    jobs = np.broadcast(targets, sizes).size
    each_size = np.full(jobs, sizes, np.int64)
    return Records(
        np.full(jobs, targets, np.int64),
        each_size,
        np.full(jobs, math.inf if cutoffs is None else cutoffs, np.float64),
        np.full((jobs, n_best + 1), math.inf),
        np.full((jobs, n_best + 1, each_size.max(initial=1)), -1, np.int64),
        np.full(jobs, math.inf),
    )
