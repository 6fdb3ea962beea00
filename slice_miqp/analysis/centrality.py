"""How central each node is. Where qgraph has a measure, it is that of its `centrality_auto`."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from slice_miqp.core.checks import name_some
from slice_miqp.core.errors import InputError
from slice_miqp.core.graph import Graph
from slice_miqp.core.node_groups import group_of_each
from slice_miqp.core.notes import find_note
from slice_miqp.core.types import Floats, Ints
from slice_miqp.gaussian.model import NO_PRECISION, Model

Measure = Callable[[Graph], np.ndarray]
SLOW_MEASURES = ("closeness", "betweenness", "predictability")
_BOTH = [0, 1]  # ends of an edge
_AT_ONCE = 2**18  # sources times nodes and edges, so that the tables of distances fit a cache
_TIED = 1 + 1e-13  # paths this close in length differ only by the rounding of their sums
_FARTHEST = 1e9  # times the shortest edge; beyond it, such an edge would come near to a tie


def centrality(graph: Graph, groups: Any = None, measures: Any = None) -> Any:
    """Return a frame by label; see `Graph.centrality`."""
    import pandas as pd

    known = measures_of(graph, groups)
    names = [measures] if isinstance(measures, str) else known if measures is None else measures
    if unknown := [name for name in names if name not in known]:
        raise InputError(
            f"measures has {name_some(unknown)}, and must be among {', '.join(known)}"
            + "; bridge_strength and bridge_influence need groups" * (groups is None)
        )
    columns, resampled = {}, graph.node_data.get("bridge_group", ())
    same_groups = np.array_equal(resampled, group_codes(graph, groups))
    for name in names:
        columns[name] = known[name](graph)
        if f"{name}_lower" in graph.node_data and (same_groups or not name.startswith("bridge")):
            columns |= {end: graph.node_data[end] for end in (f"{name}_lower", f"{name}_upper")}
    return pd.DataFrame(columns, pd.Index(graph.labels, name="node", tupleize_cols=False))


def measures_of(graph: Graph, groups: Any = None) -> dict[str, Measure]:
    """Return each measure by name, as a function of any graph on the same nodes."""
    sums: dict[str, tuple[Any, ...]] = {
        "strength": (np.abs, _BOTH, None),
        "expected_influence": (np.positive, _BOTH, None),
    }
    if graph.directed:
        sums = {
            f"{way}_{name}": (size, [end], None)
            for name, (size, _, _) in sums.items()
            for way, end in (("in", 1), ("out", 0))
        }
    measures: dict[str, Measure] = {name: partial(_sum_at_nodes, *x) for name, x in sums.items()}
    measures |= {"closeness": closeness, "betweenness": betweenness}
    measures |= {"predictability": predictability, "community": communities}
    if groups is not None:
        codes, sources = group_codes(graph, groups), [0] if graph.directed else _BOTH
        measures["bridge_strength"] = partial(_sum_at_nodes, np.abs, _BOTH, codes)
        measures["bridge_influence"] = partial(_sum_at_nodes, np.positive, sources, codes)
    return measures


def group_codes(graph: Graph, groups: Any) -> Ints:
    """Return for each node the position of its group's first node, or -1 where it has no group."""
    given = group_of_each(graph.labels, groups)
    return np.array([-1 if group is None else given.index(group) for group in given], np.int64)


def _links(graph: Graph) -> tuple[Ints, Floats]:
    """Return the pairs and weights that join two nodes, with each pair's lags added up."""
    pairs, weights = graph.pairs, graph.weights
    if graph.directed:
        pairs, same = np.unique(pairs, axis=0, return_inverse=True)
        weights = np.bincount(same.ravel(), weights, len(pairs)).astype(np.float64)
    joins = (weights != 0) & (pairs[:, 0] != pairs[:, 1])
    return pairs[joins], weights[joins]


def _sum_at_nodes(size: np.ufunc, ends: list[int], groups: Ints | None, graph: Graph) -> Floats:
    """Sum the edges at their `ends`; with `groups`, those between groups, and NaN outside any."""
    pairs, weights = _links(graph)
    if groups is not None:
        first, second = groups[pairs.T]
        weights = weights * ((first != second) & (first >= 0) & (second >= 0))
    sums = np.zeros(len(graph.labels))
    np.add.at(sums, pairs[:, ends], size(weights)[:, None])
    return sums if groups is None else np.where(groups >= 0, sums, np.nan)


def _lengths(graph: Graph) -> Any:
    """Return a sparse matrix of 1 / |weight|, with each way that an edge can be followed."""
    from scipy.sparse import csr_array

    p, (pairs, weights) = len(graph.labels), _links(graph)
    lengths = csr_array((1 / np.abs(weights), tuple(pairs.T.astype(np.int32))), (p, p))
    return lengths if graph.directed else lengths + lengths.T


