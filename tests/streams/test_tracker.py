import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.streams.cases import (
    ADDED,
    REMOVED,
    SCENARIOS,
    changed_chain,
    gaussian,
    mixed,
    stream,
)
from benchmarks.streams.plain_numpy import PlainExperts
from slice_miqp import ChangeTracker, InputError
from slice_miqp.data import models
from slice_miqp.streams.tracker import bets
from slice_miqp.streams.tracker.bets import BETS, Experts
from slice_miqp.streams.tracker.recent import Trace
from slice_miqp.streams.tracker.whitening import Whitener

CHAIN = models.chain(10)


def with_change(change="add", before=800, after=500, seed=0, scenario=gaussian):
    return stream(scenario, [(CHAIN, before), (changed_chain(change), after)], seed)


def wealth_of(experts):
    """Return ln max(W, 1), of shape (pairs, bets)."""
    tile, lane = divmod(experts._slots, bets.WIDTH)
    return bets._fields(experts.arrays()["experts_tiles"])[tile, : len(BETS), lane]


def test_the_wealth_of_known_scores():
    experts = Experts(np.array([0]), np.array([1]), np.zeros(1), threshold=50.0)
    experts.refer(np.tile([1.0, 0.0], (1000, 1)), 0)
    wealth = []
    for seen, score in enumerate([0, 3, 5, -3], 1000):
        experts.observe(np.array([[1.0, score]]), seen)
        wealth.append(wealth_of(experts)[0, BETS.index(0.6)])
    up, down = np.expm1([1.8, -1.8])
    steps = [0, 1.8 - up / 1002, 1.8 - 2 * up / 1003, -1.8 - (2 * up + down) / 1004]
    assert wealth == pytest.approx(np.cumsum(steps), abs=1e-6)


@pytest.mark.parametrize(("reference", "loss"), [(0, np.inf), (300, 0.1), (3000, 0.002)])
def test_the_wealth_is_just_below_that_of_the_exact_rule(reference, loss):
    rng = np.random.default_rng(0)
    first, second = np.triu_indices(20, 1)
    rho, series = rng.uniform(-0.6, 0.6, 190), rng.standard_t(4, (reference + 220, 20))
    experts, plain = Experts(first, second, rho, 500.0), PlainExperts(first, second, rho)
    if reference:
        experts.refer(series[:reference], 0)
    for t, row in enumerate(series):
        plain.observe(row)
        if t < reference:
            plain.wealth[:] = 1.0
        else:
            experts.observe(row[None], t)
            lost = np.log(plain.wealth.T).clip(0) - wealth_of(experts)
            assert -1e-4 < lost.min() <= lost.max() < loss


def test_a_billion_rows_lose_no_precision():
    experts = Experts(np.array([0]), np.array([1]), np.zeros(1), 50.0)
    tile, totals = (bets._fields(part)[0, :, 0] for part in experts.arrays().values())
    tile[bets._EARLIER_COUNT] = totals[bets._ALL_COUNT] = 1e9
    experts.refer(np.tile([1.0, 1.0], (1000, 1)), 10**9)
    gains, inverse = np.split(tile[bets._GAINS : bets._LOG_MEAN], 2)
    sums = (totals[bets._ALL_COUNT] + gains.astype(float)) / inverse
    np.testing.assert_allclose(sums - 1e9, 1000 * np.exp(BETS), rtol=1e-5)


def test_no_row_waits_past_its_alarm():
    """The fastest rise there is: the highest score, after nothing but the lowest."""
    whole, single = (Experts(np.array([0]), np.array([1]), np.zeros(1), 30.0) for _ in range(2))
    rows = np.tile([2.0, 2.0], (20, 1))
    for experts in (whole, single):
        experts.refer(np.tile([2.0, -2.0], (20_000, 1)), 0)
    assert whole.observe(rows, 20_000)[:2] == (8, 0)
    assert [single.observe(rows[:1], 20_000 + t)[:2] for t in range(9)] == [(1, -1)] * 8 + [(0, 0)]


def test_a_missing_score_is_as_if_the_row_had_not_come():
    series = np.random.default_rng(0).normal(size=(40, 2))
    gappy = np.insert(series, [0, 7, 7, 20], [np.nan, 1.0], axis=0)
    both = [Experts(np.array([0]), np.array([1]), np.zeros(1), 50.0) for _ in range(2)]
    both[0].observe(series, 0)
    both[1].observe(gappy, 0)
    assert np.array_equal(wealth_of(both[0]), wealth_of(both[1]))


def test_wealth_does_not_overflow():
    experts = Experts(np.array([0]), np.array([1]), np.zeros(1), 1e9)
    experts.refer(np.tile([2.0, -2.0], (20_000, 1)), 0)
    assert experts.observe(np.tile([2.0, 2.0], (20_000, 1)), 20_000)[1] == -1
    assert 1e4 < wealth_of(experts).max() < 1e5


