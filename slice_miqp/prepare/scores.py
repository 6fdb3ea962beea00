"""The shapes of columns: how far from normal they are, and their normal scores."""

from dataclasses import replace
from functools import lru_cache
from math import isqrt, log
from statistics import NormalDist
from typing import Any

import numpy as np

from slice_miqp.core.table import Table
from slice_miqp.core.types import Bools, Floats

_TABLE_LEVEL = 0.001  # the chance that "auto" touches a Gaussian table
_COLUMN_LEVEL = 0.05  # for each column, once the table is known not to be Gaussian
_FEWEST_TESTED = 8  # values, below which a column's shape cannot be judged
_TAIL_REACH = 0.05  # of the scores' range; beyond the training values the map bends on this scale
_TIED_PART, _SHORTEST_TIE = 10, 3  # a tenth of the rows, and more than three
RARE_SKEW = 1.0  # about that of an event in a quarter of the rows
_SPIKE = 1.5  # times the largest eigenvalue that noise would give
_OCTILE = 1.15  # of a standard normal; its octiles stay put with up to a tenth of bad rows
_WILD = 6.0  # standard deviations, beyond which a cell adds no more to the spread of the scores
_RIDGE = 1e-3
_NORMAL = NormalDist()


def centre_and_spread(values: Floats, if_constant: float = 1.0) -> tuple[Floats, Floats]:
    """Return each column's mean and standard deviation over its observed cells, in any units."""
    low, high = np.nan_to_num([np.fmin.reduce(values), np.fmax.reduce(values)])
    unit = np.maximum(-low, high).clip(1e-300)  # keeps the squares of any finite data in range
    cells, gaps = values / unit, np.isnan(values)
    counts = (len(values) - gaps.sum(axis=0)).clip(1)
    cells[gaps] = 0.0
    cells -= (centre := cells.sum(axis=0) / counts)
    cells[gaps] = 0.0
    spread = np.sqrt(np.einsum("tj,tj->j", cells, cells) / counts) * unit
    return centre * unit, np.where(_varies(low, high), spread, if_constant)


def standardised(values: Floats) -> Floats:
    """Return columns of mean 0 and variance 1, with 0 in the gaps and in constant columns."""
    centre, spread = centre_and_spread(values, np.inf)
    cells = (values - centre) / spread
    cells[np.isnan(cells)] = 0.0
    return cells


def standard_scores(values: Floats) -> Floats:
    """Return the standardised columns, after normal scores where they call for them."""
    return standardised(with_scores(values, non_normal_columns(sorted_columns(values))))


def shared_variance(scores: np.ndarray) -> float:
    """Return the sum of all squared correlations; p for p unrelated columns, p * p for one."""
    n, p = scores.shape
    gram = scores @ scores.T if p > n else scores.T @ scores
    return float(np.vdot(gram, gram)) * (p / max(float(gram.trace()), 1e-30)) ** 2


def log_determinant(scores: Floats) -> float:
    """Return that of the correlations, kept finite; the lower, the more the columns depend."""
    n, p = scores.shape
    gram = scores @ scores.T if p > n else scores.T @ scores
    return float(np.linalg.slogdet(gram / n + _RIDGE * np.eye(len(gram)))[1])


def flattened(scores: Floats, like: Floats) -> Floats:
    """Shrink the directions that many columns of `like` share, as a market, to noise's size."""
    n, p = like.shape
    sizes, directions = np.linalg.eigh(like @ like.T if p > n else like.T @ like)
    ceiling = np.median(sizes) * _SPIKE * (1 + np.sqrt(min(n, p) / max(n, p))) ** 2
    large = sizes > max(ceiling, 1e-9 * sizes[-1])
    spikes = (
        like.T @ directions[:, large] / np.sqrt(sizes[large]) if p > n else directions[:, large]
    )
    shrinkage = 1 - np.sqrt(max(ceiling, 0.0) / sizes[large])
    return standardised(scores - scores @ (spikes * shrinkage) @ spikes.T)


def whitened(rows: Floats) -> Floats:
    """Undo the columns' correlations, as far as the rows show them, and give all rows one size.

    A pattern over the rows that is faint in each column then stands out, and no wild row makes one.
    """
    rows = standardised(rows)
    n, p = rows.shape
    sizes, directions = np.linalg.eigh(rows @ rows.T if p > n else rows.T @ rows)
    root = directions / np.sqrt(sizes.clip(0) + p / 2) @ directions.T
    rows = root @ rows if p > n else rows @ root
    return np.asarray(rows / np.sqrt(np.mean(rows**2, axis=1, keepdims=True).clip(1e-30)))


