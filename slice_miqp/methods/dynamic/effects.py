"""Choosing the lagged effects, and freeing rows of them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from slice_miqp.core.table import Table
from slice_miqp.core.types import Floats, Ints, Label
from slice_miqp.methods.dynamic.clock import Timeline
from slice_miqp.methods.dynamic.process import Process
from slice_miqp.methods.dynamic.regressions import Regressions, centred
from slice_miqp.methods.dynamic.subsets import Candidates, likeliest, probabilities, search_columns
from slice_miqp.prepare.context import without_rounding
from slice_miqp.prepare.groups import group_means

_SEARCHES = 5  # at most; two usually agree
_SLIGHT = 0.03  # standard errors; a column whose z's moved by less is not searched again
_DECIDING_Z = 3.0  # about where an effect is in doubt


class Effects(NamedTuple):
    """A process, and the evidence for its effects."""

    process: Process
    probability: Floats  # by source and target
    candidates: list[Candidates]
    worth: Floats  # of a row to each column's evidence
    rows: int


def _align(values: Floats, timeline: Timeline, lags: int) -> tuple[Ints, Floats, Timeline]:
    """Return the rows that have a past, their sources, and their timeline."""
    rows, *earlier = timeline.with_past(lags)
    past = np.column_stack([*(values[before] for before in earlier), timeline.ticks[rows]])
    return rows, past, timeline.take(rows)


@dataclass(frozen=True, eq=False)
class Shocks:
    """Turns stamped rows into what is new in them; NaN where a cell or its source is missing."""

    coef: Floats
    subject: Label | None

    def __call__(self, table: Table) -> tuple[Table, float]:
        """Centre each subject's shocks on their own mean."""
        present = np.flatnonzero(~np.isnan(table.values).all(axis=1))
        new, values = np.full(table.values.shape, np.nan), table.values[present]
        timeline = Timeline.of(table.take(present), self.subject)
        rows, past, (who, _) = _align(values, timeline, len(self.coef[:-1]) // len(table.labels))
        if len(rows):
            left = values[rows] - np.nan_to_num(past) @ self.coef
            left[np.isnan(past) @ np.abs(self.coef) > 0] = np.nan
            counts = group_means(~np.isnan(left) * 1.0, who) * np.bincount(who)[:, None]
            left[counts[who].round() < 2] = np.nan  # a lone cell has no deviation
            new[present[rows]] = without_rounding(centred(left, who), values)
        return replace(table, values=new), 0.0


def learn_effects(
    scores: Floats,
    timeline: Timeline,
    lags: int,
    false_share: float,
    effort: float,
    n_jobs: int | None,
) -> Effects:
    """Choose and fit the effects among columns of unit size."""
    followers, past, timeline = _align(scores, timeline, lags)
    data, p = Regressions(past, scores[followers], timeline), scores.shape[1]

    # A column's own past, the others' and the trend are each as common as the data show.
    lag, source = np.divmod(np.arange(past.shape[1], dtype=np.int32), p)
    kinds = (2 * lag[:, None] + (source[:, None] != np.arange(p))).astype(np.int8)
    kinds[-1] = kinds[-1].min()
    kinds[data.gram.diagonal() == 0] = -1
    chosen = kinds == 0  # each column on its own last row, to start with
    fit, worth, stale = data.refit(chosen), np.ones(p), np.ones(p, bool)
    found: dict[int, Candidates] = {}
    searched_bias, searched_worth = fit.bias.copy(), worth.copy()
    for _ in range(_SEARCHES):
        found |= search_columns(data, fit, chosen, worth, np.flatnonzero(stale), effort, n_jobs)
        searched_bias[:, stale], searched_worth[stale] = fit.bias[:, stale], worth[stale]
        chances = probabilities(list(found.values()), kinds)
        before, chosen = chosen, likeliest(chances, kinds, false_share)
        fit = data.refit(chosen, fit)
        worth = data.worth(fit.residuals)
        errors = np.sqrt(np.outer(data.gram.diagonal(), fit.process.shocks.diagonal()))
        stale[:] = (np.abs(fit.bias - searched_bias) > _SLIGHT * errors).any(axis=0)
        stale |= _DECIDING_Z * np.abs(np.sqrt(worth / searched_worth) - 1) > _SLIGHT
        # A shortlist was drawn up for the effects that were chosen before.
        stale |= (before != chosen).any(axis=0) & [x.shortlisted for x in found.values()]
        if not stale.any():
            break
    return Effects(fit.process, chances, list(found.values()), worth, len(followers))
