"""Hourly electricity load, simulated as a sum of known effects."""

from dataclasses import dataclass

import holidays
import numpy as np
import pandas as pd
from darts import TimeSeries
from scipy.signal import lfilter

_START = "2023-03-06"
_DAYS_AHEAD = 7
_COVARIATES = ["temperature", "humidity", "working_day", "holiday"]


@dataclass(frozen=True)
class SimulatedLoad:
    """Load in several regions, with what drives it. Each list has one entry per region.

    Attributes
    ----------
    load
        The target ``load``, in MW. Its static covariate ``size`` multiplies every effect.
    covariates
        ``temperature`` (°C), ``humidity`` (%), and the flags ``working_day`` and ``holiday``.
        They run a week past the load, to serve as future covariates.
    effects
        Components that add up to the load: ``daily_cycle``, one for each covariate, and ``noise``.
    """

    load: list[TimeSeries]
    covariates: list[TimeSeries]
    effects: list[TimeSeries]

    def true_effects(self, covariates: TimeSeries, region: int = 0) -> TimeSeries:
        """Evaluate the function behind the data on any covariate values.

        A covariate's effect depends only on its own value at that step and on the hour of day.

        Parameters
        ----------
        covariates
            Values of the four covariates, at any times.
        region
            The position of the region in `load`.

        Returns
        -------
        TimeSeries
            The components of `effects` other than ``noise``; their sum is the expected load.
        """
        missing = [name for name in _COVARIATES if name not in covariates.components]
        if missing or not covariates.has_datetime_index:
            raise ValueError(
                f"`covariates` needs a datetime index and the components {_COVARIATES}, but has "
                f"{list(covariates.components)}. Start from one of `.covariates`."
            )
        size = self.load[region].static_covariates["size"].item()
        return TimeSeries.from_dataframe(size * _effects(covariates.to_dataframe()))


def simulate_load(days: int = 500, regions: int = 3, random_state: int = 0) -> SimulatedLoad:
    """Simulate hourly load that depends on the weather and the calendar.

    Heating and cooling raise the load on either side of 16 °C, humid air raises it a little,
    working days raise it in office hours, and US public holidays lower it.

    Parameters
    ----------
    days
        The length of the load.
    regions
        How many series to make. They share the calendar, and differ in size and weather.
    random_state
        The seed.

    Returns
    -------
    SimulatedLoad
        The load, its covariates and its true effects.

    Examples
    --------
    >>> data = simulate_load(days=30, regions=2)
    >>> len(data.load), len(data.load[0])
    (2, 720)
    """
    if days < 1 or regions < 1:
        raise ValueError(f"`days` and `regions` must be at least 1, got {days} and {regions}.")
    times = pd.date_range(_START, periods=24 * (days + _DAYS_AHEAD), freq="h", name="time")
    calendar = _calendar(times)
    data = SimulatedLoad([], [], [])
    for rng in np.random.default_rng(random_state).spawn(regions):
        size = round(rng.uniform(0.6, 1.6), 2)
        covariates = _weather(times, rng).join(calendar)
        noise = 8 * _wander(len(times), 2, rng)
        effects = size * _effects(covariates).assign(noise=noise).iloc[: 24 * days]
        load = effects.sum(axis=1).to_frame("load")
        statics = pd.DataFrame({"size": [size]})
        data.load.append(TimeSeries.from_dataframe(load, static_covariates=statics))
        data.covariates.append(TimeSeries.from_dataframe(covariates))
        data.effects.append(TimeSeries.from_dataframe(effects))
    return data


def _effects(covariates: pd.DataFrame) -> pd.DataFrame:
    """Return the MW that each driver adds in a region of size 1."""
    hour = pd.DatetimeIndex(covariates.index).hour.to_numpy()

    def peak(at: float, hours: float) -> np.ndarray:
        return np.exp((np.cos(2 * np.pi * (hour - at) / 24) - 1) * (24 / (2 * np.pi * hours)) ** 2)

    temperature = covariates["temperature"]
    heating = 7 * np.logaddexp(0, 12 - temperature)
    cooling = 14 * np.logaddexp(0, temperature - 20)
    return pd.DataFrame(
        {
            "daily_cycle": 500 + 80 * peak(8, 2) + 140 * peak(19, 3),
            "temperature": heating + cooling,
            "humidity": 1.5 * (covariates["humidity"] - 60),
            "working_day": covariates["working_day"] * (30 + 100 * peak(13, 4)),
            "holiday": covariates["holiday"] * -70.0,
        }
    )


def _weather(times: pd.DatetimeIndex, rng: np.random.Generator) -> pd.DataFrame:
    year = np.cos(2 * np.pi * (times.day_of_year - 200) / 365.25)
    day = np.cos(2 * np.pi * (times.hour - 15) / 24)
    temperature = rng.uniform(13, 18) + 10 * year + 4 * day + 4 * _wander(len(times), 36, rng)
    humidity = np.clip(60 - 6 * day + 13 * _wander(len(times), 18, rng), 5, 100)
    return pd.DataFrame({"temperature": temperature, "humidity": humidity}, index=times)


def _calendar(times: pd.DatetimeIndex) -> pd.DataFrame:
    dates = holidays.country_holidays("US", years=times.year.unique().tolist())
    holiday = times.normalize().isin(pd.to_datetime(list(dates)))
    working_day = (times.day_of_week < 5) & ~holiday
    return pd.DataFrame({"working_day": working_day, "holiday": holiday}, index=times, dtype=float)


def _wander(length: int, memory: float, rng: np.random.Generator) -> np.ndarray:
    """Return noise of unit variance whose autocorrelation falls to 1/e after `memory` steps."""
    kept = np.exp(-1 / memory)
    return lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.standard_normal(length))
