"""A graph under construction on a list of candidate pairs, with a test of each kept up to date."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from slice_miqp.core.moments import Moments, repair_correlation
from slice_miqp.core.types import Bools, Floats, Ints
from slice_miqp.methods.auto import kernels
from slice_miqp.methods.auto.columns import Knowledge
from slice_miqp.prepare.evidence import LEAST_EIGENVALUE, Evidence, noise_ratio
from slice_miqp.runtime.workers import raise_if_cancelled
from slice_miqp.solvers.search.kernels.stepwise import ABSENT, PRESENT, REQUIRED

_CELLS_AT_ONCE = 2**18


class Problem(NamedTuple):
    """The evidence on the working columns, the most neighbours of each, and the known pairs."""

    evidence: Evidence
    tested: Moments
    caps: Ints
    knowledge: Knowledge
    n_jobs: int | None
    noise_left: Floats | None = None  # that `tested` still holds

    @classmethod
    def of(
        cls, evidence: Evidence, caps: Ints, knowledge: Knowledge, n_jobs: int | None
    ) -> "Problem":
        """Select the working columns."""
        caps = np.maximum(caps, np.bincount(knowledge.required.ravel(), minlength=len(caps)))
        return cls(evidence, evidence.tested.select(evidence.columns), caps, knowledge, n_jobs)

    def node_by_node(self, reliability: Floats) -> "Problem":
        """Leave the noise of coarse columns to be taken out of each node's own small matrix.

        Taken out of the whole, it leaves many negative eigenvalues, whose repair weakens all edges.
        """
        evidence, columns = self.evidence, self.evidence.columns
        noise = noise_ratio(reliability, evidence.observed, evidence.noisy)[columns]
        return self._replace(tested=evidence.noisy.select(columns), noise_left=noise)

    @property
    def n_open(self) -> int:
        """The number of pairs that are neither required nor forbidden."""
        return self.tested.p * (self.tested.p - 1) // 2 - sum(map(len, self.knowledge))


class Network:
    """Each node's regression on its present neighbours, among the `pairs` that may be edges."""

    def __init__(self, problem: Problem, candidates: Ints, edges: Ints) -> None:
        """Both lists may hold repeats, in either direction; the known pairs are honoured."""
        (evidence, tested, caps, knowledge, _, noise_left), p = problem, problem.tested.p
        required, present = keys_of(knowledge.required, p), keys_of(edges, p)
        keys = np.concatenate([keys_of(candidates, p), present, required])
        self.problem, self.keys = problem, np.setdiff1d(keys, keys_of(knowledge.forbidden, p))
        self.pairs = np.column_stack(np.divmod(self.keys, p))
        starts, other, order = by_node(self.pairs, p)
        count, slots = len(self.keys), np.empty(len(order), np.int64)
        slots[order] = np.arange(len(order))
        self.slots, self._pair_of = slots[:count], order % max(count, 1)
        twin, owner = (
            slots[(order + count) % max(2 * count, 1)],
            np.arange(p).repeat(np.diff(starts)),
        )
        discount = np.ones(len(other))
        if evidence.discount.size:
            discount[:] = evidence.discount[owner, other]
        noise, skew = (
            x[evidence.columns] if len(x) else x for x in (evidence.noise, evidence.skew)
        )
        noise = noise if noise_left is None else noise_left
        matrices = _matrices(tested, starts, other, noise_left)
        self.lists = kernels.Lists(
            starts, other, twin, discount, *matrices, caps, noise, skew,
            float(tested.n - (not tested.assume_centered)), kernels.LEAST_SHARED,
        )  # fmt: skip
        self.required = np.isin(self.keys, required)
        self.state = self.state_of(np.isin(self.keys, present))

    def state_of(self, edges: Bools) -> kernels.State:
        """Return the tests under a graph, given as a mark for each pair."""
        present = np.where(self.required, REQUIRED, np.where(edges, PRESENT, ABSENT)).astype(
            np.int8
        )
        z, ratio = np.empty((2, len(self._pair_of)))
        degree, swept = np.empty(len(self.lists.caps), np.int64), np.empty_like(self.lists.matrices)
        stale = np.ones(len(degree), bool)
        state = kernels.State(self.by_slot(present), z, ratio, degree, swept, stale)
        kernels.fit_nodes(self.lists, state, np.empty(0))
        return state

    def by_slot(self, values: np.ndarray) -> np.ndarray:
        """Repeat a value for each pair at both its ends."""
        return values[self._pair_of]

    @property
    def present(self) -> Bools:
        """Which pairs are edges."""
        return self.state.present[self.slots] > ABSENT

    @property
    def edges(self) -> Ints:
        """The edges as sorted pairs i < j."""
        return self.pairs[self.present]

    @property
    def z(self) -> Floats:
        """Each pair's signed evidence, which is standard normal where there is no edge."""
        return self.tests(self.lists, self.state)

    def tests(self, lists: kernels.Lists, state: kernels.State) -> Floats:
        """Return each pair's z in any state."""
        z = np.empty(len(self._pair_of))
        kernels.fit_nodes(lists, state, z)
        return z[self.slots]

    def partial_correlation(self) -> Floats:
        """Return the mean of each edge's partial correlations in its two ends' regressions."""
        slots = self.slots[self.present]
        slots = np.column_stack([slots, self.lists.twin[slots]])
        z = self.state.z[slots] / self.lists.discount[slots].clip(1e-9)
        dof = (self.lists.dof - self.state.degree[self.edges] - 0.5).clip(0.5)
        ends = np.copysign(np.sqrt(-np.expm1(-(z**2) / dof)), z)
        return np.asarray(np.nansum(ends, axis=1) / (~np.isnan(z)).sum(axis=1).clip(1))

    def residuals(self) -> np.ndarray:
        """Return, as a root in single precision, what its neighbours leave of each node."""
        (starts, other, *_), root = self.lists, self.problem.tested.root.astype(np.float32)
        slots = np.flatnonzero(self.state.present > ABSENT)
        nodes = other[self.lists.twin[slots]]
        coef = self.state.swept[self.lists.offsets[nodes] + slots - starts[nodes] + 1]
        turns, left = np.arange(len(nodes)) - nodes.searchsorted(nodes), root.copy()
        for turn in range(turns.max(initial=-1) + 1):
            now = turns == turn
            left[nodes[now]] -= coef[now, None].astype(np.float32) * root[other[slots[now]]]
        return left / np.sqrt(np.vecdot(left, left)).clip(1e-5)[:, None]

    def candidates_of(self) -> Iterator[tuple[Ints, Floats]]:
        """Yield each node's candidates, and the correlations of the node and them."""
        starts, other, _, _, offsets, matrices, *_ = self.lists
        for i in range(len(starts) - 1):
            size = starts[i + 1] - starts[i] + 1
            yield (
                other[starts[i] : starts[i + 1]],
                matrices[offsets[i] : offsets[i + 1]].reshape(size, size),
            )


