"""The compiled loops that test pairs and draw graphs. They call only each other.

Each node has a short list of candidates, and their correlation matrix with itself, swept on its
present neighbours. The test of any candidate, even with one neighbour left out, is then a few
multiplications, and only a change of the graph costs more.
"""

from typing import NamedTuple

import numpy as np

from slice_miqp.core.types import Bools, Floats, Ints
from slice_miqp.prepare.scores import as_normal_deviate
from slice_miqp.runtime.jit import kernel
from slice_miqp.solvers.search.kernels import inlined, inner
from slice_miqp.solvers.search.kernels.stepwise import ABSENT, PRESENT

RIDGE = 1e-10  # on each variance, so that dependent columns can be swept
_NO_VARIANCE = 30 * RIDGE
_DELICATE = 1e5  # a neighbour with a larger inverse variance cannot be swept out accurately

# The two ends' statistics are taken to share at least this much of their noise, since the
# correlation that theory gives holds only once every edge is known.
LEAST_SHARED = 0.6

# Densities of z are tabulated in bins of this width, out to this many on each side of zero.
BIN_WIDTH, SIDE_BINS = 0.2, 50
LEAST_Z = 1.645  # no pair is an edge on its place in the graph alone

_NEVER, _NEGLIGIBLE = -1e30, 16.0  # log-odds
_CLEAR_GAIN = 0.5  # in log-odds, for a new edge; without it, a climb could go round in circles
_MOST_CLIMBS = 40

_normal_deviate = inner(as_normal_deviate)


class Lists(NamedTuple):
    """What stays fixed. A slot is one end of a pair; a node's slots run from its start."""

    starts: Ints
    other: Ints  # by slot: the node at the far end
    twin: Ints  # the slot at the far end
    discount: Floats
    offsets: (
        Ints  # by node: where its matrix starts. The node itself is row 0, and slot s row s + 1
    )
    matrices: Floats
    caps: Ints
    noise: Floats  # by node, or empty
    skew: Floats
    dof: float
    least_shared: float


class State(NamedTuple):
    """A graph, and the tests that it gives."""

    present: np.ndarray  # by slot: ABSENT, PRESENT or REQUIRED
    z: Floats  # of the far end as a regressor, given the other neighbours; NaN in an exact fit
    ratio: Floats  # the node's residual variance over that of the far end
    degree: Ints
    swept: Floats
    stale: Bools  # by node: its sweeps have gathered rounding since it was last fitted afresh


class Odds(NamedTuple):
    """An edge's log-odds are `prior` + z^2 / 2 + the log density that `densities` holds for z."""

    prior: Floats  # by slot
    sign: Floats  # that the pair's paths predict
    table: Ints  # which row of `densities`
    densities: Floats


@inlined
def _test(lists: Lists, state: State, i: int, a: int, out: int) -> tuple[float, float]:
    """Test row `a` as a regressor of node i, with the neighbour in row `out` left out, or 0.

    Where columns are measured with noise, a residual holds its own and its regressors'. That adds
    nothing to a partial covariance, but it adds to the variances that judge it.
    """
    first, at, matrix = lists.starts[i] - 1, lists.offsets[i], state.swept
    size, j = lists.starts[i + 1] - first, lists.other[first + a]
    rss, cov, var = matrix[at], matrix[at + a], matrix[at + a * size + a]
    weight, on_i, on_a = max(lists.dof - state.degree[i] - 1.5 + (out > 0), 0.0), 0.0, 0.0
    left = at + out * size
    if out > 0:
        inverse = 1.0 / matrix[left + out]
        on_i, on_a = matrix[left] * inverse, inverse if a == out else matrix[left + a] * inverse
        rss -= matrix[left] * on_i
        cov = -on_i if a == out else cov - matrix[left] * on_a
        var = -inverse if a == out else var - matrix[left + a] * on_a
    both = 0.0
    if len(lists.noise):
        rss, var = rss + lists.noise[i], var + lists.noise[j]
        for b in range(1, size):
            if state.present[first + b] > ABSENT and b != out:
                for_i = matrix[at + b] - matrix[left + b] * on_i
                for_a = (0.0 if a == out else matrix[at + a * size + b]) - matrix[left + b] * on_a
                noise = lists.noise[lists.other[first + b]]
                rss, var = rss + noise * for_i**2, var + noise * for_a**2
                both += noise * for_i * for_a
    if rss <= _NO_VARIANCE:
        return np.nan, 1.0
    if var <= _NO_VARIANCE:
        return 0.0, 1.0
    share = min(cov * cov / (rss * var + both * both), 1.0 - RIDGE)
    z = np.sqrt(-weight * np.log(1.0 - share))
    if len(lists.skew) and lists.skew[i] * lists.skew[j] != 0.0:
        skew = lists.skew[i] * lists.skew[j] / np.sqrt(lists.dof)
        z = _normal_deviate(np.copysign(np.sqrt(share * lists.dof), cov), skew)
    return np.copysign(z, cov) * lists.discount[first + a], rss / var


