"""The summary of a table that every solver works from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from slice_miqp.core.checks import check_integer, check_memory, check_weights, name_some
from slice_miqp.core.codes import refuse_codes
from slice_miqp.core.errors import InputError
from slice_miqp.core.notes import Note
from slice_miqp.core.products import Products, is_wide
from slice_miqp.core.table import Table, as_observations, as_table, check_labels, find_label
from slice_miqp.core.tolerances import RANK_TOLERANCE, WELL_CONDITIONED
from slice_miqp.core.types import Bools, Floats, Ints, Label

_EPSILON = float(np.finfo(np.float64).eps)
_COVARIANCE_SLACK = 1e-8  # the asymmetry or negative eigenvalue that rounding can explain
_EIGENVALUE_ROUNDING = 1e-12  # of the largest one; a singular matrix is not an indefinite one


class IndefiniteError(InputError):
    """A covariance matrix has a negative eigenvalue."""


@dataclass(frozen=True, eq=False, repr=False)
class Moments:
    """Means, scales and correlations of p columns over n rows.

    Build one with `from_data`, `from_chunks` or `from_covariance`.

    Attributes
    ----------
    labels : the columns' names, or their positions.
    n : the number of rows.
    mean, scale : arrays of shape (p,). `scale` is the standard deviation (divisor n), and 0 for
        a constant column.
    correlation : array of shape (p, p). A constant column is uncorrelated with every other.
    root : array of shape (p, min(n, p)) or narrower, with ``root @ root.T == correlation`` on
        the columns that vary. Least squares on it is as accurate as on the rows themselves.
    assume_centered : whether the mean was taken to be zero.
    from_rows : whether `root` comes from the rows, and so holds digits that a matrix has lost.
    """

    labels: tuple[Label, ...]
    n: int
    mean: Floats
    scale: Floats
    correlation: Floats
    root: Floats
    assume_centered: bool = False
    from_rows: bool = False

    @classmethod
    def from_data(
        cls,
        data: Any,
        assume_centered: bool = False,
        sample_weight: Any = None,
        *,
        root_only: bool = False,
    ) -> Self:
        """Summarise a 2-D array or data frame with one row for each observation.

        Only the ratios of `sample_weight` matter, and `n` counts the rows whose weight is not 0.
        With `root_only`, the correlations of a wide table are worked out as they are asked for.
        """
        table = as_table(data, numbers_only=True)
        values, labels, weights = table.values, table.labels, None
        if sample_weight is not None:
            weights = check_weights(sample_weight, len(values))
            values, weights = values[weights > 0], weights[weights > 0]
        n, p = values.shape
        root_only = root_only and is_wide(n, p)
        _check_shape(n, p, n * p, root_only)
        columns = np.array(values.T, order="C")
        low, high = columns.min(axis=1), columns.max(axis=1)
        unit = _unit(low, high)
        columns /= unit[:, None]
        mean = np.zeros(p)
        for _ in range(0 if assume_centered else 2):  # the second pass mends the first's rounding
            shift = columns.mean(axis=1) if weights is None else columns @ weights / weights.sum()
            columns -= shift[:, None]
            mean += shift
        if weights is not None:
            columns *= np.sqrt(weights / weights.mean())
        columns[_is_constant(low, high, assume_centered)] = 0.0
        length, correlation, root = _summarise(columns, root_only)
        scale = length / np.sqrt(n) * unit
        return cls(labels, n, mean * unit, scale, correlation, root, assume_centered, True)

    @classmethod
    def from_chunks(cls, chunks: Iterable[Any], assume_centered: bool = False) -> Self:
        """Summarise a table that arrives as blocks of rows, holding one block at a time."""
        n = 0
        for chunk in chunks:
            table = as_table(chunk, first_row=n, numbers_only=True)
            values, names = table.values, table.labels
            if len(values) == 0:
                continue
            if n == 0:
                labels, p = names, len(names)
                _check_shape(2, p, held=2 * values.size)
                origin = np.zeros(p) if assume_centered else values.mean(axis=0)
                triangle, low, high = np.empty((0, p + 1)), values[0], values[0]
            elif names != labels:
                raise InputError(f"the columns change at row {n}: got {name_some(names)}")
            # A leading column of ones makes the QR factorisation do the centring.
            block = np.column_stack(
                [np.full(len(values), float(not assume_centered)), values - origin]
            )
            triangle = qr_triangle(np.vstack([triangle, block]))
            low, high = np.minimum(low, values.min(axis=0)), np.maximum(high, values.max(axis=0))
            n += len(values)
        _check_shape(n, 1)
        mean = origin if assume_centered else origin + triangle[0, 1:] / triangle[0, 0]
        columns = np.array(triangle[0 if assume_centered else 1 :, 1:].T, order="C")
        columns[_is_constant(low, high, assume_centered)] = 0.0
        unit = _unit(low, high)
        length, correlation, root = _summarise(columns / unit[:, None])
        scale = length / np.sqrt(n) * unit
        return cls(labels, n, mean, scale, correlation, root, assume_centered, True)

    @classmethod
    def from_covariance(
        cls,
        cov: Any,
        n: int,
        labels: Sequence[Label] | None = None,
        mean: Any = None,
    ) -> Self:
        """Take a covariance or correlation matrix (array or labelled frame) of n rows."""
        n = check_integer("n", n, least=2)
        table = as_table(cov, numbers_only=True)
        values, names = table.values, table.labels
        p = values.shape[1]
        if len(values) != p:
            raise InputError(f"a covariance matrix must be square; got {len(values)} x {p}")
        _check_shape(n, p, held=2 * p * p)
        if hasattr(cov, "loc") and set(cov.index) == set(names):
            values = values[cov.index.get_indexer(names)]
        names = names if labels is None else check_labels(labels, p)
        centre = np.zeros(p) if mean is None else np.array(mean, dtype=np.float64)
        if centre.shape != (p,) or not np.isfinite(centre).all():
            raise InputError(f"mean must hold {p} finite numbers")
        scale, correlation = _standardise_covariance(values, names)
        root = _cholesky_root(correlation)
        if root is None:
            root = _spectral_root(correlation)
            root[scale == 0] = 0.0
            _, correlation, root = _summarise(root)
        root[scale == 0] = 0.0
        return cls(names, n, centre, scale, correlation, root)

    @property
    def p(self) -> int:
        """The number of columns."""
        return len(self.labels)

    @property
    def covariance(self) -> Floats:
        """The covariance matrix in the data's units, built anew on each use."""
        return self.correlation * self.scale * self.scale[:, None]

    @property
    def constant(self) -> Bools:
        """Which columns never vary."""
        return self.scale == 0

    @cached_property
    def duplicates(self) -> dict[int, int]:
        """Map each column that is a rescaled copy of an earlier one to the first such column."""
        # Copies have the same length along any direction, so they are neighbours in its order.
        direction = np.cos(np.arange(self.root.shape[1]) ** 2) / np.sqrt(self.root.shape[1] or 1)
        (varying,) = self.scale.nonzero()
        lengths = np.abs(self.root @ direction)[varying]
        ordered = np.sort(lengths)
        close = ordered[1:] - ordered[:-1] <= 2 * RANK_TOLERANCE
        originals: dict[int, int] = {}
        if not close.any():
            return originals
        for alike in np.split(varying[lengths.argsort()], np.flatnonzero(~close) + 1):
            while len(alike) > 1:
                first, alike = int(alike.min()), alike[alike != alike.min()]
                rows = self.root[alike] * np.sign(self.root[alike] @ self.root[first])[:, None]
                same = np.linalg.norm(rows - self.root[first], axis=1) <= RANK_TOLERANCE
                originals |= dict.fromkeys(alike[same].tolist(), first)
                alike = alike[~same]
        return dict(sorted(originals.items()))

    @cached_property
    def closeness(self) -> Floats:
        """Each column's sum of squared correlations, rounded so that its order does not matter."""
        if self.holds_matrix:
            return np.asarray(np.vecdot(self.correlation, self.correlation).round(9))
        return np.asarray(np.vecdot(self.root @ (self.root.T @ self.root), self.root).round(7))

    @property
    def notes(self) -> tuple[Note, ...]:
        """What is unusual about the columns."""
        notes = []
        if names := [self.labels[j] for j in np.flatnonzero(self.constant)]:
            text = f"Constant columns are left unconnected: {name_some(names)}."
            notes.append(Note(text, "constant", names))
        if pairs := [(self.labels[a], self.labels[b]) for b, a in self.duplicates.items()]:
            text = (
                f"Duplicate columns, equal up to units: {name_some(pairs)}. Each explains its "
                "twin exactly, which hides its other links; keep one of each to see them."
            )
            notes.append(Note(text, "duplicates", pairs=pairs))
        return tuple(notes)

    @property
    def holds_matrix(self) -> bool:
        """Whether the correlations are held whole."""
        return isinstance(self.correlation, np.ndarray)

    def blocks(self, members: Ints) -> Floats:
        """Return the correlation matrix of each row of column positions."""
        if not self.holds_matrix:
            return Products(self.root).blocks(members)
        return self.correlation[members[:, :, None], members[:, None, :]]

    def select(self, columns: Ints) -> Self:
        """Return the moments of the columns at these positions."""
        root = self.root[columns]
        among: Any = Products(root)
        return replace(
            self,
            labels=tuple(self.labels[j] for j in columns.tolist()),
            mean=self.mean[columns],
            scale=self.scale[columns],
            correlation=self.correlation[np.ix_(columns, columns)] if self.holds_matrix else among,
            root=root,
        )

    def with_ridge(self, target: int, ridge: float) -> Self:
        """Return moments whose RSS/TSS for `target` adds `ridge` times the squared coefficients.

        Each other column gains a row of its own, so its scale grows by ``sqrt(1 + ridge)``.
        """
        own = np.where(self.constant, 0.0, ridge)
        own[target] = 0.0
        length = np.sqrt(1 + own)
        correlation = self.correlation / length / length[:, None]
        np.fill_diagonal(correlation, 1.0)
        if (root := _cholesky_root(correlation)) is None:
            rows = np.vstack([self.root.T, np.diag(np.sqrt(own))]) / length
            root = np.ascontiguousarray(qr_triangle(rows).T)
        root[self.constant] = 0.0
        return replace(self, scale=self.scale * length, correlation=correlation, root=root)

    def index(self, label: Label, role: str = "node") -> int:
        """Return the position of a column; `role` names the parameter in the error."""
        return find_label(self.labels, label, role)

    def __repr__(self) -> str:
        return f"Moments(n={self.n}, p={self.p})"


