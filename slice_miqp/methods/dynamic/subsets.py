"""The best subsets of the past for each column, and each effect's probability among them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from slice_miqp.core.criteria import ebic_penalty, rss_for_score, score, supportable_size
from slice_miqp.core.moments import Moments
from slice_miqp.core.tolerances import NO_VARIANCE
from slice_miqp.core.types import Bools, Floats, Ints
from slice_miqp.methods.auto.sampler import most_probable
from slice_miqp.methods.dynamic.regressions import Fitted, Regressions
from slice_miqp.solvers.search.engine import Search

_N_BEST = 32  # subsets of each size
_WINDOW = 12.0  # in EBIC; a subset further behind the best has odds below 1 to 400
_SIZES_A_BATCH = 3  # the search ends with a batch that holds no new best
_WORK = 2e7  # for one size of one column
# The BIC expects standardised effects of about 1, and so misses most in 100 rows. A quarter of that
# variance finds more; much less lets false effects pass the share that was asked for.
_EFFECT_VARIANCE = 0.25
_PRIOR_STEPS = 30
# Lagged columns up to which all are searched. Each search's set-up grows with their cube.
_ALL_SOURCES = 100
_SHORTLIST = 20  # sources that are searched beyond that, beside those already chosen


class Candidates(NamedTuple):
    """One column's leading subsets."""

    sources: Ints  # those that were searched
    members: Bools  # [subset, place in `sources`]
    log_evidence: Floats  # of each subset, before the prior on which effects exist
    proved_size: int  # up to which the best subsets of each size are proved
    ended: bool  # no search outran its budget
    shortlisted: bool = False


def search_columns(
    data: Regressions,
    fit: Fitted,
    possible: Bools,
    chosen: Bools,
    worth: Floats,
    targets: Ints,
    effort: float,
    n_jobs: int | None,
) -> dict[int, Candidates]:
    """Search the past of some columns: all of it, or a shortlist where it is wide."""
    every, found = np.flatnonzero(data.gram.diagonal()[: len(chosen)]), {}
    rows = (data.freedom * worth).astype(int) - len(data.hidden)
    if len(every) <= _ALL_SOURCES * effort + 1:
        for j in targets.tolist():
            moments = data.moments(j, listed := np.flatnonzero(possible[:, j]), fit.bias[:, j])
            found[j] = search_past(moments, rows[j], effort, n_jobs)._replace(sources=listed)
        return found
    pulls = fit.residuals[targets] @ data.past.T - fit.bias.T[targets]
    for j, pull in zip(targets.tolist(), pulls, strict=True):
        listed = _shortlist(data, fit, j, np.flatnonzero(chosen[:, j]), pull, effort)
        listed = listed[possible[listed, j]]
        own = search_past(data.moments(j, listed, fit.bias[:, j]), rows[j], effort, 1, len(every))
        found[j] = own._replace(sources=listed, proved_size=0, shortlisted=True)
    return found


def _shortlist(
    data: Regressions, fit: Fitted, target: int, support: Ints, pull: Floats, effort: float
) -> Ints:
    """List the support, and the sources that would gain most by joining it or replacing a member.

    `pull` holds the sources' products with the residuals.
    """
    (q, p), given = fit.process.coef.shape, np.append(support, data.hidden)
    share = max(data.freedom[target], 1) / max(data.freedom.max(), 1)
    squares, shared = data.gram.diagonal()[:q] * share, data.gram[given, :q] * share
    inverse = np.linalg.pinv(data.gram[given[:, None], given] * share, hermitian=True)
    slopes = inverse @ shared
    variance = (squares - np.vecdot(slopes.T, shared.T)).clip(NO_VARIANCE * (squares + 1))
    price = fit.process.shocks[target, target] * np.log(q)  # of one more source, roughly
    gain = pull[:q] ** 2 / variance - 2 * price
    for slope, coef, weight in zip(
        slopes, fit.process.coef[support, target], inverse.diagonal().clip(1e-300), strict=False
    ):
        instead = (pull[:q] + slope * coef / weight) ** 2 / (variance + slope**2 / weight)
        gain = np.maximum(gain, instead - max(coef**2 / weight, 2 * price))
    gain[support], gain[target:q:p], gain[-1] = np.inf, np.inf, np.inf  # its own past, the trend
    gain[squares == 0] = -np.inf
    count = min(np.count_nonzero(gain == np.inf) + round(_SHORTLIST * max(effort, 1)), q)
    return np.sort(np.argpartition(-gain, count - 1)[:count])


