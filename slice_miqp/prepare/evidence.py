"""How much the rows say about each pair, once the steps that need a graph have had one.

Missing cells, constant sums and hidden causes are each estimated under a working graph, by EM:

    rows -> observed -> latent scale -> sums opened -> causes removed -> searched -> tested
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from slice_miqp.core.moments import Moments, repair_correlation
from slice_miqp.core.notes import Note
from slice_miqp.core.products import Products, rescaled
from slice_miqp.core.types import Floats, Ints
from slice_miqp.gaussian.estimate import working_precision
from slice_miqp.prepare.factors import Causes, find_causes, opened, sure_causes, without_causes
from slice_miqp.prepare.prepared import Prepared, is_auto, switch
from slice_miqp.runtime.workers import raise_if_cancelled

TOLERANCE = 0.2  # standard errors by which an edge's correlation may still move in a step
_MOST_STEPS = 40
_FIRST_STRENGTHS = (0.3, 0.2, 0.12)  # about the least partial correlations of the first edges
_ALTERNATIONS = 4  # of the graph and the causes, for each number of causes
_DEPTH_REBATE = 0.4  # of the first cause's cost in a table of counts, where one is expected
# Many faint edges add up to a broad direction too, and a cause in its place would erase them. So
# the causes must win by this share of their own cost.
_CLEAR_WIN = 0.4
_LASTING = 0.5  # of its cost in the BIC, that a cause must still gain beside the graph
LEAST_EIGENVALUE = 0.002  # of latent correlations, whose noise can make them indefinite
_LEAST_SIGNAL = 0.05  # the share of a coarse column's remaining variance that is not noise
_NO_PAIRS = np.empty((0, 2), np.int64)


class Evidence(NamedTuple):
    """Four views of all columns, and what is known of the `columns` that a graph covers.

    Attributes
    ----------
    observed : the moments of the prepared rows, with their gaps averaged out.
    searched : those that the regressions are chosen on, free of hidden causes.
    noisy : the same, with each coarse column as its latent variable plus plain noise.
    tested : those that the graph describes: without that noise, unless the table is wide.
    noise : that noise's variance in each column, over its variance in `tested`.
    causes : the hidden causes, or None before any were sought.
    columns : positions in the table; `pairs` and `discount` count along them.
    pairs : the edges that all this was estimated under.
    discount : for each end of each pair, the factor that makes its z standard normal where there
        is no edge. It is empty where all are 1.
    skew : each column's, if a test must allow for rare events; otherwise empty.
    misfit : minus twice the log-likelihood of a row, up to a constant, where causes were sought.
    """

    observed: Moments
    searched: Moments
    noisy: Moments
    tested: Moments
    noise: Floats
    causes: Causes | None
    columns: Ints
    pairs: Ints
    discount: np.ndarray
    skew: Floats
    misfit: float = np.nan

    @property
    def n_causes(self) -> int:
        """The number of hidden causes."""
        return 0 if self.causes is None else self.causes.number


# Returns the edges of some evidence, found cheaply, and the z of each.
QuickGraph = Callable[[Evidence], tuple[Ints, Floats]]


def first_evidence(prepared: Prepared, columns: Ints) -> Evidence:
    """Return the evidence before any edge or cause is known."""
    observed = prepared.moments
    noisy = _blurred(prepared, observed)
    tested, noise = _less_noise(prepared, observed, noisy)
    discount = _discount(prepared, columns, _NO_PAIRS, np.ones(len(columns)))
    skew = np.empty(0) if prepared.skew is None else prepared.skew
    views = observed, observed, noisy, tested
    evidence = Evidence(*views, noise, None, columns, _NO_PAIRS, discount, skew)
    return revise(prepared, evidence, _NO_PAIRS) if _wholes(prepared) else evidence


def needs_graph(prepared: Prepared, evidence: Evidence) -> bool:
    """Whether the evidence changes with the graph."""
    return prepared.has_gaps or evidence.n_causes > 0 or bool(_wholes(prepared))


def revise(
    prepared: Prepared, evidence: Evidence, pairs: Ints, n_causes: int | None = None
) -> Evidence:
    """Estimate everything anew under a working graph, with the same causes or with `n_causes`."""
    observed, searched, freed, tested, noise, causes, columns, *_ = evidence
    gaps, wholes = prepared.gaps, _wholes(prepared)
    count = evidence.n_causes if n_causes is None else n_causes
    sought = count > 0 or n_causes is not None
    watched = columns[pairs]
    # EM closes a share w of the distance in a step, and a standard error is 1 / sqrt(w n).
    rows = gaps.shared[*watched.T].clip(1) * observed.n / gaps.n if gaps else observed.n
    standard_error = np.sqrt(rows) / observed.n
    blurred, misfit = _blurred(prepared, observed), np.nan
    for _ in range(_MOST_STEPS):
        raise_if_cancelled()
        model = working_precision(tested.select(columns), pairs)
        precision = _blurred_precision(prepared, model, tested, noise, observed, columns)
        if gaps is not None:
            expected = _observed_precision(precision, causes, observed, blurred, columns)
            ratio = gaps.unit / np.where(observed.constant, 1.0, observed.scale)
            ratio = np.where(observed.constant, 1.0, ratio * np.sqrt(gaps.n / observed.n))
            observed = gaps.expected_moments(observed.mean, expected * ratio * ratio[:, None])
            observed = prepared.less_spent(observed)
            blurred = _blurred(prepared, observed)
            if wholes or sought:
                precision = _blurred_precision(prepared, model, tested, noise, observed, columns)
        freed = blurred
        for parts in wholes:
            unit = _divide(freed.scale, blurred.scale, 1.0)
            freed = opened(freed, rescaled(precision, unit), _divide(parts, freed.scale, 0.0))
        if sought:
            unit = _divide(freed.scale, blurred.scale, 1.0)
            scaled = rescaled(precision, unit)
            causes = find_causes(freed, scaled, count, causes, 2 if causes else 6)
            misfit = _misfit(freed, scaled, columns) - causes.gains[: causes.number].sum()
            freed = without_causes(freed, causes) if count else freed
        searched, previous = freed if wholes or count else observed, tested
        tested, noise = _less_noise(prepared, observed, freed)
        moved = np.abs(_fisher_z(tested, watched) - _fisher_z(previous, watched)) / standard_error
        resized = np.abs(_divide(tested.scale, previous.scale, 1.0) - 1) * np.sqrt(observed.n)
        if (moved < TOLERANCE).all() and (not (wholes or count) or resized.max() < TOLERANCE):
            break
    discount = _discount(prepared, columns, pairs, 1 / model.diagonal())
    views = observed, searched, freed, tested
    return Evidence(*views, noise, causes, columns, pairs, discount, evidence.skew, misfit)


def alternate(prepared: Prepared, evidence: Evidence, learn: QuickGraph, count: int) -> Evidence:
    """Learn a graph and revise the evidence in turn, until the graph stays the same.

    What is common to all columns is at first imitated by many weak edges, which would then
    confirm themselves. So a graph that starts empty is grown from its strongest edges.
    """
    growing = len(evidence.pairs) == 0 and (count > 0 or bool(_wholes(prepared)))
    for least in (*(_FIRST_STRENGTHS if growing else ()), *[0.0] * _ALTERNATIONS):
        pairs, z = learn(evidence)
        pairs, before = pairs[z**2 > least**2 * evidence.observed.n], evidence.pairs
        if least == 0 and np.array_equal(before, pairs):
            break
        evidence = revise(prepared, evidence, pairs, count or None)
    return evidence


def choose_causes(prepared: Prepared, evidence: Evidence, learn: QuickGraph) -> Evidence:
    """Take out the hidden causes that were asked for, or as many as the BIC prefers.

    An edge costs ln n + 2 ln p, as in the extended BIC, and a cause p ln n.
    """
    n, p = evidence.observed.n, len(evidence.columns)

    def fitted(count: int, start: Evidence | None = None) -> Evidence:
        if count == 0:
            return revise(prepared, evidence, learn(evidence)[0], 0)
        start = start or evidence._replace(pairs=_NO_PAIRS)
        return alternate(prepared, revise(prepared, start, start.pairs, count), learn, count)

    def bic(trial: Evidence) -> float:
        edges = len(trial.pairs) * np.log(n * p * p)
        expected = _DEPTH_REBATE * (trial.n_causes > 0 and prepared.count_reliability is not None)
        return float(n * trial.misfit + edges + (trial.n_causes - expected) * p * np.log(n))

    if not is_auto(prepared.options.factors):
        return fitted(prepared.most_factors)
    best = latest = plain = fitted(0)
    if p > n:
        # The graphs are too unsure to choose among numbers of causes, so the spectrum does.
        count = sure_causes(evidence.tested, prepared.most_factors)
        latest = fitted(max(count, 1))
        while (count := latest.n_causes) and (kept := _lasting(latest)) < count:
            latest = fitted(kept, latest)
        return latest if latest.n_causes and bic(latest) < bic(best) else evidence
    while latest.n_causes < prepared.most_factors:
        assert latest.causes is not None
        sure = np.count_nonzero(n * latest.causes.gains > p * np.log(n))
        count = min(max(latest.n_causes + 1, int(sure)), prepared.most_factors)
        latest = fitted(count)
        if bic(latest) >= bic(best) or latest.n_causes < count:
            break
        best = latest
    while best.n_causes > 1 and bic(latest := fitted(best.n_causes - 1, best)) < bic(best):
        best = latest
    margin = _CLEAR_WIN * best.n_causes * p * np.log(n) * (prepared.count_reliability is None)
    return best if bic(best) < bic(plain) - margin else evidence


def _lasting(evidence: Evidence) -> int:
    """Count the causes that the graph cannot account for."""
    assert evidence.causes is not None
    n, p = evidence.observed.n, len(evidence.columns)
    return int(np.sum(n * evidence.causes.gains[: evidence.n_causes] > _LASTING * p * np.log(n)))


def loadings(prepared: Prepared, evidence: Evidence) -> Floats:
    """Return what each cause adds to each column, in the units of the prepared rows."""
    if evidence.causes is None:
        return np.empty((evidence.observed.p, 0))
    standard = evidence.causes.loadings
    unit = evidence.searched.scale / np.sqrt((1 - np.vecdot(standard, standard)).clip(1e-12))
    if prepared.latent is not None:
        unit = unit / np.sqrt(prepared.latent.reliability)
    return standard * unit[:, None] * np.where(standard.sum(axis=0) < 0, -1, 1)


def causes_note(prepared: Prepared, evidence: Evidence) -> Note:
    """Say what was taken out."""
    assert evidence.causes is not None
    count, share = evidence.n_causes, float(np.sum(evidence.causes.loadings[evidence.columns] ** 2))
    share /= len(evidence.columns)
    found = "found" if is_auto(prepared.options.factors) else "asked for"
    text = (
        f"{count} hidden cause{'s were' if count > 1 else ' was'} {found} (such as a market, or "
        f"the depth of counts), with {share:.0%} of the variance: an edge is what remains once "
        f"{'they are' if count > 1 else 'it is'} held fixed. {switch('factors', 0)} turns this off."
    )
    return Note(text, "factors", count=count, variance_share=share)


def _wholes(prepared: Prepared) -> list[Floats]:
    """Return, for each constant sum, 1 in the columns that it holds."""
    sums = [set(note.columns) for note in prepared.notes if note.kind == "shares"]
    return [np.array([float(label in parts) for label in prepared.labels]) for parts in sums]


def _blurred(prepared: Prepared, observed: Moments) -> Moments:
    """Return the moments as if each coarse column were its latent variable plus plain noise."""
    if prepared.latent is None:
        return observed
    return _with_correlation(observed, prepared.latent.with_noise(observed.correlation), 0.0)


def _less_noise(prepared: Prepared, observed: Moments, blurred: Moments) -> tuple[Moments, Floats]:
    """Return the moments of the latent variables, and the noise that their measures add."""
    if prepared.latent is None:
        return blurred, np.empty(0)
    reliability = prepared.latent.reliability
    noise = noise_ratio(reliability, observed, blurred)
    root = np.sqrt(_signal(reliability, observed, blurred))
    correlation = blurred.correlation / root / root[:, None]
    np.fill_diagonal(correlation, 1.0)
    latent = replace(blurred, scale=blurred.scale * root / np.sqrt(reliability))
    return _with_correlation(latent, correlation, LEAST_EIGENVALUE), noise


def noise_ratio(reliability: Floats, observed: Moments, noisy: Moments) -> Floats:
    """Return each column's noise over the rest of the variance that `noisy` still holds."""
    return 1 / _signal(reliability, observed, noisy) - 1