def as_moments(data: Any, assume_centered: bool = False) -> Moments:
    """Return `data` if it is `Moments` already, and otherwise summarise its rows."""
    if not isinstance(data, Moments):
        table = as_observations(data, numbers_only=True)
        refuse_codes(table.values, table.labels)
        return Moments.from_data(table, assume_centered)
    if data.assume_centered or not assume_centered:
        return data
    # About zero, the second moments are the covariance plus the square of the mean.
    rows = np.vstack([data.root.T * data.scale, data.mean])
    about_zero = Moments.from_data(Table(rows, data.labels), assume_centered=True)
    return replace(about_zero, n=data.n, scale=about_zero.scale * np.sqrt(len(rows)))


def repair_correlation(correlation: Floats, floor: float) -> tuple[Floats, float]:
    """Make an indefinite correlation matrix, or a stack, valid by raising eigenvalues to `floor`.

    Also returns the most negative eigenvalue, or 0 where nothing needed repair. A constant column
    has 0 on the diagonal, and keeps it.
    """
    values, vectors = np.linalg.eigh(correlation)
    if (values[..., 0] >= -_EIGENVALUE_ROUNDING * values[..., -1]).all():
        return correlation, 0.0
    root = vectors * np.sqrt(values.clip(floor))[..., None, :]
    root *= (np.linalg.diagonal(correlation) / np.linalg.norm(root, axis=-1))[..., None]
    return root @ root.mT, float(values.min())