@pytest.mark.parametrize("pair", [(0, 5), (90, 99)])  # in the first thread's share, and the last's
def test_threads_change_no_alarm_and_no_evidence(pair):
    rows = np.random.default_rng(0).normal(size=(1300, 100))
    rows[1000:, pair[1]] += rows[1000:, pair[0]]
    alone, shared = (ChangeTracker(warm_up=500, lags=(), n_jobs=n_jobs) for n_jobs in (1, 3))
    assert [change.pair for change in alone.update(rows)] == [pair]
    assert shared.update(rows) == alone.changes
    assert shared.evidence == alone.evidence


def test_notes_are_records():
    rows = pd.DataFrame(CHAIN.sample(400, 0)[:, :3], columns=["a", "b", "c"]).assign(c=np.nan)
    rows.loc[350, "b"] = 1e6
    tracker = ChangeTracker()
    tracker.update(rows)
    assert [(note.kind, note.columns, note.figures) for note in tracker.notes] == [
        ("skipped_missing_cells", ("c",), {"cells": 400}),
        ("skipped_wild_cells", ("b",), {"cells": 1}),
        ("unwatched_columns", ("c",), {}),
    ]


@pytest.mark.parametrize("lags", [(), (1,), (5,), (7,), (12,), (24,), (52,)])
def test_the_warm_up_chooses_the_lags(lags):
    rows = CHAIN.sample(600, 0)
    for t in range(max(lags, default=600), 600):
        rows[t] += 0.7 * rows[t - lags[0]]
    whitener = Whitener.fit(rows[300:], None)
    assert tuple(whitener.lags) == lags
    np.testing.assert_allclose(whitener.coef, 0.7, atol=0.17)


def test_one_seasonal_column_among_many_is_found():
    rows = np.random.default_rng(0).normal(size=(300, 100))
    for t in range(7, 300):
        rows[t, 0] += 0.5 * rows[t - 7, 0]
    assert Whitener.fit(rows, None).lags.tolist() == [7]


@pytest.mark.parametrize("name", SCENARIOS)
def test_streams_without_a_change_are_quiet(name):
    streams = [stream(SCENARIOS[name], [(CHAIN, 2300)], [7, run]) for run in range(8)]
    assert sum(bool(ChangeTracker().update(rows)) for rows in streams) <= 1


@pytest.mark.parametrize(
    ("change", "pair", "most"), [("add", ADDED, 150), ("remove", REMOVED, 200)]
)
def test_a_change_is_found_soon_and_named(change, pair, most):
    streams = [with_change(change, 1300, 600, seed) for seed in range(20)]
    found = [ChangeTracker().update(rows)[0] for rows in streams]
    assert 0 < np.median([c.row - 1300 for c in found]) <= most
    assert np.median([abs(c.start - 1300) for c in found]) <= 20
    direction, edges = ("up", ((pair,), ())) if change == "add" else ("down", ((), (pair,)))
    assert sum((c.pair, c.direction) == (pair, direction) for c in found) >= 19
    assert sum((c.added, c.removed) == edges for c in found) >= 18


def test_it_relearns_and_goes_on():
    stretches = [(CHAIN, 800), (changed_chain("add"), 3000), (CHAIN, 800)]
    rows, tracker = stream(mixed, stretches, 0), ChangeTracker()
    (first,) = tracker.update(rows[:1000])
    assert (first.after, first.added, tracker.graph, tracker.reference_rows) == (None,) * 3 + (0,)
    (second,) = tracker.update(rows[1000:])
    assert (first.added, first.relearned_at) == ((ADDED,), first.start + 299)
    assert (second.pair, second.direction, second.removed) == (ADDED, "down", (ADDED,))
    assert abs(second.start - 3800) < 50
    assert tracker.reference_rows == len(rows) - second.start
    assert tracker.changes == [first, second]


def test_history_counts_as_reference_rows():
    rows = with_change(before=3000, after=150)
    tracker = ChangeTracker(history=rows[:3000])
    assert (tracker.reference_rows, tracker.n_rows) == (3000, 0)
    (change,) = tracker.update(rows[3000:])
    assert change.pair == ADDED
    assert 0 <= change.start < 20 < change.row < 150


@pytest.mark.parametrize("n", [0, 10, 100])
def test_a_short_history_counts_towards_the_warm_up(n):
    rows = with_change()
    (plain,), (change,) = (
        ChangeTracker().update(rows),
        ChangeTracker(history=rows[:n]).update(rows[n:]),
    )
    assert (change.row, change.start) == (plain.row - n, plain.start - n)


def dated(rows):
    index = pd.date_range("2020-01-01", periods=len(rows))
    return pd.DataFrame(rows, index, [f"s{j}" for j in range(rows.shape[1])])


