"""DynamicSLICE from end to end."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from typing import Any

import numpy as np

from slice_miqp.core.checks import check_integer, check_memory, check_positive
from slice_miqp.core.columns import Kind
from slice_miqp.core.errors import InputError, TooLargeError
from slice_miqp.core.graph import Graph
from slice_miqp.core.notes import Note
from slice_miqp.core.table import find_label
from slice_miqp.core.types import Floats
from slice_miqp.methods.auto import AutoMethod
from slice_miqp.methods.dynamic.between import discount_uneven_subjects, subject_levels
from slice_miqp.methods.dynamic.clock import CALENDAR, HORIZON, TICKS, Clock, Timeline
from slice_miqp.methods.dynamic.effects import Effects, Shocks, learn_effects
from slice_miqp.methods.dynamic.process import Process
from slice_miqp.methods.dynamic.regressions import centred
from slice_miqp.methods.dynamic.result import NAME, past_note, temporal_graph
from slice_miqp.methods.dynamic.steady import as_changes, note_wandering, shares_times, steady
from slice_miqp.methods.method import Fit
from slice_miqp.prepare import STEPS, Prepared, prepare
from slice_miqp.prepare.context import (
    FEWEST_UNITS,
    remove_context,
    resampling_units,
    straighten,
    without_rounding,
)
from slice_miqp.prepare.groups import Adjustment
from slice_miqp.prepare.prepared import Roles, Step, is_auto
from slice_miqp.prepare.roles import assign_roles, move_aside
from slice_miqp.prepare.scores import centre_and_spread

# Rows with a past, in an average subject. With fewer, the effects are too rough to give the noise
# of its means, and a quarter of the edges between subjects were false.
_FEWEST_FOLLOWERS = 2.5
_MOST_SOURCES = 10_000  # columns times lags; at one lag that needs about 15 GiB


def dynamic_graph(data: Any, lags: int = 1, **options: Any) -> Graph:
    """Learn the network within a moment, which holds the others as `temporal` and `between`.

    Parameters
    ----------
    data : a 2-D array or a data frame, with a row for each moment.
    lags, subject, time, day, max_gap, false_share, adjust, factors, skip : as for `DynamicSLICE`.
    required, forbidden, max_degree, effort, n_jobs : likewise.
    transform : what `DynamicSLICE` calls `column_transform`.
    """
    return DynamicMethod(lags=lags, **options)(data)


@dataclass(frozen=True, kw_only=True)
class DynamicMethod(AutoMethod):
    """DynamicSLICE, with its options."""

    lags: Any = 1
    day: Any = None
    max_gap: float | None = None

    time_may_restart = True

    def __post_init__(self) -> None:
        if check_integer("lags", self.lags) > HORIZON:
            raise InputError(f"lags can be at most {HORIZON}; got {self.lags}")
        if self.assume_centered:
            raise InputError("assume_centered does not apply: each series is centred on its mean")
        super().__post_init__()
        if isinstance(gap := vars(self)["max_gap"], timedelta | np.timedelta64):
            vars(self)["max_gap"] = np.timedelta64(gap) / np.timedelta64(1, "s")
        if self.max_gap is not None:
            vars(self)["max_gap"] = check_positive("max_gap", self.max_gap)

    def steps(self, usual: Sequence[Step]) -> Sequence[Step]:
        """Stop short of the context, so that a resample of the rows still holds their past."""
        early = usual[: usual.index(remove_context)]
        return [*(self._assign_roles if x is assign_roles else x for x in early), self._arrange]

    def learn(self, data: Any) -> Fit:
        """Prepare the rows, and learn their three networks."""
        return self._fit(prepare(data, self))

    def _learn(self, prepared: Prepared) -> tuple[Graph, Floats]:
        return self._fit(prepared)[:2]

    def _assign_roles(self, prepared: Prepared) -> Prepared:
        """Keep the day out of the other roles."""
        if self.day is None:
            return assign_roles(prepared)
        known = (*prepared.labels, *prepared.table.side)
        day = known[find_label(known, self.day, "in day,")]
        if any(day == name for name in (self.subject, self.time, *np.ravel(self.adjust).tolist())):
            raise InputError(f"{day!r} cannot be the day and have another role too")
        to_side = partial(move_aside, {day: Kind.TIME})
        side = dict((table := to_side(prepared.table)[0]).side)
        days = side.pop(day)
        options = replace(self, day=day)
        prepared = prepared.changed(None, to_side, data=replace(table, side=side), options=options)
        prepared = assign_roles(prepared)
        return replace(
            prepared, data=replace(prepared.table, side={**prepared.table.side, day: days})
        )

    def _arrange(self, prepared: Prepared) -> Prepared:
        """Give each row its place in time, and each column the scale on which effects add up."""
        roles, day = prepared.roles, vars(prepared.options)["day"]
        if self.max_gap is not None and roles.time is None:
            raise InputError("max_gap needs a time column, and none was named or found")
        self._check_size(*prepared.table.values.shape)
        clock = Clock(roles, day, self.max_gap)
        table, placed = clock.stamp(prepared.table, prepared.positions)
        note = None
        if lost := int(np.sum(~placed)):
            text = (
                "Rows left out for being empty, lacking their subject or time, or standing twice: "
                f"{lost:,}."
            )
            note = Note(text, "unplaced_rows", rows=lost)
        prepared = prepared.changed(note, clock, data=table).take(placed)
        self._count_rows(prepared)
        table = prepared.table
        timeline = Timeline.of(table, roles.subject)
        if is_auto(self.adjust) and shares_times(timeline.series(table.side[CALENDAR].values)):
            # `steady` decides on the means at each time, as they would swallow any input.
            roles = roles._replace(covariates=tuple(x for x in roles.covariates if x != roles.time))
            prepared = prepared.changed(None, roles=roles)
        series = timeline.series(table.side[TICKS].values)
        grouped = roles.subject is not None or bool(roles.covariates)
        prepared = straighten(prepared, Adjustment(table, roles) if grouped else None, series)
        prepared = note_wandering(prepared, self.lags)
        note = past_note(prepared, self.lags, self._count_rows(as_changes(prepared)))
        return prepared.changed(note, units=resampling_units(prepared, series))

    def _check_size(self, n: int, p: int) -> None:
        if (width := p * self.lags) > _MOST_SOURCES:
            raise TooLargeError(
                f"{NAME} takes at most {_MOST_SOURCES:,} lagged columns, and {p:,} columns at "
                f"lags={self.lags} are {width:,}. Choose fewer columns or lags"
            )
        cells = 8 * n * (width + p) + 16 * width * p + 3 * width**2
        check_memory(8 * cells, f"{NAME} on {width:,} lagged columns")

    def _count_rows(self, prepared: Prepared) -> int:
        """Return how many have a past, if they are enough."""
        timeline, needed = Timeline.of(prepared.table, prepared.roles.subject), 2 * self.lags + 4
        who = timeline.who[timeline.with_past(self.lags)[0]]
        if (spare := len(who) - len(np.unique(who))) < needed:
            raise InputError(
                f"too few rows follow each other: with lags={self.lags}, a subject counts from "
                f"its row {self.lags + 2} in an unbroken series. At least {needed} such rows are "
                f"needed; got n_samples={spare}"
            )
        return len(who)

    def _fit(self, prepared: Prepared) -> Fit:
        self._count_rows(as_changes(prepared))  # a resample may have too few
        adjusted, prepared = steady(prepared, self.lags), as_changes(prepared)
        roles, table = prepared.roles, prepared.table
        timeline = Timeline.of(table, roles.subject)
        values = adjusted.table.values
        within = without_rounding(centred(values, timeline.who), values)
        unit = centre_and_spread(within, 0.0)[1]
        unit = np.where(unit > 0, unit, centre_and_spread(table.values)[1])
        scores = within / unit * ~prepared.marked("totals")
        inputs = adjusted.marked("inputs")
        effects = learn_effects(
            scores, timeline, self.lags, inputs, self.false_share, self.effort, self.n_jobs
        )
        settings = {"false_share": self.false_share, "lags": self.lags}

        shocks = _shocks(adjusted, effects, unit)
        graph, location = super()._learn(shocks)
        between, notes = self._between(prepared, timeline, effects.process, unit)
        graph = replace(
            graph, n=shocks.n_rows, method=NAME, settings={**graph.settings, **settings},
            notes=(*shocks.notes, *graph.notes, *notes), between=between,
            temporal=temporal_graph(table.labels, effects, settings),
        )  # fmt: skip
        return Fit(graph, location, shocks.maps)

    def _between(
        self, prepared: Prepared, timeline: Timeline, process: Process, unit: Floats
    ) -> tuple[Graph | None, list[Note]]:
        """Return the network between subjects, or a note on why several subjects have none."""
        subjects = int(timeline.who.max()) + 1
        if prepared.roles.subject is None or subjects == 1:
            return None, []
        followers = timeline.take(timeline.with_past(self.lags)[0]).who
        short = not process.settled or np.bincount(followers).mean() < _FEWEST_FOLLOWERS
        if subjects < FEWEST_UNITS or short:
            why = "their series are too short to tell a level from a lasting shock"
            why = why if subjects >= FEWEST_UNITS else f"it needs {FEWEST_UNITS} of them"
            text = f"There is no network between the {subjects:,} subjects, as {why}."
            return None, [Note(text, "no_between", subjects=subjects)]
        plain = AutoMethod.as_given(
            false_share=self.false_share, effort=self.effort, n_jobs=self.n_jobs
        )
        levels = subject_levels(replace(prepared, options=plain), timeline, process, unit)
        graph = plain._learn(levels)[0]
        return replace(graph, n=subjects, method=NAME, notes=(*levels.notes, *graph.notes)), []


def _shocks(prepared: Prepared, effects: Effects, unit: Floats) -> Prepared:
    """Keep what is new in each row, and take it through the rest of the usual steps."""
    process, coef, subject = effects.process, effects.process.coef, prepared.roles.subject
    source_unit = np.append(np.tile(unit, (len(coef) - 1) // len(unit)), 1.0)
    causes = process.weights / source_unit[:, None], process.loadings * unit
    to_shocks = Shocks(coef / source_unit[:, None] * unit, causes, subject)
    values = to_shocks(prepared.table)[0].values
    used = np.asarray(~np.isnan(values).all(axis=1))
    who = Timeline.of(prepared.table, subject).who
    spent = prepared.spent + round(np.count_nonzero(coef) / len(unit)) + len(process.loadings)
    spent -= len(np.setdiff1d(who, who[used])) * (subject is not None)  # their means cost nothing
    roles = Roles(subject, TICKS)
    prepared = prepared.changed(None, to_shocks, values=values, spent=spent, roles=roles).take(used)
    for step in (*STEPS[STEPS.index(remove_context) + 1 :], discount_uneven_subjects):
        prepared = step(prepared)
    return prepared
