"""Reading a task of the suite, and scoring forecasts of its windows."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from darts import TimeSeries

QUANTILES = [0.1, 0.5, 0.9]


@dataclass(frozen=True)
class Task:
    """Series that each end with their last window. The windows are `step` apart."""

    series: list[TimeSeries]
    future: list[TimeSeries] | None
    input: int
    horizon: int
    season: int
    windows: int
    step: int

    @classmethod
    def read(cls, folder: Path, name: str) -> Self:
        """Read a task from `tasks.json` and its long table."""
        entry = json.loads((folder / "tasks.json").read_text())[name]
        series, future = [], []
        for _, rows in pd.read_parquet(folder / f"{name}.parquet").groupby("id"):
            times = pd.DatetimeIndex(rows["time"], freq=entry["freq"])
            static = rows[entry["static"]].iloc[:1].reset_index(drop=True)
            targets, known = entry["targets"], entry["future"]
            own = TimeSeries(times, rows[targets].to_numpy(float), components=targets)
            series.append(own.with_static_covariates(static) if entry["static"] else own)
            if known:
                future.append(TimeSeries(times, rows[known].to_numpy(float), components=known))
        sizes = (entry[key] for key in ("input", "horizon", "season", "windows", "step"))
        return cls(series, future or None, *sizes)

    @property
    def backs(self) -> list[int]:
        """How far before the end each window starts, earliest first."""
        return [self.horizon + self.step * n for n in reversed(range(self.windows))]

    def earlier(self) -> Self:
        """Return the task on what precedes the first window, for choosing between designs."""
        _, series, future = self.before(self.backs[0])
        # Some training data has to remain.
        room = (max(map(len, series)) // 2 - self.horizon) // self.step + 1
        return replace(self, series=series, future=future, windows=min(self.windows, max(room, 1)))

    def before(self, back: int) -> tuple[list[int], list[TimeSeries], Any]:
        """Return the series with a value `back` steps before their end: which, and their data."""
        kept = [
            index
            for index, one in enumerate(self.series)
            if np.isfinite(one.values(copy=False)[:-back]).any(axis=0).all()
        ]
        future = self.future and [self.future[index] for index in kept]
        return kept, [self.series[index][:-back] for index in kept], future

    def blank(self) -> np.ndarray:
        """Return room for the forecasts: `(windows, series, steps, components, quantiles)`."""
        shape = self.windows, len(self.series), self.horizon, self.series[0].width
        return np.full((*shape, len(QUANTILES)), np.nan)

    def truth(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the windows' values, and the mean seasonal change before each: MASE's scale."""
        actual = self.blank()[..., 0]
        scale = np.full_like(actual[:, :, :1], np.nan)
        for index, one in enumerate(self.series):
            values = one.values(copy=False)
            change = np.ma.masked_invalid(abs(values[self.season :] - values[: -self.season]))
            for window, back in enumerate(self.backs):
                if len(values) > back + self.season:
                    actual[window, index] = values[-back:][: self.horizon]
                    scale[window, index] = change[:-back].mean(axis=0).filled(0)
        return actual, np.where(scale > 0, scale, np.nan)

    def score(self, forecasts: np.ndarray) -> dict[str, float]:
        """Return MASE, the scaled quantile loss, coverage, and the share of negative quantiles."""
        actual, scale = self.truth()
        counted = np.isfinite(actual / scale)
        errors = ((actual[..., None] - forecasts) / scale[..., None])[counted]
        never_negative = not any((one.values(copy=False) < 0).any() for one in self.series)
        return {
            "MASE": float(abs(errors[:, 1]).mean()),
            "SQL": float(2 * (errors * (np.array(QUANTILES) - (errors < 0))).mean()),
            "coverage": float(((errors[:, 0] >= 0) & (errors[:, 2] <= 0)).mean()),
            "negative": float((forecasts[counted][:, 0] < 0).mean() * never_negative),
        }
