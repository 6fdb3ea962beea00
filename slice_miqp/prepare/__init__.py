"""The one way from a user's table to what a method needs.

A step is a function from `Prepared` to `Prepared`. Work that needs a graph is in `evidence`.
"""

from typing import Any

import numpy as np

from slice_miqp.core.errors import InputError
from slice_miqp.core.moments import Moments, as_moments
from slice_miqp.core.table import as_observations
from slice_miqp.prepare.context import discount_series, remove_context
from slice_miqp.prepare.counts import find_counts
from slice_miqp.prepare.factors import allow_factors
from slice_miqp.prepare.normalised import restore_counts
from slice_miqp.prepare.prepared import Preparation, Prepared
from slice_miqp.prepare.roles import assign_roles
from slice_miqp.prepare.rows import (
    blank_codes,
    drop_failed_residuals,
    drop_failed_rows,
    drop_repeats,
)
from slice_miqp.prepare.scales import take_latent_scale, take_normal_scores
from slice_miqp.prepare.sums import handle_sums
from slice_miqp.prepare.weights import weigh_rows

__all__ = ["Preparation", "Prepared", "prepare"]


def _note_gaps(prepared: Prepared) -> Prepared:
    for note in prepared.gaps.notes if prepared.gaps else ():
        prepared = prepared.changed(note)
    return prepared


STEPS = (
    blank_codes,
    assign_roles,
    drop_repeats,
    restore_counts,
    find_counts,
    allow_factors,
    drop_failed_rows,
    handle_sums,
    remove_context,
    drop_failed_residuals,
    take_normal_scores,
    weigh_rows,
    discount_series,
    take_latent_scale,
    _note_gaps,
)


def prepare(data: Any, options: Preparation) -> Prepared:
    """Check rows or `Moments`, and take the rows through each step that they call for."""
    if isinstance(data, Moments):
        if asked := options.asks_of_rows:
            raise InputError(f"{asked} needs the rows, not a covariance matrix")
        moments = as_moments(data, options.assume_centered)
        return allow_factors(Prepared(options, moments, np.arange(moments.n)))
    table = as_observations(data, allow_missing=options.takes_gaps)
    if (n := len(table.values)) < 2:
        raise InputError(f"at least 2 rows are needed; got n_samples={n}")
    prepared = Prepared(options, table, np.arange(n))
    for step in options.steps(STEPS):
        prepared = step(prepared)
    return prepared
