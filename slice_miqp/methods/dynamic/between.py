"""How subjects differ: in their lasting levels, and in how their columns relate."""

from dataclasses import replace

import numpy as np

from slice_miqp.core.checks import name_some
from slice_miqp.core.moments import Moments
from slice_miqp.core.notes import Note
from slice_miqp.core.table import Table
from slice_miqp.core.types import Floats
from slice_miqp.methods.dynamic.clock import Timeline
from slice_miqp.methods.dynamic.process import Process
from slice_miqp.prepare import Prepared
from slice_miqp.prepare.context import FEWEST_UNITS
from slice_miqp.prepare.groups import Adjustment, group_means
from slice_miqp.prepare.prepared import Roles
from slice_miqp.prepare.scores import centre_and_spread, standardised

_MOST_NOISE = 0.8  # of the means' variance in any direction; taking more would leave only error
_RANK = 1e-10
_STANDARD_ERRORS = 2.5  # by which subjects must differ more than rows do


def subject_levels(
    prepared: Prepared, timeline: Timeline, process: Process, unit: Floats
) -> Prepared:
    """Return the moments of the subjects' means, less the noise that a mean of few rows holds.

    `process` describes the columns divided by `unit`.
    """
    table, who, totals = prepared.table, timeline.who, prepared.marked("totals")
    centre = centre_and_spread(table.values)[0]
    means, spent = group_means((table.values - centre) / unit, who), 0
    first = np.unique(who, return_index=True)[1]
    n = len(first)
    text = (
        f"Between subjects, an edge joins the lasting levels of two columns in {n:,} subjects. "
        "The noise that each subject's rows leave in its means was taken off."
    )
    notes = [Note(text, "between", subjects=n), *(x for x in prepared.notes if x.kind == "totals")]
    lasting = tuple(
        name
        for name in prepared.roles.covariates
        if np.array_equal(cells := table.side[name].values, cells[first][who], equal_nan=True)
    )
    if lasting:
        adjustment = Adjustment(table.take(first), Roles(covariates=lasting))
        means, spent = adjustment.fit(means), adjustment.spent
        text = f"The levels were adjusted for {name_some(lasting)}."
        notes.append(Note(text, "covariates", lasting, degrees_of_freedom=spent))
    freedom = n - 1 - spent
    means = (means - means.mean(axis=0)) / np.sqrt(freedom)
    varies = (np.sum(means**2, axis=0) > _RANK) & ~totals
    noise = _noise_of_means(table.values, timeline, process)[np.ix_(varies, varies)]
    # Totals get a spread of their own, so that they stay apart without being called constant.
    root, worth = np.vstack([np.zeros((len(unit),) * 2), np.diag(totals)]), np.ones(len(unit))
    root[: varies.sum(), varies], worth[varies] = _less_noise(means[:, varies], noise, freedom)
    moments = Moments.from_data(Table(root, table.labels), assume_centered=True)
    scale = moments.scale * np.sqrt(len(root)) * unit
    moments = replace(moments, n=n - spent, mean=centre, scale=scale, assume_centered=False)
    return Prepared(
        prepared.options, moments, np.arange(n), tuple(notes), spent=spent,
        discounts=(np.outer(worth, worth),),
    )  # fmt: skip


def _less_noise(means: Floats, noise: Floats, freedom: int) -> tuple[Floats, Floats]:
    """Return a square root of `means.T @ means - noise`, and what each column does to a z."""
    sizes, axes = np.linalg.eigh(means.T @ means)
    kept = sizes > _RANK * sizes.max(initial=0)
    axes, lengths, rank = axes[:, kept], np.sqrt(sizes[kept]), int(kept.sum())
    shares, turn = np.linalg.eigh((axes / lengths).T @ noise @ (axes / lengths))
    # Few subjects raise the noise's shares and spread them by chance, so they are drawn together.
    spare = max(freedom - rank - 1, 1)
    shares *= spare / freedom
    typical, by_chance = shares.sum() / max(rank, 1), np.sum(shares**2) * rank / (spare + rank)
    pull = min(by_chance / max(np.sum((shares - typical) ** 2), _RANK), 1.0)
    reliable = 1 - (shares + pull * (typical - shares)).clip(0, _MOST_NOISE)
    root = np.zeros(noise.shape)
    root[:rank] = (axes * lengths @ turn * np.sqrt(reliable)).T
    # A z is as noisy as the means are, except for the part of the noise that only scales them.
    loads = (axes / lengths @ turn) ** 2
    worth = (loads @ (1 / reliable)) / (loads @ reliable**-2.0)
    return root, np.sqrt(worth / (1 - pull * min(typical, _MOST_NOISE))).clip(0, 1)


def discount_uneven_subjects(prepared: Prepared) -> Prepared:
    """Count shocks for what they are worth, where their relations differ between subjects."""
    who = Timeline.of(prepared.table, prepared.roles.subject).who
    if len(counts := np.bincount(who)) < FEWEST_UNITS:
        return prepared
    scores = standardised(prepared.table.values)
    sizes, axes = np.linalg.eigh(scores.T @ scores)
    if (kept := sizes > _RANK * sizes[-1]).sum() < 2:
        return prepared
    white = scores @ (axes[:, kept] / np.sqrt(sizes[kept])) @ axes[:, kept].T
    products = white[:, 1:] * white[:, :-1]  # these pairs stand for all
    products -= products.mean(axis=0)
    totals = group_means(products, who) * counts[:, None]
    inflation = np.sum(totals**2) / np.sum(products**2).clip(1e-300) * (1 - 1 / counts.mean())
    if inflation < 1 + _STANDARD_ERRORS * np.sqrt(2 / totals.size):
        return prepared
    text = (
        "Within a moment the subjects differ more than one shared network expects, so each row "
        f"counts as {1 / inflation:.0%} of one. The edges are averages."
    )
    note = Note(text, "uneven_subjects", worth=float(1 / inflation))
    return prepared.changed(note, discounts=(*prepared.discounts, inflation**-0.5))


def _noise_of_means(values: Floats, timeline: Timeline, process: Process) -> Floats:
    """Return the covariance of a subject's mean about its level, averaged over the subjects."""
    step, p, counts = process.step, values.shape[1], np.bincount(timeline.who)
    lagged = shocks = np.pad(process.shocks, (0, step.shape[0] - p))
    for _ in process.responses(shocks[:, :p]):
        lagged = step @ (step @ lagged).T + shocks
    own, noise = lagged[:p, :p], np.zeros((p, p))
    later = process.responses(step @ lagged[:, :p])
    for weight, lagged in zip(timeline.pairs_apart(1 / counts**2)[1:], later, strict=False):
        noise += weight * (lagged[:p] + lagged[:p].T)
    seen = ~np.isnan(values) * 1.0
    weights = seen / (group_means(seen, timeline.who) * counts[:, None]).clip(1)[timeline.who]
    return np.asarray((own * (weights.T @ weights) + noise) / len(counts))
