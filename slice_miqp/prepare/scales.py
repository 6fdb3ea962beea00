"""The steps that choose each column's scale: its own, its normal scores, or a latent one."""

import numpy as np

from slice_miqp.core.checks import name_some
from slice_miqp.core.notes import Note
from slice_miqp.core.products import is_wide
from slice_miqp.core.types import Floats
from slice_miqp.prepare.latent import LatentScale
from slice_miqp.prepare.prepared import Prepared, switch
from slice_miqp.prepare.scores import (
    RARE_SKEW,
    centre_and_spread,
    flattened,
    octiles,
    skewness,
    standardised,
    with_scores,
)
from slice_miqp.prepare.weights import weigh_rows

_SYMMETRIC = 0.05  # how far a median may lie from the middle of the octiles, beyond chance
_HEAVY, _OUTLIERS = 0.4, 4.0  # excess kurtosis: of the median column, and of the worst
_FEWEST_EVENTS = 5  # two columns with fewer can be equal by chance


def take_normal_scores(prepared: Prepared) -> Prepared:
    """Replace columns by their normal scores, as the option `transform` asks."""
    transform = prepared.options.transform
    if transform == "none":
        return prepared
    chosen = prepared.non_normal | (transform == "normal-scores")
    if prepared.measured is not None:  # a coarse column was scored before its context came out
        chosen &= ~prepared.coarse
    if not chosen.any():
        return prepared
    if transform == "auto" and _is_linear(prepared):
        return prepared
    return prepared.with_normal_scores(chosen, with_scores(prepared.table.values, chosen))


def _is_linear(prepared: Prepared) -> bool:
    """Say whether heavy tails come from wild rows and shared causes, and not from bent scales.

    Scores would then bend linear relations. Without those two, such columns look normal.
    """
    n, p = prepared.table.values.shape
    if p < 3 or prepared.coarse.any():
        return False
    lower, middle, upper = octiles(prepared.ordered)
    lower, middle, upper = (x[upper > lower] for x in (lower, middle, upper))  # not the explained
    lean = np.abs(upper / 2 + lower / 2 - middle) / (upper / 2 - lower / 2)
    if not len(lean) or np.quantile(lean, 0.9) > _SYMMETRIC + 3 / np.sqrt(n):
        return False
    if np.median(_excess_kurtosis(standardised(prepared.table.values))) < _HEAVY:
        return False
    weighted = standardised(weigh_rows(prepared).table.values)
    left = _excess_kurtosis(flattened(weighted, weighted))
    return bool(np.median(left) < _HEAVY and left.max() < _OUTLIERS)


def _excess_kurtosis(scores: Floats) -> Floats:
    squares = scores * scores
    observed = np.count_nonzero(scores, axis=0).clip(1)  # a gap is a zero
    return np.asarray(np.vecdot(squares.T, squares.T) / observed - 3)


def latent_scale(prepared: Prepared, least_reliability: float | None = None) -> LatentScale | None:
    """Fit the latent scale, if some columns are coarse and the options allow it."""
    if not prepared.may("latent") or prepared.options.transform == "none":
        return None
    values, measured, left = prepared.table.values, prepared.measured, None
    spread = centre_and_spread(values, 0.0)[1]
    tied, shown = prepared.coarse & (spread > 0), np.ones(len(spread))
    if prepared.count_reliability is not None:
        shown = np.where(spread > 0, prepared.count_reliability, 1.0)
    elif not tied.any():
        return None
    if measured is not None:
        left = (spread / centre_and_spread(measured)[1]) ** 2 / (1 - prepared.spent / len(values))
    cells = values if measured is None else measured
    return LatentScale(cells, tied, shown, left, least_reliability)


def take_latent_scale(prepared: Prepared) -> Prepared:
    """Read coarse columns through their latent scale, and rare ones by what they can show."""
    if (scale := latent_scale(prepared)) is None:
        return prepared
    values, counted = prepared.table.values, prepared.count_reliability is not None
    turn_off = f"{switch('skip', 'latent')} turns this off."
    if names := prepared.names(scale.coarse):
        text = (
            ("All columns" if scale.coarse.all() else f"Columns {name_some(names)}")
            + (" hold counts" if counted else " have few values or a cut-off")
            + ", and are read as coarse measures of Gaussian variables: an edge "
            f"joins those variables, with the evidence that such measures hold. {turn_off}"
        )
        wide = is_wide(*values.shape)  # the scale cannot then be fitted to every pair
        note = Note(text + " The weights are those of the measures." * wide, "latent", names)
        latent = None if wide else scale
        prepared = prepared.changed(note, latent=latent, reliability=scale.reliability)
    skew = skewness(standardised(values)) * prepared.coarse
    rare = ~scale.coarse & (np.abs(skew) > RARE_SKEW)
    if names := prepared.names(rare):
        text = (
            f"Columns {name_some(names)} nearly always hold the same value, so their edges are "
            f"tested by the few rows that differ. {turn_off}"
        )
        scarce = prepared.names(rare & (skew**2 > len(values) / _FEWEST_EVENTS - 3))
        prepared = prepared.changed(Note(text, "rare", names, scarce=scarce), skew=skew)
    return prepared
