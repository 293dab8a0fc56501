"""The calendar as future covariates: where each step lies in the day, the week and the year."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from darts import TimeSeries
from darts.utils.data import TorchInferenceDataset
from darts.utils.data.torch_datasets.utils import TorchInferenceSample, _as_inference_sample
from darts.utils.utils import generate_index

from darts_ext.adapters.data.schema import Many, Schema, values_of
from darts_ext.adapters.data.season import step_seconds

_DAY = 86_400
CYCLES = {"time of day": _DAY, "day of week": 7 * _DAY, "time of year": 365.2425 * _DAY}
MIN_TURNS = 2  # In fewer, a cycle is only a date, by which a network learns its data by heart.


def cycles_of(series: Many) -> list[str]:
    """Return the cycles that a step divides, and that the longest series goes through often."""
    if not series[0].has_datetime_index:
        return []
    step, steps = step_seconds(series[0].freq), max(map(len, series))
    return [name for name, length in CYCLES.items() if 3 < length / step <= steps / MIN_TURNS]


@dataclass(frozen=True)
class Calendar:
    """A sine and a cosine for each of some `CYCLES`, as a custom encoder."""

    cycles: Sequence[str]

    @property
    def names(self) -> list[str]:
        """The names of the columns."""
        return [f"{cycle} ({wave})" for cycle in self.cycles for wave in ("sin", "cos")]

    def __call__(self, index: pd.Index) -> np.ndarray:
        """Return `(time, columns)`."""
        if not isinstance(index, pd.DatetimeIndex):
            raise ValueError(
                "The model reads the calendar, but the series has an integer index. Give it a "
                "DatetimeIndex, or fit a model with `calendar=False`."
            )
        seconds = index.values.astype("datetime64[s]").astype(np.int64)[:, None]
        turns = seconds / np.array([CYCLES[cycle] for cycle in self.cycles], float)
        angles = (2 * np.pi * (turns - np.floor(turns))).astype(np.float32)
        return np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(len(index), -1)

    def joined(self, times: pd.Index, covariates: TimeSeries | None, first: int = 0) -> TimeSeries:
        """Return the calendar at `times`, after the covariates' columns from position `first`."""
        if covariates is None:
            return TimeSeries(times, self(times), components=self.names, copy=False)
        own = ~covariates.components.isin(self.names)
        values = np.hstack([values_of(covariates)[first : first + len(times), own], self(times)])
        names = [*covariates.components[own], *self.names]
        return TimeSeries(times, values, components=names, copy=False)

    def added(
        self, series: Many, covariates: Many | None, ahead: int, reach: int | None
    ) -> list[TimeSeries]:
        """Return future covariates with the calendar, for forecasts `ahead` steps past the ends.

        The covariates' own columns may stop at their `reach`.
        """
        if covariates is None:
            spans = (
                generate_index(s.start_time(), length=len(s) + ahead, freq=s.freq) for s in series
            )
            return [self.joined(times, None) for times in spans]
        covariates = padded(covariates, 0 if reach is None else ahead - reach)
        return [self.joined(one._time_index, one) for one in covariates]


def padded(covariates: Many, steps: int) -> Many:
    """Return covariates with NaN for so many more steps."""
    if steps <= 0:
        return covariates
    return [
        one.append_values(np.full((steps, *one.shape[1:]), np.nan, one.dtype)) for one in covariates
    ]


class _DatedSamples(TorchInferenceDataset):
    """A user's own inference dataset, with the calendar after its future covariates."""

    def __init__(self, dataset: TorchInferenceDataset, calendar: Calendar, shift: int, steps: int):
        self.dataset, self.calendar, self.shift, self.steps = dataset, calendar, shift, steps

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> TorchInferenceSample:
        sample = _as_inference_sample(self.dataset[index])
        length, freq = len(sample.past_target), sample.series_schema["time_freq"]
        start = sample.pred_time - (length + self.shift) * freq
        dates = self.calendar(
            pd.date_range(start, periods=length + self.shift + self.steps, freq=freq)
        )
        parts = {
            "historic_future_covariates": dates[:length],
            "future_covariates": dates[-self.steps :],
        }
        for name, values in parts.items():
            own = getattr(sample, name)
            parts[name] = values if own is None else np.hstack([own, values[: len(own)]])
        return replace(sample, **parts)


def with_calendar(
    dataset: TorchInferenceDataset, schema: Schema, shift: int, steps: int
) -> TorchInferenceDataset:
    """Give a user's own dataset, for forecasts of so many steps, the calendar that it lacks."""
    given = _as_inference_sample(dataset[0]).future_covariates
    if not schema.calendar or (given is not None and given.shape[1] == len(schema.future)):
        return dataset
    return _DatedSamples(dataset, Calendar(schema.calendar), shift, steps)
