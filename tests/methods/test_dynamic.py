"""DynamicSLICE against simulated truth, brute force and least squares."""

import io
import pickle
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.utils.estimator_checks import parametrize_with_checks

import slice_miqp as sm
from benchmarks.dynamic.diaries import diary, disturbed
from slice_miqp.cli.main import main
from slice_miqp.core.notes import Note, find_note
from slice_miqp.methods.dynamic.process import Process
from slice_miqp.methods.dynamic.subsets import search_past

ROLES = {"subject": "subject", "time": "time", "n_jobs": 1}


@pytest.fixture(scope="module")
def study():
    return diary(0, 120, 24, 5)


def effects(rows, **options):
    return sm.dynamic_graph(rows, **ROLES | options).temporal


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame(), atol=1e-6)


def test_the_three_networks_are_found(study):
    model = sm.DynamicSLICE().fit(study.rows)
    assert np.array_equal(model.temporal_.adjacency, study.effects != 0)
    assert np.array_equal(model.graph_.adjacency, study.within)
    assert (model.between_.adjacency != study.between).sum() <= 2
    assert (model.temporal_.n, model.graph_.n, model.between_.n) == (120 * 23, 120 * 23, 120)


def test_a_long_series_gives_least_squares_at_the_right_lag():
    rows = np.random.default_rng(0).normal(size=(3000, 3)) * [1, 10, 0.1]
    rows[2:, 0] += 0.05 * rows[:-2, 1]
    model = sm.DynamicSLICE(lags=3).fit(rows)
    slope = np.polyfit(rows[1:-2, 1], rows[3:, 0], 1)[0] * rows[:, 1].std() / rows[:, 0].std()
    [found] = model.temporal_.to_frame().itertuples(index=False)
    assert found == pytest.approx((1, 0, 2, slope, 1), abs=1e-3)
    assert model.between_ is None


def test_the_leading_subsets_and_their_evidence_are_those_of_brute_force():
    rng = np.random.default_rng(1)
    past = rng.normal(size=(80, 6)) + rng.normal(size=(80, 1))
    now = past[:, :2] @ [0.5, -0.4] + rng.normal(size=80)
    found = search_past(sm.Moments.from_data(np.column_stack([past, now]), True), 80, 1.0, 1)
    evidence = {}
    for chosen in product([False, True], repeat=6):
        left = now - past[:, chosen] @ np.linalg.lstsq(past[:, chosen], now)[0]
        evidence[chosen] = -40 * np.log(left @ left / (now @ now)) - sum(chosen) * np.log(20) / 2
    listed = [tuple(members) for members in found.members.tolist()]
    assert found.log_evidence == pytest.approx([evidence[x] for x in listed], abs=1e-5)
    assert set(sorted(evidence, key=evidence.get)[-8:]) <= set(listed)


@pytest.mark.parametrize("kept", [1.0, 0.75])
def test_short_series_with_gaps_have_no_centring_bias(kept):
    truth = diary(1, 3000, 7, 4)
    graph = sm.dynamic_graph(truth.rows.sample(frac=kept, random_state=0), **ROLES)
    own = graph.temporal.partial_correlation.diagonal()  # least squares is 0.2 too low
    assert own == pytest.approx(truth.effects.diagonal(), abs=0.04)
    assert np.array_equal(graph.temporal.adjacency, truth.effects != 0)
    assert np.array_equal(graph.between.adjacency, truth.between)


