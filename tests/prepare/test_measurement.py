"""Coarse columns, counts, sums, wild rows and hidden causes, against known graphs and formulas."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import slice_miqp as sm
from benchmarks.recovery.suite import cases, further_families, score
from slice_miqp.core.codes import find_codes
from slice_miqp.core.notes import find_note
from slice_miqp.methods.auto import auto_graph
from slice_miqp.prepare.latent import LatentScale
from slice_miqp.prepare.scores import as_normal_deviate

CHAIN = sm.models.chain(12, strength=0.45)
WIDE = sm.models.random_regular(48, 3, strength=(0.25, 0.3))


def scores(model, spoil, n=1500, **options):
    found = []
    for seed in range(3):
        rows = model.sample(n, seed) / np.sqrt(model.covariance.diagonal())
        table = spoil(rows, np.random.default_rng(seed))
        found.append(sm.models.recovery(auto_graph(table, **options), model))
    return np.mean([r.f1 for r in found]), np.mean([r.false_share for r in found])


def ratings(rows, rng):
    return np.digitize(rows + rng.uniform(-0.5, 0.5, rows.shape[1]), [0, 0.8, 1.5]).astype(float)


def cut_off(rows, rng):
    return np.where(np.arange(rows.shape[1]) % 2, rows > 0.3, np.exp(rows) * (rows > -0.3))


def counts(rows, rng):
    return rng.poisson(np.exp(rows + 4 + rng.normal(size=(len(rows), 1)))).astype(float)


def shares(rows, rng):
    return np.exp(rows) / np.exp(rows).sum(axis=1, keepdims=True)


def heavy_tails(rows, rng):
    return rows / np.sqrt(rng.chisquare(3, (len(rows), 1)))


def failed_samples(rows, rng):
    return np.where(rng.random((len(rows), 1)) < 0.04, rng.normal(-6, 1, rows.shape), rows)


def two_causes(rows, rng):
    return rows + rng.normal(size=(len(rows), 2)) @ rng.normal(0.5, 0.6, (2, rows.shape[1]))


@pytest.mark.parametrize(
    ("model", "spoil", "off"),
    [
        (CHAIN, ratings, {"skip": "latent"}),
        (CHAIN, cut_off, {"skip": "latent"}),
        (CHAIN, counts, {"factors": 0}),
        (CHAIN, shares, {"skip": "shares"}),
        (WIDE, heavy_tails, {"skip": "wild-rows"}),
        (WIDE, failed_samples, {"skip": "wild-rows", "factors": 0}),
        (WIDE, two_causes, {"factors": 0}),
    ],
)
def test_the_graph_is_found_and_is_lost_with_the_step_turned_off(model, spoil, off):
    f1, false_share = scores(model, spoil)
    assert f1 > 0.95
    assert false_share <= 0.06
    assert scores(model, spoil, **off)[1] > 0.12


@pytest.mark.parametrize("latent", [-0.7, 0.0, 0.3, 0.9])
def test_median_splits_follow_sheppards_formula(latent):
    halves = np.tile([[0.0], [1.0]], (500, 2))
    scale = LatentScale(halves, np.ones(2, bool), np.ones(2), None)
    observed = 2 / np.pi * np.arcsin(latent)
    assert scale.reliability == pytest.approx(2 / np.pi)
    blurred = scale.with_noise(np.array([[1, observed], [observed, 1]]))
    assert blurred[0, 1] == pytest.approx(latent * 2 / np.pi, abs=1e-3)


def test_the_weight_of_two_ratings_is_their_latent_correlation():
    rows = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 20_000)
    graph = auto_graph(np.column_stack([rows[:, 0] > 0.8, np.digitize(rows[:, 1], [0, 1])]))
    assert graph.weights == pytest.approx([0.6], abs=0.02)


@pytest.mark.parametrize(("expected", "seen"), [(0.05, 2), (0.05, 4), (0.5, 5), (3.0, 12)])
def test_a_count_of_rare_meetings_errs_a_little_on_the_safe_side_of_poisson(expected, seen):
    z = as_normal_deviate((seen - expected) / expected**0.5, expected**-0.5)
    assert 0 < stats.norm.isf(stats.poisson.sf(seen - 1, expected)) - z < 0.4


def test_rare_events_that_do_go_together_are_joined():
    flags = (np.random.default_rng(0).random((1000, 30)) < 0.015).astype(float)
    flags[::100, :2] = 1
    assert auto_graph(flags).edges == [(0, 1)]


def test_the_model_of_hidden_causes_includes_them():
    rng = np.random.default_rng(0)
    loadings = rng.normal(0.5, 0.6, (48, 2))
    rows, new = (WIDE.sample(n, rng) + rng.normal(size=(n, 2)) @ loadings.T for n in (4000, 300))
    fit = sm.AutoSLICE().fit(rows)
    assert fit.loadings_ @ fit.loadings_.T == pytest.approx(loadings @ loadings.T, abs=0.3)
    assert fit.covariance_ == pytest.approx(np.cov(rows.T), abs=0.15)
    assert fit.covariance_ @ fit.precision_ == pytest.approx(np.eye(48), abs=1e-8)
    density = stats.multivariate_normal(fit.location_, fit.covariance_).logpdf(new)
    assert fit.score_samples(new) == pytest.approx(density)
    assert fit.score(sm.Moments.from_data(new)) == pytest.approx(density.mean())
    new[0, 5:] = np.nan
    part = stats.multivariate_normal(fit.location_[:5], fit.covariance_[:5, :5])
    assert fit.score_samples(new)[0] == pytest.approx(part.logpdf(new[0, :5]))
    drawn = sm.models.Model(fit.graph_).sample(40_000, 0)
    assert np.cov(drawn.T) == pytest.approx(fit.covariance_, abs=0.15)


def test_the_loadings_and_the_notes_are_saved(tmp_path):
    graph = auto_graph(two_causes(WIDE.sample(400, 0), np.random.default_rng(0)))
    graph.save(tmp_path / "graph.json")
    loaded = sm.load_graph(tmp_path / "graph.json")
    assert loaded.loadings.tolist() == graph.loadings.tolist()
    assert find_note(loaded.notes, "factors").figures["count"] == 2


def test_no_cause_is_taken_from_few_columns_or_a_questionnaire_unless_asked():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(500, 50)) + rng.normal(size=(500, 1))
    assert auto_graph(rows).loadings.shape == (50, 1)
    for table in (rows[:, :20], ratings(rows, rng), (15 * rows + 50).clip(0, 100).round()):
        assert auto_graph(table).loadings.size == 0
        assert len(auto_graph(table, factors=1).pairs) <= 2


def test_subscale_totals_and_means_are_found_wherever_they_stand():
    items = pd.DataFrame(CHAIN.sample(500, 0).round(2), columns=list("abcdefghijkl"))
    sums = {
        "all": items.sum(axis=1),
        "first": items.a + items.b + items.c,
        "mean": items[list("defg")].mean(axis=1).round(2),
        "reversed": items.h - items.j + items.l,
    }
    graph = auto_graph(pd.concat([pd.DataFrame(sums), items], axis=1))
    assert find_note(graph.notes, "totals").columns == tuple(sums)
    assert graph.edges == auto_graph(items).edges


@pytest.mark.parametrize(
    ("body", "extra", "codes"),
    [
        ([1, 2, 3, 4, 5], [9] * 5, [9]),
        ([1, 2, 3, 4, 5], [98, 98, 98, 99, 99, 99, -9, -9, -9], [-9, 98, 99]),
        ([0.5, 20, 3000.25, 90_000], [-999], [-999]),
        ([1.5, 2.5, 3, 4, 5, 7.25], [32767] * 3, [32767]),
        ([6, 7, 8], [9] * 5, []),
        ([20, 50, 80, 95], [99] * 5, []),
        ([101, 102, 103, 104, 105, 106], [0] * 5, []),
        ([0, 1, 2, 3], [99], []),
        ([-2, -1, 0, 1, 2], [], []),
    ],
)
def test_codes_are_told_from_values(body, extra, codes):
    assert find_codes(np.array(body * 10 + extra, float)[:, None]).get(0, []) == codes


@given(st.integers(0, 1000), st.sampled_from([0.3, 3.0, 30.0]))
def test_counts_hold_no_codes(seed, level):
    rng = np.random.default_rng(seed)
    table = rng.poisson(level * rng.lognormal(0, 1.5, (40, 60))) * (rng.random((40, 60)) < 0.3)
    assert find_codes(table.astype(float)) == {}


def test_rows_that_repeat_by_chance_all_count():
    assert auto_graph((CHAIN.sample(500, 0) > 0.5).astype(float)).n == 500
    assert auto_graph(np.repeat(CHAIN.sample(100, 0), 5, axis=0)).n == 100


@pytest.mark.parametrize("unit", [1e4, 1e200])
@pytest.mark.parametrize("sign", [0, 1, -1])
def test_columns_in_large_units_make_no_sum_of_the_small_ones(unit, sign):
    rng = np.random.default_rng(0)
    rows = sm.models.chain(6).sample(400, rng)
    rows[:, 0] *= unit
    twin = sign * rows[:, 0] + rng.normal(size=400) * (unit / 2000 if sign else 1)
    graph = auto_graph(np.column_stack([rows, twin]))
    assert not {"totals", "shares"} & {note.kind for note in graph.notes}
    assert ((0, 6) in graph.edges) == bool(sign)


def test_shares_in_large_units_leave_the_other_columns_alone():
    rng = np.random.default_rng(0)
    per_million = 1e6 * rng.dirichlet(np.full(5, 4.0), 400)
    graph = auto_graph(np.hstack([per_million, sm.models.chain(4).sample(400, rng)]))
    [note] = [note for note in graph.notes if note.kind == "shares"]
    assert list(note.columns) == [0, 1, 2, 3, 4]


@pytest.mark.filterwarnings("error")
def test_a_table_without_values_is_refused_quietly():
    with pytest.raises(sm.InputError, match="2 rows that hold a value"):
        auto_graph(np.full((50, 5), np.nan))


def test_many_faint_edges_are_not_taken_for_a_cause():
    families = {name: further_families()[name] for name in ("scale-free", "dense")}
    few_rows, _, _, _, more_rows, _ = cases(families, 0)
    for case in (few_rows, more_rows):
        graph = auto_graph(case.rows)
        assert graph.loadings.shape == (60, 0)
        assert score(graph.adjacency, case.truth)[0] > 0.45
