"""Making the series steady: columns that wander or share a pattern seem to follow each other."""

from dataclasses import replace
from functools import partial

import numpy as np

from slice_miqp.core.checks import name_some
from slice_miqp.core.notes import Note
from slice_miqp.core.table import Table
from slice_miqp.core.types import Bools, Floats, Label
from slice_miqp.methods.dynamic.clock import CALENDAR, Timeline
from slice_miqp.methods.dynamic.effects import misfit
from slice_miqp.methods.dynamic.regressions import centred
from slice_miqp.prepare import Prepared
from slice_miqp.prepare.context import FEWEST_UNITS, group_notes, remove_patterns, without_rounding
from slice_miqp.prepare.cycles import find_cycles
from slice_miqp.prepare.drift import find_drift
from slice_miqp.prepare.groups import Adjustment, group_means
from slice_miqp.prepare.prepared import FALSE_ALARM
from slice_miqp.prepare.scores import (
    centre_and_spread,
    mean_square_bar,
    standardised,
    whitened,
    with_scores,
)
from slice_miqp.prepare.series import Series

_LEAST_ROAMING = 1.2  # a column's variance over that of its steps; a memory of 0.6 gives as much
_SLACK = 0.6  # of a random walk's variance, which steps that partly undo each other fall short of
_STANDARD_ERRORS, _NEARLY_ALL = 2.0, 0.9
_IDLE_GAIN = 1.3  # what a needless curve adds to twice the log-likelihood of a series
_SLOW = 0.85  # the memory from which a column's own swings look like curves and cycles
_LOST_MEMORY = 3.0  # what each curve that is fitted takes off a memory, over the rows
_COURSE_ROUNDS = 4  # of the times' and the subjects' means in turn, for subjects who miss times
# The share of a column that a pattern leaves if the time alone sets it. A column that is on or off
# has edges that a pattern only comes close to.
_EXACT, _STRAY = 1e-8, 0.1
_INDIRECT = 2  # further rows, over which an input's effect is passed on through other columns


def steady(prepared: Prepared, lags: int) -> Prepared:
    """Free the rows of their context, of wandering, and of cycles and curved trends.

    A pattern stays if measured inputs explain it, as their effects would go with it.
    """
    roles, prepared = prepared.roles, as_changes(_adjusted(prepared))
    # Steps can be far from normal where the levels showed nothing, as at a split of a stock.
    changed = prepared.marked("changes") & (prepared.options.transform != "none")
    if changed.any() and (wild := changed & prepared.non_normal).any():
        prepared = prepared.with_normal_scores(wild, with_scores(prepared.table.values, wild))
    timeline = Timeline.of(prepared.table, roles.subject)
    table = (prepared := _without_counters(prepared, timeline)).table
    series = timeline.series(table.side[CALENDAR].values)
    if shares_times(series):
        return _without_course(prepared, timeline, series, lags)  # whatever its shape
    on_calendar = roles._replace(time=None if roles.time is None else CALENDAR)
    freed, values, spent = remove_patterns(
        prepared.changed(None, roles=on_calendar), table.values, series, optional=False
    )
    if not spent:
        return prepared
    shares = np.where(_two_valued(_measured(prepared)), _STRAY, _EXACT)
    inputs = _leaves_nothing(table.values, values, shares)
    if inputs.any():
        new = np.zeros((len(values), int(np.sum(~inputs))))
        new[series.order[~series.first]] = _news(table.values, inputs, series, lags)[0]
        if not new.any() or not (find_cycles(new, series) or find_drift(new, series)):
            return _with_inputs(prepared, inputs)
    if not _is_pattern(table.values[:, ~inputs], values[:, ~inputs], spent, timeline, series, lags):
        return _with_inputs(prepared, inputs)
    values = without_rounding(values, table.values)
    freed = freed.changed(None, values=values, spent=prepared.spent + spent, roles=roles)
    return _without_inputs(freed, inputs)


def _without_counters(prepared: Prepared, timeline: Timeline) -> Prepared:
    """Flatten the columns that only count the time, for which the straight trend stands."""
    table = prepared.table
    clock = standardised(centred(table.side[CALENDAR].values[:, None], timeline.who))[:, 0]
    counters = np.abs(clock @ standardised(table.values)) > (1 - _EXACT) * len(clock)
    return prepared.changed(None, values=table.values * ~counters) if counters.any() else prepared


def shares_times(series: Series) -> bool:
    """Say whether enough subjects have a row at an average time to take a mean at each."""
    return bool(np.sum(~series.first) >= FEWEST_UNITS * len(np.unique(series.clock)))


def _measured(prepared: Prepared) -> Floats:
    """Return the cells as they were before any context was taken off."""
    assert prepared.measured is not None
    return prepared.measured


