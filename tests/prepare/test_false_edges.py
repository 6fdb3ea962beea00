"""Tables that once gave edges where there are none."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import slice_miqp as sm
from slice_miqp.cli.main import main
from slice_miqp.core.notes import find_note
from slice_miqp.methods.auto import auto_graph
from slice_miqp.prepare.scores import normal_scores
from tests.faults import inputs

FILES = Path(inputs.__file__).parent


def chain(p):
    return [(j, j + 1) for j in range(p - 1)]


@pytest.mark.parametrize(
    ("table", "kind"),
    [
        (inputs.slow_series, "lags"),
        (inputs.random_walks, "lags"),
        (inputs.unnamed_clusters, "runs"),
        (inputs.rows_twice, "repeats"),
        (inputs.rare_flags, "rare"),
        (inputs.ratings_with_99, "codes"),
        (inputs.shares, "shares"),
    ],
)
def test_unrelated_columns_get_no_edge_and_the_notes_say_why(table, kind):
    graph = auto_graph(table())
    assert graph.edges == []
    assert find_note(graph.notes, kind)


def test_a_sparse_table_of_counts_gets_no_edge():
    assert auto_graph(sm.read_table(FILES / "feature-table.tsv", transpose=True)).edges == []


def test_a_code_is_a_missing_cell():
    rows = inputs.chain_with_code()
    graph, with_gaps = auto_graph(rows), auto_graph(np.where(rows == -999, np.nan, rows))
    assert graph.edges == chain(6)
    assert graph.weights == pytest.approx(with_gaps.weights)
    note = find_note(graph.notes, "codes")
    assert (note.columns, note.figures) == ((2,), {"cells": 10})


def test_methods_for_complete_rows_refuse_a_code(tmp_path):
    rows = inputs.chain_with_code()
    for call in (sm.SLICE(2, 0.4).fit, lambda data: sm.regress_node(data, 1, 2)):
        with pytest.raises(sm.InputError, match=r"-999 lies far outside the rest of 2.*complete"):
            call(rows)
    assert sm.regress_node(sm.Moments.from_data(rows), 4, 2, "search").support == (3, 5)
    pd.DataFrame(rows, columns=list("abcdef")).to_csv(path := tmp_path / "t.csv", index=False)

    def regress(*options):
        return CliRunner().invoke(main, ["regress", str(path), "b", "--max-size", "2", *options])

    assert "--na" in regress().stderr
    assert "a + c" in regress("--na", "-999", "--drop-incomplete").stdout
    assert regress("--keep-codes").exit_code == 0


def test_a_total_is_named_and_leaves_its_parts_their_chain():
    graph = auto_graph(inputs.chain_with_total())
    assert graph.edges == chain(20)
    assert find_note(graph.notes, "totals").columns == (20,)
    assert not graph.node_data["proved"][20]


@pytest.mark.parametrize("lags", ["auto", 0])
def test_columns_whose_ranks_agree_are_not_called_equal_up_to_units(lags):
    table = sm.read_table(FILES / "confounds.tsv")
    graph = auto_graph(table, lags=lags, transform="normal-scores")
    assert not any("up to units" in note for note in graph.notes)
    assert lags or "equal in their ranks" in find_note(graph.notes, "duplicates")


def test_prices_of_stocks_shifted_in_time_get_at_most_three_edges(public_data):
    returns = pd.read_csv(public_data / "stock_logreturns.csv").to_numpy()[:, :60]
    shifts = np.random.default_rng(0).integers(len(returns), size=60)
    shifted = np.column_stack([np.roll(r, k) for r, k in zip(returns.T, shifts, strict=True)])
    assert len(auto_graph(100 * np.exp(shifted.cumsum(axis=0))).pairs) <= 3


def test_the_items_of_a_questionnaire_cluster_by_trait(public_data):
    import networkx as nx

    graph = auto_graph(pd.read_csv(public_data / "bfi.csv"))
    strengths = nx.from_pandas_adjacency(
        pd.DataFrame(np.abs(graph.partial_correlation), graph.labels, graph.labels)
    )
    found = nx.community.louvain_communities(strengths, seed=0)
    leading = [Counter(item[0] for item in items).most_common(1)[0] for items in found]
    assert sorted(trait for trait, _ in leading) == list("ACENO")
    assert sum(count for _, count in leading) >= 23


def test_samples_that_read_next_to_nothing_are_left_out_of_skewed_amounts():
    logs = sm.models.chain(12).sample(600, 0)
    logs[::50] -= 7
    graph = auto_graph(np.exp(0.6 * logs))
    assert find_note(graph.notes, "failed_rows").figures["rows"] == list(range(0, 600, 50))
    assert graph.edges == chain(12)


def test_one_wild_cell_leaves_its_column_its_covariances():
    rows = sm.models.chain(6).sample(500, 0)
    split = rows.copy()
    split[100, 2] = -50 * rows[:, 2].std()
    clean, spoiled = (sm.AutoSLICE().fit(table).covariance_ for table in (rows, split))
    np.testing.assert_allclose(spoiled, clean, rtol=0.12, atol=0.02)


@pytest.mark.parametrize("wild", [1e3, 1e30, -1e200])
def test_a_wild_cell_of_any_size_leaves_the_scores_their_spread(wild):
    column = np.random.default_rng(0).normal(size=300)
    column[3] = np.sign(wild) * 50
    expected = normal_scores(column)
    column[3] = wild
    np.testing.assert_allclose(normal_scores(column), expected)
