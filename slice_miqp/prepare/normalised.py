"""The step that restores counts from percentages, counts per million, or their logarithms.

Dividing a row by its depth hides how coarse its cells are, and turns a zero or a one into a measure
of that depth, which then joins all the rare columns. But the row's values are still whole multiples
of one unit, which its smallest values give away.
"""

from dataclasses import replace
from functools import partial
from math import factorial, log
from typing import NamedTuple

import numpy as np

from slice_miqp.core.checks import name_some
from slice_miqp.core.notes import Note
from slice_miqp.core.table import Table
from slice_miqp.core.types import Bools, Floats
from slice_miqp.prepare.counts import COUNT_SHARE, FEWEST_COUNTED, find_counts, whole_numbers
from slice_miqp.prepare.prepared import FALSE_ALARM, Prepared, switch
from slice_miqp.prepare.scores import centre_and_spread

_LOG_BASES = (0.0, 1.0, log(2), log(10))  # the ln of the base of log(1 + x), or 0 for x itself
_LARGEST_LOG = 40.0
_PROBED_ROWS, _SMALLEST = 9, 12  # the rows that are tried first, and the values of each
_LEAST_COUNTS = np.arange(1, 31)  # that a row may start at; larger counts have little noise
_CLOSE, _ASTRAY = 0.06, 0.15  # mean distances from whole numbers; chance gives 0.25
_EXACT = 1e-4  # a smaller distance is no better
_SURE_ROWS = 0.5
_FEWEST_CELLS = 8  # to call a column astray
_DWARFS = 100  # times all smaller columns together, as an income is beside percentages
_ARRANGEMENTS = np.array([factorial(k) for k in range(_SMALLEST)])


class _Units(NamedTuple):
    """What one count is worth in each row, its relative error, and whether chance is ruled out."""

    size: Floats
    error: Floats
    sure: Bools


