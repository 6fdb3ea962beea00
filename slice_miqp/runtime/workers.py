"""Running independent tasks in parallel, with progress, Ctrl-C, retries and resume."""

import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from numbers import Integral
from os import PathLike
from typing import Any

from slice_miqp.core.errors import InputError, SolverError
from slice_miqp.runtime.checkpoint import Checkpoint, Journal, ResultCheck
from slice_miqp.runtime.cluster import Cluster, ClusterPool, connect
from slice_miqp.runtime.pools import (
    Function,
    ProcessPool,
    TaskLost,
    ThreadPool,
    inside_task,
    may_spawn,
    raise_if_cancelled,
)

__all__ = [
    "check_jobs",
    "count_workers",
    "execution",
    "open_journal",
    "raise_if_cancelled",
    "run_tasks",
]

_ATTEMPTS = 3
_TICK_SECONDS = 0.2


@dataclass(frozen=True)
class _Execution:
    progress: bool = False
    cluster: Cluster | None = None
    checkpoint: Checkpoint | None = None


_current: ContextVar[_Execution] = ContextVar("execution", default=_Execution())  # noqa: B039


@contextmanager
def execution(
    *,
    progress: bool | None = None,
    client: Any = None,
    checkpoint: str | PathLike[str] | None = None,
) -> Iterator[None]:
    """Set how the work inside the block runs. No setting changes a result.

    Parameters
    ----------
    progress : show a bar on standard error during long work, if that is a terminal or notebook.
    client : a Dask client, or a scheduler's address, to run tasks on.
    checkpoint : a file that saves finished work; the same block, run again, goes on from it.
    """
    settings = _current.get()
    with ExitStack() as stack:
        if progress is not None:
            settings = replace(settings, progress=progress)
        if checkpoint is not None:
            settings = replace(settings, checkpoint=Checkpoint(checkpoint))
        if isinstance(client, str):
            client = stack.enter_context(connect(client))
        if client is not None:
            settings = replace(settings, cluster=Cluster(client))
        stack.callback(_current.reset, _current.set(settings))
        yield


