"""The matrices behind the tree's bounds, computed once for all targets."""

import math

import numpy as np

from slice_miqp.core.checks import check_memory
from slice_miqp.core.types import Bools, Floats, Ints
from slice_miqp.solvers.search.kernels.pruning import TreeBounds, fill_radius

_EPSILON = float(np.finfo(np.float64).eps)
_CLIP_QUANTILES = np.array([0.0, 0.05, 0.15, 0.3, 0.45, 0.6])
_SAMPLE_ROWS = 20
_POLISH_ROUNDS = 4
_MOST_POLISHED = 1500
_SINGULAR = 1e-9  # an eigenvalue below this marks a dependence among the columns
_MOST_DROPPABLE = 600  # beyond this, all other columns together fit too well to bound anything


class BoundLadder:
    """The bounds in use, and the costlier ones that can replace them.

    The first floor is the correlation matrix itself, the second has its spectrum clipped, and the
    third is polished to be more nearly diagonal. `error` bounds that of any column of the root.
    """

    def __init__(self, corr: Floats, root: Floats, error: float) -> None:
        self._corr, self._root, self._error = corr, root, error
        self._clipped_for, self._polished = 0, False
        nothing = np.empty((0, 0))
        self.bounds = TreeBounds(corr, 0.0, nothing, nothing, 0.0, np.zeros(len(corr), bool))

    def widen(self, size: int) -> None:
        """Make the bounds cover subsets of this size."""
        if size > len(self.bounds.radius):
            self.bounds = self.bounds._replace(radius=_full_radius(self.bounds.floor, size))

    def is_stale(self, size: int) -> bool:
        """Whether the spectrum has yet to be clipped for subsets of about this size."""
        return size >= 2 * self._clipped_for

    def next_cost(self, size: int) -> float:
        """Return the work of `climb`; inf at the top."""
        p, width = self._root.shape
        if self.is_stale(size):
            return _eigen_cost(width) + (0.04 * width + 2) * p**2
        if self._polished or p > _MOST_POLISHED:
            return math.inf
        return _POLISH_ROUNDS * (_eigen_cost(p) + 20 * p**2)

    def climb(self, size: int, typical_size: int) -> None:
        """Replace the bounds by better ones."""
        widest = len(self.bounds.radius)
        if self.is_stale(size):
            self.bounds = _clipped(self._corr, self._root, self._error, typical_size, widest)
            self._clipped_for, self._polished = size, False
            return
        floor, self._polished = _polish(self._corr, self.bounds.floor), True
        polished = self.bounds._replace(floor=floor, radius=_full_radius(floor, widest))
        self.bounds = max(
            (self.bounds, polished),
            key=lambda b: _quality(b.floor.diagonal() - b.radius[typical_size - 1]),
        )


def _eigen_cost(order: int) -> float:
    return 1.5e5 + 80 * order**2 + 0.12 * order**3


def _clipped(corr: Floats, root: Floats, error: float, typical_size: int, size: int) -> TreeBounds:
    """Clip the spectrum to get a nearly diagonal floor, and invert where that is possible."""
    p, width = root.shape
    check_memory(8 * (p * p + 3 * p * width), f"the search on {p} columns")
    # Either way corr = loadings @ loadings.T, with orthogonal columns of squared length `values`.
    if width < p:
        values, rotation = np.linalg.eigh(root.T @ root)
        loadings = root @ rotation
    else:
        values, vectors = np.linalg.eigh(corr)
        loadings = vectors * np.sqrt(np.maximum(values, 0.0))
    divisor = np.maximum(values, 1e-300)
    level = _best_level(loadings, divisor, typical_size)
    loadings *= np.sqrt(np.minimum(level / divisor, 1.0))
    floor = loadings @ loadings.T
    shift = 8 * (p + size) * _EPSILON * float(values[-1]) + float(1 - corr.diagonal().min())

    inverse, slack, droppable = np.empty((0, 0)), 0.0, np.zeros(p, bool)
    if width >= p and p <= _MOST_DROPPABLE:
        inverse, slack, droppable = _invert(root, error, values, vectors)
    return TreeBounds(floor, shift, _full_radius(floor, size), inverse, slack, droppable)


