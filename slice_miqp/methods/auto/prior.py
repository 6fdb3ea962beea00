"""How probable an edge is, given its z and its place in the graph (empirical Bayes).

Without an edge, z is standard normal. With one, it comes from a mixture of shifted normals, and
has the sign that the pair's paths predict with some chance. The prior log-odds of an edge are
linear in the logarithms of the pair's degrees and path counts. EM fits all of it. Of a pair that is
not listed, it knows only that its z is small.
"""

from math import erfc, sqrt

import numpy as np

from slice_miqp.core.types import Bools, Floats, Ints
from slice_miqp.methods.auto.candidates import chance_floor
from slice_miqp.methods.auto.kernels import BIN_WIDTH, SIDE_BINS, Odds
from slice_miqp.methods.auto.network import Network, by_node
from slice_miqp.methods.auto.surveys import KINDS, LEVELS, classify_pairs

_MEANS = np.array([1.5, 2.25, 3.0, 4.0, 5.5, 7.0, 10.0])
# A faint z counts as an edge's only where few rows explain it. With many rows it is more often a
# small error of the model, which would otherwise pass for a host of faint edges.
_FAINT_Z, _FAINT_STRENGTH = 3.0, 0.085
_SPREADS = np.maximum(1.0, _MEANS / 5)
_RIDGE = np.diag([1e-3, *[0.2] * 4])  # on the constant and the slopes of the prior log-odds
_PLAIN_SPREAD = 0.2  # the variance of an edge's partial correlation in the plain model
_MIXTURE_PSEUDOCOUNT = 0.1
_EXTRA_NON_EDGES = 5.0  # a few pairs cannot tell a faint edge from none; this leans to none
# An edge helps to fit the model that then judges it, which makes small graphs too sure. If it was
# unexpected, leaving it out takes about the parameters, over the edges and those that the ridge is
# worth, off its log-odds. They count twice, since edges are only half observed.
_PARAMETERS, _PRIOR_EDGES = 13, 10
_FIRST_STEPS, _LATER_STEPS = 15, 2


def plain_odds(network: Network) -> Odds:
    """Return odds that learn nothing: a node expects one edge, of normal strength (a g-prior)."""
    tested, slots = network.problem.tested, len(network.lists.other)
    spread = 1 + _PLAIN_SPREAD * tested.n
    densities = -(np.log(spread) + _GRID[None] ** 2 / spread) / 2
    prior = np.full(slots, -np.log(tested.p))
    return Odds(prior, np.ones(slots), np.zeros(slots, np.int64), densities)


