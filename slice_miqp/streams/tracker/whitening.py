"""Removing each column's own past from it: autoregression, drifting level and volatility."""

import copy
import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from slice_miqp.core.checks import check_memory
from slice_miqp.core.types import Bools, Floats, Ints
from slice_miqp.runtime.jit import kernel

ROWS_PER_LAG = 5  # the longest lag tried is a fifth of the rows
_LONGEST_LAG = 200
_MOST_LAGS = 12
_MOST_ROWS = 3000  # that lags are fitted on
_LAG_SIGNIFICANCE = 0.01  # the chance of taking a lag that independent rows do not need
_VOLATILITY_RATE = 0.05
_LEVEL_RATE = 0.01
_LARGEST_SHOCK = 8.0  # in mean absolute innovations
_NO_NOISE = 1e-7  # an innovation this small, beside its column's spread, is rounding
# By the chance that two of a column's values are equal: below the first a repeat is no accident,
# above the second it is a flag or mostly one value, and above the third its events are rare.
_CONTINUOUS, _TIED, _RARE = 0.05, 0.3, 0.6
_HELD_SHARE = 0.2  # of the rows that would differ by chance from the one before, and do not
# Page's test for a jump in level, in mean absolute values: the slack, the most that one row counts
# for, and the bar. A large jump takes 7 rows, too few for an expert to reach its own bar.
_JUMP_SLACK, _JUMP_CLIP, _JUMP_BAR = 0.6, 2.5, 12.0
# The log likelihood ratio for a fall to a fifth of the size. The running size follows a rise fast,
# unless it is so large that shocks are clipped; four of those in a row reach the same bar.
_QUIET_GAIN, _QUIET_COST, _CLIPPED_GAIN = math.log(5), (5**2 - 1) / math.pi, 3.5
# A heavy-tailed column is quiet for long runs, but unlike a collapsed one it still moves from row
# to row. So a squared step costs as for a fall to a seventh; at more, real falls are found late.
_STEP_COST = 7**2 / (2 * math.pi)
_SETTLING = 20  # rows after a jump that only serve to find the new level and size
_SAME_LEVEL = 0.7  # of the size: 2.5 standard errors of a level that was found in so few rows
_RISE, _FALL, _RESIDUAL_RISE, _RESIDUAL_FALL, _RESIZED, _RESIDUAL_SIZE, _AGE, JUMP_FIELDS = range(8)
Regressions = tuple[Ints, Floats, Floats]  # a baseline's neighbours, coef and scale
_UNWATCHED = np.empty((0, 0), np.int64), np.empty((0, 0)), np.empty((0, 0))


