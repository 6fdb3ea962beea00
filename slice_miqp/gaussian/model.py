"""The Gaussian that a graph stands for: its matrices, its density, and draws from it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from slice_miqp.core.checks import check_integer, check_memory
from slice_miqp.core.errors import InputError
from slice_miqp.core.graph import Graph
from slice_miqp.core.moments import Moments
from slice_miqp.core.notes import find_note
from slice_miqp.core.table import Table, as_table
from slice_miqp.core.types import Bools, Floats, Ints

NO_PRECISION = "no_precision"  # the kind of the note that says why a fit has no precision matrix
_DENSE_NODES = 500  # up to here, dense algebra takes less time than importing SciPy
_SPARSE_FILL = 0.01  # of p^2; with a fuller factor, dense algebra inverts faster than sparse solves
_SOLVED_AT_ONCE = 32  # columns, which stay in the cache
_NOT_DEFINITE = (
    "no Gaussian model has these edges: its precision matrix is not positive definite; "
    "use weaker edges or a lower degree"
)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """The Gaussian with the partial correlations of `graph`, and a `mean` that defaults to zero.

    The graph's `precision_diagonal` sets the units; without one, that diagonal is 1. A learned
    graph serves too, which gives data "like mine" with a known answer. A column whose precision
    is 0 stays at its mean, and is no part of the density. The graph's hidden causes are standard
    normal and independent, and add L L' to the covariance.
    """

    graph: Graph
    mean: Any = 0.0

    def __post_init__(self) -> None:
        try:
            mean = np.full(self.p, self.mean, np.float64)
        except (TypeError, ValueError):
            raise InputError(f"mean must be one number, or {self.p} of them") from None
        if not np.isfinite(mean).all():
            raise InputError("mean must be finite")
        object.__setattr__(self, "mean", mean)
        _ = self._factor  # refuses a graph that no Gaussian has

    @classmethod
    def from_precision(cls, precision: Any, mean: Any = 0.0) -> Self:
        """Take a symmetric positive definite matrix, as an array or a labelled frame."""
        table = as_table(precision, numbers_only=True)
        values, labels = table.values, table.labels
        if values.shape[0] != values.shape[1]:
            raise InputError(f"a precision matrix must be square; got shape {values.shape}")
        diagonal = values.diagonal().copy()
        if (diagonal <= 0).any():
            raise InputError(f"the precision of {labels[diagonal.argmin()]!r} is not positive")
        first, second = np.nonzero(values)
        unit = np.sqrt(diagonal[first]) * np.sqrt(diagonal[second])
        weights = -values[first, second] / unit
        if not np.allclose(weights, -values[second, first] / unit, rtol=1e-6, atol=1e-12):
            raise InputError("the precision matrix is not symmetric")
        upper = first < second
        pairs = np.column_stack([first[upper], second[upper]])
        return cls(Graph(labels, pairs, weights[upper], precision_diagonal=diagonal), mean)

    @property
    def p(self) -> int:
        """The number of variables."""
        return len(self.graph.labels)

    @property
    def d(self) -> int:
        """The largest degree."""
        return int(self.graph.degree.max())

    @property
    def kappa(self) -> float:
        """The weakest edge's absolute partial correlation; 0 where there is no edge."""
        return float(np.abs(self.graph.weights).min()) if len(self.graph.weights) else 0.0

    @property
    def precision(self) -> Floats:
        """The precision matrix, dense."""
        if self.graph.precision_diagonal is None:
            return self._dense_unit_precision()
        matrix, hidden = precision_matrix(self.graph), self._hidden * self._root[:, None]
        return matrix - hidden @ hidden.T if hidden.size else matrix

    @property
    def covariance(self) -> Floats:
        """The covariance matrix, dense."""
        from scipy import linalg

        check_memory(16 * self.p**2, f"a dense covariance matrix of {self.p} columns")
        factor = linalg.cholesky(self._dense_unit_precision().T, overwrite_a=True)
        upper, _ = linalg.lapack.dpotri(factor, overwrite_c=True)
        upper /= self._divisor
        upper /= self._divisor[:, None]
        matrix = upper + upper.T
        np.fill_diagonal(matrix, upper.diagonal())
        loadings = self.graph.loadings
        return np.asarray(matrix + loadings @ loadings.T if loadings.size else matrix)

    @property
    def variances(self) -> Floats:
        """The covariance's diagonal. A large, sparse model needs no dense matrix for it."""
        if self.p <= _DENSE_NODES or self._factor.nnz > _SPARSE_FILL * self.p**2:
            return self.covariance.diagonal()
        starts = range(0, self.p, _SOLVED_AT_ONCE)
        columns = ((k, np.eye(self.p, min(_SOLVED_AT_ONCE, self.p - k), -k)) for k in starts)
        unit = np.concatenate([self._factor.solve(x).diagonal(-k).copy() for k, x in columns])
        return np.asarray(unit / self._divisor**2 + (self.graph.loadings**2).sum(axis=1))

    @cached_property
    def condition_number(self) -> float:
        """The largest eigenvalue over the smallest; to about four digits above 500 variables."""
        if self.p <= _DENSE_NODES or self._hidden.size:
            values = np.linalg.eigvalsh(self.precision)
            return float(values[-1] / values[0])
        from scipy.sparse.linalg import LinearOperator, eigsh

        root, matrix = self._root, self._sparse_unit_precision
        start = np.random.default_rng(0).standard_normal(self.p)

        def largest(product: Any) -> float:
            operator = LinearOperator(matrix.shape, product, dtype=np.float64)
            return float(eigsh(operator, 1, v0=start, tol=1e-4, return_eigenvectors=False)[0])

        return largest(lambda x: root * (matrix @ (root * x))) * largest(
            lambda x: self._factor.solve(x / root) / root
        )

    def log_density(self, rows: Floats) -> Floats:
        """Return the log density of each row of an array, over its cells that are not NaN."""
        missing, standard = self._standardise(rows)
        pulled = self._pull(standard)
        twice = self._unit_log_determinant - np.vecdot(standard, pulled)
        for row, gaps, block in self._gap_blocks(missing):  # integrate the missing cells out
            twice[row] += pulled[row, gaps] @ np.linalg.solve(block, pulled[row, gaps])
            twice[row] -= np.linalg.slogdet(block)[1]
        heights = self._root / np.sqrt(2 * np.pi)
        log_heights = np.log(heights, np.zeros(self.p), where=heights > 0)
        return np.asarray(twice / 2 + ~missing @ log_heights)

    def mean_log_density(self, moments: Moments) -> float:
        """Return the mean log density of the rows that `moments` summarises."""
        spread, unit = moments.scale * self._root, self._sparse_unit_precision.tocoo()
        covariance = moments.correlation[unit.row, unit.col] * spread[unit.row] * spread[unit.col]
        hidden = self._hidden * spread[:, None]
        trace = unit.data @ covariance - np.vdot(hidden, moments.correlation @ hidden)
        return float(self.log_density(moments.mean[None])[0] - trace / 2)

    def fill_gaps(self, rows: Floats, random_state: Any = None) -> Floats:
        """Return an array of rows with each NaN drawn given the other cells of its row."""
        rng = as_generator(random_state)
        missing, standard = self._standardise(rows)
        pulled = self._pull(standard)
        for row, gaps, block in self._gap_blocks(missing):
            noise = np.linalg.cholesky(block) @ rng.standard_normal(len(gaps))
            standard[row, gaps] = np.linalg.solve(block, noise - pulled[row, gaps])
        return np.where(missing, standard / self._divisor + self.mean, rows)

    def sample(self, n: int, random_state: Any = None) -> Floats:
        """Draw an array of n rows. `random_state` is a seed or a NumPy generator."""
        n = check_integer("n", n)
        check_memory(32 * n * self.p, f"a sample of {n} rows and {self.p} columns")
        rng, loadings = as_generator(random_state), self.graph.loadings
        rows = self._correlate(rng.standard_normal((n, self.p)).T).T
        if loadings.size:
            rows += rng.standard_normal((n, loadings.shape[1])) @ loadings.T
        rows += self.mean
        return rows

    def sample_moments(self, n: int, random_state: Any = None) -> Moments:
        """Draw the `Moments` of n rows, in a time that stops growing once n passes p."""
        n, p, rng = check_integer("n", n, least=2), self.p, as_generator(random_state)
        if n <= p + 1 or self._hidden.size:
            return replace(Moments.from_data(self.sample(n, rng)), labels=self.graph.labels)
        check_memory(32 * p * p, f"the moments of {p} columns")
        # Bartlett's decomposition: p rows whose scatter is distributed as that of n centred rows.
        noise = np.tril(rng.standard_normal((p, p)), -1)
        np.fill_diagonal(noise, np.sqrt(rng.chisquare(n - 1 - np.arange(p))))
        scatter = Moments.from_data(self._correlate(noise).T, assume_centered=True)
        mean = self.mean + self._correlate(rng.standard_normal((p, 1)))[:, 0] / np.sqrt(n)
        scale = scatter.scale * np.sqrt(p / n)
        return Moments(self.graph.labels, n, mean, scale, scatter.correlation, scatter.root)

    # The precision matrix is held as D R D, with D = diag(_root) and R the unit precision, whose
    # diagonal is 1, so that no result depends on the units.
    @cached_property
    def _root(self) -> Floats:
        diagonal = self.graph.precision_diagonal
        return np.ones(self.p) if diagonal is None else np.sqrt(diagonal)

    @property
    def _divisor(self) -> Floats:
        """Dividing by this gives the data's units, and leaves a constant column at zero."""
        return np.where(self._root > 0, self._root, np.inf)

    def _dense_unit_precision(self) -> Floats:
        return precision_matrix(replace(self.graph, precision_diagonal=np.ones(self.p)))

    @cached_property
    def _sparse_unit_precision(self) -> Any:
        from scipy.sparse import coo_array, eye_array

        upper = coo_array((self.graph.weights, tuple(self.graph.pairs.T)), (self.p, self.p))
        return (eye_array(self.p) - upper - upper.T).tocsc()

    @cached_property
    def _factor(self) -> Any:
        """The unit precision's upper Cholesky factor, or its sparse LU."""
        try:
            if self.p <= _DENSE_NODES:
                return np.linalg.cholesky(self._dense_unit_precision()).T
            from scipy.sparse.linalg import splu

            # Pivoting on the diagonal only, LU is L D L' in an order that limits the fill.
            factor = splu(
                self._sparse_unit_precision,
                permc_spec="MMD_AT_PLUS_A",
                diag_pivot_thresh=0.0,
                options={"SymmetricMode": True},
            )
        except (np.linalg.LinAlgError, RuntimeError):
            raise InputError(_NOT_DEFINITE) from None
        if (factor.U.diagonal() <= 0).any() or (factor.perm_r != factor.perm_c).any():
            raise InputError(_NOT_DEFINITE)
        return factor

    @cached_property
    def _hidden(self) -> Floats:
        """V, where the causes lower the unit precision by V V' (Woodbury)."""
        loadings = self.graph.loadings * self._root[:, None]
        if not loadings.size:
            return loadings
        pulled = self._sparse_unit_precision @ loadings
        inner = np.linalg.cholesky(np.eye(loadings.shape[1]) + loadings.T @ pulled)
        return np.asarray(np.linalg.solve(inner, pulled.T).T)

    def _pull(self, standard: Floats) -> Floats:
        """Multiply rows on the unit scale by their precision."""
        pulled = standard @ self._sparse_unit_precision
        return pulled - standard @ self._hidden @ self._hidden.T if self._hidden.size else pulled

    @cached_property
    def _inverse_factor(self) -> Floats:
        return np.asarray(np.linalg.inv(self._factor))

    @cached_property
    def _unit_log_determinant(self) -> float:
        loadings = self.graph.loadings * self._root[:, None]
        inner = np.eye(loadings.shape[1]) + loadings.T @ (self._sparse_unit_precision @ loadings)
        lowered = np.linalg.slogdet(inner)[1]
        if self.p <= _DENSE_NODES:
            return float(2 * np.log(self._factor.diagonal()).sum() - lowered)
        return float(np.log(self._factor.U.diagonal()).sum() - lowered)

    def _standardise(self, rows: Floats) -> tuple[Bools, Floats]:
        """Return which cells are missing, and the rows on the unit scale with those at zero."""
        if np.shape(rows)[1:] != (self.p,):
            raise InputError(f"the rows must have shape (n, {self.p}); got {np.shape(rows)}")
        deviations = np.asarray(rows) - self.mean
        missing = np.isnan(deviations)
        deviations[missing] = 0.0
        return missing, deviations * self._root

    def _gap_blocks(self, missing: Bools) -> Iterator[tuple[int, Ints, Floats]]:
        """Yield each row that has gaps, their columns, and the unit precision among those."""
        rows = np.flatnonzero(missing.any(axis=1)).tolist()
        dense = self._dense_unit_precision() if rows and self.p <= _DENSE_NODES else None
        for row in rows:
            gaps = np.flatnonzero(missing[row])
            if dense is None:
                block = self._sparse_unit_precision[:, gaps].toarray()[gaps]
            else:
                block = dense[np.ix_(gaps, gaps)]
            yield row, gaps, block - self._hidden[gaps] @ self._hidden[gaps].T

    def _correlate(self, noise: Floats) -> Floats:
        """Turn columns of independent standard normals into columns with the model's covariance."""
        if self.p <= _DENSE_NODES:
            draws = self._inverse_factor @ noise
        else:
            from scipy.sparse.linalg import spsolve_triangular

            upper = self._factor.U
            scaled = noise * np.sqrt(upper.diagonal())[:, None]
            draws = spsolve_triangular(upper, scaled, lower=False, overwrite_b=True)
            draws = draws[self._factor.perm_c]
        draws /= self._divisor[:, None]
        return draws

    def __getstate__(self) -> dict[str, Any]:
        return {"graph": self.graph, "mean": self.mean}  # a sparse factor does not pickle

    def __repr__(self) -> str:
        return (
            f"<Model of {self.p} nodes and {len(self.graph.pairs)} edges, "
            f"d={self.d}, kappa={self.kappa:.3g}>"
        )


