"""Flags, held readings, codes and jumps in level raise no alarm, and hide no change."""

import numpy as np
import pytest
from scipy.signal import lfilter

from benchmarks.streams.cases import ADDED, changed_chain, gaussian, multivariate_t, stream
from slice_miqp import ChangeTracker
from slice_miqp.data import models

CHAIN, ROWS = models.chain(10), 2300


def flags(rng, rate=0.02):
    return (rng.random((ROWS, 10)) < rate) * 1.0


def held(rng, length=5, columns=slice(None), memory=0.0):
    rows = lfilter([1], [1, -memory], CHAIN.sample(ROWS, rng), axis=0)
    rows[:, columns] = rows[np.arange(ROWS) // length * length][:, columns]
    return rows


def coded(rng, share=0.03, codes=(-999,), width=1):
    shape = (ROWS, width)
    return np.where(rng.random(shape) < share, rng.choice(codes, shape), CHAIN.sample(ROWS, rng))


def moved(rng, columns=(2, 7), by=0.0, times=1.0, model=CHAIN, first=500):
    """From row `first`, rescale some columns and shift them by so many standard deviations."""
    rows = model.sample(1000, rng)
    rows[first:, columns] = times * rows[first:, columns] + by * rows.std(axis=0)[list(columns)]
    return rows


def slow_cycle(rng):
    return CHAIN.sample(ROWS, rng) + 8 * np.sin(np.arange(ROWS)[:, None] / 229 + 7 * rng.random(10))


STREAMS = {
    "2% flags": flags,
    "flags of mixed rates": lambda rng: flags(rng, np.geomspace(0.005, 0.5, 10)),
    "linked flags, 0 or 5": lambda rng: 5.0 * (CHAIN.sample(ROWS, rng) > 1.8),
    "flags beside readings": lambda rng: np.hstack([flags(rng), CHAIN.sample(ROWS, rng)])[:, 5:15],
    "flags that last": lambda rng: 1.0 * (held(rng, 1, memory=0.95) > 4),
    "rare counts": lambda rng: 1.0 * rng.poisson(0.1, (ROWS, 10)),
    "held for 5 rows": held,
    "held for 20 rows": lambda rng: held(rng, 20),
    "two held columns": lambda rng: held(rng, 10, [3, 4]),
    "held slow readings": lambda rng: held(rng, memory=0.95).round(1),
    "held ratings": lambda rng: held(rng).round().clip(-2, 2),
    "3% of rows -999": coded,
    "10% of rows in three codes": lambda rng: coded(rng, 0.1, (-999, -99, 9999)),
    "coded cells": lambda rng: coded(rng, 0.03, (99,), 10),
    "two means jump": lambda rng: moved(rng, by=2),
    "one mean jumps far": lambda rng: moved(rng, [1], by=100),
    "every mean jumps": lambda rng: moved(rng, range(10), by=5),
    "one of two near copies jumps": lambda rng: moved(rng, [1], by=0.6, model=models.triangle(10)),
    "a jump in the warm-up": lambda rng: moved(rng, by=3, model=models.triangle(10), first=290),
    "every spread collapses": lambda rng: moved(rng, range(10), times=0.01),
    "a near copy's unit changes": lambda rng: moved(
        rng, [1], times=1000, model=models.triangle(10)
    ),
    "a slow cycle": slow_cycle,
    "flags become common": lambda rng: flags(
        rng, np.where(np.arange(ROWS) < 900, 0.1, 0.3)[:, None]
    ),
}


@pytest.mark.parametrize("name", STREAMS)
def test_an_unchanging_stream_raises_no_alarm(name):
    streams = (STREAMS[name](np.random.default_rng(seed)) for seed in range(5))
    assert sum(bool(ChangeTracker().update(rows)) for rows in streams) <= 1


def test_every_code_is_skipped():
    rows, tracker = coded(np.random.default_rng(0), 0.1), ChangeTracker()
    tracker.update(rows)
    assert tracker.notes[0].startswith(f"Skipped {np.sum(rows == -999):,} wild cells")


@pytest.mark.parametrize("name", ["held for 5 rows", "3% of rows -999", "flags"])
def test_a_change_is_still_found(name):
    rng = np.random.default_rng(0)
    rows = flags(rng, 0.1) if name == "flags" else STREAMS[name](rng)
    rows[1300:, 7] = rows[1300:, 2] + (0 if name == "flags" else 0.5 * rows[1300:, 7])
    change = ChangeTracker().update(rows)[0]
    assert change.row > 1300
    assert 7 in change.pair


@pytest.mark.parametrize("by", [2, 50])
def test_a_change_is_found_when_the_means_jump_with_it(by):
    rows = stream(gaussian, [(CHAIN, 1000), (changed_chain("add"), 500)], 0)
    rows[1000:, [2, 4, 7]] += by
    (change,) = ChangeTracker().update(rows)
    assert (change.pair, change.added, change.removed) == (ADDED, (ADDED,), ())
    assert 1000 < change.row < 1200


@pytest.mark.parametrize("seed", [3, 12, 17])  # the best split leaves two rows, both of events
def test_flags_that_begin_to_fire_together_are_found(seed):
    rng = np.random.default_rng(seed)
    rows = 1.0 * (rng.random((1600, 10)) < 0.05)
    rows[900:, [2, 7]] = np.maximum(rows[900:, [2, 7]], rng.random((700, 1)) < 0.1)
    assert [change.pair for change in ChangeTracker().update(rows)] == [(2, 7)]


def test_loud_days_and_quiet_nights_seldom_raise_an_alarm():
    size = np.where(np.arange(1200) // 12 % 2, 8, 1)[:, None]
    streams = (CHAIN.sample(1200, seed) * size for seed in range(30))
    assert sum(bool(ChangeTracker().update(rows)) for rows in streams) <= 2


@pytest.mark.parametrize(("power", "most"), [(1, 0.005), (2, 0.01), (3, 0.1)])
def test_the_quiet_runs_of_heavy_tails_are_seldom_taken_for_a_collapse(power, most):
    rows, tracker = CHAIN.sample(ROWS, 0), ChangeTracker()
    assert tracker.update(np.sign(rows) * np.abs(rows) ** power) == []
    kept, shocks = tracker._recent.rows(300), tracker._recent.shocks(300)
    assert np.isnan(shocks[~np.isnan(kept)]).mean() < most


@pytest.mark.parametrize(("scenario", "most"), [(gaussian, 4), (multivariate_t, 20)])
def test_highly_correlated_columns_get_few_false_edges(scenario, most):
    precision = np.linalg.inv(0.99 ** abs(np.subtract.outer(range(10), range(10)))).round(6)
    model = models.Model.from_precision(precision)
    graphs = [ChangeTracker(history=stream(scenario, [(model, 300)], k)).graph for k in range(20)]
    assert sum(len(set(graph.edges) ^ set(CHAIN.graph.edges)) for graph in graphs) <= most


@pytest.mark.parametrize(
    "name",
    ["2% flags", "held slow readings", "coded cells", "two means jump", "flags become common"],
)
def test_batches_and_saves_change_nothing(tmp_path, name):
    rows = STREAMS[name](np.random.default_rng(0))[:1500]
    whole, parts = ChangeTracker(), ChangeTracker()
    whole.update(rows)
    for batch in np.split(rows, [7, 333, 502, 515, 1100]):
        parts.update(batch)
        parts.save(tmp_path / "state.npz")
        parts = ChangeTracker.load(tmp_path / "state.npz")
    assert parts.evidence == whole.evidence
