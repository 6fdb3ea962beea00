from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest

from slice_miqp import SLICE, Graph, InputError, compare_groups
from slice_miqp.analysis.partials import LocalPartials
from slice_miqp.core.notes import find_note
from slice_miqp.data import models

CHAIN = models.chain(8)


def changed_chain(value):
    weights = CHAIN.graph.weights.copy()
    weights[3] = value
    return models.Model(replace(CHAIN.graph, weights=weights))


def complete_graph(data):
    pairs = np.array(list(combinations(range(len(data.labels)), 2)))
    return Graph(data.labels, pairs, np.full(len(pairs), 0.1))


def partial_correlations(rows):
    precision = np.linalg.inv(np.cov(rows.T))
    root = np.sqrt(precision.diagonal())
    return (-precision / root / root[:, None])[np.triu_indices(len(root), 1)]


@pytest.mark.parametrize("value", [0.0, -0.4], ids=["edge removed", "signs cancel in the pool"])
def test_the_changed_edge_is_found(value):
    result = compare_groups(CHAIN.sample(500, 0), changed_chain(value).sample(400, 1), None, 199)
    assert result.edges == [(3, 4)]
    assert (result.p_value, result.n_tested, result.sizes) == (0.005, 28, (500, 400))
    top = result.to_frame().iloc[0]
    assert (top["first"], top["second"]) == pytest.approx((0.4, value), abs=0.1)
    assert top.z < 0


def test_p_values_match_the_step_down_rule_over_all_splits():
    rng = np.random.default_rng(3)
    groups = [rng.normal(size=(7, 3)), rng.normal(size=(7, 3)).cumsum(axis=1) * [1, 1, -1]]
    groups[0][:, 1] -= groups[0][:, 0]
    rows = np.vstack([(group - group.mean(axis=0)) / group.std(axis=0) for group in groups])
    splits = [np.isin(range(14), (0, *rest)) for rest in combinations(range(1, 14), 6)]
    fisher = np.arctanh([[partial_correlations(rows[s]) for s in (m, ~m)] for m in splits])
    sizes = np.abs(fisher[:, 0] - fisher[:, 1])
    order = np.argsort(-sizes[0])
    exact = [(sizes[:, order[k:]].max(axis=1) >= sizes[0, order[k]]).mean() for k in range(3)]
    result = compare_groups(*groups, complete_graph, 4000, column_transform="none")
    assert result.pairs.tolist() == np.column_stack(np.triu_indices(3, 1))[order].tolist()
    np.testing.assert_allclose(result.p_adjusted, np.maximum.accumulate(exact), atol=0.025)


def test_p_values_are_uniform_where_only_means_and_units_differ():
    rng = np.random.default_rng(0)
    p_values = np.array([
        compare_groups(
            CHAIN.sample(30, rng), 50 + CHAIN.sample(90, rng) * np.arange(1, 9), SLICE(2, 0.2), 39,
            random_state=rng, n_jobs=1,
        ).p_value
        for _ in range(150)
    ])  # fmt: skip
    assert np.mean(p_values <= 0.05) < 0.1
    assert p_values.mean() == pytest.approx(0.51, abs=0.07)


def test_local_partials_are_the_true_ones_on_the_true_graph():
    model = models.grid(3, 3)
    found = LocalPartials(model.graph, np.arange(9), 9)(model.covariance[None].copy())[0]
    expected = model.graph.partial_correlation[np.triu_indices(9, 1)]
    np.testing.assert_allclose(found, expected, atol=1e-8)


def test_workers_units_and_column_order_change_nothing():
    first, second = pd.DataFrame(CHAIN.sample(300, 0)), pd.DataFrame(CHAIN.sample(300, 1))
    expected = compare_groups(first, second, None, 200, n_jobs=1).to_frame()
    assert compare_groups(first, second, None, 200, n_jobs=2).to_frame().equals(expected)
    other = compare_groups(first * 1e200, second.iloc[:, ::-1] * 1e-200, None, 200)
    pd.testing.assert_frame_equal(other.to_frame(), expected)


def test_untidy_groups_are_compared_and_left_unchanged():
    first = np.exp(np.column_stack([CHAIN.sample(600, 0), np.zeros(600)]))
    first[np.random.default_rng(0).random(first.shape) < 0.05] = np.nan
    second = np.column_stack([changed_chain(-0.2).sample(600, 1), np.arange(600)])
    copies = first.copy(), second.copy()
    result = compare_groups(first, second, None, 99)
    assert (result.edges, result.n_tested) == ([(3, 4)], 28)
    constant, skewed, missing = result.notes
    assert constant.endswith("not compared: 8.")
    assert "normal scores" in skewed
    assert missing.endswith(f": {np.isnan(first[:, :8]).sum()}.")
    np.testing.assert_equal((first, second), copies)


def test_duplicate_columns_do_not_hide_a_difference():
    groups = [model.sample(500, 2)[:, [*range(8), 0]] for model in (CHAIN, changed_chain(0))]
    assert compare_groups(*groups, None, 99).edges == [(3, 4)]


