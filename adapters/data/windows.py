"""Input windows of many series, gathered a batch at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from darts import TimeSeries
from darts.utils.data.torch_datasets.utils import TorchInferenceBatch
from torch import Tensor

from darts_ext.adapters.data.schema import Many, Schema, values_of

Rows = Sequence[int] | np.ndarray | slice


@dataclass(frozen=True)
class WindowShape:
    """A model's `input_chunk_length`, `output_chunk_length` and `output_chunk_shift`.

    `least` is its `min_input_chunk_length`, where it accepts a history shorter than `input`.
    """

    input: int
    output: int
    shift: int = 0
    least: int | None = None


def time_at(series: TimeSeries, position: int) -> pd.Timestamp | int:
    """Return the time of a position in a series, also before its start or past its end."""
    nearest = min(max(int(position), 0), len(series) - 1)
    time = series._time_index[nearest]
    return time if nearest == position else time + (int(position) - nearest) * series.freq


class Track:
    """One input of every series, end to end in one tensor, so that a batch is a single gather.

    Parameters
    ----------
    argument
        The name by which the user passed it.
    many
        The input of each series.
    series
        The target series, on whose positions `spans` are counted.
    spans
        `(series, 2)`: the positions `[start, stop)` to hold. Those before the target's start read
        as NaN.
    optional
        How many of the last steps of a span may be absent. They read as NaN.
    closed
        Whether the steps after the target's end read as NaN too.
    """

    def __init__(
        self,
        argument: str,
        many: Many,
        series: Many,
        spans: np.ndarray,
        optional: int = 0,
        closed: bool = False,
    ) -> None:
        many = list(many)  # A lazy sequence could hand out the same `id` twice.
        pieces: list[np.ndarray] = []
        placed: dict[tuple[int, ...], int] = {}
        offsets, size = [], 0
        for index, (one, target, (start, stop)) in enumerate(
            zip(many, series, spans.tolist(), strict=True)
        ):
            where = f"`{argument}` (series {index})"
            begin, end = max(start, 0), min(stop, len(target)) if closed else stop
            first = _locate(where, one, target, begin, min(stop - optional, end))
            key = (id(one), first, begin - start, end - start, stop - start)
            # Covariates that many series share are held once.
            if key not in placed:
                placed[key] = size
                piece = _piece(where, one, first, max(end - begin, 0))
                before, after = begin - start, stop - begin - len(piece)
                blank = np.full((max(before, after), one.width), np.nan)
                pieces += [blank[:before], piece, blank[:after]]
                size += stop - start
            offsets.append(placed[key] - start)
        self.values = torch.from_numpy(np.concatenate(pieces, dtype=np.float64))
        self.offsets = np.array(offsets)

    def gather(self, series_index: np.ndarray, start: np.ndarray, length: int) -> Tensor:
        """Return `(batch, length, columns)`, beginning at the given target positions."""
        size, width = self.values.shape
        view = self.values.as_strided((size - length + 1, length * width), (width, 1))
        rows = torch.from_numpy(self.offsets[series_index] + start)
        return view.index_select(0, rows).view(len(rows), length, width)

    def holds(
        self, marks: Tensor, series_index: np.ndarray, start: np.ndarray, length: int
    ) -> np.ndarray:
        """Return whether each window holds a marked step; `marks` lies along `values`."""
        seen = np.insert(marks.numpy().cumsum(axis=0, dtype=np.int32), 0, 0, axis=0)
        first = self.offsets[series_index] + start
        return seen[first + length] > seen[first]


class Windows:
    """The windows at chosen origins, in float64. Only the batch asked for is materialised.

    Parameters
    ----------
    series, past_covariates, future_covariates
        The data, with any `add_encoders` columns already in it.
    origins
        For each series, at least one position of a first step after an input window.
    shape
        The model's chunk lengths.
    schema
        The columns to expect. By default those of the first series.
    n
        The steps to forecast. Past `shape.output`, more covariates are needed.
    future_reach
        How many steps from an origin the future covariates must reach, if fewer than all.
    training
        Whether windows may run past the target's end. Covariates are then not read beyond it.

    Attributes
    ----------
    series_index, origin
        The series and the position of each window, in the order given.
    """

    def __init__(
        self,
        series: Many,
        past_covariates: Many | None = None,
        future_covariates: Many | None = None,
        *,
        origins: Sequence[Sequence[int] | np.ndarray],
        shape: WindowShape,
        schema: Schema | None = None,
        n: int = 1,
        future_reach: int | None = None,
        training: bool = False,
    ) -> None:
        self.training = training
        self.series = list(series)
        self.past_covariates = None if past_covariates is None else list(past_covariates)
        self.future_covariates = None if future_covariates is None else list(future_covariates)
        data = (self.series, self.past_covariates, self.future_covariates)
        self.schema = schema or Schema.of(*data)
        self.schema.check(*data)
        self.shape = shape
        self.steps = max(n, shape.output)
        self.series_index = np.repeat(np.arange(len(series)), [len(own) for own in origins])
        self.origin = np.concatenate(origins).astype(np.int64, copy=False)

        self.spans = np.array([(np.min(own) - shape.input, np.max(own)) for own in origins])
        _check_origins(self.series, self.spans, shape)
        ahead = shape.shift + self.steps
        self.target = self._track("series", self.series, ahead, optional=ahead)
        self.past = self.future = self.static = None
        overhang = (shape.output - 1) * training
        if self.past_covariates:
            rolled = self.steps - shape.output
            self.past = self._track("past_covariates", self.past_covariates, rolled, overhang)
        if self.future_covariates:
            spare = 0 if future_reach is None else max(ahead - future_reach, 0) + overhang
            self.future = self._track("future_covariates", self.future_covariates, ahead, spare)
        if self.schema.static:
            self.static = torch.from_numpy(self.schema.static_values(self.series))

    def __len__(self) -> int:
        return len(self.origin)

    @property
    def dtype(self) -> np.dtype:
        """The dtype that holds the values of every target series."""
        return np.result_type(*{one.dtype for one in self.series})

    def adopt(self, schema: Schema) -> None:
        """Read the data by another schema: validation data by that of the training data."""
        schema.check(self.series, self.past_covariates, self.future_covariates)
        self.schema = schema
        if schema.static:
            self.static = torch.from_numpy(schema.static_values(self.series))

    def blind(self) -> np.ndarray:
        """Return `(windows, components)`: whether the whole input window is missing."""
        length = self.shape.input
        known = ~self.target.values.isnan()
        return ~self.target.holds(known, self.series_index, self.origin - length, length)

    def _track(self, argument: str, many: Many, ahead: int, optional: int = 0) -> Track:
        """Hold an input from the first window's start to `ahead` steps from the last origin."""
        spans = self.spans + np.array([0, ahead])
        return Track(argument, many, self.series, spans, optional, closed=self.training)

    def batch(self, rows: Rows = slice(None)) -> TorchInferenceBatch:
        """Return the model's inputs for some windows, as `predict` sees them."""
        index, origin = self.series_index[rows], self.origin[rows]
        length, rolled = self.shape.input, self.steps - self.shape.output
        batch = TorchInferenceBatch(self.target.gather(index, origin - length, length))
        self._carry_level(batch.past_target.numpy(), index, origin)
        if self.past:
            batch.past_covariates = self.past.gather(index, origin - length, length)
            if rolled:
                batch.future_past_covariates = self.past.gather(index, origin, rolled)
        if self.future:
            batch.historic_future_covariates = self.future.gather(index, origin - length, length)
            batch.future_covariates = self.ahead(self.future, rows)
        if self.static is not None:
            batch.static_covariates = self.static[torch.from_numpy(index)]
        return batch

    def _carry_level(self, target: np.ndarray, index: np.ndarray, origin: np.ndarray) -> None:
        """Start a wholly missing window with the mean of the last known values before it."""
        if not np.isnan(target[:, 0]).any():
            return
        for row, column in np.argwhere(np.isnan(target).all(axis=1)):
            history, reach = values_of(self.series[index[row]])[: origin[row], column], 1
            while reach < len(history) and np.isnan(history[-reach:]).all():
                reach *= 2
            recent = history[-reach - self.shape.input :]
            if (known := recent[np.isfinite(recent)]).size:
                target[row, 0, column] = known[-self.shape.input :].mean(dtype=np.float64)

    def truth(self, rows: Rows = slice(None)) -> Tensor:
        """Return the target at the forecast steps, `(batch, steps, components)`; NaN if unknown."""
        return self.ahead(self.target, rows)

    def ahead(self, track: Track, rows: Rows) -> Tensor:
        """Return a track's values at the forecast steps of some windows."""
        start = self.origin[rows] + self.shape.shift
        return track.gather(self.series_index[rows], start, self.steps)


