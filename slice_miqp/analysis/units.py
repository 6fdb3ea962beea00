"""Which rows `stability` draws together, and how it refits an estimator on those that it drew."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from slice_miqp.analysis.resampling import Learner, as_learner, column_of, units_are_subjects
from slice_miqp.core.columns import Kind, SideColumn
from slice_miqp.core.errors import InputError, SolverError
from slice_miqp.core.graph import Graph
from slice_miqp.core.notes import find_note
from slice_miqp.core.table import Table, as_pandas, as_table
from slice_miqp.core.types import Ints, Label
from slice_miqp.methods.auto import AutoMethod
from slice_miqp.methods.method import Method
from slice_miqp.prepare import Prepared, prepare
from slice_miqp.prepare.groups import group_means, level_codes
from slice_miqp.prepare.runs import RUNS
from slice_miqp.prepare.scores import standard_scores

FIT_ERRORS = (ValueError, ArithmeticError, SolverError)  # what a part of the rows may fairly raise

_STRETCH_FREEDOM = 3  # the degrees of freedom in all the unbroken halves of one series
_LASTING = 0.3  # the mean correlation of neighbouring blocks' means from which they are not units
# A resample reports no proof, and with rows to spare the full fit finds what the search would.
_NO_PROOFS = 1e-6


class Units(NamedTuple):
    """The sets of rows that are drawn whole.

    Attributes
    ----------
    kind : "rows", "distinct rows", "subjects", "runs of rows" or "blocks of the series"; or
        "series", where the units are the rows in time order, and only neighbours are drawn.
    codes : each row's unit, from 0.
    subject : the column that names the subjects.
    """

    kind: str
    codes: Ints
    subject: Label | None = None

    @property
    def size(self) -> int:
        """How many there are."""
        return int(self.codes.max()) + 1

    @property
    def freedom(self) -> int:
        """The degrees of freedom of a variance that is estimated by drawing them."""
        return _STRETCH_FREEDOM if self.kind == "series" else self.size - 1

    def describe(self, resampling: str) -> str:
        """Say what the resamples are."""
        if self.kind == "series":
            return "unbroken stretches of the series, each of half its length"
        named = "" if self.subject is None else f" ({self.subject!r})"
        what = "rows" if self.kind == "rows" else f"{self.size:,} {self.kind}{named}"
        if resampling == "halves":
            return f"random halves of the {what}"
        return "bootstrap samples" + f" of the {what}" * (self.kind != "rows")

    def times_drawn(self, resampling: str | float, seed: int, number: int) -> Ints:
        """Return how often each unit is in one resample. A number is the share to leave out."""
        n, rng = self.size, np.random.default_rng([seed, number])
        kept = n // 2 if isinstance(resampling, str) else max(round(n * (1 - resampling)), 1)
        if self.kind == "series":
            chosen = rng.integers(n - kept + 1) + np.arange(kept)
        elif not isinstance(resampling, str):
            chosen = rng.permutation(n)[:kept]
        elif resampling == "bootstrap":
            chosen = rng.integers(n, size=n)
        else:  # both halves of each split are used, which lowers the noise of the frequencies
            order = np.random.default_rng([seed, number // 2]).permutation(n)
            chosen = np.array_split(order, 2)[number % 2]
        return np.bincount(chosen, minlength=n)


class Sample(NamedTuple):
    """Rows, as they were given or `Prepared`, and their units."""

    rows: Any
    units: Units

    def draw(self, resampling: str | float, seed: int, number: int) -> Any:
        """Return one resample, of the same type as the rows."""
        units = self.units
        times = units.times_drawn(resampling, seed, number)[units.codes]
        chosen = np.repeat(np.arange(len(times)), times)
        if units.kind == "rows" or times.max() < 2:
            return _take(self.rows, chosen)
        # Each further copy of a unit is one of its own, and comes after all the earlier copies.
        copy = np.arange(len(chosen)) - np.repeat(times.cumsum() - times, times)
        order = copy.argsort(kind="stable")
        part, who = _take(self.rows, chosen[order]), units.codes[chosen] + copy * units.size
        if units.subject is None or isinstance(part, Prepared):
            return part
        return _with_subjects(part, units.subject, who[order])


def resampler(estimator: Any, rows: Any, graph: Graph, independent: bool) -> tuple[Learner, Sample]:
    """Return what to draw from, and what fits a draw with the choices that gave `graph`."""
    if hasattr(type(rows), "collect") or hasattr(type(rows), "var_names"):
        rows = as_pandas(rows)  # a lazy frame has no rows to pick from, and AnnData no columns
    if not isinstance(rows, Table) and not hasattr(rows, "columns"):
        rows = np.asanyarray(rows)
    piped = hasattr(estimator, "named_steps")
    last = estimator[-1] if piped else estimator
    method = last._method() if hasattr(last, "_method") else last
    method = method if isinstance(method, Method) else None
    units = Units("rows", np.arange(len(rows.values if isinstance(rows, Table) else rows)))
    if method is None:
        found = None if independent else _find_units(rows, None, steps_matter=True)
        return as_learner(estimator), Sample(rows, found or units)

    seen = rows
    if piped and len(estimator) > 1:
        from sklearn.base import clone

        seen = clone(estimator[:-1]).fit_transform(rows)
    prepared = prepare(seen, method)
    causes = graph.loadings.shape[1]
    found = None if independent else _find_units(seen, prepared, steps_matter=False)
    if found is None and seen is not rows and not independent:  # the steps may drop the subject
        found = _find_units(rows, None, steps_matter=False)
    # Freed of their context once, the rows have no steps left that a join could imitate.
    units = found or units
    units = units._replace(codes=level_codes(units.codes[prepared.positions]))
    method = replace(method, factors=causes) if method.takes_gaps else method
    if type(method) is AutoMethod and method.effort <= 1 and len(graph.labels) < graph.n // 2:
        method = replace(method, effort=_NO_PROOFS)
    prepared = replace(prepared, options=method, most_factors=causes, maps=())
    return partial(_learn_prepared, method), Sample(prepared, units)


def _learn_prepared(method: Method, prepared: Prepared) -> Graph:
    return method._learn(prepared)[0]


def _find_units(rows: Any, own: Prepared | None, steps_matter: bool) -> Units | None:
    """Find them as AutoSLICE would, with any columns and lags that the estimator was given."""
    try:
        table = as_table(rows, allow_missing=True)
        if own is not None and own.options.takes_gaps:
            found = own
        else:
            unset: dict[str, Any] = {"adjust": None, "subject": None, "time": "auto", "lags": 0}
            given = {name: getattr(own.options, name) for name in unset} if own else {}
            given = {k: v for k, v in given.items() if not np.array_equal(v, unset[k])}
            found = prepare(table, AutoMethod(factors=0, skip=("totals", "latent"), **given))
    except InputError:  # the estimator took what AutoSLICE would not, such as words among numbers
        return None

    n, (subject, time, _) = len(table.values), found.roles
    first = np.arange(n)  # the earliest row that each row repeats
    if repeats := find_note(found.notes, "repeats"):
        cells = np.column_stack([column_of(table, name) for name in found.labels])
        cells = np.nan_to_num(cells, nan=np.inf)
        _, earliest, same = np.unique(cells, axis=0, return_index=True, return_inverse=True)
        first = earliest[same.ravel()]
    if found.units is None:
        return Units("distinct rows", level_codes(first)) if repeats else None

    named = subject not in (None, RUNS)
    who = level_codes(column_of(table, subject)) if named else np.zeros(n, np.int64)
    if named and units_are_subjects(found):
        return Units("subjects", level_codes(who[first]), subject)
    clock = np.arange(n) if time is None else column_of(table, time)
    place = np.lexsort((clock, who)).argsort()[first]
    # A row that preparation left out, as it had no past, goes with the next one that it kept.
    kept = place[found.positions].argsort()
    following = place[found.positions][kept].searchsorted(place).clip(max=len(kept) - 1)
    codes = level_codes(found.units[kept][following])
    if units_are_subjects(found):
        return Units(
            "groups of rows" if find_note(found.notes, "clusters") else "runs of rows", codes
        )
    if steps_matter or (own is not None and _blocks_follow(own, codes[own.positions])):
        return Units("series", level_codes(place))
    return Units("blocks of the series", codes)


def _blocks_follow(prepared: Prepared, codes: Ints) -> bool:
    """Whether the rows that a method sees stay alike for longer than a block, as prices do."""
    if find_note(prepared.notes, "lags"):
        return False
    means = standard_scores(group_means(prepared.scores, level_codes(codes)))
    return bool(np.mean(means[1:] * means[:-1]) > _LASTING)


def _take(rows: Any, chosen: Ints) -> Any:
    if isinstance(rows, Prepared):
        return replace(
            rows,
            data=rows.table.take(chosen),
            positions=rows.positions[chosen],
            measured=None if rows.measured is None else rows.measured[chosen],
            spent=round(rows.spent * len(chosen) / len(rows.positions)),
            units=None,
        )
    if isinstance(rows, Table) or hasattr(rows, "column_names"):  # ours, or Arrow's
        return rows.take(chosen)
    return getattr(rows, "iloc", rows)[chosen]


def _with_subjects(rows: Any, name: Label, who: Ints) -> Any:
    """Number the subjects anew, in text where the column holds no numbers."""
    if isinstance(rows, Table):
        if name not in rows.side:
            rows.values[:, rows.labels.index(name)] = who
            return rows
        column = SideColumn(Kind.CATEGORY, who.astype(np.float64), tuple(range(who.max() + 1)))
        return replace(rows, side={**rows.side, name: column})
    if name not in rows.columns and hasattr(rows, "iloc"):
        names = rows.index.names
        levels = [who if x == name else rows.index.get_level_values(k) for k, x in enumerate(names)]
        return rows.set_index(levels).rename_axis(names)
    import narwhals as nw

    frame: Any = nw.from_native(rows)
    cells = who if frame.schema[name].is_numeric() else [f"subject {k}" for k in who]
    return frame.with_columns(
        nw.new_series(str(name), cells, backend=frame.implementation)
    ).to_native()