def search_past(
    moments: Moments, rows: int, effort: float, n_jobs: int | None, among: int = 0
) -> Candidates:
    """Find the subsets that fit the last column nearly best.

    `rows` is what the rows are worth, and `among` counts the sources that these were picked from.
    """
    sources, varying = moments.p - 1, int(np.sum(~moments.constant[:-1]))
    free = max(among, varying)
    largest = 0 if moments.constant[-1] else min(supportable_size(rows, free + 1), varying)
    rows, signal = max(rows, 1), max(int(rows * _EFFECT_VARIANCE), min(rows, 10), 1)
    penalty, search = ebic_penalty(signal, largest, free), Search(moments)
    members, fits, proved = [np.zeros((1, sources), bool)], [np.ones(1)], [True]
    best, ended = 0.0, True
    for first in range(1, largest + 1, _SIZES_A_BATCH):
        sizes = np.arange(first, min(first + _SIZES_A_BATCH, largest + 1))
        cutoffs = rss_for_score(rows, best + _WINDOW, penalty[sizes])
        found = search.solve(
            sources, sizes, cutoffs=cutoffs, n_best=_N_BEST, max_work=effort * _WORK, n_jobs=n_jobs
        )
        proved += found.proved.tolist()
        ended &= bool(found.ended.all())
        # A subset with a redundant column comes back without it, and was counted at its own size.
        real = np.isfinite(found.rss) & ((found.supports >= 0).sum(axis=2) == sizes[:, None])
        chosen = (found.supports[real][:, :, None] == np.arange(sources)).any(axis=1)
        rss = found.rss[real].clip(NO_VARIANCE)
        scores = score(rows, rss, penalty[chosen.sum(axis=1)])
        best = scores.min(initial=best)
        members.append(chosen)
        fits.append(rss)
        if scores.min(initial=np.inf) > best:
            break
    every = np.vstack(members)
    evidence = -score(rows, np.concatenate(fits), every.sum(axis=1) * np.log(signal)) / 2
    return Candidates(np.arange(sources), every, evidence, [*proved, False].index(False) - 1, ended)


def probabilities(candidates: Sequence[Candidates], kinds: Ints) -> Floats:
    """Average over each column's subsets, with a prior share for each kind of effect found by EM.

    `kinds` and the result are indexed by source and target. An effect of kind -1 cannot exist.
    """
    counts = np.bincount(kinds[kinds >= 0], minlength=kinds.max(initial=0) + 1)
    share = np.full(len(counts), 1 / (len(kinds) + 1))
    # The subsets of all columns stand in one list, and so do their members.
    evidence = np.concatenate([found.log_evidence for found in candidates])
    lengths = [len(found.log_evidence) for found in candidates]
    starts, owner = np.cumsum([0, *lengths[:-1]]), np.arange(len(lengths)).repeat(lengths)
    cells = [np.nonzero(found.members) for found in candidates]
    subsets = np.concatenate([own + start for (own, _), start in zip(cells, starts, strict=True)])
    sources = np.concatenate(
        [x.sources[own] for (_, own), x in zip(cells, candidates, strict=True)]
    )
    kind = kinds[sources, owner[subsets]]
    for _ in range(_PRIOR_STEPS):
        weights = evidence + np.bincount(subsets, np.log(share / (1 - share))[kind], len(owner))
        weights = np.exp(weights - np.maximum.reduceat(weights, starts)[owner])
        weights = (weights / np.add.reduceat(weights, starts)[owner])[subsets]
        # Half an effect, and one of each kind that is absent, keep the share off 0 and 1.
        share = (np.bincount(kind, weights, len(counts)) + 0.5) / (counts + 2)
    chances = np.bincount(sources * len(lengths) + owner[subsets], weights, kinds.size)
    return chances.reshape(kinds.shape).clip(0.0, 1.0)


def chance_of(z: Floats, rows: Floats, share: float) -> Floats:
    """Return the probability of an effect that stands alone, where this share of them exist."""
    against = np.sqrt(rows * _EFFECT_VARIANCE) * np.exp(-(z**2) / 2) * (1 - share) / share
    return np.asarray(1 / (1 + against))


def likeliest(chances: Floats, kinds: Ints, false_share: float) -> Bools:
    """Mark the effects that are likelier than not, as far as each kind's false share allows."""
    chosen, likely = np.zeros(chances.shape, bool), chances > 0.5
    for kind in np.unique(kinds[likely]):
        kept = most_probable(chances, alike := likely & (kinds == kind), false_share)
        chosen |= alike & (chances >= chances[kept].min(initial=np.inf))  # ties stay together
    return chosen