def mean_square_bar(scores: np.ndarray, chance: float, degrees: int = 1) -> float:
    """Return what a mean over these columns of chi-squares over their degrees passes by chance."""
    spread = 2 * shared_variance(scores) / scores.shape[1] ** 2 / 9 / degrees
    return float((1 - spread - _NORMAL.inv_cdf(chance) * np.sqrt(spread)) ** 3)  # Wilson, Hilferty


def skewness(scores: np.ndarray) -> np.ndarray:
    """Return that of each standardised column."""
    return np.asarray(np.einsum("tj,tj->j", scores * scores, scores) / len(scores))


def as_normal_deviate(z: Any, skew: Any) -> Any:
    """Return the size of a normal deviate that is as unlikely as a standardised, skewed sum.

    The count of rows in which two rare events meet is Poisson, and one such row is no evidence.
    This is the root of its deviance, after half a row's correction.
    """
    lean = np.maximum(skew * np.sign(z), 1e-3)
    excess = np.maximum(lean * (np.abs(z) - lean / 2), 0.0)
    return np.sqrt(np.maximum(2 * ((1 + excess) * np.log1p(excess) - excess), 0.0)) / lean


def sorted_columns(values: Floats) -> Floats:
    """Return each column as a sorted row, its gaps last."""
    ordered = np.array(values.T, order="C")
    ordered.sort()
    return ordered


def octiles(ordered: Floats) -> Floats:
    """Return the first octile, the median and the last octile of each sorted column."""
    last = (~np.isnan(ordered)).sum(axis=1).clip(1) - 1
    places = np.rint(np.outer(last, [0.125, 0.5, 0.875])).astype(np.int64)
    return np.take_along_axis(ordered, places, axis=1).T


def fences(ordered: Floats, deviations: float) -> tuple[Floats, Floats]:
    """Return limits for each sorted column, from its octiles; a skewed one gets a longer side."""
    lower, middle, upper = octiles(ordered)
    with np.errstate(all="ignore"):
        below, above = middle - lower, upper - middle
        # Each further step of `_OCTILE` grows by the same ratio, as in a lognormal.
        ratio, steps = above / below * (1 + 1e-9), deviations / _OCTILE
        reach = (below + above) / 2 * steps
        down = below * (ratio**-steps - 1) / (1 / ratio - 1)
        up = above * (ratio**steps - 1) / (ratio - 1)
        # A positive amount never falls far by subtraction, only by a large factor.
        factors = np.log(middle / lower), np.log(upper / middle)
        amounts = (ordered[:, 0] > 0) & (ratio * factors[1] / factors[0] > 1)
        low = np.where(amounts, middle * np.exp(-np.maximum(*factors) * steps), -np.inf)
        return np.maximum(middle - np.maximum(reach, down), low), middle + np.maximum(reach, up)


def has_ties(ordered: Floats) -> Bools:
    """Mark the sorted columns in which one value fills a large part of the rows."""
    counts = (~np.isnan(ordered)).sum(axis=1)
    tied = np.zeros(len(ordered), bool)
    for run in np.unique(runs := np.maximum(counts // _TIED_PART, _SHORTEST_TIE)).tolist():
        some = ordered if (runs == run).all() else ordered[runs == run]
        tied[runs == run] = (some[:, run:] == some[:, :-run]).any(axis=1)
    return tied


def with_scores(values: Floats, chosen: Bools) -> Floats:
    """Return the rows with normal scores in the chosen columns."""
    if not chosen.any():
        return values
    columns = np.array(values.T, order="C")
    for j in np.flatnonzero(chosen):
        columns[j] = normal_scores(columns[j])
    return columns.T


def non_normal_columns(ordered: Floats) -> Bools:
    """Pick the sorted columns to transform: none unless one of them is clearly not normal.

    Normal scores bend exact linear relations a little, so columns that look normal stay as they
    are, unless they are the minority and so probably just passed a weak test.
    """
    departure = departure_from_normal(ordered)
    if departure.max(initial=0) < -_NORMAL.inv_cdf(_TABLE_LEVEL / max(len(departure), 1)):
        return np.zeros(len(departure), bool)
    failed = departure > -_NORMAL.inv_cdf(_COLUMN_LEVEL)
    judged = np.isfinite(departure)
    return judged if failed.sum() > judged.sum() / 2 else failed


def map_to_logs(chosen: Bools, floors: Floats, table: Table) -> tuple[Table, Floats]:
    """Take logarithms of some columns, whose cells count as at least their `floors`."""
    logs = np.log(np.maximum(table.values[:, chosen], floors[chosen]))
    values, log_slopes = table.values.copy(), np.zeros(table.values.shape)
    values[:, chosen], log_slopes[:, chosen] = logs, -logs
    return replace(table, values=values), log_slopes


def normal_scores(column: Floats) -> Floats:
    """Give a column a normal shape, keeping its order, ties, gaps, mean and standard deviation.

    A wild cell, such as a share split, would raise all its column's covariances, so it is clipped.
    """
    present = np.flatnonzero(~np.isnan(column))
    order = present[column[present].argsort()]
    ordered = column[order]
    if len(ordered) < 2 or not _varies(ordered[0], ordered[-1]):
        return column
    starts = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1]]))
    ties = np.concatenate([starts[1:], [len(ordered)]]) - starts
    scores = np.repeat(np.add.reduceat(normal_quantiles(len(ordered)), starts) / ties, ties)
    unit, centre, spread = _scaled_moments(ordered)
    far_out = max(ordered[-1] / unit - centre, centre - ordered[0] / unit) > _WILD * spread
    if far_out and ties.max() <= len(ordered) // _TIED_PART:
        unit, centre, spread = _scaled_moments(ordered.clip(*fences(ordered[None], _WILD)))
    result = column.copy()
    result[order] = (centre + scores * (spread / scores.std())) * unit
    return result


