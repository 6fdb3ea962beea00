"""The lagged effects as a `Graph`, with a note on whatever limits them."""

from collections.abc import Iterator, Mapping
from itertools import compress
from typing import Any

import numpy as np

from slice_miqp.core.checks import name_some
from slice_miqp.core.graph import Graph
from slice_miqp.core.notes import Note
from slice_miqp.core.types import Label
from slice_miqp.methods.dynamic.effects import Effects
from slice_miqp.prepare import Prepared

NAME = "DynamicSLICE"
_DRIFTING = 0.95  # the persistence from which a series is hard to tell from a random walk
_NOTABLE_WORTH = 0.8


def temporal_graph(
    labels: tuple[Label, ...], effects: Effects, settings: Mapping[str, Any]
) -> Graph:
    """Return the directed graph, sorted by source, target and lag."""
    p = len(labels)
    by_pair = effects.process.coef[:-1].reshape(-1, p, p).transpose(1, 2, 0)
    source, target, step = np.nonzero(by_pair)
    return Graph(
        labels, np.column_stack([source, target]), by_pair[source, target, step], effects.rows,
        NAME, settings, tuple(_limits(labels, effects)), lags=step + 1,
        edge_data={"probability": effects.probability[step * p + source, target]},
        node_data={"proved_size": np.array([found.proved_size for found in effects.candidates])},
    )  # fmt: skip


def past_note(prepared: Prepared, lags: int, used: int) -> Note:
    """Say how the rows are freed of their past."""
    time = prepared.roles.time
    text = (
        "Each column was regressed on a subset of the last "
        + (f"{lags} rows " if lags > 1 else "row ")
        + ("in the table's order" if time is None else f"by {time!r}")
        + ": an edge within a moment joins what is new in two columns. "
        + f"Of {len(prepared.positions):,} rows, {used:,} had such a past and were used."
        + " What is new in a cell is missing where one of its sources is." * prepared.has_gaps
    )
    return Note(text, "lags", lags=lags)


def _limits(labels: tuple[Label, ...], effects: Effects) -> Iterator[Note]:
    process = effects.process
    if trending := list(compress(labels, process.coef[-1])):
        text = f"A straight trend in time was fitted beside the effects on {name_some(trending)}."
        yield Note(text, "trend", trending)
    if count := len(process.loadings):
        text = (
            f"Many columns follow {f'{count} hidden causes' if count > 1 else 'one hidden cause'}, "
            "as stocks follow a market. The lagged effects are those beyond that."
        )
        yield Note(text, "hidden_past", count=count)
    if effects.noise:
        text = (
            f"About {effects.noise:.0%} of the variance behaves like noise of measurement, though "
            "a longer memory can look the same. Effects that such noise explains were left out."
        )
        yield Note(text, "noise", share=effects.noise)
    if (persistence := process.persistence) > _DRIFTING:
        text = (
            f"Shocks die out slowly (persistence {persistence:.2f}), so the rows hold few "
            "independent spells, and the probabilities of the lagged effects are less exact."
        )
        yield Note(text, "drifting", persistence=persistence)
    if not process.settled:
        text = (
            "The series are too short for how slowly they change: the bias of centring them "
            "could not be removed in full, so the lagged effects may be off."
        )
        yield Note(text, "centring_bias")
    if (worth := float(effects.worth.mean())) < _NOTABLE_WORTH:
        text = (
            "The lagged effects vary more among the subjects or rows than one shared model "
            f"expects, so each row counts as {worth:.0%} of one. The effects are averages."
        )
        yield Note(text, "uneven_effects", worth=worth)
    if any(found.shortlisted for found in effects.candidates):
        text = (
            "With so many columns and lags, each column's past was searched within a shortlist, "
            "so no subset is proved best among all. A higher effort searches more."
        )
        yield Note(text, "shortlist")
    if stopped := list(compress(labels, (not found.ended for found in effects.candidates))):
        text = (
            f"The search of the past reached its work budget for {name_some(stopped)}, which "
            "use the best subsets found. A higher effort raises the budget."
        )
        yield Note(text, "work_limit", stopped)