def qr_triangle(matrix: Floats) -> Floats:
    """Return the R of a QR factorisation."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _check_shape(n: int, p: int, held: int = 0, root_only: bool = False) -> None:
    if n < 2:
        raise InputError(f"at least 2 rows are needed; got n_samples={n}")
    check_memory(
        8 * (held + p * p * (not root_only) + 2 * p * min(n, p)), f"a table of {p} columns"
    )


def _unit(low: Floats, high: Floats) -> Floats:
    """Return powers of two, which rescale exactly and keep the squares of any data in range."""
    return np.ldexp(1.0, np.frexp(np.maximum(high, -low))[1].clip(-1000, 1000))


def _is_constant(low: Floats, high: Floats, assume_centered: bool) -> Bools:
    size = np.maximum(high, -low)
    return size == 0 if assume_centered else high / 2 - low / 2 <= _EPSILON * size


def _summarise(columns: Floats, root_only: bool = False) -> tuple[Floats, Any, Floats]:
    """Scale each row of `columns` to unit length in place; return lengths, correlations, root."""
    length = np.sqrt(np.vecdot(columns, columns))
    columns /= np.where(length > 0, length, 1.0)[:, None]
    if root_only:
        return length, Products(columns), columns
    correlation = columns @ columns.T
    np.fill_diagonal(correlation, 1.0)
    if columns.shape[1] <= len(columns):
        return length, correlation, columns
    root = _cholesky_root(correlation)
    if root is None:
        root = np.ascontiguousarray(qr_triangle(columns.T).T)
    root[length == 0] = 0.0
    return length, correlation, root


def _cholesky_root(correlation: Floats) -> Floats | None:
    """Return the Cholesky factor, or None where it would lose digits."""
    shifted = correlation.copy()
    np.fill_diagonal(shifted, 1.0 - WELL_CONDITIONED)
    try:
        np.linalg.cholesky(shifted)
    except np.linalg.LinAlgError:
        return None
    return np.linalg.cholesky(correlation).astype(np.float64, copy=False)


def _spectral_root(correlation: Floats) -> Floats:
    values, vectors = np.linalg.eigh(correlation)
    if values[0] < -_COVARIANCE_SLACK * values[-1]:
        raise IndefiniteError(
            "the covariance matrix is not positive semidefinite, so no data can have produced "
            f"it: scaled to correlations, its smallest eigenvalue is {values[0]:.3g}. "
            "Rounded entries and pairwise deletion can cause this; pass the rows instead"
        )
    kept = values > max(len(values) * _EPSILON * values[-1], -2 * values[0])
    return np.ascontiguousarray(vectors[:, kept] * np.sqrt(values[kept]))


def _standardise_covariance(cov: Floats, labels: Sequence[Label]) -> tuple[Floats, Floats]:
    variance = cov.diagonal()
    impossible = (variance < 0) | ((variance == 0) & cov.any(axis=0))
    if impossible.any():
        j = int(impossible.argmax())
        raise InputError(
            f"the covariance matrix is not positive semidefinite: column {labels[j]!r} has "
            f"variance {variance[j]:g}" + (" but covaries with others" if variance[j] == 0 else "")
        )
    scale = np.sqrt(variance)
    divisor = np.where(scale > 0, scale, 1.0)
    correlation = cov / divisor / divisor[:, None]
    skew = np.abs(correlation - correlation.T)
    if skew.max() > _COVARIANCE_SLACK:
        i, j = divmod(int(skew.argmax()), len(cov))
        raise InputError(
            f"the covariance matrix is not symmetric: ({labels[i]!r}, {labels[j]!r}) is "
            f"{cov[i, j]:g} but ({labels[j]!r}, {labels[i]!r}) is {cov[j, i]:g}"
        )
    correlation = np.ascontiguousarray((correlation + correlation.T) / 2)
    np.fill_diagonal(correlation, 1.0)
    return scale, correlation
