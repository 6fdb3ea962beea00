"""Each node's neighbours and their number, by the extended BIC.

Stepwise fits give the score to beat. That score becomes a cutoff on RSS at each size, under which
the exact search has little left to explore. A size whose cutoff lies below the RSS of the fit on
all columns needs no search at all.
"""

from dataclasses import replace
from functools import cached_property
from math import comb, log
from typing import Any, NamedTuple

import numpy as np

from slice_miqp.core.checks import check_memory
from slice_miqp.core.criteria import ebic_penalty, rss_for_score, score
from slice_miqp.core.moments import Moments
from slice_miqp.core.problem import SubsetProblem
from slice_miqp.core.tolerances import NO_VARIANCE
from slice_miqp.core.types import Bools, Floats, Ints
from slice_miqp.methods.auto.columns import Knowledge
from slice_miqp.methods.auto.network import Network
from slice_miqp.solvers.search.engine import Search
from slice_miqp.solvers.search.kernels.stepwise import (
    FORBIDDEN,
    PRESENT,
    REQUIRED,
    stepwise_subsets,
)

N_RUNNERS_UP = 3
NEAR_TIE = 6.0  # in EBIC: odds of 20 to 1
SIZES_AHEAD = 2  # beyond the best, that are always searched, and for runners-up too

# The sizes that the full fit leaves open, times the columns, up to which a node's far sizes are
# searched. Below it they nearly always end, and add a few percent to a fit; above, time multiplies.
_FAR_REACH = 140
_SEARCHED_COLUMNS = 500  # beyond, the search's set-up alone costs more than the rest of a fit
BYTES_A_PAIR = 26  # beside the moments: their working copy, the search's bounds, the full fit
_PILOTS = 4  # nodes of each size, that show whether the search can finish there
_WORK_A_SUBSET = 10  # where no bound helps
_LARGEST_SIZE = 128  # of a regression; a node's degree can still be larger
_WORK_A_COLUMN, _LEAST_WORK, _MOST_WORK = 2e3, 4e5, 4e6  # for one size of one node
_MOST_WORK_IN_ALL = 1e10  # for one size of every node


class Candidate(NamedTuple):
    """A neighbourhood, its RSS/TSS and its EBIC."""

    ebic: float
    support: tuple[int, ...]
    rss: float


class Neighbourhoods(NamedTuple):
    """For each node: its candidates, best first, and how far the proof went."""

    candidates: list[list[Candidate]]
    proved_size: Ints  # no allowed subset of up to this size scores better than the first
    proved: Bools  # that size is the node's cap
    lower_bounds: Floats  # [node, size], on RSS/TSS

    @property
    def pairs(self) -> Ints:
        """Each node with each of its best neighbours."""
        chosen = [(i, j) for i, found in enumerate(self.candidates) for j in found[0].support]
        return np.array(chosen, np.int64).reshape(-1, 2)


def choose_neighbourhoods(network: Network, caps: Ints, effort: float) -> Neighbourhoods:
    """Fit each node stepwise, and by exact search where that can finish."""
    evidence, tested, _, knowledge, n_jobs, _ = network.problem
    same = evidence.searched is evidence.tested
    moments = tested if same else evidence.searched.select(evidence.columns)
    searched = tested.p <= _SEARCHED_COLUMNS * effort
    if searched and not moments.holds_matrix:
        check_memory(BYTES_A_PAIR * moments.p**2, f"effort={effort:g} on {moments.p} columns")
        moments = replace(moments, correlation=moments.blocks(np.arange(moments.p)[None])[0])
    sizer = Sizer(moments, knowledge, caps)
    if not moments.holds_matrix:
        sizer.step_within(network)
        return sizer.result()
    sizer.step(np.arange(tested.p), sizer.state)
    if tested.n > tested.p:
        sizer.use_full_fit()
    if searched:
        _search(sizer, effort, n_jobs)
    return sizer.result()


