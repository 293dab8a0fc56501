"""The season that a series' frequency implies."""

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
    if isinstance(freq, offsets.Tick):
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
