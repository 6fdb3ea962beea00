"""The pairs that are worth a test, from one pass over all of them in single precision."""

from statistics import NormalDist

import numpy as np

from slice_miqp.core.types import Floats, Ints
from slice_miqp.methods.auto.network import Network, Problem, by_node, keys_of, within_caps
from slice_miqp.methods.auto.surveys import pick_closest
from slice_miqp.runtime.workers import open_journal, run_tasks

ALL_PAIRS = 32  # columns, up to which every pair is listed
_PICKS = 12  # for each node and pass; as many again among the nodes two edges away
_BY_CHANCE = (
    1200,
    3,
    12,
)  # pairs that chance puts on a node's list: this over p, within these limits
_LEAST_Z_NEARBY = 1.0  # for a pair with a common neighbour, whose z this pass understates
_LONGEST_LIST = 400  # of a hub; its matrix grows with the square
_CELLS_A_TASK = 2**23


def chance_floor(p: int) -> float:
    """Return the |z| from which a pair is listed; 0 where all are."""
    listed = np.clip(_BY_CHANCE[0] / p, *_BY_CHANCE[1:])
    return 0.0 if p <= ALL_PAIRS else -NormalDist().inv_cdf(listed / p / 2)


def closest_columns(problem: Problem) -> Ints:
    """Return the most correlated pairs, which hold most edges and what could stand in for them."""
    p = problem.tested.p
    if p <= ALL_PAIRS:
        return np.column_stack(np.triu_indices(p, 1))
    return _scan(problem, problem.tested.root.astype(np.float32), np.empty((0, 2), np.int64))


def closest_residuals(network: Network) -> Ints:
    """Return the pairs whose residuals are most correlated: the edges that the graph may lack."""
    return _scan(network.problem, network.residuals(), network.edges)


def _scan(problem: Problem, root: np.ndarray, edges: Ints) -> Ints:
    p, step = len(root), max(1, _CELLS_A_TASK // len(root))
    floors = np.array([chance_floor(p), _LEAST_Z_NEARBY]) / np.sqrt(problem.tested.n)
    forbidden = problem.knowledge.forbidden
    shared = (root, by_node(edges, p)[:2], floors, np.vstack([forbidden, forbidden[:, ::-1]]))
    tasks = [(first, min(first + step, p)) for first in range(0, p, step)]
    if len(tasks) == 1:
        picks = _scan_rows(shared, tasks[0])
    else:
        journal = open_journal(("pairs", root, edges))
        runs = run_tasks(_scan_rows, shared, tasks, problem.n_jobs, label="Pairs", journal=journal)
        found = dict(runs)
        picks = np.concatenate([found[task] for task in tasks])
    pairs = np.column_stack([np.nonzero(picks >= 0)[0], picks[picks >= 0]])
    if np.bincount(pairs[:, 1], minlength=1).max() < _LONGEST_LIST:
        return pairs
    _, first = np.unique(keys_of(pairs, p), return_index=True)
    size = np.abs(np.vecdot(*(root[ends] for ends in pairs[first].T)))
    return pairs[first][within_caps(pairs[first], size, np.full(p, _LONGEST_LIST))]


def _scan_rows(
    shared: tuple[np.ndarray, tuple[Ints, ...], Floats, Ints], task: tuple[int, int]
) -> Ints:
    (root, (starts, neighbours), floors, forbidden), (first, end) = shared, task
    block, picks = root[first:end] @ root.T, np.empty((end - first, 2, _PICKS), np.int64)
    inside = forbidden[(first <= forbidden[:, 0]) & (forbidden[:, 0] < end)]
    block[inside[:, 0] - first, inside[:, 1]] = 0.0
    pick_closest(block, first, starts, neighbours, floors, picks)
    return picks
