"""The step that frees the rows of their subject, their covariates and the rows before them."""

from functools import partial

import numpy as np

from slice_miqp.core.checks import name_some
from slice_miqp.core.errors import InputError
from slice_miqp.core.notes import Note, find_note
from slice_miqp.core.types import Bools, Floats, Ints
from slice_miqp.prepare.clusters import Clusters, find_clusters
from slice_miqp.prepare.cycles import Cycles, find_cycles
from slice_miqp.prepare.drift import Drift, find_drift, map_drift
from slice_miqp.prepare.groups import Adjustment, group_means, level_codes
from slice_miqp.prepare.past import LagFilter
from slice_miqp.prepare.prepared import Prepared, RowMap, is_auto, switch
from slice_miqp.prepare.runs import RUNS, find_runs, map_runs, with_runs
from slice_miqp.prepare.scores import (
    centre_and_spread,
    departure_from_normal,
    log_determinant,
    map_to_logs,
    non_normal_columns,
    sorted_columns,
    standardised,
    with_scores,
)
from slice_miqp.prepare.series import (
    Series,
    follows_past,
    is_merely_sorted,
    order_rows,
    serial_inflation,
)

_EXPLAINED = 1e-6  # of a column's spread; what is left of it below this is rounding
_DECISIVE = 6.0  # a log-likelihood ratio
_DISSENT = 0.05  # the log-likelihood ratio a row with which a column goes its own way
_TYPICAL_COLUMNS = 20  # are added to a row's size, which few columns measure badly
_MORE_NORMAL = 1.0  # in normal deviates; by how much scores must straighten a column's residuals
_SOME = 0.3  # of the non-normal columns; fewer gain from scores by chance
_SLIGHT = 1.03  # times a z's variance
_NAMED_CYCLES = 4
FEWEST_UNITS, _BLOCKS = 8, 16  # with fewer subjects, or none, a series is resampled in blocks


def remove_context(prepared: Prepared) -> Prepared:
    """Regress every column on what describes its row and on the past, and keep the residuals."""
    roles, lags, table = prepared.roles, prepared.options.lags, prepared.table
    grouped = roles.subject is not None or bool(roles.covariates)
    adjustment = Adjustment(table, roles) if grouped else None
    series = _find_series(prepared, adjustment) if lags != 0 else None
    if roles.subject is None and is_auto(prepared.options.subject) and is_auto(lags):
        codes, row_map = _unnamed_groups(prepared, adjustment, series)
        if codes is not None:
            table, roles = with_runs(table, codes), roles._replace(subject=RUNS)
            return remove_context(prepared.changed(None, row_map, data=table, roles=roles))
    if adjustment is None and series is None:
        return prepared
    prepared = straighten(prepared, adjustment, series)
    values = measured = prepared.table.values
    used, spent = np.ones(len(values), bool), 0
    if adjustment is not None:
        values, spent = without_rounding(adjustment.fit(values), measured), adjustment.spent
        used = np.bincount(adjustment.codes)[adjustment.codes] > 1  # a lone row has no deviation
        spent -= int(np.sum(~used))
        for group_note in group_notes(prepared, adjustment):
            prepared = prepared.changed(group_note)
        prepared = prepared.changed(None, adjustment)
    if series is not None:
        prepared, values, patterns = remove_patterns(prepared, values, series, optional=True)
        values, spent = without_rounding(values, measured), spent + patterns
        lag_filter = LagFilter(values, series, roles, None if is_auto(lags) else lags)
        values = lag_filter.apply(values, series)
        if roles.subject is not None:
            who = level_codes(table.side[roles.subject].values)
            values -= group_means(values, who)[who]
        values, spent = without_rounding(values, measured), spent + lag_filter.spent
        used &= ~np.isnan(values).all(axis=1)
        prepared = prepared.changed(_past_note(prepared, lag_filter), lag_filter)

    note = None
    varied = centre_and_spread(measured, 0.0)[1] > 0
    if gone := prepared.names(varied & ~np.nan_to_num(values).any(axis=0)):
        text = f"Nothing is left of these columns after that: {name_some(gone)}."
        note = Note(text, "explained_columns", gone)
    return prepared.changed(
        note, values=values, measured=measured, spent=spent,
        units=resampling_units(prepared, series),
    ).take(used)  # fmt: skip


