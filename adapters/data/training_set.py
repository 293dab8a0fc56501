"""A Darts training dataset that hands a DataLoader a whole batch at once."""

import copy
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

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

from darts_ext.adapters.data.folds import Folds, Tail
from darts_ext.adapters.data.schema import Many, values_of
from darts_ext.adapters.data.season import standard_deviation, step_numbers, typical_error
from darts_ext.adapters.data.spikes import hide_spikes
from darts_ext.adapters.data.windows import Rows, Track, Windows, WindowShape, time_at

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
    """A training batch that knows more of its windows than their values."""

    scales: Tensor | None = None  # (batch, 2, components): the units of MASE, and of the loss
    relevance: Tensor | None = None  # (batch, 1, 1): below 1 where the history has barely begun
    holders: Tensor | None = None  # (batch, horizon, 1): a bit for each member that holds it out
    step: Tensor | None = None  # (batch,): the step number of the first forecast step


def training_origins(
    series: Many, shape: WindowShape, stride: int, max_samples: int | None, season: int = 1
) -> list[np.ndarray]:
    """Return each series' training origins, counted back from its end as Darts does.

    Windows may start before a series does. Unless they are thinned, they also run past its end.
    """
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
    for one in series:
        whole = (stride > 1 or max_samples) and len(one) > ahead
        newest = len(one) - (ahead if whole else shape.shift + 1)
        origins.append(range(max(newest, 1), 0, -stride)[:max_samples][::-1])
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
        The windows to draw from. Their outliers become gaps.
    sample_weight
        As in `fit`.
    season
        The lag of the seasonal naive forecast whose error scales each series.

    Attributes
    ----------
    outliers
        A line on each column in which some were found.
    folds
        What the members hold out, if anything.
    ends
        The step number of each series' last step.
    """

    def __init__(self, windows: Windows, sample_weight: Many | str | None, season: int) -> None:
        super().__init__()
        self.windows, self.season = windows, season
        self.outliers = hide_spikes(windows, season)
        self.folds: Folds | Tail | None = None
        self.weights, self._validates = None, False
        series, shape = windows.series, windows.shape
        if (weights := _process_sample_weight(sample_weight, series)) is not None:
            _check_weights(weights, series)
            spans = windows.spans + np.array([shape.input, shape.output]) + shape.shift
            self.weights = Track("sample_weight", weights, series, spans, closed=True)
        self.rows = _usable_rows(windows, self.weights)
        self.lengths = np.array([len(one) for one in series])
        self.ends = step_numbers([one.end_time() for one in series], series[0].freq)
        self.newest = int(self.ends.max())
        self.scales = _scales([steps.numpy() for steps in self.steps("target")], season)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> TorchTrainingSample:
        return first_sample(self.__getitems__([index]), TorchTrainingSample)

    def __getitems__(self, indices: Rows) -> ScaledBatch:
        windows, rows = self.windows, self.rows[indices]
        inputs, index, first = windows.batch(rows), windows.series_index[rows], self.starts(indices)
        full = np.minimum(self.lengths[index], windows.shape.input)
        relevance = np.minimum(windows.origin[rows] / full, 1.0)
        holders = None
        if self.folds:
            steps = first[:, None] + np.arange(windows.steps)
            bits = self.folds.holders(steps, self.newest)
            if self._validates:  # A later block may be held out by the same member, or another.
                blocks = self.folds.blocks(steps)
                bits = bits * (blocks == blocks[:, -1:] if self._tail else blocks == blocks[:, :1])
            holders = torch.from_numpy(bits)[..., None]
        return ScaledBatch(
            past_target=inputs.past_target,
            past_covariates=inputs.past_covariates,
            historic_future_covariates=inputs.historic_future_covariates,
            future_covariates=inputs.future_covariates,
            static_covariates=inputs.static_covariates,
            future_target=windows.truth(rows),
            sample_weight=self.weights and windows.ahead(self.weights, rows),
            scales=self.scales[index],
            relevance=torch.from_numpy(relevance)[:, None, None],
            holders=holders,
            step=torch.from_numpy(first),
        )

    @property
    def _tail(self) -> bool:
        return isinstance(self.folds, Tail)

    def starts(self, indices: Rows = slice(None)) -> np.ndarray:
        """Return the step number of some samples' first forecast step."""
        windows, rows = self.windows, self.rows[indices]
        offsets = self.ends - self.lengths + 1 + windows.shape.shift
        return windows.origin[rows] + offsets[windows.series_index[rows]]

    def subset(self, keep: Rows) -> Self:
        """Return a dataset of some of the samples, on the same memory."""
        part = copy.copy(self)
        part.rows = self.rows[keep]
        return part

    def thinned(self, limit: int) -> Self:
        """Return at most `limit` samples, spread over the whole and over every phase of a cycle."""
        if len(self) <= limit:
            return self
        return self.subset(np.sort(np.random.default_rng(0).choice(len(self), limit, False)))

    def holding_out(self, folds: Folds | Tail) -> tuple[Self, Self | None]:
        """Return these samples with the held-out steps marked, and those that can score them."""
        train = self.subset(slice(None))
        train.folds = folds
        # What follows a tail's start was never learnt, even by windows that begin before it.
        steps = self.starts() + (self.windows.steps - 1) * train._tail
        holders = folds.holders(steps, self.newest)
        held = np.flatnonzero(holders)
        if not len(held):
            return self, None
        # By member, so that a validation batch needs only one.
        validation = train.subset(held[np.argsort(holders[held], kind="stable")])
        validation._validates = True
        return train, validation

    def whole(self) -> Self:
        """Return the samples that lie inside their series, or else the nearest to that."""
        shape, index = self.windows.shape, self.windows.series_index[self.rows]
        last = np.maximum(self.lengths - shape.shift - shape.output, 1)[index]
        origin = self.windows.origin[self.rows]
        inside = (origin <= last) & (origin >= np.minimum(shape.input, last))
        return self.subset(inside) if inside.any() else self

    def steps(self, name: str) -> list[Tensor]:
        """Return, per series, the steps of `target`, `past` or `future` that are read."""
        windows, track = self.windows, getattr(self.windows, name)
        if track is None:
            return []
        shape, (start, last) = windows.shape, windows.spans.T
        stop = np.minimum(last + shape.shift + shape.output, [len(one) for one in windows.series])
        if name == "past":
            stop = np.maximum(stop - shape.shift - shape.output, 1)
        places = list(zip(track.offsets + start.clip(0), track.offsets + stop, strict=True))
        # Covariates that many series share count once.
        distinct = places if name == "target" else dict.fromkeys(places)
        return [track.values[start:stop] for start, stop in distinct]