def _signal(reliability: Floats, observed: Moments, noisy: Moments) -> Floats:
    share = (1 - reliability) * _divide(observed.scale, noisy.scale, 1.0) ** 2
    return np.asarray((1 - share).clip(_LEAST_SIGNAL))


def _with_correlation(moments: Moments, correlation: Floats, floor: float) -> Moments:
    valid = Moments.from_covariance(repair_correlation(correlation, floor)[0], moments.n)
    root = valid.root * ~moments.constant[:, None]
    return replace(moments, correlation=valid.correlation, root=root, from_rows=False)


def _blurred_precision(
    prepared: Prepared,
    model: Any,
    tested: Moments,
    noise: Floats,
    observed: Moments,
    columns: Ints,
) -> Any:
    """Return the graph's precision for the standardised columns with noise; 0 off the graph."""
    ratio = observed.scale[columns] / tested.scale[columns]
    if prepared.latent is not None:
        model = np.linalg.inv(np.linalg.inv(model) + np.diag(noise[columns]))
        ratio = ratio / np.sqrt(prepared.latent.reliability[columns])
    model = rescaled(model, ratio)
    if isinstance(model, Products):
        cells = model.root.tocoo()
        places = columns[cells.row], columns[cells.col]
        return Products(type(model.root)((cells.data, places), (tested.p, tested.p)))
    precision = np.zeros((tested.p, tested.p))
    precision[np.ix_(columns, columns)] = model
    return precision


