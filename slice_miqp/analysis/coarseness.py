"""Making groups alike in how coarsely they are measured.

Ratings at the floor of their scale, and small counts, correlate less than their latent variables.
A group with lower scores would then seem to have a weaker network.
"""

import numpy as np

from slice_miqp.core.types import Bools, Floats, Ints
from slice_miqp.prepare import Prepared
from slice_miqp.prepare.latent import LatentScale
from slice_miqp.prepare.scales import latent_scale

_LEAST_RELIABILITY = 0.001
_AS_RELIABLE = 0.99  # of the best group's reliability
_CLEAR = 5.0  # rough standard errors, which like groups seldom pass
_EXACT = 1e-9  # the eigenvalue of an exact relation among columns
_LEAST_EIGENVALUE = 1e-3


def blur_alike(
    groups: list[Floats], prepared: list[Prepared], columns: list[Ints], rng: np.random.Generator
) -> Bools:
    """Add noise to standardised groups until each column is as reliable as in its worst group.

    `columns` gives their places in each prepared table. Returns those that were uneven.
    """
    scales = [latent_scale(group, _LEAST_RELIABILITY) for group in prepared]
    reliability = np.ones((len(groups), len(columns[0])))
    for own, scale, places in zip(reliability, scales, columns, strict=True):
        own[:] = 1.0 if scale is None else scale.reliability[places]
    kept = reliability.min(axis=0) / reliability
    sizes = np.array([np.sum(~np.isnan(rows), axis=0) for rows in groups])
    uneven: Bools = (kept.min(axis=0) < _AS_RELIABLE) & _differ(reliability, sizes)
    if not uneven.any():
        return uneven
    for rows, scale, places, share in zip(groups, scales, columns, kept[:, uneven], strict=True):
        relations = _exact_relations(rows)
        if scale is not None and scale.coarse.any():
            _unbend(rows, scale, places)
        noise = rng.standard_normal((len(rows), len(share)))
        rows[:, uneven] = rows[:, uneven] * np.sqrt(share) + noise * np.sqrt(1 - share)
        rows -= np.nan_to_num(rows) @ relations @ relations.T
    return uneven


def _differ(reliability: Floats, sizes: Ints) -> bool:
    """Say whether the groups differ in reliability by more than chance, in one column or in all."""
    pooled = np.average(reliability, axis=0, weights=sizes)
    # About the variance of the logarithm, for ratings and for flags of any rarity.
    variance = (1 - pooled) ** 2 / pooled * (1 / sizes - 1 / sizes.sum(axis=0))
    z = np.log(reliability / pooled) / np.sqrt(variance.clip(1e-12))
    in_all = z.sum(axis=1) / np.sqrt(max(np.sum(reliability.min(axis=0) < 1), 1))
    return bool(max(np.abs(z).max(), np.abs(in_all).max()) > _CLEAR)


def _exact_relations(rows: Floats) -> Floats:
    """Return a basis of the sums that are zero, as for copies or dummies. Noise must keep them."""
    cells, (n, p) = np.nan_to_num(rows), rows.shape
    correlation = cells.T @ cells / np.outer(*[np.linalg.norm(cells, axis=0)] * 2)
    if n <= p:  # so few rows make relations of their own; only copies can be told
        correlation = np.where(np.abs(correlation) > 1 - _EXACT, correlation, 0.0)
    sizes, directions = np.linalg.eigh(correlation)
    return np.asarray(directions[:, sizes < _EXACT])


def _unbend(rows: Floats, scale: LatentScale, places: Ints) -> None:
    """Give the rows the correlations of plain noise. A floor shrinks the negative ones more."""
    cells, block = np.nan_to_num(rows), np.ix_(places, places)
    cells /= cells.std(axis=0)
    seen = np.eye(len(scale.coarse))
    seen[block] = cells.T @ cells / len(cells)
    turn = _power(seen[block], -0.5) @ _power(scale.with_noise(seen)[block], 0.5)
    rows += cells @ turn - cells


def _power(matrix: Floats, exponent: float) -> Floats:
    sizes, directions = np.linalg.eigh(matrix)
    return np.asarray(directions * sizes.clip(_LEAST_EIGENVALUE) ** exponent @ directions.T)
