"""A methods paragraph, written from a result's settings and note records."""

import platform
import re
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import version
from typing import Any

from slice_miqp.core.checks import name_some
from slice_miqp.core.graph import Graph
from slice_miqp.core.notes import Note, find_note
from slice_miqp.core.version import VERSION
from slice_miqp.gaussian.model import NO_PRECISION

# A sentence cites one of these by its key in square brackets.
REFERENCES = {
    "Chaturvedi & Scarlett, 2020": "Chaturvedi, A., & Scarlett, J. (2020). Learning Gaussian "
    "graphical models via multiplicative weights. Proceedings of Machine Learning Research, 108.",
    "Chen & Chen, 2008": "Chen, J., & Chen, Z. (2008). Extended Bayesian information criteria for "
    "model selection with large model spaces. Biometrika, 95(3), 759-771.",
    "Dempster, 1972": "Dempster, A. P. (1972). Covariance selection. Biometrics, 28(1), 157-175.",
    "Epskamp et al., 2018": "Epskamp, S., Borsboom, D., & Fried, E. I. (2018). Estimating "
    "psychological networks and their accuracy: A tutorial paper. Behavior Research Methods, "
    "50(1), 195-212.",
    "Liu et al., 2009": "Liu, H., Lafferty, J., & Wasserman, L. (2009). The nonparanormal: "
    "Semiparametric estimation of high dimensional undirected graphs. Journal of Machine Learning "
    "Research, 10, 2295-2328.",
    "Misra et al., 2020": "Misra, S., Vuffray, M., & Lokhov, A. Y. (2020). Information theoretic "
    "optimal learning of Gaussian graphical models. Proceedings of Machine Learning Research, 125.",
    "Newton et al., 2004": "Newton, M. A., Noueiry, A., Sarkar, D., & Ahlquist, P. (2004). "
    "Detecting differential gene expression with a semiparametric hierarchical mixture method. "
    "Biostatistics, 5(2), 155-176.",
    "Nickell, 1981": "Nickell, S. (1981). Biases in dynamic models with fixed effects. "
    "Econometrica, 49(6), 1417-1426.",
    "Shah & Samworth, 2013": "Shah, R. D., & Samworth, R. J. (2013). Variable selection with error "
    "control: Another look at stability selection. Journal of the Royal Statistical Society: "
    "Series B, 75(1), 55-80.",
    "van Borkulo et al., 2023": "van Borkulo, C. D., van Bork, R., Boschloo, L., Kossakowski, "
    "J. J., Tio, P., Schoevers, R. A., Borsboom, D., & Waldorp, L. J. (2023). Comparing network "
    "structures on three aspects: A permutation test. Psychological Methods, 28(6), 1273-1285.",
    "Westfall & Young, 1993": "Westfall, P. H., & Young, S. S. (1993). Resampling-based multiple "
    "testing: Examples and methods for p-value adjustment. Wiley.",
}