def test_moments_can_be_compared():
    groups = CHAIN.sample_moments(500, 0), changed_chain(0).sample_moments(500, 1)
    assert compare_groups(*groups, None, 99).edges == [(3, 4)]


def test_a_tiny_group_is_conditioned_on_few_neighbours():
    result = compare_groups(CHAIN.sample(7, 0), CHAIN.sample(300, 1), None, 99)
    assert np.isfinite(result.z).all()
    assert "only the 1 strongest" in result.notes[-1]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"second": np.ones((50, 9))}, "only one has 8"),
        ({"second": np.ones((4, 8))}, "second group needs at least 5 rows"),
        ({"second": np.ones((50, 8))}, "at least 2 columns must vary"),
        ({"first": np.full((9, 8), np.inf)}, "first group: column 0, row 0 is infinite"),
        ({"n_permutations": 18}, "use at least 19"),
        ({"second": None}, "give two groups"),
        ({"second": CHAIN.sample(40, 1), "paired": True}, "as many rows each"),
        ({"paired": True, "subject": "who"}, "'who' is not a column"),
        ({"paired": "id"}, "paired must be"),
        ({"alpha": 5}, "alpha"),
        ({"column_transform": "log"}, "transform"),
    ],
)
def test_bad_input_is_named(change, said):
    with pytest.raises(InputError, match=said):
        compare_groups(**{"first": CHAIN.sample(50, 0), "second": CHAIN.sample(50, 1)} | change)


def waves(rng, n, count=2, shared=0.9):
    lasting = CHAIN.sample(n, rng)
    return [shared * lasting + np.sqrt(1 - shared**2) * CHAIN.sample(n, rng) for _ in range(count)]


def test_paired_p_values_match_all_swaps():
    groups = [rows[:, :3] for rows in waves(np.random.default_rng(1), 10)]
    a, b = ((rows - rows.mean(axis=0)) / rows.std(axis=0) for rows in groups)
    swaps = np.array(list(product([False, True], repeat=10)))[..., None]
    found = np.array([[partial_correlations(np.where(x, b, a)) for x in (s, ~s)] for s in swaps])
    largest = np.abs(np.arctanh(found[:, 0]) - np.arctanh(found[:, 1])).max(axis=1)
    strengths = np.abs(found).sum(axis=2)
    gaps = np.abs(strengths[:, 0] - strengths[:, 1])
    result = compare_groups(*groups, complete_graph, 4000, paired=True, column_transform="none")
    assert result.p_value == pytest.approx(np.mean(largest >= largest[0]), abs=0.025)
    assert result.strength_p_value == pytest.approx(np.mean(gaps >= gaps[0]), abs=0.025)
    np.testing.assert_allclose(result.global_strength, strengths[0])


def test_pairing_finds_what_independent_groups_hide():
    first, second = waves(np.random.default_rng(0), 200, shared=0.98)
    second[:, 7] -= 0.2 * second[:, 6]
    assert compare_groups(first, second, None, 99).edges == []
    assert (6, 7) in compare_groups(first, second, None, 99, paired=True).edges
    named = [pd.DataFrame(x).assign(patient_id=range(200)) for x in (first, second)]
    shuffled = named[1].sample(190, random_state=0)
    result = compare_groups(named[0], shuffled, None, 99, paired=True)
    assert (6, 7) in result.edges and result.n_tested == 28
    assert find_note(result.notes, "paired").figures == {"matched": 190, "unmatched": 10}
    with pytest.raises(InputError, match="nothing is paired"):
        compare_groups(named[0][:100], named[1][100:], paired=True)


@pytest.mark.parametrize("paired", [False, True])
def test_three_groups_keep_alpha(paired):
    rng = np.random.default_rng(0)
    results = [
        compare_groups(
            waves(rng, 60, 3) if paired else [CHAIN.sample(n, rng) for n in (25, 50, 120)],
            None, SLICE(2, 0.2), 39, paired=paired, random_state=rng, n_jobs=1,
        )
        for _ in range(150)
    ]  # fmt: skip
    p_values = np.array([[result.p_value, result.strength_p_value] for result in results])
    assert (np.mean(p_values <= 0.05, axis=0) <= 0.1).all()
    assert p_values.mean(axis=0) == pytest.approx([0.51, 0.51], abs=0.09)


def test_the_group_that_differs_is_shown_among_three():
    groups = {
        "x": CHAIN.sample(400, 0),
        "y": CHAIN.sample(300, 1),
        "z": changed_chain(0).sample(400, 2),
    }
    result = compare_groups(groups, n_permutations=99)
    top = result.to_frame().iloc[0]
    assert result.edges == [(3, 4)]
    assert list(top[["group x", "group y", "group z"]]) == pytest.approx([0.4, 0.4, 0], abs=0.12)
    assert "3 groups, of 400, 300 and 400 observations" in result.describe()


def test_global_strength_sees_many_small_changes_and_no_turned_sign():
    first = CHAIN.sample(600, 0)
    weaker = compare_groups(first, models.chain(8, 0.3).sample(600, 1), None, 99)
    assert weaker.strength_p_value == 0.01
    assert weaker.global_strength == pytest.approx([2.8, 2.1], abs=0.25)
    assert compare_groups(first, first * [1, 1, 1, 1, 1, 1, 1, -1], None, 99).strength_p_value > 0.9