def remove_patterns(
    prepared: Prepared, values: Floats, series: Series, *, optional: bool
) -> tuple[Prepared, Floats, int]:
    """Take out cycles, curved trends and jumps; also return the degrees of freedom spent.

    If the method lets `lags=0` turn that off, it is `optional`, and the notes say so.
    """
    spent = 0
    if found := find_cycles(standardised(values), series):
        cycles = Cycles(found, prepared.roles)
        values, spent = cycles.fit(values, series), cycles.spent
        prepared = prepared.changed(_cycles_note(found, series, optional), cycles)
    if drift := find_drift(standardised(without_rounding(values, prepared.table.values)), series):
        values, spent = drift.removed(values, series), spent + drift.spent
        to_level = partial(map_drift, prepared.roles, centre_and_spread(values)[0])
        prepared = prepared.changed(_drift_note(drift, optional), to_level)
    return prepared, values, spent


def discount_series(prepared: Prepared) -> Prepared:
    """Count filtered rows for what they are worth, where they still follow each other."""
    if find_note(prepared.notes, "lags") is None:
        return prepared
    series = order_rows(prepared.table, prepared.roles, prepared.positions)
    inflation = serial_inflation(standardised(prepared.table.values), series)
    if inflation.max() < _SLIGHT:
        return prepared
    note, worth = None, float(np.mean(1 / inflation))
    if worth < 1 / _SLIGHT:
        text = (
            f"The filtered rows still depend on each other, so each counts as {worth:.0%} of one."
        )
        note = Note(text, "row_worth", worth=worth)
    return prepared.changed(note, discounts=(*prepared.discounts, inflation**-0.5))


def _find_series(prepared: Prepared, adjustment: Adjustment | None) -> Series | None:
    """Return the rows' order in time, if lags were asked for or the rows follow each other."""
    roles, lags, values = prepared.roles, prepared.options.lags, prepared.table.values
    series = order_rows(prepared.table, roles, prepared.positions)
    scores = _adjusted_scores(prepared, adjustment)
    if not is_auto(lags):
        if np.count_nonzero(~series.first) < 2 * lags + 4:
            raise InputError(
                f"lags={lags} needs {2 * lags + 4} rows that follow another; "
                f"there are {np.count_nonzero(~series.first)}"
            )
        return series.broken_at_gaps(scores)
    if not follows_past(scores, series, int(series.first.sum()) if adjustment else 1):
        return None
    unordered = roles.subject is None and roles.time is None
    if unordered and is_merely_sorted(values, scores, series):
        return None
    return series.broken_at_gaps(scores)


def _unnamed_groups(
    prepared: Prepared, adjustment: Adjustment | None, series: Series | None
) -> tuple[Ints | None, RowMap | None]:
    """Number the runs of a series, or else the clusters of rows; and say how to place new rows."""
    scores = _adjusted_scores(prepared, adjustment)
    if series is None:
        clusters = find_clusters(prepared.table.values, scores, ~prepared.coarse)
        return None if clusters is None else clusters.codes, clusters
    if found := find_cycles(scores, series):  # whose steep parts look like jumps
        scores = standardised(Cycles(found, prepared.roles).fit(scores, series))
    runs = find_runs(scores[series.order])
    return None if runs is None else runs[series.order.argsort()], map_runs


def _adjusted_scores(prepared: Prepared, adjustment: Adjustment | None) -> Floats:
    if adjustment is None:
        return prepared.scores
    scores = np.where(np.isnan(prepared.table.values), np.nan, prepared.scores)
    return standardised(without_rounding(adjustment.fit(scores), scores))


