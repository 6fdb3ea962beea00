"""Subjects, covariates and the past, against plain least squares and known graphs."""

import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.signal import lfilter

import slice_miqp as sm
from slice_miqp.core.notes import find_note
from slice_miqp.methods.auto import AutoMethod, auto_graph
from slice_miqp.prepare import Preparation, clusters, prepare

MODEL = sm.models.chain(8, strength=0.4)
NAMES = list("abcdefgh")
CHAIN = list(pairwise(NAMES))


def frame(rows, **others):
    return pd.DataFrame(rows, columns=NAMES).assign(**others)


def serial(n, seed=0, memory=0.8):
    return lfilter([1], [1, -memory], MODEL.sample(n + 50, seed), axis=0)[50:]


def diary(seed=0, people=40, days=25):
    rng = np.random.default_rng(seed)
    rows = np.vstack([serial(days, rng, 0.5) + 2 * rng.normal(size=8) for _ in range(people)])
    who = np.repeat([f"p{seed}-{k}" for k in range(people)], days)
    return frame(rows, who=who, date=np.tile(pd.date_range("2020-01-01", periods=days), people))


def kinds(graph):
    return [note.kind for note in graph.notes]


@given(st.integers(0, 1000), st.booleans())
def test_adjusting_is_least_squares_on_dummies(seed, with_gaps):
    rng, n = np.random.default_rng(seed), 60
    who, site, age = rng.permutation(n) % 9, rng.permutation(n) % 3, rng.normal(50, 9, n)
    rows = rng.normal(size=(n, 8)) + np.outer(age, rng.normal(size=8))
    rows[rng.random(rows.shape) < 0.05 * with_gaps] = np.nan
    table = frame(rows, who=who, site=np.array(list("xyz"))[site], age=age)
    options = {"transform": "none", "lags": 0, "skip": ["wild-rows", "totals", "shares"]}
    prepared = prepare(table, AutoMethod(subject="who", adjust=["site", "age"], **options))
    design = np.column_stack([np.eye(9)[who], np.eye(3)[site], age])
    for found, column in zip(prepared.table.values.T, rows.T, strict=True):
        known = ~np.isnan(column)
        expected = column - design @ np.linalg.lstsq(design[known], column[known])[0]
        np.testing.assert_allclose(found, expected, atol=1e-5)
    assert prepared.moments.n - 1 == n - np.linalg.matrix_rank(design)
    assert prepared.labels == tuple(NAMES)


def test_asked_lags_are_least_squares_on_the_last_rows():
    shocks = np.random.default_rng(0).normal(size=(3, 400))
    rows = np.column_stack([lfilter([1], [1, -0.4 * k], shocks[k]) for k in range(3)])
    new = prepare(rows, Preparation(lags=1)).table.values
    for found, column in zip(new.T, rows.T, strict=True):
        expected = column[1:] - np.polyval(np.polyfit(column[:-1], column[1:], 1), column[:-1])
        np.testing.assert_allclose(found - found.mean(), expected, atol=0.01)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda rows: lfilter([1], [1, -0.9], rows, axis=0),
        lambda rows: 50 * np.exp(0.03 * rows.cumsum(axis=0)),
        lambda rows: rows + np.outer(np.linspace(0, 5, len(rows)), np.arange(8) % 3 + 1),
        lambda rows: rows + 0.9 * np.roll(rows[:, :1], 1, axis=0),
    ],
    ids=["memory", "prices", "trends", "another column's past"],
)
def test_the_graph_of_a_series_is_that_of_what_is_new(spoil):
    table = frame(spoil(MODEL.sample(1500, 1)))
    assert auto_graph(table).edges == CHAIN
    assert auto_graph(table, lags=0).edges != CHAIN


