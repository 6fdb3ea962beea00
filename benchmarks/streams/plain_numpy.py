"""The stream methods in plain NumPy, a row at a time: the measure of speed, and of correctness."""

import numpy as np

from slice_miqp.streams.tracker.bets import BETS
from slice_miqp.streams.weights.kernels import GAP_BITS


def _doubled(x: np.ndarray) -> np.ndarray:
    """Return each node's experts: the other columns, their negatives, and 0."""
    p = len(x)
    others = np.broadcast_to(x, (p, p))[~np.eye(p, dtype=bool)].reshape(p, p - 1)
    return np.concatenate([others, -others, np.zeros((p, 1))], axis=1)


def _square(weights: np.ndarray) -> np.ndarray:
    p = len(weights)
    matrix = np.zeros((p, p))
    matrix[~np.eye(p, dtype=bool)] = weights.ravel()
    return matrix


def practical_weights(rows: np.ndarray, l1_bound: float) -> tuple[np.ndarray, np.ndarray]:
    """Return AdaHedge's averaged weights on standardised rows, and the sums of products."""
    p = rows.shape[1]
    losses, gap = np.zeros((p, 2 * p - 1)), np.zeros((p, 1))
    average, products = np.zeros((p, p - 1)), np.zeros((p, p))

    def potential(rate: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        least = losses.min(axis=1, keepdims=True)
        mass = np.exp(rate * (least - losses))
        total = mass.sum(axis=1, keepdims=True)
        return least - np.log(total) / rate, mass / total

    for t, x in enumerate(rows, 1):
        digits, power = np.frexp(np.maximum(gap, 1e-200))
        rounded = np.ldexp(np.floor(digits * 2**GAP_BITS), power - GAP_BITS)
        experts, rate = _doubled(x), np.log(2 * p - 1) / rounded
        before, shares = potential(rate)
        average += 2 * (l1_bound * (shares[:, : p - 1] - shares[:, p - 1 : -1]) - average) / (t + 1)
        loss = (l1_bound * np.vecdot(shares, experts) - x)[:, None] * experts
        losses += loss
        gap += np.maximum(0, np.vecdot(shares, loss)[:, None] - (potential(rate)[0] - before))
        products += np.outer(x, x)
    return _square(average), products


def published_weights(rows: np.ndarray, held_out: int, l1_bound: float, delta: float) -> np.ndarray:
    """Return each node's best candidate, with explicit weights and every candidate scored."""
    p, training = rows.shape[1], len(rows) - held_out
    rows = rows - rows.mean(axis=0)
    rows /= np.sqrt(2 * np.log(2 * p * training / delta) * rows.var(axis=0).max() * (l1_bound + 1))
    beta = 1 / (1 + np.sqrt(np.log(2 * p - 1) / training))
    mass, candidates = np.full((p, 2 * p - 1), 1 / (2 * p - 1)), []
    for x in rows[:training]:
        experts, shares = _doubled(x), mass / mass.sum(axis=1, keepdims=True)
        candidates.append(_square(l1_bound * (shares[:, : p - 1] - shares[:, p - 1 : -1])))
        mass *= beta ** ((1 + (l1_bound * np.vecdot(shares, experts) - x)[:, None] * experts) / 2)
    test = rows[training:].T
    risks = np.array([((w @ test - test) ** 2).mean(axis=1) for w in candidates])
    return np.array(candidates)[risks.argmin(axis=0), np.arange(p)]


class PlainExperts:
    """The tracker's bets on pairs of series."""

    def __init__(self, first: np.ndarray, second: np.ndarray, correlation: np.ndarray) -> None:
        self.first, self.second, self.rho = first, second, correlation
        self.bets = np.array(BETS)[:, None]
        self.sums, self.wealth = np.zeros((6, len(first))), np.ones((6, len(first)))
        self.count = 0

    def observe(self, series: np.ndarray) -> None:
        a, b = series[self.first], series[self.second]
        scores = np.clip((a * b - self.rho * (a * a + b * b) / 2) / (1 - self.rho**2), -3, 3)
        gains = np.exp(self.bets * scores)
        self.count += 1
        self.sums += gains
        self.wealth = np.maximum(self.wealth, 1) * gains * self.count / self.sums


def plain_tracking(rows: np.ndarray, residuals: np.ndarray, bar: float) -> int:
    """Filter and watch rows, and count those past the bar. It skips the screen and the guard."""
    p = rows.shape[1]
    first, second = np.triu_indices(p, 1)
    experts = PlainExperts(
        np.r_[first, first + p], np.r_[second, second + p], np.zeros(p * (p - 1))
    )
    level, size, alarms = np.zeros(p), np.ones(p), 0
    for x in rows:
        shock = np.clip((x - level) / size, -8, 8)
        level += 0.01 * shock * size
        size *= 1 + 0.05 * (np.abs(shock) - 1)
        residual = residuals @ shock
        experts.observe(np.concatenate([shock, residual]) / np.sqrt(residual @ residual / p))
        alarms += experts.wealth.max() >= bar
    return alarms
