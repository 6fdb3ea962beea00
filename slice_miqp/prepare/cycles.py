"""Daily, weekly, yearly and other cycles, which join all the columns that follow them."""

from dataclasses import replace

import numpy as np

from slice_miqp.core.table import Table
from slice_miqp.core.types import Floats
from slice_miqp.prepare.prepared import FALSE_ALARM, Roles
from slice_miqp.prepare.scores import centre_and_spread, mean_square_bar, whitened
from slice_miqp.prepare.series import Series, fit_on_time, order_rows

_DAY = 86_400  # seconds
# Those of dates, and of rows that count days, months, weeks, hours or the usual parts of an hour.
_PERIODS = (_DAY, 7 * _DAY, 365.25 * _DAY, 7, 365.25, 12, 365.25 / 7, 24, 168, 48, 96, 144, 288)
_HARMONICS = 4
_BESIDE = 3  # frequencies on each side, which show what the series would hold without a cycle
_SAME_PEAK = 0.05  # cycles over the whole series by which two frequencies may differ
_MOST_PEAKS, _ROUNDS = 12, 4  # a cycle with sharp edges has many harmonics
_FINER = 16  # times the rows' own resolution, at which the top of a peak is sought
_EMPTY_STEPS = 4  # times the rows; a longer clock is too uneven for a spectrum


def find_cycles(scores: Floats, series: Series) -> list[float]:
    """Return the frequencies of the columns' cycles. Faint ones show once the strong are out."""
    found: list[float] = []
    rest = scores
    for _ in range(_ROUNDS):
        if not (more := [f for f in _clear_frequencies(rest, series) if f not in found]):
            break
        found += more
        rest = Cycles(found, Roles()).fit(scores, series)
    return sorted(found)


def _clear_frequencies(scores: Floats, series: Series) -> list[float]:
    """Return those at which the columns vary far more than at the frequencies beside them."""
    later = np.flatnonzero(~series.first & ~series.after_gap)
    if len(later) < 4 * _BESIDE:
        return []
    clock, now = series.clock[later], scores[series.order]
    span, step = np.ptp(clock), np.median(clock - series.clock[later - 1])
    steps = now[later] - now[later - 1]  # a drift would leak
    if step <= 0 or not (steps := steps[:, np.ptp(steps, axis=0) > 0]).size:
        return []
    steps = whitened(steps).astype(np.float32)
    shifts = _turns(clock, np.arange(-_BESIDE, _BESIDE + 1) / span).astype(np.complex64)

    def standing_out(frequencies: list[float], tests: float) -> list[float]:
        bar, found = mean_square_bar(steps, FALSE_ALARM / max(tests, 1), degrees=2), []
        for frequency in (f for f in frequencies if f * span > _BESIDE + 1 and f * step < 0.501):
            waves = shifts * _turns(clock, [frequency]).astype(np.complex64)
            power = (waves.view(np.float32).T @ steps) ** 2
            power = power.reshape(-1, 2, steps.shape[1]).sum(axis=1)
            beside = np.delete(power, _BESIDE, axis=0).sum(axis=0).clip(1e-9)
            # Minus the log of an F test's p-value: exponential, where there is no cycle.
            if 2 * _BESIDE * np.log1p(power[_BESIDE] / beside).mean() > bar:
                found.append(frequency)
        return found

    usual = sorted({k / period for period in _PERIODS for k in range(1, _HARMONICS + 1)})
    peaks = standing_out(_peaks(steps, clock, step), span / step)
    found = standing_out(usual, len(usual))
    # A calendar's period is exact, but only if the peak is not clearly elsewhere.
    other = [f for f in peaks if not any(abs(f - known) * span < _SAME_PEAK for known in found)]
    return other + [k for k in found if not any(abs(f - k) * span < 1 for f in other)]


def _peaks(steps: np.ndarray, clock: Floats, step: float) -> list[float]:
    """Return the frequencies at which the columns' summed spectrum rises most above its sides."""
    places = np.rint((clock - clock.min()) / step).astype(np.int64)
    if not 4 * _BESIDE < places.max() < _EMPTY_STEPS * len(places):
        return []
    length = 2 ** int(places.max()).bit_length() * 2
    on_grid = np.zeros((length // 2, steps.shape[1]), np.float32)
    np.add.at(on_grid, places, steps)
    spectrum = np.fft.rfft(on_grid, length, axis=0)
    # Padding the summed autocovariance gives the spectrum between those frequencies.
    lagged = np.fft.irfft(np.vecdot(spectrum, spectrum).real.astype(np.float64))[: length // 2]
    power = 2 * np.fft.rfft(lagged, length * _FINER).real - lagged[0]
    apart = round(2 * length * _FINER / places.max())
    sides = np.pad(power, apart, mode="reflect")
    tops = np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:])) + 1
    rise = power[tops] / np.maximum(sides[tops], sides[tops + 2 * apart]).clip(1e-9)
    return list(tops[np.argsort(-rise, kind="stable")[:_MOST_PEAKS]] / (length * _FINER * step))


class Cycles:
    """Each column's regression on waves of some frequencies. `spent` counts the waves."""

    def __init__(self, frequencies: list[float], roles: Roles) -> None:
        self._frequencies, self._roles, self.spent = frequencies, roles, 2 * len(frequencies)

    def fit(self, values: Floats, series: Series) -> Floats:
        """Fit the columns, and return their residuals."""
        waves = self._waves(series)
        self._sizes = fit_on_time(waves, values, series, beside_line=True)
        self._centre, self._unit = centre_and_spread(values)
        return values - waves @ self._sizes

    def __call__(self, table: Table) -> tuple[Table, float]:
        """Free new rows. Without a time their place in each cycle is found from their cells."""
        series = order_rows(table, self._roles, np.arange(len(table.values)))
        waves = self._waves(series)
        if self._roles.time is None:
            cells = np.nan_to_num((table.values - self._centre) / self._unit)
            turns, sizes = waves.view(complex), self._sizes / self._unit
            match = np.sum(turns.T @ cells * (sizes[::2] - 1j * sizes[1::2]), axis=1)
            turns *= np.exp(-1j * np.angle(match))
        return replace(table, values=table.values - waves @ self._sizes), 0.0

    def _waves(self, series: Series) -> Floats:
        turns = _turns(series.times, self._frequencies)
        return np.nan_to_num(turns.view(np.float64))


def _turns(clock: Floats, frequencies: Floats | list[float]) -> np.ndarray:
    return np.asarray(np.exp(2j * np.pi * np.outer(clock, frequencies)))
