"""Choosing the lagged effects, and freeing rows of them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from slice_miqp.core.table import Table
from slice_miqp.core.types import Bools, Floats, Ints, Label
from slice_miqp.methods.dynamic.clock import Timeline
from slice_miqp.methods.dynamic.hidden import (
    TUNED_SOURCES,
    doubts,
    principal_weights,
    score_causes,
    tune_hidden,
)
from slice_miqp.methods.dynamic.process import Process
from slice_miqp.methods.dynamic.regressions import Fitted, Regressions, centred
from slice_miqp.methods.dynamic.subsets import (
    Candidates,
    chance_of,
    likeliest,
    probabilities,
    search_columns,
)
from slice_miqp.prepare.context import without_rounding
from slice_miqp.prepare.groups import group_means

_SEARCHES = 5  # at most; two usually agree
_DENSE = 2.5  # effects of others on a column, from which one more hidden cause is tried
_FEW_COLUMNS = 10  # among which a principal component may just be the sources of one or two
_FEWER_CAUSES = 2  # that are tried there
# A column is not searched again for less: in standard errors, and as a share.
_SLIGHT_BIAS, _SLIGHT_WORTH = 0.1, 0.02


class Effects(NamedTuple):
    """A process, and the evidence for its effects."""

    process: Process
    probability: Floats  # by source and target
    candidates: list[Candidates]
    worth: Floats  # of a row to each column's evidence
    rows: int
    noise: float  # the share of the variance that was taken for noise of measurement


def _align(values: Floats, timeline: Timeline, lags: int) -> tuple[Ints, Floats, Timeline]:
    """Return the rows that have a past, their sources, and their timeline."""
    rows, *earlier = timeline.with_past(lags)
    past = np.column_stack([*(values[before] for before in earlier), timeline.ticks[rows]])
    return rows, past, timeline.take(rows)


@dataclass(frozen=True, eq=False)
class Shocks:
    """Turns stamped rows into what is new in them; NaN where a cell or its source is missing."""

    coef: Floats
    through_causes: tuple[Floats, Floats]  # the hidden causes' weights and loadings
    subject: Label | None

    def __call__(self, table: Table) -> tuple[Table, float]:
        """Centre each subject's shocks on their own mean."""
        present = np.flatnonzero(~np.isnan(table.values).all(axis=1))
        new, values = np.full(table.values.shape, np.nan), table.values[present]
        timeline = Timeline.of(table.take(present), self.subject)
        rows, past, (who, _) = _align(values, timeline, len(self.coef[:-1]) // len(table.labels))
        if len(rows):
            left = values[rows] - np.nan_to_num(past) @ self.coef
            weights, loadings = self.through_causes
            if len(loadings):  # a score of many sources can do without a few
                left -= np.nan_to_num(centred(past, who)) @ weights @ loadings
            left[np.isnan(past) @ np.abs(self.coef) > 0] = np.nan
            counts = group_means(~np.isnan(left) * 1.0, who) * np.bincount(who)[:, None]
            left[counts[who].round() < 2] = np.nan  # a lone cell has no deviation
            new[present[rows]] = without_rounding(centred(left, who), values)
        return replace(table, values=new), 0.0


def learn_effects(
    scores: Floats,
    timeline: Timeline,
    lags: int,
    inputs: Bools,
    false_share: float,
    effort: float,
    n_jobs: int | None,
) -> Effects:
    """Choose and fit the effects among columns of unit size. No other column affects `inputs`."""
    data, p = _regressions(scores, timeline, lags), scores.shape[1]

    # A column's own past, the others' and the trend are each as common as the data show.
    lag, source = np.divmod(np.arange(len(data.past), dtype=np.int32), p)
    kinds = (2 * lag[:, None] + (source[:, None] != np.arange(p))).astype(np.int8)
    kinds[-1] = kinds[-1].min()
    kinds[(data.variances == 0)[:, None] | ((kinds % 2 == 1) & inputs)] = -1
    start, components = data.refit(kinds == 0), principal_weights(data)

    def with_causes(count: int) -> Effects:
        data.set_hidden(components[:, :count])
        fit = data.refit(kinds == 0, start) if count else start
        return _choose(data, fit, kinds, false_share, effort, n_jobs)

    best = with_causes(count := int(score_causes(data, start, components).argmin()))
    if len(kinds) > TUNED_SOURCES:
        return best
    # Among few columns a cause may lie far from any component, and noise may pass for a cause.
    dense = np.count_nonzero(best.process.coef * (kinds != 0)) > _DENSE * p
    counts = [count + 1] * bool(dense and count < components.shape[1])
    counts += range(count)[-_FEWER_CAUSES:] if best.noise or p < _FEW_COLUMNS else ()
    return min([best, *map(with_causes, counts)], key=_complexity)


def misfit(scores: Floats, timeline: Timeline, lags: int) -> float:
    """Return the mean over the columns of a quick fit's EBIC for each row; lower is better."""
    data = _regressions(scores, timeline, lags)
    own = np.eye(len(data.past), len(data.now)) > 0
    return float(score_causes(data, data.refit(own), principal_weights(data)).min())


def _regressions(scores: Floats, timeline: Timeline, lags: int) -> Regressions:
    followers, past, timeline = _align(scores, timeline, lags)
    return Regressions(past, scores[followers], timeline)


def _choose(
    data: Regressions,
    fit: Fitted,
    kinds: Ints,
    false_share: float,
    effort: float,
    n_jobs: int | None,
) -> Effects:
    """Search and refit in turn, from each column's own last row, until the two agree."""
    chosen, components, found = kinds == 0, data.weights, dict[int, Candidates]()
    worth, stale = np.ones(len(data.now)), np.ones(len(data.now), bool)
    searched_bias, searched_worth = fit.bias.copy(), worth.copy()
    for _ in range(_SEARCHES):
        targets = np.flatnonzero(stale)
        found |= search_columns(data, fit, kinds >= 0, chosen, worth, targets, effort, n_jobs)
        searched_bias[:, stale], searched_worth[stale] = fit.bias[:, stale], worth[stale]
        chances = probabilities(candidates := list(found.values()), kinds)
        before, chosen = chosen, likeliest(chances, kinds, false_share)
        weights, fit = data.weights, tune_hidden(data, chosen, data.refit(chosen, fit), components)
        worth, changed = data.worth(fit.residuals), (before != chosen).any(axis=0)
        errors = np.sqrt(np.outer(data.gram.diagonal(), fit.process.shocks.diagonal()))
        stale[:] = (np.abs(fit.bias - searched_bias) > _SLIGHT_BIAS * errors).any(axis=0)
        stale |= np.abs(worth / searched_worth - 1) > _SLIGHT_WORTH
        # Shortlists and hidden causes were made for the effects that were chosen before.
        stale |= changed & [own.shortlisted for own in candidates]
        stale |= changed.any() and weights is not data.weights
        if not stale.any():
            break

    # An effect must also hold beside noise, and beside a longer memory of its target.
    z, noise = doubts(data, chosen, fit)
    if len(target := (doubted := np.isfinite(z) & (kinds % 2 == 1)).nonzero()[1]):
        share = (np.sum(chances[kinds % 2 == 1]) + 0.5) / kinds.size
        held = chance_of(z[doubted] * np.sqrt(worth[target]), data.freedom[target], share)
        chances[doubted] = np.minimum(chances[doubted], held)
        if (kept := likeliest(chances * chosen, kinds, false_share)).sum() < chosen.sum():
            fit = data.refit(kept, fit)
    return Effects(fit.process, chances, candidates, worth, data.now.shape[1], noise)


def _complexity(effects: Effects) -> int:
    return int(np.count_nonzero(effects.process.coef)) + effects.process.loadings.size
