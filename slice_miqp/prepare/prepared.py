"""What a caller may ask of preparation, and what passes from each step to the next."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from slice_miqp.core.checks import check_integer, name_some
from slice_miqp.core.errors import InputError
from slice_miqp.core.moments import Moments
from slice_miqp.core.notes import Note, find_note
from slice_miqp.core.table import Table
from slice_miqp.core.types import Bools, Floats, Ints, Label
from slice_miqp.prepare import scores
from slice_miqp.prepare.latent import LatentScale
from slice_miqp.prepare.missing import IncompleteTable

TRANSFORMS = ("auto", "normal-scores", "none")
SKIPPABLE = ("codes", "repeats", "wild-rows", "totals", "shares", "latent")
FALSE_ALARM = 0.001  # the chance that any one check takes a clean table for an untidy one

# Does to new rows what a step did to the fitted ones; also gives the log of its slope at each cell.
RowMap = Callable[[Table], tuple[Table, Floats | float]]
Step = Callable[["Prepared"], "Prepared"]


@dataclass(frozen=True, kw_only=True)
class Preparation:
    """What may be done to a table. By default nothing is, as the published methods expect.

    `AutoSLICE` describes the options.
    """

    assume_centered: bool = False
    transform: str = "none"
    adjust: Any = None
    subject: Any = None
    time: Any = "auto"
    lags: Any = 0
    factors: Any = 0
    skip: Any = SKIPPABLE[1:]  # all but the check for codes

    takes_gaps: ClassVar[bool] = False
    takes_root: ClassVar[bool] = False  # the method needs no matrix of a wide table
    time_may_restart: ClassVar[bool] = False  # the method itself deals with days of several rows

    def __post_init__(self) -> None:
        check_transform(self.transform)
        for name in ("lags", "factors"):
            if not is_auto(value := getattr(self, name)):
                vars(self)[name] = check_integer(f"{name}, if not 'auto',", value, least=0)
        skipped = (self.skip,) if isinstance(self.skip, str) else self.skip or ()
        if not hasattr(skipped, "__iter__") or not all(name in SKIPPABLE for name in skipped):
            steps = name_some(SKIPPABLE, len(SKIPPABLE))
            raise InputError(f"skip must list some of {steps}; got {self.skip!r}")
        vars(self)["skip"] = tuple(skipped)

    def steps(self, usual: Sequence[Step]) -> Sequence[Step]:
        """Return the steps to take. A method that models the rows' past stops earlier."""
        return usual

    @property
    def needs_rows(self) -> bool:
        """Whether a step may use the rows. If not, a file can be summarised without being held."""
        return self.takes_gaps or bool(self.asks_of_rows)

    @property
    def asks_of_rows(self) -> str:
        """The first option that cannot be honoured without the rows, or ""."""
        asked = {
            "transform": self.transform == "normal-scores",
            "adjust": self.adjust is not None and np.size(self.adjust) > 0,
            "subject": self.subject is not None,
            "lags": self.lags != 0,
        }
        for name, given in asked.items():
            if given and not (self.takes_gaps and is_auto(getattr(self, name))):
                return f"{name}={getattr(self, name)!r}"
        return ""


class Roles(NamedTuple):
    """The side columns that describe the rows."""

    subject: Label | None = None
    time: Label | None = None
    covariates: tuple[Label, ...] = ()

    @property
    def columns(self) -> list[Label]:
        """All of them."""
        named = (self.subject, self.time, *self.covariates)
        return [name for name in dict.fromkeys(named) if name is not None]


