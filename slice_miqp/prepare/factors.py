"""Hidden causes: the covariance is that of a sparse graph plus L L', with a column of L for each.

Given the graph, L comes from the leading generalised eigenvectors of the data against the graph's
model. Given L, the graph is learned from what it leaves. `evidence` alternates the two.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from slice_miqp.core.columns import Kind
from slice_miqp.core.errors import InputError
from slice_miqp.core.moments import Moments
from slice_miqp.core.products import Products
from slice_miqp.core.types import Floats, Ints
from slice_miqp.gaussian.structure import neighbour_sets, padded
from slice_miqp.prepare.counts import LARGEST_RATING, has_depth, whole_numbers
from slice_miqp.prepare.prepared import Prepared, is_auto

# With fewer columns a cause would absorb the very network that the user came for.
FEWEST_COLUMNS = 40
_COLUMNS_A_CAUSE, _ROWS_A_CAUSE, _MOST_CAUSES = 8, 8, 30
_HINT = 2.3  # sparse graphs give 1 to 2, and causes that the BIC accepts give 3 or more
_LARGE = 4.0  # times the largest eigenvalue of noise
_CLEAR_GAP = 2.0  # between the variances of two components
_PROBED = 200  # nodes, at most, in the quick check for causes
_SPARE_DIRECTIONS = 3  # speed up the iteration, and show what the next causes would gain


class Causes(NamedTuple):
    """The leading directions in which the data vary more than a model, on the correlation scale.

    Attributes
    ----------
    number : how many of them are taken as causes.
    ratios : the data's variance over the model's along each, falling.
    weights : array of shape (p, directions); the columns' weights in a score for each.
    covariances : the columns' covariances with those scores.
    """

    number: int
    ratios: Floats
    weights: Floats
    covariances: Floats

    @property
    def loadings(self) -> Floats:
        """L, with a column for each cause."""
        ratios = self.ratios[: self.number].clip(1)
        return self.covariances[:, : self.number] * (np.sqrt(ratios - 1) / ratios)

    @property
    def gains(self) -> Floats:
        """What a cause in each direction adds to twice the log-likelihood of a row."""
        ratios = self.ratios.clip(1)
        return ratios - 1 - np.log(ratios)


def allow_factors(prepared: Prepared) -> Prepared:
    """Decide from the kind of table how many hidden causes it may have."""
    asked, p, n = prepared.options.factors, len(prepared.labels), len(prepared.positions)
    if not is_auto(asked):
        if asked > (most := max(min(p - 1, n - 3), 0) // 2):
            raise InputError(f"factors={asked} is too many for {n} rows of {p} columns: {most} fit")
        return prepared.changed(None, most_factors=asked)
    most = min(p // _COLUMNS_A_CAUSE, n // _ROWS_A_CAUSE, _MOST_CAUSES)
    if prepared.count_reliability is not None:
        most = most if p >= FEWEST_COLUMNS else min(most, int(has_depth(prepared)))
    elif p < FEWEST_COLUMNS or (prepared.has_rows and _is_questionnaire(prepared)):
        return prepared
    return prepared.changed(None, most_factors=most)


def _is_questionnaire(prepared: Prepared) -> bool:
    """Say whether most columns are ratings: a few levels, or whole numbers on a slider."""
    rated = whole_numbers(prepared) & (np.fmax.reduce(prepared.table.values) <= LARGEST_RATING)
    if prepared.coarse.any():
        rated |= [kind is not Kind.NUMBER for kind in prepared.table.kinds]
    return bool(rated.mean() > 0.5)


def seeks_causes(prepared: Prepared, moments: Moments, pairs: Ints) -> bool:
    """Say whether causes are worth fitting, from a graph without them.

    Where a sparse graph is the whole story, its neighbours leave a node nothing to learn from a
    principal component of the other columns: the mean squared z is near 1.
    """
    if not prepared.most_factors:
        return False
    if not is_auto(prepared.options.factors) or prepared.count_reliability is not None:
        return True
    correlation, nodes = moments.correlation, np.arange(0, moments.p, -(-moments.p // _PROBED))
    around = neighbour_sets(moments.p, pairs)
    members = padded([sorted(around[i]) for i in nodes.tolist()])
    real = members >= 0
    gram = moments.blocks(members) * (real[:, :, None] & real[:, None])
    gram += np.eye(members.shape[1]) * np.where(real, 1e-9, 1.0)[:, None]
    _, variances, weights, covariances = find_causes(moments, None, 0, None, 4)
    own = correlation[nodes[:, None], members][:, :, None]
    given = np.concatenate([own, covariances[members]], axis=2) * real[:, :, None]
    explained = given.mT @ np.linalg.solve(gram, given)
    rss, weights = (1 - explained[:, 0, :1]).clip(1e-9), weights[nodes]
    shared = covariances[nodes] - explained[:, 0, 1:]
    left = variances - explained.diagonal(axis1=1, axis2=2)[:, 1:]
    # The node's own part is taken out of the component.
    left, shared = left - 2 * weights * shared + weights**2 * rss, shared - weights * rss
    hint = moments.n * (shared**2 / (rss * left.clip(1e-9))).clip(0, 1).mean(axis=0).max()
    # With few rows, neighbours that fit by chance can hide a cause; its size still shows it.
    by_chance = (1 + np.sqrt(moments.p / moments.n)) ** 2
    return bool(hint > _HINT or (moments.p > moments.n and variances[0] > _LARGE * by_chance))


def sure_causes(moments: Moments, most: int) -> int:
    """Count the principal components that pay their cost in the BIC, beside unrelated columns.

    Where all do, the count ends at the last clear gap: components of like size are mixed by
    chance, so a cut between them would take out something else in every sample.
    """
    n, p = moments.n, int(np.sum(~moments.constant))
    variances = np.linalg.eigvalsh(moments.root.T @ moments.root)[::-1][: most + 1]
    ratios = (variances * p / (p - variances.cumsum()).clip(1e-9)).clip(1)[:-1]
    sure = (n * (ratios - 1 - np.log(ratios)) > p * np.log(n)).cumprod() > 0
    clear = np.flatnonzero(sure & (variances[:-1] > _CLEAR_GAP * variances[1:]))
    return int(clear[-1] + 1 if len(clear) and sure.all() else sure.sum())


def find_causes(
    moments: Moments, precision: Any, count: int, start: Causes | None, steps: int
) -> Causes:
    """Solve S K v = r v for the largest r by subspace iteration; K is the precision, or I."""
    correlation = moments.correlation
    used = np.flatnonzero(~moments.constant if precision is None else precision.diagonal() > 0)
    width = min(count + _SPARE_DIRECTIONS, len(used))
    basis = np.empty((len(correlation), 0)) if start is None else start.covariances[:, :width]
    if (lacking := width - basis.shape[1]) > 0:
        # Columns are picked by their values alone, so that their order and signs do not matter.
        picks = used[np.argsort(-moments.closeness[used], kind="stable")]
        picks = picks[np.linspace(0, len(picks) - 1, width).astype(int)][-lacking:]
        basis = np.hstack([basis, moments.root @ moments.root[picks].T])
    for _ in range(steps):
        weights = basis if precision is None else precision @ basis
        sizes, turn = np.linalg.eigh(basis.T @ weights)
        real = sizes > 1e-13 * sizes[-1]
        weights = weights @ (turn[:, real] / np.sqrt(sizes[real]))
        covariances = correlation @ weights
        ratios, turn = np.linalg.eigh(weights.T @ covariances)
        ratios, weights, covariances = (
            ratios[::-1],
            weights @ turn[:, ::-1],
            covariances @ turn[:, ::-1],
        )
        basis = covariances / np.maximum(ratios, 1e-12)
    return Causes(min(count, len(ratios)), ratios, weights, covariances)


def without_causes(moments: Moments, causes: Causes) -> Moments:
    """Return the moments of the columns' own parts, whose covariance is S - L L'."""
    ratios = causes.ratios[: causes.number].clip(1)
    scores = causes.weights[:, : causes.number].T @ moments.root
    shrink = causes.covariances[:, : causes.number] * ((1 - ratios**-0.5) / ratios)
    loadings, root = causes.loadings, moments.root - shrink @ scores
    return _with_covariance(moments, root, -loadings, loadings)


def opened(moments: Moments, precision: Any, parts: Floats) -> Moments:
    """Undo a constant sum: return the expected moments before a common number was subtracted.

    `parts` is that number's weight in each standardised column. Its value in a row is unknown, so
    the model, whose precision is given, says what it probably was (the E-step of EM).
    """
    pull = precision @ parts
    pull, variance = pull / (pull @ parts), 1 / (pull @ parts)
    root = moments.root - np.outer(parts, pull @ moments.root)
    with_sum = moments.correlation @ pull
    shift = (pull @ with_sum + variance) / 2 * parts - with_sum
    root = np.column_stack([root, parts * np.sqrt(variance)])
    both = np.column_stack([parts, shift])
    return _with_covariance(moments, root, both, both[:, ::-1])


def _with_covariance(moments: Moments, root: Floats, left: Floats, right: Floats) -> Moments:
    """Add left @ right.T to the correlations, which then have this root, and rescale both."""
    spread = np.sqrt((1 + np.vecdot(left, right)).clip(1e-12))
    root /= spread[:, None]
    correlation: Any = Products(root)
    if moments.holds_matrix:
        correlation = moments.correlation + left @ right.T
        correlation /= spread
        correlation /= spread[:, None]
        np.fill_diagonal(correlation, 1.0)
    return replace(moments, scale=moments.scale * spread, correlation=correlation, root=root)
