"""Darts datasets that hand a DataLoader a whole batch at once."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
import torch
from darts import TimeSeries
from darts.utils.data import TorchInferenceDataset, TorchTrainingDataset
from darts.utils.data.torch_datasets.utils import (
    TorchInferenceBatch,
    TorchInferenceSample,
    TorchTrainingBatch,
    TorchTrainingSample,
)
from darts.utils.data.utils import _process_sample_weight
from darts.utils.timeseries_generation import _build_forecast_series_from_schema
from darts.utils.utils import generate_index
from torch import Tensor

from darts_ext.adapters.schema import Many, values_of
from darts_ext.adapters.windows import Rows, Track, Windows, WindowShape, time_at

T = TypeVar("T")

VALIDATION_SHARE = 0.1
MIN_VALIDATION_STEPS = 100


def already_collated(batch: T) -> T:
    """Stand in for a DataLoader's `collate_fn`, since `__getitems__` returns a finished batch."""
    return batch


@dataclass(slots=True)
class ScaledBatch(TorchTrainingBatch):
    """A training batch that also says how large a typical error is, `(batch, 1, components)`."""

    error_scale: Tensor | None = None


def training_origins(
    series: Many, shape: WindowShape, stride: int, max_samples: int | None
) -> list[np.ndarray]:
    """Return each series' training origins, counted back from its end as Darts does."""
    if not isinstance(stride, int) or stride < 1:
        raise ValueError(f"`stride` must be a positive integer, not {stride!r}.")
    origins = []
    for index, one in enumerate(series):
        last = len(one) - shape.output - shape.shift
        if last < shape.input:
            raise ValueError(
                f"Series {index} is too short to train or validate on: it has {len(one)} steps, "
                f"and one input and output window take {shape.input + shape.shift + shape.output}. "
                "Leave it out, or shorten `input_chunk_length` or `output_chunk_length`."
            )
        origins.append(np.arange(last, shape.input - 1, -stride)[:max_samples][::-1])
    return origins


class TrainingWindows(TorchTrainingDataset):
    """Training samples. Windows without any known input or without any known target are left out.

    Parameters
    ----------
    windows
        The windows to draw from.
    sample_weight
        As in `fit`.
    season
        The lag of the seasonal naive forecast whose error scales each series.
    """

    def __init__(self, windows: Windows, sample_weight: Many | str | None, season: int) -> None:
        super().__init__()
        self.windows, self.season = windows, season
        self.rows = _usable_rows(windows)
        self.weights = None
        if (weights := _process_sample_weight(sample_weight, windows.series)) is not None:
            _check_weights(weights, windows.series)
            shape = windows.shape
            spans = windows.spans + np.array([shape.input, shape.output]) + shape.shift
            self.weights = Track("sample_weight", weights, windows.series, spans)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> TorchTrainingSample:
        return _first_sample(self.__getitems__([index]), TorchTrainingSample)

    def __getitems__(self, indices: Rows) -> ScaledBatch:
        rows = self.rows[indices]
        inputs = self.windows.batch(rows)
        return ScaledBatch(
            past_target=inputs.past_target,
            past_covariates=inputs.past_covariates,
            historic_future_covariates=inputs.historic_future_covariates,
            future_covariates=inputs.future_covariates,
            static_covariates=inputs.static_covariates,
            future_target=self.windows.truth(rows),
            sample_weight=self.weights and self.windows.ahead(self.weights, rows),
            error_scale=self.error_scales[self.windows.series_index[rows], None],
        )

    def subset(self, keep: Rows) -> Self:
        """Return a dataset of some of the samples, on the same memory."""
        part = copy.copy(self)
        part.rows = self.rows[keep]
        part.__dict__.pop("error_scales", None)
        return part

    def thinned(self, limit: int) -> Self:
        """Return at most `limit` samples, spread over the whole and over every phase of a cycle."""
        if len(self) <= limit:
            return self
        return self.subset(np.sort(np.random.default_rng(0).choice(len(self), limit, False)))

    def split_tail(self) -> tuple[Self, Self | None]:
        """Hold out the end of each series for validation, unless there is too little data."""
        shape, index = self.windows.shape, self.windows.series_index[self.rows]
        lengths = np.array([len(one) for one in self.windows.series])
        used = lengths - self.windows.spans[:, 0]
        tail = np.maximum(np.round(VALIDATION_SHARE * used).astype(int), shape.output)
        first_target = self.windows.origin[self.rows] + shape.shift
        before = first_target + shape.output <= (lengths - tail)[index]
        # A series with nothing before its tail stays whole in training.
        can_spare = np.bincount(index[before], minlength=len(lengths)) > 0
        held_out = (first_target >= (lengths - tail)[index]) & can_spare[index]
        kept = before | ~can_spare[index]
        enough = tail[can_spare].sum() >= MIN_VALIDATION_STEPS and kept.mean() >= 0.5
        if not (enough and held_out.any()):
            return self, None
        return self.subset(kept), self.subset(held_out)

    def spans(self) -> list[tuple[int, int, int]]:
        """Return `(series, start, last origin)` for each series that has samples here."""
        index, origin = self.windows.series_index[self.rows], self.windows.origin[self.rows]
        present, first, count = np.unique(index, return_index=True, return_counts=True)
        start = origin[first] - self.windows.shape.input
        return list(zip(present, start, origin[first + count - 1], strict=True))

    def steps(self, name: str) -> list[Tensor]:
        """Return, per series, the steps of `target`, `past` or `future` that these samples span."""
        track, shape = getattr(self.windows, name), self.windows.shape
        ahead = 0 if name == "past" else shape.shift + shape.output
        return [
            track.values[track.offsets[index] + start : track.offsets[index] + last + ahead]
            for index, start, last in (self.spans() if track else ())
        ]

    @cached_property
    def error_scales(self) -> Tensor:
        """The seasonal naive forecast's mean error, `(series, components)`; 0 for a constant."""
        scales = np.zeros((len(self.windows.series), len(self.windows.schema.target)))
        for (index, _, _), steps in zip(self.spans(), self.steps("target"), strict=True):
            scales[index] = naive_error(steps.numpy(), self.season)
        return torch.from_numpy(scales)


