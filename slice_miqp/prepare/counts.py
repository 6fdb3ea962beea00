"""The step that recognises a table of counts, and the noise that counting adds."""

from functools import cache

import numpy as np

from slice_miqp.core.types import Floats
from slice_miqp.prepare.prepared import Prepared
from slice_miqp.prepare.scores import centre_and_spread

LARGEST_RATING = 100  # of a slider
FEWEST_COUNTED = 10
COUNT_SHARE = 0.8  # of the columns
_SAME_CEILING = 0.3  # the share of columns with the same largest value that marks a rating scale
_ALL_WHOLE = 2.0**52  # from here on, every float is a whole number
_LEAST_SLOPE, _WITH_DEPTH = 0.3, 0.85  # a depth gives a slope of 1, in this share of the columns
_LOG_STEP, _LOG_SPREADS = 0.08, np.geomspace(0.2, 3.5, 16)  # the rates that are tabulated


def find_counts(prepared: Prepared) -> Prepared:
    """Measure Poisson noise, if most columns are skewed whole numbers with no shared ceiling."""
    values = prepared.table.values
    if prepared.options.transform == "none" or values.shape[1] < FEWEST_COUNTED:
        return prepared
    if (whole := whole_numbers(prepared)).mean() < COUNT_SHARE:
        return prepared
    counts = values[:, whole]
    tops, (means, spreads) = np.fmax.reduce(counts), centre_and_spread(counts, 0.0)
    on_a_scale = tops.max() <= LARGEST_RATING and np.mean(tops == np.median(tops)) > _SAME_CEILING
    if on_a_scale or tops.max() <= 10 or np.median(tops - 2 * means) <= 0:
        return prepared
    # Counts that vary little more than Poisson's law says may be something else, such as ages.
    noisy = spreads**2 > means * (1 + np.minimum(means / 2, 1))
    reliability = np.ones(values.shape[1])
    reliability[whole] = np.where(noisy, _reliability(*centre_and_spread(np.log1p(counts))), 1.0)
    return prepared.changed(None, count_reliability=reliability)


def _reliability(centres: Floats, spreads: Floats) -> Floats:
    """Return how much of a log rate's variance its count shows, from log(1 + count)'s moments."""
    by_spread = np.array(
        [[np.interp(centres, own, x) for x in rest] for own, *rest in _lognormal_rates()]
    )
    seen, shown = by_spread.transpose(1, 2, 0)
    return np.array([np.interp(*column) for column in zip(spreads, seen, shown, strict=True)])


@cache
def _lognormal_rates() -> Floats:
    """Tabulate, for Poisson counts, the mean and spread of log(1 + count) and the reliability.

    The axes are the spread of the log rate, those three, and the mean of the log rate.
    """
    from scipy.special import pdtr  # only a table of counts pays for loading it

    logs = np.arange(-14, 16, _LOG_STEP)
    tops = np.unique(np.floor(np.exp(logs)))  # large counts are taken in narrow classes
    chances = np.diff(pdtr(tops, np.exp(logs)[:, None]), prepend=0.0)
    cells = np.log1p(tops - (np.diff(tops, prepend=-1) - 1) / 2)
    z = (logs - np.arange(-7, 12, 0.25)[:, None]) / _LOG_SPREADS[:, None, None]
    weights = np.exp(-z * z / 2)
    weights /= weights.sum(axis=2, keepdims=True)
    law = weights @ chances
    mean, shown = law @ cells, np.sum((weights * z @ chances) ** 2 / law.clip(1e-300), axis=2)
    return np.stack([mean, np.sqrt(law @ cells**2 - mean**2), shown.clip(max=1)], axis=1)


def has_depth(prepared: Prepared) -> bool:
    """Say whether nearly all counts of a row rise and fall in proportion."""
    counts = np.nan_to_num(prepared.table.values[:, whole_numbers(prepared)])
    counts = counts[:, counts.any(axis=0)]
    depth = np.log1p(counts).mean(axis=1)
    depth -= depth.mean()
    # Weighted by a count that is proportional to exp(depth), the depth's mean is its variance.
    slopes = depth @ counts / counts.sum(axis=0) / max(depth.var(), 1e-12)
    return bool(np.mean(slopes > _LEAST_SLOPE) > _WITH_DEPTH)


def whole_numbers(prepared: Prepared) -> np.ndarray:
    """Mark the columns that hold only whole numbers from 0 up."""
    whole = (prepared.ordered[:, 0] >= 0) & (np.fmax.reduce(prepared.ordered, axis=1) < _ALL_WHOLE)
    whole[whole] = ~(np.nan_to_num(prepared.ordered[whole]) % 1).any(axis=1)
    return whole
