"""What the tracker learns from its reference rows, and the series that it then bets on.

Every pair is watched in two views. The innovations themselves respond most strongly when one
entry of the precision matrix moves. Their residuals on the graph's neighbours respond at that
pair alone, and see through near-collinear columns and common factors.
"""

import math
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from slice_miqp.core.errors import InputError
from slice_miqp.core.graph import Graph
from slice_miqp.core.least_squares import fit_supports
from slice_miqp.core.moments import Moments
from slice_miqp.core.table import Table
from slice_miqp.core.types import Floats, Ints, Label
from slice_miqp.gaussian.structure import padded
from slice_miqp.runtime.jit import kernel
from slice_miqp.streams.state import Arrays
from slice_miqp.streams.tracker.bets import BETS, Experts
from slice_miqp.streams.tracker.whitening import JUMP_FIELDS, Regressions, Whitener

METHOD = "change tracker"
VIEWS = 2
_MOST_CORRELATION = 0.999
_LEAST_RESIDUAL = 1e-8  # of a column's variance; below it the residual is rounding
_TIGHT = 0.2  # a column with less of its variance unexplained is sensitive to noise in its size


@dataclass
class Baseline:
    """A filter, each node's regression on its neighbours, and each pair's correlation.

    Attributes
    ----------
    neighbours : array of shape (p, largest degree), padded with -1.
    coef : the regression weights on those neighbours, for standardised innovations.
    scale : array of shape (2, p): what standardises the innovations and the residuals, or NaN.
    correlation : one entry for each pair i < j of innovations, then for each pair of residuals.
    """

    whitener: Whitener
    neighbours: Ints
    coef: Floats
    scale: Floats
    correlation: Floats

    @classmethod
    def learn(
        cls, rows: Floats, labels: tuple[Label, ...], lags: tuple[int, ...] | None
    ) -> tuple[Self, Graph, Floats]:
        """Return the baseline of screened rows, their graph, and their innovations."""
        p = len(labels)
        whitener = Whitener.fit(rows, lags)
        unscaled, shocks = whitener.unscaled(rows), whitener.start(rows)
        graph = learn_graph(cleaner_of(shocks, unscaled), labels)
        moments = Moments.from_data(np.nan_to_num(tame(shocks)), assume_centered=True)
        neighbours = padded([np.flatnonzero(row).tolist() for row in graph.adjacency])
        coef, rss = fit_supports(moments, np.arange(p), neighbours)
        spread = moments.scale / np.sqrt(np.maximum((~np.isnan(shocks)).mean(axis=0), 1e-9))
        variances = np.array([spread**2, np.where(rss > _LEAST_RESIDUAL, rss, 0.0)])
        scale = np.where(variances > 0, variances, np.nan) ** -0.5
        baseline = cls(whitener, neighbours, np.ascontiguousarray(coef), scale, np.empty(0))
        found = pair_correlations(baseline.series(shocks))[0]
        baseline.correlation = found.clip(-_MOST_CORRELATION, _MOST_CORRELATION)
        return baseline, graph, shocks

    @property
    def regressions(self) -> Regressions:
        """What the filter needs to look for jumps in level."""
        return self.neighbours, self.coef, self.scale

    def series(self, shocks: Floats) -> Floats:
        """Return p innovations and p residuals a row, divided by the row's common volatility."""
        series = np.empty((len(shocks), VIEWS * shocks.shape[1]))
        _series(shocks, self.neighbours, self.coef, self.scale, series)
        return series

    def experts(self, alpha: float, horizon: int) -> Experts:
        """Return new experts, which share a false-alarm chance of `alpha` per `horizon` rows."""
        p = len(self.neighbours)
        first, second = np.triu_indices(p, 1)
        threshold = math.log(len(BETS) * len(self.correlation) * horizon) - math.log(alpha)
        first, second = np.concatenate([first, first + p]), np.concatenate([second, second + p])
        return Experts(first, second, self.correlation, threshold)

    def arrays(self) -> dict[str, np.ndarray]:
        """The state, by the names that it is saved under."""
        own = {f"baseline_{f.name}": getattr(self, f.name) for f in fields(self)[1:]}
        return own | {f"filter_{name}": value for name, value in vars(self.whitener).items()}

    @classmethod
    def shaped_like(cls, saved: Arrays, p: int) -> Self:
        """Return an empty baseline that the saved arrays fit into."""
        lags, neighbours = saved["filter_lags"], saved["baseline_neighbours"]
        if (lags < 1).any() or (neighbours >= p).any():
            raise InputError("a lag or a neighbour is out of range")
        whitener = Whitener(
            np.zeros(len(lags), np.int64),
            np.zeros((p, len(lags))),
            np.zeros(p),
            np.zeros((p, lags.max(initial=0))),
            np.zeros(p),
            np.zeros(p),
            np.zeros(p, bool),
            np.zeros(p, bool),
            np.full(p, np.nan),
            np.zeros((p, JUMP_FIELDS)),
            np.zeros(p),
            np.full(p, np.nan),
        )
        by_slot = (p, neighbours.shape[1])
        return cls(
            whitener,
            np.zeros(by_slot, np.int64),
            np.zeros(by_slot),
            np.zeros((VIEWS, p)),
            np.zeros(p * (p - 1)),
        )