# What was done to the table, by the kind of its note. The fields are the note's figures, and
# `variables` and `names` for its columns.
_PREPARATION = {
    "incomplete_rows": "Rows with a missing value were left out ({rows:,}).",
    "repaired": "The matrix was not positive definite, and was replaced by a valid one near it.",
    "codes": "Values that stand for a missing answer were taken as missing ({cells:,} in all).",
    "repeats": "Exact repeats of earlier rows were left out ({rows:,}).",
    "unplaced_rows": "Empty or repeated rows, and those that lacked their subject or time, were "
    "left out ({rows:,}).",
    "failed_rows": "Rows far from all the others were left out as failed ({rows:,}).",
    "totals": "Totals of other variables were left unconnected ({names}).",
    "restored_counts": "The counts behind {variables} were restored from their normalised values.",
    "shares": "As {variables} had a constant sum, they were modelled as parts of an unknown whole.",
    "logarithms": "Logarithms were taken of {variables}.",
    "subject": "The rows came from {subjects:,} subjects, whose means were removed, so that edges "
    "describe variation within subjects.",
    "runs": "The rows came in {runs:,} runs, whose means were removed.",
    "clusters": "Ward's method found {groups_found:,} clear groups of rows, whose means were "
    "removed.",
    "covariates": "Every variable was adjusted for {names} by linear regression.",
    "cycles": "Shared cycles were removed by regression on waves ({periods} in all).",
    "drift": "Slow changes were removed by regression on a polynomial in time of degree {degree}, "
    "and on any jumps of level ({jumps}).",
    "lags": "The rows were taken as a series, and each variable was replaced by its residual from "
    "a regression on earlier rows (lag order {lags}).",
    "between": "The network between subjects is that of {subjects:,} subjects' means, less the "
    "covariance that the fitted series gives a mean by chance.",
    "uneven_subjects": "The evidence was lowered for the differences between subjects.",
    "trend": "A linear trend in time was fitted for {variables}.",
    "changes": "As {variables} wandered, they were replaced by their changes from row to row.",
    "course": "The mean over the subjects was removed at each of {times:,} times.",
    "inputs": "The time alone set {variables}, on which no lagged effects of others were sought.",
    "hidden_past": "The lagged effects are conditional on scores of the past for hidden common "
    "causes ({count}).",
    "noise": "Lagged effects were left out where apparent measurement noise ({share:.0%} of "
    "the variance) explained them.",
    "centring_bias": "The series were too short for the bias of centring to be removed in full.",
    "uneven_effects": "The evidence was lowered, as the lagged effects varied more among subjects "
    "or rows than a shared model expects.",
    "row_worth": "The evidence was lowered for the dependence that remained between rows.",
    "row_weights": "Outlying rows were given less weight.",
    "normal_scores": "Normal scores replaced the values of {variables} [Liu et al., 2009].",
    "latent": "We treated {variables} as coarse measures of latent Gaussian variables, to which "
    "the edges refer.",
    "missing_cells": "Missing values ({missing_cells:,}, in {incomplete_rows:,} rows) were taken "
    "as missing at random, and handled by expectation-maximisation.",
    "factors": "Hidden common causes were modelled ({count}, with {variance_share:.0%} of the "
    "variance), and the edges are conditional on them.",
    "blurred": "Where a variable was measured more coarsely in one group, Gaussian noise was added "
    "in the others to equalise its reliability ({variables}).",
    "drawn_cells": "Missing values ({cells:,}) were drawn once from the pooled model.",
    "copied_columns": "Variables that nearly duplicated another were left out ({names}).",
    "constant_columns": "Variables that did not vary in every group were left out ({names}).",
    "paired": "The samples were paired ({matched:,} subjects), and permuted within subjects.",
    "permuted_units": "As the rows were dependent, whole subjects or blocks were permuted.",
    "duplicates": "Some variables were exact copies of others: {pairs}.",
    "required": "These pairs were required to be edges: {pairs}.",
    "forbidden": "These pairs were not allowed to be edges: {pairs}.",
}
_METHODS = {
    "AutoSLICE": "Edges were selected by AutoSLICE, which extends SLICE [Misra et al., 2020]. "
    "Stepwise and exact best-subset regressions of each variable on the others, scored by the "
    "extended BIC [Chen & Chen, 2008], proposed edges. A prior on edges was fitted by empirical "
    "Bayes, and a Gibbs sampler with exchange moves averaged over graphs to give each edge's "
    "probability. The most probable edges were kept while their mean probability of being false "
    "was at most {false_share:g} [Newton et al., 2004].",
    "SLICE": "Edges were selected by SLICE [Misra et al., 2020], with d = {d} and kappa = "
    "{kappa:g}: each variable was regressed on its best subset of at most d others, and a pair "
    "was an edge if it was {edge_rule}.",
    "DICE": "Edges were selected by DICE [Misra et al., 2020], with d = {d} and kappa = {kappa:g}: "
    "each variable's candidate neighbours were tested against sets of d other variables, and a "
    "pair was an edge if it was {edge_rule}.",
    "multiplicative weights": "Edges were selected by the {form} form of a multiplicative-weights "
    "learner [Chaturvedi & Scarlett, 2020], with d = {d} and kappa = {kappa:g}: a pair was "
    "an edge if it was {edge_rule}.",
}
_METHODS["DynamicSLICE"] = _METHODS["AutoSLICE"]  # of its undirected networks
_LAGGED_EFFECTS = (
    "Lagged effects were selected by DynamicSLICE, in a vector autoregression of order {lags} that "
    "all subjects share about their own means. The bias of centring [Nickell, 1981] was removed "
    "analytically. Exact search found each variable's best subsets of earlier values, and an "
    "average over them, with an empirical-Bayes prior, gave each effect's probability. Effects "
    "with a probability above 0.5 were kept while their mean probability of being false was at "
    "most {false_share:g}. An effect's probability was lowered where a longer memory of its target "
    "explained it."
)