def _search(sizer: "Sizer", effort: float, n_jobs: int | None) -> None:
    """Search size after size; a node's proof ends at the first size that outruns its budget."""
    p = sizer.moments.p
    budget = effort * min(max(_WORK_A_COLUMN * p, _LEAST_WORK), _MOST_WORK, _MOST_WORK_IN_ALL / p)
    search = Search(sizer.moments)
    going, searched = sizer.promising(search, budget, n_jobs), np.full(p, -1)  # the largest tried
    while True:
        last = np.minimum(sizer.limits, sizer.sizes + SIZES_AHEAD)
        last = np.minimum(last, np.maximum(2, searched * 3 // 2))  # a few sizes a batch
        counts = np.where(going, last - searched, 0).clip(0)
        if near := bool(counts.any()):
            nodes, offsets = np.nonzero(np.arange(counts.max()) < counts[:, None])
            sizes = searched[nodes] + 1 + offsets
            searched += counts
        else:
            nodes, sizes = sizer.far_sizes(going, effort, budget)
        if len(nodes) == 0:
            break
        going[nodes[~sizer.improve(search, nodes, sizes, budget, n_jobs, runners_up=near)]] = False


class Sizer:
    """Each node's best few candidates, starting from a stepwise fit, and a bound at each size."""

    def __init__(self, moments: Moments, knowledge: Knowledge, caps: Ints) -> None:
        self.moments, self._knowledge, self._n, p = moments, knowledge, moments.n, moments.p
        self._n_forced, banned = (np.bincount(pairs.ravel(), minlength=p) for pairs in knowledge)
        self._n_free = p - 1 - self._n_forced - banned
        self._caps = np.maximum(caps, self._n_forced)
        self.limits = np.maximum(np.minimum(caps, _LARGEST_SIZE), self._n_forced)
        self._penalty = self._penalties()
        self._bounds = np.zeros(self._penalty.shape)
        self._settled = np.zeros(self._penalty.shape, bool)  # no subset of the size scores better
        self._candidates: list[list[Candidate]] = [[] for _ in range(p)]
        self.sizes, self._best, self._to_beat = np.zeros(p, np.int64), np.empty(p), np.empty(p)

    @cached_property
    def state(self) -> np.ndarray:
        """What is known of each pair."""
        state = np.eye(len(self.sizes), dtype=np.int8) * np.int8(FORBIDDEN)
        for pairs, known in zip(self._knowledge, (REQUIRED, FORBIDDEN), strict=True):
            state[pairs[:, 0], pairs[:, 1]] = state[pairs[:, 1], pairs[:, 0]] = known
        return state

    def promising(self, search: Search, budget: float, n_jobs: int | None) -> Bools:
        """Mark the nodes whose own size is no larger than the search can finish at a few others."""
        going = np.ones(len(self.sizes), bool)
        for size in np.unique(self.sizes).tolist():
            if len(alike := np.flatnonzero(self.sizes == size)) < 2 * _PILOTS:
                continue
            pilots = alike[:: len(alike) // _PILOTS][:_PILOTS]
            sizes = np.minimum(self.limits[pilots], size + 1)
            if not self.improve(search, pilots, sizes, budget, n_jobs).any():
                return going & (self.sizes < size)
        return going

    def result(self) -> Neighbourhoods:
        """Return what is known by now."""
        still_open = self.open_sizes()
        proved = np.asarray(~still_open.any(axis=1))
        proved_size = np.where(proved, self._caps, (still_open.argmax(axis=1) - 1).clip(0))
        return Neighbourhoods(self._candidates, proved_size, proved, self._bounds)

    def open_sizes(self) -> Bools:
        """Mark, for each node, the sizes at which a subset might still score better."""
        cutoffs = rss_for_score(self._n, self._best[:, None], self._penalty)
        least = self._bounds.clip(NO_VARIANCE * (1 + 1e-9))  # so that two exact fits tie
        allowed = np.arange(cutoffs.shape[1]) <= self._caps[:, None]
        return allowed & ~self._settled & (cutoffs > least)

    def far_sizes(self, going: Bools, effort: float, budget: float) -> tuple[Ints, Ints]:
        """Return the next open sizes of those nodes that can hope to close them all."""
        far, p = self.open_sizes()[:, :-1], len(going)
        few = far.sum(axis=1) <= (_FAR_REACH * effort / p if self._n > p else 0)
        subsets = np.array([min(comb(p - 1, size), 2**60) for size in range(far.shape[1])], float)
        hopeful = going & (few | (far @ subsets * _WORK_A_SUBSET <= budget))
        nodes, sizes = np.nonzero(far & hopeful[:, None] & (far.cumsum(axis=1) <= SIZES_AHEAD + 1))
        return nodes, sizes

    def use_full_fit(self) -> None:
        """Bound every size by the fit on all columns, and step backwards from what that fit needs.

        Columns that help only together are invisible to forward steps, but not to this fit.
        """
        n, p, state = self._n, len(self.sizes), self.state
        strength, least_rss = _full_fits(self.moments)
        self._bounds[:] = least_rss[:, None]
        strength[(state == FORBIDDEN) | (state == REQUIRED)] = 0.0
        # The strengths that pay for a column under the BIC, and for a first one under the EBIC.
        useful, needed = np.sqrt(-np.expm1(-np.array([log(n), log(n * p * p)]) / (n - p)))
        missed = strength > needed
        missed[tuple(self.result().pairs.T)] = False
        nodes, start = np.flatnonzero(missed.any(axis=1)), state.copy()
        for node in nodes.tolist():
            strongest = np.argsort(-strength[node])[: self.limits[node] - self._n_forced[node]]
            start[node, strongest[strength[node, strongest] > useful]] = PRESENT
        self.step(nodes, start)

    def improve(
        self,
        search: Search,
        nodes: Ints,
        sizes: Ints,
        budget: float,
        n_jobs: int | None,
        runners_up: bool = True,
    ) -> Bools:
        """Look for the best subsets of these sizes; return which searches ran to the end."""
        to_beat = (self._to_beat if runners_up else self._best)[nodes]
        cutoffs = rss_for_score(self._n, to_beat, self._penalty[nodes, sizes])
        ended = np.ones(len(nodes), bool)
        jobs = np.flatnonzero(cutoffs > self._bounds[nodes, sizes].clip(NO_VARIANCE))
        self._settled[np.delete(nodes, jobs), np.delete(sizes, jobs)] = True
        if len(jobs) == 0:
            return ended
        nodes, sizes, cutoffs = nodes[jobs], sizes[jobs], cutoffs[jobs]
        options: dict[str, Any] = {"max_work": budget, "n_jobs": n_jobs}
        options["n_best"] = 1 + N_RUNNERS_UP * runners_up
        results = search.solve(nodes, sizes, cutoffs=cutoffs, **options)
        ended[jobs], bounds = results.proved, results.lower_bound
        found = self._scored(nodes, results.supports, results.rss)
        for job in np.flatnonzero(self._n_free[nodes] < len(self.sizes) - 1).tolist():
            node, size = int(nodes[job]), int(sizes[job])
            if not all(self._allowed(node, candidate.support) for candidate in found[job]):
                restricted = Search.of(self._problem(node, size))
                own = restricted.solve([node], size, cutoffs=cutoffs[job], **options)
                [found[job]] = self._scored(nodes[[job]], own.supports, own.rss)
                ended[jobs[job]], bounds[job] = own.proved[0], own.lower_bound[0]
        for node, candidates in zip(nodes.tolist(), found, strict=True):
            if candidates:
                self._rank(node, candidates)
        self._settled[nodes, sizes] |= ended[jobs]
        self._bounds[nodes, sizes] = np.maximum(self._bounds[nodes, sizes], bounds)
        return ended

    def _penalties(self) -> Floats:
        """Return the penalty by node and size. The last size stands for all beyond the limits."""
        beyond = self.limits.max() + 1
        penalty = np.empty((len(self.limits), beyond + 1))
        for nodes in self._alike(np.arange(len(penalty))):
            free, forced = self._n_free[nodes[0]], self._n_forced[nodes[0]]
            own = ebic_penalty(self._n, max(self._caps.max(), beyond), free, forced)
            penalty[nodes] = np.append(own[:beyond], own[beyond:].min())
        return penalty

    def _alike(self, nodes: Ints) -> list[Ints]:
        """Group nodes that have the same penalties."""
        kinds = (self._n_forced * len(self.limits) + self._n_free)[nodes]
        return [nodes[kinds == kind] for kind in np.unique(kinds)]

    def step(self, nodes: Ints, start: np.ndarray) -> None:
        """Fit nodes stepwise from the pairs that are present in `start`."""
        correlation, found = self.moments.correlation, []
        groups = self._alike(nodes)
        for alike in groups:
            penalty = self._penalty[alike[0]] / self._n
            supports, rss = stepwise_subsets(correlation, start, alike, self.limits, penalty)
            found += self._scored(alike, supports[:, None], rss[:, None])
        self._take(np.concatenate([nodes[:0], *groups]), found, 1)

    def step_within(self, network: Network) -> None:
        """Fit each node stepwise on its own candidates."""
        nodes, first = np.arange(len(self.sizes)), np.zeros(1, np.int64)
        supports: Ints = np.full((len(nodes), 1, self.limits.max()), -1)
        rss = np.empty((len(nodes), 1))
        states = network.by_slot(network.required * np.int8(REQUIRED))
        states = np.insert(states, network.lists.starts[:-1], FORBIDDEN).reshape(1, -1)
        for i, (others, correlation) in enumerate(network.candidates_of()):
            state = states[:, network.lists.starts[i] + i :][:, : len(correlation)].copy()
            most, penalty = self.limits[i : i + 1].clip(0, len(others)), self._penalty[i] / self._n
            [chosen], rss[i] = stepwise_subsets(correlation, state, first, most, penalty)
            supports[i, 0, : np.sum(chosen > 0)] = others[chosen[chosen > 0] - 1]
        self._take(nodes, self._scored(nodes, supports, rss), 0)

    def _take(self, nodes: Ints, found: list[list[Candidate]], settled: int) -> None:
        """Keep stepwise fits, whose first step saw every subset of up to `settled` columns."""
        self._settled[nodes] |= np.arange(len(self._settled.T)) <= settled
        for node, [candidate] in zip(nodes.tolist(), found, strict=True):
            if not self._candidates[node] or candidate.ebic < self._best[node]:
                self._rank(node, [candidate])

    def _scored(self, nodes: Ints, supports: Ints, rss: Floats) -> list[list[Candidate]]:
        """Return the candidates among padded subsets, which are indexed by node and rank."""
        sizes = (supports >= 0).sum(axis=2)
        scores = score(self._n, rss.clip(NO_VARIANCE), self._penalty[nodes[:, None], sizes])
        found: list[list[Candidate]] = [[] for _ in nodes]
        real, supports = np.isfinite(rss), supports[..., : sizes.max(initial=0)]
        columns = (real.nonzero()[0], scores[real], supports[real], sizes[real], rss[real])
        for row, ebic, padded, size, fit in zip(*(c.tolist() for c in columns), strict=True):
            found[row].append(Candidate(ebic, tuple(sorted(padded[:size])), fit))
        return found

    def _rank(self, node: int, found: list[Candidate]) -> None:
        known = {candidate.support: candidate for candidate in (*self._candidates[node], *found)}
        ranked = sorted(known.values())[: N_RUNNERS_UP + 1]
        best, near = ranked[0], ranked[0].ebic + NEAR_TIE
        self._candidates[node] = [candidate for candidate in ranked if candidate.ebic < near]
        self.sizes[node], self._best[node] = len(best.support), best.ebic
        self._to_beat[node] = min(near, ranked[-1].ebic) if len(ranked) > N_RUNNERS_UP else near

    def _allowed(self, node: int, support: tuple[int, ...]) -> bool:
        """Say whether a subset honours the node's known edges."""
        states = self.state[node, list(support)].tolist()
        return states.count(REQUIRED) == self._n_forced[node] and FORBIDDEN not in states

    def _problem(self, node: int, size: int) -> SubsetProblem:
        known = self.state[node]
        include, exclude = (
            tuple(np.flatnonzero(known == s).tolist()) for s in (REQUIRED, FORBIDDEN)
        )
        return SubsetProblem(self.moments, node, size, include, exclude)


def _full_fits(moments: Moments) -> tuple[Floats, Floats]:
    """Fit each column on all the others; return |partial correlations| and a bound under RSS/TSS.

    The shift lets dependent columns be inverted. It and the rounding, which is smaller, each raise
    an RSS by a share of at most the shift times the inverse's largest eigenvalue.
    """
    from scipy.linalg.lapack import dpotrf, dpotri

    shift = max(NO_VARIANCE, moments.p**2 * float(np.finfo(float).eps))
    shifted = moments.correlation.copy()
    shifted[np.diag_indices(moments.p)] += shift
    factor, failed = dpotrf(shifted.T, overwrite_a=True)
    if failed:
        return np.zeros_like(shifted), np.zeros(moments.p)
    inverse = dpotri(factor, overwrite_c=True)[0].T
    for i in range(moments.p):  # in place: a second array of this size would be the peak
        inverse[i, i:] = inverse[i:, i]
    rss = 1 / inverse.diagonal()
    inverse *= np.sqrt(rss)
    inverse *= np.sqrt(rss)[:, None]
    return np.abs(inverse, out=inverse), rss * max(1 - 2 * shift * (1 / rss).sum(), 0.0)