def _leaves_nothing(before: Floats, after: Floats, share: Floats | float) -> Bools:
    """Mark the columns that the time alone sets, such as a weekend or everyone's weather."""
    left = centre_and_spread(after, 0.0)[1]
    return np.asarray(left < np.sqrt(share) * centre_and_spread(before, 0.0)[1])


def _with_inputs(prepared: Prepared, inputs: Bools) -> Prepared:
    text = (
        f"The time alone sets {name_some(names := prepared.names(inputs))}: "
        "such a column can have lagged effects on others, but they have none on it."
    )
    return prepared.changed(Note(text, "inputs", names)) if names else prepared


def _without_inputs(freed: Prepared, inputs: Bools) -> Prepared:
    text = (
        f"That leaves nothing of {name_some(names := freed.names(inputs))}, whose effects cannot "
        "be told from the rest of what was removed."
    )
    values = np.where(inputs, 0 * freed.table.values, freed.table.values)
    return freed.changed(Note(text, "lost_inputs", names), values=values) if names else freed


def _news(values: Floats, inputs: Bools, series: Series, lags: int) -> tuple[Floats, int]:
    """Return what their last row, a line and the inputs leave of the other columns' later rows.

    Also count the terms that all columns share. A line is fitted beside the effects anyway.
    """
    now, later = standardised(values)[series.order], np.flatnonzero(~series.first)
    given = [now[:, inputs][series.back(lag)] for lag in range(lags + 1 + _INDIRECT)]
    terms = standardised(np.column_stack([series.clock, *given])[later])
    axes, sizes, _ = np.linalg.svd(terms, full_matrices=False)
    axes = axes[:, sizes > _EXACT * sizes[0]]
    after, before = (standardised(now[rows][:, ~inputs]) for rows in (later, later - 1))
    after, before = (cells - axes @ (axes.T @ cells) for cells in (after, before))
    slopes = np.vecdot(after.T, before.T) / np.vecdot(before.T, before.T).clip(1e-12)
    return standardised(without_rounding(after - slopes * before, now[:, ~inputs])), axes.shape[1]


def _is_pattern(
    before: Floats, after: Floats, spent: int, timeline: Timeline, series: Series, lags: int
) -> bool:
    """Say whether what was taken out is more than the slow swings of columns that drive others."""
    unit, (n, p) = centre_and_spread(before)[1], before.shape
    gain = (
        n * (misfit(before / unit, timeline, lags) - misfit(after / unit, timeline, lags)) / spent
    )
    memory = np.quantile(_memory(standardised(after)[series.order], series), 0.75)
    if memory + _LOST_MEMORY * spent / n > _SLOW:
        return bool(gain > np.log(n))
    return bool(gain > _IDLE_GAIN + _STANDARD_ERRORS * np.sqrt(2 / spent / p))


def _memory(now: Floats, series: Series) -> Floats:
    """Return each column's slope on its last row; the rows are in order."""
    before = now[:-1] * ~series.first[1:, None]
    return np.asarray(np.vecdot(now[1:].T, before.T) / np.vecdot(before.T, before.T).clip(1e-12))


def _without_course(prepared: Prepared, timeline: Timeline, series: Series, lags: int) -> Prepared:
    """Take off the mean at each time, if the many subjects who share the times move together."""
    values = prepared.table.values
    times, when = np.unique(series.times, return_inverse=True)
    inputs = _leaves_nothing(values, centred(_measured(prepared), when), _EXACT)
    seen = group_means(~np.isnan(values) * 1.0, when) * np.bincount(when)[:, None]
    inputs &= seen.sum(axis=0) >= 2 * np.count_nonzero(seen, axis=0)  # a lone cell is its own mean
    new, terms = _news(values, inputs, series, lags)
    counts = np.bincount(at := when[series.order][~series.first])
    degrees = int(np.count_nonzero(counts)) - 1 - terms
    if degrees < 1 or not (new := new[:, new.any(axis=0)]).size:
        return _with_inputs(prepared, inputs)
    new = whitened(new)
    shared = counts @ np.mean(group_means(new, at) ** 2, axis=1) / degrees
    if shared <= mean_square_bar(new, FALSE_ALARM, degrees):
        return _with_inputs(prepared, inputs)
    means = np.zeros((len(times), values.shape[1]))
    for _ in range(_COURSE_ROUNDS):
        means += group_means(centred(values - means[when], timeline.who), when)
    text = (
        f"The subjects rise and fall together over the {len(times):,} times that they share, so "
        "the mean at each time was removed."
    )
    row_map = partial(_less_course, times, means)
    freed = prepared.changed(
        Note(text, "course", times=len(times)), row_map, spent=prepared.spent + len(times) - 1,
        values=without_rounding(row_map(prepared.table)[0].values, values),
    )  # fmt: skip
    return _without_inputs(freed, inputs)