@inner
def _retest(lists: Lists, state: State, i: int) -> None:
    for slot in range(lists.starts[i], lists.starts[i + 1]):
        a = slot - lists.starts[i] + 1
        state.z[slot], state.ratio[slot] = _test(lists, state, i, a, a * (state.present[slot] > 0))


@inner
def _sweep(matrix: Floats, at: int, size: int, k: int) -> None:
    """Take row k in as a regressor or, if it is one, out again."""
    pivot = np.uint64(at + k * size)
    inverse = 1.0 / matrix[at + k * size + k]
    for a in range(size):
        if a != k:
            row, factor = np.uint64(at + a * size), matrix[at + k * size + a] * inverse
            for b in range(np.uint64(size)):
                matrix[row + b] -= factor * matrix[pivot + b]
    for a in range(size):
        matrix[at + a * size + k] = matrix[at + k * size + a] = matrix[at + k * size + a] * abs(
            inverse
        )
    matrix[at + k * size + k] = -inverse


@inner
def _refit(lists: Lists, state: State, i: int) -> None:
    first, at = lists.starts[i] - 1, lists.offsets[i]
    size = lists.starts[i + 1] - first
    for cell in range(at, lists.offsets[i + 1]):
        state.swept[cell] = lists.matrices[cell]
    state.degree[i] = 0
    for a in range(1, size):
        if state.present[first + a] > ABSENT:
            _sweep(state.swept, at, size, a)
            state.degree[i] += 1


@inner
def _flip(lists: Lists, state: State, slot: int) -> None:
    """Add or drop a pair, and test again at both its ends."""
    for _ in range(2):
        slot = lists.twin[slot]
        i = lists.other[lists.twin[slot]]
        a, size = slot - lists.starts[i] + 1, lists.starts[i + 1] - lists.starts[i] + 1
        state.present[slot], state.stale[i] = PRESENT - state.present[slot], True
        if abs(state.swept[lists.offsets[i] + a * size + a]) > _DELICATE:
            _refit(lists, state, i)
        else:
            _sweep(state.swept, lists.offsets[i], size, a)
            state.degree[i] += 1 if state.present[slot] else -1
        _retest(lists, state, i)


@inlined
def _joined(lists: Lists, state: State, twin: int, z: float, ratio: float) -> float:
    """Join the two ends' z into one that is standard normal where there is no edge."""
    there = state.z[twin]
    if np.isnan(z):
        return 0.0 if np.isnan(there) else there
    if np.isnan(there):
        return z
    shared = min(np.sqrt(ratio * state.ratio[twin]), 1.0)
    return (z + there) / np.sqrt(2.0 + 2.0 * max(shared, lists.least_shared))


@inlined
def _log_odds(odds: Odds, slot: int, z: float) -> float:
    if abs(z) < LEAST_Z:
        return _NEVER
    place = min(max(z * odds.sign[slot] / BIN_WIDTH + SIDE_BINS, 0.0), 2 * SIDE_BINS - 1e-9)
    below, row = int(place), odds.table[slot]
    step = odds.densities[row, below + 1] - odds.densities[row, below]
    return odds.prior[slot] + z * z / 2 + odds.densities[row, below] + (place - below) * step


@inlined
def _uniform(seed: Ints) -> float:
    seed[0] = seed[0] * 6364136223846793005 + 1442695040888963407
    return ((seed[0] >> 11) & (2**53 - 1)) * 2.0**-53


