"""What `auto_graph` finds, and what it must not depend on."""

import numpy as np
import pandas as pd
import pytest

from slice_miqp.core.errors import InfeasibleError, InputError
from slice_miqp.data import models
from slice_miqp.gaussian import precision_matrix
from slice_miqp.methods.auto import auto_graph

REGULAR = models.random_regular(40, 3, strength=(0.25, 0.3))


def with_gaps(rows, share, seed=0):
    return np.where(np.random.default_rng(seed).random(rows.shape) < share, np.nan, rows)


def mean_scores(model, tables):
    found = [models.recovery(auto_graph(rows), model) for rows in tables]
    return np.mean([r.f1 for r in found]), np.mean([r.false_share for r in found])


def named_chain(n=400):
    return pd.DataFrame(models.chain(5).sample(n, 0), columns=list("abcde"))


def test_marks_gives_the_textbook_graph(public_data):
    graph = auto_graph(pd.read_csv(public_data / "marks.csv"))
    textbook = pd.read_csv(public_data / "marks_edges.csv").itertuples(index=False)
    assert set(map(frozenset, graph.edges)) == set(map(frozenset, textbook))


def test_the_triangle_is_found_with_under_one_false_edge():
    model = models.triangle(200)
    found = [models.recovery(auto_graph(model.sample(600, seed)), model) for seed in range(5)]
    assert [r.recall for r in found] == [1.0] * 5
    assert np.mean([len(r.false) for r in found]) < 1


@pytest.mark.parametrize(("n", "p", "gaps"), [(50, 5, 0), (20, 40, 0), (100, 20, 0.3)])
def test_noise_rarely_gives_an_edge(n, p, gaps):
    rng = np.random.default_rng(p)
    tables = (with_gaps(rng.normal(size=(n, p)), gaps, seed) for seed in range(40))
    assert sum(len(auto_graph(rows).pairs) > 0 for rows in tables) <= 4


def test_skewed_columns_are_transformed_and_the_result_says_so():
    tables = [np.exp(1.5 * REGULAR.sample(400, seed)) for seed in range(3)]
    f1, false_share = mean_scores(REGULAR, tables)
    assert f1 > 0.95
    assert false_share <= 0.06
    assert any("normal scores" in note for note in auto_graph(tables[0]).notes)
    raw = auto_graph(tables[0], transform="none")
    assert not raw.node_data["normal_scores"].any()
    assert models.recovery(raw, REGULAR).f1 < 0.7


@pytest.mark.parametrize("pattern", ["scattered", "blocks", "by value"])
def test_gaps_do_not_inflate_false_edges_in_a_tight_chain(pattern):
    lags = np.abs(np.arange(30)[:, None] - np.arange(30))
    model = models.Model.from_precision(np.linalg.inv(0.9**lags) * (lags <= 1))
    tables = [model.sample(600, seed) for seed in range(3)]
    for seed, rows in enumerate(tables):
        rng = np.random.default_rng(seed)
        if pattern == "scattered":
            rows[rng.random(rows.shape) < 0.4] = np.nan
        elif pattern == "blocks":
            rows[np.arange(600)[:, None] % 3 == rng.permutation(30) % 3] = np.nan
        else:
            rows[:, 1::2][(rows[:, ::2] > 0) & (rng.random((600, 15)) < 0.7)] = np.nan
        assert pattern == "by value" or np.isnan(rows).any(axis=1).all()
    f1, false_share = mean_scores(model, tables)
    assert f1 > 0.95
    assert false_share <= 0.06


def test_columns_never_seen_together_get_no_edge_and_a_note():
    rows = models.chain(4, strength=0.5).sample(600, 1)
    rows[:300, 0] = rows[300:, 3] = np.nan
    graph = auto_graph(rows)
    assert graph.edges == [(0, 1), (1, 2), (2, 3)]
    assert any("never observed together" in note for note in graph.notes)


@pytest.mark.parametrize("kind", ["plain", "untidy", "unproved"])
def test_the_graph_is_the_same_in_any_units_and_order(kind):
    rng = np.random.default_rng(5)
    rows = REGULAR.sample(120, 5)
    if kind == "untidy":
        rows = with_gaps(np.exp(rows), 0.1)
    if kind == "unproved":
        rows += rng.normal(size=(120, 4)) @ rng.normal(size=(4, 40))
    order, units = rng.permutation(40), 10 ** rng.uniform(-8, 8, 40) * rng.choice([-1, 1], 40)
    changed = ((rows + 100) * units)[rng.permutation(120)][:, order]
    first, second = (
        auto_graph(rows, effort=0.2, n_jobs=1),
        auto_graph(changed, effort=0.2, n_jobs=2),
    )
    assert len(first.pairs) > 10
    assert kind != "unproved" or not first.node_data["proved"].all()
    expected = first.partial_correlation * np.outer(np.sign(units), np.sign(units))
    np.testing.assert_array_equal(second.adjacency, first.adjacency[np.ix_(order, order)])
    np.testing.assert_allclose(
        second.partial_correlation, expected[np.ix_(order, order)], atol=1e-5
    )