def cleaner_of(shocks: Floats, unscaled: Floats) -> Floats:
    """Return the innovations to learn a graph from: with running sizes, or with fixed ones.

    A wrong size is noise, which between highly correlated columns makes false edges. It also
    loosens each column's tie to its closest partner, which tells the two apart.
    """
    if _closest_partners(shocks)[2].min() >= _TIGHT:
        return shocks
    running, fixed = (_closest_partners(tame(rows))[2] for rows in (shocks, unscaled))
    return unscaled if np.log(fixed / running).sum() < 0 else shocks


def _closest_partners(shocks: Floats) -> tuple[Ints, Floats, Floats]:
    """Regress each column on its closest other. Return that, the slope, and the share left."""
    values, seen = np.nan_to_num(shocks), (~np.isnan(shocks)).astype(np.float64)
    products, squares = values.T @ values, (values**2).T @ seen + _LEAST_RESIDUAL
    explained = products**2 / (squares * squares.T)
    np.fill_diagonal(explained, -1.0)
    own, partner = np.arange(len(products)), explained.argmax(axis=1)
    slope = products[own, partner] / squares[partner, own]
    return partner, slope, np.maximum(1 - explained[own, partner], _LEAST_RESIDUAL)


def tame(shocks: Floats) -> Floats:
    """Shrink the rows that are longer than the median one, so that heavy tails do not decide.

    A tightly tied column counts by its residual, whose tails would otherwise stay as they are.
    """
    partner, slope, left = _closest_partners(shocks)
    parts = np.where(left < _TIGHT, (shocks - slope * shocks[:, partner]) / np.sqrt(left), shocks)
    seen = (~np.isnan(parts)).sum(axis=1)
    size = np.sqrt(np.nansum(parts**2, axis=1) / np.maximum(seen, 1))
    typical = np.median(size[size > 0]) if size.any() else 1.0
    return np.asarray(shocks / np.maximum(1.0, size / typical)[:, None])


def learn_graph(shocks: Floats, labels: tuple[Label, ...]) -> Graph:
    """Return the edges and their weights, with no degree or threshold given."""
    from slice_miqp.methods.auto import AutoMethod

    rows = tame(shocks[~np.isnan(shocks).all(axis=1)])
    live = np.flatnonzero((~np.isnan(rows)).sum(axis=0) >= max(10, len(rows) / 4))
    empty = Graph(labels, np.empty((0, 2), np.int64), np.empty(0), len(rows), METHOD)
    if len(live) < 2:
        return empty
    method = AutoMethod.as_given(n_jobs=1)
    if (np.mean(rows == 0, axis=0) > 0.5).any():  # rare events need the tests that allow for them
        method = replace(method, transform="auto", skip=[x for x in method.skip if x != "latent"])
    found = method(Table(rows[:, live], tuple(live.tolist())))
    return replace(empty, pairs=live[found.pairs], weights=found.weights)


def pair_correlations(series: Floats) -> tuple[Floats, Floats]:
    """Return each pair's correlation about zero, view after view, and the rows that it rests on."""
    correlations, counts = [], []
    for view in np.hsplit(series, VIEWS):
        pairs = np.triu_indices(view.shape[1], 1)
        seen, values = (~np.isnan(view)).astype(np.float64), np.nan_to_num(view)
        squares = (values**2).T @ seen
        lengths = np.sqrt(squares * squares.T)[pairs]
        correlations.append((values.T @ values)[pairs] / np.where(lengths > 0, lengths, 1.0))
        counts.append((seen.T @ seen)[pairs])
    return np.concatenate(correlations), np.concatenate(counts)


@kernel()
def _series(shocks: Floats, neighbours: Ints, coef: Floats, scale: Floats, series: Floats) -> None:
    p = shocks.shape[1]
    for t in range(len(shocks)):
        row = series[t]
        for i in range(p):
            row[i] = shocks[t, i] * scale[0, i]
        squares, count = 0.0, 0
        for i in range(p):
            residual = row[i]
            for k in range(neighbours.shape[1]):
                if neighbours[i, k] < 0:
                    break
                residual -= coef[i, k] * row[neighbours[i, k]]
            row[p + i] = residual * scale[1, i]
            # Residuals are nearer to independent, so they measure the row's volatility better.
            value = row[i] if np.isnan(row[p + i]) else row[p + i]
            if not np.isnan(value):
                squares, count = squares + value * value, count + 1
        factor = math.sqrt(count / squares) if squares > 0 else 0.0
        for i in range(VIEWS * p):
            row[i] *= factor
