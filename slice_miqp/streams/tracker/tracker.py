"""The tracker's cycle: warm up, watch, raise an alarm, re-learn."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from numbers import Integral
from os import PathLike
from typing import Any, Self

import numpy as np

from slice_miqp.core.checks import check_fraction, check_integer, check_memory, name_some
from slice_miqp.core.errors import InputError
from slice_miqp.core.graph import Graph
from slice_miqp.core.graph_json import graph_to_record
from slice_miqp.core.notes import Note
from slice_miqp.core.table import check_labels
from slice_miqp.core.types import Bools, Floats, Label
from slice_miqp.runtime.workers import check_jobs, raise_if_cancelled
from slice_miqp.streams import state
from slice_miqp.streams.rows import Screen, as_batch
from slice_miqp.streams.tracker.baseline import Baseline, cleaner_of, learn_graph
from slice_miqp.streams.tracker.bets import BLOCK, Experts
from slice_miqp.streams.tracker.change import (
    Change,
    clear_differences,
    locate,
    only_means_moved,
    saved_graph,
)
from slice_miqp.streams.tracker.recent import RecentRows, Trace

_KIND = "tracker"
_LEAST_WARM_UP = 50
_REMEMBERED = 2000  # rows beyond a warm-up's worth, in which the start of a change is sought
_PIECE = 2**29  # pair updates between looks at Ctrl-C
_POSITIONS = ("_history", "_epoch", "_watched_from", "_due")
# The format version that brought each array. An older filter goes on without that knowledge.
_SINCE = {"filter_steady": 3, "filter_holds": 3, "filter_last": 3, "filter_jumps": 4}
_SINCE |= {"filter_last_shock": 5, "filter_moved": 5}
Names = Sequence[str | None]


class ChangeTracker:
    """Watches a stream, and raises an alarm when the dependence between two columns changes.

    It learns a baseline from the first rows and then watches every pair. After an alarm it learns
    the new graph, completes the `Change` with the edges added and removed, and goes on.

    Parameters
    ----------
    alpha : float, default 0.05
        The chance of a false alarm in any `horizon` consecutive rows.
    horizon : int, default 2000
    warm_up : int, default 300
        The rows that a baseline is learned from, at the start and after each alarm.
    lags : sequence of int, optional
        The lags to regress each column on before watching it; `()` for none. By default each
        warm-up chooses them, among those up to a fifth of its length.
    history : array or data frame, optional
        Earlier rows without a change. They stand in for the warm-up and all count as reference
        rows, so that an early change is found sooner. They get no row numbers.
    n_jobs : int, default -1
        The threads that share the pairs of a large batch; -1 is every core. It changes no result.

    Attributes
    ----------
    changes : every `Change` so far.
    graph : the current baseline's graph, or None during a warm-up.
    labels : the columns, once a row has been seen.
    n_rows : the rows of the stream so far.

    Examples
    --------
    >>> import numpy as np
    >>> rows = np.random.default_rng(0).normal(size=(1200, 4))
    >>> rows[800:, 3] += rows[800:, 1]
    >>> [(change.pair, change.added) for change in ChangeTracker().update(rows)]
    [((1, 3), ((1, 3),))]
    """

    def __init__(
        self,
        alpha: float = 0.05,
        *,
        horizon: int = 2000,
        warm_up: int = 300,
        lags: Iterable[int] | None = None,
        history: Any = None,
        n_jobs: int | None = -1,
    ) -> None:
        check_jobs(n_jobs)
        self.n_jobs = n_jobs
        self.alpha = check_fraction("alpha", alpha)
        self.horizon = check_integer("horizon", horizon)
        self.warm_up = check_integer("warm_up", warm_up, _LEAST_WARM_UP)
        self.lags = _check_lags(lags, self.warm_up)
        self.labels: tuple[Label, ...] | None = None
        self.n_rows = 0
        self.changes: list[Change] = []
        self.graph: Graph | None = None
        self._trace = Trace(BLOCK)
        self._checksum: int | None = 0  # of every row so far; format version 1 kept none
        self._waiting_names: list[str | None] = []  # of the rows that the screen holds back
        # Positions count the history too. The current regime began at `_epoch`, and at `_due` its
        # warm-up ends or its columns are checked for life.
        self._history, self._epoch, self._watched_from, self._due = 0, 0, 0, self.warm_up
        if history is not None:
            self._take_history(history)

    def update(self, rows: Any, row_labels: Iterable[Any] | None = None) -> list[Change]:
        """Take one row or several, and return the alarms that they raise.

        A frame's index labels its rows, unless it only counts them or `row_labels` is given.
        NaN is a missing cell. A bad row refuses the whole batch and leaves the state as it was.
        """
        batch = as_batch(rows, self.labels, self.n_rows)
        values, labels = batch.values, batch.labels
        names = _row_names(rows, row_labels, len(values))
        if len(values) == 0:
            return []
        if self.labels is None:
            self._allocate(labels)
        known = len(self.changes)
        step = max(1, min(_PIECE // len(labels) ** 2, 1024))
        for first in range(0, len(values), step):
            raise_if_cancelled()
            piece = values[first : first + step]
            self._consume(*self._screened(piece, names[first : first + step]))
            self.n_rows += len(piece)
            if self._checksum is not None:
                self._checksum = _extend_checksum(self._checksum, piece)
        return self.changes[known:]

    def skip_seen(self, batches: Iterable[Any]) -> Iterator[Any]:
        """Take arrays or frames from the stream's first row on, and yield the rows not yet seen.

        Batches that do not begin with the very rows that were seen are refused.
        """
        seen, skipped, checksum = self.n_rows, 0, 0
        for batch in batches:
            count = min(len(batch), seen - skipped)
            if count:
                values = as_batch(batch[:count], self.labels, skipped).values
                skipped, checksum = skipped + count, _extend_checksum(checksum, values)
                if skipped == seen and not (
                    self._checksum in (None, checksum) and self._screen.ended_with(values[-1])
                ):
                    raise InputError(
                        f"the first {seen:,} rows are not those that the state has seen: this is "
                        "another stream, or its rows were edited. Give only the new rows and skip "
                        "none, or start a new state"
                    )
            yield batch[count:]
        if skipped < seen:
            raise InputError(
                f"the input is {seen - skipped:,} rows shorter than the state has seen"
            )

    @property
    def reference_rows(self) -> int:
        """How many rows the next one is compared with; 0 during a warm-up."""
        return 0 if self.graph is None else self._recent.end - self._epoch

    @property
    def fitted_lags(self) -> tuple[int, ...] | None:
        """The lags that the current baseline filters by; None during a warm-up."""
        return None if self.graph is None else tuple(self._baseline.whitener.lags.tolist())

    @property
    def evidence(self) -> list[tuple[int, float, str | None]]:
        """Points of (row, evidence, row label). An alarm comes at evidence 1."""
        return list(self._trace.points)

    @property
    def notes(self) -> tuple[Note, ...]:
        """Sentences on the cells that were skipped and the columns that are not watched."""
        if self.labels is None:
            return ()
        notes = self._screen.notes(self.labels)
        if self.graph is not None and not self._baseline.whitener.size.all():
            idle = [self.labels[j] for j in np.flatnonzero(self._baseline.whitener.size == 0)]
            text = f"Not watched, as constant, absent or free of noise: {name_some(idle)}."
            notes += (Note(text, "unwatched_columns", idle),)
        return notes

    def save(self, path: str | PathLike[str]) -> None:
        """Write the whole state, atomically. `load` resumes from it exactly."""
        header = {
            "settings": {n: getattr(self, n) for n in ("alpha", "horizon", "warm_up", "lags")},
            "labels": state.labels_to_json(self.labels),
        }
        if self.labels is None:
            return state.save_state(path, _KIND, header, {})
        header |= {
            "n_rows": self.n_rows,
            "checksum": self._checksum,
            "positions": {name[1:]: getattr(self, name) for name in _POSITIONS},
            "end": self._recent.end,
            "names": list(self._recent.names),
            "waiting_names": self._waiting_names,
            "trace": {"width": self._trace.width, "points": self._trace.points},
            "graph": self.graph and graph_to_record(self.graph),
            "changes": [change.to_json() for change in self.changes],
        }
        return state.save_state(path, _KIND, header, self._arrays())

    @classmethod
    def load(cls, path: str | PathLike[str], n_jobs: int | None = -1) -> Self:
        """Resume from a file that `save` wrote."""
        check_jobs(n_jobs)  # inside the block, the file would get the blame
        with state.open_state(path, _KIND) as (header, arrays):
            tracker = cls(**header["settings"], n_jobs=n_jobs)
            if header["labels"] is not None:
                tracker._restore(header, arrays)
        return tracker

    def __repr__(self) -> str:
        doing = "warming up" if self.graph is None else f"{self.reference_rows} reference rows"
        return f"<ChangeTracker after {self.n_rows} rows: {len(self.changes)} changes, {doing}>"

    @property
    def _relearning(self) -> bool:
        return bool(self.changes) and self.changes[-1].after is None

    def _allocate(self, labels: tuple[Label, ...]) -> None:
        p, capacity = len(labels), _REMEMBERED + self.warm_up
        if p < 2:
            raise InputError("tracking needs at least 2 columns; got n_features=1")
        check_memory(Experts.bytes_needed(p * p) + 80 * p * (p + capacity), f"tracking {p} columns")
        self.labels, self._screen, self._recent = labels, Screen(p), RecentRows(capacity, p)
        self._alive: Bools = np.zeros(p, bool)

    def _take_history(self, history: Any) -> None:
        try:
            batch = as_batch(history, None, 0)
            values, labels = batch.values, batch.labels
        except InputError as error:
            raise InputError(f"history: {error}") from None
        self._allocate(labels)
        self._history = len(values)
        rows, names = self._screened(values, _row_names(history, None, len(values)))
        self._recent.append(rows, None, names)
        if len(rows) >= self.warm_up:
            self._learn(rows)

    def _screened(self, values: Floats, names: Names) -> tuple[Floats, Names]:
        if not self._screen.holding:
            return self._screen.clean(values), names
        rows, names = self._screen.clean(values), [*self._waiting_names, *names]
        self._waiting_names = names[len(rows) :]
        return rows, names[: len(rows)]

    def _consume(self, rows: Floats, names: Names) -> None:
        recent = self._recent
        while len(rows):
            used = min(len(rows), self._due - recent.end)
            if self.graph is None:
                recent.append(rows[:used], None, names[:used])
            else:
                used = self._watch(rows[:used], names)
            rows, names = rows[used:], names[used:]
            if recent.end < self._due:
                continue
            if self.graph is None:
                self._learn(recent.rows(self._epoch))
            else:
                self._check_columns()

    def _learn(self, rows: Floats) -> None:
        """Learn the baseline from the rows since `_epoch`, which are the first reference rows."""
        assert self.labels is not None
        recent = self._recent
        self._baseline, graph, shocks = Baseline.learn(rows, self.labels, self.lags)
        if self._relearning:
            self._complete(self.changes[-1], graph, shocks)
        recent.set_shocks(shocks)
        self._experts = self._baseline.experts(self.alpha, self.horizon)
        for first in range(0, len(shocks), 1024):
            raise_if_cancelled()
            series = self._baseline.series(shocks[first : first + 1024])
            self._experts.refer(series, first, self.n_jobs)
        self._alive = _share_seen(rows) >= 0.25
        self._watched_from, self._due, self.graph = recent.end, recent.end + self.warm_up, graph

    def _watch(self, rows: Floats, names: Names) -> int:
        """Bet on rows until one raises an alarm, and return how many were used."""
        recent = self._recent
        first, seen = recent.end - self._history, recent.end - self._epoch
        shocks = self._baseline.whitener.apply(rows, self._baseline.regressions)
        series = self._baseline.series(shocks)
        alarm, trigger, evidence = self._experts.observe(series, seen, self.n_jobs)
        used = min(alarm + 1, len(rows))
        recent.append(rows[:used], shocks[:used], names[:used])
        for t in range(-(seen + 1) % BLOCK, alarm, BLOCK):
            self._trace.add(first + t, float(evidence[t]), names[t])
        if trigger >= 0:
            self._raise_alarm(trigger)
        return used

    def _raise_alarm(self, trigger: int) -> None:
        assert self.labels is not None and self.graph is not None
        recent, baseline = self._recent, self._baseline
        oldest = max(self._epoch, recent.oldest)
        # A warm-up's worth of rows stays before the start, to learn the old graph from.
        earliest = max(self._watched_from, recent.oldest + self.warm_up * (recent.oldest > 0))
        shocks = recent.shocks(oldest)
        offset, pair, rose = locate(
            baseline.series(shocks), self._experts, trigger, earliest - oldest
        )
        start = oldest + offset
        i, j = self._experts.members(pair)
        # A flag's level is fixed, so a new rate of events looks like dependence.
        betting = [k % len(self.labels) for k in self._experts.members(trigger)]
        has_flag = baseline.whitener.steady[betting].any()
        if not (has_flag and only_means_moved(shocks[:, betting], offset)):
            self._trace.add(recent.end - 1 - self._history, 1.0, recent.name(recent.end - 1))
            self.changes.append(
                Change(
                    recent.end - 1 - self._history,
                    start - self._history,
                    (self.labels[i], self.labels[j]),
                    "up" if rose else "down",
                    recent.name(recent.end - 1),
                    recent.name(start),
                    self.graph,
                )
            )
            before = baseline.whitener.unscaled(recent.rows(oldest)[:offset], baseline.regressions)
            self._shocks_before = cleaner_of(shocks[:offset].copy(), before)
        self._epoch, self._due, self.graph = start, start + self.warm_up, None
        del self._experts

    def _complete(self, change: Change, graph: Graph, shocks: Floats) -> None:
        labels = graph.labels
        if len(self._shocks_before) > 1.5 * change.before.n:
            change.before = learn_graph(self._shocks_before, labels)
        change.added, change.removed = (
            tuple((labels[i], labels[j]) for i, j in pairs.tolist())
            for pairs in clear_differences(change.before, graph, self._shocks_before, shocks)
        )
        change.after, change.relearned_at = graph, self._recent.end - 1 - self._history
        del self._shocks_before

    def _check_columns(self) -> None:
        """Start afresh, with no alarm, if a sensor has died or come to life since the baseline."""
        recent = self._recent
        rows = recent.rows(recent.end - self.warm_up)
        share = _share_seen(rows)
        self._due += self.warm_up
        if np.where(self._alive, share < 0.05, share > 0.75).any():
            self._epoch = recent.end - self.warm_up
            del self._experts
            self._learn(rows)

    def _arrays(self) -> dict[str, np.ndarray]:
        arrays = self._screen.arrays() | {"recent": self._recent.ring, "alive": self._alive}
        if self.graph is not None:
            return arrays | self._baseline.arrays() | self._experts.arrays()
        return arrays | ({"shocks_before": self._shocks_before} if self._relearning else {})

    def _restore(self, header: dict[str, Any], arrays: state.Arrays) -> None:
        labels = check_labels(state.labels_from_json(header["labels"]), len(header["labels"]))
        self._allocate(labels)
        self.n_rows, self._recent.end = int(header["n_rows"]), int(header["end"])
        self._checksum = header.get("checksum") if self.n_rows else 0
        for name in _POSITIONS:
            setattr(self, name, int(header["positions"][name[1:]]))
        self._recent.names.extend(header["names"])
        self._waiting_names = list(header["waiting_names"])
        self._trace.width = int(header["trace"]["width"])
        self._trace.points = [tuple(point) for point in header["trace"]["points"]]
        self.changes = [Change.from_json(change, labels) for change in header["changes"]]
        self.graph = saved_graph(header["graph"], labels)
        if self.graph is not None:
            self._baseline = Baseline.shaped_like(arrays, len(labels))
            empty, version = self._baseline.arrays(), header["version"]
            arrays = {name: empty[name] for name in _SINCE if version < _SINCE[name]} | dict(arrays)
            state.restore_arrays(self._baseline.arrays(), arrays)
            self._experts = self._baseline.experts(self.alpha, self.horizon)
            if version < 4:
                self._experts.adopt(arrays["experts"])
                arrays = arrays | self._experts.arrays()
        elif self._relearning:
            self._shocks_before = np.zeros((len(arrays["shocks_before"]), len(labels)))
        state.restore_arrays(self._arrays(), arrays)


def _extend_checksum(checksum: int, rows: Floats) -> int:
    """Go on with a CRC-32 of the cells. All the forms of zero, and of NaN, count as one."""
    return zlib.crc32((np.fmax(rows, -np.inf) + 0.0).astype("<f8", copy=False).data, checksum)


def _share_seen(rows: Floats) -> Floats:
    return np.asarray(1 - np.isnan(rows).mean(axis=0))


def _check_lags(lags: Any, warm_up: int) -> tuple[int, ...] | None:
    if lags is None:
        return None
    if not isinstance(lags, Iterable):
        raise InputError(f"lags must be a sequence of whole numbers, such as [1, 7]; got {lags!r}")
    checked = tuple(sorted({check_integer("each of lags", lag) for lag in lags}))
    if checked and (needed := 2 * checked[-1] + 4 * len(checked)) > warm_up:
        raise InputError(f"lags up to {checked[-1]} need a warm_up of {needed}; got {warm_up}")
    return checked


def _row_names(rows: Any, row_labels: Iterable[Any] | None, n: int) -> Names:
    if row_labels is None:
        if not hasattr(rows, "iloc"):
            return [None] * n
        import pandas as pd

        if rows.ndim == 1 and not isinstance(rows.name, Integral | None):
            row_labels = [rows.name]
        elif rows.ndim == 1 or isinstance(rows.index, pd.RangeIndex):
            return [None] * n
        else:
            row_labels = rows.index.get_level_values(0)
    given = [row_labels] if isinstance(row_labels, str) else row_labels
    names = [str(label).removesuffix(" 00:00:00") for label in given]
    if len(names) != n:
        raise InputError(f"row_labels has {len(names)} labels for {n} rows")
    return names
