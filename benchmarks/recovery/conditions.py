"""What real tables do to independent Gaussian rows. Each takes `draw(n)`, n and a generator."""

import numpy as np
import pandas as pd
from scipy import signal


def _named(rows, **others):
    return pd.DataFrame(rows).add_prefix("x").assign(**others)


def _with_memory(rows, memory):
    return np.column_stack(
        [signal.lfilter([1], [1, -m], x) for m, x in zip(memory, rows.T, strict=True)]
    )


def _as_ratings(rows, rng):
    shifted = rows - rng.uniform(-0.8, 0.6, rows.shape[1])
    return np.digitize(shifted, [-0.3, 0.4, 1.0, 1.6]).astype(float)


def _as_counts(log_amounts, rng, mean_count=400):
    n, p = log_amounts.shape
    amounts = np.exp(log_amounts + rng.normal(size=p))
    depth = mean_count * p * rng.lognormal(0, 0.7, n) / amounts.sum(axis=1)
    return rng.poisson(amounts * depth[:, None]).astype(float)


def clean(draw, n, rng):
    """Independent Gaussian rows"""
    return draw(n)


def sorted_rows(draw, n, rng):
    """Sorted by their total"""
    return np.array(sorted(draw(n), key=sum))


def serial(draw, n, rng):
    """Columns with a memory of 0.5 to 0.9"""
    rows = draw(n + 100)
    return _with_memory(rows, rng.uniform(0.5, 0.9, rows.shape[1]))[100:]


def smoothed(draw, n, rng):
    """A moving average of four rows"""
    rows = draw(n + 3)
    return rows[3:] + 0.9 * rows[2:-1] + 0.6 * rows[1:-2] + 0.3 * rows[:-3]


def prices(draw, n, rng):
    """Prices, from returns of 1%"""
    return 100 * np.cumprod(np.exp(draw(n) / 100), axis=0)