def test_groups_whose_names_read_alike_are_refused():
    rows = np.random.default_rng(0).normal(size=(30, 3))
    with pytest.raises(InputError, match="differ as text"):
        compare_groups({1: rows, "1": rows, 2: rows})


@pytest.mark.parametrize("sizes", [(30, 200, 50), (9, 12, 10)], ids=["tall", "wide"])
def test_each_group_gets_the_correlation_of_its_own_rows(sizes):
    groups = [np.random.default_rng(n).normal(size=(n, 40)) for n in sizes]
    found = compare_groups(
        groups, None, lambda rows: Graph(rows.labels, np.array([[0, 1]]), np.array([0.1])), 19,
        column_transform="none", lags=0,
    )  # fmt: skip
    expected = [np.corrcoef(rows[:, :2].T)[0, 1] for rows in groups]
    listed = (found.pairs == [0, 1]).all(axis=1)
    np.testing.assert_allclose(found.partial_correlations[:, listed][:, 0], expected, atol=1e-8)


def rated(model, seed, shift):
    latent = model.sample(1500, seed) / np.sqrt(model.covariance.diagonal())
    return np.digitize(latent + shift, [-0.8, 0, 0.7, 1.4]).astype(float)


def test_a_group_at_the_floor_of_the_scale_has_no_weaker_network():
    def false_findings(**options):
        pairs = [(rated(CHAIN, seed, 0), rated(CHAIN, seed + 50, -1.2)) for seed in range(20)]
        found = [compare_groups(*pair, n_permutations=39, n_jobs=1, **options) for pair in pairs]
        return sum(x.p_value <= 0.05 for x in found), sum(x.strength_p_value <= 0.05 for x in found)

    assert max(false_findings()) <= 3  # more has a chance of 2% at a true level of 5%
    assert false_findings(skip=["latent"])[1] >= 15


def test_groups_that_are_measured_alike_get_no_noise():
    for seed in range(10):
        pair = rated(CHAIN, seed, -1)[:400], rated(CHAIN, seed + 50, -1)[:150]
        assert not find_note(compare_groups(*pair, n_permutations=19, n_jobs=1).notes, "blurred")


@pytest.mark.parametrize("case", ["copy", "reversed copy", "dummies", "few rows"])
def test_equalising_makes_no_differences_of_its_own(case):
    def group(seed, shift):
        rows = rated(CHAIN, seed, shift)[:300]
        if case == "few rows":
            return rated(models.chain(30, strength=0.4), seed, shift)[: 60 if shift else 400]
        kind = np.random.default_rng(seed).choice(3, 300, p=[0.6, 0.3, 0.1])
        more = {"copy": rows[:, 0], "reversed copy": 5 - rows[:, 0], "dummies": np.eye(3)[kind]}
        return np.column_stack([rows, more[case]])

    pairs = [(group(seed, 0), group(seed + 50, -1.2)) for seed in range(20)]
    found = [compare_groups(*pair, n_permutations=39, n_jobs=1) for pair in pairs]
    assert sum(x.p_value <= 0.05 for x in found) <= 3
    assert sum(x.strength_p_value <= 0.05 for x in found) <= 3


@pytest.mark.parametrize("noise", [0, 0.02])
@pytest.mark.parametrize("shape", [np.positive, np.exp, np.round])
def test_a_copy_with_gaps_of_its_own_is_no_difference(noise, shape):
    rng = np.random.default_rng(0)
    first, second = (
        shape(np.column_stack([rows, rows[:, 0] + noise * rng.normal(size=400)]))
        for rows in (CHAIN.sample(400, 0), changed_chain(-0.3).sample(400, 1))
    )
    first[rng.random(first.shape) < 0.1] = np.nan
    assert compare_groups(first, second, n_permutations=199, n_jobs=1).edges == [(3, 4)]


@pytest.mark.parametrize("shape", [np.negative, np.exp])
@pytest.mark.parametrize("smallest", [6, 200])
def test_the_copy_with_more_gaps_is_the_one_left_out(shape, smallest):
    groups = [CHAIN.sample(n, seed) for seed, n in enumerate([200, 200, smallest])]
    groups = [np.column_stack([shape(rows[:, 2]), rows]) for rows in groups]
    groups[0][::5, 0] = np.nan
    result = compare_groups(groups, n_permutations=39, n_jobs=1)
    assert [note.columns for note in result.notes if note.kind == "copied_columns"] == [(0,)]


def test_a_real_difference_shows_through_a_floor():
    second = rated(changed_chain(0.0), 1, -1.2)
    second[::30, 2] = np.nan
    result = compare_groups(rated(CHAIN, 0, 0), second, n_permutations=199, n_jobs=1)
    assert result.edges == [(3, 4)]
    assert find_note(result.notes, "blurred").columns == tuple(range(8))
    assert "equalise its reliability" in result.describe()