def test_the_noise_of_short_means_makes_no_edges_between_subjects():
    rng = np.random.default_rng(0)
    cells = sm.models.chain(4, 0.5).sample(9000, rng) + rng.normal(size=(1500, 4)).repeat(6, axis=0)
    rows = pd.DataFrame(cells).assign(who=np.arange(9000) // 6)
    assert sm.AutoSLICE().fit(rows.groupby("who").mean().to_numpy()).graph_.edges
    graph = sm.dynamic_graph(rows, subject="who")
    assert (graph.edges, graph.between.edges) == ([(0, 1), (1, 2), (2, 3)], [])
    assert graph.temporal.edges == []


def test_order_units_and_levels_change_nothing(study):
    rows = study.rows.sample(frac=1, random_state=0)
    rows = rows.assign(x0=rows.x0 * 1e9, x1=rows.x1 * 1e-9, x2=rows.x2 - 1e4)
    rows["time"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rows.time, "D")
    found, expected = (sm.dynamic_graph(x, **ROLES) for x in (rows, study.rows))
    assert_same(found.temporal, expected.temporal)
    assert found.edges == expected.edges
    assert found.between.weights == pytest.approx(expected.between.weights, abs=1e-6)


@pytest.mark.parametrize("beeps", [2, 3, 6])
def test_no_effect_reaches_over_a_night(study, beeps):
    day, beep = np.divmod(study.rows.time, beeps)
    by_day = effects(study.rows.assign(day=day, time=beep), day="day")
    stamps = pd.Timestamp("2024-01-01") + pd.to_timedelta(24 * day + 3 * beep, "h")
    by_clock = effects(study.rows.assign(time=stamps))
    assert by_day.n == by_clock.n == 120 * 24 * (beeps - 1) // beeps
    assert by_day.labels == by_clock.labels
    assert effects(study.rows.assign(time=stamps), max_gap=pd.Timedelta("1D")).n == 120 * 23


def test_a_missed_row_is_a_gap_whether_absent_or_empty(study):
    missed = np.random.default_rng(0).random(len(study.rows)) < 0.4
    empty = study.rows.copy()
    empty.iloc[missed, 2:] = np.nan
    absent = effects(study.rows[~missed])
    assert_same(effects(empty), absent)
    seen = ~missed.reshape(120, 24)
    followers = (seen[:, 1:] & seen[:, :-1]).sum(axis=1)
    assert absent.n == followers[followers > 1].sum()


def test_missing_cells_bias_no_effect():
    truth = diary(2, 1, 8000, 4)
    rows = truth.rows.copy()
    rows.iloc[:, 2:] = rows.iloc[:, 2:].mask(np.random.default_rng(0).random((8000, 4)) < 0.25)
    whole = effects(truth.rows).partial_correlation
    assert effects(rows).partial_correlation == pytest.approx(whole, abs=0.04)


def test_subjects_with_too_few_rows_leave_the_effects_alone(study):
    few = diary(5, 10, 2, 5).rows.iloc[:-1]
    graph = sm.dynamic_graph(
        pd.concat([study.rows, few.assign(subject=few.subject + 500)]), **ROLES
    )
    assert graph.temporal.edges == effects(study.rows).edges
    assert (graph.temporal.n, graph.between.n) == (120 * 23, 130)


@pytest.mark.parametrize(("subjects", "length"), [(3, 100), (300, 3)])
def test_too_few_or_too_short_series_have_no_network_between_them(subjects, length):
    graph = sm.dynamic_graph(diary(0, subjects, length, 4).rows, **ROLES)
    assert graph.between is None
    assert find_note(graph.notes, "no_between")


def test_a_row_that_stands_twice_or_has_no_time_is_left_out(study):
    rows = pd.concat([study.rows, study.rows.iloc[[7]], study.rows.iloc[[9]].assign(time=np.nan)])
    assert_same(effects(rows), effects(study.rows))


def test_trends_covariates_and_totals_make_no_effects():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(1200, 4)), columns=list("abcd"))
    rows = rows.assign(subject=np.arange(1200) // 60, time=np.arange(1200) % 60)
    rows["dose"] = np.sin(np.arange(1200) / 5)
    rows[["a", "b"]] += rows[["time"]].to_numpy() / 15
    rows[["c", "d"]] += 2 * rows[["dose"]].to_numpy()
    graph = sm.dynamic_graph(rows.assign(total=rows.a + rows.b + rows.c), adjust=["dose"], **ROLES)
    assert graph.edges == graph.temporal.edges == []
    assert list(find_note(graph.temporal.notes, "trend").columns) == ["a", "b"]


def test_a_column_that_is_fixed_within_subjects_joins_only_their_levels(study):
    age = 1e6 * (study.levels[:, 0] + np.random.default_rng(0).normal(size=120)).repeat(24)
    graph = sm.dynamic_graph(study.rows.assign(age=age, empty=np.nan, flat=1.0), **ROLES)
    assert not graph.degree[5:].any()
    assert graph.temporal.edges == effects(study.rows).edges
    assert [edge for edge in graph.between.edges if "age" in edge] == [("x0", "age")]


@pytest.mark.filterwarnings("error")
def test_a_constant_table_has_no_edges():
    graph = sm.dynamic_graph(np.ones((30, 3)))
    assert graph.edges == graph.temporal.edges == []


def test_effects_that_differ_between_subjects_are_not_taken_for_shared_ones():
    rng = np.random.default_rng(0)
    own, cells = rng.normal(0, 0.15, (40, 6, 6)), rng.normal(size=(40, 200, 6))
    for t in range(1, 200):
        cells[:, t] += np.einsum("si,sij->sj", cells[:, t - 1], own)
    rows = pd.DataFrame(cells.reshape(-1, 6)).assign(who=np.arange(8000) // 200)
    temporal = sm.dynamic_graph(rows, subject="who").temporal
    assert temporal.edges == []
    assert find_note(temporal.notes, "uneven_effects")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda rows: rows, {"subject": "person"}, "in subject.*'person'"),
        (lambda rows: rows, {"day": "date"}, "in day.*'date'"),
        (lambda rows: rows, {"day": "time"}, "cannot be the day"),
        (lambda rows: rows, {"subject": None}, "same 'time'.*name subject"),
        (lambda rows: rows.assign(time=rows.time // 2), {}, "rows 0 and 1.*name day"),
        (lambda rows: rows[rows.time < 2], {}, "too few rows follow each other"),
        (lambda rows: rows.assign(time=np.nan), {}, "too few rows follow each other"),
        (lambda rows: rows, {"lags": 23}, "from its row 25"),
        (lambda rows: rows, {"lags": 0}, "lags"),
        (lambda rows: rows, {"time": None, "max_gap": 2}, "needs a time column"),
        (sm.Moments.from_data, {}, "needs the rows"),
    ],
)
def test_bad_input_is_named(study, change, options, message):
    with pytest.raises(sm.InputError, match=message):
        effects(change(study.rows), **options)


def test_new_rows_are_scored_given_their_past():
    truth = diary(3, 1, 4000, 4)
    rows = truth.rows.iloc[:, 2:].to_numpy()
    model = pickle.loads(pickle.dumps(sm.DynamicSLICE().fit(rows[:3000])))
    shocks = np.cov((rows[3001:] - rows[3000:-1] @ truth.effects).T)
    best = -(np.linalg.slogdet(2 * np.pi * shocks)[1] + 4) / 2
    assert model.score(rows[3000:]) == pytest.approx(best, abs=0.02)
    assert np.isnan(model.score_samples(rows[3000:])).nonzero()[0].tolist() == [0]


_NEEDS_ORDER = ["check_methods_sample_order_invariance", "check_methods_subset_invariance"]


@parametrize_with_checks(
    [sm.DynamicSLICE()],
    expected_failed_checks=lambda _: dict.fromkeys(_NEEDS_ORDER, "a row's score needs its past"),
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_the_command_prints_and_writes_every_network(study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    day, beep = np.divmod(study.rows.time, 8)
    rows = study.rows.drop(columns="time").assign(day=day, beep=beep)
    rows.sample(frac=1, random_state=0).to_csv("diary.csv", index=False)
    words = "fit diary.csv --method dynamic --subject subject --day day --time beep"
    files = " -o all.json -o a.temporal.csv -o a.between.svg -o a.temporal.svg -o a.html"
    result = CliRunner().invoke(main, (words + files).split())
    assert result.exit_code == 0, result.output
    assert "\ntemporal,x0,x0,1," in result.stdout
    graph, printed = sm.load_graph("all.json"), pd.read_csv(io.StringIO(result.stdout))
    assert_same(graph.temporal, effects(rows, day="day", time="beep"))
    assert len(pd.read_csv("a.temporal.csv")) == len(graph.temporal.edges)
    for name, network in {
        "temporal": graph.temporal,
        "within": graph,
        "between": graph.between,
    }.items():
        assert printed[printed.network == name].weight.to_numpy() == pytest.approx(network.weights)


@pytest.mark.parametrize(
    ("subjects", "unit", "resampling"),
    [
        (120, "subjects", "halves"),
        (120, "subjects", "bootstrap"),
        (4, "blocks of the series", "halves"),
        (1, "blocks of the series", "bootstrap"),
    ],
)
def test_resamples_keep_each_row_with_its_past(subjects, unit, resampling):
    truth = diary(0, subjects, 2400 // subjects, 4)
    rows, estimator = truth.rows.sample(frac=1, random_state=0), sm.DynamicSLICE(**ROLES)
    graph = sm.stability(estimator, rows, 8, n_jobs=1, resampling=resampling).graph
    assert find_note(graph.notes, "resamples").figures["unit"] == unit
    found = graph.temporal.to_frame().query("source == target")
    assert (found.frequency == 1).all()
    assert (found.upper - found.lower).between(0.01, 0.3).all()
    assert subjects < 8 or graph.between.edge_data["frequency"].max() > 0.5


def test_the_methods_paragraph_covers_the_three_networks(study):
    text = sm.dynamic_graph(study.rows).describe()
    assert all(words in text for words in ("autoregression of order 1", "120 subjects' means"))


@pytest.mark.parametrize("order", ["shuffled", "newest first", "by time"])
@pytest.mark.parametrize(("name", "length"), [("time", 24), ("wave", 4), ("time", 3)])
def test_the_time_is_found_in_any_order_of_rows(study, order, name, length):
    rows = study.rows[study.rows.groupby("subject").cumcount() < length]
    moved = {
        "shuffled": rows.sample(frac=1, random_state=0),
        "newest first": rows[::-1],
        "by time": rows.sort_values("time"),
    }[order].rename(columns={"time": name})
    assert_same(sm.dynamic_graph(moved, n_jobs=1).temporal, effects(rows))


def test_one_series_is_found_with_its_newest_row_first():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["a", "b"])
    rows["b"] += 0.6 * rows.a.shift(fill_value=0)
    assert sm.dynamic_graph(rows.assign(week=range(300))[::-1]).temporal.edges == [("a", "b")]


@pytest.mark.parametrize("levels", [5, 100, 10**6])
def test_a_measured_time_stays_a_variable(study, levels):
    taken = np.random.default_rng(0).integers(levels, size=len(study.rows))
    assert "time" in sm.dynamic_graph(study.rows.assign(time=taken), n_jobs=1).labels


def test_max_gap_takes_any_kind_of_duration(study):
    rows = study.rows.assign(time=pd.Timestamp("2024") + pd.to_timedelta(study.rows.time, "h"))
    assert_same(effects(rows, max_gap=np.timedelta64(90, "m")), effects(rows))


def test_the_methods_paragraph_tells_the_limits_of_the_lagged_effects(study):
    graph = sm.dynamic_graph(study.rows.assign(x0=study.rows.x0 + 0.2 * study.rows.time), **ROLES)
    assert "A linear trend in time was fitted" in graph.describe()
    limits = (Note("A limit.", "work_limit", ["x0"]), Note("A limit.", "centring_bias"))
    text = replace(graph, temporal=replace(graph.temporal, notes=limits)).describe()
    assert "For 1 of the 5 variables the search reached" in text and "removed in full" in text


def test_a_network_that_no_resample_has_gets_no_figures(study):
    rows = study.rows[study.rows.subject.isin(study.rows.subject.unique()[:10])]
    between = sm.stability(sm.DynamicSLICE(**ROLES), rows, 2).graph.between
    assert find_note(between.notes, "failed_resamples") and "0 refits" not in between.describe()


def test_an_absent_network_between_subjects_is_refused_with_its_reason(study, tmp_path):
    graph = sm.dynamic_graph(study.rows[study.rows.groupby("subject").cumcount() < 3], **ROLES)
    with pytest.raises(sm.InputError, match="120 subjects, as their series are too short"):
        graph.save(tmp_path / "run.between.csv")


def errors(temporal, truth):
    """Count the false and the missed effects of columns on others."""
    found, true = temporal.adjacency != 0, truth.effects != 0
    crossed = ~np.eye(len(true), dtype=bool)
    return np.sum(found & ~true & crossed), np.sum(true & ~found & crossed)


@pytest.mark.parametrize(("blank", "lags"), [(0.0, 1), (0.05, 2)])
def test_a_shortlist_finds_what_the_whole_search_does_and_claims_no_proof(blank, lags):
    truth = diary(4, 10, 100, 110 // lags)
    rows = truth.rows.copy()
    cells = rows.iloc[:, 2:]
    rows.iloc[:, 2:] = cells.mask(np.random.default_rng(0).random(cells.shape) < blank)
    short, whole = effects(rows, lags=lags), effects(rows, lags=lags, effort=1.2)
    assert len(set(short.edges) ^ set(whole.edges)) <= 2
    assert sum(errors(short, truth)) <= 0.1 * len(short.edges)
    assert not short.node_data["proved_size"].any() and whole.node_data["proved_size"].all()
    assert "shortlist" in short.describe() and "shortlist" not in whole.describe()


def test_a_shortlist_holds_all_the_sources_of_a_hub_and_the_rival_of_a_source():
    rows = np.random.default_rng(0).normal(size=(1500, 120))
    rows[1:, 0] += 0.3 * rows[:-1, 10:50].sum(axis=1)
    rows[:, 3] = rows[:, 2] + 0.02 * rows[:, 3]
    rows[1:, 1] += 0.3 * rows[:-1, 2]
    found = sm.dynamic_graph(rows, false_share=0.5, n_jobs=1).temporal.to_frame()
    assert set(found.query("target == 0 and probability > 0.9").source) == set(range(10, 50))
    assert 0.5 < found.query("target == 1 and source in (2, 3)").probability.item() < 0.9


def test_a_wide_process_carries_shocks_on_as_its_matrix_does():
    rng, p = np.random.default_rng(0), 70
    coef = rng.normal(0, 0.2, (2 * p + 1, p)) * (rng.random((2 * p + 1, p)) < 0.02)
    weights, loadings = np.full((2 * p + 1, 1), 0.4 / p), np.ones((1, p))
    matrix = np.vstack([(coef + weights @ loadings)[:-1].T, np.eye(p, 2 * p)])
    process = Process(coef, weights, loadings, np.eye(p), True)
    assert process.persistence == pytest.approx(np.abs(np.linalg.eigvals(matrix)).max(), abs=0.01)
    assert list(process.responses(np.eye(2 * p)))[2] == pytest.approx(matrix @ matrix)


def test_too_many_lagged_columns_are_refused():
    with pytest.raises(sm.TooLargeError, match=r"at most 10,000 lagged columns.*are 12,000"):
        sm.dynamic_graph(np.random.default_rng(0).normal(size=(30, 2000)), lags=6)


@pytest.mark.parametrize(("subjects", "length"), [(1, 3000), (100, 50)])
@pytest.mark.parametrize(
    ("process", "added", "kinds"),
    [
        ({}, {"prices": True}, ["changes"]),
        ({}, {"market": 1.0}, ["hidden_past"]),
        ({"memory": (0.5, 0.7)}, {"noise": 0.3}, ["noise"]),
        ({"second": -0.3}, {}, ["lags"]),
        ({}, {"period": 17.3}, ["cycles", "course"]),
        ({}, {"curve": 3.0}, ["drift", "course"]),
    ],
)
def test_disturbances_do_not_pass_for_effects(subjects, length, process, added, kinds):
    truth = diary(200, subjects, length, 12, **process)
    graph = sm.dynamic_graph(disturbed(truth, 200, **added), **ROLES)
    false, missed = errors(graph.temporal, truth)
    assert false <= 1 and missed <= 2
    assert any(note.kind in kinds for note in (*graph.notes, *graph.temporal.notes))


def test_noise_is_allowed_for_at_several_lags():
    truth = diary(201, 100, 50, 12, memory=(0.5, 0.7))
    assert sum(errors(effects(disturbed(truth, 201, noise=0.3), lags=2), truth)) <= 1


def test_columns_that_tell_nothing_do_not_hide_a_cause():
    rows = disturbed(truth := diary(200, 40, 50, 12), 200, market=1.0)
    few, flat = rows.x0.where(rows.index < 3), {f"flat{k}": 1.0 for k in range(5)}
    found = effects(rows.assign(few=few, count=2.0 * rows.time, **flat))
    assert found.edges == effects(rows).edges and errors(effects(rows), truth)[0] <= 1


def test_a_plain_diary_is_taken_as_it_is(study):
    graph = sm.dynamic_graph(study.rows, **ROLES)
    assert not {note.kind for note in graph.notes} & {"changes", "cycles", "drift", "course"}
    assert graph.temporal.notes == ()


def test_a_measured_hub_is_no_hidden_cause():
    rows = np.random.default_rng(0).normal(size=(1000, 12))
    for t in range(1, 1000):
        rows[t] += np.append(0.8, np.full(11, 0.3)) * rows[t - 1, 0]
    assert sm.dynamic_graph(rows).temporal.edges == [(0, j) for j in range(12)]


def test_only_the_columns_that_wander_stand_for_their_changes():
    rows = np.random.default_rng(0).normal(size=(1200, 8))
    rows[1:, 7] += 0.4 * rows[:-1, 0]
    returns = sm.DynamicSLICE().fit(rows[1:800])
    levels = np.hstack([rows[:, :5].cumsum(axis=0), rows[:, 5:]])
    model = sm.DynamicSLICE().fit(levels[:800])
    assert list(find_note(model.graph_.notes, "changes").columns) == [0, 1, 2, 3, 4]
    assert (model.temporal_.edges, model.graph_.edges) == ([(0, 7)], [])
    assert_same(model.temporal_, returns.temporal_)
    assert model.score(levels[800:]) == pytest.approx(returns.score(rows[801:]))
    found = sm.stability(model, levels, 4, n_jobs=1).graph.temporal.to_frame()
    assert found.frequency.tolist() == [1.0]


def test_splits_of_stocks_on_following_days_are_no_effect():
    returns = np.random.default_rng(0).normal(0, 0.01, (800, 20))
    returns[400 + np.arange(10), np.arange(10)] = np.log(0.5)
    assert sm.dynamic_graph(100 * np.exp(returns.cumsum(axis=0))).temporal.edges == []


def test_new_rows_are_scored_given_the_past_of_a_hidden_cause():
    rng = np.random.default_rng(0)
    market = disturbed(truth := diary(0, 1, 4000, 12), 0, market=1.5).iloc[:, 2:].to_numpy()
    market = market + 50 * rng.random(12)
    past = np.column_stack([market[:-1], np.ones(len(truth.rows) - 1)])
    left = market[3001:] - past[3000:] @ np.linalg.lstsq(past[:2999], market[1:3000])[0]
    best = -(np.linalg.slogdet(2 * np.pi * np.cov(left.T))[1] + 12) / 2
    assert sm.DynamicSLICE().fit(market[:3000]).score(market[3000:]) == pytest.approx(best, abs=0.1)


def test_the_time_of_day_is_a_cycle_where_beeps_start_again_each_day():
    truth = diary(0, 1, 1200, 6)
    rows = disturbed(truth, 0, period=6)
    day, beep = np.divmod(rows.time, 6)
    assert sum(errors(effects(rows.assign(day=day, time=beep), day="day"), truth)) <= 1


def as_diary(cells):
    subjects, length, p = cells.shape
    who, time = np.divmod(np.arange(subjects * length), length)
    return pd.DataFrame(cells.reshape(-1, p)).add_prefix("x").assign(subject=who, time=time)


def crossed(graph):
    return {(source, target) for source, target in graph.temporal.edges if source != target}


def kinds_of(graph):
    return {note.kind for note in (*graph.notes, *graph.temporal.notes)}


@pytest.mark.parametrize("seed", [1, 5])
@pytest.mark.parametrize(
    ("subjects", "length", "memory", "effect"),
    [(40, 30, 0.9, 0.8), (50, 10, 0.9, 0.8), (50, 10, 0.95, 0.3), (1, 500, 0.95, 0.3)],
)
def test_a_persistent_hub_is_neither_a_price_nor_hidden(seed, subjects, length, memory, effect):
    cells = np.random.default_rng(seed).normal(size=(subjects, 200 + length, 12))
    for t in range(1, 200 + length):
        cells[:, t, 0] += memory * cells[:, t - 1, 0]
        cells[:, t, 1:] += 0.4 * cells[:, t - 1, 1:] + effect * cells[:, t - 1, :1]
    graph = sm.dynamic_graph(as_diary(cells[:, 200:]), **ROLES)
    assert crossed(graph) >= {("x0", f"x{j}") for j in range(1, 12)}
    assert not kinds_of(graph) & {"changes", "hidden_past"}


def test_no_column_of_a_short_steady_series_wanders():
    for seed in range(40):
        assert "changes" not in kinds_of(sm.dynamic_graph(diary(seed, 1, 100, 12).rows, **ROLES))


def driven(subjects, length, name):
    """Return a diary in which "input" moves x0 and x1 a row later."""
    rng, time = np.random.default_rng(0), np.arange(length)
    given = {"weekend": time % 7 > 4, "phase": time > length / 2, "weather": rng.random(length)}
    cells = rng.normal(size=(subjects, length, 5))
    for t in range(1, length):
        cells[:, t] += 0.4 * cells[:, t - 1] + given[name][t - 1] * np.array([1, -1, 0, 0, 0])
    return as_diary(cells).assign(input=np.tile(given[name], subjects) * 1.0)


@pytest.mark.parametrize(
    ("subjects", "length", "name", "dated"),
    [
        (1, 400, "weekend", True),
        (4, 100, "phase", False),
        *product([40], [28], ["weekend", "phase", "weather"], [False, True]),
    ],
)
def test_the_effects_of_an_input_are_not_taken_for_a_pattern(subjects, length, name, dated):
    rows = driven(subjects, length, name).sample(frac=0.95, random_state=0)
    if dated:
        rows["time"] = pd.Timestamp("2024") + pd.to_timedelta(rows.time, "D")
    graph = sm.dynamic_graph(rows, **ROLES)
    assert crossed(graph) == {("input", "x0"), ("input", "x1")}
    assert "The time alone set" in graph.describe()


@pytest.mark.parametrize(("subjects", "length"), [(1, 400), (40, 28)])
def test_a_pattern_beyond_an_input_is_removed_with_it(subjects, length):
    rows = driven(subjects, length, "weekend")
    rows.iloc[:, :5] += np.outer(np.sin(rows.time / 1.7), [1, 2, -1, 1, 2])
    graph = sm.dynamic_graph(rows, **ROLES)
    assert not crossed(graph)
    assert find_note(graph.notes, "lost_inputs").columns == ("input",)
    assert not any("lags=0" in note for note in graph.notes)


@pytest.mark.parametrize("market", [0.0, 1.0])
@pytest.mark.parametrize("scattered", [False, True])
@pytest.mark.parametrize("cells", [3, 10, 50, 200])
def test_a_column_of_few_cells_leaves_the_other_effects_alone(market, scattered, cells):
    rows = disturbed(truth := diary(200, 40, 50, 12), 200, market=market)
    places = np.random.default_rng(cells).permutation(len(rows)) if scattered else rows.index
    graph = sm.dynamic_graph(rows.assign(few=rows.x0.where(places < cells)), **ROLES)
    assert np.sum((graph.temporal.adjacency[:12, :12] != 0) != (truth.effects != 0)) <= 1
    assert "inputs" not in kinds_of(graph)