def naive_error(values: np.ndarray, season: int) -> np.ndarray:
    """Return the seasonal naive forecast's mean absolute error on `(time, components)` values."""
    lag = season if len(values) >= 2 * season else 1
    first = values[np.argmax(~np.isnan(values), axis=0), np.arange(values.shape[1])]
    # An exactly periodic series has no such error, and falls back on a share of its spread.
    return np.maximum(_mean_size(values[lag:] - values[:-lag]), 0.02 * _mean_size(values - first))


class InferenceWindows(TorchInferenceDataset):
    """The windows behind `predict` and `historical_forecasts`."""

    def __init__(self, windows: Windows) -> None:
        super().__init__()
        self.windows = windows
        self.schemas = [one.schema(copy=False) for one in windows.series]
        shape = windows.shape
        # The forecast times of every origin of a series are slices of one index.
        self._first = windows.spans[:, 0] + shape.input
        self._times = [
            generate_index(
                start=time_at(one, first + shape.shift),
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
        return _first_sample(self.__getitems__([index]), TorchInferenceSample)

    def __getitems__(self, rows: Rows) -> TorchInferenceBatch:
        batch = self.windows.batch(rows)
        places = self._places(rows)
        batch.series_schema = [self.schemas[index] for index, _ in places]
        batch.pred_time = [self._times[index][step] for index, step in places]
        return batch

    def forecast_series(self, values: np.ndarray, component_names: Any) -> list[TimeSeries]:
        """Wrap `(windows, time, components, samples)` forecasts, each in its series' dtype.

        `component_names` is the likelihood's naming function where the values are its parameters.
        """
        forecasts: list[TimeSeries] = []
        previous = -1
        for (index, step), own in zip(self._places(slice(None)), values, strict=True):
            own = own.astype(self.windows.series[index].dtype)
            times = self._times[index][step : step + len(own)]
            if index != previous:
                forecast = _build_forecast_series_from_schema(
                    own, self.schemas[index], times[0], component_names is not None, component_names
                )
            else:
                # The constructor's checks cost more than the network, and have passed once.
                forecast = copy.copy(forecasts[-1])
                forecast._time_index, forecast._values = times, own
                forecast._attrs = dict(forecast._attrs)
            forecasts.append(forecast)
            previous = index
        return forecasts

    def _places(self, rows: Rows) -> list[tuple[int, int]]:
        index = self.windows.series_index[rows]
        steps = self.windows.origin[rows] - self._first[index]
        return list(zip(index.tolist(), steps.tolist(), strict=True))


def _first_sample(batch: Any, sample_class: type[T]) -> T:
    first = {}
    for name in (field.name for field in fields(sample_class)):  # type: ignore[arg-type]
        if (value := getattr(batch, name)) is not None:
            first[name] = value[0].numpy() if isinstance(value, Tensor) else value[0]
    return sample_class(**first)


def _mean_size(values: np.ndarray) -> np.ndarray:
    return np.nansum(np.abs(values), axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1)


def _usable_rows(windows: Windows) -> np.ndarray:
    known = ~windows.target.values.isnan()
    if known.all():
        return np.arange(len(windows))
    shape = windows.shape
    seen = np.concatenate([[0], known.any(dim=1).numpy().cumsum()])
    origin = windows.target.offsets[windows.series_index] + windows.origin
    has_input = seen[origin] > seen[origin - shape.input]
    has_target = seen[origin + shape.shift + shape.output] > seen[origin + shape.shift]
    if not (usable := has_input & has_target).any():
        raise ValueError(
            f"No window of the target {windows.schema.target} has both a known input and a known "
            "value to forecast. Pass a longer series, or one with fewer gaps."
        )
    return np.flatnonzero(usable)


def _check_weights(weights: Sequence[TimeSeries], series: Many) -> None:
    for index, (weight, target) in enumerate(zip(weights, series, strict=True)):
        if weight.width not in (1, target.width) or weight.width != weights[0].width:
            raise ValueError(
                f"`sample_weight` (series {index}) has {weight.width} components. Give every "
                f"series either one, or one per target component ({target.width})."
            )
        if (negative := np.argwhere(values_of(weight) < 0)).size:
            raise ValueError(
                f"`sample_weight` (series {index}) is negative at "
                f"{time_at(weight, negative[0, 0])}. Use weights of zero or more."
            )
