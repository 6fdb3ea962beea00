"""Each column's regression on the earlier rows, without the bias that centring gives it.

A subject's mean holds its later rows too, so the centred past correlates with the centred shock
(Nickell's bias). That correlation follows from the effects, the shocks' covariance and the rows'
places in time. It is taken off the cross-products before subsets are compared.
"""

from typing import NamedTuple

import numpy as np

from slice_miqp.core.moments import Moments
from slice_miqp.core.types import Bools, Floats, Ints
from slice_miqp.methods.dynamic.clock import Timeline
from slice_miqp.methods.dynamic.process import Process
from slice_miqp.prepare.context import FEWEST_UNITS
from slice_miqp.prepare.groups import group_means

_REFITS, _SETTLED = 200, 5e-5  # of the coefficients and their bias in turn; a column's last change
_FILLING_ROUNDS, _FILLING_RIDGE = 10, 0.02
_RARE = 0.25  # of the rows; a source with fewer cells would be filled into a blend of the others
_RANK = 1e-12  # of the largest eigenvalue; flatter directions are rounding
_ROUNDING = 1e-12  # the size of what centring leaves of a constant column of unit size
_FEWEST_CELLS = 8
_PROBES = 32  # sources, at most, that measure what a row is worth
_CELLS_AT_ONCE = 2**16  # of the response to shocks; these stay in the cache


def centred(values: Floats, who: Ints) -> Floats:
    """Take off each subject's means."""
    return np.asarray(values - group_means(values, who)[who])


def _by_column(deviations: Floats) -> Floats:
    """Lay out columns of about unit size as rows, with 0 for gaps and for what is only rounding."""
    rows = np.array(deviations.T, order="C")
    rows[np.isnan(rows)] = 0.0
    rows[np.vecdot(rows, rows) < _ROUNDING**2 * len(deviations)] = 0.0
    return rows


class Fitted(NamedTuple):
    """A process, with what it leaves of the rows and what centring adds to the cross-products."""

    process: Process
    residuals: Floats  # by target and row; 0 where the cell is missing
    bias: Floats  # by source and target
    noise: Floats  # the variance of each column that was taken for noise of measurement


