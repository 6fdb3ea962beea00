"""Experts that each bet on a shift in the score of one pair of series.

An expert with bet h sees the scores z_1, z_2, ... With g = exp(h z) and A the sum of g over the t
scores so far, this one included, its wealth moves by  W <- max(W, 1) g t / A.  For exchangeable
scores, P(W >= c) <= 1 / c at every t. docs/streams.md has the proof.

The kernels hold ln W, which cannot overflow. In place of ln(A / t) they subtract its tangent at
some m, which is ln m + (A / m - t) / t. That is never less, so the bound still holds, and a row
needs no logarithm. Each block of rows has its own m, a forecast of A / t.
"""

import math
from typing import Any

import numpy as np

from slice_miqp.core.types import Floats, Ints
from slice_miqp.runtime.jit import kernel
from slice_miqp.runtime.workers import run_tasks
from slice_miqp.solvers.search.kernels import entry, inlined
from slice_miqp.solvers.search.kernels.lanes import (
    WIDTH,
    aligned,
    at_least,
    greatest,
    larger,
    load,
    lowest_bit,
    only_above,
    smaller,
    splat,
    sqrt,
    store,
)
from slice_miqp.streams import share_out

BETS = (0.15, -0.15, 0.3, -0.3, 0.6, -0.6)
SCORE_LIMIT = 3.0
BLOCK = 50  # rows whose scores are summed, to measure leftover serial dependence
_GUARD_DELAY = 3  # blocks before a sum counts, so that a change does not raise its own bar
_GUARD_PRIOR = 5.0  # blocks' worth of belief that there is no such dependence
_MOST_GAIN = math.exp(max(BETS) * SCORE_LIMIT)
_MOST_RISE = 2.001 * math.log(_MOST_GAIN)  # of ln W in one row, rounded up

# A tile pairs a strip of WIDTH neighbouring series with one other series, so a lane is one pair.
# The fields that every row touches are in single precision, and their sums cover one block only.
# Each bet has four: ln W, A / m less the count before this block, 1 / m and ln m.
_LOG_WEALTH, _GAINS, _INVERSE_MEAN, _LOG_MEAN = range(0, 24, len(BETS))
_COUNT, _SUM, _SQUARES, _EARLIER_COUNT, _BAR, _CROSS, _OWN, _TILE_FIELDS = range(24, 32)
# The totals of the finished blocks are in double precision, as a stream has no end.
_ALL_COUNT, _ALL_SUM, _ALL_SQUARES, _STEPS, _CAUTION, _PAST = range(6)
_TOTAL_FIELDS = _PAST + _GUARD_DELAY + 1
# What the six experts of a tile share at one row. With t scores so far, the weight is 1 / t, and
# the share is the part of them that is in this block. All are 0 where the score is missing.
_SCORE, _PRESENT, _WEIGHT, _SHARE, _UP, _DOWN, _ROW_FIELDS = range(7)
_TINY = 1e-30  # added above and below, it makes the mean gain 1 until the first score