@dataclass
class Whitener:
    """A filter that turns rows into innovations of steady size. It carries on between calls.

    Attributes
    ----------
    lags : the lags that every column is regressed on.
    coef : array of shape (p, lags).
    mean : each column's mean over the rows that it was fitted on; for rare events, the quiet value.
    past : array of shape (p, longest lag), the latest values with the newest last.
    level, size : the running mean, and mean absolute value, of each column's innovations. A column
        that did not vary has size 0, and always comes out as NaN.
    steady : the columns that mostly hold one or two values. Their level and size stay fixed, as
        running ones would swing with each event and tie the quiet rows between to each other.
    holds : the columns in which a repeat is an old reading, and comes out as NaN.
    last : each column's latest value.
    jumps : array of shape (p, JUMP_FIELDS): the sums of the tests for a jump in level, the running
        size of the column's residuals less 1, and the rows since its last jump, if any, from 1.
    last_shock : each column's latest shock that those tests have seen.
    moved : how far each level has moved since a jump in size; NaN after any other jump.
    """

    lags: Ints
    coef: Floats
    mean: Floats
    past: Floats
    level: Floats
    size: Floats
    steady: Bools
    holds: Bools
    last: Floats
    jumps: Floats
    last_shock: Floats
    moved: Floats

    @classmethod
    def fit(cls, rows: Floats, lags: tuple[int, ...] | None) -> Self:
        """Fit the filter on rows with NaN for gaps, choosing the lags unless they are given."""
        rows = rows[-max(_MOST_ROWS, ROWS_PER_LAG * max(lags or (0,))) :]
        n, p = rows.shape
        seen = np.ascontiguousarray(~np.isnan(rows.T))
        mean = np.nansum(rows, axis=0) / np.maximum(seen.sum(axis=1), 1)
        present, ties = seen.sum(axis=1), np.array([_tie_chance(column) for column in rows.T])
        repeats = np.diff(rows.T, prepend=np.nan) == 0
        excess = repeats.sum(axis=1) / np.maximum(present - 1, 1) - ties
        holds = (ties < _CONTINUOUS) | (excess > _HELD_SHARE * (1 - ties))
        known, seen = seen, seen & ~(repeats & holds[:, None])
        # Rare events are measured from the quiet value, so that quiet rows score nothing. They get
        # no lags, as two that lie some rows apart by chance would look like one.
        rare = (ties > _RARE) & ~holds
        mean[rare] = [np.nanmedian(column) for column in rows.T[rare]]
        columns = _fill_gaps(rows.T - mean[:, None], known)
        telling = seen & ~rare[:, None]
        chosen = np.array(choose_lags(columns, telling) if lags is None else lags, np.int64)
        longest = int(chosen.max(initial=0))

        windows = sliding_window_view(columns, longest + 1, axis=1)
        used = seen[:, longest:]
        design = windows[:, :, longest - chosen] * telling[:, longest:, None]
        target = (windows[:, :, longest] * used)[:, :, None]
        gram = design.mT @ design
        ridge = 1e-12 * (1 + gram.max(initial=0.0, axis=(1, 2), keepdims=True))
        coef = np.linalg.solve(gram + ridge * np.eye(len(chosen)), design.mT @ target)
        errors = np.abs(target - design @ coef)[:, :, 0]
        size = errors.sum(axis=1) / np.maximum(used.sum(axis=1), 1)
        size[(size <= _NO_NOISE * np.abs(columns).mean(axis=1)) | (present < n / 4)] = 0.0
        return cls(
            chosen, coef[:, :, 0].copy(), mean, np.zeros((p, longest)), np.zeros(p), size,
            ties > _TIED, holds, np.full(p, np.nan), np.zeros((p, JUMP_FIELDS)), np.zeros(p),
            np.full(p, np.nan),
        )  # fmt: skip

    def start(self, rows: Floats, *how: Any) -> Floats:
        """Filter the first rows, as `apply` does. Those that have no full past come out as NaN."""
        longest = self.past.shape[1]
        self.past[:] = np.nan_to_num(rows[:longest] - self.mean).T
        self.last[:] = rows[longest - 1] if longest else np.nan
        shocks = self.apply(rows[longest:], *how)
        return np.concatenate([np.full_like(rows[:longest], np.nan), shocks])

    def apply(
        self, rows: Floats, regressions: Regressions = _UNWATCHED, resize: bool = True
    ) -> Floats:
        """Filter the next rows. Given a baseline's regressions, look for jumps in level too."""
        shocks = np.empty(rows.shape)
        _filter(
            rows, self.lags, self.coef, self.mean, self.past, self.level, self.size,
            self.steady, self.holds, self.last, self.jumps, self.last_shock, self.moved,
            regressions, resize, shocks,
        )  # fmt: skip
        return shocks

    def unscaled(self, rows: Floats, regressions: Regressions = _UNWATCHED) -> Floats:
        """Filter rows from the start and with fixed sizes, leaving this filter as it is."""
        fresh = copy.deepcopy(self)
        fresh.level[:] = fresh.jumps[:] = fresh.last_shock[:] = 0.0
        if regressions is not _UNWATCHED:  # the running sizes have gone on to the end of the batch
            fresh.size[:] = self.size > 0
            errors = np.abs(fresh.unscaled(rows))
            fresh.size[:] = np.nansum(errors, axis=0) / np.maximum((errors >= 0).sum(axis=0), 1)
        return fresh.start(rows, regressions, False)