def _scaled_moments(ordered: Floats) -> tuple[float, float, float]:
    """Return a unit that keeps a sorted column's squares in range, and its moments in it."""
    cells = ordered / (unit := max(-ordered[0], ordered[-1]))
    cells -= (centre := cells.sum() / len(cells))
    return unit, centre, np.sqrt((cells * cells).sum() / len(cells))


class ScoreMap:
    """Carries new rows to the normal scores of a training table, and gives the map's log slope.

    Each column's map is linear between about sqrt(n) of its training values, and logarithmic
    beyond them, so that one new extreme cannot swamp a likelihood. The slopes make a likelihood
    on the scores comparable with one on the raw values.
    """

    def __init__(self, values: Floats, transformed: Bools) -> None:
        self._knots = {}
        for j in np.flatnonzero(transformed).tolist():
            ordered = np.sort(values[~np.isnan(values[:, j]), j])
            if len(ordered) > 1 and _varies(ordered[0], ordered[-1]):
                scores = normal_scores(ordered)
                steps = np.linspace(scores[0], scores[-1], isqrt(len(ordered)) + 1)
                knots = np.unique(scores.searchsorted(steps))
                self._knots[j] = ordered[knots], scores[knots]

    def __call__(self, table: Table) -> tuple[Table, Floats]:
        values = table.values
        mapped, log_slopes = values.copy(), np.zeros(values.shape)
        for j, (raw, scores) in self._knots.items():
            piece = (raw.searchsorted(values[:, j], "right") - 1).clip(0, len(raw) - 2)
            slope = (np.diff(scores) / np.diff(raw))[piece]
            inside = values[:, j].clip(raw[0], raw[-1])
            reach = (scores[-1] - scores[0]) * _TAIL_REACH
            beyond = np.log1p(slope * np.abs(values[:, j] - inside) / reach)
            mapped[:, j] = scores[piece] + slope * (inside - raw[piece])
            mapped[:, j] += reach * np.copysign(beyond, values[:, j] - inside)
            log_slopes[:, j] += np.log(slope) - beyond
        return replace(table, values=mapped), log_slopes


def departure_from_normal(ordered: Floats) -> Floats:
    """Return each sorted column's Shapiro-Francia statistic as a normal deviate (Royston)."""
    counts, departure = (~np.isnan(ordered)).sum(axis=1), np.full(len(ordered), -np.inf)
    for count in np.unique(counts[counts >= _FEWEST_TESTED]).tolist():
        which = np.flatnonzero((counts == count) & _varies(ordered[:, 0], ordered[:, count - 1]))
        cells, quantiles = ordered[which, :count], normal_quantiles(count)
        cells /= np.maximum(-cells[:, :1], cells[:, -1:])
        cells -= cells.mean(axis=1, keepdims=True)
        misfit = 1 - (cells @ quantiles) ** 2 / np.vecdot(cells, cells) / (quantiles @ quantiles)
        u = log(count)
        v = log(u)
        mean, spread = -1.2725 + 1.0521 * (v - u), 1.0308 - 0.26758 * (v + 2 / u)
        departure[which] = (np.log(misfit.clip(1e-300)) - mean) / max(spread, 0.3)
    return departure


def _varies(low: Any, high: Any) -> Any:
    """Say whether the ends of a column differ by more than rounding."""
    return high / 2 - low / 2 > np.finfo(np.float64).eps * np.maximum(-low, high)


@lru_cache(maxsize=64)
def normal_quantiles(count: int) -> Floats:
    """Return Blom's approximation to the expected order statistics of a normal sample."""
    levels = (np.arange(1, count // 2 + 1) - 0.375) / (count + 0.25)
    lower = np.fromiter(map(_NORMAL.inv_cdf, levels.tolist()), np.float64, len(levels))
    return np.concatenate([lower, np.zeros(count % 2), -lower[::-1]])