class Experts:
    """Six experts for each pair of series in `first` and `second`.

    The score of standardised series a and b with baseline correlation rho is
    (a b - rho (a^2 + b^2) / 2) / (1 - rho^2),  clipped. It has mean 0 and variance 1, and to first
    order only the correlation moves it, not the two variances.
    """

    def __init__(self, first: Ints, second: Ints, correlation: Floats, threshold: float) -> None:
        self.n_pairs, self.threshold = len(first), threshold
        strip = first // WIDTH
        used = np.zeros((strip.max() + 1, second.max() + 1), bool)
        used[strip, second] = True
        self._sources = np.argwhere(used).copy()  # each tile's strip of series, and other series
        tile = (used.cumsum().reshape(used.shape) - 1)[strip, second]
        self._slots = tile * WIDTH + first % WIDTH
        rho = np.full((len(self._sources), WIDTH), np.nan)  # a spare lane never has a score
        rho.ravel()[self._slots] = correlation
        self._tiles = aligned(len(rho), _TILE_FIELDS * WIDTH, dtype=np.float32)
        self._totals = aligned(len(rho), _TOTAL_FIELDS * WIDTH)
        self._scratch = _new_scratch()
        # A pass over the tiles costs as much as several rows, so a row waits while it can neither
        # raise an alarm nor end a block. `_calm` counts the rows that still may.
        self._waiting: list[Floats] = []
        self._settled = self._calm = 0
        _start(self._tiles, self._totals, rho, threshold)

    @staticmethod
    def bytes_needed(n_pairs: int) -> int:
        """The memory that so many pairs take."""
        return n_pairs * (4 * _TILE_FIELDS + 8 * _TOTAL_FIELDS + 16)

    def members(self, pair: int) -> tuple[int, int]:
        """Return the two series of a pair."""
        tile, lane = divmod(int(self._slots[pair]), WIDTH)
        strip, other = self._sources[tile].tolist()
        return strip * WIDTH + lane, other

    def scores(self, series: Floats, pair: int) -> Floats:
        """Return one pair's score at each row, NaN where a series is missing."""
        tile, lane = divmod(self._slots[pair], WIDTH)
        x, y = series[:, self.members(pair)].T
        cross, own = _fields(self._tiles)[tile, [_CROSS, _OWN], lane]
        return np.asarray(np.clip(cross * x * y - own * (x * x + y * y), -SCORE_LIMIT, SCORE_LIMIT))

    def observe(self, series: Floats, seen: int, n_jobs: int | None = 1) -> tuple[int, int, Floats]:
        """Bet on more rows, after `seen` earlier ones.

        Return the first row with an alarm and its pair, or `len(series)` and -1, and the evidence
        at each row that ends a block (1 is the bar). After an alarm the experts are spent.
        """
        if len(series) <= self._calm:
            self._waiting.append(series)
            self._calm -= len(series)
            return len(series), -1, np.zeros(len(series))
        late = sum(map(len, self._waiting))
        series = np.concatenate([*self._waiting, series]) if late else series
        row, slot, evidence = self._take(series, seen - late, True, n_jobs)
        return row - late, -1 if slot < 0 else int((self._slots == slot).argmax()), evidence[late:]

    def refer(self, series: Floats, seen: int, n_jobs: int | None = 1) -> None:
        """Take rows as a reference that later ones are compared with, without betting on them."""
        self._take(series, seen, False, n_jobs)
        _fields(self._tiles)[:, _LOG_WEALTH:_GAINS] = 0.0

    def arrays(self) -> dict[str, np.ndarray]:
        """The state, by the names that it is saved under."""
        if self._waiting:
            self._take(np.concatenate(self._waiting), self._settled, True, 1)
        return {"experts_tiles": self._tiles, "experts_totals": self._totals}

    def adopt(self, saved: Floats) -> None:
        """Take over the state of format versions 1 to 3: tiles of 32 pairs with 25 fields each."""
        by_pair = saved.reshape(-1, 25, 32).transpose(1, 0, 2).reshape(25, -1)[:, : self.n_pairs]
        gains, wealth, rest = np.split(by_pair, [6, 12])
        count, _, _, block_sum, squares, total, steps, guard, caution, *past = rest
        mean, nothing = (gains + _TINY) / (count + _TINY), np.zeros(self.n_pairs)
        by_bet = [*np.log(np.fmax(wealth, 1.0)), *[nothing] * len(BETS), *1 / mean, *np.log(mean)]
        tile, lane = divmod(self._slots, WIDTH)
        _fields(self._tiles)[tile, :_CROSS, lane] = np.transpose(
            [*by_bet, nothing, block_sum, nothing, count, guard * self.threshold]
        )
        _fields(self._totals)[tile, :, lane] = np.transpose(
            [count, total, squares, steps, caution, *past]
        )

    def _take(
        self, series: Floats, seen: int, armed: bool, n_jobs: int | None
    ) -> tuple[int, int, Floats]:
        state, evidence = (self._tiles, self._totals), np.zeros(len(series))
        given = (self._sources, _in_strips(series), seen, self.threshold, armed)
        shares = share_out(len(self._tiles), len(series) * self.n_pairs, n_jobs)
        if len(shares) == 1:
            alarm, room = _observe(*state, 0, evidence, self._scratch, *given)
        else:
            alarm, room = (len(series), 0.0, -1), np.inf
            for (first, end), done in run_tasks(_advance, (state, given), shares, n_jobs):
                (own_alarm, own_room), found, (self._tiles[first:end], self._totals[first:end]) = (
                    done
                )
                alarm, room = min(alarm, own_alarm), min(room, own_room)
                evidence = np.maximum(evidence, found)
        self._waiting, self._settled = [], seen + len(series)
        self._calm = int(min(room / _MOST_RISE, BLOCK - 1 - self._settled % BLOCK))
        return alarm[0], alarm[2], evidence