def first_sample[T](batch: Any, sample_class: type[T]) -> T:
    """Return the first row of a batch as a Darts sample."""
    first = {}
    for name in (field.name for field in fields(sample_class)):  # type: ignore[arg-type]
        if (value := getattr(batch, name)) is not None:
            first[name] = value[0].numpy() if isinstance(value, Tensor) else value[0]
    return sample_class(**first)


def _scales(series: list[np.ndarray], season: int) -> Tensor:
    """Return the seasonal naive error and the loss's unit, `(series, 2, components)`.

    A series that mostly repeats itself has a tiny naive error, so in that unit its few large moves
    would outweigh all the other series. The loss's unit is raised for it.
    """
    errors = torch.from_numpy(np.array([typical_error(one, season) for one in series]))
    ratios = (torch.from_numpy(np.array([*map(standard_deviation, series)])) / errors).log()
    ratios = (ratios - ratios[ratios.isfinite()].mean()).nan_to_num(0.0).exp()
    return torch.stack([errors, errors * ratios.clamp(1.0, MAX_REWEIGHTING)], dim=1)


def _usable_rows(windows: Windows, weights: Track | None) -> np.ndarray:
    shape, target = windows.shape, windows.target
    usable = np.ones(len(windows), dtype=bool)

    def require(track: Track, wanted: Tensor, start: int, length: int) -> None:
        starts = windows.origin + start
        usable[:] &= track.holds(wanted.any(dim=1), windows.series_index, starts, length)

    known = ~target.values.isnan()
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
