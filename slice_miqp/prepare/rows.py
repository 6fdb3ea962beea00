"""Steps that take out what is no observation: codes for "missing", repeats and failed samples."""

from dataclasses import replace
from functools import partial

import numpy as np

from slice_miqp.core.codes import describe_codes, find_codes, refuse_codes
from slice_miqp.core.notes import Note
from slice_miqp.core.table import Table
from slice_miqp.core.types import Bools, Floats, Label
from slice_miqp.prepare.prepared import Prepared, switch
from slice_miqp.prepare.scores import fences

_REPEATED_SHARE = 0.02  # fewer repeats than this change no test
_TOLD_APART = 0.95  # of the distinct rows, by half of the columns, where chance makes no repeats
_FEWEST_JUDGES, _FEWEST_ROWS = 5, 30  # continuous columns and rows, to call a row failed
_FENCE = 3.2  # standard deviations
_BY_CHANCE = 0.002  # the share of Gaussian rows beyond the fence, if all columns move as one


def blank_codes(prepared: Prepared) -> Prepared:
    """Take numbers such as -999 as missing, which a method for complete rows must refuse."""
    table = prepared.table
    if not prepared.may("codes"):
        return prepared
    if not prepared.options.takes_gaps:
        refuse_codes(table.values, table.labels)
        return prepared
    if not (found := find_codes(table.values)):
        return prepared
    codes = {table.labels[j]: values for j, values in found.items()}
    blank = partial(_blank, codes)
    blanked = blank(table)[0]
    cells = int(np.isnan(blanked.values).sum() - np.isnan(table.values).sum())
    text = (
        f"{cells:,} cells are taken as missing, since {describe_codes(codes)}. "
        f"{switch('skip', 'codes')} keeps them."
    )
    return prepared.changed(Note(text, "codes", codes, cells=cells), blank, data=blanked)


def _blank(codes: dict[Label, list[float]], table: Table) -> tuple[Table, float]:
    values = table.values.copy()
    for column, label in zip(values.T, table.labels, strict=True):
        if label in codes:
            column[np.isin(column, codes[label])] = np.nan
    return replace(table, values=values), 0.0


def drop_repeats(prepared: Prepared) -> Prepared:
    """Count a row once, however often it was pasted, joined or held by a sensor."""
    if not prepared.may("repeats"):
        return prepared
    values = prepared.table.values
    repeats = ~_first_of_kind(values) & ~np.isnan(values).all(axis=1)
    if repeats.mean() < _REPEATED_SHARE:
        return prepared
    distinct = values[~repeats]
    halves = (distinct[:, ::2], distinct[:, 1::2])
    if max(_first_of_kind(half).mean() for half in halves) < _TOLD_APART or len(distinct) < 10:
        return prepared  # few and coarse columns repeat by chance
    text = (
        f"{repeats.sum():,} of {len(values):,} rows repeat an earlier row exactly, and count once. "
        f"{switch('skip', 'repeats')} counts them all."
    )
    return prepared.changed(Note(text, "repeats", rows=int(repeats.sum()))).take(~repeats)


def _first_of_kind(values: Floats) -> Bools:
    """Mark each row that no earlier one equals, by a 64-bit hash of its cells."""
    bits = np.nan_to_num(values + 0.0, nan=-0.0).view(np.uint64)
    mixers = np.random.default_rng(0).integers(2**63, size=bits.shape[1], dtype=np.uint64) * 2 + 1
    first = np.zeros(len(values), bool)
    first[np.unique((bits ^ (bits >> 32)) @ mixers, return_index=True)[1]] = True
    return first


def drop_failed_rows(prepared: Prepared) -> Prepared:
    """Leave out rows that lie far outside most of the columns at once."""
    values = prepared.table.values
    if not prepared.may("wild-rows") or len(values) < _FEWEST_ROWS:
        return prepared
    if (judges := ~prepared.coarse).sum() < _FEWEST_JUDGES:
        return prepared
    low, high = fences(prepared.ordered, _FENCE)
    outside = (((values < low) | (values > high)) & judges).sum(axis=1)
    judged = (~np.isnan(values) & judges).sum(axis=1)
    failed = (2 * outside >= judged) & (judged >= _FEWEST_JUDGES)
    if failed.sum() <= 1 + _BY_CHANCE * len(values):
        return prepared
    text = (
        f"{failed.sum():,} rows lie far outside most columns at once, like failed samples, and are "
        f"left out. {switch('skip', 'wild-rows')} keeps them."
    )
    note = Note(text, "failed_rows", rows=prepared.positions[failed].tolist())
    return prepared.changed(note).take(~failed)


def drop_failed_residuals(prepared: Prepared) -> Prepared:
    """Look again, where a subject's level or the past may have hidden a failed row."""
    return prepared if prepared.measured is None else drop_failed_rows(prepared)