def _polish(corr: Floats, floor: Floats) -> Floats:
    """Alternate between a wish, with a higher diagonal and capped other entries, and a floor.

    This is the alternating direction method of multipliers. Taking away the positive part of a
    matrix's excess over `corr` always leaves a floor, whether or not the rounds converge.
    """
    lift, excess = 0.05 * float(np.median(floor.diagonal())), np.zeros_like(corr)
    for _ in range(_POLISH_ROUNDS):
        diagonal = floor.diagonal()
        cap = np.quantile(np.abs(floor), 0.8)
        loose = floor + excess
        excess = loose - np.clip(loose, -cap, cap)
        np.fill_diagonal(excess, 0.0)
        wish = loose - 2 * excess
        np.fill_diagonal(wish, diagonal + 20 * lift**2 / np.maximum(diagonal, 2 * lift + 1e-300))
        values, vectors = np.linalg.eigh(wish - corr)
        above = vectors * np.sqrt(np.maximum(values, 0.0))
        floor = wish - above @ above.T
    return floor


def _quality(margins: Floats) -> Floats:
    """Rate Gershgorin margins. The narrow ones cost most, so their spread counts against them."""
    return margins.mean(axis=-1) - margins.std(axis=-1) / 2


def _full_radius(floor: Floats, size: int) -> Floats:
    return _radius(floor, np.arange(len(floor)), size)


def _radius(rows: Floats, own_column: Ints, size: int) -> Floats:
    most = max(size - 1, 1)
    radius = np.empty((most + 1, len(rows)))
    fill_radius(rows, own_column, np.empty(most), radius)
    return radius


def _best_level(loadings: Floats, values: Floats, size: int) -> float:
    """Return the clipping level that leaves a sample of rows the widest Gershgorin margin."""
    positive = values[values > _SINGULAR]
    levels = positive[(_CLIP_QUANTILES * (len(positive) - 1)).astype(np.int64)]
    if len(loadings) < 2 * _SAMPLE_ROWS:  # choosing would cost more than it could save
        return float(levels[-2])
    # Rows are sampled by a property of their own, so column order does not sway the choice.
    ranked = np.argsort(loadings**2 @ values)
    sample = ranked[(2 * np.arange(_SAMPLE_ROWS) + 1) * len(ranked) // (2 * _SAMPLE_ROWS)]
    weights = np.minimum(levels[:, None, None] / values, 1.0)
    rows = (loadings[sample] * weights).reshape(-1, len(values)) @ loadings.T
    own = np.tile(sample, len(levels))
    margins = rows[np.arange(len(rows)), own] - _radius(rows, own, size)[-1]
    return float(levels[_quality(margins.reshape(len(levels), -1)).argmax()])


def _invert(
    root: Floats, error: float, values: Floats, vectors: Floats
) -> tuple[Floats, float, Bools]:
    """Return the inverse correlations, their relative error, and the columns they cover.

    Columns that take part in a dependence are projected out. The bound then counts them as
    always present, which keeps it valid.
    """
    from scipy.linalg.lapack import dtrtri  # numba has loaded it by now

    p = len(root)
    involved = (np.abs(vectors[:, values < _SINGULAR]) > 1e-7).any(axis=1)
    droppable = np.asarray(~involved & root.any(axis=1))
    count = np.count_nonzero(droppable)
    if count < 5:
        return np.empty((0, 0)), 0.0, np.zeros(p, bool)
    stacked = np.concatenate([root[involved], root[droppable]])
    triangle = np.asarray(np.linalg.qr(stacked.T, mode="r"))[len(stacked) - count :, -count:]
    if np.abs(triangle.diagonal()).min() < 1e-6:
        return np.empty((0, 0)), 0.0, np.zeros(p, bool)
    half = dtrtri(triangle)[0]
    inverse = np.eye(p)
    inverse[np.ix_(droppable, droppable)] = half @ half.T
    condition = np.sqrt(values[-1] * inverse.trace())
    # A direction that the projected columns only just hold is known that much less well.
    lengths = np.linalg.svd(root[involved], compute_uv=False) if count < p else np.ones(1)
    turn = error / lengths[lengths > error].min(initial=1.0)
    return inverse, float(4 * (p * _EPSILON + turn) * condition + 1e-11), droppable
