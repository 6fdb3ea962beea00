"""`slice-miqp track`: watch a stream for changes in its graph."""

import json
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from slice_miqp.cli.inputs import TableInput, table_input
from slice_miqp.core.errors import InputError

if TYPE_CHECKING:
    from slice_miqp.streams.tracker import Change, ChangeTracker

_SAVE_EVERY = 30.0  # seconds
_ROWS_AT_ONCE = 1000


def _parse_lags(ctx: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is None or text == "none":
        return text and ()
    try:
        return tuple(sorted({int(part) for part in text.split(",")}))
    except ValueError:
        raise click.BadParameter("give whole numbers such as 1,7, or 'none'") from None


@click.command("track")
@table_input
@click.option("--alpha", type=float, help="The chance of a false alarm per horizon [0.05].")
@click.option("--horizon", type=int, metavar="ROWS", help="The rows that alpha covers [2000].")
@click.option("--warm-up", type=int, metavar="ROWS", help="The rows of each baseline [300].")
@click.option(
    "--lags", callback=_parse_lags, metavar="1,7", help="Filter by these lags, or 'none' [chosen]."
)
@click.option("--history", type=click.Path(), help="Earlier rows without a change, as reference.")
@click.option("--state", type=click.Path(), help="Resume from this file, and keep it up to date.")
@click.option("--skip-seen", is_flag=True, help="FILE repeats the rows that the state has seen.")
@click.option("--jobs", type=int, default=-1, help="Threads. Default: every core.")
@click.option("--output", "-o", type=click.Path(), help="Draw a timeline: .png, .svg or .pdf.")
def command(
    table: TableInput,
    history: str | None,
    state: str | None,
    skip_seen: bool,
    jobs: int,
    output: str | None,
    **settings: Any,
) -> None:
    """Watch rows in time order, and report when their graph changes.

    Each alarm is printed at once as a line of JSON, and a second line follows when the new graph
    has been learned. Rows count from 0. FILE may be - for a pipe.

    \b
    Examples:
      slice-miqp track returns.csv -o timeline.png
      tail -f -n +1 sensors.csv | slice-miqp track - --state plant.npz --skip-seen
    """
    if skip_seen and state is None:
        raise InputError("--skip-seen needs --state")
    outputs = [path for path in (state, output) if path is not None]
    for source in (table, table.changed(path=history)):
        source.check_outputs(outputs)
    if output is not None:
        from slice_miqp.output.timeline import check_timeline_path, save_timeline

        check_timeline_path(output)
        if state is not None and Path(state).resolve() == Path(output).resolve():
            raise InputError("--state and --output name the same file")

    given = {name: value for name, value in settings.items() if value is not None}
    tracker = _open_tracker(table, history, state, given, jobs)
    began_at = tracker.n_rows
    try:
        frames = table.chunks(live=True, missing=True)
        _follow(tracker, tracker.skip_seen(frames) if skip_seen else frames, state)
    finally:  # also after Ctrl-C or a bad row, which is how a pipe often ends
        if output is not None and tracker.n_rows > 0:
            save_timeline(tracker, output, title=table.name)
        if tracker.n_rows > 0:
            _summarise(tracker, began_at)


def _open_tracker(
    table: TableInput, history: str | None, state: str | None, given: dict[str, Any], jobs: int
) -> "ChangeTracker":
    from slice_miqp.streams.tracker import ChangeTracker

    if state is None or not Path(state).exists():
        rows = None if history is None else table.changed(path=history).frame(missing=True)
        return ChangeTracker(**given, history=rows, n_jobs=jobs)
    tracker = ChangeTracker.load(state, n_jobs=jobs)
    for name, value in given.items():
        if value != getattr(tracker, name):
            raise InputError(
                f"{state} was started with {name}={getattr(tracker, name)}, so "
                f"--{name.replace('_', '-')} cannot change it; use a new state file"
            )
    unused = " --history is not read again." if history else ""
    click.echo(f"Resuming from {state} at row {tracker.n_rows:,}.{unused}", err=True)
    return tracker


def _follow(tracker: "ChangeTracker", frames: Iterator[Any], state: str | None) -> None:
    printed, saved_at, began_at = _count_events(tracker), time.monotonic(), tracker.n_rows
    consistent = True
    try:
        with _deferred_stop() as stop:
            for frame in frames:
                for first in range(0, len(frame), _ROWS_AT_ONCE):
                    with stop.deferred():
                        consistent = False
                        tracker.update(frame.iloc[first : first + _ROWS_AT_ONCE])
                        consistent = True
                        events = range(printed, _count_events(tracker))
                        for k in events:
                            _print_event(tracker.changes[k // 2], relearned=k % 2 == 1)
                        printed = events.stop
                        if state and (events or time.monotonic() > saved_at + _SAVE_EVERY):
                            tracker.save(state)
                            saved_at = time.monotonic()
    finally:
        if state is not None and consistent and tracker.n_rows > began_at:
            tracker.save(state)


class _Stop:
    """Turns Ctrl-C and SIGTERM into `KeyboardInterrupt`, between batches only."""

    def __init__(self) -> None:
        self.busy = self.asked = False

    def __call__(self, number: int, frame: Any) -> None:
        again, self.asked = self.asked, True
        if again or not self.busy:
            raise KeyboardInterrupt

    @contextmanager
    def deferred(self) -> Iterator[None]:
        self.busy = True
        yield
        self.busy = False
        if self.asked:
            raise KeyboardInterrupt


@contextmanager
def _deferred_stop() -> Iterator[_Stop]:
    stop = _Stop()
    previous = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _count_events(tracker: "ChangeTracker") -> int:
    """Each change is an alarm and then a re-learning, which the last may still wait for."""
    changes = tracker.changes
    return 2 * len(changes) - bool(changes and changes[-1].after is None)


def _print_event(change: "Change", relearned: bool) -> None:
    if relearned:
        line = {"event": "relearned", "row": change.relearned_at, "alarm_row": change.row}
        names: tuple[str, ...] = ("added", "removed")
    else:
        line = {"event": "alarm"}
        names = ("row", "row_label", "start", "start_label", "pair", "direction")
    line |= {name: getattr(change, name) for name in names if getattr(change, name) is not None}
    click.echo(json.dumps(line, default=str))


def _summarise(tracker: "ChangeTracker", began_at: int) -> None:
    alarms = sum(change.row >= began_at for change in tracker.changes)
    lines = [f"{tracker.n_rows - began_at:,} rows, {alarms} alarm{'s' * (alarms != 1)}."]
    if tracker.graph is not None:
        lags = ", ".join(map(str, tracker.fitted_lags or ())) or "none"
        lines.append(f"Watching against {tracker.reference_rows:,} reference rows; lags: {lags}.")
    elif tracker.changes and tracker.changes[-1].after is None:
        lines.append(f"Still re-learning after the last alarm, which takes {tracker.warm_up} rows.")
    elif tracker.changes or tracker.evidence:
        lines.append(f"Learning a new baseline, which takes {tracker.warm_up} rows.")
    else:
        lines.append(f"Nothing was watched: the warm-up takes {tracker.warm_up} rows (--warm-up).")
    click.echo("\n".join([*lines, *tracker.notes]), err=True)
