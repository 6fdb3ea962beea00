"""Unnamed subjects or batches whose rows lie scattered through the table, found by likeness."""

from dataclasses import dataclass

import numpy as np

from slice_miqp.core.table import Table
from slice_miqp.core.types import Bools, Floats, Ints
from slice_miqp.prepare.groups import group_means
from slice_miqp.prepare.runs import with_runs
from slice_miqp.prepare.scores import centre_and_spread

_FEWEST_GROUPS = 8  # fewer are a population's real kinds, or act as hidden causes
_FEWEST_COLUMNS, _MOST_ROWS = 12, 6000  # clustering takes the square of the rows
_PROBES = 48
_CLOSE = 0.85  # the distance to a row's nearest neighbour, over that among Gaussian rows
# A ratio of squared distances. Public tables that are merely not Gaussian stayed under 1.35.
_APART = 1.5
_NEARLY_ALL, _MANY = 0.9, 0.85  # of the rows that must be apart: in the table, and in a sample
_FEW_ROWS, _SOME_ROWS = 100, 600  # under the first, gaps open by chance and must be wider
_ROUNDS = 3


@dataclass(frozen=True)
class Clusters:
    """Each row's group, and where the groups lie among the table's columns."""

    codes: Ints
    centres: Floats
    scale: Floats

    def __call__(self, table: Table) -> tuple[Table, float]:
        """Put each new row in the nearest group."""
        middle = self.centres.mean(axis=0)  # an offset would swamp the differences of squares
        cells, centres = (table.values - middle) / self.scale, (self.centres - middle) / self.scale
        distance = ~np.isnan(cells) @ centres.T**2 - 2 * np.nan_to_num(cells) @ centres.T
        return with_runs(table, distance.argmin(axis=1)), 0.0


def find_clusters(values: Floats, scores: Floats, fine: Bools) -> Clusters | None:
    """Group the rows, if they fall into many groups with clear space between them."""
    n, p = scores.shape
    if not (
        _FEWEST_COLUMNS <= p < n <= _MOST_ROWS and n > 4 * _FEWEST_GROUPS and fine.mean() > 0.5
    ):
        return None
    if not _has_close_neighbours(scores) or _is_unbroken(scores):
        return None
    codes, share_apart = _group(scores)
    if share_apart <= _NEARLY_ALL:
        return None
    centres = group_means(values, codes)
    return Clusters(codes, centres, centre_and_spread(values - centres[codes])[1])


def _is_unbroken(scores: Floats) -> bool:
    """Say whether samples of a long table show that its rows are close without being in groups.

    Groups that give a few rows close neighbours are large, so they would show in some more rows.
    """
    if len(scores) < 2 * _SOME_ROWS:
        return False
    some = scores[np.random.default_rng(0).choice(len(scores), _SOME_ROWS, replace=False)]
    return _has_close_neighbours(some[:_FEW_ROWS]) and _group(some)[1] < _MANY


def _group(scores: Floats) -> tuple[Ints, float]:
    """Return each row's group, and the share of the rows that are clearly in theirs."""
    codes, p = _cut(rows := scores), scores.shape[1]
    for _ in range(_ROUNDS - 1):  # distances are clearer in the units of the spread within groups
        within = scores - group_means(scores, codes)[codes]
        spread = within.T @ within + p / 2 * (within.var() + 1e-9) * np.eye(p)
        codes = _cut(rows := scores @ np.linalg.cholesky(np.linalg.inv(spread)))
    return codes, _share_apart(rows, codes)


def _has_close_neighbours(scores: Floats) -> bool:
    """Say whether rows have closer neighbours than mixtures of all rows, which are Gaussian."""
    rows = _directions(scores.astype(np.float32))
    probes = np.arange(0, len(rows), -(-len(rows) // _PROBES))
    real = rows[probes] @ rows.T
    real[np.arange(len(probes)), probes] = -1.0
    weights = np.random.default_rng(0).standard_normal(real.shape, np.float32)
    mixed = _directions(weights @ rows) @ rows.T
    return bool(np.median(1 - real.max(axis=1)) < _CLOSE * np.median(1 - mixed.max(axis=1)))


def _directions(rows: np.ndarray) -> np.ndarray:
    return np.asarray(rows / np.sqrt(np.vecdot(rows, rows)).clip(1e-9)[:, None])


def _cut(rows: Floats) -> Ints:
    """Cut Ward's tree where it describes the rows most briefly."""
    from scipy.cluster.hierarchy import fcluster, ward  # few tables come this far
    from scipy.spatial.distance import squareform

    lengths, ones = np.vecdot(rows, rows)[:, None], np.ones((len(rows), 1))
    left, right = np.hstack([rows, lengths, ones]), np.hstack([-2 * rows, ones, lengths])
    squares = squareform(left @ right.T, checks=False)
    tree = ward(np.sqrt(np.abs(squares, out=squares), out=squares))
    (n, p), costs = rows.shape, tree[:, 2] ** 2 / 2
    costs += 1e-9 * costs.mean()  # rows may be equal
    counts = np.arange(_FEWEST_GROUPS, n // 2 + 1)
    within = costs.cumsum()[n - 1 - counts] / (n - counts)
    levels = counts * np.log1p(n / counts * (costs.mean() / within - 1))
    count = counts[np.argmin(p * (n * np.log(within) + levels) + 2 * n * np.log(counts))]
    return np.asarray(fcluster(tree, count, "maxclust"), np.int64) - 1


def _share_apart(rows: Floats, codes: Ints) -> float:
    """Return the share of rows that are much closer to the rest of their group than to another."""
    sizes, centres = np.bincount(codes), group_means(rows, codes)
    own = np.arange(len(rows)), codes
    squares = np.vecdot(rows, rows)[:, None] - 2 * rows @ centres.T + np.vecdot(centres, centres)
    # A mean of few rows is itself off the centre, and a row draws its own group's towards it.
    near = squares[own] * sizes[codes] / (sizes[codes] - 1).clip(1)
    squares[own] = np.inf
    far = (squares / (1 + 1 / sizes)).min(axis=1)
    is_copy = near < 1e-9 * far  # or is alone
    apart = _APART * max(_FEW_ROWS / len(rows), 1) ** 2
    return float(np.mean((far > apart * near) & ~is_copy))