@pytest.mark.parametrize("key", ["a", "total", "weighted", "several"])
def test_a_sorted_table_is_left_alone(key):
    rows = MODEL.sample(300, 1)
    rows = rows.round() if key == "several" else rows
    by = {"a": [rows[:, 0]], "total": [rows.sum(axis=1)], "weighted": [rows @ np.arange(8)]}
    ordered, plain = auto_graph(rows[np.lexsort(by.get(key, rows.T))]), auto_graph(rows)
    assert kinds(ordered) == kinds(plain)
    assert ordered.partial_correlation == pytest.approx(plain.partial_correlation)


def test_a_time_column_orders_shuffled_rows():
    table = diary()
    graph, shuffled = auto_graph(table), auto_graph(table.sample(frac=1, random_state=0))
    assert graph.edges == CHAIN
    assert {"subject", "lags"} <= set(kinds(graph))
    assert shuffled.partial_correlation == pytest.approx(graph.partial_correlation, abs=1e-5)
    assert graph.n == 40 * 24


def test_a_gap_in_time_breaks_the_series_only_where_it_matters():
    walk, days = MODEL.sample(3000, 0).cumsum(axis=0), np.arange(3000)
    seen = days % 30 < 10
    assert auto_graph(frame(walk[seen], day=days[seen])).n == 900
    weekdays = pd.bdate_range("2020-01-01", periods=1000)
    assert auto_graph(frame(walk[:1000]).set_index(weekdays)).n == 999


@pytest.mark.parametrize("name", ["batch", "text", "category", "subject_id"])
def test_a_column_that_shifts_the_others_is_used(name):
    rng = np.random.default_rng(0)
    level = rng.integers(12 if name == "subject_id" else 3, size=600)
    cells = {"text": np.array(list("xyz"))[level % 3], "category": pd.Categorical(level)}
    rows = MODEL.sample(600, 0) + 2 * rng.normal(size=(12, 8))[level]
    table = frame(rows, **{name: cells.get(name, level)})
    graph = auto_graph(table)
    assert (graph.labels, graph.edges) == (tuple(NAMES), CHAIN)
    assert auto_graph(table[NAMES]).edges != CHAIN
    assert not {"subject", "covariates"} & {*kinds(auto_graph(table, adjust=None, subject=None))}


def test_a_category_that_shifts_nothing_is_set_aside():
    graph = auto_graph(frame(MODEL.sample(300, 0), sex=["f", "m", "m"] * 100))
    assert [(note.kind, note.columns) for note in graph.notes] == [("set_aside", ("sex",))]


def test_covariates_work_with_more_columns_than_rows():
    rng = np.random.default_rng(0)
    age, batch = rng.normal(size=40), np.arange(40) % 4
    rows = rng.normal(size=(40, 100)) + 3 * rng.normal(size=(4, 100))[batch]
    table = pd.DataFrame(rows + np.outer(age, rng.normal(size=100))).add_prefix("g")
    graph = auto_graph(table.assign(age=age, batch=batch), adjust=["age", "batch"])
    assert (len(graph.labels), graph.edges) == (100, [])


@pytest.mark.parametrize("estimator", [sm.SLICE, sm.DICE])
def test_the_published_methods_remove_only_what_is_asked(estimator):
    table = diary()
    assert estimator(2, 0.4, subject="who", lags=1).fit(table).graph_.edges == CHAIN
    plain = estimator(2, 0.4).fit(table).graph_
    assert plain.edges == estimator(2, 0.4).fit(table[NAMES]).graph_.edges != CHAIN


def test_score_is_the_density_of_each_row_given_its_past():
    fit = pickle.loads(pickle.dumps(sm.AutoSLICE().fit(serial(4000))))
    rows = serial(500, 1)
    truth = stats.multivariate_normal(cov=MODEL.covariance).logpdf(rows[1:] - 0.8 * rows[:-1])
    assert np.isnan(fit.score_samples(rows)).tolist() == [True] + [False] * 499
    assert fit.score(rows) == pytest.approx(truth.mean(), abs=0.03)


def test_new_subjects_are_scored_about_their_own_means():
    fit = sm.AutoSLICE().fit(diary())
    assert fit.score(diary(1)) == pytest.approx(fit.score(diary()), abs=0.3)