class EdgePrior:
    """The fitted model. Each `fit` goes on from the last."""

    def __init__(self, network: Network) -> None:
        n_edges, n_pairs = np.sum(network.present & ~network.required), network.problem.n_open
        self._network, self._slopes = network, np.zeros(len(_RIDGE))
        self._slopes[0] = np.log((n_edges + 0.5) / (n_pairs - n_edges + 0.5))
        self._allowed = min(_FAINT_STRENGTH * sqrt(network.problem.tested.n), _FAINT_Z) <= _MEANS
        self._mixture = self._allowed / self._allowed.sum()
        self._agreement = np.full(3, 0.5)  # by what predicts the sign: nothing, 2 edges, 3 edges
        self._steps = _FIRST_STEPS
        self._floor = chance_floor(network.problem.tested.p)
        below = _ratios_below(self._floor)  # the first and the last bin stand for a z below it
        self._ratios = np.vstack([below, _BIN_RATIOS, below])

    def fit(self, z: Floats, likely: Bools) -> Odds:
        """Take some steps of EM on the pairs' tests, with the paths of the `likely` edges."""
        network, p = self._network, self._network.problem.tested.p
        starts, neighbours, order = by_node(network.pairs[likely], p)
        kind_of, sign = np.empty(len(z), np.int64), np.empty(len(z))
        totals, signs = np.zeros(np.prod(KINDS), np.int64), np.tile(np.sign(z[likely]), 2)[order]
        classify_pairs(starts, neighbours, signs, network.pairs, kind_of, sign, totals)
        kinds = np.flatnonzero(totals)
        kind_of, (predictor, features) = kinds.searchsorted(kind_of), _describe(kinds)

        n_bins, seen = len(self._ratios), ~network.required & (np.abs(z) >= self._floor)
        bins = (
            np.rint((z * sign / BIN_WIDTH).clip(-SIDE_BINS, SIDE_BINS)).astype(int) + SIDE_BINS + 1
        )
        tally = np.bincount((kind_of * n_bins + bins)[seen], minlength=len(kinds) * n_bins)
        known = np.bincount(kind_of[seen | network.required], minlength=len(kinds))
        tally[::n_bins] = totals[kinds] - known
        self._maximise(tally.reshape(-1, n_bins), predictor, features)

        along, by_bin = self._agreement[:, None], _BIN_RATIOS @ self._mixture
        densities = np.log(along * by_bin + (1 - along) * by_bin[::-1]) - _GRID**2 / 2
        log_odds = (features @ self._slopes)[kind_of]
        n_edges = int(np.sum(likely & ~network.required))  # each can fit one parameter at most
        own_part = 2 * min(_PARAMETERS, n_edges) / (n_edges + _PRIOR_EDGES)
        log_odds[likely] -= own_part / (1 + np.exp(log_odds[likely]))
        by_pair = log_odds, sign, predictor[kind_of]
        prior, signs, table = map(network.by_slot, by_pair)
        return Odds(prior, signs, table, densities)

    def _maximise(self, tally: Ints, predictor: Ints, features: Floats) -> None:
        kind, bins = np.nonzero(tally)
        counts, totals = tally[kind, bins], tally.sum(axis=1)
        totals = totals * (1 + _EXTRA_NON_EDGES / max(totals.sum(), 1))
        ratios, n_bins = self._ratios, len(self._ratios)
        cell = predictor[kind] * n_bins + bins
        for _ in range(self._steps):
            along, against = self._agreement[:, None], 1 - self._agreement[:, None]
            by_bin = ratios @ self._mixture
            ratio = (along * by_bin + against * by_bin[::-1]).ravel()[cell]
            odds = np.exp(features @ self._slopes)
            share = counts / (ratio + 1 / odds[kind])  # expected edges over their ratio
            by_cell = np.bincount(cell, share, 3 * n_bins).reshape(3, n_bins)
            agreeing = (along * by_cell) @ ratios * self._mixture
            opposing = (against * by_cell[:, ::-1]) @ ratios * self._mixture
            edges = agreeing + opposing
            self._agreement[1:] = ((agreeing.sum(axis=1) + 1) / (edges.sum(axis=1) + 2))[1:]
            self._mixture = edges.sum(axis=0) + _MIXTURE_PSEUDOCOUNT * self._allowed
            self._mixture /= self._mixture.sum()
            chance = odds / (1 + odds)
            excess = np.bincount(kind, share * ratio, len(totals)) - totals * chance
            curvature = (features.T * (totals * chance * (1 - chance))) @ features + _RIDGE
            step = np.linalg.solve(curvature, excess @ features - _RIDGE @ self._slopes)
            self._slopes += step / max(1.0, np.abs(step).max())
        self._steps = _LATER_STEPS


def _describe(kinds: Ints) -> tuple[Ints, Floats]:
    """Return what predicts each kind's sign, and its features after a constant."""
    predictor, *levels = np.unravel_index(kinds, KINDS)
    return predictor, np.column_stack([np.ones(len(kinds)), *_LOG_COUNT[levels]])


def _ratios(z: Floats) -> Floats:
    """Return the density of each component over the standard normal's."""
    z = z[:, None]
    return np.asarray(np.exp((z**2 - ((z - _MEANS) / _SPREADS) ** 2) / 2) / _SPREADS)


def _ratios_below(floor: float) -> Floats:
    """Return each component's chance of a |z| below the floor, over the standard normal's."""

    def inside(mean: float, spread: float) -> float:
        reach = max(floor, 0.1) / spread / sqrt(2)
        return erfc(mean / spread / sqrt(2) - reach) - erfc(mean / spread / sqrt(2) + reach)

    return np.array(list(map(inside, _MEANS, _SPREADS))) / inside(0.0, 1.0)


_GRID = np.arange(-SIDE_BINS, SIDE_BINS + 1, dtype=np.float64) * BIN_WIDTH
_BIN_RATIOS = _ratios(_GRID)
_LOG_COUNT = np.log1p((LEVELS + np.append(LEVELS[1:] - 1, LEVELS[-1])) / 2)
