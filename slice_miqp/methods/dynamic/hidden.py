"""What is not measured, and would pass for effects: common causes, and the noise of measurement.

The past of every column tells a little about a hidden cause, so all would seem to foretell all.
Those effects are of low rank: they pass through one score of the past for each cause.

The past of a noisy column is told better with the help of its neighbours, which then seem to
foretell what it does. Such noise shows in residuals that undo each other from row to row.

A column that remembers more rows than were asked for seems to follow whatever shares that memory.
"""

from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from slice_miqp.core.criteria import ebic_penalty, supportable_size
from slice_miqp.core.moments import Moments
from slice_miqp.core.tolerances import NO_VARIANCE
from slice_miqp.core.types import Bools, Floats, Ints
from slice_miqp.methods.dynamic.regressions import Fitted, Regressions
from slice_miqp.prepare.factors import find_causes
from slice_miqp.solvers.search.kernels.stepwise import (
    ABSENT,
    FORBIDDEN,
    REQUIRED,
    stepwise_subsets,
)

_COLUMNS_A_CAUSE, _ROWS_A_CAUSE, _MOST_CAUSES = 4, 20, 20
_FEWEST_COLUMNS = 6  # among fewer, a cause would absorb the effects themselves
_COMPONENT_STEPS = 8
_PROBED, _MOST_STEPS = 200, 20  # columns that vote on the causes, and the sources of each
_LEAST_NEW = 0.01  # of a column's variance
_LONG = 300  # rows of an average subject, from which centring hides next to nothing
_PATIENCE = 2  # further causes that are tried after the best number
TUNED_SOURCES = 300  # beyond, principal components are close enough to the causes
_TUNING_ROUNDS, _TUNED = 30, 1e-6  # and the last change of a score, as a share of its variance
_LEEWAY = 1.0  # the variance of a weight about its principal component's, in mean squared weights
_NOISE_Z = -NormalDist().inv_cdf(0.005)
_SLIGHT_NOISE = 0.04  # does no harm, and short series or missing cells can feign as much
_NOISE_ROUNDS, _NOISE_SETTLED = 6, 0.01
_FEWEST_ROWS = 15  # of an average subject; in fewer, what centring does looks like noise
_DEEPER_Z = 2.0  # from which a column is taken to remember one row more
_MOST_NOISE = 0.8  # of what is new in a column


