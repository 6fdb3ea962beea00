"""Where each row lies in its subject's series, counted in usual steps."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from slice_miqp.core.columns import Kind, SideColumn
from slice_miqp.core.errors import InputError
from slice_miqp.core.table import Table
from slice_miqp.core.types import Bools, Floats, Ints, Label
from slice_miqp.prepare.groups import level_codes
from slice_miqp.prepare.prepared import Roles
from slice_miqp.prepare.series import LONG_STEP, Series, order_rows

TICKS = ("DynamicSLICE", "ticks")  # the side column that holds each row's place in time
CALENDAR = ("DynamicSLICE", "calendar")  # and a time that runs on from day to day, for cycles
HORIZON = 60  # steps, beyond which a shock is taken to have died out
_NIGHT = 8  # steps; a night or a change of batch has no length of its own
_USUAL_QUANTILE = 0.4  # of the steps; with two rows a day, half of them are nights
_GRID_SHARE = 0.2  # of the steps; where the shortest is so common, the longer ones skip rows


class Timeline(NamedTuple):
    """Each row's subject, from 0, and its tick. Rows that follow each other differ by one tick."""

    who: Ints
    ticks: Ints

    @classmethod
    def of(cls, table: Table, subject: Label | None) -> Self:
        """Read rows that a `Clock` has stamped. A resample's copy of a row is another subject's."""
        who, ticks = _subjects(table, subject), table.side[TICKS].values.astype(np.int64)
        order = ticks.argsort(kind="stable")
        copy = np.empty_like(order)
        copy[order] = np.arange(len(order)) - ticks[order].searchsorted(ticks[order])
        return cls(level_codes(who + copy * len(who)), ticks)

    @property
    def keys(self) -> Ints:
        """Ticks on one line, on which two subjects lie more than `HORIZON` apart."""
        return np.asarray(self.who * (2 * self.ticks.max(initial=0) + HORIZON + 1) + self.ticks)

    def take(self, rows: Ints | Bools) -> "Timeline":
        """Keep some rows, and number their subjects anew."""
        return Timeline(level_codes(self.who[rows]), self.ticks[rows])

    def series(self, times: Floats) -> Series:
        """Return the rows in order, as the runs in which each follows the one before."""
        order = (keys := self.keys).argsort()
        first = np.diff(keys[order], prepend=-2) != 1
        return Series(order, first, np.zeros(len(order), bool), times[order])

    def with_past(self, lags: int) -> Ints:
        """Return the rows that have a full past, and below them the row at each lag.

        A subject's only such row is left out, as centring leaves nothing of it.
        """
        order = (keys := self.keys).argsort()
        places = lags + np.flatnonzero(keys[order][lags:] - keys[order][:-lags] == lags)
        who = self.who[order[places]]
        places = places[np.bincount(who)[who] > 1]
        return order[places - np.arange(lags + 1)[:, None]]

    def pairs_apart(self, weights: Floats) -> Floats:
        """Add up the weights of a subject's pairs of rows by their distance, up to `HORIZON`."""
        order, totals = (keys := self.keys).argsort(), np.zeros(HORIZON + 2)
        keys, weights = keys[order], weights[self.who[order]]
        for step in range(1, min(HORIZON + 1, np.bincount(self.who).max())):
            distance = np.minimum(keys[step:] - keys[:-step], HORIZON + 1)
            totals += np.bincount(distance, weights[step:], len(totals))
        return totals[:-1]


@dataclass(frozen=True)
class Clock:
    """How to read the time of rows. `max_gap` is the longest step that breaks no series."""

    roles: Roles
    day: Label | None
    max_gap: float | None

    def stamp(self, table: Table, positions: Ints) -> tuple[Table, Bools]:
        """Return the table with `TICKS`, and mark the rows that have a place of their own in it."""
        subject, time, _ = self.roles
        placed = np.asarray(~np.isnan(table.values).all(axis=1))
        for name in (subject, time, self.day):
            placed &= name is None or ~np.isnan(table.side[name].values)
        series = order_rows(table, self.roles, positions, self.day)
        order, first = series.order, series.first
        steps = np.diff(series.clock, prepend=np.nan)
        same_subject = np.diff(_subjects(table, subject)[order], prepend=-1) == 0
        usual = _usual_step(steps[~first & (steps > 0)])
        longest = LONG_STEP * usual if self.max_gap is None else self.max_gap
        skipped = np.rint(np.nan_to_num(steps) / usual).clip(2, HORIZON + 1)
        moves = np.where(first, _NIGHT, np.where(steps > longest, skipped, steps > 0))
        ticks, order = moves.cumsum()[order.argsort()], order[placed[order]]
        for place in np.flatnonzero(np.diff(ticks[order]) == 0).tolist():
            before, row = order[place : place + 2]
            if not np.array_equal(table.values[before], table.values[row], equal_nan=True):
                raise InputError(self._repeated_time(positions[before], positions[row]))
            placed[row] = False
        calendar = series.times
        if self.day is not None and (steps[first & same_subject] <= 0).any():
            days = level_codes(table.side[self.day].values)
            calendar = calendar + days * (np.nanmax(calendar) - np.nanmin(calendar) + usual)
        side = {**table.side, TICKS: SideColumn(Kind.TIME, ticks)}
        return replace(table, side={**side, CALENDAR: SideColumn(Kind.TIME, calendar)}), placed

    def __call__(self, table: Table) -> tuple[Table, float]:
        """Stamp new rows, as a series of their own. A row with no place in it is emptied."""
        table, placed = self.stamp(table, np.arange(len(table.values)))
        return replace(table, values=np.where(placed[:, None], table.values, np.nan)), 0.0

    def _repeated_time(self, first: int, second: int) -> str:
        subject, time, _ = self.roles
        shared = " and ".join(repr(name) for name in (subject, self.day, time) if name is not None)
        hints = ["if they belong to different subjects, name subject"] * (subject is None)
        hints += ["if the time starts again each day, name day"] * (self.day is None)
        hints += ["if it is too coarse, time=None (--time none) takes the rows in their own order"]
        return (
            f"rows {first} and {second}, counted from 0, have the same {shared} but other values, "
            f"so neither is the earlier; {'; '.join(hints)}"
        )


def _subjects(table: Table, subject: Label | None) -> Ints:
    if subject is None:
        return np.zeros(len(table.values), np.int64)
    return level_codes(table.side[subject].values)


def _usual_step(steps: Floats) -> float:
    if not len(steps):
        return 1.0
    if np.isclose(steps, steps.min(), atol=0).mean() >= _GRID_SHARE:
        return float(steps.min())
    return float(np.quantile(steps, _USUAL_QUANTILE, method="lower"))
