"""The multiplicative-weights update that both forms run, and the running moments.

Node i predicts x_i by w.x. Its 2p - 1 experts are +x_j, -x_j and 0, so their summed losses are
+L_j, -L_j and 0, and one row of L holds them all. Weights are never stored: each is
exp(-rate * loss), over a power of two near the largest, so none can overflow.
"""

import math

import numpy as np

from slice_miqp.core.types import Floats
from slice_miqp.runtime.jit import kernel

# Reordered sums let the loops use vector instructions. The order is the same for every row.
_VECTOR = {"contract", "reassoc", "nsz"}
_LEAST_POWER = -500  # of two; a weight goes no lower, so that products stay normal floats
_MOST_EXPONENT = 1e9  # of the leader's weight; at a higher rate only exact ties would count
_LEAST_GAP = 1e-200  # with no gap yet, the rate is so high that only the leaders count
GAP_BITS = 6  # the rate is then at most 3% above AdaHedge's own
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_LN2 = math.log(2.0)
_TAYLOR = tuple(1.0 / math.factorial(k) for k in range(11, -1, -1))
_PRIOR_ROWS = 3.0  # of variance 1, which steady the first standardised rows
_PIECE = 2**28  # updates of one weight between looks at Ctrl-C: a fraction of a second


def rows_at_once(p: int) -> int:
    """How many rows to give the kernel in one call. Each node reads them, so they fit a cache."""
    return max(8, min(_PIECE // p**2, 2**17 // p))


@kernel(fastmath={"contract"}, forceinline=True)
def _exp_both(x: float, shift: int) -> tuple[float, float]:
    """exp(x) and exp(-x), over 2^shift, to 13 digits. Unlike the C library's, it vectorises."""
    rounded = x * (1.0 / _LN2) + _ROUNDER
    rest = x - (rounded - _ROUNDER) * _LN2
    c = _TAYLOR
    square = rest * rest
    odd = ((((c[0] * square + c[2]) * square + c[4]) * square + c[6]) * square + c[8]) * square
    even = ((((c[1] * square + c[3]) * square + c[5]) * square + c[7]) * square + c[9]) * square
    power = int(np.float64(rounded).view(np.int64) - np.float64(_ROUNDER).view(np.int64))
    up = np.int64(max(1023 - shift + power, 1023 + _LEAST_POWER) << 52).view(np.float64)
    down = np.int64(max(1023 - shift - power, 1023 + _LEAST_POWER) << 52).view(np.float64)
    cosh, sinh = even + 1.0, (odd + 1.0) * rest
    return (cosh + sinh) * up, (cosh - sinh) * down


@kernel(forceinline=True)
def _size_bits(value: float) -> int:
    """Floats without a sign order as their bits do, and a maximum of integers vectorises."""
    return int(np.float64(abs(value)).view(np.int64))


@kernel(forceinline=True)
def _rounded(gap: float, keep: float) -> float:
    """Cut the gap to `GAP_BITS`, so that the rate falls in steps.

    Between two steps, the weights that measure one row's gap serve to predict the next row. With
    forgetting they never can, as the losses shrink in between.
    """
    dropped = 53 - GAP_BITS if keep == 1 else 0
    return np.int64(_size_bits(gap) >> dropped << dropped).view(np.float64)


@kernel(fastmath=_VECTOR)
def _weigh(loss: Floats, rate: float, lead: float, signed: Floats) -> tuple[float, float]:
    """Put each weight of +x_j less that of -x_j in `signed`, for `lead` = max|L|.

    Return the sum of all the weights, and the leader's weight.
    """
    rate = min(rate, _MOST_EXPONENT / lead)
    shift = int(rate * lead / _LN2)
    total = -_exp_both(0.0, shift)[0]  # the node's slot counts the zero expert twice
    for j in range(len(loss)):
        minus, plus = _exp_both(rate * loss[j], shift)
        total += plus + minus
        signed[j] = plus - minus
    return total, _exp_both(rate * lead, shift)[0]


@kernel(fastmath=_VECTOR)
def update_weights(
    rows: Floats,
    first_node: int,
    losses: Floats,
    weights: Floats,
    tallies: Floats,
    l1_bound: float,
    keep: float,
    fixed_rate: float,
    holdout: Floats,
    stride: int,
) -> None:
    """Run the nodes from `first_node`, one for each row of `losses`, over `rows` (NaN: missing).

    With `fixed_rate` 0 the rate is AdaHedge's, `weights` is the running average of the candidates,
    and `tallies` holds each node's steps and mixability gap. Otherwise `weights` is the best
    candidate so far under the `holdout` covariance, and `tallies` holds the steps and its risk.
    """
    p = rows.shape[1]
    log_experts = math.log(2 * p - 1)
    filled, w = np.empty_like(rows), np.empty(p)
    for t in range(len(rows)):
        for j in range(p):
            filled[t, j] = rows[t, j] if rows[t, j] == rows[t, j] else 0.0
    for a in range(len(losses)):
        node, loss, kept = first_node + a, losses[a], weights[a]
        bits = 0
        for j in range(p):
            bits = max(bits, _size_bits(loss[j]))
        lead, weighed_at, total, leader = np.int64(bits).view(np.float64), 0.0, 1.0, 1.0
        for t in range(len(rows)):
            x, y = filled[t], rows[t, node]
            if y != y:
                continue
            tallies[a, 0] += 1
            rate = fixed_rate or log_experts / _rounded(max(tallies[a, 1], _LEAST_GAP), keep)
            if rate != weighed_at:
                total, leader = _weigh(loss, rate, lead, w)
            product = 0.0
            for j in range(p):
                product += w[j] * x[j]
            scale = l1_bound / total
            prediction = scale * product
            error, bits, x[node] = prediction - y, 0, 0.0
            step = max(2.0 / (tallies[a, 0] + 1.0), 1.0 - keep) if fixed_rate == 0 else 0.0
            for j in range(p):
                loss[j] += error * x[j]
                bits = max(bits, _size_bits(loss[j]))
                kept[j] += step * (scale * w[j] - kept[j])
            old_lead, lead, x[node] = lead, np.int64(bits).view(np.float64), y

            if fixed_rate == 0:
                old_share, weighed_at = leader / total, rate if keep == 1 else 0.0
                total, leader = _weigh(loss, rate, lead, w)
                mix_loss = old_lead - lead - math.log(old_share * total / leader) / rate
                gap = max(0.0, error * prediction / l1_bound - mix_loss)
                tallies[a, 1] = keep * (tallies[a, 1] + gap)
                if keep < 1:
                    lead *= keep
                    for j in range(p):
                        loss[j] *= keep
            elif t % stride == 0:
                for j in range(p):
                    w[j] *= scale
                w[node], risk = -1.0, 0.0
                for j in range(p):
                    for k in range(p):
                        risk += w[j] * holdout[j, k] * w[k]
                if risk < tallies[a, 1]:
                    w[node], tallies[a, 1] = 0.0, risk
                    for j in range(p):
                        kept[j] = w[j]


@kernel()
def standardise(
    rows: Floats, sums: Floats, keep: float, assume_centered: bool, deviations: Floats
) -> None:
    """Standardise `rows` in place by running moments, and fill in Welford's deviations.

    `sums` holds each column's weight, mean and sum of squares.
    """
    for t in range(len(rows)):
        for j in range(rows.shape[1]):
            weight, squares = keep * sums[0, j], keep * sums[2, j]
            deviation = rows[t, j] - sums[1, j]
            if deviation == deviation:
                if not assume_centered:
                    sums[1, j] += deviation / (weight + 1)
                    deviation *= math.sqrt(weight / (weight + 1))
                weight += 1
                squares += deviation * deviation
                prior = _PRIOR_ROWS / weight
                rows[t, j] = deviation * math.sqrt((weight + prior) / (squares + prior))
            deviations[t, j], sums[0, j], sums[2, j] = deviation, weight, squares


@kernel(fastmath={"contract"})
def update_products(
    deviations: Floats, first_node: int, products: Floats, squares: Floats, keep: float
) -> None:
    """Add each row to the sums of products, and of squares over rows that have both cells."""
    for a in range(len(products)):
        product, square = products[a], squares[a]
        for t in range(len(deviations)):
            row = deviations[t]
            own = row[first_node + a]
            for j in range(len(row)):
                term = own * row[j]
                product[j] = keep * product[j] + (term if term == term else 0.0)
                square[j] = keep * square[j] + (own * own if term == term else 0.0)