def _observed_precision(
    precision: Floats, causes: Causes | None, observed: Moments, blurred: Moments, columns: Ints
) -> Floats:
    """Return the precision that the model gives the standardised rows, to fill their gaps from."""
    precision = precision + np.diag(precision.diagonal() == 0)
    if causes is not None and causes.number:
        loadings = np.zeros((len(precision), causes.number))
        loadings[columns] = causes.loadings[columns]
        pulled = precision @ loadings
        precision -= pulled @ np.linalg.solve(np.eye(causes.number) + loadings.T @ pulled, pulled.T)
    if blurred is not observed:
        covariance = np.linalg.inv(precision) + observed.correlation - blurred.correlation
        return np.asarray(np.linalg.inv(repair_correlation(covariance, LEAST_EIGENVALUE)[0]))
    return precision


def _misfit(moments: Moments, precision: Any, columns: Ints) -> float:
    if isinstance(precision, Products):
        log_determinant = 2 * np.log(precision.root.diagonal()[columns]).sum()
        trace = np.linalg.norm(precision.root.T @ moments.root) ** 2
    else:
        log_determinant = np.linalg.slogdet(precision[np.ix_(columns, columns)])[1]
        trace = np.vdot(precision, moments.correlation)
    return float(trace - log_determinant + 2 * np.log(moments.scale[columns]).sum())


def _discount(prepared: Prepared, columns: Ints, pairs: Ints, unexplained: Floats) -> np.ndarray:
    if prepared.gaps is None and not prepared.discounts:
        return np.empty((0, 0), np.float32)
    discount = np.ones((1, 1), np.float32)
    if prepared.gaps is not None:
        discount = prepared.gaps.discount(columns, pairs, unexplained)
    for factor in prepared.discounts:
        own = factor[np.ix_(columns, columns)] if np.ndim(factor) else factor
        discount = discount * np.asarray(own, np.float32)
    return np.broadcast_to(discount, (len(columns), len(columns)))


def _divide(top: Floats, bottom: Floats, otherwise: float) -> Floats:
    return np.divide(top, bottom, np.full(len(top), otherwise), where=bottom > 0)


def _fisher_z(moments: Moments, pairs: Ints) -> Floats:
    return np.arctanh(moments.correlation[*pairs.T].clip(-0.9999, 0.9999))
