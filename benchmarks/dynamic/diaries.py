"""Simulated diaries whose three networks are known."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import slice_miqp as sm

_BURN_IN = 50
_CHECKED = 200  # columns, up to which a process is drawn again if it is too persistent


class Diary(NamedTuple):
    """The rows, with "subject" and "time" first, and the truth."""

    rows: pd.DataFrame
    effects: np.ndarray  # [source, target]
    within: np.ndarray  # adjacency matrices
    between: np.ndarray
    levels: np.ndarray


def diary(
    seed, subjects, length, p, spread=0.0, between=(0.35, 0.45), memory=(0.2, 0.5), second=0.0
) -> Diary:
    """Draw a first-order process about each subject's own levels.

    Each column follows itself by `memory`, and by `second` at lag 2. Columns are joined at random
    by 1.5 p effects of 0.15 to 0.3, with either sign. Shocks and levels each have a random graph
    with two edges a node, of 0.2 to 0.4 and of `between`. `spread` is the standard deviation of
    every effect among subjects.
    """
    rng = np.random.default_rng(seed)
    effects = None
    while effects is None or (p <= _CHECKED and np.abs(np.linalg.eigvals(effects)).max() > 0.9):
        effects = np.diag(rng.uniform(*memory, p))
        crossed = rng.choice(np.flatnonzero(~np.eye(p, dtype=bool)), 3 * p // 2, replace=False)
        effects.flat[crossed] = rng.uniform(0.15, 0.3, len(crossed)) * rng.choice(
            [-1, 1], len(crossed)
        )
    shocks = sm.models.random_regular(p, 2, (0.2, 0.4), rng)
    lasting = sm.models.random_regular(p, 2, between, rng)
    own = effects + spread * rng.normal(size=(subjects, p, p))
    if spread:
        own /= (np.abs(np.linalg.eigvals(own)).max(axis=1) / 0.95).clip(1)[:, None, None]
    cells = shocks.sample(subjects * (_BURN_IN + length), rng).reshape(subjects, -1, p)
    for t in range(1, cells.shape[1]):
        cells[:, t] += (
            np.einsum("si,sij->sj", cells[:, t - 1], own) + second * (t > 1) * cells[:, t - 2]
        )
    levels = lasting.sample(max(subjects, 2), rng)[:subjects]
    rows = pd.DataFrame((cells[:, _BURN_IN:] + levels[:, None]).reshape(-1, p)).add_prefix("x")
    rows.insert(0, "time", np.tile(np.arange(length), subjects))
    rows.insert(0, "subject", np.arange(subjects).repeat(length))
    return Diary(rows, effects, shocks.graph.adjacency, lasting.graph.adjacency, levels)


def disturbed(truth: Diary, seed, market=0.0, noise=0.0, period=None, curve=0.0, prices=False):
    """Return the rows with what must not pass for lagged effects.

    `market` is the mean loading on a hidden cause with a memory of 0.9, and `noise` the share of
    the variance within subjects that is noise. A cycle of `period` rows is about as large as the
    shocks, and a trend is `curve` times as large. With `prices`, the rows become daily returns.
    """
    rows, rng = truth.rows.copy(), np.random.default_rng([seed, 2])
    subjects, p = truth.levels.shape
    cells = rows.iloc[:, 2:].to_numpy().reshape(subjects, -1, p) - truth.levels[:, None]
    time = np.arange(length := cells.shape[1])[:, None]
    cause = lfilter(
        [0.19**0.5], [1, -0.9], rng.normal(size=(subjects, _BURN_IN + length, 1)), axis=1
    )
    cells += market * cause[:, _BURN_IN:] * rng.uniform(0.5, 1.5, p)
    cells += rng.normal(size=cells.shape) * cells.std(axis=(0, 1)) * (noise / (1 - noise)) ** 0.5
    if period:
        cells += rng.uniform(0.5, 1.5, p) * np.sin(2 * np.pi * (time / period + rng.random(p)))
    cells += (
        curve
        * np.hstack([np.exp(-4 * time / length), np.sin(5 * time / length)])
        @ rng.normal(size=(2, p))
    )
    cells = 100 * np.exp(0.01 * cells.cumsum(axis=1)) if prices else cells + truth.levels[:, None]
    rows.iloc[:, 2:] = cells.reshape(-1, p)
    return rows