def check_jobs(n_jobs: int | None) -> None:
    """Refuse an `n_jobs` that names no number of workers."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a whole number other than 0; got {n_jobs!r}")


def count_workers(n_jobs: int | None) -> int:
    """Return how many tasks run at once. As in scikit-learn, -1 is every core and None is one."""
    check_jobs(n_jobs)
    if inside_task():
        return 1
    if cluster := _cluster():
        return cluster.workers
    if n_jobs is None or n_jobs > 0:
        return int(n_jobs or 1)
    from joblib import cpu_count  # unlike the standard library's, it knows a container's quota

    return max(1, int(cpu_count()) + 1 + int(n_jobs))


def is_shared_or_saved() -> bool:
    """Whether a cluster or a checkpoint is in force."""
    return _current.get().cluster is not None or _current.get().checkpoint is not None


def open_journal(
    identity: tuple[Any, ...],
    is_finished: Callable[[Any], bool] = lambda _: True,
    check: ResultCheck = lambda *_: False,
) -> Journal | None:
    """Begin a step of the checkpoint in force, if any; `identity` is its data and settings.

    `check` vouches for each saved result that has no checksum; a task that it doubts runs again.
    """
    checkpoint = _current.get().checkpoint
    if checkpoint is None or inside_task():
        return None
    return checkpoint.begin_step(identity, is_finished, check)


def begin_run(identity: tuple[Any, ...]) -> None:
    """Mark the start of a run of many steps in the checkpoint in force, if any."""
    if (checkpoint := _current.get().checkpoint) and not inside_task():
        checkpoint.begin_run(identity)


def run_tasks(
    function: Function,
    shared: Any,
    tasks: Sequence[Any],
    n_jobs: int | None = -1,
    *,
    processes: bool = False,
    label: str = "",
    journal: Journal | None = None,
    prepare: Callable[[Any], Any] = lambda task: task,
    on_crash: Callable[[Any], Any] | None = None,
) -> Iterator[tuple[Any, Any]]:
    """Yield `(task, function(shared, task))` as each task ends, in no fixed order.

    Parameters
    ----------
    function, shared, tasks : all must pickle. `shared` goes to each worker once.
    processes : use spawned processes, for libraries that cannot share one.
    label : what the progress bar calls the work.
    journal : where results are saved and, in their JSON form, taken from.
    prepare : turns a task into the function's argument, just before it starts.
    on_crash : gives the result of a task whose worker died on every attempt.
    """
    saved = journal.load(tasks) if journal else {}
    yield from ((tasks[k], result) for k, result in saved.items())
    waiting = [task for k, task in enumerate(tasks) if k not in saved]
    if not waiting:
        return

    workers, cluster = count_workers(n_jobs), _cluster()
    results: Iterator[tuple[Any, Any] | None]
    with ExitStack() as stack:
        alone = processes and not cluster and (min(workers, len(waiting)) == 1 or not may_spawn())
        if inside_task() or alone:
            results = _run_here(function, shared, waiting, prepare)
        else:
            # Even one worker gets a thread, which leaves this one free to hear Ctrl-C.
            local = ProcessPool if processes else ThreadPool
            pool = (
                ClusterPool(function, shared, cluster)
                if cluster
                else local(function, shared, workers)
            )
            results = _run_on(stack.enter_context(closing(pool)), waiting, prepare, on_crash)
        advance = stack.enter_context(_progress(label, len(tasks), len(tasks) - len(waiting)))
        for ended in results:
            advance(int(ended is not None))
            if ended is not None:
                if journal:
                    journal.save(*ended)
                yield ended


def _run_here(
    function: Function, shared: Any, tasks: Sequence[Any], prepare: Callable[[Any], Any]
) -> Iterator[tuple[Any, Any]]:
    for task in tasks:
        raise_if_cancelled()
        yield task, function(shared, prepare(task))


def _run_on(
    pool: ThreadPool | ClusterPool,
    tasks: Sequence[Any],
    prepare: Callable[[Any], Any],
    on_crash: Callable[[Any], Any] | None,
) -> Iterator[tuple[Any, Any] | None]:
    """Yield results as they come, and None now and then while there are none."""
    waiting = deque((task, 1) for task in tasks)
    running: dict[Future[Any], tuple[Any, int]] = {}
    while waiting or running:
        while waiting and len(running) < pool.capacity:
            task, attempt = waiting.popleft()
            running[pool.submit(prepare(task))] = task, attempt
        ended = wait(running, _TICK_SECONDS, FIRST_COMPLETED).done
        yield None
        for future in ended:
            task, attempt = running.pop(future)
            if not isinstance(future.exception(), TaskLost):
                yield task, future.result()
            elif attempt < _ATTEMPTS:
                waiting.append((task, attempt + 1))
            elif on_crash:
                yield task, on_crash(task)
            else:
                raise SolverError(f"a worker died {_ATTEMPTS} times on the same task")


@contextmanager
def _progress(label: str, total: int, done: int) -> Iterator[Callable[[int], Any]]:
    watched = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
    if inside_task() or not (_current.get().progress and watched):
        yield lambda _: None
        return
    from tqdm import tqdm

    layout = "{l_bar}{bar}| {n_fmt}/{total_fmt} [{elapsed}<{remaining}]"
    with tqdm(
        desc=label, total=total, initial=done, delay=1, leave=False, miniters=0, smoothing=0,
        bar_format=layout,
    ) as bar:  # fmt: skip
        yield bar.update


def _cluster() -> Cluster | None:
    """Return the cluster that `execution` names, or the one behind joblib's Dask backend."""
    cluster = _current.get().cluster
    if cluster is None and "distributed" in sys.modules and "joblib" in sys.modules:
        from joblib.parallel import get_active_backend

        backend = vars(get_active_backend()[0])
        if "client" in backend:  # kept on the backend, so that it lasts as long as its block
            cluster = backend.setdefault("_slice_miqp_cluster", Cluster(backend["client"]))
    return cluster