def restore_counts(prepared: Prepared) -> Prepared:
    """Replace normalised counts by the counts, where the rows' units can be read off."""
    values, options = prepared.table.values, prepared.options
    columns = prepared.ordered[:, 0] >= 0 if prepared.may("shares") else np.zeros(1, bool)
    if options.transform == "none" or columns.sum() < FEWEST_COUNTED:
        return prepared
    columns &= ~whole_numbers(prepared)
    if columns.sum() < max(FEWEST_COUNTED, COUNT_SHARE * (values > 0).any(axis=0).sum()):
        return prepared
    # Small counts are sometimes zero, which a small measurement beside them is not.
    small = columns & (prepared.ordered[:, 0] == 0)
    small = small if small.sum() >= 2 * _SMALLEST else columns.copy()
    filled = np.flatnonzero(((values > 0) & small).any(axis=1))
    probe = values[filled[:: len(filled) // _PROBED_ROWS + 1]][:, small]
    tops = np.fmax.reduce(values[:, columns])
    bases = _LOG_BASES if np.median(tops) < _LARGEST_LOG else _LOG_BASES[:1]
    sure = _units(np.vstack([_unlogged(probe, base) for base in bases])).sure
    support = sure.reshape(len(bases), -1).mean(axis=1)
    if support.max() < _SURE_ROWS:
        return prepared
    base = bases[support.argmax()]
    units = _units(_unlogged(values[:, small], base))
    multiples = _unlogged(values[:, columns], base) / units.size[:, None]
    testable = (multiples > 0) & (multiples * units.error[:, None] < _CLOSE) & units.sure[:, None]
    distance = np.sum(np.abs(multiples - np.rint(multiples)), axis=0, where=testable)
    counted = distance <= _ASTRAY * np.maximum(testable.sum(axis=0), _FEWEST_CELLS)
    counted &= ~_dwarfs_the_rest(centre_and_spread(multiples)[0])
    if not base and _is_rounding(units, multiples[:, counted]):
        return prepared
    columns[columns] = counted
    names = prepared.names(columns)
    text = (
        f"Columns {name_some(names)} hold {'logarithms of ' * bool(base)}counts that were scaled "
        f"row by row, so the counts were restored. {switch('skip', 'shares')} turns this off."
    )
    to_counts = partial(_map_to_counts, columns, small, base)
    note = Note(text, "restored_counts", names)
    restored = prepared.changed(note, to_counts, data=to_counts(prepared.table)[0])
    return prepared if find_counts(restored).count_reliability is None else restored


def _dwarfs_the_rest(sizes: Floats) -> Bools:
    """Mark the columns beyond a great gap in size. They are too large to test, but no counts."""
    ordered = np.sort(sizes)
    beyond = (ordered[1:] > _DWARFS * ordered.cumsum()[:-1]) & (ordered[:-1] >= np.median(sizes))
    return np.asarray(sizes >= ordered[1:].min(where=beyond, initial=np.inf))


def _is_rounding(units: _Units, multiples: Floats) -> bool:
    """Say whether the rows share their unit, and not because they were all cut to one depth."""
    sizes = units.size[units.sure]
    shared = np.median(np.abs(sizes / np.median(sizes) - 1)) <= np.median(units.error[units.sure])
    depths = np.nansum(np.rint(multiples[units.sure]), axis=1)
    return bool(shared and np.mean(depths == np.median(depths)) < COUNT_SHARE)


def _map_to_counts(columns: Bools, small: Bools, base: float, table: Table) -> tuple[Table, Floats]:
    cells = table.values[:, columns]
    unit = _units(_unlogged(table.values[:, small], base)).size[:, None]
    values, log_slopes = table.values.copy(), np.zeros(table.values.shape)
    values[:, columns] = np.rint(_unlogged(cells, base) / unit)
    log_slopes[:, columns] = (base * cells + log(base) if base else 0.0) - np.log(unit)
    return replace(table, values=values), log_slopes


def _unlogged(cells: Floats, base: float) -> Floats:
    return np.expm1(base * cells.clip(max=_LARGEST_LOG)) if base else cells


def _units(amounts: Floats) -> _Units:
    """Take each row's least value for one count, two, and so on, until the next values fit too."""
    smallest = _smallest_distinct(amounts)
    found = ~np.isnan(smallest)
    last = np.broadcast_to(_LEAST_COUNTS * 1.0, (len(amounts), len(_LEAST_COUNTS)))
    unit, weight, distance = smallest[:, :1] / last, last**2, np.zeros(last.shape)
    for cells, real in zip(smallest.T[1:, :, None], found.T[1:, :, None], strict=True):
        with np.errstate(all="ignore"):
            count = np.maximum(np.rint(multiple := cells / unit), last + 1)
            distance += np.where(real, np.abs(multiple - count), 0.0)
            weight, last = np.where(real, weight + count**2, weight), count
            unit = np.where(real, unit + count * (cells - count * unit) / weight, unit)
    tests = (found.sum(axis=1, keepdims=True) - 1).clip(0)
    distance = (distance + _EXACT * _LEAST_COUNTS).clip(max=_SMALLEST)
    distance[~(weight < _EXACT**-4)] = _SMALLEST  # the largest numbers are all whole
    chance = _LEAST_COUNTS * (2 * distance) ** tests / _ARRANGEMENTS[tests]
    # Of the sure units the largest counts, since rounded cells fit that of their last digit too.
    best = np.arange(len(amounts)), chance.clip(FALSE_ALARM / 2).argmin(axis=1)
    unit, distance, sure = unit[best], distance[best], chance[best] < FALSE_ALARM
    mean_distance = distance / tests[:, 0].clip(1)
    fits, error = sure | (mean_distance < _CLOSE), 3 * mean_distance / np.sqrt(weight[best])
    # A row that fits nothing is deeper than those that do.
    finest = np.fmin.reduce(unit, where=fits, initial=np.inf)
    unit = np.where(fits, unit, np.minimum(finest, smallest[:, 0]))
    return _Units(np.nan_to_num(unit, nan=1.0), error, sure)


def _smallest_distinct(amounts: Floats) -> Floats:
    """Return each row's smallest different values above zero, padded with NaN."""
    ordered = np.sort(np.where(amounts > 0, amounts, np.nan))
    ordered[:, 1:][ordered[:, 1:] <= ordered[:, :-1] * (1 + 1e-6)] = np.nan
    return np.sort(ordered)[:, :_SMALLEST]
