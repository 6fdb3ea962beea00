import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.streams import plain_numpy
from slice_miqp import InputError, Moments
from slice_miqp.data import models
from slice_miqp.methods.slice import slice_graph
from slice_miqp.output.summary import explain_empty
from slice_miqp.runtime.workers import execution
from slice_miqp.streams.weights import Learner, WeightsOptions, fit_weights, kernels, weights_graph
from slice_miqp.streams.weights.practical import refit_shortlists

CHAIN = models.chain(10)


def learn(rows, n_jobs=1, **options):
    learner = Learner(tuple(range(rows.shape[1])), WeightsOptions(2, 0.4, **options))
    learner.update(rows, n_jobs)
    return learner


def run_kernel(rows, l1_bound=2.0):
    p = rows.shape[1]
    losses, average = np.zeros((2, p, p))
    kernels.update_weights(
        rows, 0, losses, average, np.zeros((p, 2)), l1_bound, 1.0, 0.0, np.empty((0, 0)), 1
    )
    return average


@pytest.mark.parametrize("p", [2, 5, 37])
def test_the_kernel_is_adahedge(p):
    rows = np.ascontiguousarray(models.chain(p).sample(60, p))
    expected = plain_numpy.practical_weights(rows, 2.0)[0]
    np.testing.assert_allclose(run_kernel(rows), expected, atol=1e-8)


def test_the_published_form_matches_explicit_weights():
    rows = models.chain(5).sample(330, 0)
    weights = fit_weights(rows, WeightsOptions(2, 0.4, "published", l1_bound=0.8)).weights
    expected = plain_numpy.published_weights(rows, 30, 0.8, 0.05)
    np.testing.assert_allclose(weights, expected, atol=1e-12)
    assert np.abs(expected).max() > 1e-3


def test_the_published_form_succeeds_only_with_very_many_rows():
    model = models.chain(4)
    rows = model.sample(500_000, 0)
    assert weights_graph(rows, 2, 0.4, "published", l1_bound=0.8).edges == model.graph.edges
    few = weights_graph(rows[:1000], 2, 0.4, "published", l1_bound=0.8)
    assert few.edges == []
    assert "needs very many rows" in " ".join(few.notes)
    assert "No pair was as strong as 2 kappa / 3 = 0.267 at either end." in explain_empty(few)


def test_the_default_recovers_the_chain_from_400_rows():
    graphs = [weights_graph(CHAIN.sample(400, seed), 2, 0.4) for seed in range(100)]
    assert sum(graph.edges == CHAIN.graph.edges for graph in graphs) >= 95


@pytest.mark.parametrize("centered", [False, True])
@pytest.mark.parametrize("n", [20, 500])
def test_the_moments_are_those_of_the_rows(n, centered):
    rows = (CHAIN.sample(n, 0) + (1 if centered else 1e6)) * np.logspace(-200, 200, 10)
    found = learn(rows, assume_centered=centered).moments
    expected = Moments.from_data(rows, centered)
    np.testing.assert_allclose(found.correlation, expected.correlation, atol=1e-8)
    np.testing.assert_allclose(found.scale, expected.scale, rtol=1e-8)
    np.testing.assert_allclose(found.mean, expected.mean, rtol=1e-12)


@pytest.mark.parametrize("d", [2, 6])
def test_the_refit_is_the_best_subset_of_the_shortlist(d):
    rows = models.chain(14).sample(60, 1)
    weights = np.random.default_rng(0).normal(size=(14, 14))
    found = refit_shortlists(Moments.from_data(rows), weights, d)[0]
    columns = [0, *sorted(1 + np.argsort(-np.abs(weights[0, 1:]))[: 2 * d])]
    best = slice_graph(rows[:, columns], d, 0.4, "exhaustive").solutions[0]
    assert found.support == tuple(columns[k] for k in best.support)
    assert not found.optimal


@settings(max_examples=15)
@given(st.lists(st.integers(0, 150), max_size=5), st.sampled_from([None, 40.0]))
def test_batches_reads_and_resumes_change_nothing(tmp_path_factory, cuts, half_life):
    rows = CHAIN.sample(150, 0)
    rows[[3, 70], [1, 2]], rows[90, 4], rows[100:130, 5] = np.nan, 1e30, 0.5
    path = tmp_path_factory.mktemp("state") / "learner.npz"
    learner = learn(rows[:0], half_life=half_life)
    for batch in np.split(rows, sorted(cuts)):
        learner.update(batch)
        assert learner.graph.n <= learner.n_rows
        learner.save(path)
        learner = Learner.load(path)
    whole = learn(rows, half_life=half_life)
    assert np.array_equal(learner.weights, whole.weights)
    assert np.array_equal(learner.graph.partial_correlation, whole.graph.partial_correlation)
    assert learner.graph.notes == whole.graph.notes