def straighten(
    prepared: Prepared, adjustment: Adjustment | None, series: Series | None
) -> Prepared:
    """Give each column the scale on which its context only shifts it: its own, logs, or scores.

    Subtracting on any other would leave each row a spread of its own, which all columns share.
    """
    if prepared.options.transform == "none":
        return prepared

    def rough_residuals(cells: Floats) -> Floats:
        cells = cells if adjustment is None else adjustment.fit(cells)
        if series is None:
            return cells
        centre, spread = centre_and_spread(cells)
        now = ((cells - centre) / spread)[series.order]
        now, before = now[~series.first], now[series.back(1)][~series.first]
        slope = np.nansum(now * before, axis=0) / np.nansum(before**2 + 0 * now, axis=0).clip(1e-12)
        return np.asarray((now - slope * before) * spread)

    values, coarse = prepared.table.values, prepared.coarse
    residuals, floors = rough_residuals(values), np.fmin.reduce(values) / 2
    if (positive := (floors > 0) & ~coarse).any():
        logs, log_slopes = map_to_logs(positive, floors, prepared.table)
        on_logs = rough_residuals(logs.values)
        logged, mean_log_slope = positive.copy(), centre_and_spread(log_slopes[:, positive])[0]
        logged[positive] = _fit_better(on_logs[:, positive], residuals[:, positive], mean_log_slope)
        if logged.any():
            names = prepared.names(logged)
            text = f"Logarithms were taken first, as they fit better, of {name_some(names)}."
            values = np.where(logged, logs.values, values)
            to_logs = partial(map_to_logs, logged, floors)
            prepared = prepared.changed(Note(text, "logarithms", names), to_logs, values=values)
            residuals = np.where(logged, on_logs, residuals)

    ordered = sorted_columns(residuals)
    if not (doubtful := non_normal_columns(ordered) | coarse).any():
        return prepared
    scores = with_scores(values, doubtful)
    before = departure_from_normal(ordered)
    after = departure_from_normal(sorted_columns(rough_residuals(scores)))
    # Scores also trim heavy tails a little, which is no reason to bend a column's levels.
    straighter = doubtful & (after < np.minimum(before - _MORE_NORMAL, before / 2))
    scored = coarse | (straighter & (straighter.sum() > _SOME * doubtful.sum()))
    return prepared.with_normal_scores(scored, scores) if scored.any() else prepared


def _fit_better(bent: Floats, plain: Floats, log_slope: Floats) -> Bools:
    """Mark the columns whose residuals are likelier on a bent scale, as in Box and Cox's choice.

    They choose together, since related columns must share a scale, and only a clear case may
    differ. Calm and wild spells are divided out, where the columns are enough to measure them.
    """
    (n, p), squares = plain.shape, standardised(bent) ** 2 + standardised(plain) ** 2
    size = np.sqrt(squares.sum(axis=1, keepdims=True) + _TYPICAL_COLUMNS)
    bent, plain = bent / size, plain / size
    gain = np.log(centre_and_spread(plain)[1] / centre_and_spread(bent)[1]) + log_slope
    joint = (log_determinant(standardised(plain)) - log_determinant(standardised(bent))) / 2
    mostly = n * (gain.clip(-_DISSENT, _DISSENT).sum() + joint) > _DECISIVE * np.sqrt(p) / 2
    return np.asarray(gain > (-1 if mostly else 1) * (_DISSENT + _DECISIVE / n))


def without_rounding(residuals: Floats, before: Floats) -> Floats:
    """Make a column that was explained exactly a constant."""
    explained = centre_and_spread(residuals, 0.0)[1] <= _EXPLAINED * centre_and_spread(before)[1]
    return np.asarray(residuals * ~explained)


