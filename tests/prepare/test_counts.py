"""Counts, and counts that were normalised, against the rates and the counts that made them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import slice_miqp as sm
from slice_miqp.core.notes import find_note
from slice_miqp.core.table import as_observations
from slice_miqp.methods.auto import AutoMethod, auto_graph
from slice_miqp.prepare import prepare
from slice_miqp.prepare.prepared import map_rows


def tree_of_counts(n, p, mean_count, seed):
    """Return the counts, their log rates and the true edges."""
    rng = np.random.default_rng(seed)
    logs, parents = rng.normal(size=(n, p)), [int(rng.integers(j)) for j in range(1, p)]
    for j, parent in enumerate(parents, 1):
        logs[:, j] = 0.6 * rng.choice([-1, 1]) * logs[:, parent] + 0.8 * logs[:, j]
    amounts = np.exp(logs + rng.normal(size=p))
    rates = amounts * (mean_count * p * rng.lognormal(0, 0.5, n) / amounts.sum(axis=1))[:, None]
    return rng.poisson(rates) * 1.0, np.log(rates), set(zip(parents, range(1, p), strict=True))


def shares(counts):
    return counts / counts.sum(axis=1, keepdims=True)


NORMALISERS = {
    "shares": shares,
    "rounded percent": lambda counts: (100 * shares(counts)).round(5),
    "size factors": lambda counts: counts / np.exp(np.log1p(counts).mean(axis=1, keepdims=True)),
    "log per 10,000": lambda counts: np.log1p(1e4 * shares(counts)).astype(np.float32),
    "log2 per million": lambda counts: np.log2(1 + 1e6 * shares(counts)),
    "log10": lambda counts: np.log10(1 + counts),
}


def restored(table, **options):
    return find_note(prepare(table, AutoMethod(**options)).notes, "restored_counts")


@given(st.sampled_from(sorted(NORMALISERS)), st.integers(0, 1000), st.sampled_from([3, 10, 30]))
def test_the_counts_are_restored_exactly(name, seed, mean_count):
    counts = tree_of_counts(80, 40, mean_count, seed)[0]
    table = NORMALISERS[name](counts)
    prepared = prepare(table, AutoMethod(skip=["codes"]))
    assert prepared.notes[0].kind == "restored_counts"
    np.testing.assert_array_equal(map_rows(prepared.maps[:1], as_observations(table))[0], counts)


def test_normalised_counts_give_the_fit_of_the_counts_beside_other_columns():
    counts, rng = tree_of_counts(400, 45, 8, 0)[0], np.random.default_rng(1)
    others = {"age": rng.integers(20, 80, 400), "weight": rng.lognormal(1, 0.3, 400)}
    plain, logged = (
        pd.DataFrame(cells).add_prefix("g").assign(**others)
        for cells in (counts, np.log1p(1e4 * shares(counts)))
    )
    model, reference = sm.AutoSLICE().fit(logged), sm.AutoSLICE().fit(plain)
    assert find_note(model.graph_.notes, "restored_counts").columns == tuple(plain)[:45]
    assert model.graph_.edges == reference.graph_.edges
    np.testing.assert_allclose(model.precision_, reference.precision_)
    # The density of the logarithms is that of the counts, times the slope between them.
    slopes = np.log(counts + counts.sum(axis=1, keepdims=True) / 1e4).sum(axis=1)
    np.testing.assert_allclose(model.score_samples(logged), reference.score_samples(plain) + slopes)
    assert restored(logged, skip=["shares"]) is None


@pytest.mark.parametrize("empty", [0.0, np.nan])
def test_empty_rows_do_not_hide_the_counts(empty):
    table = shares(tree_of_counts(180, 40, 5, 0)[0])
    table[::2] = empty
    assert restored(table, skip=["repeats"])


@pytest.mark.parametrize("gap", [False, True])
def test_a_gap_does_not_change_which_tables_are_mostly_normalised(gap):
    counts = tree_of_counts(180, 70, 5, 0)[0]
    counts[:, :30] = shares(counts[:, :30])
    counts[0] = np.nan if gap else counts[0]
    assert restored(counts) is None


@pytest.mark.filterwarnings("error")
def test_huge_amounts_have_no_noise_of_counting():
    amounts = 1e200 * np.random.default_rng(0).lognormal(size=(200, 20))
    assert "latent" not in [note.kind for note in prepare(amounts, AutoMethod()).notes]


@pytest.mark.parametrize("name", ["rounded percent", "log per 10,000", "log2 per million"])
@pytest.mark.parametrize("size", [35, 70, 1e6])
def test_a_large_measurement_beside_normalised_counts_is_left_as_it_is(name, size):
    table = NORMALISERS[name](tree_of_counts(300, 40, 8, 0)[0])
    other = size * np.random.default_rng(0).uniform(0.8, 1, 300)
    assert restored(np.column_stack([table, other])).columns == tuple(range(40))


def test_counts_that_were_cut_to_one_depth_are_restored():
    rates = np.exp(tree_of_counts(200, 30, 10, 0)[1])
    assert restored(np.random.default_rng(0).multinomial(700, shares(rates)) / 7)


@pytest.mark.parametrize("digits", [1, 2, 3, 16])
@pytest.mark.parametrize("kind", ["amounts", "shares", "cut off", "prices", "half points"])
def test_rounded_measurements_are_not_taken_for_counts(kind, digits):
    logs = np.random.default_rng(digits).normal(size=(200, 30))
    table = {
        "amounts": np.exp(logs),
        "shares": 100 * shares(np.exp(logs)),
        "cut off": np.exp(logs) * (logs > 1),
        "prices": 100 + logs,
        "half points": np.rint(4 * np.exp(logs)) / 2,
    }[kind]
    assert restored(table.round(digits)) is None


@pytest.mark.parametrize("mean_count", [1, 5, 100])
def test_reliability_is_the_squared_correlation_with_the_log_rate(mean_count):
    counts, rates, _ = tree_of_counts(20_000, 40, mean_count, 0)
    prepared = prepare(counts, AutoMethod())
    shown = np.corrcoef(prepared.table.values.T, rates[prepared.positions].T).diagonal(40) ** 2
    assert prepared.latent.coarse.sum() >= 36
    assert np.abs(prepared.reliability - shown)[prepared.latent.coarse].max() < 0.04


@pytest.mark.parametrize(("n", "p", "least_found"), [(1500, 150, 0.9), (400, 650, 0.6)])
def test_small_counts_do_not_join_a_column_s_neighbours(n, p, least_found):
    counts, _, truth = tree_of_counts(n, p, 5, 3)
    found = set(auto_graph(counts).edges)
    assert len(found - truth) <= 0.06 * len(found)
    assert len(found & truth) >= least_found * len(truth)