def test_workers_change_nothing():
    rows = models.chain(100).sample(500, 0)
    with execution(progress=False):
        assert np.array_equal(learn(rows, n_jobs=2).weights, learn(rows).weights)
    one, two = (
        fit_weights(rows, WeightsOptions(2, 0.4, "published"), n_jobs=k).weights for k in (1, 2)
    )
    assert np.array_equal(one, two)


def test_forgetting_follows_a_drift():
    later = models.hubs(10, 2, 0.4)
    rows = np.vstack([CHAIN.sample(6000, 0), later.sample(2000, 1) + 3])
    assert learn(rows, half_life=200).graph.edges == later.graph.edges
    assert learn(rows).graph.edges != later.graph.edges


def spoil(rows, fault):
    rng = np.random.default_rng(0)
    match fault:
        case "gaps":
            rows[rng.random(rows.shape) < 0.1] = np.nan
        case "late sensor":
            rows[:300, 4] = np.nan
        case "stuck":
            rows[300:900, 4] = rows[299, 4]
        case "stuck at first":
            rows[:300, 4] = 7.0
        case "stuck at a code":
            rows[300:900, 4] = -9999.0
        case "wild":
            rows[500, 4] = -1.7e308
        case "wild first":
            rows[0, 4] = 1e12
        case "new zero":
            rows[500:, 4] += 1e6
        case "new unit":
            rows[500:, 4] *= 1e6
    return rows


@pytest.mark.parametrize(
    "fault",
    [
        "gaps", "late sensor", "stuck", "stuck at first", "stuck at a code", "wild", "wild first",
        "new zero", "new unit",
    ],
)  # fmt: skip
def test_a_faulty_sensor_does_not_poison_the_graph(fault):
    graph = weights_graph(spoil(CHAIN.sample(1500, 0), fault), 2, 0.4)
    assert graph.edges == CHAIN.graph.edges
    np.testing.assert_allclose(graph.weights, 0.4, atol=0.1)
    assert any(note.startswith("Skipped") for note in graph.notes)


def test_ties_in_discrete_columns_are_not_a_stuck_sensor():
    rows = np.round(CHAIN.sample(3000, 0))
    rows[:, 0] = rows[:, 0] > 0
    assert not any("Skipped" in note for note in weights_graph(rows, 2, 0.4).notes)


@pytest.mark.parametrize("form", ["practical", "published"])
def test_dead_columns_are_left_unconnected(form):
    rows = np.column_stack([CHAIN.sample(400, 0), np.full(400, 3.0), np.full(400, np.nan)])
    graph = weights_graph(rows, 2, 0.4, form)
    assert graph.edges == (CHAIN.graph.edges if form == "practical" else [])
    assert "Constant columns are left unconnected: 10, 11." in graph.notes


def test_weights_do_not_overflow():
    x = np.random.default_rng(0).normal(size=(20_000, 1))
    average = run_kernel(1e50 * np.hstack([x, x, -x]), l1_bound=0.5)
    assert np.isfinite(average).all()
    np.testing.assert_allclose(np.abs(average).sum(axis=1), 0.5, rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"d": 10}, "d=10"),
        ({"d": "2"}, "d must"),
        ({"kappa": 1}, "kappa"),
        ({"form": "literal"}, "form"),
        ({"half_life": 0}, "half_life"),
        ({"l1_bound": np.inf}, "l1_bound"),
        ({"form": "published", "half_life": 50}, "does not forget"),
        ({"form": "published", "delta": 2}, "delta"),
        ({"data": Moments.from_covariance(np.eye(4), 50)}, "rows themselves"),
        ({"data": pd.DataFrame({"a": [1, 2, "x"], "b": 1.0})}, "column 'a', row 2"),
    ],
)
def test_bad_requests_are_named(options, words):
    with pytest.raises(InputError, match=words):
        weights_graph(**{"data": CHAIN.sample(50, 0), "d": 2, "kappa": 0.4} | options)
