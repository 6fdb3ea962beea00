"""A fitted series, and how it carries a shock on."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from slice_miqp.core.types import Floats
from slice_miqp.methods.dynamic.clock import HORIZON

_DENSE = 120  # lagged columns, up to which a dense matrix is the faster
_POWERS = 200  # steps that measure the growth of a shock, after as many that let it settle
_DIED_OUT = 1e-4  # of a shock's first size


@dataclass(frozen=True, eq=False)
class Process:
    """A vector autoregression, whose effects are sparse but for those of a few hidden causes.

    Attributes
    ----------
    coef : by source and target. The sources are every column at lag 1, then at lag 2 and so on,
        and last the time itself.
    weights : of each source in the score of each hidden cause.
    loadings : the effect of each such score on each target.
    shocks : the covariance of what is new in a row.
    settled : whether the coefficients agree with the bias that was taken off them.
    """

    coef: Floats
    weights: Floats
    loadings: Floats
    shocks: Floats
    settled: bool

    @cached_property
    def _companion(self) -> Any:
        """The operator that moves the stacked past on by one step."""
        past, p = len(self.coef) - 1, self.coef.shape[1]
        loadings, weights = np.pad(self.loadings.T, ((0, past - p), (0, 0))), self.weights[:-1].T
        if past <= _DENSE:
            return np.vstack([self.coef[:-1].T, np.eye(past - p, past)]) + loadings @ weights
        from scipy import sparse
        from scipy.sparse.linalg import aslinearoperator as operator

        rows = [sparse.csr_array(self.coef[:-1]).T, sparse.eye_array(past - p, past)]
        direct = sparse.vstack(rows, "csr")
        return operator(direct) + operator(loadings) @ operator(weights) if len(weights) else direct

    @cached_property
    def persistence(self) -> float:
        """The share of a shock that lasts from step to step in the long run."""
        if isinstance(step := self._companion, np.ndarray):
            return float(np.abs(np.linalg.eigvals(step)).max())
        state, growth = np.random.default_rng(0).normal(size=step.shape[0]), np.empty(2 * _POWERS)
        for k in range(len(growth)):
            state = step @ state
            growth[k] = max(float(np.linalg.norm(state)), 1e-300)
            state /= growth[k]
        return float(np.exp(np.log(growth[_POWERS:]).mean()))

    @cached_property
    def step(self) -> Any:
        """The same operator, scaled down where it would let shocks grow."""
        return self._companion / max(self.persistence, 1.0)

    def responses(self, state: Floats) -> Iterator[Floats]:
        """Yield a stacked past and what becomes of it at each step, until it has died out."""
        least = _DIED_OUT**2 * np.vdot(state, state)
        for _ in range(HORIZON):
            yield state
            if np.vdot(state := self.step @ state, state) <= least:
                return
