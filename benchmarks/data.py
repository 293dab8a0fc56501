"""The public data sets, read as a user would read them, with their evaluation protocols."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from darts import TimeSeries


@dataclass(frozen=True)
class Task:
    """A data set in its own units, with chunk lengths and a split in time.

    Training targets lie before position `train_end`, validation targets before `val_end`, and test
    targets after that. An input window may reach back into the part before.
    """

    series: list[TimeSeries]
    input_length: int
    horizon: int
    season: int
    train_end: int
    val_end: int
    future: list[TimeSeries] | None = None

    @property
    def covariates(self) -> dict[str, Any]:
        """The covariate arguments of `fit`, `predict` and `historical_forecasts`."""
        return {"future_covariates": self.future}

    def fit_arguments(self) -> dict[str, Any]:
        """Return the arguments of `fit`: the training and the validation data."""
        start = self.train_end - self.input_length
        return {
            "series": [one[: self.train_end] for one in self.series],
            "val_series": [one[start : self.val_end] for one in self.series],
            **self.covariates,
            **{f"val_{name}": value for name, value in self.covariates.items()},
        }


def load(name: str, folder: str | Path) -> Task:
    """Read one of `TASKS` from the folder that holds the downloaded files."""
    return TASKS[name](Path(folder))


def _single(
    target: pd.DataFrame,
    lengths: tuple[int, int, int],
    future: pd.DataFrame | None = None,
    ends: tuple[int, int] | None = None,
) -> Task:
    def convert(frame: pd.DataFrame | None) -> Any:
        return None if frame is None else [TimeSeries.from_dataframe(frame.astype(float))]

    ends = ends or (int(0.7 * len(target)), len(target) - int(0.2 * len(target)))
    return Task(convert(target), *lengths, *ends, future=convert(future))


def _calendar(index: pd.DatetimeIndex) -> pd.DataFrame:
    day = 2 * np.pi * (index.hour + index.minute / 60) / 24
    week = 2 * np.pi * index.dayofweek / 7
    columns = {"hour_sin": np.sin(day), "hour_cos": np.cos(day)}
    columns |= {"weekday_sin": np.sin(week), "weekday_cos": np.cos(week)}
    return pd.DataFrame(columns, index=index)


def _read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, index_col=0, parse_dates=True).rename(columns=str.strip)


def _ett(name: str, horizon: int, folder: Path) -> Task:
    return _single(_read(folder / f"{name}.csv")[:14400], (512, horizon, 24), ends=(8640, 11520))


def _epf(market: str, folder: Path) -> Task:
    frame = _read(folder / f"epf_{market}.csv")
    future = frame.drop(columns="OT").join(_calendar(frame.index))
    return _single(frame[["OT"]].rename(columns={"OT": "price"}), (168, 24, 24), future)


def _bike(folder: Path) -> Task:
    frame = _read(folder / "bike_hourly.csv")
    weather = frame[["holiday", "workingday", "temp", "atemp", "hum", "windspeed"]]
    sky = pd.get_dummies(frame["weather"], drop_first=True)
    return _single(frame[["users"]], (168, 24, 24), weather.join([sky, _calendar(frame.index)]))


def _steel(folder: Path) -> Task:
    frame = pd.read_csv(folder / "steel_industry.csv")
    # Rows are in time order, but each day's closing 00:00 row carries the day before's date.
    frame.index = pd.date_range("2018-01-01 00:15", periods=len(frame), freq="15min")
    return _single(frame[["Usage_kWh"]], (672, 96, 96), _calendar(frame.index))


def _air_passengers(folder: Path) -> Task:
    return _single(_read(folder / "AirPassengers.csv"), (24, 12, 12), ends=(108, 120))


def _machine_temperature(folder: Path) -> Task:
    frame = _read(folder / "nab_machine_temperature.csv")
    return _single(frame[~frame.index.duplicated()].asfreq("5min"), (288, 12, 288))


TASKS: dict[str, Callable[[Path], Task]] = {
    **{
        f"{name}-{horizon}": partial(_ett, name, horizon)
        for name in ("ETTh1", "ETTh2")
        for horizon in (96, 192, 336, 720)
    },
    **{market: partial(_epf, market) for market in ("NP", "PJM", "DE")},
    "bike": _bike,
    "steel": _steel,
    "air_passengers": _air_passengers,
    "machine_temperature": _machine_temperature,
}
