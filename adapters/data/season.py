"""The season that a series' frequency implies, and the error of repeating the last one."""

from functools import cache

import numpy as np
import pandas as pd
from pandas.tseries import offsets

_STEPS_PER_SEASON = (
    (offsets.BusinessHour, 8),
    (offsets.BusinessDay, 5),
    (offsets.Day, 7),
    (offsets.Week, 52),
    ((offsets.SemiMonthBegin, offsets.SemiMonthEnd), 24),
    ((offsets.MonthBegin, offsets.MonthEnd, offsets.BMonthBegin, offsets.BMonthEnd), 12),
    ((offsets.QuarterBegin, offsets.QuarterEnd, offsets.BQuarterBegin, offsets.BQuarterEnd), 4),
)
_DAY = pd.Timedelta(days=1)


def season_length(freq: offsets.BaseOffset | int) -> int:
    """Return the number of steps in the shortest calendar cycle of a frequency.

    That is a day for steps shorter than a day, a week for daily data and a year for slower data.
    An integer index, or a step that divides no cycle, has no season and gives 1.

    Parameters
    ----------
    freq
        A `TimeSeries.freq`.

    Examples
    --------
    >>> season_length(pd.tseries.frequencies.to_offset("15min"))
    96
    """
    if isinstance(freq, int):
        return 1
    if isinstance(freq, offsets.Tick) and not isinstance(freq, offsets.Day):  # a Tick in pandas 2
        step = pd.Timedelta(freq)
        if step < _DAY:
            return 1 if _DAY % step else _DAY // step
        return 1 if step % _DAY else season_length(offsets.Day(step // _DAY))
    if isinstance(freq, offsets.Day) and freq.n % 7 == 0:
        return season_length(offsets.Week(freq.n // 7))
    for kinds, steps in _STEPS_PER_SEASON:
        if isinstance(freq, kinds):
            return 1 if steps % freq.n else steps // freq.n
    return 1


@cache
def step_seconds(step: offsets.BaseOffset) -> float:
    """Return the average length of a frequency's step, weekends and nights included."""
    if isinstance(step, offsets.Tick):
        return step.nanos / 1e9
    start = pd.Timestamp("2000-01-03").as_unit("us") + step
    return (start + 120 * step - start) / pd.Timedelta(seconds=120)


def step_numbers(ends: list[pd.Timestamp | int], freq: offsets.BaseOffset | int) -> np.ndarray:
    """Return the steps from a fixed day to some times, which puts series on one timeline."""
    if isinstance(freq, int):
        return np.array(ends) // freq
    if isinstance(freq, offsets.Tick):  # A float has too few digits for short steps.
        return np.array([pd.Timestamp(end).value // freq.nanos for end in ends])
    seconds = np.array([pd.Timestamp(end).timestamp() for end in ends])
    return np.round(seconds / step_seconds(freq)).astype(np.int64)


def naive_error(values: np.ndarray, lag: int) -> np.ndarray:
    """Return the mean absolute change over `lag` steps, per component: the scale of MASE.

    Parameters
    ----------
    values
        `(time, components)`, with NaN in gaps. A component without any known change gives 0.
    lag
        The season's length, or 1.
    """
    return _mean_size(np.subtract(values[lag:], values[:-lag], dtype=np.float64))


def typical_error(values: np.ndarray, season: int) -> np.ndarray:
    """Return the size of a series' errors: as `naive_error`, but 0 only for a constant."""
    lag = season if len(values) >= 2 * season else 1
    # An exactly periodic series has no such error, and falls back on a share of its spread.
    return np.maximum(naive_error(values, lag), 0.02 * _mean_size(_from_first(values)))


def standard_deviation(values: np.ndarray) -> np.ndarray:
    """Return that of each component's known values; exactly 0 for a constant, or for no values."""
    values = _from_first(values)
    mean = np.nansum(values, axis=0) / _known(values)
    return np.sqrt(_mean_size(np.square(values - mean)))


def _from_first(values: np.ndarray) -> np.ndarray:
    return values - values[np.argmax(~np.isnan(values), axis=0), np.arange(values.shape[1])]


def _known(values: np.ndarray) -> np.ndarray:
    return np.maximum((~np.isnan(values)).sum(axis=0), 1)


def _mean_size(values: np.ndarray) -> np.ndarray:
    return np.nansum(np.abs(values), axis=0) / _known(values)
