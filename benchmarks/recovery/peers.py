"""Other packages' graphs on the recovery suite. They are slow, so each answer is kept on disk."""

import hashlib
import os
import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import harness

GRAPHICAL_LASSO = "GraphicalLassoCV"
R_PEERS = {
    "huge": 'huge::huge.select(huge::huge(x, verbose = FALSE), "ric", verbose = FALSE)$refit',
    "EBICglasso": "qgraph::EBICglasso(cor(x), nrow(x), verbose = FALSE)",
    "BDgraph": (
        "BDgraph::select(BDgraph::bdgraph.mpl(x, iter = 30000, g.prior = 0.02, cores = 1))"
    ),
    "ggmModSelect": "qgraph::ggmModSelect(cor(x), nrow(x), stepwise = FALSE)$graph",
}
_R_SCRIPT = """
arguments <- commandArgs(TRUE)
for (k in seq(1, length(arguments), 2)) {{
  x <- as.matrix(read.table(arguments[k]))
  set.seed(1)
  spent <- system.time(found <- tryCatch({call}, error = function(e) logical(0)))
  cat(spent[["user.self"]] + spent[["sys.self"]], "\n", file = "seconds", append = TRUE)
  graph <- as.matrix(found) != 0
  writeLines(as.character(as.integer(graph)), arguments[k + 1])
}}
"""


def peer_graphs(peer: str, tables: list[np.ndarray]) -> list[np.ndarray | None]:
    """Return the peer's adjacency matrix for each table, or None where it gave an error."""
    folder = harness.RESULTS / "peers"
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{peer}-{_fingerprint(rows)}.txt" for rows in tables]
    to_run = [(rows, path) for rows, path in zip(tables, paths, strict=True) if not path.exists()]
    if peer == GRAPHICAL_LASSO:
        for rows, path in to_run:
            graph = graphical_lasso(rows)
            np.savetxt(path, [] if graph is None else graph.ravel(), fmt="%d")
    elif to_run:
        _run_r(R_PEERS[peer], to_run)
    cells = [np.array(path.read_text().split()) == "1" for path in paths]
    graphs = [flat.reshape(rows.shape[1], -1) for rows, flat in zip(tables, cells, strict=True)]
    return [graph | graph.T if graph.size else None for graph in graphs]  # some give one triangle


def cpu_seconds(peer: str, tables: list[np.ndarray]) -> float:
    """Return the time of a peer's fits on one thread, once it has loaded and fitted one table."""
    if peer == GRAPHICAL_LASSO:
        with threadpool_limits(1):
            return harness.timed(lambda: [graphical_lasso(rows) for rows in tables])[0]
    with tempfile.TemporaryDirectory() as folder:
        tables = [tables[0][:50, :5], *tables]
        to_run = [(rows, Path(folder, f"{k}.txt")) for k, rows in enumerate(tables)]
        return sum(_run_r(R_PEERS[peer], to_run)[1:])


def is_installed(peer: str) -> bool:
    """Say whether the peer can run here."""
    if peer == GRAPHICAL_LASSO:
        return True
    check = ["Rscript", "-e", f"library({R_PEERS[peer].partition('::')[0]})"]
    return (
        bool(shutil.which("Rscript")) and not subprocess.run(check, capture_output=True).returncode
    )


def graphical_lasso(rows: np.ndarray) -> np.ndarray | None:
    """Return the graph of scikit-learn's GraphicalLassoCV at its defaults."""
    from sklearn.covariance import GraphicalLassoCV

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return GraphicalLassoCV().fit(rows).precision_ != 0
        except FloatingPointError:
            return None


def _fingerprint(rows: np.ndarray) -> str:
    return hashlib.sha256(rows.astype(np.float32).tobytes()).hexdigest()[:16]


def _run_r(call: str, to_run: list[tuple[np.ndarray, Path]]) -> list[float]:
    """Write each table's graph to its path, and return the CPU seconds of each fit."""
    with tempfile.TemporaryDirectory() as scratch:
        script = Path(scratch, "peer.R")
        script.write_text(_R_SCRIPT.format(call=call))
        arguments = []
        for rows, path in to_run:
            np.savetxt(Path(scratch, path.name), rows)
            arguments += [Path(scratch, path.name), path]
        one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        command = ["Rscript", script, *arguments]
        subprocess.run(command, check=True, capture_output=True, cwd=scratch, env=one_thread)
        return list(map(float, Path(scratch, "seconds").read_text().split()))