def keys_of(pairs: Ints, p: int) -> Ints:
    """Number pairs so that they sort by their earlier end."""
    return np.minimum(*pairs.T) * p + np.maximum(*pairs.T)


def by_node(pairs: Ints, p: int) -> tuple[Ints, Ints, Ints]:
    """Return where each node's partners start, those partners, and their places in both columns."""
    owners, partners = pairs.T.ravel(), pairs[:, ::-1].T.ravel()
    order = (owners * p + partners).argsort()
    return np.append(0, np.bincount(owners, minlength=p).cumsum()), partners[order], order


def _matrices(
    moments: Moments, starts: Ints, other: Ints, noise: Floats | None
) -> tuple[Ints, Floats]:
    """Return the offsets and the cells of the correlations of each node and its candidates."""
    sizes = np.diff(starts) + 1
    offsets = np.append(0, (sizes**2).cumsum())
    matrices, padded = np.empty(offsets[-1]), np.append(other, 0)
    for size in np.unique(sizes).tolist():
        alike = np.flatnonzero(sizes == size)
        for first in range(0, len(alike), step := max(1, _CELLS_AT_ONCE // size**2)):
            raise_if_cancelled()
            nodes = alike[first : first + step]
            members = padded[starts[nodes, None] + np.arange(-1, size - 1)]
            members[:, 0] = nodes
            blocks = moments.blocks(members)
            if noise is not None:
                gain = np.sqrt(1 + noise[members])
                blocks = np.where(np.eye(size), 1.0, blocks * gain[:, None] * gain[:, :, None])
                blocks = repair_correlation(blocks, LEAST_EIGENVALUE)[0]
            blocks = blocks.reshape(len(nodes), -1)
            blocks[:, :: size + 1] = 1 + kernels.RIDGE
            matrices[offsets[nodes, None] + np.arange(size * size)] = blocks
    return offsets, matrices


def within_caps(pairs: Ints, priority: Floats, caps: Ints) -> Bools:
    """Mark the pairs to keep, highest priority first, so that no node has more than its cap."""
    over = np.bincount(pairs.ravel(), minlength=len(caps)) > caps
    kept = ~(over[pairs[:, 0]] | over[pairs[:, 1]])
    room = caps.tolist()
    contested = np.flatnonzero(~kept)
    for m in contested[np.argsort(-priority[contested], kind="stable")].tolist():
        i, j = pairs[m]
        if room[i] > 0 and room[j] > 0:
            kept[m] = True
            room[i] -= 1
            room[j] -= 1
    return kept