def test_unnamed_runs_are_found_where_they_are():
    rng = np.random.default_rng(0)
    run = np.repeat(np.arange(30), rng.integers(5, 40, 30))
    graph = auto_graph(frame(MODEL.sample(len(run), 0) + 3 * rng.normal(size=(30, 8))[run]))
    assert graph.edges == CHAIN
    assert 30 <= find_note(graph.notes, "runs").figures["runs"] <= 40


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"adjust": ["weight"]}, "in adjust, 'weight' is not a column"),
        ({"subject": "whom"}, "in subject, 'whom' is not a column; did you mean 'who'"),
        ({"subject": "who", "adjust": "who"}, "cannot be the subject"),
        ({"adjust": ["who", "a", "b", "c", "d"]}, "uses up the rows"),
        ({"adjust": NAMES}, "no column is left"),
        ({"time": "who"}, "neither dates nor numbers"),
        ({"lags": 5}, "lags=5 needs 14 rows"),
        ({"lags": -1}, "lags, if not 'auto',"),
        ({"factors": 7}, "factors=7 is too many"),
        ({"skip": ["code"]}, "skip must list"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(sm.InputError, match=message):
        auto_graph(diary(people=6, days=2), **options)


def test_a_covariance_matrix_cannot_be_adjusted():
    with pytest.raises(sm.InputError, match="lags=1 needs the rows"):
        auto_graph(sm.Moments.from_data(serial(50)), lags=1)


def test_years_that_run_from_the_newest_are_the_time():
    table = frame(serial(400), year=np.arange(1600, 2000))
    graph = auto_graph(table.iloc[::-1])
    assert graph.labels == tuple(NAMES)
    assert graph.edges == CHAIN
    np.testing.assert_allclose(graph.weights, auto_graph(table).weights)


def hourly(n, seed):
    phases = np.arange(8) / 3
    return serial(n, seed) + 4 * np.sin(2 * np.pi * np.arange(n)[:, None] / 24 + phases)


@pytest.mark.parametrize("dated", [False, True])
def test_a_daily_cycle_is_removed(dated):
    plain, table = frame(serial(900, 1)), frame(hourly(900, 1))
    table.iloc[5::40, 2] = np.nan
    if dated:
        when = pd.date_range("2020-01-01", periods=900, freq="h")
        plain, table = (
            plain.assign(when=when),
            table.assign(when=when).sample(frac=1, random_state=0),
        )
    model, reference = sm.AutoSLICE().fit(table), sm.AutoSLICE().fit(plain)
    assert find_note(model.graph_.notes, "cycles").figures["periods"] == [24]
    assert "cycles" not in kinds(reference.graph_)
    assert model.graph_.edges == CHAIN
    np.testing.assert_allclose(model.precision_, reference.precision_, atol=0.05)
    later = table.sort_index().iloc[607:].dropna(axis=0).index
    assert model.score(table.loc[later] if dated else frame(hourly(900, 1)[607:])) == pytest.approx(
        reference.score(plain.iloc[607:]), abs=0.2
    )


def scattered(seed, sizes):
    """Return a chain's rows about levels of their subjects, in random order, and each subject."""
    rng = np.random.default_rng(seed)
    who = rng.permutation(np.arange(len(sizes)).repeat(sizes))
    rows = sm.models.chain(45).sample(len(who), rng) + 1.4 * rng.normal(size=(len(sizes), 45))[who]
    return pd.DataFrame(rows).add_prefix("x"), who


@pytest.mark.parametrize("sizes", [[20] * 30, [4] * 150, range(3, 35)])
def test_unnamed_subjects_in_random_order_give_the_fit_of_named_ones(sizes):
    table, who = scattered(0, list(sizes))
    table.iloc[::17, 3] = np.nan
    model = sm.AutoSLICE().fit(table)
    named = sm.AutoSLICE(subject="who").fit(table.assign(who=who))
    assert find_note(model.graph_.notes, "clusters").figures == {"groups_found": len(sizes)}
    assert model.graph_.edges == named.graph_.edges
    # A stray row or two may be put with another subject; a score is about -63.
    assert model.score(table) == pytest.approx(named.score(table.assign(who=who)), abs=0.2)
    assert len(auto_graph(table, subject=None).pairs) > 1.5 * len(model.graph_.pairs)


def test_tables_that_are_only_not_gaussian_have_no_clusters():
    from sklearn import datasets

    rng = np.random.default_rng(0)
    plain, arc = sm.models.chain(20).sample(500, rng), rng.uniform(0, 6, (500, 1))
    tables = {
        "cancer": datasets.load_breast_cancer().data,
        "wine": datasets.load_wine().data,
        "curve": np.sin(arc * rng.uniform(0.5, 2, 20) + np.arange(20)) + 0.05 * plain,
        "three kinds": plain + 3 * rng.normal(size=(3, 20))[rng.integers(3, size=500)],
        "copies": np.tile(plain[:125], (4, 1)),
    }
    for name, rows in tables.items():
        notes = prepare(rng.permutation(rows), AutoMethod(skip=["repeats"])).notes
        assert find_note(notes, "clusters") is None, name


@pytest.mark.parametrize("n", [34, 50, 70])
def test_chance_gaps_among_few_gaussian_rows_make_no_clusters(n):
    rng = np.random.default_rng(n)
    for causes in [1, 2, 3] * 10:
        rows = rng.normal(size=(n, causes)) @ rng.normal(size=(causes, 12))
        assert "clusters" not in kinds(prepare(rows + rng.normal(0, 0.1, (n, 12)), AutoMethod()))


def patterned(name, n, seed):
    """Return a series with a pattern in time, whose size differs among the columns."""
    time, sizes = np.linspace(0, 1, n)[:, None], np.array([5, -4, 6, 3, -5, 4, 2, -6])
    pattern = {
        "wave": np.sin(2 * np.pi * time * n / 17.3 + np.arange(8)),
        "shifts": (np.arange(n)[:, None] % 22 < 8) / 2,
        "growth": 2 / (1 + np.exp(-12 * (time - np.linspace(0.3, 0.7, 8)))),
        "decay": 2 * np.exp(-time * np.arange(3, 11)),
        "jump": time > 0.6,
    }[name]
    return frame(serial(n, seed, 0.4) + sizes * pattern)


@pytest.mark.parametrize("name", ["wave", "shifts", "growth", "decay", "jump"])
def test_a_pattern_in_time_leaves_the_fit_of_the_rows_without_it(name):
    table = patterned(name, 900, 1)
    table.iloc[5::40, 2] = np.nan
    model, reference = sm.AutoSLICE().fit(table), sm.AutoSLICE().fit(frame(serial(900, 1, 0.4)))
    assert ("cycles" if name in ("wave", "shifts") else "drift") in kinds(model.graph_)
    assert kinds(reference.graph_) == ["lags"]
    assert model.graph_.edges == CHAIN
    np.testing.assert_allclose(model.precision_, reference.precision_, atol=0.08)
    assert model.score(patterned(name, 900, 2)) == pytest.approx(
        reference.score(frame(serial(900, 2, 0.4))), abs=0.3
    )


def test_the_notes_give_a_cycle_s_length_and_count_the_jumps():
    cycles = find_note(auto_graph(patterned("wave", 900, 1)).notes, "cycles")
    assert cycles.figures["periods"] == [17.3]
    assert find_note(auto_graph(patterned("jump", 900, 1)).notes, "drift").figures["jumps"] == 1


@pytest.mark.parametrize("memory", [0.3, 0.8, 0.95, 1.0])
def test_memory_and_wild_rows_are_not_taken_for_patterns(memory):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        shocks = MODEL.sample(400, rng) * np.sqrt(4 / rng.chisquare(4, (400, 1)))
        notes = prepare(lfilter([1], [1, -memory], shocks, axis=0), AutoMethod()).notes
        assert not {"cycles", "drift"} & {note.kind for note in notes}


@pytest.mark.parametrize(
    ("filter_", "noise"), [([1, -1.5, 0.5], 0), ([1, -0.9], 1.5), ([1, -1], 1.5)]
)
def test_momentum_and_memory_under_noise_are_not_taken_for_a_trend(filter_, noise):
    for seed in range(10):
        rows = lfilter([1], filter_, MODEL.sample(600, seed), axis=0)
        rows += noise * MODEL.sample(600, seed + 10)
        assert "drift" not in kinds(prepare(rows, AutoMethod()))


def test_runs_are_found_under_a_strong_cycle():
    levels = 1.5 * np.random.default_rng(1).normal(size=(20, 8)).repeat(20, axis=0)
    wave = 4 * np.sin(2 * np.pi * np.arange(400)[:, None] / 7 + np.arange(8))
    graph = auto_graph(frame(MODEL.sample(400, 0) + levels + wave))
    assert {"runs", "cycles"} <= set(kinds(graph))
    assert graph.edges == CHAIN


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("unit", "offset"), [(1e100, 0), (1e-100, 0), (1, 1e9)])
@pytest.mark.parametrize("name", ["clusters", "wave", "growth", "jump"])
def test_units_and_offsets_change_neither_the_edges_nor_the_score(name, unit, offset):
    table = scattered(0, [20] * 30)[0] if name == "clusters" else patterned(name, 600, 1)
    moved = table * unit + offset
    model, reference = sm.AutoSLICE().fit(moved), sm.AutoSLICE().fit(table)
    assert model.graph_.edges == reference.graph_.edges
    assert kinds(prepare(moved * unit, AutoMethod())) == kinds(prepare(table, AutoMethod()))
    score = model.score(moved) + table.shape[1] * np.log(unit)
    assert score == pytest.approx(reference.score(table), abs=0.01)


