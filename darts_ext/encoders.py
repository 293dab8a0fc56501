"""Holiday features for `add_encoders`."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import holidays
import numpy as np
import pandas as pd
from darts import TimeSeries
from darts.utils.serialization import add_safe_globals
from pandas.tseries import offsets

_FARTHEST = 365
_PERIOD_ENDS = (
    *(offsets.MonthEnd, offsets.QuarterEnd, offsets.YearEnd),
    *(offsets.BMonthEnd, offsets.BQuarterEnd, offsets.BYearEnd),
)


@dataclass(frozen=True)
class HolidayFeatures:
    """A flag for special days, and the days to the nearest one: positive before it.

    This package's models take ``add_encoders={"holidays": {"future": ["US"]}}``, where an entry
    may also be a dict of the parameters below. Any Darts model takes
    ``add_encoders={"custom": {"future": [HolidayFeatures("US")]}}``, but numbers the columns;
    `series` gives them as named covariates.

    A step longer than a day is special if any day in it is. It runs from its timestamp to the
    next, except at month, quarter and year ends, where it runs up to its timestamp.

    Data from outside the years that the region's calendar spans is refused, and any other year
    without a special day is warned of.

    Parameters
    ----------
    region
        A country code of the `holidays` package, with an optional subdivision: ``"DE-BY"``.
    special_days
        More dates that count, such as ``"2024-11-29"``.
    tz
        The zone in which the days fall, for an index that is in UTC.

    Examples
    --------
    >>> HolidayFeatures("US")(pd.date_range("2024-07-03", periods=3)).tolist()
    [[0.0, 1.0], [1.0, 0.0], [0.0, -1.0]]
    """

    region: str
    special_days: Sequence[str] = ()
    tz: str | None = None

    def __post_init__(self) -> None:
        days = [self.special_days] if isinstance(self.special_days, str) else self.special_days
        # Plain text is what safe loading and JSON accept.
        object.__setattr__(self, "special_days", tuple(str(pd.Timestamp(d).date()) for d in days))
        _calendar(self.region)  # an unknown region fails here, not in `fit`

    @property
    def names(self) -> list[str]:
        """The names of the two columns."""
        return [f"holiday_{self.region}", f"days_to_holiday_{self.region}"]

    def __call__(self, index: pd.Index) -> np.ndarray:
        """Return both features for each time, as (time, 2)."""
        if not isinstance(index, pd.DatetimeIndex):
            raise ValueError(
                "Holiday features need dates, but the series has an integer index. Give it a "
                "DatetimeIndex, or remove them from `add_encoders`."
            )
        first, last = self._days_covered(index)
        years = index[0].year - 2, index[-1].year + 2
        special = np.union1d(
            _public_holidays(self.region, *years),
            _day_numbers(pd.DatetimeIndex([*self.special_days])),
        )
        self._check_years(index, special)
        special = np.concatenate([[-np.inf], special, [np.inf]])
        following = special.searchsorted(first)
        ahead, behind = (special[following] - last).clip(0), special[following - 1] - first
        nearest = np.where(ahead <= -behind, ahead, behind).clip(-_FARTHEST, _FARTHEST)
        return np.stack([nearest == 0, nearest], axis=1)

    def series(self, times: pd.DatetimeIndex) -> TimeSeries:
        """Compute the features as covariates.

        Parameters
        ----------
        times
            Evenly spaced times.

        Returns
        -------
        TimeSeries
            With the components in `names`.
        """
        return TimeSeries(times, self(times), components=self.names)

    def _check_years(self, index: pd.DatetimeIndex, special: np.ndarray) -> None:
        years = np.arange(index[0].year, index[-1].year + 1)
        listed = special.astype("datetime64[D]").astype("datetime64[Y]").astype(int) + 1970
        if not len(empty := np.setdiff1d(years, listed)):
            return
        calendar = _calendar(self.region)
        span = (
            f"{empty[0]}" if len(empty) == 1 else f"{len(empty)} years, {empty[0]} to {empty[-1]}"
        )
        message = (
            f"The calendar {self.region!r} has no holiday in {span}, so no day there is marked. It "
            f"spans {calendar.start_year} to {calendar.end_year}. Check the dates, list the "
            "holidays in `special_days`, or remove the encoder."
        )
        outside = years[-1] < calendar.start_year or years[0] > calendar.end_year
        if outside and len(empty) == len(years):
            raise ValueError(message)
        warnings.warn(message, stacklevel=3)

    def _days_covered(self, index: pd.DatetimeIndex) -> tuple[np.ndarray, np.ndarray]:
        """Return the first and the last day of each step."""
        step = index.freq
        if self.tz and isinstance(step, offsets.Tick | None):
            index = (index if index.tz else index.tz_localize("UTC")).tz_convert(self.tz)
        days = _day_numbers(index)
        if isinstance(step, _PERIOD_ENDS):
            return _day_numbers(index - step) + 1, days
        if step is None or isinstance(step, offsets.BusinessDay | offsets.BusinessHour):
            return days, days
        return days, np.maximum(days, _day_numbers(index + step) - 1)


def as_custom_encoders(add_encoders: Mapping[str, Any] | None) -> dict[str, Any]:
    """Rewrite the ``"holidays"`` entry of `add_encoders` as the ``"custom"`` one that Darts reads.

    Parameters
    ----------
    add_encoders
        A model's `add_encoders`. It is not changed.
    """
    settings = dict(add_encoders or {})
    wanted = settings.pop("holidays", {})
    if not isinstance(wanted, Mapping):
        raise ValueError(f"Write `add_encoders` as {{'holidays': {{'future': [{wanted!r}]}}}}.")
    for timing, entries in wanted.items():
        features = [
            HolidayFeatures(**{"tz": settings.get("tz"), **_as_parameters(entry)})
            for entry in ([entries] if isinstance(entries, str | Mapping) else entries)
        ]
        custom = settings.get("custom") or {}
        settings["custom"] = {**custom, timing: [*custom.get(timing, []), *features]}
    return settings


def _as_parameters(entry: str | Mapping[str, Any]) -> Mapping[str, Any]:
    return {"region": entry} if isinstance(entry, str) else entry


def _day_numbers(times: pd.DatetimeIndex) -> np.ndarray:
    return times.tz_localize(None).to_numpy().astype("datetime64[D]").astype(np.int64)


@lru_cache(maxsize=64)  # Darts encodes each series by itself, at every call
def _public_holidays(region: str, first_year: int, last_year: int) -> np.ndarray:
    dates = _calendar(region, range(first_year, last_year + 1))
    return _day_numbers(pd.DatetimeIndex(list(dates)))


def _calendar(region: str, years: range | None = None) -> holidays.HolidayBase:
    country, _, subdivision = region.partition("-")
    try:
        return holidays.country_holidays(country, subdiv=subdivision or None, years=years)
    except NotImplementedError as error:
        raise ValueError(
            f"There are no holidays for {region!r}: {error}. Use a code such as 'US' or 'DE-BY'; "
            "`holidays.list_supported_countries()` lists them."
        ) from None


add_safe_globals([HolidayFeatures])