def test_false_share_trades_missed_edges_for_false_ones():
    rows = REGULAR.sample(80, 0)
    strict, usual, loose = (
        models.recovery(auto_graph(rows, q), REGULAR) for q in (0.005, 0.05, 0.3)
    )
    assert strict.recall < usual.recall < loose.recall
    assert strict.false_share <= usual.false_share < loose.false_share


def test_probabilities_foretell_the_number_of_false_edges():
    expected = false = 0.0
    for seed in range(12):
        graph = auto_graph(REGULAR.sample(150, seed), 0.1)
        expected += (1 - graph.edge_data["probability"]).sum()
        false += len(models.recovery(graph, REGULAR).false)
    assert 0.6 < false / expected < 1.6


def test_required_and_forbidden_edges_hold():
    graph = auto_graph(named_chain(), required=[("e", "a")], forbidden=[("c", "b")])
    assert ("a", "e") in graph.edges
    assert ("b", "c") not in graph.edges
    assert graph.edge_data["required"].tolist() == [edge == ("a", "e") for edge in graph.edges]
    assert "e" in graph.solutions[0].support
    assert "c" not in graph.solutions[1].support


def test_an_edge_table_can_be_required_whole():
    edges = auto_graph(named_chain()).to_frame()
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 5)), columns=list("abcde"))
    assert auto_graph(noise, required=edges).edges == list(
        zip(edges.source, edges.target, strict=True)
    )


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"required": [("a", "b")], "forbidden": [("b", "a")]}, InfeasibleError, "both hold"),
        ({"required": [("a", "b"), ("a", "c")], "max_degree": 1}, InfeasibleError, "'a' 2 edges"),
        ({"required": [("a", "z")]}, InputError, "in required, 'z' is not a column"),
        ({"required": ("a", "b")}, InputError, "list of pairs"),
        ({"forbidden": [("a", "a")]}, InputError, "'a' to itself"),
        ({"false_share": 1}, InputError, "false_share"),
        ({"max_degree": 0}, InputError, "max_degree"),
        ({"effort": float("nan")}, InputError, "effort"),
        ({"transform": True}, InputError, "transform"),
    ],
)
def test_bad_options_are_named(options, error, message):
    with pytest.raises(error, match=message):
        auto_graph(named_chain(30), **options)


def test_a_copy_joins_only_its_original_and_a_constant_nothing():
    table = named_chain()
    plain = auto_graph(table)
    graph = auto_graph(table.assign(twin=-3 * table.c, flat=1.5))
    assert set(graph.edges) == {*plain.edges, ("c", "twin")}
    assert graph.partial_correlation[2, 5] == -1
    assert graph.solutions[5].support == ("c",)


def test_a_total_that_is_kept_is_joined_to_its_parts():
    table = named_chain()
    graph = auto_graph(table.assign(total=table.a + table.b), skip="totals")
    assert {("a", "total"), ("b", "total"), ("c", "d"), ("d", "e")} <= set(graph.edges)
    assert np.isfinite(graph.weights).all()


@pytest.mark.parametrize("shape", [(2, 3), (3, 2), (4, 4), (10, 1)])
def test_the_smallest_tables_give_an_empty_graph(shape):
    graph = auto_graph(np.random.default_rng(0).normal(size=shape))
    assert graph.edges == []
    assert precision_matrix(graph).shape == (shape[1], shape[1])


def test_few_columns_are_searched_among_many_constant_ones():
    rows = np.ones((500, 20))
    rows[:, :5] = models.chain(5).sample(500, random_state=0)
    assert auto_graph(rows).edges == [(0, 1), (1, 2), (2, 3), (3, 4)]


def test_small_tables_with_weak_edges_stay_near_the_false_share():
    shares, found = [], 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        model = models.random_regular(20, 3, (0.2, 0.3), rng)
        graph = auto_graph(model.sample(100, rng))
        true = model.graph.adjacency[*graph.pairs.T]
        shares.append(np.sum(~true) / max(len(true), 1))
        found += true.sum()
    assert np.mean(shares) < 0.08
    assert found > 100 * 30 / 2


@pytest.mark.parametrize(("p", "n"), [(11, 60), (20, 100)])
@pytest.mark.parametrize("count", [1, 2])
def test_a_clear_edge_is_kept_in_a_graph_of_few(p, n, count):
    r, kept = np.tanh(4.6 / np.sqrt(n - 3)), 0  # chance gives that z to one pair in 200,000
    edges = [(0, 1), (2, 3)][:count]
    for seed in range(10):
        rows = np.random.default_rng(seed).normal(size=(n, p))
        rows[:, :4] = np.linalg.qr(rows[:, :4] - rows[:, :4].mean(axis=0))[0]
        for i, j in edges:
            rows[:, j] = r * rows[:, i] + np.sqrt(1 - r**2) * rows[:, j]
        kept += set(edges) <= set(auto_graph(rows).edges)
    assert kept >= 9
