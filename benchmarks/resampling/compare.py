"""Measure the error rate and the power of `compare_groups` by simulation."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.stats import norm

from benchmarks import harness
from slice_miqp import compare_groups
from slice_miqp.data import models


@dataclass
class Case:
    name: str
    sizes: tuple[int, int]
    p: int = 20
    before: float = 0.3  # the partial correlation of one edge in the first group
    after: float = 0.3
    untidy: bool = False
    floor: bool = False


CASES = [
    Case("No difference", (200, 200)),
    Case("No difference", (20, 100)),
    Case("No difference; untidy", (100, 300), untidy=True),
    Case("No difference; ratings, 60% at the floor in one", (1000, 1000), floor=True),
    Case("0.3 becomes 0", (300, 300), after=0.0),
    Case("0.3 becomes 0", (600, 600), after=0.0),
    Case("0.3 becomes -0.3", (100, 100), after=-0.3),
    Case("0.4 becomes -0.4", (50, 50), p=60, before=0.4, after=-0.4),
]


def draw(case: Case, seed: int) -> tuple[list[np.ndarray], tuple[int, int]]:
    """Return both groups and the pair that may differ."""
    rng = np.random.default_rng(seed)
    graph = models.random_regular(case.p, 3, random_state=rng).graph
    groups = [
        models.Model(replace(graph, weights=np.append(value, graph.weights[1:]))).sample(n, rng)
        for value, n in zip((case.before, case.after), case.sizes, strict=True)
    ]
    if case.untidy:  # heavy tails in both; skew, other units and gaps in one
        groups = [rows / np.sqrt(rng.chisquare(5, (len(rows), 1)) / 5) for rows in groups]
        groups[0] = 100 + 10 * np.exp(groups[0])
        groups[0][rng.random(groups[0].shape) < 0.05] = np.nan
    if case.floor:
        steps = [-0.8, 0, 0.7, 1.4]
        groups = [np.digitize(x / x.std(axis=0) - 1.05 * k, steps) for k, x in enumerate(groups)]
    return groups, tuple(graph.pairs[0].tolist())


def textbook(groups: list[np.ndarray]) -> set[tuple[int, int]] | None:
    """Fisher's z on the inverted covariance of the complete rows, with Bonferroni's correction."""
    groups = [rows[~np.isnan(rows).any(axis=1)] for rows in groups]
    p = groups[0].shape[1]
    if min(map(len, groups)) <= p + 1:
        return None
    i, j = np.triu_indices(p, 1)
    first, second = (
        np.arctanh(k[i, j] / np.sqrt(k[i, i] * k[j, j]))
        for k in (np.linalg.inv(np.cov(rows.T)) for rows in groups)
    )
    error = np.sqrt(sum(1 / (len(rows) - p - 1) for rows in groups))
    differs = np.abs(second - first) / error > norm.isf(0.025 / len(i))
    return set(zip(i[differs].tolist(), j[differs].tolist(), strict=True))


def measure(case: Case, n_runs: int) -> dict[str, float]:
    outcomes: dict[str, list[bool]] = {}
    for seed in range(n_runs):
        groups, pair = draw(case, seed)
        changed = {pair} if case.before != case.after else set()
        ours = set(compare_groups(*groups, n_permutations=99, random_state=seed, n_jobs=1).edges)
        for prefix, found in (("", ours), ("Textbook: ", textbook(groups))):
            if found is not None:
                outcomes.setdefault(f"{prefix}Error", []).append(bool(found - changed))
                if changed:
                    outcomes.setdefault(f"{prefix}Power", []).append(pair in found)
    return {name: float(np.mean(values)) for name, values in outcomes.items()}


DESIGNS = {  # the groups' sizes, and the correlation between a subject's rows
    "Two groups": ((40, 200), None),
    "Four groups": ((30, 60, 100, 200), None),
    "Paired": ((150, 150), 0.7),
    "Paired, three waves with drop-outs": ((150, 120, 90), 0.7),
}


def waves(sizes: tuple[int, ...], shared: float | None, last: float, seed: int) -> list:
    """Draw groups from one graph, whose weights in the last group are `last` times as large."""
    rng = np.random.default_rng(seed)
    graph = models.random_regular(12, 3, random_state=rng).graph
    lasting, groups = rng.normal(size=(max(sizes), 12)), []
    for n, scale in zip(sizes, [1.0] * (len(sizes) - 1) + [last], strict=True):
        model = models.Model(replace(graph, weights=scale * graph.weights))
        noise = np.sqrt(shared or 0) * lasting[:n] + np.sqrt(1 - (shared or 0)) * rng.normal(
            size=(n, 12)
        )
        rows = pd.DataFrame(noise @ np.linalg.cholesky(model.covariance).T)
        groups.append(rows if shared is None else rows.assign(id=np.arange(n)))
    return groups


def measure_design(sizes: tuple[int, ...], shared: float | None, n_runs: int) -> dict[str, float]:
    def rejected(last: float, n_runs: int) -> np.ndarray:
        results = [
            compare_groups(
                waves(sizes, shared, last, seed), n_permutations=99, paired=shared is not None,
                random_state=seed, n_jobs=1,
            )
            for seed in range(n_runs)
        ]  # fmt: skip
        return np.mean([[x.p_value <= 0.05, x.strength_p_value <= 0.05] for x in results], axis=0)

    names = ["Edges: error", "Strength: error", "Edges: power", "Strength: power"]
    figures = [*rejected(1.0, n_runs), *rejected(0.5, max(n_runs // 5, 1))]
    return dict(zip(names, map(float, figures), strict=True))


def main() -> None:
    options = harness.parser(__doc__).parse_args()
    n_runs = 3 if options.quick else 300
    blank = dict.fromkeys(["Error", "Power", "Textbook: Error", "Textbook: Power"])
    rows = [
        {"Case": case.name, "p": case.p, "Rows": "{} + {}".format(*case.sizes)}
        | blank
        | measure(case, n_runs)
        for case in CASES
    ]
    footer = f"Shares of {n_runs} runs, with 99 permutations each and alpha 0.05."
    harness.report("compare-quality", rows, options.publish, footer)
    n_runs = 3 if options.quick else 500
    rows = [
        {"Design": name, "Rows": " + ".join(map(str, sizes))}
        | measure_design(sizes, shared, n_runs)
        for name, (sizes, shared) in DESIGNS.items()
    ]
    footer = f"Errors in {n_runs} runs and power in a fifth as many; 99 permutations, alpha 0.05."
    harness.report("compare-designs", rows, options.publish, footer)


if __name__ == "__main__":
    main()
