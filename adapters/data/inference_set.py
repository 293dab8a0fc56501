"""The Darts dataset behind `predict` and `historical_forecasts`, and its way back to TimeSeries."""

import warnings
from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pandas as pd
from darts import TimeSeries
from darts.utils.data import TorchInferenceDataset
from darts.utils.data.torch_datasets.utils import TorchInferenceBatch, TorchInferenceSample
from darts.utils.utils import generate_index

from darts_ext.adapters.data.schema import values_of
from darts_ext.adapters.data.training_set import first_sample
from darts_ext.adapters.data.windows import Rows, Windows, time_at


class InferenceWindows(TorchInferenceDataset):
    """Windows to forecast from, a whole batch at once."""

    def __init__(self, windows: Windows) -> None:
        super().__init__()
        _report_blind_windows(windows)
        self.windows = windows
        self.schemas = [one.schema(copy=False) for one in windows.series]
        # The forecast times of every origin of a series are slices of one index.
        self._first = windows.spans[:, 0] + windows.shape.input
        shared_index = lru_cache(maxsize=None)(generate_index)
        self._times = [
            shared_index(
                start=time_at(one, first + windows.shape.shift),
                length=int(last - first) + windows.steps,
                freq=one.freq,
                name=one._time_index.name,
            )
            for one, first, last in zip(
                windows.series, self._first, windows.spans[:, 1], strict=True
            )
        ]

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, index: int) -> TorchInferenceSample:
        return first_sample(self.__getitems__([index]), TorchInferenceSample)

    def __getitems__(self, rows: Rows) -> TorchInferenceBatch:
        batch = self.windows.batch(rows)
        places = self._places(rows)
        batch.series_schema = [self.schemas[index] for index, _ in places]
        batch.pred_time = [self._times[index][step] for index, step in places]
        return batch

    def forecast_series(
        self, values: np.ndarray, parameter_names: Callable[..., list[str]] | None
    ) -> list[TimeSeries]:
        """Wrap `(windows, time, components, samples)` forecasts, each in its series' dtype.

        `parameter_names` is the likelihood's naming function where the values are its parameters.
        """
        forecasts, previous = [], -1
        for (index, step), own in zip(self._places(slice(None)), values, strict=True):
            series = self.windows.series[index]
            own, times = own.astype(series.dtype), self._times[index][step : step + len(own)]
            if index != previous:
                template, previous = series, index
                if parameter_names:
                    names = parameter_names(components=series.components)
                    template = TimeSeries(times, own, components=names, metadata=series.metadata)
            forecasts.append(_like(template, times, own))
        return forecasts

    def _places(self, rows: Rows) -> list[tuple[int, int]]:
        index = self.windows.series_index[rows]
        steps = self.windows.origin[rows] - self._first[index]
        return list(zip(index.tolist(), steps.tolist(), strict=True))


def _like(template: TimeSeries, times: pd.Index, values: np.ndarray) -> TimeSeries:
    """Return a series with other times and values; the constructor costs more than the network."""
    series = object.__new__(type(template))  # `copy.copy` would run it too.
    vars(series).update(vars(template), _start_time=None, _end_time=None)  # Both are caches.
    series._time_index, series._values, series._attrs = times, values, dict(template._attrs)
    return series


def _report_blind_windows(windows: Windows) -> None:
    """Warn of input windows without a target value; refuse one with none before it either."""
    rows, columns = windows.blind().nonzero()
    if not len(rows):
        return

    def describe(row: int, column: int) -> str:
        index, origin = windows.series_index[row], windows.origin[row]
        one = windows.series[index]
        return (
            f"`series` (series {index}): column {one.components[column]!r} has no values from "
            f"{time_at(one, max(origin - windows.shape.input, 0))} to {time_at(one, origin - 1)}"
        )

    # Origins are in order, so a series' first blind window has the least history.
    pairs = np.stack([windows.series_index[rows], columns], axis=1)
    for at in np.unique(pairs, axis=0, return_index=True)[1]:
        history = values_of(windows.series[pairs[at, 0]])[: windows.origin[rows[at]], columns[at]]
        if np.isnan(history).all():
            raise ValueError(
                f"{describe(rows[at], columns[at])} or earlier, so there is nothing to forecast "
                "from. Start later, or fill the gap."
            )
    warnings.warn(
        f"{describe(rows[0], columns[0])}, a whole input window. Such forecasts "
        f"({len(np.unique(rows))} here) start from the last known level. "
        "Fill the gap, or use a longer `input_chunk_length`.",
        stacklevel=2,
    )
