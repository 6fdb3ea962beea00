"""DynamicSLICE beside a lasso VAR, on simulated diaries."""

import time
import warnings
from collections import defaultdict

import numpy as np

import slice_miqp as sm
from benchmarks import harness
from benchmarks.dynamic.diaries import diary, disturbed

FIRST_SEED = 1000  # the method's constants were chosen on seeds below 100
NETWORKS = ("Lagged", "Within", "Between")
MAIN = {"100 by 50, 12 columns": (100, 50, 12), "1 by 500, 20 columns": (1, 500, 20)}
# Subjects, rows, and what else differs. All have 12 columns.
HARDER = {
    "500 by 5": (500, 5, {}),
    "50 by 10": (50, 10, {}),
    "1 by 100": (1, 100, {}),
    "100 by 50, 30% of rows missed": (100, 50, {"missed": 0.3}),
    "100 by 50, 10% of cells missing": (100, 50, {"blank": 0.1}),
    "100 by 50, ratings from 1 to 7": (100, 50, {"rated": True}),
    "100 by 50, effects differ by 0.1": (100, 50, {"spread": 0.1}),
    "100 by 50, between 0.2 to 0.4": (100, 50, {"between": (0.2, 0.4)}),
}
# What could pass for lagged effects, in both main shapes.
DISTURBED = {
    "Prices of such returns": {"added": {"prices": True}},
    "A hidden market": {"added": {"market": 1.0}},
    "30% noise": {"added": {"noise": 0.3}},
    "30% noise, memory 0.5 to 0.7": {"added": {"noise": 0.3}, "memory": (0.5, 0.7)},
    "Memory of 0.2 at lag 2": {"second": 0.2},
    "A cycle of 17.3 rows": {"added": {"period": 17.3}},
    "Curved trends": {"added": {"curve": 2.0}},
}
# Subjects, rows and columns.
WIDE = ((1, 500, 30), (1, 500, 300), (1, 500, 3000), (1, 150, 700), (1, 2000, 500), (200, 50, 100))


def ours(rows):
    """Return the lagged coefficients and the other two adjacency matrices."""
    graph = sm.dynamic_graph(rows, subject="subject", time="time", n_jobs=1)
    between = None if graph.between is None else graph.between.adjacency
    return graph.temporal.partial_correlation, graph.adjacency, between


def lasso_var(rows):
    """Do the same by a lasso for each centred column, and graphical lassos, all sized by BIC."""
    from sklearn.linear_model import LassoLarsIC

    cells = rows.set_index(["subject", "time"])
    means = cells.groupby("subject").mean()
    centred = cells - means
    centred = (centred / centred.std()).fillna(0)
    past = centred.rename(index=lambda time: time + 1, level="time")
    now, past = (part.to_numpy() for part in centred.align(past, join="inner", axis=0))
    coef = np.column_stack([LassoLarsIC("bic").fit(past, column).coef_ for column in now.T])
    between = _graphical_lasso(means.to_numpy()) if len(means) > 1 else None
    return coef, _graphical_lasso(now - past @ coef), between


def _graphical_lasso(rows):
    """Choose among 20 penalties by the extended BIC with gamma 0.5."""
    from sklearn.covariance import graphical_lasso

    (n, p), correlation, fits = rows.shape, np.corrcoef(rows.T), []
    for penalty in np.abs(correlation - np.eye(p)).max() * np.geomspace(1, 0.01, 20):
        with warnings.catch_warnings(action="ignore"):
            precision = graphical_lasso(correlation, penalty)[1]
        misfit = np.vdot(correlation, precision) - np.linalg.slogdet(precision)[1]
        edges = np.count_nonzero(np.triu(precision, 1))
        fits.append((n * misfit + edges * np.log(n * p**2), precision != 0))
    return min(fits, key=lambda fit: fit[0])[1]


def spoiled(seed, subjects, length, p, missed=0.0, blank=0.0, rated=False, added=None, **process):
    """Return a diary, and its rows as they were recorded."""
    truth, rng = diary(seed, subjects, length, p, **process), np.random.default_rng([seed, 1])
    rows = disturbed(truth, seed, **added) if added else truth.rows.copy()
    cells = rows.iloc[:, 2:]
    cells = (4 + 1.3 * cells / cells.std()).round().clip(1, 7) if rated else cells
    rows.iloc[:, 2:] = cells.mask(rng.random(cells.shape) < blank)
    return truth, rows[rng.random(len(rows)) >= missed]


def measure(name, seeds, *shape, methods=None, **options):
    """Return a row for each method, with the edges of all seeds pooled."""
    table = []
    for label, method in (methods or {"DynamicSLICE": ours, "Lasso VAR": lasso_var}).items():
        counts, errors, seconds = defaultdict(lambda: np.zeros(3)), [], []
        for seed in range(FIRST_SEED, FIRST_SEED + seeds):
            truth, rows = spoiled(seed, *shape, **options)
            began = time.process_time()
            found = method(rows)
            seconds.append(time.process_time() - began)
            errors.append(np.mean(found[0].diagonal() - truth.effects.diagonal()))
            crossed = ~np.eye(len(truth.effects), dtype=bool)
            for network, chosen, true in zip(NETWORKS, found, truth[1:4], strict=True):
                if chosen is not None:
                    chosen, true = chosen[crossed] != 0, true[crossed] != 0
                    counts[network] += np.sum(chosen & true), chosen.sum(), true.sum()
        row = {"Subjects by rows": name, "Method": label} | dict.fromkeys(NETWORKS)
        for network, (right, chosen, true) in counts.items():
            false_share = (chosen - right) / max(chosen, 1)
            row[network] = f"{2 * right / (chosen + true):.2f} / {false_share:.3f}"
        table.append(
            row | {"Bias": f"{np.mean(errors):+.3f}", "Seconds": f"{np.median(seconds):.2f}"}
        )
    return table


def main():
    """Print the tables."""
    options = harness.parser(__doc__).parse_args()
    many, few = (3, 2) if options.quick else (50, 15)
    footer = (
        "{} seeds a row, by `python -m benchmarks.dynamic.accuracy`; median CPU time on one core."
    )
    rows = [row for name, shape in MAIN.items() for row in measure(name, many, *shape)]
    harness.report("dynamic-accuracy", rows, options.publish, footer.format(many))
    rows = [
        row
        for name, (subjects, length, other) in HARDER.items()
        for row in measure(name, few, subjects, length, 12, **other)
    ]
    harness.report("dynamic-harder", rows, options.publish, footer.format(few))
    rows = [
        {"Disturbance": what}
        | {
            f"{row['Method']}, {shape[0]} by {shape[1]}": row["Lagged"]
            for name, shape in MAIN.items()
            for row in measure(name, few, *shape, **other)
        }
        for what, other in DISTURBED.items()
    ]
    footer = f"{few} seeds a cell, by `python -m benchmarks.dynamic.accuracy`."
    harness.report("dynamic-disturbed", rows, options.publish, footer)
    rows = [
        {"Subjects": shape[0], "Rows": shape[1], "Columns": shape[2]}
        | {key: row[key] for key in ("Lagged", "Within", "Seconds")}
        for shape in WIDE[: 2 if options.quick else None]
        for row in measure("", 1 if shape[2] > 1000 else 3, *shape, methods={"": ours})
    ]
    footer = "Three seeds a row, and one at 3,000 columns; median CPU time on one core."
    harness.report("dynamic-wide", rows, options.publish, footer)


if __name__ == "__main__":
    main()
