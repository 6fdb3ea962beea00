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
_ROWS_A_COLUMN = 10  # with fewer, the bend of the correlations is lost in their noise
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
    uneven: Bools = kept.min(axis=0) < _AS_RELIABLE
    if not uneven.any():
        return uneven
    for rows, scale, places, share in zip(groups, scales, columns, kept[:, uneven], strict=True):
        if scale is not None and scale.coarse.any() and len(rows) >= _ROWS_A_COLUMN * len(places):
            _unbend(rows, scale, places)
        noise = rng.standard_normal((len(rows), len(share)))
        rows[:, uneven] = rows[:, uneven] * np.sqrt(share) + noise * np.sqrt(1 - share)
    return uneven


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