def choose_lags(columns: Floats, seen: np.ndarray) -> list[int]:
    """Add lags one at a time, while the columns together, or any one of them, clearly gain."""
    p, n = columns.shape
    longest = min(n // ROWS_PER_LAG, _LONGEST_LAG)
    # Window t holds lag 0 first. Each chosen lag is then projected out of all the others.
    windows = sliding_window_view(columns, longest + 1, axis=1)[:, :, ::-1]
    check_memory(16 * p * (longest + 1) ** 2, f"choosing lags for {p} columns")
    gram = np.empty((p, longest + 1, longest + 1))
    for j in range(p):
        design = windows[j][seen[j, longest:]]
        np.matmul(design.T, design, out=gram[j])
    count = seen[:, longest:].sum(axis=1, keepdims=True)
    floor = _NO_NOISE**2 * gram[:, :1, 0] + 1e-300
    # Tail bounds for chi-squared with p degrees of freedom (Laurent and Massart), and with one.
    surprise = math.log(longest / _LAG_SIGNIFICANCE)
    together = p + 2 * math.sqrt(p * surprise) + 2 * surprise
    alone = 2 * (surprise + math.log(p))

    chosen: list[int] = []
    while len(chosen) < _MOST_LAGS:
        variance = gram.diagonal(axis1=1, axis2=2)
        usable = (variance > floor) & (variance[:, :1] > floor)
        product = np.where(usable, variance * variance[:, :1], np.inf)
        gain = -count * np.log1p(-np.minimum(gram[:, 0] ** 2 / product, 1 - 1e-15))
        merit = np.maximum(gain.sum(axis=0) / together, gain.max(axis=0) / alone)
        merit[[0, *chosen]] = 0.0
        lag = int(merit.argmax())
        if merit[lag] <= 1:
            break
        chosen.append(lag)
        along = gram[:, lag] / np.sqrt(np.where(usable[:, lag], variance[:, lag], np.inf))[:, None]
        gram -= along[:, :, None] * along[:, None, :]
    return sorted(chosen)


def _tie_chance(column: Floats) -> float:
    counts = np.unique(column[~np.isnan(column)], return_counts=True)[1]
    return float(counts @ (counts - 1) / max(counts.sum() * (counts.sum() - 1), 1))


def _fill_gaps(columns: Floats, seen: np.ndarray) -> Floats:
    """Carry the last value over each gap, which suits the persistent columns that need lags."""
    latest = np.maximum.accumulate(seen * np.arange(columns.shape[1]), axis=1)
    return np.ascontiguousarray(np.nan_to_num(np.take_along_axis(columns, latest, axis=1)))


@kernel(forceinline=True)
def _has_jumped(jumps: Floats, j: int, rise: int, value: float) -> bool:
    value = min(max(value, -_JUMP_CLIP), _JUMP_CLIP)
    jumps[j, rise] = max(jumps[j, rise] + value - _JUMP_SLACK, 0.0)
    jumps[j, rise + 1] = max(jumps[j, rise + 1] - value - _JUMP_SLACK, 0.0)
    return bool(max(jumps[j, rise], jumps[j, rise + 1]) > _JUMP_BAR)


@kernel(forceinline=True)
def _start_afresh(jumps: Floats, moved: Floats, j: int, in_size: bool) -> None:
    if not in_size:
        moved[j] = np.nan
    elif not 0 < jumps[j, _AGE] <= _SETTLING:
        moved[j] = 0.0
    for field in range(_RESIDUAL_SIZE):
        jumps[j, field] = 0.0
    jumps[j, _AGE] = 1


@kernel(forceinline=True)
def _look_for_jumps(
    shocks: Floats,
    t: int,
    regressions: Regressions,
    steady: Bools,
    jumps: Floats,
    last_shock: Floats,
    moved: Floats,
) -> None:
    """Start a column's level and size afresh where it has jumped, and hide those that settle.

    Columns that are off their levels together look dependent. Between near-collinear columns a
    small offset is enough, which only the residual shows; so neighbours start afresh together.
    A jump in size counts too: a collapse leaves nothing but the level's own error, and a burst
    swamps the neighbours' residuals.
    """
    neighbours, coef, scale = regressions
    for j in range(len(neighbours)):
        if steady[j] or np.isnan(shocks[t, j]) or 0 < jumps[j, _AGE] <= _SETTLING:
            continue
        residual = shocks[t, j] * scale[0, j]
        for k in range(neighbours.shape[1]):
            i = neighbours[j, k]
            if i < 0:
                break
            residual -= coef[j, k] * shocks[t, i] * scale[0, i]
        residual *= scale[1, j] / (1 + jumps[j, _RESIDUAL_SIZE])
        step, last_shock[j] = shocks[t, j] - last_shock[j], shocks[t, j]
        quiet = _QUIET_GAIN - max(_QUIET_COST * shocks[t, j] ** 2, _STEP_COST * step**2)
        gain = _CLIPPED_GAIN if abs(shocks[t, j]) >= _LARGEST_SHOCK else quiet
        jumps[j, _RESIZED] = max(jumps[j, _RESIZED] + gain, 0.0)
        jumped = _has_jumped(jumps, j, _RISE, shocks[t, j])
        resized = jumps[j, _RESIZED] > _JUMP_BAR
        if not np.isnan(residual):
            jumped |= _has_jumped(jumps, j, _RESIDUAL_RISE, residual)
            growth = _VOLATILITY_RATE * (min(abs(residual), _LARGEST_SHOCK) - 1)
            jumps[j, _RESIDUAL_SIZE] = max((1 + jumps[j, _RESIDUAL_SIZE]) * (1 + growth), 0.1) - 1
        if jumped or resized:
            _start_afresh(jumps, moved, j, not jumped)
            for k in range(neighbours.shape[1]):
                if neighbours[j, k] >= 0 and not steady[neighbours[j, k]]:
                    _start_afresh(jumps, moved, neighbours[j, k], not jumped)
    for j in range(len(neighbours)):
        if 0 < jumps[j, _AGE] <= _SETTLING:
            shocks[t, j] = np.nan


@kernel()
def _filter(
    rows: Floats,
    lags: Ints,
    coef: Floats,
    mean: Floats,
    past: Floats,
    level: Floats,
    size: Floats,
    steady: Bools,
    holds: Bools,
    last: Floats,
    jumps: Floats,
    last_shock: Floats,
    moved: Floats,
    regressions: Regressions,
    resize: bool,
    shocks: Floats,
) -> None:
    p, longest = past.shape
    line = np.empty((longest + len(rows), p))
    for j in range(p):
        for k in range(longest):
            line[k, j] = past[j, k]
    for t in range(len(rows)):
        for j in range(p):
            expected = level[j]
            for k in range(len(lags)):
                expected += coef[j, k] * line[longest + t - lags[k], j]
            value = rows[t, j] - mean[j]
            if np.isnan(value) or size[j] == 0:
                # A forecast stands in for the value, within bounds, as the fit may be explosive.
                line[longest + t, j] = min(max(expected, -1e60), 1e60)
                shocks[t, j] = np.nan
                continue
            if holds[j] and rows[t, j] == last[j]:
                line[longest + t, j], shocks[t, j] = value, np.nan
                continue
            last[j] = rows[t, j]
            error = (value - expected) / size[j]
            shock = min(max(error, -_LARGEST_SHOCK), _LARGEST_SHOCK) if resize else error
            line[longest + t, j], shocks[t, j] = value, shock
            if steady[j]:
                continue
            level_rate, size_rate = _LEVEL_RATE, _VOLATILITY_RATE
            age = jumps[j, _AGE]
            if age:  # plain means since the jump, until they are the slower
                level_rate = max(level_rate, 1 / age)
                size_rate = max(size_rate, 1 / (age - 1)) if age > 1 else 0.0
                shock = error if age <= _SETTLING else shock
                jumps[j, _AGE] += 1
            shift = level_rate * shock * size[j]
            level[j] += shift
            if 0 < age <= _SETTLING:
                moved[j] += shift
            if resize:
                size[j] = max(size[j] * (1 + size_rate * (abs(shock) - 1)), 1e-100)
            # The old level rests on more rows. A new one from loud rows would swamp quiet ones.
            if age == _SETTLING and abs(moved[j]) < _SAME_LEVEL * size[j]:
                level[j], jumps[j, _AGE] = level[j] - moved[j], 1 / _LEVEL_RATE
        _look_for_jumps(shocks, t, regressions, steady, jumps, last_shock, moved)
    for j in range(p):
        for k in range(longest):
            past[j, k] = line[len(rows) + k, j]