def principal_weights(data: Regressions) -> Floats:
    """Return the sources' weights in as many principal components as could be hidden causes."""
    (q, p), n = data.products.shape, int(data.freedom.max())
    varying = np.flatnonzero(data.variances[:p])
    most = min(len(varying) // _COLUMNS_A_CAUSE, n // _ROWS_A_CAUSE, _MOST_CAUSES)
    if not most or len(varying) < _FEWEST_COLUMNS:
        return data.weights
    last = Moments.from_data(data.past[varying].T, assume_centered=True, root_only=True)
    components = find_causes(last, None, most, None, _COMPONENT_STEPS).weights[:, :most]
    weights = np.zeros((q, components.shape[1]))
    weights[varying] = components / np.sqrt(data.variances[varying, None])
    return np.asarray(weights * np.sqrt(n / np.vecdot(weights.T, weights.T @ data.gram)))


def score_causes(data: Regressions, fit: Fitted, weights: Floats) -> Floats:
    """Return a column's mean EBIC for each row, with 0, 1, 2... causes, by stepwise fits.

    They go on from `fit`, that of each column on its own last row. Its bias of centring would hide
    much of what a hub tells, so a first round without causes gives a truer one.
    """
    new = fit.process.shocks.diagonal() * data.freedom > NO_VARIANCE * data.squares
    varying = np.flatnonzero(new & (data.variances[: len(new)] > 0))
    if not len(probes := varying[:: len(varying) // _PROBED + 1]):
        return np.zeros(1)
    if data.overlaps[1].max() * _LONG > len(data.second_rows):
        chosen = fit.process.coef != 0
        chosen[:, probes] = next(_stepwise_fits(data, fit, probes, weights))[1]
        fit = data.refit(chosen, fit)
    means = list[float]()
    for mean, _ in _stepwise_fits(data, fit, probes, weights):
        means.append(mean)
        if len(means) > np.argmin(means) + _PATIENCE:
            break
    return np.asarray(means)


def _stepwise_fits(
    data: Regressions, fit: Fitted, probes: Ints, weights: Floats
) -> Iterator[tuple[float, Bools]]:
    """Yield the mean EBIC and the sources of some columns, beside each number of causes."""
    (q, most), n, m = weights.shape, int(data.freedom.max()), len(probes)
    lengths, targets = np.sqrt(data.gram.diagonal()), np.arange(m)
    scale, weights = 1 / np.where(lengths, lengths, np.inf), weights / np.sqrt(n)
    # The effects of others are put back into the residuals, as if no cell were missing.
    others = fit.process.coef.T[probes]
    others[targets, probes] = 0.0
    told, shared = others @ data.gram, weights.T @ data.gram
    squares = n * fit.process.shocks.diagonal()[probes] + np.vecdot(others, told)
    pulls = fit.residuals[probes] @ data.past.T - fit.bias.T[probes]
    pulls = (pulls * n / data.freedom[probes, None].clip(1) + told) / np.sqrt(squares)[:, None]
    correlation = np.block([
        [np.eye(m), pulls @ weights, pulls * scale],
        [(pulls @ weights).T, shared @ weights, shared * scale],
        [(pulls * scale).T, (shared * scale).T, data.gram * scale * scale[:, None]],
    ])  # fmt: skip
    state = np.full((m, len(correlation)), ABSENT, np.int8)
    state[:, : m + most], state[targets, m + most + probes] = FORBIDDEN, REQUIRED
    steps = min(supportable_size(n, q), _MOST_STEPS, q - 1)
    for k in range(most + 1):
        state[:, m : m + k], largest = REQUIRED, k + 1 + steps
        penalty = ebic_penalty(n, largest, q - 1, k + 1) / n
        found, rss = stepwise_subsets(correlation, state, targets, np.full(m, largest), penalty)
        misfits = np.log(rss.clip(_LEAST_NEW**2) * squares / n) + penalty[(found >= 0).sum(axis=1)]
        members = np.zeros((len(correlation) + 1, m), bool)  # the last row takes the padding
        members[found.T, targets] = True
        yield float(misfits.mean()), members[m + most : -1]


def tune_hidden(data: Regressions, chosen: Bools, fit: Fitted, components: Floats) -> Fitted:
    """Move the causes' weights from `components` to those that foretell the columns best."""
    q, n = len(chosen), data.freedom.max()
    if not components.size or q > TUNED_SOURCES:
        return fit
    sizes, axes = np.linalg.eigh(gram := data.gram[: q - 1, : q - 1])
    for _ in range(_TUNING_ROUNDS):
        pull = (loadings := fit.process.loadings) / _shock_sizes(data, fit)
        strengths, turn = np.linalg.eigh(pull @ loadings.T)
        # What the residuals say that each score should have been, in uncorrelated directions.
        reading = turn.T @ pull / strengths.clip(1e-9)[:, None]
        errors = reading @ fit.residuals
        ridge = (
            np.vecdot(errors, errors) / n / (_LEEWAY * np.mean(components[: chosen.shape[1]] ** 2))
        )
        slope = data.past[: q - 1] @ errors.T - fit.bias[: q - 1] @ reading.T
        slope -= ridge * ((data.weights - components)[:-1] @ turn)
        step = axes @ (axes.T @ slope / (sizes.clip(0)[:, None] + ridge.clip(1e-9))) @ turn.T
        data.set_hidden(data.weights + np.pad(step, ((0, 1), (0, 0))))
        fit = data.refit(chosen, fit)
        if np.vdot(step, gram @ step) < _TUNED * n:
            break
    return fit


def _shock_sizes(data: Regressions, fit: Fitted) -> Floats:
    """Return variances to weigh the columns by, so that no exact or rare one rules."""
    least = _LEAST_NEW * data.squares / data.freedom.clip(1)
    rarity = data.freedom.max() / data.freedom.clip(1)
    return np.where(least > 0, fit.process.shocks.diagonal().clip(least) * rarity, np.inf)


def doubts(data: Regressions, chosen: Bools, fit: Fitted) -> tuple[Floats, float]:
    """Return the lower z of each effect beside noise or a longer memory, and the noise's share.

    A z is infinite where there is no sign of either.
    """
    if data.overlaps[1].max() * _FEWEST_ROWS > len(data.second_rows):
        return np.full(chosen.shape, np.inf), 0.0
    z, p = _beside_memory(data, chosen, fit), len(data.now)
    if not (clean := _without_noise(data, chosen, fit)):
        return z, 0.0
    for j, column in enumerate(chosen.T):
        sources = np.append(support := np.flatnonzero(column), data.hidden)
        inverse = data.inverse_for(j, sources, clean.noise).diagonal()[: len(support)]
        errors = np.sqrt(inverse * clean.process.shocks[j, j]).clip(1e-300)
        z[support, j] = np.minimum(z[support, j], np.abs(clean.process.coef[support, j]) / errors)
    return z, float(np.mean(clean.noise / data.variances[:p].clip(1e-300)))


def _without_noise(data: Regressions, chosen: Bools, fit: Fitted) -> Fitted | None:
    """Refit the effects as they would be without noise of measurement, if the columns show any.

    Noise shrinks a source's effects. Its forecast from the row before is free of that noise, so
    what the forecast still tells of the residuals measures the shrinkage.
    """
    variances, growth = data.variances[: (p := len(data.now))], np.ones(p)
    last_row = chosen.copy()
    last_row[p:-1] = False  # earlier rows would take up the very sign of noise
    if further := bool(chosen[p:-1].any()):
        fit = data.refit(last_row, fit)
    # More noise than is new in a column would leave its shocks a negative variance.
    new = (fit.process.shocks.diagonal() / variances.clip(1e-300)).clip(0, 1)
    for step in range(_NOISE_ROUNDS):
        rise, precision = _shrinkage(data, fit)
        if not step and (rise - _SLIGHT_NOISE) @ precision <= _NOISE_Z * np.sqrt(precision.sum()):
            return None
        last, growth = growth, _drawn_together(growth * (1 + rise), precision / growth**2)
        growth = growth.clip(1, 1 / (1 - _MOST_NOISE * new))
        if step and np.abs(growth - last).max() < _NOISE_SETTLED:
            break
        fit = data.refit(last_row, fit, variances * (1 - 1 / growth))
    return data.refit(chosen, fit, fit.noise) if further else fit


def _shrinkage(data: Regressions, fit: Fitted) -> tuple[Floats, Floats]:
    """Return the share by which each source's effects should grow, and its precision."""
    later, left, shocks = data.second_rows, fit.residuals, fit.process.shocks
    p, n = left.shape
    coef, now = fit.process.coef[:p], data.now[:, later - 1]
    pull = coef / _shock_sizes(data, fit)
    forecasts, pulled = now - left[:, later - 1], pull @ left[:, later]
    # Centring adds to the forecast what it adds to the source, less what it adds to the residual.
    undone = left[:, later - 1] @ left[:, later].T / max(len(later), 1)
    centring = fit.bias[:p] + data.overlaps[1] * (shocks + undone + undone.T)
    told = (
        np.vecdot(forecasts, pulled) - np.vecdot(centring, pull) * np.count_nonzero(now, axis=1) / n
    )
    slope = np.vecdot(forecasts, now).clip(0) * np.vecdot(coef, pull)
    variance = np.vecdot(forecasts, forecasts) * np.vecdot(pulled, pulled) / max(len(later), 1)
    return told / np.where(slope > 0, slope, np.inf), slope**2 / variance.clip(1e-300)


def _drawn_together(estimates: Floats, precision: Floats) -> Floats:
    """Shrink estimates to their mean, as far as chance explains their spread (random effects)."""
    total = precision.sum().clip(1e-300)
    excess = precision @ (estimates - precision @ estimates / total) ** 2 - (len(estimates) - 1)
    spread = max(excess, 0.0) / max(total - precision @ precision / total, 1e-9)
    weights = precision / (1 + spread * precision)
    mean = weights @ estimates / weights.sum().clip(1e-300)
    return np.asarray(mean + spread * weights * (estimates - mean))


def _beside_memory(data: Regressions, chosen: Bools, fit: Fitted) -> Floats:
    """Return the z that effects keep beside one more row of their target, where that row counts."""
    (q, p), later, z = chosen.shape, data.second_rows, np.full(chosen.shape, np.inf)
    deepest, variances = np.arange(q - 1 - p, q - 1), fit.process.shocks.diagonal()
    deeper, left = data.past[deepest][:, later - 1], fit.residuals[:, later]
    deeper *= left != 0
    share = np.count_nonzero(left, axis=1) / np.count_nonzero(fit.residuals, axis=1).clip(1)
    told = np.vecdot(deeper, left) - share * fit.bias[deepest, np.arange(p)]
    for j in np.flatnonzero(chosen.any(axis=0) & (variances > 0)).tolist():
        sources = np.append(support := np.flatnonzero(chosen[:, j]), data.hidden)
        cells = data.past[sources].take(later, axis=1) * (left[j] != 0)
        inverse, shared = np.linalg.pinv(cells @ cells.T, hermitian=True), cells @ deeper[j]
        slopes = inverse @ shared
        pull = told[j] - slopes @ (cells @ left[j] - share[j] * fit.bias[sources, j])
        spread = deeper[j] @ deeper[j] - slopes @ shared
        if spread > 0 and pull**2 > _DEEPER_Z**2 * spread * variances[j]:
            errors = np.sqrt(inverse.diagonal() * share[j] * variances[j]).clip(1e-300)
            coef = fit.process.coef[support, j] - (slopes * pull / spread)[: len(support)]
            z[support, j] = np.abs(coef) / errors[: len(support)]
    return z
