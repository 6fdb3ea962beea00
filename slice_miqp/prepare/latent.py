"""Ordinal, binary and cut-off columns as coarse readings of Gaussian ones.

A column is a step function of its latent variable, with Hermite coefficients a_k. Two such columns
whose latent correlation is r have the correlation sum_k a_k b_k r^k (Mehler), which is inverted for
all pairs at once. The square of a_1 is the column's reliability: the rest is noise of measurement.
"""

from functools import cached_property
from statistics import NormalDist

import numpy as np

from slice_miqp.core.products import is_wide
from slice_miqp.core.types import Bools, Floats
from slice_miqp.prepare.scores import standardised

_TERMS, _FEW_TERMS, _SMALL = 40, 3, 0.2  # below `_SMALL`, later terms add less than 1e-4
_NEWTON_STEPS = 8
_LARGEST = 0.995  # of a latent correlation
_CELLS_AT_ONCE = 2**16
_FINE = 0.97  # a reliability from which a column is as good as continuous
_LARGEST_ERROR = 0.2  # of a latent correlation; a column that would give more stays as it is


class LatentScale:
    """Maps the correlations of a table's scores to those of its latent variables.

    Attributes
    ----------
    coarse : the columns that are read on their latent scale.
    reliability : the share of each column's variance that its latent variable accounts for.
    """

    def __init__(
        self,
        measured: Floats,
        tied: Bools,
        counted: Floats,
        left: Floats | None,
        least_reliability: float | None = None,
    ) -> None:
        """Take the cells, and two shares of each column's variance.

        `counted` is not the noise of counting. `left` remains once the context is out.
        A column under `least_reliability` stays as it is; by default that follows from its rows.
        """
        p = len(tied)
        self._terms = np.zeros((_FEW_TERMS if is_wide(*measured.shape) else _TERMS, p))
        self._terms[0] = 1.0
        self.coarse, powers = np.zeros(p, bool), np.arange(1, len(self._terms) + 1)
        for j in np.flatnonzero(tied | (counted < 1)):
            ordered = np.sort(measured[~np.isnan(measured[:, j]), j])
            terms = _hermite_terms(ordered, len(powers)) if tied[j] else self._terms[:, j]
            # What the steps do not account for is noise that was added before them.
            terms = terms * np.sqrt(counted[j] / max(terms[0] ** 2, counted[j])) ** powers
            fine = 1.0 if counted[j] < 1 else _FINE
            least = least_reliability or 1 / (_LARGEST_ERROR * np.sqrt(max(len(ordered), 1)))
            if least < terms[0] ** 2 < fine:
                self._terms[:, j], self.coarse[j] = terms, True
        self.reliability, self._left, self._measured = self._terms[0] ** 2, np.ones(p), None
        if left is not None and self.coarse.any():
            # What the context explains is itself read through the steps, and is inverted apart.
            self._left, self._measured, own = left.clip(1e-6, 1), measured, np.arange(p)
            latent_left = 1 - self._invert(1 - self._left, own, own)
            share = (self.reliability * latent_left / self._left).clip(0.05, 1)
            self.reliability = np.where(self.coarse, share, 1.0)

    @cached_property
    def _whole(self) -> Floats | None:
        """The correlations before the context was taken out, if it was."""
        if self._measured is None:
            return None
        scores = standardised(self._measured)
        return scores.T @ scores / len(scores)

    def with_noise(self, correlation: Floats) -> Floats:
        """Return the correlations of the latent variables, each blurred by its column's noise."""
        p, root = len(correlation), np.sqrt(self._left)
        result, slope = correlation.copy(), self._terms[0] / root
        coarse = np.flatnonzero(self.coarse)
        for rows in np.array_split(coarse, -(-len(coarse) * p // _CELLS_AT_ONCE)):
            i, j = np.repeat(rows, p), np.tile(np.arange(p), len(rows))
            if self._whole is None:
                latent = self._invert(correlation[i, j], i, j)
            else:
                explained = self._whole[i, j] - correlation[i, j] * root[i] * root[j]
                latent = self._invert(self._whole[i, j], i, j) - self._invert(explained, i, j)
            result[i, j] = result[j, i] = latent * slope[i] * slope[j]
        np.fill_diagonal(result, 1.0)
        return result

    def _invert(self, observed: Floats, i: np.ndarray, j: np.ndarray) -> Floats:
        slope = self._terms[0, i] * self._terms[0, j]
        # Two rare answers that never meet would give -1; twice the linear estimate is the limit.
        limit = np.minimum(2 * np.abs(observed) / slope, np.where(i == j, 1.0, _LARGEST))
        latent = (observed / slope).clip(-limit, limit)
        small = np.abs(latent) < _SMALL
        for some, count in ((small, _FEW_TERMS), (~small, _TERMS)):
            products, r = self._terms[:count, i[some]] * self._terms[:count, j[some]], latent[some]
            for _ in range(_NEWTON_STEPS if count == _TERMS else _FEW_TERMS):
                value, gradient = np.zeros((2, len(r)))
                for product in products[::-1]:
                    gradient = gradient * r + value + product
                    value = (value + product) * r
                r -= (value - observed[some]) / np.maximum(gradient, products[0] / 2)
                r = r.clip(-limit[some], limit[some])
            latent[some] = r
        return latent


def _hermite_terms(ordered: Floats, count: int) -> Floats:
    """Return the coefficients of a sorted column, scaled to unit variance, as a step function."""
    terms = np.zeros(count)
    if len(ordered) < 2 or ordered[0] == ordered[-1]:
        return terms
    jumps = np.diff(standardised(ordered[:, None])[:, 0])
    at = np.flatnonzero(jumps)
    cuts = np.array([_normal_quantile(share) for share in ((at + 1) / len(ordered)).tolist()])
    before, now = 0.0, jumps[at] * np.exp(-(cuts**2) / 2) / np.sqrt(2 * np.pi)
    for k in range(1, count + 1):
        terms[k - 1] = now.sum() / np.sqrt(k)
        before, now = now, (cuts * now - np.sqrt(k - 1) * before) / np.sqrt(k)
    return terms


_normal_quantile = NormalDist().inv_cdf