def subjects(draw, n, rng):
    """Subjects of 20 rows, named in a column"""
    rows = draw(n)
    rows += rng.normal(size=(n // 20, rows.shape[1])).repeat(20, axis=0)
    return _named(rows, who=[f"s{row // 20}" for row in range(n)])


def batches(draw, n, rng):
    """Four named batches in mixed order"""
    rows, batch = draw(n), rng.integers(4, size=n)
    return _named(rows + rng.normal(size=(4, rows.shape[1]))[batch], run=[f"b{k}" for k in batch])


def hidden(draw, n, rng):
    """Two hidden causes"""
    rows = draw(n)
    for loadings in (rng.uniform(0.5, 1.2, rows.shape[1]), rng.normal(0, 0.7, rows.shape[1])):
        rows += np.outer(rng.normal(size=n), loadings)
    return rows


def heavy(draw, n, rng):
    """Multivariate t, 3 degrees of freedom"""
    return draw(n) * np.sqrt(3 / rng.chisquare(3, n))[:, None]


def bad_rows(draw, n, rng):
    """3% of rows read high in every column"""
    rows = draw(n)
    return np.where(rng.random((n, 1)) < 0.03, rng.normal(5, 2, rows.shape), rows)


def ratings(draw, n, rng):
    """Skewed ratings with five levels"""
    return _as_ratings(draw(n), rng)


def mixed(draw, n, rng):
    """Binary, cut-off and continuous columns"""
    rows = draw(n)
    above = rows > rng.uniform(-0.7, 0.7, rows.shape[1])
    return np.choose(rng.permutation(rows.shape[1]) % 3, [above, above * np.exp(rows), rows])


def counts(draw, n, rng):
    """Counts with a varying depth"""
    return _as_counts(draw(n), rng)


def volatile_market(draw, n, rng):
    """Prices with a market and spells of volatility, on weekdays"""
    rows = draw(n)
    market = np.outer(rng.standard_t(5, n), rng.uniform(0.4, 1.3, rows.shape[1]))
    volatility = np.exp(_with_memory(rng.normal(0, 0.12, (n, 1)), [0.97]))
    levels = rng.uniform(10, 200, rows.shape[1]) * np.exp(
        (0.012 * volatility * (rows + market)).cumsum(axis=0)
    )
    return _named(levels.round(3), date=pd.bdate_range("2015-01-01", periods=n))


def diary(draw, n, rng):
    """A diary of ratings: 30 days a subject, with memory and skipped days"""
    rows = draw(n)
    people, p = n // 30, rows.shape[1]
    memory = rng.uniform(0.2, 0.5, p)
    rows = np.vstack([_with_memory(own, memory) for own in np.split(rows, people)])
    rows += rng.normal(0, 0.6, (people, p)).repeat(30, axis=0)
    who, day = np.divmod(np.arange(n), 30)
    table = _named(_as_ratings(rows / 1.2, rng), participant=[f"p{k}" for k in who], day=day)
    return table[rng.random(n) > 0.08]


def counts_in_batches(draw, n, rng):
    """Counts with a varying depth, in five batches"""
    rows, batch = draw(n), np.sort(rng.integers(5, size=n))
    rows += rng.normal(0, 0.8, (5, rows.shape[1]))[batch]
    return _named(_as_counts(rows, rng, 150), plate=[f"plate {k}" for k in batch])


def filtered(draw, n, rng):
    """A recording filtered to a band, with drift"""
    rows = signal.sosfiltfilt(
        signal.butter(3, [0.04, 0.5], "bandpass", output="sos"), draw(n + 200), axis=0
    )[100:-100]
    return (rows + np.outer(np.linspace(-1, 1, n), rng.normal(size=rows.shape[1]))).round(4)


def coded_survey(draw, n, rng):
    """Ratings from three sites, with 99 for no answer and a tenth of the rows twice"""
    rows, site = draw(n), rng.integers(3, size=n)
    rows = _as_ratings(rows + rng.normal(0, 0.4, (3, rows.shape[1]))[site], rng)
    rows[rng.random(rows.shape) < 0.04] = 99
    table = _named(rows, site=[f"site {k}" for k in site])
    return pd.concat([table, table.iloc[: n // 10]], ignore_index=True)


def assay(draw, n, rng):
    """Skewed concentrations on unnamed plates of 12, with gaps and failed samples"""
    rows = draw(n)
    rows += rng.normal(0, 0.8, (n // 12, rows.shape[1])).repeat(12, axis=0)
    rows[rng.random(n) < 0.02] -= 7
    return np.where(rng.random(rows.shape) < 0.03, np.nan, np.exp(0.6 * rows))


def clinic(draw, n, rng):
    """Lab values under a detection limit, at 2 to 8 irregular visits of numbered patients"""
    rows = draw(n)
    patient = np.arange(n).repeat(rng.integers(2, 9, n))[:n]
    rows += rng.normal(0, 0.9, rows.shape)[patient]
    limits = np.quantile(rows, 0.15, axis=0) - 9 * (rng.random(rows.shape[1]) < 0.6)
    values = (20 * np.exp(0.4 * np.maximum(rows, limits))).round(1)
    days = pd.Series(rng.integers(20, 200, n)).groupby(patient).cumsum()
    visit = pd.Timestamp("2019-01-01") + pd.to_timedelta(days, unit="D")
    return _named(values, patient_id=1000 + patient, visit_date=visit)


def sensors(draw, n, rng):
    """Hourly sensors with memory, a daily cycle, an outage and -999 for a lost reading"""
    rows = draw(n)
    p, hour = rows.shape[1], np.arange(n)
    rows = _with_memory(rows, rng.uniform(0.6, 0.95, p))
    rows += rng.uniform(0, 3, p) * np.sin(2 * np.pi * hour[:, None] / 24 + rng.normal(0, 0.7, p))
    rows[rng.random(rows.shape) < 0.01] = -999
    table = _named(rows.round(2), timestamp=pd.date_range("2022-03-01", periods=n, freq="h"))
    return table.drop(range(n // 2, n // 2 + 17))


def abundances(draw, n, rng):
    """Percentages made from sparse counts, in three cohorts"""
    rows, cohort = draw(n), rng.choice(3, n, p=[0.6, 0.3, 0.1])
    reads = _as_counts(rows + rng.normal(0, 0.6, (3, rows.shape[1]))[cohort], rng, 40)
    percent = 100 * reads / reads.sum(axis=1, keepdims=True)
    return _named(percent.round(4), cohort=np.array(["north", "south", "west"])[cohort])


def classrooms(draw, n, rng):
    """Pass marks and ratings of pupils in classes of 25, in mixed order, with blanks"""
    rows, room = draw(n), rng.permutation(n) // 25
    rows += rng.normal(0, 0.5, rows.shape)[room]
    passed = rows > rng.uniform(-0.9, 0.3, rows.shape[1])
    marks = np.where(np.arange(rows.shape[1]) % 2, passed, _as_ratings(rows, rng))
    marks[rng.random(rows.shape) < 0.05] = np.nan
    return _named(marks, classroom=[f"room {k}" for k in room])


def firms(draw, n, rng):
    """Accounts of firms that grow with heavy tails for 20 years, newest year first"""
    growth = 0.03 + 0.06 * draw(n) * np.sqrt(5 / rng.chisquare(5, n))[:, None]
    growth = growth.reshape(20, n // 20, -1)
    size = rng.normal(5, 1, (n // 20, 1)) + rng.normal(0, 0.5, growth.shape[1:])
    year, firm = np.divmod(np.arange(n), n // 20)
    accounts = np.exp(size + growth.cumsum(axis=0)).reshape(n, -1).round(2)
    return _named(accounts, firm=[f"firm {k}" for k in firm], year=2000 + year).iloc[::-1]


def proteins(draw, n, rng):
    """Intensities with a varying load and drift, in named runs, the faint ones often missing"""
    rows = draw(n)
    p, run = rows.shape[1], np.arange(n) // 50
    rows += rng.normal(0, 0.5, rows.shape)[run] + rng.normal(0, 0.8, (n, 1))
    rows += np.outer(np.linspace(-1, 1, n), rng.normal(0, 0.4, p))
    lost = rng.random(rows.shape) < np.where(rows < -1.5, 0.25, 0.01)
    intensities = np.where(lost, np.nan, 2 ** (rows + rng.normal(20, 2, p)))
    return _named(intensities.round(), ms_run=[f"run {k}" for k in run])


def _mild_memory(draw, n, rng):
    rows = draw(n)
    return _with_memory(rows, rng.uniform(0.2, 0.7, rows.shape[1]))


def odd_cycle(draw, n, rng):
    """A series with a cycle of 9 to 45 rows"""
    rows = _mild_memory(draw, n, rng)
    p, turns = rows.shape[1], np.arange(n)[:, None] / rng.uniform(9, 45)
    return rows + rng.uniform(0, 3, p) * np.sin(2 * np.pi * turns + rng.normal(0, 0.7, p))


def growth(draw, n, rng):
    """A series along S-shaped curves"""
    rows = _mild_memory(draw, n, rng)
    p, time = rows.shape[1], np.linspace(0, 1, n)[:, None]
    return rows + rng.normal(0, 8, p) / (1 + np.exp(-12 * (time - rng.uniform(0.3, 0.7, p))))


def jump(draw, n, rng):
    """A series whose levels jump once"""
    rows = _mild_memory(draw, n, rng)
    return rows + np.outer(np.arange(n) > 0.6 * n, rng.normal(0, 3, rows.shape[1]))


def logged_counts(draw, n, rng):
    """log(1 + counts per 10,000), from a mean count of 15"""
    reads = _as_counts(draw(n), rng, 15)
    return np.log1p(1e4 * reads / reads.sum(axis=1, keepdims=True))


def shuffled_subjects(draw, n, rng):
    """Subjects of 20 rows, unnamed and in random order"""
    return rng.permutation(subjects(draw, n, rng).drop(columns="who").to_numpy())


def shuffled_and_narrow(draw, n, rng):
    """Subjects of 20 rows, unnamed and in random order, with only 16 columns"""
    return shuffled_subjects(draw, n, rng)


def rare_flags(draw, n, rng):
    """Every other column a flag that is set in 1 to 5% of the rows"""
    rows = draw(n)
    p = rows.shape[1]
    return np.where(np.arange(p) % 2, rows > rng.uniform(1.6, 2.4, p), rows)


def mostly_missing(draw, n, rng):
    """Every fifth column missing in 90% of the rows"""
    rows = draw(n)
    lost = (rng.random(rows.shape) < 0.9) & (np.arange(rows.shape[1]) % 5 == 0)
    return np.where(lost, np.nan, rows)


DEVELOPED_ON = [
    clean, sorted_rows, serial, smoothed, prices, subjects, batches, hidden, heavy, bad_rows,
    ratings, mixed, counts,
]  # fmt: skip
COMBINED = [volatile_market, diary, counts_in_batches, filtered, coded_survey, assay]
COMBINED += [odd_cycle, growth, jump, logged_counts, shuffled_subjects]
HELD_OUT = [clinic, sensors, abundances, classrooms, firms, proteins]  # written after the tuning
LIMITS = [shuffled_and_narrow, rare_flags, mostly_missing]
# With fewer columns, no hidden cause is removed, and subjects cannot be told apart by their cells.
NEED_40_COLUMNS = (hidden, volatile_market, proteins, shuffled_subjects)
UNDER_40_COLUMNS = (shuffled_and_narrow,)
GROUPS = {
    "tables-single": DEVELOPED_ON,
    "tables-combined": COMBINED,
    "tables-held-out": HELD_OUT,
    "tables-limits": LIMITS,
}
