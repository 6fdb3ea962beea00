"""What the page's scripts are given. Nodes are referred to by position."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from slice_miqp.core.graph import Graph
from slice_miqp.core.solution import Solution
from slice_miqp.core.text import defuse
from slice_miqp.core.types import Floats, Ints, Label
from slice_miqp.output.layout import arrow_bends, loop_directions, network_layout
from slice_miqp.output.style import (
    THEMES,
    Grouping,
    described_nodes,
    group_nodes,
    names_and_legend,
    networks_of,
    opacity,
    printable,
    usual_cut,
)
from slice_miqp.output.summary import node_proofs
from slice_miqp.output.tables import edge_frame, quick_measures

_LONGEST_NAME = 28
_MOST_COMMUNITIES = 12  # that get a colour
# What a regression's variables have become, by the kind of the note that says so.
_CHANGED_UNITS = {
    "restored_counts": "the counts behind the values",
    "logarithms": "logarithms",
    "shares": "logarithms of shares",
    "normal_scores": "normal scores, which keep only the values' order, mean and spread",
}


def page_data(graph: Graph, groups: Any, descriptions: Any) -> dict[str, Any]:
    """Return the nodes, and each network on them with its tables."""
    positions = network_layout(*networks_of(graph).values())
    networks = [_network(*named, groups, positions) for named in networks_of(graph).items()]
    names = [printable(label) for label in graph.labels]
    short, legend = names_and_legend(names, _LONGEST_NAME)
    legend |= described_nodes(graph.labels, descriptions)
    x, y = positions.round(3).T.tolist()
    columns = [pair for one in networks for t in one["tables"].values() for pair in t["columns"]]
    cells = (cell for name, values in columns for cell in (name, *values))
    texts = dict.fromkeys([*names, *(cell for cell in cells if isinstance(cell, str))])
    return {
        "themes": THEMES,
        "nodes": {"name": names, "short": short, "legend": sorted(legend.items()), "x": x, "y": y},
        "networks": networks,
        "defused": [[text, safe] for text in texts if (safe := defuse(text)) != text],
    }


def _network(title: str, graph: Graph, groups: Any, positions: Floats) -> dict[str, Any]:
    position = {label: i for i, label in enumerate(graph.labels)}
    fits: list[list[dict[str, Any]]] = [[] for _ in graph.labels]
    for solution in (*graph.solutions, *(s for others in graph.runners_up for s in others)):
        fits[position[solution.node]].append(_fit(solution, position))
    measures = quick_measures(graph, groups)
    centrality = graph.centrality(groups, measures).dropna(axis=1, how="all")
    given, cut = group_nodes(graph.labels, groups), usual_cut(graph)
    groupings = {"groups" if given.names else "nothing": given}
    groupings["communities"] = _communities(graph, centrality["community"].to_numpy())
    network = {
        "title": title,
        "weightName": graph.weight_name,
        "tables": _tables(graph, given, centrality) | _doubts(graph, position),
        "groupings": [
            {"title": by, "names": x.names, "colours": x.colours, "ofNode": x.of_node.tolist()}
            for by, x in groupings.items()
        ],
        "allMeasures": "betweenness" in measures,
        "cut": cut,
        "opacity": opacity(graph.weights, cut).round(2).tolist(),
        "fits": fits,
        "proofs": node_proofs(graph),
        "units": [
            [_CHANGED_UNITS[note.kind], [position[x] for x in note.columns if x in position]]
            for note in graph.notes
            if note.kind in _CHANGED_UNITS
        ],
        "oneSided": graph.one_sided.tolist(),
        "terms": [*graph.settings, *{name: 0 for s in graph.solutions for name in s.details}],
    }
    if graph.directed:
        network["bends"] = _values(arrow_bends(graph))
        network["loopAngles"] = _values(loop_directions(graph, positions))
    return network


def _communities(graph: Graph, numbers: Ints) -> Grouping:
    coloured = (numbers <= _MOST_COMMUNITIES) & (np.bincount(numbers)[numbers] > 1)
    names = [
        f"community {k}" if shown else None for k, shown in zip(numbers, coloured, strict=True)
    ]
    return group_nodes(graph.labels, names)


def _tables(graph: Graph, grouping: Grouping, centrality: Any) -> dict[str, Any]:
    """Return each table by the id of its section."""
    each_node = {"node": np.arange(len(graph.labels))}
    group = np.array([*grouping.names, None], object)[grouping.of_node]
    nodes = {"group": group} if grouping.names else {}
    nodes |= {"degree": graph.degree, **centrality}
    fits: dict[str, Any] = {}
    if graph.solutions:
        fits["r_squared"] = [1 - solution.rss_fraction for solution in graph.solutions]
        fits["proved"] = [solution.optimal for solution in graph.solutions]
    fits |= {
        name: values
        for name, values in graph.node_data.items()
        if name not in nodes and not name.startswith("bridge_")
    }
    ends = dict(zip(("source", "target"), graph.pairs.T, strict=True))
    edges = _table(ends, edge_frame(graph).drop(columns=list(ends)))
    tables = {"edges": edges, "nodes": _table(each_node, nodes)}
    return tables | ({"regressions": _table(each_node, fits)} if fits else {})


def _doubts(graph: Graph, position: Mapping[Label, int]) -> dict[str, Any]:
    """Return the tables of near misses and of stand-ins, where there are any."""
    stand_ins = [
        (link.node, column, chance, number, link.probability)
        for number, link in enumerate(graph.stand_ins, 1)
        for column, chance in zip(link.columns, link.chances, strict=True)
    ]
    tables = {}
    for name, rows in {"near_misses": graph.near_misses, "stand_ins": stand_ins}.items():
        if rows:
            sources, targets, *values = zip(*rows, strict=True)
            ends = {"source": sources, "target": targets}
            tables[name] = _table(
                {end: np.array([position[x] for x in labels]) for end, labels in ends.items()},
                dict(zip(("probability", "set", "probability_of_any"), values, strict=False)),
            )
    return tables


def _table(ends: Mapping[str, Ints], columns: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "endNames": list(ends),
        "ends": [nodes.tolist() for nodes in ends.values()],
        "columns": [[printable(name), _values(values)] for name, values in columns.items()],
    }


def _fit(solution: Solution, position: Mapping[Label, int]) -> dict[str, Any]:
    return {
        "support": [position[label] for label in solution.support],
        "coef": _values(solution.coef),
        "intercept": _value(solution.intercept),
        "r2": _value(1 - solution.rss_fraction),
        "optimal": solution.optimal,
        "gap": _value(solution.gap),
        "status": solution.status.replace("_", " "),
        "solver": solution.solver,
        "details": [
            [name, _value(value)] for name, value in solution.details.items() if np.isscalar(value)
        ],
    }


def _values(column: Any) -> list[Any]:
    return [_value(value) for value in np.asarray(column).tolist()]


def _value(value: Any) -> Any:
    """Return a JSON value. JSON has no infinity, so that goes as the text "Infinity"."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, int):
        return value
    if not isinstance(value, float):
        return printable(value)
    if math.isfinite(value):
        return float(f"{value:.7g}")
    return None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
