"""The form of Chaturvedi and Scarlett (2020), after the Sparsitron of Klivans and Meka.

The constants were not checked against the paper's full text.
"""

import math
from typing import NamedTuple

import numpy as np

from slice_miqp.core.checks import check_memory
from slice_miqp.core.graph import Graph
from slice_miqp.core.moments import Moments
from slice_miqp.core.notes import Note
from slice_miqp.core.table import Table
from slice_miqp.core.types import Floats
from slice_miqp.gaussian import with_precision
from slice_miqp.runtime.workers import raise_if_cancelled, run_tasks
from slice_miqp.streams import share_out
from slice_miqp.streams.rows import Screen
from slice_miqp.streams.weights.kernels import rows_at_once, update_weights
from slice_miqp.streams.weights.options import METHOD, WeightsOptions

_ALL_CANDIDATES = 32  # up to this p every candidate is scored; scoring one costs O(p^2)
_TRAINING_PER_HELD_OUT = 10
_UNEQUAL_VARIANCES = 10.0


class PublishedWeights(NamedTuple):
    """What the published form found, under the names that a `Learner` uses."""

    graph: Graph
    moments: Moments
    weights: Floats
    n_rows: int


def fit_published(table: Table, options: WeightsOptions, n_jobs: int | None) -> PublishedWeights:
    """Train on most of the rows, and choose each node's weights on the rest."""
    values, labels = table.values, table.labels
    (n, p), variance_bound, delta = values.shape, options.variance_bound, options.delta
    check_memory(8 * (3 * n * p + 6 * p * p), f"{n} rows of {p} columns")
    screen = Screen(p, options.assume_centered)
    rows = screen.clean(values, release=True)
    gaps = np.isnan(rows)
    mean = np.nansum(rows, axis=0) / np.maximum(n - gaps.sum(axis=0), 1)
    if not options.assume_centered:
        rows -= mean
    rows[gaps] = 0.0
    rows *= screen.unit
    centre = 0.0 if options.assume_centered else screen.origin + screen.unit * mean
    moments = Moments.from_data(Table(rows + centre, labels), options.assume_centered)

    l1_bound = options.l1_bound or float(options.d)
    largest = math.sqrt(variance_bound) if variance_bound else float(moments.scale.max()) or 1.0
    training = n - max(1, n // (_TRAINING_PER_HELD_OUT + 1))
    rows /= largest * math.sqrt(2 * math.log(2 * p * training / delta) * (l1_bound + 1))
    # A weight shrinks by beta^((1 + loss) / 2), and the constant term cancels.
    rate = math.log1p(math.sqrt(math.log(2 * p - 1) / training)) / 2
    shared = (rows[:training], rows[training:].T @ rows[training:], l1_bound, rate)
    weights = np.empty((p, p))
    for (first, end), part in run_tasks(_train, shared, share_out(p, n * p * p, n_jobs), n_jobs):
        weights[first:end] = part

    larger = np.where(np.abs(weights) >= np.abs(weights.T), weights, weights.T)
    threshold = 2 * options.kappa / 3
    pairs = np.argwhere(np.triu(np.abs(larger) >= threshold))
    settings = {name: getattr(options, name) for name in ("form", "d", "kappa", "delta")}
    rule = f"as strong as 2 kappa / 3 = {threshold:.3g} at either end"
    settings |= {"l1_bound": l1_bound, "edge_rule": rule}
    notes = moments.notes + screen.notes(labels) + _cautions(moments)
    strength = larger[pairs[:, 0], pairs[:, 1]].clip(-1, 1)
    graph = Graph(labels, pairs, strength, n, METHOD, settings, notes)
    return PublishedWeights(with_precision(graph, moments), moments, weights, n)


def _train(shared: tuple[Floats, Floats, float, float], block: tuple[int, int]) -> Floats:
    rows, holdout, l1_bound, rate = shared
    (first, end), p = block, rows.shape[1]
    losses, best = np.zeros((2, end - first, p))
    tallies = np.tile([0.0, np.inf], (end - first, 1))
    stride = -(-p // _ALL_CANDIDATES)
    step = stride * max(1, rows_at_once(p) // stride)
    for start in range(0, len(rows), step):
        raise_if_cancelled()
        piece = rows[start : start + step]
        update_weights(piece, first, losses, best, tallies, l1_bound, 1.0, rate, holdout, stride)
    return np.asarray(best)


def _cautions(moments: Moments) -> tuple[Note, ...]:
    text = (
        "The published form needs very many rows (about a million for a chain of 10 nodes), and "
        "with fewer it misses edges. The default form needs hundreds."
    )
    notes = [Note(text, "published_form")]
    scale = moments.scale[~moments.constant]
    if len(scale) and (scale.min() / scale.max()) ** 2 < 1 / _UNEQUAL_VARIANCES:
        text = "The published threshold depends on units, and the columns' units differ."
        notes.append(Note(text, "unequal_units"))
    return tuple(notes)