def _less_course(times: Floats, means: Floats, table: Table) -> tuple[Table, float]:
    """Leave the rows of a time that the fit never saw as they are."""
    places = times.searchsorted(own := table.side[CALENDAR].values).clip(0, len(times) - 1)
    course = means[places] * (times[places] == own)[:, None]
    return replace(table, values=table.values - course), 0.0


def _adjusted(prepared: Prepared) -> Prepared:
    """Free the rows of their subject's means and of the covariates."""
    roles, values = prepared.roles, prepared.table.values
    prepared = prepared.changed(None, measured=values)
    if roles.subject is None and not roles.covariates:
        return prepared
    adjustment = Adjustment(prepared.table, roles)
    for note in group_notes(prepared, adjustment):
        prepared = prepared.changed(note)
    values = without_rounding(adjustment.fit(values), values)
    return prepared.changed(None, adjustment, values=values, spent=adjustment.spent)


def note_wandering(prepared: Prepared, lags: int) -> Prepared:
    """Name the columns that may wander, if their changes foretell the rows as well as they do.

    That is decided before any resample is drawn, so that all of them estimate the same thing.
    """
    timeline = Timeline.of(prepared.table, prepared.roles.subject)
    if not (columns := _may_wander(prepared.table.values, timeline)).any():
        return prepared
    rows = timeline.with_past(lags + 1).shape[1]
    if rows - timeline.who.max() <= 2 * lags + 4 or 2 * rows < timeline.with_past(lags).shape[1]:
        return prepared  # changes would cost too many rows
    text = (
        "These columns wander as prices do, with no level to return to: "
        f"{name_some(names := prepared.names(columns))}. "
        "In every network they stand for their changes from one row to the next."
    )
    wandering = prepared.changed(Note(text, "changes", names))
    unit = centre_and_spread(prepared.table.values)[1]

    def priced(freed: Prepared) -> float:
        timeline = Timeline.of(freed.table, freed.roles.subject)
        return misfit(freed.table.values / unit, timeline, lags) + _LOST_MEMORY * freed.spent / rows

    # The levels are judged on the rows that have a change, with their pattern or without.
    alike = prepared.take(np.isin(np.arange(len(timeline.who)), timeline.with_past(1)[0]))
    levels = min(priced(steady(alike, lags)), priced(_adjusted(alike)))
    changes = priced(steady(wandering, lags))
    # A change takes for granted the coefficient that a level has to pay for.
    return wandering if changes < levels + columns.mean() * np.log(rows) / rows else prepared


def _may_wander(values: Floats, timeline: Timeline) -> Bools:
    """Mark the columns that stray about as far from a straight line as a random walk would."""
    order = timeline.keys.argsort()
    values, who = values[order] / centre_and_spread(values)[1], timeline.who[order]
    counts, place = np.bincount(who), centred(np.arange(len(who), dtype=np.float64)[:, None], who)
    steps = np.diff(values, axis=0)[np.diff(who) == 0]
    step, rest = centre_and_spread(steps, np.inf)[1], centred(values, who)
    rest -= place * np.nansum(place * rest, axis=0) / np.sum(place**2)
    roaming = (centre_and_spread(rest, 0.0)[1] / step) ** 2
    # A walk of T steps has T / 6 times their variance. A line takes 0.6 of that from one walk.
    walks = np.sum(counts**2.0) ** 2 / np.sum(counts**4.0)
    expected = np.sum(counts**2 - 1) / 6 / len(who) * (1 - 0.6 / walks)
    slack = _SLACK * np.exp(-_STANDARD_ERRORS * np.sqrt(0.8 / (walks + 1)))
    if np.mean(roaming > slack * expected) > _NEARLY_ALL:  # the others then fell short by chance
        slack *= _SLACK
    return np.asarray((roaming > max(slack * expected, _LEAST_ROAMING)) & ~_two_valued(values))


def _two_valued(values: Floats) -> Bools:
    between = (values > np.fmin.reduce(values)) & (values < np.fmax.reduce(values))
    return np.asarray(~between.any(axis=0))


def as_changes(prepared: Prepared) -> Prepared:
    """Replace the columns that were found to wander by their changes."""
    if not (columns := prepared.marked("changes")).any():
        return prepared
    row_map = partial(_to_changes, columns, prepared.roles.subject)
    values = row_map(prepared.table)[0].values
    used = np.asarray(~np.isnan(values).all(axis=1))
    return prepared.changed(None, row_map, values=values).take(used)


def _to_changes(columns: Bools, subject: Label | None, table: Table) -> tuple[Table, float]:
    """Give some columns their change since the row before. A row that follows none is emptied."""
    present = np.flatnonzero(~np.isnan(table.values).all(axis=1))
    rows, before = present[Timeline.of(table.take(present), subject).with_past(1)]
    values = np.full(table.values.shape, np.nan)
    values[rows] = table.values[rows] - np.where(columns, table.values[before], 0.0)
    return replace(table, values=values), 0.0