def _fields(tiles: Floats) -> Floats:
    """View as (tiles, fields, lanes). Kernels take flat tiles, whose offsets are constants."""
    return tiles.reshape(len(tiles), -1, WIDTH)


def _new_scratch() -> Floats:
    return aligned(BLOCK, _ROW_FIELDS * WIDTH, dtype=np.float32)


def _advance(shared: tuple[Any, ...], share: tuple[int, int]) -> tuple[Any, Floats, list[Floats]]:
    """Update some tiles. Return what `_observe` does, their evidence and their state."""
    state, (sources, strips, *rest) = shared
    parts = [np.require(whole[share[0] : share[1]], requirements="W") for whole in state]
    evidence = np.zeros(strips.shape[1] // WIDTH)
    outcome = _observe(*parts, share[0], evidence, _new_scratch(), sources, strips, *rest)
    return outcome, evidence, parts


@kernel()
def _in_strips(series: Floats) -> Floats:
    """Put the rows of each strip one after another, which is how a tile reads them."""
    strips = np.zeros((-(-series.shape[1] // WIDTH), len(series) * WIDTH), np.float32)
    for t in range(len(series)):
        for j in range(series.shape[1]):
            strips[j // WIDTH, t * WIDTH + j % WIDTH] = series[t, j]
    return strips


@inlined
def _get(tile: Floats, field: int) -> Any:
    return load(tile, field * WIDTH)


@inlined
def _put(tile: Floats, field: int, lanes: Any) -> None:
    store(tile, field * WIDTH, lanes)


@entry
def _start(tiles: Floats, totals: Floats, correlation: Floats, threshold: float) -> None:
    for number in range(len(tiles)):
        tile, total, rho = tiles[number], totals[number], load(correlation, (number, 0))
        for field in range(_TILE_FIELDS):
            _put(tile, field, splat(1.0 if _INVERSE_MEAN <= field < _LOG_MEAN else 0.0))
        for field in range(_TOTAL_FIELDS):
            _put(total, field, splat(0.0))
        square = rho * rho
        cross = splat(1.0) / (splat(1.0) - square)
        _put(tile, _CROSS, cross)
        _put(tile, _OWN, cross * rho * 0.5)
        # Between near-collinear series, a brief mismatch of volatilities looks like a change.
        caution = larger(square * square * square * square + 1.0, 1.0)
        _put(total, _CAUTION, caution)
        _put(tile, _BAR, caution * threshold)


@inlined
def _score(tile: Floats, xs: Floats, ys: Floats, rows: Floats) -> None:
    """Fill `rows` with what a tile's experts share, for some rows of one block."""
    cross, own, earlier = _get(tile, _CROSS), _get(tile, _OWN), _get(tile, _EARLIER_COUNT)
    count, total, squares = _get(tile, _COUNT), _get(tile, _SUM), _get(tile, _SQUARES)
    for t in range(len(rows)):
        x, y = _get(xs, t), splat(ys[t * WIDTH])
        z = x * y * cross - (x * x + y * y) * own
        present = larger(z * 0.0 + 1.0, 0.0)
        z = smaller(larger(z, -SCORE_LIMIT), SCORE_LIMIT) * present
        count, total, squares = count + present, total + z, squares + z * z
        weight = present / larger(earlier + count, 1.0)
        _put(rows[t], _SCORE, z)
        _put(rows[t], _PRESENT, present)
        _put(rows[t], _WEIGHT, weight)
        _put(rows[t], _SHARE, count * weight)
    _put(tile, _COUNT, count)
    _put(tile, _SUM, total)
    _put(tile, _SQUARES, squares)
    # The series of cosh and sinh give exp(h z) and exp(-h z) to 7 digits, as |h z| <= 0.45.
    h = BETS[0]
    for t in range(len(rows)):
        z, present = _get(rows[t], _SCORE), _get(rows[t], _PRESENT)
        q = z * z
        cosh = ((q * (h**6 / 720) + h**4 / 24) * q + h**2 / 2) * q + present
        sinh = (((q * (h**7 / 5040) + h**5 / 120) * q + h**3 / 6) * q + h) * z
        _put(rows[t], _UP, cosh + sinh)
        _put(rows[t], _DOWN, cosh - sinh)


@inlined
def _bet(tile: Floats, k: int, rows: Floats, bar: Any) -> tuple[int, Any]:
    """Settle bet k and its opposite, until the bar. Return the row reached, and the larger ln W."""
    rising, falling = _get(tile, _LOG_WEALTH + k), _get(tile, _LOG_WEALTH + k + 1)
    ups, downs = _get(tile, _GAINS + k), _get(tile, _GAINS + k + 1)
    per_up, per_down = _get(tile, _INVERSE_MEAN + k), _get(tile, _INVERSE_MEAN + k + 1)
    log_up, log_down = _get(tile, _LOG_MEAN + k), _get(tile, _LOG_MEAN + k + 1)
    t = 0
    while t < len(rows):
        row = rows[t]
        z, present = _get(row, _SCORE), _get(row, _PRESENT)
        weight, share = _get(row, _WEIGHT), _get(row, _SHARE)
        up, down = _get(row, _UP), _get(row, _DOWN)
        for _ in range(k // 2):  # each bet is twice the one before
            up, down = up * up, down * down
        ups, downs = ups + up * per_up, downs + down * per_down
        rise = share - log_up * present - ups * weight + z * BETS[k]
        fall = share - log_down * present - downs * weight - z * BETS[k]
        rising, falling = larger(rising + rise, 0.0), larger(falling + fall, 0.0)
        if at_least(larger(rising, falling), bar):
            break
        t += 1
    _put(tile, _LOG_WEALTH + k, rising)
    _put(tile, _LOG_WEALTH + k + 1, falling)
    _put(tile, _GAINS + k, ups)
    _put(tile, _GAINS + k + 1, downs)
    return t, larger(rising, falling)


@inlined
def _draw_tangents(tile: Floats, earlier: Any, count: Any) -> None:
    """Choose each m for the next block, given the counts before and after the last one."""
    rough_earlier = _get(tile, _EARLIER_COUNT)  # single precision is enough for a forecast
    _put(tile, _EARLIER_COUNT, count)
    rough_count = _get(tile, _EARLIER_COUNT) + _TINY
    for k in range(len(BETS)):
        old, gains = _get(tile, _INVERSE_MEAN + k), earlier + _get(tile, _GAINS + k)
        # A / t has come to `ratio` times m. After a change it goes on rising, so m overshoots.
        ratio = (_get(tile, _GAINS + k) + rough_earlier + _TINY) / rough_count
        inverse = old / larger(ratio * 1.5 - 0.5, _TINY)
        _put(tile, _INVERSE_MEAN + k, smaller(larger(inverse, 1 / _MOST_GAIN), _MOST_GAIN))
        _put(tile, _GAINS + k, gains * _get(tile, _INVERSE_MEAN + k) / old - count)
        # ln m = 8 atanh(s), and |s| < 0.23 as |ln m| <= 1.8.
        root = sqrt(sqrt(_get(tile, _INVERSE_MEAN + k)))
        s = (root * -1.0 + 1.0) / (root + 1.0)
        q = s * s
        log_mean = ((((q * (8 / 9) + 8 / 7) * q + 8 / 5) * q + 8 / 3) * q + 8.0) * s
        _put(tile, _LOG_MEAN + k, log_mean)


@inlined
def _end_block(tile: Floats, total: Floats, blocks: int, threshold: float) -> None:
    """Add the block to the totals, and raise each bar by the pair's excess of long-run variance."""
    oldest = _PAST + blocks % (_GUARD_DELAY + 1)
    next_oldest = _PAST + (blocks + 1) % (_GUARD_DELAY + 1)
    steps, step = blocks - _GUARD_DELAY - 1, _get(total, next_oldest) - _get(total, oldest)
    _put(total, oldest, splat(0.0) + _get(tile, _SUM))  # the sum widens it
    earlier = _get(total, _ALL_COUNT)
    for part, whole in ((_COUNT, _ALL_COUNT), (_SUM, _ALL_SUM), (_SQUARES, _ALL_SQUARES)):
        _put(total, whole, _get(total, whole) + _get(tile, part))
        _put(tile, part, splat(0.0))
    _draw_tangents(tile, earlier, _get(total, _ALL_COUNT))
    if steps > 0:
        _put(total, _STEPS, _get(total, _STEPS) + step * step)
        scores = _get(total, _ALL_SUM)
        spread = _get(total, _ALL_SQUARES) - scores * scores / _get(total, _ALL_COUNT)
        ratios = _get(total, _STEPS) * (blocks / 2) / only_above(spread, 0.0)
        guard = larger((ratios + _GUARD_PRIOR) * (1 / (steps + _GUARD_PRIOR)), 1.0)
        _put(tile, _BAR, guard * _get(total, _CAUTION) * threshold)


@entry
def _observe(
    tiles: Floats,
    totals: Floats,
    first_tile: int,
    evidence: Floats,
    scratch: Floats,
    sources: Ints,
    strips: Floats,
    seen: int,
    threshold: float,
    armed: bool,
) -> tuple[tuple[int, float, int], float]:
    """Return the alarm, and the least room between any ln W and its bar after the last row.

    An alarm is its row, minus its evidence, and its slot, so that alarms sort by urgency.
    """
    n = len(evidence)
    alarm, excess = (n, 0.0, -1), splat(np.float32(-np.inf))
    for number in range(first_tile, first_tile + len(tiles)):
        tile, total = tiles[number - first_tile], totals[number - first_tile]
        other = sources[number, 1]
        xs, ys = strips[sources[number, 0]], strips[other // WIDTH]
        first, end, last = 0, BLOCK - seen % BLOCK, min(n, alarm[0] + 1)
        while first < last:
            rows = scratch[: min(end, last) - first]
            _score(tile, xs[first * WIDTH :], ys[first * WIDTH + other % WIDTH :], rows)
            bar, most = _get(tile, _BAR), splat(np.float32(0.0))
            stop = bar * (1.0 if armed else np.inf)
            small, middle = _bet(tile, 0, rows, stop), _bet(tile, 2, rows, stop)
            for t, log_wealth in (small, middle, _bet(tile, 4, rows, stop)):
                most = larger(most, log_wealth)
                if t < len(rows):
                    strongest = greatest(log_wealth / bar)
                    slot = number * WIDTH + lowest_bit(at_least(log_wealth / bar, strongest))
                    if (first + t, -strongest, slot) < alarm:
                        alarm = (first + t, -float(strongest), slot)
            if end <= last:
                evidence[end - 1] = max(evidence[end - 1], greatest(most / bar))
                _end_block(tile, total, (seen + end) // BLOCK, threshold)
            first, end = end, end + BLOCK
            if first >= last:
                excess = larger(excess, most - _get(tile, _BAR))
    return alarm, -greatest(excess)