def test_a_long_table_of_a_few_kinds_or_of_a_curve_is_not_clustered_whole(monkeypatch):
    rng, lengths, cut = np.random.default_rng(0), [], clusters._cut
    monkeypatch.setattr(clusters, "_cut", lambda rows: lengths.append(len(rows)) or cut(rows))
    rows = rng.normal(size=(3000, 20)) + 3 * rng.normal(size=(3, 20))[rng.integers(3, size=3000)]
    curve = np.sin(rng.uniform(0, 6, (3000, 1)) * rng.uniform(0.5, 2, 20) + np.arange(20))
    for table in (rows, curve + rng.normal(0, 0.05, curve.shape)):
        assert "clusters" not in kinds(prepare(table, AutoMethod()))
    assert max(lengths) <= 600
    assert "clusters" in kinds(prepare(scattered(0, [130] * 10)[0], AutoMethod()))


def test_a_few_new_rows_without_a_time_keep_the_fitted_cycle():
    model, rows = sm.AutoSLICE().fit(frame(hourly(900, 1))), frame(hourly(900, 2))
    scores = [model.score(rows[first : first + 6]) for first in range(5, 800, 41)]
    assert np.mean(scores) == pytest.approx(model.score(rows), abs=1.5)


@pytest.mark.parametrize(
    ("step", "parts"),
    [
        ("D", ["year", "month", "day"]),
        ("h", ["hour"]),
        ("h", ["month", "day", "hour"]),
        ("20min", ["day", "hour"]),
    ],
)
def test_parts_of_a_date_that_start_again_do_not_order_the_rows(step, parts):
    dates = pd.date_range("2001-01-01", periods=1500, freq=step)
    table = frame(serial(1500, memory=0.95), **{part: getattr(dates, part) for part in parts})
    graph = auto_graph(table)
    assert (graph.labels, graph.edges) == (tuple(NAMES), CHAIN)
    assert list(find_note(graph.notes, "date_parts").columns) == parts