@inner
def _exchange(
    lists: Lists, state: State, odds: Odds, i: int, out: int, draw: float, weights: Floats
) -> bool:
    """Take out the neighbour in row `out`, or none, and put in any candidate, or none.

    `draw` is uniform, or negative to take the likeliest. This is what lets columns that can stand
    in for each other trade places, which single additions and drops almost never do.
    """
    first, kept = lists.starts[i] - 1, state.degree[i] - (out > 0)
    size = lists.starts[i + 1] - first
    # A graph with more edges is less often left with just these kept.
    weights[0], best = np.log((kept + 2) / (kept + 1)) if draw >= 0 else 0.0, 0
    for a in range(1, size):
        slot, j, weights[a] = first + a, lists.other[first + a], _NEVER
        free = state.present[slot] == ABSENT and state.degree[j] < lists.caps[j]
        if a == out or (free and kept < lists.caps[i]):
            z, ratio = state.z[slot], state.ratio[slot]
            if out > 0 and a != out:
                z, ratio = _test(lists, state, i, a, out)
            weights[a] = _log_odds(odds, slot, _joined(lists, state, lists.twin[slot], z, ratio))
            best = a if weights[a] > weights[best] else best
    if draw < 0:
        best = best if best == 0 or weights[best] > weights[out] + _CLEAR_GAIN else out
    else:
        top, total = weights[best], 0.0
        for a in range(size):
            total += np.exp(weights[a] - top) if weights[a] > top - _NEGLIGIBLE else 0.0
            weights[a] = total
        best = 0
        while weights[best] <= draw * total:
            best += 1
    if best != out and out > 0:
        _flip(lists, state, first + out)
    if best != out and best > 0:
        _flip(lists, state, first + best)
    return best != out


@kernel()
def fit_nodes(lists: Lists, state: State, z: Floats) -> None:
    """Fit the stale nodes afresh on `state.present`, and write each slot's joined z."""
    for i in range(len(state.degree)):
        if state.stale[i]:
            _refit(lists, state, i)
            _retest(lists, state, i)
            state.stale[i] = False
    for slot in range(len(z)):
        z[slot] = _joined(lists, state, lists.twin[slot], state.z[slot], state.ratio[slot])


@kernel()
def walk(
    lists: Lists, state: State, odds: Odds, seed: Ints, sums: Floats, graphs: np.ndarray
) -> None:
    """Draw a graph for each row of `graphs`, and add up each slot's chance, and its square.

    With no rows, climb instead to a graph that no exchange betters.
    """
    p, climbing, weights = len(state.degree), len(graphs) == 0, np.empty(len(state.degree) + 1)
    unsettled = np.ones(p, np.bool_)
    for sweep in range(_MOST_CLIMBS if climbing else len(graphs)):
        for i in range(p):
            first, size = lists.starts[i] - 1, lists.starts[i + 1] - lists.starts[i] + 1
            if not unsettled[i]:
                continue
            # Climbing, a node tries each neighbour and then none. Walking, it draws two of those.
            for turn in range(size if climbing else 2):
                out, draw = (turn + 1) % size, -1.0
                if not climbing:
                    out, draw, wanted = (
                        0,
                        _uniform(seed),
                        int(_uniform(seed) * (state.degree[i] + 1)),
                    )
                    while wanted > 0:
                        out += 1
                        wanted -= state.present[first + out] > ABSENT
                if turn == 0 and climbing:
                    unsettled[i] = False
                allowed = out == 0 or state.present[first + out] == PRESENT
                if allowed and _exchange(lists, state, odds, i, out, draw, weights):
                    unsettled[i] = True
                    for slot in range(first + 1, first + size):
                        unsettled[lists.other[slot]] = True
            for slot in range(first + 1, first + size * (not climbing)):
                j, twin = lists.other[slot], lists.twin[slot]
                if j < i:
                    continue
                full = state.degree[i] >= lists.caps[i] or state.degree[j] >= lists.caps[j]
                chance = 1.0 if state.present[slot] > ABSENT else 0.0
                if state.present[slot] == PRESENT or (state.present[slot] == ABSENT and not full):
                    z = _joined(lists, state, twin, state.z[slot], state.ratio[slot])
                    against = -_log_odds(odds, slot, z)
                    chance = 1 / (1 + np.exp(against)) if against < _NEGLIGIBLE else 0.0
                    if (_uniform(seed) < chance) != (state.present[slot] == PRESENT):
                        _flip(lists, state, slot)
                sums[0, slot] += chance
                sums[1, slot] += chance * chance
        for slot in range(sums.shape[1]):
            graphs[sweep, slot] = state.present[slot]
