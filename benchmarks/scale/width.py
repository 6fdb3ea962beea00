"""Every public function, estimator and command, on a small, a usual and a tenfold table."""

import io
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd

import slice_miqp as sm
from benchmarks import harness
from benchmarks.scale.peak import measure_call, measure_command

SHAPES = [(400, 10), (1000, 50), (10_000, 500)]


class Inputs:
    """A chain of p variables, as rows, files and fitted results."""

    def __init__(self, n: int, p: int, folder: Path) -> None:
        self.model, self.folder, self.p = sm.models.chain(p), folder, p
        self.rows = pd.DataFrame(self.model.sample(n, 0)).add_prefix("x")
        self.halves = self.rows[: n // 2], self.rows[n // 2 :]
        self.csv, self.covariance, self.json = (folder / x for x in ("a.csv", "c.csv", "g.json"))
        self.rows.to_csv(self.csv, index=False, float_format="%.6g")
        self.rows.cov().to_csv(self.covariance)
        self.groups = folder / "first.npy", folder / "second.npy"
        for path, half in zip(self.groups, self.halves, strict=True):
            np.save(path, half.to_numpy())
        self.graph = sm.AutoSLICE().fit(self.rows).graph_
        self.graph.save(self.json)
        self.subsets = sm.best_subsets(self.rows, "x3", 4)
        self.stable = sm.stability(sm.SLICE(2, 0.4), self.rows, 4, n_jobs=1)
        self.tracker = sm.ChangeTracker()
        self.tracker.update(self.rows[:400])


def drawn(plot: Any) -> None:
    """Render a plot, which is where the time goes."""
    from matplotlib import pyplot

    plot.figure.savefig(io.BytesIO(), format="png")
    pyplot.close("all")


CALLS: dict[str, Callable[[Inputs], Any]] = {
    "read_table": lambda t: sm.read_table(t.csv),
    "read_chunks": lambda t: sum(map(len, sm.read_chunks(t.csv))),
    "read_moments": lambda t: sm.read_moments(t.csv),
    "read_covariance": lambda t: sm.read_covariance(t.covariance, len(t.rows)),
    "Moments.from_data": lambda t: sm.Moments.from_data(t.rows),
    "Model.sample": lambda t: t.model.sample(len(t.rows), 0),
    "regress_node, d = 2": lambda t: sm.regress_node(t.rows, "x3", 2),
    "regress_nodes, d = 3": lambda t: sm.regress_nodes(t.rows, 3),
    "best_subsets to 5": lambda t: sm.best_subsets(t.rows, "x3", 5),
    "available_solvers": lambda t: sm.available_solvers(),
    "pyomo_model": lambda t: sm.pyomo_model(t.rows, "x3", 2),
    "cvxpy_model": lambda t: sm.cvxpy_model(t.rows, "x3", 2),
    "solve_model, 3 s limit": lambda t: sm.solve_model(
        sm.pyomo_model(t.rows, "x3", 2, "kkt"), time_limit=3
    ),
    "export_model": lambda t: sm.export_model(t.rows, "x3", 2, t.folder / "node.mps"),
    "cross_check, a node, 3 s limit": lambda t: sm.cross_check(
        t.rows, 2, nodes=["x3"], time_limit=3, n_jobs=1
    ),
    "SLICE": lambda t: sm.SLICE(2, 0.4).fit(t.rows),
    "DICE": lambda t: sm.DICE(2, 0.4).fit(t.rows),
    "AutoSLICE": lambda t: sm.AutoSLICE().fit(t.rows),
    "DynamicSLICE": lambda t: sm.DynamicSLICE().fit(t.rows),
    "MultiplicativeWeights": lambda t: sm.MultiplicativeWeights(2, 0.4).fit(t.rows),
    "BestSubsetRegressor": lambda t: sm.BestSubsetRegressor().fit(t.rows.iloc[:, 1:], t.rows["x0"]),
    "ChangeTracker": lambda t: sm.ChangeTracker().update(t.rows),
    "stability, 20 resamples": lambda t: sm.stability(sm.AutoSLICE(), t.rows, 20),
    "compare_groups, 50 permutations": lambda t: sm.compare_groups(*t.halves, n_permutations=50),
    "sample_bounds, weakest_edge": lambda t: (
        sm.sample_bounds(t.p, 2, 0.4),
        sm.weakest_edge(t.p, 2, 10**5),
    ),
    "rows_needed, 20 trials": lambda t: sm.rows_needed(t.model, trials=20),
    "Graph.to_frame, to_networkx": lambda t: (t.graph.to_frame(), t.graph.to_networkx()),
    "Graph.centrality": lambda t: t.graph.centrality(),
    "Graph.describe": lambda t: t.graph.describe(),
    "Graph.save, JSON": lambda t: t.graph.save(t.json),
    "Graph.save, HTML": lambda t: t.graph.save(t.folder / "report.html"),
    "load_graph": lambda t: sm.load_graph(t.json),
    "network_layout": lambda t: sm.network_layout(t.graph),
    "plot_network": lambda t: drawn(sm.plot_network(t.graph)),
    "plot_heatmap": lambda t: drawn(sm.plot_heatmap(t.graph)),
    "plot_centrality": lambda t: drawn(sm.plot_centrality(t.graph)),
    "plot_stability": lambda t: drawn(sm.plot_stability(t.stable)),
    "plot_subsets": lambda t: drawn(sm.plot_subsets(t.subsets)),
    "plot_recovery": lambda t: drawn(sm.plot_recovery(t.graph, t.graph)),
    "plot_timeline": lambda t: drawn(sm.plot_timeline(t.tracker)),
}
COMMANDS: dict[str, Callable[[Inputs], list[object]]] = {
    "--help": lambda t: ["--help"],
    "solvers": lambda t: ["solvers"],
    "demo": lambda t: ["demo", "-n", len(t.rows)],
    "fit": lambda t: ["fit", t.csv],
    "fit -d 2 --kappa 0.4": lambda t: ["fit", t.csv, "-d", 2, "--kappa", 0.4],
    "fit -o report.html": lambda t: ["fit", t.csv, "-o", t.folder / "report.html"],
    "fit --method dynamic": lambda t: ["fit", t.csv, "--method", "dynamic"],
    "fit --method weights": lambda t: ["fit", t.csv, "--method=weights", "-d", 2, "--kappa", 0.4],
    "regress": lambda t: ["regress", t.csv, "x3"],
    "regress -d 2": lambda t: ["regress", t.csv, "x3", "-d", 2],
    "export": lambda t: ["export", t.csv, "x3", "-d", 2, "-o", t.folder / "node.mps"],
    "cross-check, a node, 3 s limit": lambda t: [
        "cross-check",
        t.csv,
        "-d",
        2,
        "--node",
        "x3",
        "--time-limit",
        3,
    ],
    "compare, 50 permutations": lambda t: ["compare", *t.groups, "--permutations", 50],
    "samples": lambda t: ["samples", "-p", t.p, "-d", 2, "--kappa", 0.4],
    "track": lambda t: ["track", t.csv],
}


def main() -> None:
    """Print the table."""
    args = harness.parser(__doc__).parse_args()
    matplotlib.use("agg")
    rows: dict[str, dict[str, object]] = {}
    with tempfile.TemporaryDirectory() as folder:
        warm_up = Inputs(*SHAPES[0], Path(folder))
        for call in CALLS.values():
            call(warm_up)
        for n, p in SHAPES[: 1 if args.quick else None]:
            inputs = Inputs(n, p, Path(folder))
            for name in [*CALLS, *COMMANDS]:
                if name in CALLS:
                    seconds, memory, _ = measure_call(lambda n=name, t=inputs: CALLS[n](t))
                else:
                    seconds, memory, _ = measure_command(*COMMANDS[name](inputs))
                    name = f"slice-miqp {name}"
                row = rows.setdefault(name, {"Call": name})
                row |= {f"{n:,} x {p}, s": seconds, f"MiB ({p})": round(memory)}
                print(f"{p} {name}: {seconds:.3g} s, {memory:.0f} MiB", flush=True)
    harness.report("width", list(rows.values()), args.publish, "Wall time; one run each.")


if __name__ == "__main__":
    main()