_INTERVALS = {
    "halves": "The {level:g}% intervals for the partial correlations are Student's t intervals on "
    "Fisher's z, with standard errors from random halves in which no edge was selected anew; they "
    "do not correct for selection.",
    "refits": "The {level:g}% intervals for the weights are Student's t intervals, with standard "
    "errors from the refits that selected the edge; they do not correct for selection.",
}


def describe(graph: Graph) -> str:
    """Return the paragraph, a blank line, and one reference a line."""
    rows = f" from {graph.n:,} observations" * bool(graph.n)
    model = "directed network of lagged effects" if graph.directed else "Gaussian graphical model"
    sentences = [
        f"We estimated a {model} of {len(graph.labels):,} variables{rows}.",
        *_preparation(graph.notes, len(graph.labels)),
        *_selection(graph),
        *_weights(graph),
        *_resampling(graph),
        *_other_networks(graph),
    ]
    return _with_references(sentences)


def describe_comparison(
    pooled: Graph,
    notes: Sequence[Note],
    sizes: Sequence[int],
    n_permutations: int,
    n_tested: int,
    alpha: float,
) -> str:
    """Return the same for a comparison of groups."""
    counts = ", ".join(f"{size:,}" for size in sizes[:-1]) + f" and {sizes[-1]:,}"
    statistic = "difference" if len(sizes) == 2 else "weighted spread"
    return _with_references([
        f"We compared the partial correlations of {len(pooled.labels):,} variables between "
        f"{len(sizes)} groups, of {counts} observations.",
        *_preparation(notes, len(pooled.labels)),
        "Each group was standardised, and one graph was estimated from the pooled rows.",
        *_selection(pooled),
        "In each group, a pair's partial correlation was taken given its neighbours in that graph. "
        f"The {statistic} of Fisher's z between the groups was tested by {n_permutations:,} "
        f"permutations, with the family-wise error over all {n_tested:,} pairs held at {alpha:g} "
        "by the step-down maximum [Westfall & Young, 1993]. Global strength, the sum of absolute "
        "partial correlations [van Borkulo et al., 2023], was taken over the pooled edges and "
        "tested by the same permutations.",
    ])  # fmt: skip


def _with_references(sentences: Iterable[str]) -> str:
    """Join the sentences, name the software, and list the works that they cite."""
    libraries = f"NumPy {version('numpy')} and SciPy {version('scipy')}"
    text = " ".join(sentences) + (
        f" The software was slice-miqp {VERSION}, on Python {platform.python_version()} with "
        f"{libraries}."
    )
    cited = [entry for key, entry in REFERENCES.items() if f"[{key}]" in text]
    text = re.sub(rf"\[({'|'.join(map(re.escape, REFERENCES))})\]", r"(\1)", text)
    return "\n".join([text, "", *cited]).rstrip()