def test_frames_name_the_pair_and_the_rows():
    frame = dated(with_change())
    (change,) = ChangeTracker().update(frame)
    assert change.pair == ("s2", "s7")
    assert change.row_label == str(frame.index[change.row].date())
    assert change.start_label == str(frame.index[change.start].date())


@settings(max_examples=12)
@given(st.lists(st.integers(0, 1300) | st.sampled_from([0, 10, 30, 300, 950]), max_size=5))
def test_batches_and_resumes_change_nothing(tmp_path_factory, cuts):
    rows = with_change(scenario=mixed)
    rows[[3, 400], [1, 2]], rows[500, 4], rows[600:650, 5] = np.nan, 1e30, 0.5
    frame, path = dated(rows), tmp_path_factory.mktemp("state") / "tracker.npz"
    whole, tracker = ChangeTracker(), ChangeTracker()
    assert whole.update(frame)[0].after is not None
    for first, end in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True):
        tracker.update(frame.iloc[first:end])
        tracker.save(path)
        tracker = ChangeTracker.load(path)
    assert [c.to_json() for c in tracker.changes] == [c.to_json() for c in whole.changes]
    assert (tracker.evidence, tracker.notes) == (whole.evidence, whole.notes)


def test_rows_beyond_an_alarm_do_not_reach_the_graph_before_it():
    rows = models.triangle(10).sample(1500, 0)
    rows[1000:, 7] += rows[1000:, 5]
    whole, tracker = ChangeTracker(), ChangeTracker()
    for row in rows:
        tracker.update(row)
    assert [c.to_json() for c in whole.update(rows)] == [c.to_json() for c in tracker.changes] != []


@pytest.mark.parametrize("seed", range(3))
def test_one_row_at_a_time_changes_nothing(seed):
    rows, whole, tracker = with_change(seed=seed), ChangeTracker(), ChangeTracker()
    assert whole.update(rows) == [change for row in rows for change in tracker.update(row)] != []
    assert tracker.evidence == whole.evidence
    np.testing.assert_equal(tracker._arrays(), whole._arrays())


@pytest.mark.parametrize(
    ("cells", "value"),
    [
        (np.s_[100, 4], 1e300),
        (np.s_[500, 4], -1e12),
        (np.s_[400:600, 4], 0.25),
        (np.s_[400:600, 4], -9999.0),
        (np.s_[350:, 4], np.nan),
        (np.s_[:, 4], 1.0),
        (np.s_[:400, 2], 0.0),
        (np.s_[:400], np.nan),
        (np.s_[500:700], np.nan),
        (np.s_[::5, 7], np.nan),
    ],
)
def test_a_faulty_sensor_raises_no_alarm_and_hides_no_change(cells, value):
    rows = with_change(before=1500)
    rows[cells] = value
    tracker = ChangeTracker()
    (change,) = tracker.update(rows)
    assert (change.pair, change.added) == (ADDED, (ADDED,))
    assert 1500 < change.row < 1750
    assert tracker.notes[0].startswith("Skipped")


def test_twins_and_counters_do_no_harm():
    rows = with_change()
    tracker = ChangeTracker()
    (change,) = tracker.update(np.column_stack([rows, 2 * rows[:, 0], np.arange(len(rows))]))
    assert change.pair == ADDED
    assert tracker.notes == ("Not watched, as constant, absent or free of noise: 11.",)


def test_memory_is_flat():
    rng, tracker, model = np.random.default_rng(0), ChangeTracker(alpha=1e-6), models.chain(3)
    tracker.update(model.sample(1000, rng))
    tracemalloc.start()
    peaks = []
    for _ in range(2):
        for _ in range(25):
            tracker.update(model.sample(10_000, rng))
        peaks.append(tracemalloc.get_traced_memory()[1])
    tracemalloc.stop()
    assert peaks[1] - peaks[0] < 50_000


def test_a_full_trace_keeps_its_peaks():
    trace = Trace(1)
    for row in range(10_000):
        trace.add(row, float(row == 1234), None)
    assert 1000 < len(trace.points) <= 2048
    assert (1234, 1.0, None) in trace.points


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"alpha": 0}, "alpha"),
        ({"horizon": 0.5}, "horizon"),
        ({"warm_up": 10}, "warm_up"),
        ({"lags": 7}, "lags must be a sequence"),
        ({"lags": [0]}, "lags"),
        ({"lags": [365]}, "need a warm_up of 734"),
        ({"history": [[1.0, np.inf]]}, "history: column 1, row 0"),
        ({"history": np.ones((5, 1))}, "at least 2 columns"),
    ],
)
def test_bad_parameters_are_named(options, words):
    with pytest.raises(InputError, match=words):
        ChangeTracker(**options)