def resampling_units(prepared: Prepared, series: Series | None) -> Ints | None:
    """Number the sets of rows that belong together: subjects, or blocks of a series."""
    if prepared.roles.subject is not None:
        who = level_codes(prepared.table.side[prepared.roles.subject].values)
        if who.max() + 1 >= FEWEST_UNITS:
            return who
    if series is None:
        return None
    return np.asarray(series.order.argsort() * _BLOCKS // len(series.order))


def group_notes(prepared: Prepared, adjustment: Adjustment) -> list[Note]:
    subject, _, covariates = prepared.roles
    notes = []
    if subject is not None:
        count = int(level_codes(prepared.table.side[subject].values).max()) + 1
        text = (
            f"The rows repeat within {count:,} subject{'s' * (count > 1)} ({subject!r}), so each "
            "subject's means were removed: an edge joins columns that vary together within a "
            f"subject. {switch('subject', None)} keeps them."
        )
        note = Note(text, "subject", [subject], subjects=count)
        if subject == RUNS and any(isinstance(step, Clusters) for step in prepared.maps):
            text = (
                f"The rows fall into {count:,} clear groups that no column names, like subjects or "
                "batches, so each group's means were removed: an edge joins columns that vary "
                f"together within a group. {switch('subject', None)} keeps them."
            )
            note = Note(text, "clusters", groups_found=count)
        elif subject == RUNS:
            text = (
                f"The rows come in {count:,} runs, each with a level of its own, so those levels "
                "were removed: an edge joins columns that vary together within a run. "
                f"{switch('lags', 0)} takes the rows as independent."
            )
            note = Note(text, "runs", runs=count)
        notes.append(note)
    if covariates:
        text = (
            f"Every column was adjusted for {name_some(covariates)}: an edge holds among rows that "
            f"are alike in that. {switch('adjust', None)} turns this off."
        )
        notes.append(Note(text, "covariates", covariates, degrees_of_freedom=adjustment.spent))
    return notes


def _cycles_note(frequencies: list[float], series: Series, optional: bool) -> Note:
    step = np.diff(series.clock, prepend=np.nan)[~series.first & ~series.after_gap].mean()
    periods = [float(f"{1 / (frequency * step):.3g}") for frequency in frequencies]
    longest = ", ".join(f"{rows:g}" for rows in periods[:_NAMED_CYCLES])
    text = (
        f"The columns go through cycles of {longest} rows"
        + " and shorter ones" * (len(periods) > _NAMED_CYCLES)
        + ", which were removed."
        + f" {switch('lags', 0)} keeps them." * optional
    )
    return Note(text, "cycles", periods=periods)


def _drift_note(drift: Drift, optional: bool) -> Note:
    jumps = len(drift.jumps)
    text = "The columns drift slowly, so a curved trend was removed."
    if jumps:
        text = (
            f"The columns jump to new levels {f'{jumps} times' if jumps > 1 else 'once'}, so those "
            "levels were removed, with any slow trend."
        )
    text += f" {switch('lags', 0)} turns this off." * optional
    return Note(text, "drift", degree=drift.degree, jumps=jumps)


def _past_note(prepared: Prepared, lag_filter: LagFilter) -> Note:
    time, lags, crossed = prepared.roles.time, lag_filter.lags, lag_filter.follows_others
    text = (
        ("Rows follow earlier rows" if is_auto(prepared.options.lags) else "Lags were asked for")
        + ("" if time is None else f" (by {time!r})")
        + f", so each column was freed of its last {f'{lags} values' if lags > 1 else 'value'}"
        + ", of its trend" * lag_filter.has_trend
        + f", and {crossed.sum()} of them of other columns' past" * bool(crossed.any())
        + ": an edge joins what is new in two columns in the same row. "
        + f"{switch('lags', 0)} takes the rows as independent."
    )
    figures = {"lags": lags, "trend": lag_filter.has_trend}
    return Note(text, "lags", prepared.names(crossed), **figures)
