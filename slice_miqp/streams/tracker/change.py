"""What follows an alarm: when the change began, which pair moved, and which edges differ."""

import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from slice_miqp.core.graph import Graph
from slice_miqp.core.graph_json import graph_from_record, graph_to_record
from slice_miqp.core.least_squares import fit_supports
from slice_miqp.core.moments import Moments
from slice_miqp.core.types import Floats, Ints, Label
from slice_miqp.gaussian.structure import padded
from slice_miqp.streams.state import labels_from_json
from slice_miqp.streams.tracker.baseline import METHOD, VIEWS, pair_correlations, tame
from slice_miqp.streams.tracker.bets import Experts

_CLEAR_DIFFERENCE = 2.576  # standard errors: a two-sided test at 1%
_ALARMING_DIFFERENCE = 5.0  # standard errors; an alarm takes about 6, and the best of many pairs 4
_LEAST_AFTER = 20  # rows; the last few are often all events, which have no correlation


@dataclass
class Change:
    """An alarm. The tracker fills in `after` and what follows it once it has re-learned the graph.

    Attributes
    ----------
    row : the row of the alarm, counted from 0 over the whole stream.
    start : the estimated first row of the change.
    pair : the labels of the two columns whose dependence moved most.
    direction : "up" or "down", for the pair's signed partial correlation.
    row_label, start_label : the dates or names of those rows, as text, where rows have them.
    before, after : the graphs on each side of `start`. Until re-learning, `before` is the baseline.
    relearned_at : the row at which `after` was learned.
    added, removed : the edges that only one of the graphs has, and that clearly differ.
    """

    row: int
    start: int
    pair: tuple[Label, Label]
    direction: str
    row_label: str | None
    start_label: str | None
    before: Graph = field(repr=False, compare=False)
    after: Graph | None = field(default=None, repr=False, compare=False)
    relearned_at: int | None = None
    added: tuple[tuple[Label, Label], ...] | None = None
    removed: tuple[tuple[Label, Label], ...] | None = None

    def to_json(self) -> dict[str, Any]:
        """Return values that JSON can hold."""
        graphs = {name: getattr(self, name) for name in ("before", "after")}
        return vars(self) | {
            name: graph and graph_to_record(graph) for name, graph in graphs.items()
        }

    @classmethod
    def from_json(cls, values: dict[str, Any], labels: tuple[Label, ...]) -> Self:
        """Undo `to_json`, for a stream with these columns."""
        pairs = {name: labels_from_json(values[name]) for name in ("pair", "added", "removed")}
        graphs = {name: saved_graph(values[name], labels) for name in ("before", "after")}
        fields: dict[str, Any] = values | pairs | graphs
        return cls(**fields)


def saved_graph(record: dict[str, Any] | None, labels: tuple[Label, ...]) -> Graph | None:
    """Rebuild a graph of a tracker's state."""
    if record is None:
        return None
    if "weights" in record:  # format version 1 held only the edges and the number of rows
        rest = graph_to_record(Graph(labels, np.empty((0, 2), np.int64), np.empty(0), 0, METHOD))
        record = rest | record | {"labels": labels, "partial_correlation": record["weights"]}
    return graph_from_record(record)


def locate(series: Floats, experts: Experts, trigger: int, earliest: int) -> tuple[int, int, bool]:
    """Return the first changed row of `series`, the pair's index, and whether it rose.

    `trigger` is the pair whose expert raised the alarm. A change spreads to the correlations of
    nearby pairs, so the one reported is that which moved most in both views together.
    """
    n_pairs = experts.n_pairs // VIEWS
    start = _best_split(experts.scores(series, trigger), earliest)
    (old, n_old), (new, n_new) = map(pair_correlations, (series[:start], series[start:]))
    shift = np.arctanh(new.clip(-0.999, 0.999)) - np.arctanh(old.clip(-0.999, 0.999))
    n_old, n_new = np.maximum(n_old - 3, 0), np.maximum(n_new - 3, 0)
    moved = (shift * np.sqrt(n_old * n_new / np.maximum(n_old + n_new, 1))).reshape(VIEWS, -1)
    merit = np.abs(moved.sum(axis=0))
    pair = int(merit.argmax()) if merit.any() else trigger % n_pairs
    views = [experts.scores(series, pair + view * n_pairs) for view in range(VIEWS)]
    both = np.where(np.isnan(views[1]), views[0], (views[0] + views[1]) / 2)
    return _best_split(both, earliest), pair, bool(moved[:, pair].sum() > 0)


def _best_split(scores: Floats, earliest: int) -> int:
    """Return the row, from `earliest` on, before and after which the means differ most surely."""
    count, total = np.cumsum(~np.isnan(scores)), np.nancumsum(scores)
    gap = total[:-1] - count[:-1] * total[-1] / max(count[-1], 1)
    sureness = gap**2 / np.maximum(count[:-1] * (count[-1] - count[:-1]), 1)
    earliest = max(earliest, 1)
    return earliest + int(sureness[earliest - 1 :].argmax())


def only_means_moved(shocks: Floats, start: int) -> bool:
    """Whether one of a pair's means clearly moved at `start`, while its correlation did not."""
    both = np.flatnonzero(~np.isnan(shocks).any(axis=1))
    sides = np.split(shocks[both], [np.count_nonzero(both[:-_LEAST_AFTER] < start)])
    if min(map(len, sides)) < 2:
        return False
    error = math.sqrt(sum(1 / len(side) for side in sides))
    old, new = (Moments.from_data(side) for side in sides)
    means_moved = np.abs(new.mean - old.mean) > _CLEAR_DIFFERENCE * error * old.scale
    shift = np.ptp(np.arctanh([side.correlation[0, 1] * 0.999 for side in (old, new)]))
    return bool(means_moved.any() and shift < _ALARMING_DIFFERENCE * error)


def clear_differences(
    before: Graph, after: Graph, shocks_before: Floats, shocks_after: Floats
) -> tuple[Ints, Ints]:
    """Return the pairs added and those removed, where the partial correlation clearly moved.

    A weak edge comes and goes between any two samples, so both stretches are refitted on the
    union of the graphs and compared.
    """
    old, new = before.adjacency, after.adjacency
    supports = padded([np.flatnonzero(row).tolist() for row in old | new])
    pairs = np.argwhere(np.triu(old != new))
    first, second = pairs.T
    shift, variance = np.zeros(len(pairs)), np.zeros(len(pairs))
    for sign, shocks in ((-1, shocks_before), (1, shocks_after)):
        moments = Moments.from_data(np.nan_to_num(tame(shocks)), assume_centered=True)
        coef = fit_supports(moments, np.arange(len(old)), supports)[0]
        forward = np.vecdot(coef[first], supports[first] == second[:, None])
        backward = np.vecdot(coef[second], supports[second] == first[:, None])
        strength = np.sqrt(np.maximum(forward * backward, 0.0)).clip(max=0.999)
        shift += sign * np.arctanh(np.copysign(strength, forward))
        both = (~np.isnan(shocks[:, first] + shocks[:, second])).sum(axis=0)
        variance += 1 / np.maximum(both - supports.shape[1] - 3, 1e-9)
    clear = np.abs(shift) > _CLEAR_DIFFERENCE * np.sqrt(variance)
    return pairs[clear & new[first, second]], pairs[clear & old[first, second]]
