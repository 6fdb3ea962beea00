"""The order of the rows in time, and whether a row follows from those before it."""

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from slice_miqp.core.products import is_wide
from slice_miqp.core.table import Table
from slice_miqp.core.types import Bools, Floats, Ints, Label
from slice_miqp.prepare.groups import level_codes
from slice_miqp.prepare.prepared import FALSE_ALARM, Roles
from slice_miqp.prepare.scores import (
    as_normal_deviate,
    centre_and_spread,
    flattened,
    normal_quantiles,
    shared_variance,
    skewness,
    standardised,
)

MOST_LAGS = 12  # a year of months
MOST_CROSSED = 2000  # columns, beyond which each is held against its own past alone
_ROWS_A_LAG, _SHORTEST_RUNS = 12, 4
_LEAST_CORRELATION = 0.15  # two columns with less raise their z's variance by under 5%
LONG_STEP = 1.5  # times the usual step between rows
_GAP_MATTERS = 1.25  # times the usual variance of what is new in a row
_SORTED_FIT = 0.85  # the share of the rows' ranks that the columns explain in a sorted table


class Series(NamedTuple):
    """The rows in order, as runs within which each row comes straight after the one before.

    Attributes
    ----------
    order : the table's row at each place. The other arrays count along it.
    first : whether a run starts here.
    after_gap : whether rows are absent just before, within a run.
    clock : the time, for a trend.
    """

    order: Ints
    first: Bools
    after_gap: Bools
    clock: Floats

    def back(self, lag: int) -> Ints:
        """Return the place of the row `lag` steps earlier, or else of the first of its run."""
        places = np.arange(len(self.order))
        return np.maximum(places - lag, np.maximum.accumulate(places * self.first))

    @property
    def times(self) -> Floats:
        """The clock, in the table's order."""
        return self.clock[self.order.argsort()]

    @property
    def most_lags(self) -> int:
        """The most lags that the runs' lengths can support."""
        n, runs = len(self.order), np.count_nonzero(self.first)
        if n < _SHORTEST_RUNS * runs:
            return 0
        return int(min(MOST_LAGS, n // _ROWS_A_LAG, n / runs // _SHORTEST_RUNS))

    def broken_at_gaps(self, scores: Floats) -> "Series":
        """Start a new run after each gap, unless gaps make no difference, as weekends to prices."""
        usual = ~self.first & ~self.after_gap
        if not (self.after_gap.any() and usual.any()):
            return self
        now = scores[self.order]
        before = now[self.back(1)]
        slope = (now * before)[usual].sum(axis=0) / (before[usual] ** 2).sum(axis=0).clip(1e-12)
        new = (now - slope * before) ** 2
        ratio = new[self.after_gap].mean(axis=0) / new[usual].mean(axis=0).clip(1e-12)
        return self if ratio.mean() < _GAP_MATTERS else self._replace(first=~usual)


def order_rows(table: Table, roles: Roles, positions: Ints, day: Label | None = None) -> Series:
    """Order the rows by subject, day and time. Without a time, their `positions` count."""
    n = len(positions)
    who = np.zeros(n, np.int64)
    if roles.subject is not None:
        who = level_codes(table.side[roles.subject].values)
    if day is not None:  # each is a run of its own
        who = who * n + level_codes(table.side[day].values)
    clock = positions.astype(np.float64) if roles.time is None else table.side[roles.time].values
    order = np.lexsort((clock, who))
    clock, steps = clock[order], np.diff(clock[order], prepend=np.nan)
    first = (np.diff(who[order], prepend=-1) != 0) | np.isnan(steps)
    for name in roles.covariates:  # batches that come one after another are series of their own
        changes = np.diff(level_codes(table.side[name].values)[order], prepend=-1) != 0
        if table.side[name].levels and changes.sum() <= len(table.side[name].levels) + 1:
            first |= changes
    usual = np.quantile(steps[~first], 0.75) if not first.all() else 0.0
    return Series(order, first, ~first & (steps > LONG_STEP * usual), clock)


def fit_on_time(shapes: Floats, values: Floats, series: Series, beside_line: bool) -> Floats:
    """Return the coefficients of each column's observed cells on some functions of the time."""
    line = standardised(series.times[:, None])[:, : int(beside_line)]
    design, known = np.column_stack([shapes, line, np.ones(len(line))]), ~np.isnan(values)
    if known.all():
        grams = (design.T @ design)[None]
    else:
        grams = np.stack([known.T @ (design * term[:, None]) for term in design.T], axis=1)
    pulls = np.where(known, values - centre_and_spread(values)[0], 0.0).T @ design
    sizes = np.linalg.pinv(grams, 1e-6, hermitian=True) @ pulls[:, :, None]
    return np.asarray(sizes[:, : shapes.shape[1], 0].T)


def follows_past(scores: Floats, series: Series, smooth_terms: int, trend: bool = True) -> bool:
    """Say whether standardised columns follow the past, or a trend, enough to cause false edges.

    `smooth_terms` counts the means and curves over the rows that were taken out of them, each of
    which makes neighbouring rows correlate a little negatively.
    """
    (n, p), most = scores.shape, series.most_lags
    if most == 0 or p < 2:
        return False
    now, places = scores[series.order].astype(np.float32), np.arange(n)
    depth = places - series.back(n)  # rows since the run's first
    bias = smooth_terms / max(n - smooth_terms, 1)
    counts, own = np.empty((most, 1)), np.empty((most, p))
    for lag in range(1, most + 1):
        later = now[lag:] * (depth[lag:, None] >= lag) if series.first[1:].any() else now[lag:]
        counts[lag - 1] = max(int(np.sum(depth >= lag)), 1)
        own[lag - 1] = np.einsum("tj,tj->j", later, now[:-lag]) / counts[lag - 1] + bias
    own *= scores.any(axis=0)

    skew = skewness(now)

    def stands_out(correlation: Floats, rows: Any, tests: int, skews: Any = 0.0) -> Bools:
        z = as_normal_deviate(correlation * np.sqrt(np.float64(rows)), skews / np.sqrt(rows))
        bar = -NormalDist().inv_cdf(FALSE_ALARM / (2 * tests))
        return np.asarray((z > bar) & (np.abs(correlation) > _LEAST_CORRELATION))

    independent = p * p / max(shared_variance(now), 1.0)
    if stands_out(
        own.mean(axis=1, keepdims=True), counts * independent, most, np.mean(skew**2)
    ).any():
        return True
    follows = stands_out(own, counts, most * p, skew**2).any(axis=0)
    if trend:
        clock = standardised(series.clock[:, None])[:, 0].astype(np.float32)
        follows |= stands_out(clock @ now / n, n, p)
    if p <= MOST_CROSSED and follows.sum() < 2:
        later = now[1:] * ~series.first[1:, None]
        crossed = later.T @ now[:-1] / counts[0]
        if smooth_terms > 1:
            crossed += bias * (now.T @ now) / n
        closest = np.abs(crossed).argmax(axis=1)
        follows |= stands_out(
            crossed[np.arange(p), closest], counts[0], p * p, skew * skew[closest]
        )
    return bool(follows.sum() > 1)


def is_merely_sorted(values: Floats, scores: Floats, series: Series) -> bool:
    """Say whether the rows follow each other only because they were sorted by their own cells."""
    n, p = scores.shape
    ranks, places = normal_quantiles(n), np.linspace(-1, 1, n)
    keys = _sort_keys(np.column_stack([values, np.nansum(values, axis=1)]))
    if not keys:
        if n < 2 * p:
            return False
        # A sort key is Gaussian like the columns, and a trend is straight.
        shapes = standardised(np.column_stack([ranks, places]))
        misfit = ((shapes - scores @ np.linalg.lstsq(scores, shapes)[0]) ** 2).mean(axis=0)
        if misfit[0] > min(1 - _SORTED_FIT, misfit[1]):
            return False
    curves = [ranks**power for power in range(4)] + [places]
    basis = np.column_stack([*curves, *(scores[:, j] for j in keys if j < p)])
    rest = scores - basis @ np.linalg.lstsq(basis, scores)[0]
    rest[:, rest.std(axis=0) < 1e-6] = 0.0
    if len(keys) == 1 and keys[0] < p:  # beside a series, a column that only rises is one too
        rest[:, keys[0]] = 0.0
    return not follows_past(standardised(rest), series, basis.shape[1], trend=False)


def _sort_keys(values: Floats) -> list[int]:
    """Return the columns that the rows are sorted by: each orders the ties of those before it."""
    keys: list[int] = []
    steps = np.diff(values, axis=0)
    while True:
        rises, falls = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
        ordered = np.flatnonzero((rises == 0) != (falls == 0))
        if not len(ordered):
            return keys
        keys.append(int(ordered[(rises + falls)[ordered].argmin()]))
        steps = steps[steps[:, keys[-1]] == 0]


def serial_inflation(scores: Floats, series: Series) -> np.ndarray:
    """Return by how much rows that still follow each other raise the variance of each pair's z.

    In a steady series that is 1 + 2 sum_k r_i(k) r_j(k), with r the columns' autocorrelations
    (Bartlett). Unnamed runs of related rows are not steady, and show only in how closely nearby
    rows resemble each other over all columns. The larger of the two measures counts.
    """
    now, (n, p) = flattened(scores, scores)[series.order], scores.shape
    depth, squares = np.arange(n) - series.back(n), now * now
    own, alike = [np.zeros(p)], 0.0
    shared = max(shared_variance(now) - p - p * (p - 1) / n, 0.0)  # between different columns
    for lag in range(min(4 * MOST_LAGS, n // 4) + 1):
        products = (now[lag:] * now[: n - lag])[depth[lag:] >= lag]
        if lag and np.mean((correlation := products.sum(axis=0) / n) ** 2) > 2 / n:
            own.append(correlation)
        if lag <= MOST_LAGS:
            pairs = np.sum(products.sum(axis=1) ** 2) - np.vdot(products, products)
            alike += (2 if lag else 1) * (pairs - len(products) * shared * (1 if lag else 2)) / n
    alike /= max(p * (p - 1), 1) * (np.mean(squares) or 1.0) ** 2
    # The estimate's own noise would cost every series a little evidence.
    alike -= np.sqrt(8 * MOST_LAGS / n) * (shared + p) / max(p * (p - 1), 1)
    steady = np.array(own, np.float32)
    if is_wide(n, p):  # one figure for all pairs, which holds for most columns
        return np.asarray(max(1 + 2 * np.quantile(steady.mean(axis=1) @ steady, 0.75), alike, 1.0))
    return np.asarray((1 + 2 * steady.T @ steady).clip(max(alike, 1.0)))