def _distances(lengths: Any, sources: Ints) -> Iterator[tuple[Ints, Floats]]:
    """Yield a few of the sources at a time, with their distances to every node."""
    from scipy.sparse.csgraph import dijkstra

    step = max(1, _AT_ONCE // (lengths.nnz + lengths.shape[0]))
    for first in range(0, len(sources), step):
        nodes = sources[first : first + step]
        yield nodes, dijkstra(lengths, indices=nodes)


def closeness(graph: Graph) -> Floats:
    """One over a node's summed distances within the largest connected part; NaN outside it."""
    from scipy.sparse.csgraph import connected_components

    lengths, result = _lengths(graph), np.full(len(graph.labels), np.nan)
    if lengths.nnz:
        part = connected_components(lengths, directed=False)[1]
        inside = np.flatnonzero(part == np.bincount(part).argmax())
        for nodes, distances in _distances(lengths, inside):
            result[nodes] = 1 / distances[:, inside].sum(axis=1)
    return result


def betweenness(graph: Graph) -> Floats:
    """How many shortest paths between other nodes pass through a node. Tied paths share one.

    Brandes's two sweeps, outwards to count the paths and back to share them out, are triangular
    solves once the nodes are in order of distance. Several sources make one block-diagonal system.
    """
    from scipy.sparse import csc_array
    from scipy.sparse.linalg import spsolve_triangular

    p, lengths = len(graph.labels), _lengths(graph)
    arcs, result = lengths.tocoo(), np.zeros(p)
    solve = partial(spsolve_triangular, unit_diagonal=True, overwrite_A=True)
    for nodes, distances in _distances(lengths, np.unique(arcs.row)):
        every = np.arange(distances.size, dtype=np.int32)
        place = np.empty(distances.shape, np.int32)
        np.put_along_axis(place, distances.argsort(axis=1), every.reshape(-1, p), axis=1)
        distances[np.isinf(distances)] = np.nan
        if np.nanmax(distances) / _FARTHEST > arcs.data.min():
            return _exact_betweenness(graph)
        reached = distances[:, arcs.row] + arcs.data
        source, arc = np.nonzero(reached <= (distances * _TIED)[:, arcs.col])
        heads, tails = (np.r_[every, place[source, end[arc]]] for end in (arcs.col, arcs.row))
        system = csc_array((np.where(heads == tails, 1.0, -1.0), (heads, tails)))
        paths = solve(system, 1.0 * (every % p == 0))
        shares = np.divide(1, paths, np.zeros(len(every)), where=paths > 0)
        through = (paths * (solve(system.T, shares, lower=False) - shares))[place]
        through[np.arange(len(nodes)), nodes] = 0.0
        result += through.sum(axis=0)
    return result if graph.directed else result / 2


def _exact_betweenness(graph: Graph) -> Floats:
    """The slow way, with whole numbers for lengths, whose sums lose no short edge."""
    import networkx as nx

    pairs, weights = _links(graph)
    unit = Fraction(np.abs(weights).max()) * 2**53
    network = _network(graph, pairs, [unit // Fraction(size) for size in np.abs(weights)])
    counts = nx.betweenness_centrality(network, normalized=False, weight="weight")
    return np.array(list(counts.values()), np.float64)


def _network(graph: Graph, pairs: Ints, values: list[Any]) -> Any:
    import networkx as nx

    network = nx.empty_graph(len(graph.labels), nx.DiGraph if graph.directed else nx.Graph)
    network.add_weighted_edges_from(zip(*pairs.T.tolist(), values, strict=True))
    return network


def predictability(graph: Graph) -> Floats:
    """The share of a node's variance that its neighbours explain, given any hidden causes."""
    if graph.directed or find_note(graph.notes, NO_PRECISION):
        explained = [1 - solution.rss_fraction for solution in graph.solutions]
        return np.array(explained or [np.nan] * len(graph.labels))
    try:
        variance = Model(Graph(graph.labels, graph.pairs, graph.weights)).variances
    except InputError:  # no Gaussian has these weights, or its covariance is beyond memory
        return np.full(len(graph.labels), np.nan)
    return np.asarray(1 - 1 / variance).clip(0)


def communities(graph: Graph) -> Ints:
    """Louvain communities of the absolute weights, numbered from 1 by falling size."""
    import networkx as nx

    pairs, weights = _links(graph)
    network = _network(graph, pairs, np.abs(weights).tolist())
    found = nx.community.louvain_communities(network, seed=0)
    numbers = np.zeros(len(graph.labels), np.int64)
    for number, members in enumerate(sorted(found, key=lambda x: (-len(x), min(x))), 1):
        numbers[list(members)] = number
    return numbers