def precision_matrix(graph: Graph) -> Floats:
    """Return the dense precision matrix in the data's units, or raise the reason for none."""
    if graph.precision_diagonal is None:
        raise InputError(why_no_precision(graph))
    p = len(graph.labels)
    check_memory(8 * p * p, f"a dense precision matrix of {p} columns")
    root = np.sqrt(graph.precision_diagonal)
    first, second = graph.pairs.T
    matrix = np.diag(graph.precision_diagonal)
    matrix[first, second] = matrix[second, first] = -graph.weights * root[first] * root[second]
    return matrix


def why_no_precision(graph: Graph) -> str:
    """Return the sentence that says why a graph has no precision matrix."""
    reason = find_note(graph.notes, NO_PRECISION)
    return reason or "This graph holds no precision matrix; if one was tried, its notes say why."


def gaussian_rows(moments: Moments, rng: np.random.Generator) -> Table:
    """Draw n rows that have exactly these moments.

    Given their moments, Gaussian rows are a uniformly random rotation of any such table, so
    resampling these is as good as resampling the rows that were not given.
    """
    n, centred = moments.n, int(not moments.assume_centered)
    root = moments.root
    check_memory(24 * n * moments.p, f"resampling {n} rows of {moments.p} columns")
    if root.shape[1] > n - centred:
        left, sizes, _ = np.linalg.svd(root, full_matrices=False)
        if (rank := np.count_nonzero(sizes > 1e-6 * sizes[0])) > n - centred:
            raise InputError(f"a covariance matrix of rank {rank} cannot come from n={n} rows")
        root = (left * sizes)[:, : n - centred]
    noise = rng.standard_normal((n, root.shape[1]))
    rotation, triangle = np.linalg.qr(noise - centred * noise.mean(axis=0))
    rotation *= np.sign(triangle.diagonal()) * np.sqrt(n)
    return Table(rotation @ root.T * moments.scale + moments.mean, moments.labels)


def as_generator(random_state: Any) -> np.random.Generator:
    """Return a NumPy generator for a seed, a generator or None."""
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise InputError(
            f"random_state must be a seed of 0 or more, or a NumPy generator; got {random_state!r}"
        ) from None
