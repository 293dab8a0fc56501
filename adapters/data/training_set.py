"""A Darts training dataset that hands a DataLoader a whole batch at once."""

import copy
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
import torch
from darts import TimeSeries
from darts.utils.data import TorchTrainingDataset
from darts.utils.data.torch_datasets.utils import (
    TorchTrainingBatch,
    TorchTrainingSample,
    _batch_collate_fn_predict,
    _batch_collate_fn_train,
)
from darts.utils.data.utils import _process_sample_weight
from torch import Tensor

from darts_ext.adapters.data.schema import Many, values_of
from darts_ext.adapters.data.season import standard_deviation, typical_error
from darts_ext.adapters.data.windows import Rows, Track, Windows, WindowShape, time_at

T = TypeVar("T")

VALIDATION_SHARE = 0.1
MIN_VALIDATION_STEPS = 100
MAX_TRAINING_WINDOWS = 200_000_000
MAX_REWEIGHTING = 4.0


def collate(batch: Any) -> Any:
    """Stack the samples of any Darts dataset. Ours return a finished batch, which just passes."""
    if not isinstance(batch, list):
        return batch
    trains = isinstance(batch[0], TorchTrainingSample)
    return (_batch_collate_fn_train if trains else _batch_collate_fn_predict)(batch)


@dataclass(slots=True)
class ScaledBatch(TorchTrainingBatch):
    """A training batch with the units of its MASE and of its loss, `(batch, 1, components)`."""

    error_scale: Tensor | None = None
    loss_scale: Tensor | None = None


def training_origins(
    series: Many, shape: WindowShape, stride: int, max_samples: int | None, season: int = 1
) -> list[np.ndarray]:
    """Return each series' training origins, counted back from its end as Darts does."""
    if not isinstance(stride, int | np.integer) or stride < 1:
        raise ValueError(f"`stride` must be a positive integer, not {stride!r}.")
    if max_samples is not None and max_samples < 1:
        raise ValueError(f"`max_samples_per_ts` must be None or at least 1, not {max_samples!r}.")
    ahead = shape.shift + shape.output
    if ahead % math.gcd(stride, season):
        warnings.warn(
            f"With `stride={stride}`, no training window starts at the same point of the "
            f"{season}-step season as a forecast from the end of the series. Use a stride that "
            f"shares no factor with {season}.",
            stacklevel=2,
        )
    origins = []
    for index, one in enumerate(series):
        if len(one) < shape.input + ahead:
            raise ValueError(
                f"Series {index} is too short to train or validate on: it has {len(one)} steps, "
                f"and one input and output window take {shape.input + ahead}. "
                "Leave it out, or shorten `input_chunk_length` or `output_chunk_length`."
            )
        origins.append(range(len(one) - ahead, shape.input - 1, -stride)[:max_samples][::-1])
    if (count := sum(map(len, origins))) > MAX_TRAINING_WINDOWS:
        raise ValueError(
            f"The series have {count:,} training windows, but the limit is "
            f"{MAX_TRAINING_WINDOWS:,}. Set `max_samples_per_ts` or `stride`."
        )
    return [np.arange(own.start, own.stop, own.step) for own in origins]


class TrainingWindows(TorchTrainingDataset):
    """Training samples. Windows with no known input, no known target or no weight are left out.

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
        self.weights = None
        if (weights := _process_sample_weight(sample_weight, windows.series)) is not None:
            _check_weights(weights, windows.series)
            shape = windows.shape
            spans = windows.spans + np.array([shape.input, shape.output]) + shape.shift
            self.weights = Track("sample_weight", weights, windows.series, spans)
        self.rows = _usable_rows(windows, self.weights)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> TorchTrainingSample:
        return first_sample(self.__getitems__([index]), TorchTrainingSample)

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
            loss_scale=self.loss_scales[self.windows.series_index[rows], None],
        )

    def subset(self, keep: Rows) -> Self:
        """Return a dataset of some of the samples, on the same memory."""
        part = copy.copy(self)
        part.rows = self.rows[keep]
        for name in ("error_scales", "loss_scales"):
            part.__dict__.pop(name, None)
        return part

    def thinned(self, limit: int) -> Self:
        """Return at most `limit` samples, spread over the whole and over every phase of a cycle."""
        if len(self) <= limit:
            return self
        part = self.subset(np.sort(np.random.default_rng(0).choice(len(self), limit, False)))
        part.error_scales, part.loss_scales = self.error_scales, self.loss_scales
        return part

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
        first = np.flatnonzero(np.diff(index, prepend=-1))
        last = np.append(first[1:], len(index)) - 1
        start = origin[first] - self.windows.shape.input
        return list(zip(index[first], start, origin[last], strict=True))

    def steps(self, name: str) -> list[Tensor]:
        """Return, per series, the steps of `target`, `past` or `future` that these samples span."""
        track, shape = getattr(self.windows, name), self.windows.shape
        ahead = 0 if name == "past" else shape.shift + shape.output
        places = [
            (track.offsets[index] + start, track.offsets[index] + last + ahead)
            for index, start, last in (self.spans() if track else ())
        ]
        # Covariates that many series share count once.
        distinct = places if name == "target" else dict.fromkeys(places)
        return [track.values[start:stop] for start, stop in distinct]

    @cached_property
    def error_scales(self) -> Tensor:
        """The seasonal naive forecast's mean error, `(series, components)`; 0 for a constant."""
        return self._per_series(lambda values: typical_error(values, self.season))

    @cached_property
    def loss_scales(self) -> Tensor:
        """`error_scales`, raised where it is an unusually small share of the standard deviation.

        A series that mostly repeats itself has a tiny naive error, so in that unit its few large
        moves would outweigh all the other series.
        """
        ratios = (self._per_series(standard_deviation) / self.error_scales).log()
        ratios = (ratios - ratios[ratios.isfinite()].mean()).nan_to_num(0.0).exp()
        return self.error_scales * ratios.clamp(1.0, MAX_REWEIGHTING)

    def _per_series(self, measure: Callable[[np.ndarray], np.ndarray]) -> Tensor:
        found = np.zeros((len(self.windows.series), len(self.windows.schema.target)))
        for (index, _, _), steps in zip(self.spans(), self.steps("target"), strict=True):
            found[index] = measure(steps.numpy())
        return torch.from_numpy(found)


def first_sample(batch: Any, sample_class: type[T]) -> T:
    """Return the first row of a batch as a Darts sample."""
    first = {}
    for name in (field.name for field in fields(sample_class)):  # type: ignore[arg-type]
        if (value := getattr(batch, name)) is not None:
            first[name] = value[0].numpy() if isinstance(value, Tensor) else value[0]
    return sample_class(**first)


def _usable_rows(windows: Windows, weights: Track | None) -> np.ndarray:
    shape, target = windows.shape, windows.target
    usable = np.ones(len(windows), dtype=bool)

    def require(track: Track, wanted: Tensor, start: int, length: int) -> None:
        starts = windows.origin + start
        usable[:] &= track.holds(wanted.any(dim=1), windows.series_index, starts, length)

    if not (known := ~target.values.isnan()).all():
        require(target, known, -shape.input, shape.input)
        require(target, known, shape.shift, shape.output)
    if weights:
        require(weights, weights.values > 0, shape.shift, shape.output)
    if not usable.any():
        raise ValueError(
            f"No window of the target {windows.schema.target} has both a known input and a known "
            "value to forecast with a weight above 0. Pass a longer series, or fewer gaps."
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
