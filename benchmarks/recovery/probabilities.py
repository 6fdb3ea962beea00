"""Whether edges last on gene data, and probabilities hold on small tables and on fitted models."""

import numpy as np
import pandas as pd

import slice_miqp as sm
from benchmarks import harness
from slice_miqp.methods.auto import auto_graph

COMMAND = "`python -m benchmarks.recovery.probabilities`"
LEFT_OUT = range(5, 71, 10)
EFFORTS = (0.01, 4)
BINS, FEWEST_EDGES = (0.6, 0.8, 0.9, 0.97, 0.995), 100
FIRST_SEED = 101
SMALL, SMALL_DRAWS = ((12, 60), (12, 100), (20, 100), (20, 200), (60, 100)), 200  # columns, rows


def main() -> None:
    arguments = harness.parser(__doc__).parse_args()
    table = [small_graphs(p, n) for p, n in SMALL[: 1 if arguments.quick else None]]
    footer = f"Means over {SMALL_DRAWS} graphs a row. {COMMAND}."
    harness.report("auto-small", table, arguments.publish, footer)
    paths = [harness.public_data(f"{x}.csv") for x in ("riboflavin", "stock_logreturns", "bfi")]
    if not all(paths):
        return
    riboflavin, stocks, bfi = map(pd.read_csv, paths)
    ranked = riboflavin.iloc[:, 1:].var().sort_values(ascending=False).index
    genes = {f"{p:,} genes": riboflavin[ranked[:p]] for p in (200, 1000)[: 2 - arguments.quick]}
    footer = (
        f"The share of the edges that are kept: the mean and the least over {len(LEFT_OUT)} rows, "
        f"and the least over an effort of {EFFORTS[0]} and {EFFORTS[1]}. {COMMAND}."
    )
    table = [survival(name, rows) for name, rows in genes.items()]
    harness.report("auto-survival", table, arguments.publish, footer)
    tables = genes | ({} if arguments.quick else {"stocks": stocks, "bfi": bfi})
    footer = (
        "Rows are drawn from the model that AutoSLICE fits to each table, as many as it has. A bin "
        f"gives the mean stated probability and the share true, if it has {FEWEST_EDGES} edges. "
        f"{COMMAND}."
    )
    table = [calibration(name, rows) for name, rows in tables.items()]
    harness.report("auto-calibration", table, arguments.publish, footer)


def small_graphs(p: int, n: int) -> dict:
    counts = []
    for seed in range(FIRST_SEED, FIRST_SEED + SMALL_DRAWS):
        rng = np.random.default_rng(seed)
        model = sm.models.random_regular(p, 3, (0.2, 0.3), rng)
        graph = auto_graph(model.sample(n, rng), n_jobs=1)
        false = ~model.graph.adjacency[*graph.pairs.T]
        stated = 1 - graph.edge_data["probability"]
        counts.append([len(false), stated.sum(), false.sum(), false.sum() / max(len(false), 1)])
    names = "Edges found", "False, as stated", "False, in fact", "False share"
    row = {"Columns": p, "Rows": n, "True edges": len(model.graph.pairs)}
    return row | dict(zip(names, np.mean(counts, axis=0).tolist(), strict=True))


def survival(name: str, rows: pd.DataFrame) -> dict:
    edges = set(auto_graph(rows).edges)

    def kept(table: pd.DataFrame, **options) -> float:
        return len(edges & set(auto_graph(table, **options).edges)) / len(edges)

    without = [kept(rows.drop(index=row)) for row in LEFT_OUT]
    return {
        "Table": name,
        "Edges": len(edges),
        "One row left out": f"{np.mean(without):.1%} ({min(without):.1%})",
        "Another effort": f"{min(kept(rows, effort=effort) for effort in EFFORTS):.1%}",
    }


def calibration(name: str, rows: pd.DataFrame) -> dict:
    fitted = auto_graph(rows)
    model, truth = sm.models.Model(fitted), fitted.adjacency
    draws = int(np.clip(3000 // len(fitted.pairs), 2, 20))
    graphs = [auto_graph(model.sample(len(rows), FIRST_SEED + k)) for k in range(draws)]
    stated = np.concatenate([graph.edge_data["probability"] for graph in graphs])
    true = np.concatenate([truth[*graph.pairs.T] for graph in graphs])
    row = {
        "Model": name,
        "Draws": draws,
        "Edges": len(true),
        "False share": f"{1 - true.mean():.3f}",
    }
    for k, low in enumerate((0, *BINS)):
        inside = np.digitize(stated, BINS) == k
        enough = inside.sum() >= FEWEST_EDGES
        row[f"From {low}"] = (
            f"{stated[inside].mean():.2f}, {true[inside].mean():.2f}" if enough else ""
        )
    return row


if __name__ == "__main__":
    main()