def _preparation(notes: Sequence[Note], p: int) -> Iterator[str]:
    """Say what was done to a table of `p` variables, in the order in which it was done."""
    for note in notes:
        figures = {k: len(v) if isinstance(v, list) else v for k, v in note.figures.items()}
        count = len(note.columns)
        figures |= {
            "names": name_some(note.columns, 20),
            "pairs": name_some(note.figures.get("pairs", ()), 20),
            "variables": "all variables" if count == p else f"{count:,} of the {p:,} variables",
        }
        if note.kind not in _PREPARATION:
            continue
        sentence = _fill(_PREPARATION[note.kind], figures)
        if sentence and (groups := note.figures.get("groups")):
            sentence = f"{sentence[:-1]} (groups: {', '.join(map(str, groups))})."
        yield sentence or note


def _fill(template: str, values: Any) -> str:
    """Return "" where a value is lacking, as in a graph that was built by hand or by a stream."""
    try:
        return template.format_map(values)
    except KeyError:
        return ""


def _selection(graph: Graph) -> Iterator[str]:
    p, edges = len(graph.labels), len(graph.pairs)
    template = _LAGGED_EFFECTS if graph.directed else _METHODS.get(graph.method, "")
    if sentence := _fill(template, graph.settings):
        yield sentence
    elif graph.method:
        yield f"Edges were selected by {graph.method}."
    if graph.directed and find_note(graph.notes, "shortlist"):
        yield "Each search was confined to a shortlist of the most promising earlier values."
    if graph.directed and (note := find_note(graph.notes, "work_limit")):
        yield (
            f"For {len(note.columns):,} of the {p:,} variables the search reached its work budget, "
            "and the best subsets found by then were used."
        )
    if cap := graph.settings.get("max_degree"):
        yield f"No variable was allowed more than {cap} edges."
    if proved := sum(solution.optimal for solution in graph.solutions):
        yield f"The regression's subset was proved optimal for {proved:,} of the {p:,} variables."
    pairs = p * (p - 1) // 2
    if not graph.directed:
        yield f"Of the {pairs:,} pairs, {edges:,} {'was' if edges == 1 else 'were'} joined."


def _other_networks(graph: Graph) -> Iterator[str]:
    if graph.temporal is not None:
        yield from _selection(graph.temporal)
        yield from _preparation(graph.temporal.notes, len(graph.labels))
        yield from _weights(graph.temporal)
    if graph.between is not None:
        yield from _preparation(graph.between.notes, len(graph.labels))
        yield f"Its edges ({len(graph.between.pairs):,}) were selected as within a moment."


def _weights(graph: Graph) -> Iterator[str]:
    if graph.directed:
        yield f"The effects ({len(graph.pairs):,}) are standardised regression coefficients."
    elif graph.precision_diagonal is not None and graph.method:
        yield (
            "Edge weights are the partial correlations of the maximum-likelihood fit on those "
            "edges, without shrinkage [Dempster, 1972]."
        )
    elif note := find_note(graph.notes, NO_PRECISION):
        yield note


def _resampling(graph: Graph) -> Iterator[str]:
    if note := find_note(graph.notes, "resamples"):
        figures = note.figures
        paired = figures.get("resampling") == "halves" and figures["unit"] != "series"
        template = (
            "An edge's frequency is the share of {resamples:,} refits that selected it, on {drawn}"
            + ", in complementary pairs [Shah & Samworth, 2013]" * paired
            + ". "
            + _INTERVALS.get(figures.get("intervals", ""), "")
            + " Intervals for centralities take their standard errors from the refits, and do not "
            "allow for edges that were missed."
        )
        yield _fill(template, figures) or note
    if note := find_note(graph.notes, "case_dropping"):
        dropped, found = note.figures["dropped"], note.figures["coefficients"]
        listed = ", ".join(f"{name.replace('_', ' ')} {x:.2f}" for name, x in found.items())
        yield (
            "Correlation-stability coefficients [Epskamp et al., 2018], from "
            f"{note.figures['subsamples']:,} subsamples that dropped {dropped[0]:.0%} to "
            f"{dropped[-1]:.0%} of the cases, were: {listed}."
        )
