"""The best subsets of the past for each column, and each effect's probability among them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from slice_miqp.core.criteria import ebic_penalty, rss_for_score, score, supportable_size
from slice_miqp.core.moments import Moments
from slice_miqp.core.tolerances import NO_VARIANCE
from slice_miqp.core.types import Bools, Floats, Ints
from slice_miqp.methods.auto.sampler import most_probable
from slice_miqp.solvers.search.engine import Search

_N_BEST = 32  # subsets of each size
_WINDOW = 12.0  # in EBIC; a subset further behind the best has odds below 1 to 400
_SIZES_A_BATCH = 3  # the search ends with a batch that holds no new best
_WORK = 2e7  # for one size of one column
# The BIC expects standardised effects of about 1, and so misses most in 100 rows. A quarter of that
# variance finds more; much less lets false effects pass the share that was asked for.
_EFFECT_VARIANCE = 0.25
_PRIOR_STEPS = 30


class Candidates(NamedTuple):
    """One column's leading subsets."""

    members: Bools  # [subset, source]
    log_evidence: Floats  # of each subset, before the prior on which effects exist
    proved_size: int  # up to which the best subsets of each size are proved
    ended: bool  # no search outran its budget


def search_past(moments: Moments, rows: int, effort: float, n_jobs: int | None) -> Candidates:
    """Find the subsets that fit the last column nearly best. `rows` is what the rows are worth."""
    sources, free = moments.p - 1, int(np.sum(~moments.constant[:-1]))
    largest = 0 if moments.constant[-1] else supportable_size(rows, free + 1)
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
    return Candidates(every, evidence, [*proved, False].index(False) - 1, ended)


def probabilities(candidates: Sequence[Candidates], kinds: Ints) -> Floats:
    """Average over each column's subsets, with a prior share for each kind of effect found by EM.

    `kinds` and the result are indexed by source and target. An effect of kind -1 cannot exist.
    """
    possible = kinds >= 0
    counts = np.bincount(kinds[possible], minlength=kinds.max(initial=0) + 1)
    share, chances = np.full(len(counts), 1 / (len(kinds) + 1)), np.zeros(kinds.shape)
    cells = [np.nonzero(found.members) for found in candidates]
    for _ in range(_PRIOR_STEPS):
        odds = np.log(share / (1 - share))[kinds]
        for target, (subsets, sources) in enumerate(cells):
            evidence = candidates[target].log_evidence
            weights = evidence + np.bincount(subsets, odds[sources, target], len(evidence))
            weights = np.exp(weights - weights.max())
            chances[:, target] = np.bincount(sources, weights[subsets], len(kinds)) / weights.sum()
        # Half an effect, and one of each kind that is absent, keep the share off 0 and 1.
        share = (np.bincount(kinds[possible], chances[possible], len(counts)) + 0.5) / (counts + 2)
    return chances.clip(0, 1)


def likeliest(chances: Floats, kinds: Ints, false_share: float) -> Bools:
    """Mark the effects that are likelier than not, as far as each kind's false share allows."""
    chosen, likely = np.zeros(chances.shape, bool), chances > 0.5
    for kind in np.unique(kinds[likely]):
        kept = most_probable(chances, alike := likely & (kinds == kind), false_share)
        chosen |= alike & (chances >= chances[kept].min(initial=np.inf))  # ties stay together
    return chosen
