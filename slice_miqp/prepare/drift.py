"""Curved trends and jumps of level, which join all the columns that share them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from slice_miqp.core.table import Table
from slice_miqp.core.types import Floats
from slice_miqp.prepare.groups import group_means
from slice_miqp.prepare.prepared import FALSE_ALARM, Roles
from slice_miqp.prepare.scores import (
    centre_and_spread,
    mean_square_bar,
    standardised,
    whitened,
)
from slice_miqp.prepare.series import Series, fit_on_time, order_rows

_HIGHEST_DEGREE, _TIMES_A_DEGREE = 16, 15
_MOST_JUMPS = 12
_ECHO = 10  # rows, after which a wild one is forgotten
_JUMP = 3.0  # times a typical row's squared step
_UNDONE = 0.4  # the most of a jump's square that may be gone by then
# Each curve that is fitted to a random walk takes this much, over the rows, off its memory.
_LOST_MEMORY = 8.0
# Momentum, or memory under noise, swings like a trend. A few lags explain it, but the curves take
# more from them. With this allowance few such series pass, and few real trends are lost.
_LAGS, _LOST_BY_LAGS = 3, 24.0


class Drift(NamedTuple):
    """A polynomial in time, and the times from which the level is another."""

    degree: int
    jumps: tuple[float, ...]

    @property
    def spent(self) -> int:
        """The degrees of freedom that it takes."""
        return self.degree + len(self.jumps)

    def shapes(self, clock: Floats) -> Floats:
        """Return the curves, from the straight line up, and then the jumps."""
        low, high = np.nanmin(clock), np.nanmax(clock)
        place = np.nan_to_num(2 * (clock - low) / (high - low) - 1)
        return np.hstack([legvander(place, self.degree)[:, 1:], clock[:, None] >= self.jumps])

    def removed(self, values: Floats, series: Series) -> Floats:
        """Return the columns without it, about the mean that they had."""
        shapes = standardised(self.shapes(series.times))
        return values - shapes @ fit_on_time(shapes, values, series, beside_line=False)


def find_drift(scores: Floats, series: Series) -> Drift | None:
    """Return the slow changes that the columns' memory cannot explain, if a line does not do."""
    later = np.flatnonzero(~series.first)
    degree = min(_HIGHEST_DEGREE, len(np.unique(series.clock[later])) // _TIMES_A_DEGREE)
    if degree < 2:
        return None
    now, clock = scores[series.order], series.clock
    drift = Drift(degree, _find_jumps(now, clock))
    curves = np.linalg.qr(np.column_stack([np.ones(len(clock)), drift.shapes(clock)]))[0]
    rest = now - curves @ (curves.T @ now)
    share = drift.spent / len(later)
    new, wanders = _unforeseen(now, rest, series, 1, _LOST_MEMORY * share)
    if drift.jumps and not wanders:  # to prices, every step is a new level
        return drift
    bends = np.linalg.qr(curves[later])[0][:, 2 : degree + 1].T

    def is_bent(new: Floats) -> bool:
        new = whitened(new)
        sizes = np.mean((bends @ new) ** 2, axis=1)
        return bool(sizes.max() > mean_square_bar(new, FALSE_ALARM / degree))

    if is_bent(new) and is_bent(_unforeseen(now, rest, series, _LAGS, _LOST_BY_LAGS * share)[0]):
        return Drift(degree, ())  # bends that are too faint to see still join columns, so all go
    return None


def _unforeseen(
    now: Floats, rest: Floats, series: Series, lags: int, lost: float
) -> tuple[Floats, bool]:
    """Filter each column by its memory in `rest`, and say whether most are random walks."""
    steps, later = np.arange(1, lags + 1), ~series.first
    back = np.array([series.back(lag)[later] for lag in range(lags + 1)])
    gram = np.einsum("atj,btj->jab", calm := rest[back], calm)
    slopes = np.linalg.solve(gram[:, 1:, 1:] + 1e-9 * np.eye(lags), gram[:, 1:, :1])[:, :, 0]
    memory = slopes.sum(axis=1) + lost * (slopes @ steps).clip(0)
    wanders = bool(np.median(memory) >= 1)
    slopes[:, 0] += (1.0 if wanders else memory.clip(-1, 1)) - slopes.sum(axis=1)
    return now[later] - np.einsum("ja,atj->tj", slopes, now[back[1:]]), wanders


def _find_jumps(now: Floats, clock: Floats) -> tuple[float, ...]:
    """Return the times of large steps that last. After a wild row, the level comes back."""
    times, time_of = np.unique(clock, return_inverse=True)
    levels = group_means(now, time_of)
    levels /= centre_and_spread(np.diff(levels, axis=0))[1]
    places = np.arange(2 * _ECHO, len(times) - 2 * _ECHO)
    if not len(places):
        return ()
    sums = levels.cumsum(axis=0)
    means = (sums[_ECHO:] - sums[:-_ECHO]) / _ECHO  # of the rows after each
    steps = levels[places] - levels[places - 1]
    shifts = means[places + _ECHO - 1] - means[places - _ECHO - 1]
    sizes, shifted, undone = (np.vecdot(x, x) for x in (steps, shifts, shifts - steps))
    lasts = (sizes > _JUMP * np.median(sizes)) & (undone < _UNDONE * sizes)
    lasts &= shifted > mean_square_bar(steps, FALSE_ALARM) * np.median(shifted)
    largest = np.argsort(-sizes * lasts, kind="stable")[: min(lasts.sum(), _MOST_JUMPS)]
    return tuple(times[places[np.sort(largest)]].tolist())


def map_drift(roles: Roles, centre: Floats, table: Table) -> tuple[Table, float]:
    """Free new rows of a drift of their own, and bring them to the fitted rows' level."""
    series, values = order_rows(table, roles, np.arange(len(table.values))), table.values
    if drift := find_drift(standardised(values), series):
        values = drift.removed(values, series)
    return replace(table, values=values - centre_and_spread(values)[0] + centre), 0.0
