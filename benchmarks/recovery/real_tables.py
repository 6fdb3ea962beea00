"""Known graphs seen through the faults of real tables: AutoSLICE beside huge and the lasso."""

import numpy as np
import pandas as pd

import slice_miqp as sm
from benchmarks import harness
from benchmarks.recovery import conditions, peers
from benchmarks.recovery.suite import Case, draw, main_families, score
from slice_miqp.methods.auto import auto_graph
from slice_miqp.prepare.scores import standardised, with_scores

COMMAND = "`python -m benchmarks.recovery.real_tables`"
PEERS = ("huge", peers.GRAPHICAL_LASSO)
SIZES = (300, 1500)
HELD_OUT_SEEDS = (301, 302, 303)


def main() -> None:
    options = harness.parser(__doc__)
    options.add_argument("--peers", nargs="*", default=PEERS, choices=PEERS)
    arguments = options.parse_args()
    present = [peer for peer in arguments.peers if peers.is_installed(peer)]
    for name, group in conditions.GROUPS.items():
        table = [row(condition, present) for condition in group[: 1 if arguments.quick else None]]
        footer = (
            "F1 (false share). AutoSLICE has the whole table and no hint, on seeds 301 to 303. The "
            "peers have the normal scores of its measured columns, with gaps at the mean, on seed "
            f"301. {COMMAND}."
        )
        harness.report(name, table, arguments.publish, footer)


def row(condition, present) -> dict:
    drawn = [list(cases(condition, seed)) for seed in HELD_OUT_SEEDS]
    ours = [score(auto_graph(c.rows, n_jobs=1).adjacency, c.truth) for x in drawn for c in x]
    scores = {"AutoSLICE": ours}
    for peer in present:
        graphs = peers.peer_graphs(peer, [for_peers(case.rows) for case in drawn[0]])
        found = zip(graphs, drawn[0], strict=True)
        scores[peer] = [score(graph, case.truth) for graph, case in found if graph is not None]
    cells = {name: "{:.2f} ({:.2f})".format(*np.mean(x, axis=0)) for name, x in scores.items()}
    return {"Table": condition.__doc__} | cells


def for_peers(table: pd.DataFrame) -> np.ndarray:
    rows = table.filter(regex=r"^x\d").to_numpy(float)
    return standardised(with_scores(rows, np.ones(rows.shape[1], bool)))


def precisions() -> dict[str, np.ndarray]:
    families = main_families()
    found = {
        "random": sm.models.random_regular(60, 3, strength=(0.25, 0.25)).precision,
        "small": sm.models.random_regular(16, 3, strength=(0.25, 0.25)).precision,
        "hubs": families["hubs"][:60, :60],
        "grid": sm.models.grid(7, 7, strength=0.24).precision,
    }
    return found | {name: families[name] for name in families.keys() & {"ecoli70"}}


def cases(condition, seed):
    for k, (family, precision) in enumerate(precisions().items()):
        narrow = len(precision) < 40
        if condition in (conditions.NEED_40_COLUMNS if narrow else conditions.UNDER_40_COLUMNS):
            continue
        root, spread = np.sqrt(precision.diagonal()), np.sqrt(np.linalg.inv(precision).diagonal())
        truth = np.triu(np.abs(precision) > 1e-8 * np.outer(root, root), 1)
        for n in SIZES:
            rng = np.random.default_rng([seed, k, n])
            table = condition(lambda m, a=precision, b=spread, c=rng: draw(a, m, c) / b, n, rng)
            named = (
                table if isinstance(table, pd.DataFrame) else pd.DataFrame(table).add_prefix("x")
            )
            yield Case(family, named, truth)


if __name__ == "__main__":
    main()