@dataclass(frozen=True, eq=False)
class Prepared:
    """A table as the steps so far have left it. A step with nothing to do returns it as it is.

    Attributes
    ----------
    data : the rows, or the moments where only those were given.
    positions : where each of the rows stood in the input.
    maps : what carries new rows to the same scale, in order.
    measured : the cells as they were before their context was taken out, if it was.
    spent : the degrees of freedom which that took.
    units : for each row, the subject or block that it must be resampled with; None where rows
        are independent.
    discounts : numbers or p x p arrays, whose product is what each pair's z is worth.
    reliability : where some columns are coarse, the share of each that its latent variable is.
    latent : their latent scale, unless the table is wide.
    skew : that of each column with ties, where some are nearly always the same.
    count_reliability : in a table of counts, the share of each column's variance that is not
        the noise of counting.
    most_factors : how many hidden causes the data may choose.
    """

    options: Preparation
    data: Table | Moments
    positions: Ints
    notes: tuple[Note, ...] = ()
    maps: tuple[RowMap, ...] = ()
    roles: Roles = Roles()  # noqa: RUF009
    measured: Floats | None = None
    spent: int = 0
    units: Ints | None = None
    discounts: tuple[Any, ...] = ()
    latent: LatentScale | None = None
    reliability: Floats | None = None
    skew: Floats | None = None
    count_reliability: Floats | None = None
    most_factors: int = 0

    @property
    def has_rows(self) -> bool:
        """Whether rows were given, and not only their moments."""
        return isinstance(self.data, Table)

    @property
    def table(self) -> Table:
        """The rows."""
        assert isinstance(self.data, Table)
        return self.data

    @property
    def labels(self) -> tuple[Label, ...]:
        """The modelled columns."""
        return self.data.labels

    @property
    def n_rows(self) -> int:
        """The number of rows behind the moments, whose `n` is less by `spent`."""
        return self.moments.n + self.spent

    @cached_property
    def moments(self) -> Moments:
        """The moments; with missing cells, a first guess that `evidence.revise` betters."""
        if isinstance(self.data, Moments):
            return self.data
        if self.gaps is not None:
            return self.less_spent(self.gaps.first_guess)
        return self.less_spent(
            Moments.from_data(
                self.data, self.options.assume_centered, root_only=self.options.takes_root
            )
        )

    def less_spent(self, moments: Moments) -> Moments:
        """Return moments of these rows with `n` lowered to what they are worth."""
        if not self.spent:
            return moments
        if (n := moments.n - self.spent) < 2:
            raise InputError(
                f"the subjects, covariates and lags use up the {moments.n} rows that remain"
            )
        return replace(moments, n=n, scale=moments.scale * np.sqrt(moments.n / n))

    @cached_property
    def has_gaps(self) -> bool:
        """Whether any cell is missing."""
        return self.has_rows and bool(np.isnan(self.table.values).any())

    @cached_property
    def gaps(self) -> IncompleteTable | None:
        """The missing cells, if there are any."""
        return IncompleteTable(self.table, self.options.assume_centered) if self.has_gaps else None

    @cached_property
    def ordered(self) -> Floats:
        """Each column as a sorted row, its gaps last."""
        return scores.sorted_columns(self.table.values)

    @cached_property
    def coarse(self) -> Bools:
        """Which columns were measured with many ties."""
        before = self.measured
        return scores.has_ties(self.ordered if before is None else scores.sorted_columns(before))

    @cached_property
    def non_normal(self) -> Bools:
        """Which columns call for normal scores."""
        return scores.non_normal_columns(self.ordered)

    @cached_property
    def scores(self) -> Floats:
        """The cells on a scale that tests can trust: normal, standardised, and 0 in the gaps."""
        return scores.standardised(scores.with_scores(self.table.values, self.non_normal))

    def may(self, step: str) -> bool:
        """Whether one of the `SKIPPABLE` steps may run."""
        return step not in self.options.skip

    def marked(self, kind: str) -> Bools:
        """Mark the columns that the notes of one kind concern."""
        named = {label for note in self.notes if note.kind == kind for label in note.columns}
        return np.array([label in named for label in self.labels])

    def names(self, columns: Bools) -> list[Label]:
        """Return the labels of the marked columns."""
        return [self.labels[j] for j in np.flatnonzero(columns).tolist()]

    def changed(self, note: Note | None, row_map: RowMap | None = None, **parts: Any) -> Self:
        """Return the result of a step. `values` stands for the same table with other cells."""
        if "values" in parts:
            parts["data"] = replace(self.table, values=parts.pop("values"))
        notes = self.notes if note is None else (*self.notes, note)
        maps = self.maps if row_map is None else (*self.maps, row_map)
        result = replace(self, notes=notes, maps=maps, **parts)
        if "data" not in parts:  # what was worked out from the rows still holds
            vars(result).update(vars(self) | vars(result))
        return result

    def take(self, rows: Bools) -> Self:
        """Keep the marked rows."""
        if rows.all():
            return self
        by_row = {name: getattr(self, name) for name in ("positions", "measured", "units")}
        kept = {name: cells[rows] for name, cells in by_row.items() if cells is not None}
        return replace(self, data=self.table.take(rows), **kept)

    def with_normal_scores(self, chosen: Bools, scored: Floats) -> Self:
        """Take the chosen columns from `scored`. One note names all that were ever replaced."""
        every = chosen | self.marked("normal_scores")
        which = (
            "Every column was" if every.all() else f"Columns {name_some(self.names(every))} were"
        )
        why = "as asked" if self.options.transform != "auto" else "as the data are not Gaussian"
        text = f"{which} replaced by normal scores, {why}; the weights refer to those scores."
        earlier, values = find_note(self.notes, "normal_scores"), self.table.values
        return replace(self, notes=tuple(x for x in self.notes if x is not earlier)).changed(
            Note(text, "normal_scores", self.names(every)),
            scores.ScoreMap(values, chosen),
            values=np.where(chosen, scored, values),
        )


def switch(name: str, value: Any) -> str:
    """Spell a setting for Python and for the command line, to say how to turn a step off."""
    typed = "none" if value is None else value
    return f"{name}={[value] if name == 'skip' else value!r} (--{name} {typed})"


def is_auto(value: Any) -> bool:
    """Whether an option is left to the data."""
    return isinstance(value, str) and value == "auto"


def check_transform(transform: str, name: str = "transform") -> str:
    """Return `transform`, if it is one of `TRANSFORMS`."""
    if not isinstance(transform, str) or transform not in TRANSFORMS:
        raise InputError(f"{name} must be one of {name_some(TRANSFORMS)}; got {transform!r}")
    return transform


def map_rows(maps: tuple[RowMap, ...], table: Table) -> tuple[Floats, Floats]:
    """Carry new rows to a fit's scale; also return the log of that map's slope for each row."""
    log_slopes = np.zeros(table.values.shape)
    for row_map in maps:
        mapped, more = row_map(table)
        if mapped.labels != table.labels:  # columns are taken out before any is bent
            log_slopes = np.zeros(mapped.values.shape)
        table, log_slopes = mapped, log_slopes + more
    return table.values, np.where(np.isnan(table.values), 0.0, log_slopes).sum(axis=1)
