from fractions import Fraction

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose

import slice_miqp as sm

EDGES = {
    (0, 1): 0.4, (0, 2): 0.05, (0, 3): 0.2, (1, 2): -0.2, (2, 3): 0.4, (2, 4): 0.3, (3, 5): 0.1,
    (4, 5): -0.5, (5, 6): 0.25,
}  # fmt: skip
GRAPH = sm.Graph(tuple("abcdefgh"), np.array(list(EDGES)), np.array(list(EDGES.values())))
# From centrality_auto of qgraph 1.9.3. Two paths tie, and "h" is unconnected.
QGRAPH = {
    "strength": [0.65, 0.6, 0.95, 0.7, 0.8, 0.85, 0.25, 0],
    "expected_influence": [0.65, 0.2, 0.55, 0.7, -0.2, -0.15, 0.25, 0],
    "closeness": [
        0.0180180180180, 0.0208333333333, 0.0303030303030, 0.0246913580247, 0.0275229357798,
        0.0236220472441, 0.0160427807487, np.nan,
    ],
    "betweenness": [0.5, 2, 9.5, 2, 8, 5, 0, 0],
}  # fmt: skip


@pytest.mark.parametrize("measure", QGRAPH)
def test_equals_qgraph(measure):
    assert_allclose(GRAPH.centrality()[measure], QGRAPH[measure], rtol=1e-10)


def test_a_directed_graph_equals_qgraph():
    arrows = sorted([*EDGES.items(), ((6, 0), 0.1), ((6, 0), 0.2), ((1, 1), 0.5), ((1, 0), -0.1)])
    pairs, weights = map(np.array, zip(*arrows, strict=True))
    lags = np.array([*[1] * (len(pairs) - 1), 2])
    frame = sm.Graph(tuple("abcdefg"), pairs, weights, lags=lags).centrality()
    assert_allclose(frame.betweenness, [16, 12, 11, 0, 9, 15, 15])
    assert_allclose(frame.closeness[:4], [0.018018018, 0.018018018, 0.020689655, 0.008759124])
    assert_allclose(frame.in_strength, [0.4, 0.4, 0.25, 0.6, 0.3, 0.6, 0.25])
    assert_allclose(frame.out_strength, [0.65, 0.3, 0.7, 0.1, 0.5, 0.25, 0.3])
    assert_allclose(frame.in_expected_influence, [0.2, 0.4, -0.15, 0.6, 0.3, -0.4, 0.25])
    assert_allclose(frame.out_expected_influence, [0.65, -0.3, 0.7, 0.1, -0.5, 0.25, 0.3])


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize(("p", "edges"), [(2, 1), (9, 30), (60, 70), (320, 640)])
def test_betweenness_equals_networkx(p, edges, directed):
    network = nx.gnm_random_graph(p, edges, 0, directed)
    pairs = np.array(sorted(network.edges))
    weights = np.random.default_rng(0).choice([0.5, -0.25, 0.125], len(pairs))  # so that paths tie
    network.add_weighted_edges_from(zip(*pairs.T, 1 / abs(weights), strict=True))
    lags = np.ones(len(pairs), int) if directed else None
    found = sm.Graph(tuple(range(p)), pairs, weights, lags=lags).centrality(measures="betweenness")
    expected = nx.betweenness_centrality(network, normalized=False, weight="weight")
    assert_allclose(found.betweenness, list(expected.values()), rtol=1e-10)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize(
    "sizes", [(0.1, 0.2, 0.3, -0.15), (0.3, 1e-13, 1e-15, 3e-17), (1e12, 0.3, 0.07), (0.3, 1e-300)]
)
def test_betweenness_is_that_of_exact_arithmetic(sizes, directed):
    network = nx.gnm_random_graph(30, 50, 1, directed)
    pairs = np.array(sorted(network.edges))
    weights = np.random.default_rng(0).choice(sizes, len(pairs))
    lengths = [1 / abs(Fraction(str(weight))) for weight in weights]
    network.add_weighted_edges_from(zip(*pairs.T, lengths, strict=True))
    lags = np.ones(len(pairs), int) if directed else None
    found = sm.Graph(tuple(range(30)), pairs, weights, lags=lags).centrality(measures="betweenness")
    expected = nx.betweenness_centrality(network, normalized=False, weight="weight")
    assert_allclose(found.betweenness, list(expected.values()), rtol=1e-10)


def test_the_paths_of_a_lattice_tie_in_any_order_of_their_steps():
    grid = sm.models.grid(8, 8).graph
    weights = np.where(np.ptp(grid.pairs, axis=1) == 1, 0.15, -0.3)
    uneven = sm.Graph(grid.labels, grid.pairs, weights)
    assert_allclose(*(x.centrality(measures="betweenness") for x in (uneven, grid)))


def test_paths_go_on_beyond_a_vanishing_edge():
    pairs, weights = np.array([[0, 1], [1, 2], [2, 3], [3, 4]]), np.array([0.3, 1e-30, 0.3, 0.3])
    found = sm.Graph(tuple("abcde"), pairs, weights).centrality()
    assert found.betweenness.tolist() == [0, 3, 4, 3, 0]


def test_a_large_sparse_graph_has_the_predictability_of_its_dense_inverse():
    graph = sm.models.chain(700).graph
    variances = np.linalg.inv(np.eye(700) - graph.partial_correlation).diagonal()
    assert_allclose(graph.centrality(measures="predictability").predictability, 1 - 1 / variances)


def test_predictability_is_the_r_squared_on_the_neighbours():
    model = sm.models.grid(2, 3)
    rows = np.linalg.cholesky(model.covariance).T  # their products are the covariance
    fits = [
        np.linalg.lstsq(rows[:, near], rows[:, j]) for j, near in enumerate(model.graph.adjacency)
    ]
    left = np.array([fit[1][0] for fit in fits]) / model.covariance.diagonal()
    assert_allclose(model.graph.centrality().predictability, 1 - left)


def test_bridges_count_edges_into_other_groups():
    frame = GRAPH.centrality({"x": list("abc"), "y": list("def")})
    assert_allclose(frame.bridge_strength, [0.2, 0, 0.7, 0.6, 0.3, 0, np.nan, np.nan])
    frame = GRAPH.centrality(list("xxyyyyyy"), "bridge_influence")
    assert_allclose(frame.bridge_influence, [0.25, -0.2, -0.15, 0.2, 0, 0, 0, 0])


def test_communities_are_the_cliques():
    pairs = np.array(
        [(0, 1), (0, 2), (1, 2), (2, 3), (3, 4), (3, 5), (3, 6), (4, 5), (4, 6), (5, 6)]
    )
    weights = np.array([0.3, -0.3, 0.3, 0.05, *[0.2] * 6])
    frame = sm.Graph(tuple(range(8)), pairs, weights).centrality()
    assert frame.community.tolist() == [2, 2, 2, 1, 1, 1, 1, 3]


def test_a_graph_without_edges_and_with_tuples_for_labels():
    frame = sm.Graph((("a", 1), ("a", 2)), np.empty((0, 2), int), np.empty(0)).centrality()
    assert frame.index.tolist() == [("a", 1), ("a", 2)]
    assert_allclose(frame, [[0, 0, np.nan, 0, 0, 1], [0, 0, np.nan, 0, 0, 2]])


def test_an_unknown_measure_is_named():
    with pytest.raises(sm.InputError, match=r"'bridge_strength'.*need groups"):
        GRAPH.centrality(measures=["bridge_strength"])