class Regressions:
    """The columns and their past, each column on the rows in which it was observed.

    The scores of hidden causes follow the other sources, and take part in every regression.

    Attributes
    ----------
    past, now : by source or target, and row. Both are centred within subjects.
    gram, products : those of the sources with each other over all rows, and with the targets.
    freedom : each target's rows, less one for each subject.
    overlaps : by distance and target, the weight that two rows so far apart share in a mean.
    second_rows : the rows that come straight after the one before them.
    weights : of the other sources in each hidden cause's score.
    variances : of the sources other than the hidden causes.
    """

    def __init__(self, past: Floats, now: Floats, timeline: Timeline) -> None:
        """Take rows that are sorted by subject."""
        who, seen = timeline.who, ~np.isnan(now)
        # A column with next to no cells is taken for a constant.
        empty = seen.sum(axis=0) < min(_FEWEST_CELLS, len(seen) / 2)
        seen[:, empty], now = True, np.where(empty, 0.0, now)
        self._who, self._starts = who, np.flatnonzero(np.diff(who, prepend=-1))
        shares = np.mean(~np.isnan(past), axis=0)
        self._present = np.where(shares < _RARE, shares, 1.0)  # the rows that a source is biased in
        self.past = _by_column(_filled(centred(past, who), who, shares >= _RARE))
        self.now = _by_column(centred(now, who))
        self.gram, self.products = self.past @ self.past.T, self.past @ self.now.T
        self.squares, self.weights = np.vecdot(self.now, self.now), np.empty((len(self.past), 0))
        self._seen, self.complete = np.ascontiguousarray(seen.T), np.asarray(seen.all(axis=0))
        self._counts = np.add.reduceat(self._seen, self._starts, axis=1, dtype=np.int64)
        self.freedom = (self._counts - 1).clip(0).sum(axis=1)
        share, together = np.sqrt(self.freedom / seen.sum(axis=0)), seen.astype(np.float32)
        self._pair_freedom = (together.T @ together * np.outer(share, share)).clip(1)
        overlaps = {
            rows: (part := timeline.take(self._seen[j])).pairs_apart(1 / np.bincount(part.who))
            for rows, j in {rows.tobytes(): j for j, rows in enumerate(self._seen)}.items()
        }
        self.overlaps = np.column_stack([overlaps[rows.tobytes()] for rows in self._seen])
        self.second_rows = 1 + np.flatnonzero(np.diff(timeline.keys) == 1)
        self.variances = self.gram.diagonal() / max(len(who) - len(self._starts), 1)
        self._last_root: tuple[bytes, Floats, Floats] = b"", np.empty(0), np.empty(0)

    @property
    def hidden(self) -> Ints:
        """The places of the hidden causes among the sources."""
        return np.arange(len(self.weights), len(self.past))

    def set_hidden(self, weights: Floats) -> None:
        """Give the hidden causes these weights on the other sources."""
        q, self.weights = len(weights), weights
        if len(self.past) == q and not weights.size:
            return
        self.past = np.vstack([self.past[:q], scores := weights.T @ self.past[:q]])
        self.gram = np.pad(self.gram[:q, :q], (0, len(scores)))
        self.gram[q:] = scores @ self.past.T
        self.gram[:, q:] = self.gram[q:].T
        self.products = np.vstack([self.products[:q], scores @ self.now.T])
        self._last_root = b"", np.empty(0), np.empty(0)

    def _gram_for(self, target: int, sources: Ints) -> Floats:
        """Return the products of some sources, centred on the target's own rows."""
        if self.complete[target]:
            return self.gram[sources[:, None], sources]
        cells = self.past[sources] * self._seen[target]
        sums = np.add.reduceat(cells, self._starts, axis=1)
        gram = cells @ cells.T - sums / self._counts[target].clip(1) @ sums.T
        varies = gram.diagonal() > _RANK * self.gram.diagonal()[sources]
        return np.asarray(gram * np.outer(varies, varies))

    def moments(self, target: int, sources: Ints, bias: Floats) -> Moments:
        """Return those of some sources and the target, given the hidden causes and less `bias`."""
        k, sources = len(self.hidden), np.append(self.hidden, sources)
        if (key := self._seen[target].tobytes() + sources.tobytes()) != self._last_root[0]:
            self._last_root = key, *_roots(self._gram_for(target, sources))
        _, factor, inverse = self._last_root
        along, shift = inverse @ self.products[sources, target], inverse @ bias[sources]
        # What the shift takes out of the shocks' variance is put back.
        across = max(self.squares[target] - along @ along, 0.0) + shift @ shift
        root = np.zeros((len(factor) + 2, len(sources) + 1))  # never fewer than two rows
        root[:-2, :-1], root[:-2, -1], root[-1, -1] = factor, along - shift, np.sqrt(across)
        root[:, -1] *= self.squares[target] > 0
        if k:
            root = root[:, k:] - root[:, :k] @ np.linalg.lstsq(root[:, :k], root[:, k:])[0]
        return Moments.from_data(root, assume_centered=True)

    def inverse_for(self, target: int, sources: Ints, noise: Floats) -> Floats:
        """Invert the products of some sources, less those of the columns' noise."""
        own = noise[sources % len(noise)] * (sources < len(self.weights) - 1)
        half = _roots(self._gram_for(target, sources) - np.diag(own * self.freedom[target]))[1]
        return np.asarray(half.T @ half)

    def refit(
        self, chosen: Bools, start: Fitted | None = None, noise: Floats | None = None
    ) -> Fitted:
        """Fit the chosen effects and work out their bias in turn, until the two agree.

        In very short series they may never do so. The steps then end where they came closest.
        """
        (q, p), change = chosen.shape, np.inf
        noise = np.zeros(p) if noise is None else noise
        supports = [np.append(np.flatnonzero(column), self.hidden) for column in chosen.T]
        inverses = [self.inverse_for(j, sources, noise) for j, sources in enumerate(supports)]
        bias = start.bias if start and start.process.settled else np.zeros((q, p))
        bias = np.vstack([bias[:q], self.weights.T @ bias[:q]])
        fits: Floats = np.full(1, np.inf)
        for _ in range(_REFITS):
            coef, left = np.zeros(bias.shape), self.now.copy()
            for j, (sources, inverse) in enumerate(zip(supports, inverses, strict=True)):
                coef[sources, j] = own = inverse @ (self.products[sources, j] - bias[sources, j])
                left[j] -= own @ self.past[sources]
            if not self.complete.all():
                means = np.add.reduceat(left * self._seen, self._starts, axis=1)
                left = (left - (means / self._counts.clip(1))[:, self._who]) * self._seen
            last, change, fits = change, float(np.linalg.norm(coef - fits)), coef
            shocks, settled = left @ left.T / self._pair_freedom, change < _SETTLED * p**0.5
            process = Process(coef[:q], self.weights, coef[q:], shocks, settled)
            if settled or change > last:
                break
            bias = self._bias(process, noise)
        return Fitted(process, left, bias, noise)

    def _bias(self, process: Process, noise: Floats) -> Floats:
        (q, p), shocks = process.coef.shape, process.shocks
        bias, width = np.zeros((len(self.past), p)), max(_CELLS_AT_ONCE // q, 8)
        if noise.any():  # no noise is carried on to later rows
            shocks = shocks - np.diag(noise + noise @ process.coef[:p] ** 2)
        for some in (slice(first, first + width) for first in range(0, p, width)):
            shock = np.pad(shocks[:, some], ((0, q - 1 - p), (0, 0)))
            responses = zip(self.overlaps[1:, some], process.responses(shock), strict=False)
            bias[: q - 1, some] = -sum(overlap * response for overlap, response in responses)
        bias[np.diag_indices(p)] -= self.overlaps[1] * noise
        bias[:q] *= self._present[:, None]
        bias[q:] = self.weights.T @ bias[:q]
        return bias

    def worth(self, residuals: Floats) -> Floats:
        """Return the variance that the model gives a z over that seen among subjects, or rows.

        It is below 1 where effects differ between subjects, or wild spells hit all columns.
        """
        varying = np.flatnonzero(self.gram.diagonal()[: len(self.weights)])
        probes, worth = self.past[varying[:: len(varying) // _PROBES + 1]], np.ones(len(residuals))
        centring = 1 - len(self._starts) / len(self._who)
        variances = self._seen @ (probes**2).T / self._seen.sum(axis=1)[:, None] / centring
        for j, left in enumerate(residuals):
            if not (varies := (expected := variances[j] * (left @ left)) > 0).any():
                continue
            products = probes * left
            if len(self._starts) >= FEWEST_UNITS:
                products = np.add.reduceat(products, self._starts, axis=1)
            seen = products.shape[1] * products.var(axis=1)
            worth[j] = 1 / max(float(np.mean(seen[varies] / expected[varies])), 1.0)
        return worth


def _roots(gram: Floats) -> tuple[Floats, Floats]:
    """Return R with ``R.T @ R == gram``, and the matrix that solves ``R.T @ x == b``."""
    unit = np.sqrt(gram.diagonal().clip(0))
    scale = np.divide(1, unit, out=np.zeros(len(unit)), where=unit > 0)
    sizes, axes = np.linalg.eigh(gram * scale * scale[:, None])
    kept = sizes > _RANK * sizes.max(initial=0)
    lengths, axes = np.sqrt(sizes[kept])[:, None], axes[:, kept].T
    return axes * lengths * unit, axes / lengths * scale


def _filled(past: Floats, who: Ints, often: Bools) -> Floats:
    """Give each missing source its regression on the row's others, which biases no effect.

    One that is not seen `often` is given its mean instead.
    """
    if not (gaps := np.isnan(past)).any():
        return past
    filled = _by_column(past).T
    unit = np.sqrt(np.sum(filled**2, axis=0) / np.sum(~gaps, axis=0).clip(1)).clip(1e-300)
    filled, seen = np.ascontiguousarray(filled / unit), ~gaps * 1.0
    together = filled.T @ filled / (seen.T @ seen).clip(1) * np.outer(often, often)
    sizes, axes = np.linalg.eigh(together + np.diag(~often))
    # With few rows for each source, the flat directions are mostly chance.
    precision = axes / sizes.clip(max(_FILLING_RIDGE, len(sizes) / len(past))) @ axes.T
    for _ in range(_FILLING_ROUNDS):
        for j in np.flatnonzero(gaps.any(axis=0) & filled.any(axis=0)):
            filled[gaps[:, j], j] -= filled[gaps[:, j]] @ precision[j] / precision[j, j]
    return centred(filled * unit, who)
