"""Groups as one table, whose rows are exchangeable unless the groups' dependence differs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from slice_miqp.analysis.coarseness import blur_alike
from slice_miqp.analysis.pairing import match_rows, without_column
from slice_miqp.analysis.resampling import column_of, units_are_subjects
from slice_miqp.core.checks import name_some
from slice_miqp.core.errors import InputError
from slice_miqp.core.moments import Moments
from slice_miqp.core.notes import Note, find_note
from slice_miqp.core.table import Table, as_observations
from slice_miqp.core.types import Bools, Floats, Ints, Label
from slice_miqp.gaussian.model import gaussian_rows
from slice_miqp.prepare import STEPS, Preparation, Prepared, prepare
from slice_miqp.prepare.groups import level_codes
from slice_miqp.prepare.prepared import switch
from slice_miqp.prepare.runs import RUNS
from slice_miqp.prepare.scores import normal_scores, standardised, with_scores
from slice_miqp.prepare.series import order_rows
from slice_miqp.prepare.weights import weigh_rows

FEWEST_ROWS = 5
UNNAMED = ("first", "second")
_COPY = 0.995  # a correlation; below it, what parts two columns outweighs the error of their means
# Weights from a group's own rows would pull them towards its own graph, so the pool is weighed.
_OWN_STEPS = STEPS[: STEPS.index(weigh_rows)]


class Pooled(NamedTuple):
    """The groups' rows, one group above the next. Columns not in `columns` are zero.

    Attributes
    ----------
    worth : the share of the rows that subjects, covariates and lags have not used up.
    units : the set that each row moves with, from 0 and rising from group to group: its subject's
        rows in the group, its block, or itself.
    strata : for each unit, a number that it shares with those whose place it may take.
    """

    table: Table
    sizes: tuple[int, ...]
    columns: Ints
    worth: float
    units: Ints
    strata: Ints
    notes: tuple[Note, ...]


def pool(
    data: Mapping[Label, Any], options: Preparation, paired: bool, rng: np.random.Generator
) -> Pooled:
    """Prepare the groups alike, match their columns, and remove their own means, units and skew."""
    data, options, keys, pairing = _pair(data, options) if paired else (data, options, None, ())
    prepared = _prepare_alike(data, options, rng)
    labels, names = prepared[0].labels, tuple(data)
    every = dict.fromkeys(label for group in prepared for label in group.labels)
    if unshared := [x for x in every if any(x not in group.labels for group in prepared)]:
        some = "only one has" if len(names) == 2 else "not all have"
        raise InputError(f"the groups must have the same columns; {some} {name_some(unshared)}")
    places = [{label: j for j, label in enumerate(group.labels)} for group in prepared]
    orders = [[place[label] for label in labels] for place in places]
    groups = [x.table.values[:, order] for x, order in zip(prepared, orders, strict=True)]
    sizes, everywhere = tuple(map(len, groups)), "both groups" if len(names) == 2 else "every group"

    usable = np.all([np.fmin.reduce(rows) < np.fmax.reduce(rows) for rows in groups], axis=0)

    def marked(kind: str) -> np.ndarray:
        named = {name for group in prepared for name in group.names(group.marked(kind))}
        return np.array([label in named for label in labels])

    varies, usable = usable, usable & ~marked("totals")
    copies = np.zeros_like(usable)
    copies[usable] = _copies_with_gaps([rows[:, usable] for rows in groups])
    usable &= ~copies
    if usable.sum() < 2:
        where = everywhere + ", not counting totals and copies" * bool(varies.sum() > 1)
        raise InputError(f"at least 2 columns must vary in {where}; got {usable.sum()}")
    groups = [rows[:, usable] for rows in groups]
    skewed = marked("normal_scores")[usable]
    for rows in groups:
        for j in np.flatnonzero(skewed):
            rows[:, j] = normal_scores(rows[:, j])
        rows /= np.nanmax(np.abs(rows), axis=0)  # keeps the squares of any finite data in range
        rows -= np.nanmean(rows, axis=0)
        rows /= np.nanstd(rows, axis=0)
    blurred = blur_alike(groups, prepared, [np.array(order)[usable] for order in orders], rng)
    pooled = np.zeros((sum(sizes), len(labels)))
    stacked = Table(np.vstack(groups), tuple(labels[j] for j in np.flatnonzero(usable)))
    # A column that had few values before its context came out is still no measure of a row's size.
    cells = [x.table.values if x.measured is None else x.measured for x in prepared]
    measured = np.vstack([own[:, order] for own, order in zip(cells, orders, strict=True)])
    weighed = weigh_rows(
        Prepared(options, stacked, np.arange(len(pooled)), measured=measured[:, usable])
    )
    pooled[:, usable] = weighed.table.values

    columns, notes = np.flatnonzero(usable), [*_group_notes(names, prepared), *weighed.notes]
    if constant := [labels[j] for j in np.flatnonzero(~varies)]:
        text = f"Columns that do not vary in {everywhere} are not compared: {name_some(constant)}."
        notes.append(Note(text, "constant_columns", constant))
    if repeated := [labels[j] for j in np.flatnonzero(copies)]:
        text = (
            "These columns all but copy another, with other cells missing, and are not "
            f"compared: {name_some(repeated)}."
        )
        notes.append(Note(text, "copied_columns", repeated))
    if scored := [labels[j] for j in columns[skewed]]:
        text = f"Columns replaced by their normal scores within each group: {name_some(scored)}."
        notes.append(Note(text, "normal_scores", scored))
    if uneven := [labels[j] for j in columns[blurred]]:
        text = (
            "These columns are measured more coarsely in one group, as at the floor of a scale, "
            "which would make their edges look weaker there. Random noise brings the other groups "
            f"to the same level: {name_some(uneven)}. {switch('skip', 'latent')} turns this off."
        )
        notes.append(Note(text, "blurred", uneven))
    if gaps := int(np.isnan(pooled).sum()):
        text = f"Missing cells were drawn from the pooled model, which shrinks differences: {gaps}."
        notes.append(Note(text, "drawn_cells", cells=gaps))
    units, strata, moved = _units(prepared, keys)
    worth = 1 - sum(group.spent for group in prepared) / len(pooled)
    notes += (*pairing, *moved)
    return Pooled(Table(pooled, labels), sizes, columns, worth, units, strata, tuple(notes))


def _copies_with_gaps(groups: list[Floats]) -> Bools:
    """Mark columns that copy another in every group, but have more gaps than it, or other ones.

    Each is standardised on its own cells, and that error would pass for a difference.
    """
    if not any(np.isnan(rows).any() for rows in groups):
        return np.zeros(groups[0].shape[1], bool)
    alike, together = np.array(True), np.zeros(1)
    for rows in groups:
        seen = 1.0 * ~np.isnan(rows)
        shared, scores = seen.T @ seen, with_scores(rows, np.ones(rows.shape[1], bool))
        close = _close_pairs(rows, seen, shared) | _close_pairs(scores, seen, shared)
        alike, together = alike & (close | (shared < FEWEST_ROWS)), together + shared
    counts = together.diagonal()
    alike &= (together >= 2 * FEWEST_ROWS) & (together < np.maximum.outer(counts, counts))
    rank = np.argsort(-counts, kind="stable").argsort()
    return np.asarray((alike & (rank[:, None] < rank)).any(axis=0))


def _close_pairs(rows: Floats, seen: Floats, shared: Floats) -> Bools:
    """Mark the pairs that correlate as copies do, in the rows that hold both."""
    cells = standardised(rows)
    sums = cells.T @ seen
    means = sums / shared.clip(1)
    squares, products = cells.T**2 @ seen - sums * means, cells.T @ cells - sums * means.T
    return np.asarray(products**2 > _COPY**2 * np.maximum(squares * squares.T, 1.0))


def title(name: Label) -> str:
    """Name a group within a sentence."""
    return f"the {name} group" if name in UNNAMED else f"group {name!r}"


@contextmanager
def _blamed_on(name: Label) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"{title(name)}: {error}") from None


def _pair(
    data: Mapping[Label, Any], options: Preparation
) -> tuple[Mapping[Label, Any], Preparation, list[Ints], tuple[Note, ...]]:
    """Match the rows. A subject column that does not repeat in any group has then done its job."""
    tables = {}
    for name, rows in data.items():
        with _blamed_on(name):
            if isinstance(rows, Moments):
                raise InputError("paired=True needs the rows, not a covariance matrix")
            tables[name] = as_observations(rows, allow_missing=True)
    subject, keys = match_rows(list(tables.values()), options)
    if subject is not None and all(_repeats(table, subject) for table in tables.values()):
        options = replace(options, subject=subject)
    elif subject is not None:
        tables = {name: without_column(table, subject) for name, table in tables.items()}
        options = replace(options, subject="auto")
    groups_of = np.bincount(np.concatenate([np.unique(own) for own in keys]))
    matched, alone = int((groups_of > 1).sum()), int((groups_of == 1).sum())
    text = (
        f"Rows were matched by {'their order' if subject is None else repr(subject)}, and changed "
        f"groups only within a subject: {matched:,} subjects."
        + f" Another {alone:,} are in one group only, and were permuted among themselves."
        * bool(alone)
    )
    named = [] if subject is None else [subject]
    return tables, options, keys, (Note(text, "paired", named, matched=matched, unmatched=alone),)


def _prepare_alike(groups: Mapping[Label, Any], options: Preparation, rng: Any) -> list[Prepared]:
    """Prepare each group, and again with the columns and lags that only another called for."""
    prepared = [_prepare(data, options, name, rng) for name, data in groups.items()]
    lags = [note.figures["lags"] if (note := find_note(x.notes, "lags")) else 0 for x in prepared]
    roles = [group.roles for group in prepared]
    for k, (which, data) in enumerate(groups.items()):
        if isinstance(data, Moments) or (len(set(roles)) == 1 and lags[k] == max(lags)):
            continue
        own, table = prepared[k], as_observations(data, allow_missing=True)
        known = (*table.labels, *table.side)
        subjects = [x.subject for x in roles if x.subject in known and _repeats(table, x.subject)]
        times = [x.time for x in (own.roles, *roles) if x.time in known]
        subject, time = next(iter(subjects), None), next(iter(times), None)
        adjust = [name for x in roles for name in x.covariates if name in known]
        adjust = [name for name in adjust if name != subject]
        alike = replace(options, adjust=adjust, subject=subject, time=time, lags=max(lags))
        if own.roles.subject == RUNS and subject is None:  # runs are found only with both left open
            alike = replace(alike, subject=options.subject, lags=options.lags)
        with suppress(InputError):  # a group too small for what another needs stays as it was
            prepared[k] = _prepare(table, alike, which, rng)
    return prepared


def _repeats(table: Table, name: Label) -> bool:
    return len(np.unique(column_of(table, name))) + FEWEST_ROWS <= len(table.values)


def _prepare(data: Any, options: Preparation, which: Label, rng: np.random.Generator) -> Prepared:
    with _blamed_on(which):
        if isinstance(data, Moments):
            prepared = prepare(data, options)
            prepared = replace(prepared, data=gaussian_rows(prepared.moments, rng))
        else:
            table = as_observations(data, allow_missing=True)
            prepared = Prepared(options, table, np.arange(len(table.values)))
            for step in _OWN_STEPS if len(table.values) >= FEWEST_ROWS else ():
                prepared = step(prepared)
    prepared = prepared.take(np.asarray(~np.isnan(prepared.table.values).all(axis=1)))
    if (n := len(prepared.positions) - prepared.spent) < FEWEST_ROWS:
        beyond = " beyond those that its subjects, covariates and lags use up" * bool(
            prepared.spent
        )
        raise InputError(f"{title(which)} needs at least {FEWEST_ROWS} rows{beyond}; got {n}")
    return prepared


def _group_notes(names: tuple[Label, ...], prepared: list[Prepared]) -> list[Note]:
    """Return what preparation did, each note led by the groups that it concerns."""
    said = [[x for x in group.notes if x.kind != "normal_scores"] for group in prepared]
    notes = []
    for note in dict.fromkeys(note for own in said for note in own):
        groups = [name for name, own in zip(names, said, strict=True) if note in own]
        lead = " and ".join(title(name).removeprefix("the ") for name in groups)
        if len(groups) == len(names):
            lead = "both groups" if len(names) == 2 else "all groups"
        text = f"{lead[0].upper()}{lead[1:]}: {note}"
        notes.append(Note(text, note.kind, note.columns, **note.figures, groups=groups))
    return notes


def _units(
    prepared: list[Prepared], keys: list[Ints] | None
) -> tuple[Ints, Ints, tuple[Note, ...]]:
    """Return the `units` and `strata` of `Pooled`, and a note if rows move in sets."""
    sets, kinds = _sets(prepared)
    if keys is not None:
        keys = [own[group.positions] for own, group in zip(keys, prepared, strict=True)]
        if kinds:  # a subject goes with the set that holds it in the first group
            joined = np.arange(max(map(np.max, keys)) + 1) + sets[0].max() + 1
            joined[keys[0]] = sets[0]
            keys = [joined[own] for own in keys]
        sets = [level_codes(own) for own in keys]
    counts = [int(own.max()) + 1 for own in sets]
    units = np.concatenate([own + sum(counts[:k]) for k, own in enumerate(sets)])
    strata = np.zeros(sum(counts), np.int64)
    if keys is not None:
        strata[units] = np.concatenate(keys)
        strata[np.bincount(strata)[strata] == 1] = -1
    if not kinds:
        return units, strata, ()
    listed = ", ".join(f"{count:,} {kind}" for count, kind in zip(counts, kinds, strict=True))
    text = f"The rows are not independent, so they were permuted in whole sets. By group: {listed}."
    return units, strata, (Note(text, "permuted_units", units=counts),)


def _sets(prepared: list[Prepared]) -> tuple[list[Ints], list[str]]:
    """Number each group's subjects or, where it has none, blocks of one length in all groups."""
    lengths = [len(x.units) / len(np.unique(x.units)) for x in prepared if x.units is not None]
    if not lengths:
        return [np.arange(len(group.positions)) for group in prepared], []
    codes, kinds = [], []
    for group in prepared:
        if group.units is not None and units_are_subjects(group):
            codes.append(level_codes(group.units))
            kinds.append("runs of rows" if group.roles.subject == RUNS else "subjects")
        else:
            place = order_rows(group.table, group.roles, group.positions).order.argsort()
            blocks = max(round(len(place) / min(lengths)), 1)
            codes.append(level_codes(place * blocks // len(place)))
            kinds.append("blocks of rows")
    return codes, kinds
