"""AutoSLICE's time: against huge and GraphicalLassoCV on the recovery suite, and on public data."""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import slice_miqp as sm
from benchmarks import harness
from benchmarks.recovery import peers
from benchmarks.recovery.suite import HELD_OUT_SEEDS, cases, main_families
from slice_miqp.data import models
from slice_miqp.methods.auto import auto_graph

COMMAND = "`python -m benchmarks.recovery.speed`"
JOBS = 2


def main() -> None:
    arguments = harness.parser(__doc__).parse_args()
    warm_up()
    against_peers(arguments)
    on_public_data(arguments)
    on_trees(arguments)


def warm_up() -> None:
    sm.AutoSLICE().fit(models.grid(5, 5).sample(300, 0))


def against_peers(arguments) -> None:
    seed = HELD_OUT_SEEDS[0]
    suite = [case.rows for case in cases(main_families(), seed)][: 2 if arguments.quick else None]
    jobs = {f"The main suite's {len(suite)} cases": suite}
    for n, p in () if arguments.quick else ((1000, 25), (400, 300), (400, 1000)):
        jobs[f"A tree, {n:,} x {p:,}"] = [tree(n, p, 0)[0]]
    present = [peer for peer in ("huge", peers.GRAPHICAL_LASSO) if peers.is_installed(peer)]
    table = []
    for name, tables in jobs.items():
        with threadpool_limits(1):
            ours, _ = harness.timed(
                lambda x=tables: [sm.AutoSLICE(n_jobs=1).fit(rows) for rows in x], repeat_for=2
            )
        row = {"Tables": name, "AutoSLICE, s": ours}
        for peer in present:
            in_reach = peer == "huge" or tables[0].shape[1] < 1000
            theirs = peers.cpu_seconds(peer, tables) if in_reach else None
            row |= {f"{peer}, s": theirs, f"{peer}, ratio": theirs and theirs / ours}
        table.append(row)
    footer = (
        f"CPU seconds on one thread, seed {seed}, without loading. huge includes its choice of a "
        f"penalty by RIC. A blank was not run. {COMMAND}."
    )
    harness.report("auto-speed", table, arguments.publish, footer)


def on_public_data(arguments) -> None:
    names = ["marks", "bfi", "sachs", "stock_logreturns", "riboflavin"]
    table = []
    for name in names[: 3 if arguments.quick else None]:
        if path := harness.public_data(f"{name}.csv"):
            # A process for each, so that its peak memory is its own.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                table.append(pool.submit(measure, path).result())
    footer = (
        f"Wall seconds at the defaults with {JOBS} workers, after the libraries have loaded. "
        f"Memory is the peak of the main process. {COMMAND}."
    )
    harness.report("auto-times", table, arguments.publish, footer)


def on_trees(arguments) -> None:
    table = []
    for causes in (0, 5):
        rows, truth = tree(400, 700 if arguments.quick else 3000, causes)
        with threadpool_limits(1):
            matrix, _ = harness.timed(lambda x=rows: np.corrcoef(x.T))
            seconds, graph = harness.timed(lambda x=rows: auto_graph(x, n_jobs=1), repeat_for=5)
        f1 = 2 * len(truth & set(graph.edges)) / (len(truth) + len(graph.pairs))
        row = {"Hidden causes": causes, "Seconds": seconds, "Correlation matrix, s": matrix}
        table.append(row | {"Ratio": seconds / matrix, "F1": f"{f1:.3f}"})
    footer = (
        f"CPU seconds on one thread, for {len(rows)} rows of {rows.shape[1]:,} columns. {COMMAND}."
    )
    harness.report("auto-trees", table, arguments.publish, footer)


def tree(n: int, p: int, causes: int) -> tuple[np.ndarray, set[tuple[int, int]]]:
    """Each column follows an earlier one with a correlation of 0.5, before the causes are added."""
    rng = np.random.default_rng(HELD_OUT_SEEDS[0])
    columns, parents = rng.normal(size=(p, n)), rng.integers(np.arange(1, p))
    for child, parent in enumerate(parents, 1):
        columns[child] = 0.5 * columns[parent] + 0.75**0.5 * columns[child]
    columns += 0.5 * rng.normal(size=(p, causes)) @ rng.normal(size=(causes, n))
    return columns.T.copy(), set(zip(parents.tolist(), range(1, p), strict=True))


def measure(path) -> dict:
    rows = pd.read_csv(path)
    warm_up()
    seconds, graph = harness.timed(lambda: auto_graph(rows, n_jobs=JOBS), time.perf_counter)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    return {
        "Data": path.stem,
        "Shape": f"{len(rows)} x {rows.shape[1]}",
        "Seconds": seconds,
        "Memory, GiB": peak / 2**30,
        "Edges": len(graph.pairs),
        "Nodes proved": int(graph.node_data["proved"].sum()),
    }


if __name__ == "__main__":
    main()