def _check_origins(series: Many, spans: np.ndarray, shape: WindowShape) -> None:
    length, least = shape.input, shape.least or shape.input
    for index, (one, (start, last)) in enumerate(zip(series, spans.tolist(), strict=True)):
        if start + length < least:
            raise ValueError(
                f"`series` (series {index}) is too short: a forecast from "
                f"{time_at(one, start + length)} needs {least} earlier steps, "
                f"and there are {max(start + length, 0)}. "
                "Pass more history, or use a later origin or a shorter `input_chunk_length`."
            )
        if last > len(one):
            raise ValueError(
                f"`series` (series {index}) ends at {one.end_time()}, so it has no window before "
                f"{time_at(one, last)}. Use an origin up to {time_at(one, len(one))}."
            )


def _locate(where: str, one: TimeSeries, target: TimeSeries, start: int, stop: int) -> int:
    """Return where target position `start` lies in `one`, which must reach position `stop`."""
    if one is target and stop <= len(one):
        return start
    if one.freq != target.freq:
        raise ValueError(
            f"{where} has frequency {one.freq_str}, but the target has {target.freq_str}. "
            "Resample it to the target's frequency."
        )
    begin = time_at(target, start)
    first = int(one._time_index.searchsorted(begin))
    if stop > start and (first + stop - start > len(one) or one._time_index[first] != begin):
        raise ValueError(
            f"{where} must cover {begin} to {time_at(target, stop - 1)}, on the target's time "
            f"steps, but covers {one.start_time()} to {one.end_time()}. Extend it to that span, "
            "or shorten the target."
        )
    return first


def _piece(where: str, one: TimeSeries, first: int, length: int) -> np.ndarray:
    """Return up to `length` checked steps from position `first`."""
    piece = values_of(one)[first : first + length]
    if np.isinf(piece).any():
        step, column = np.argwhere(np.isinf(piece))[0]
        raise ValueError(
            f"{where}: column {one.components[column]!r} is infinite at "
            f"{time_at(one, first + step)}. Replace that value with NaN to mark it as missing."
        )
    return piece
