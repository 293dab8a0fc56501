"""The data that baselines are taken from."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from darts import TimeSeries
from darts.utils.utils import generate_index
from torch import Tensor

from darts_ext.adapters.data.schema import Schema, values_of
from darts_ext.adapters.data.windows import time_at
from darts_ext.adapters.fitted.flat_inputs import STATIC, FlatInputs
from darts_ext.adapters.fitted.model_data import ModelData


class History:
    """One series and its covariates, as a supply of windows."""

    def __init__(self, data: ModelData, layout: FlatInputs, schema: Schema) -> None:
        self.data, self.layout, self.schema = data, layout, schema
        self.series = data.series[0]

    def position(self, time: pd.Timestamp | int) -> int:
        """Return where a time lies, also before the series' start or past its end."""
        return _position(self.series, time)

    def window(self, position: int) -> Tensor:
        """Return the ``(inputs,)`` of the forecast from a position."""
        data, layout = self.data, self.layout
        windows = layout.windows(
            data.series,
            data.past,
            data.future,
            origins=[[position]],
            schema=self.schema,
            future_reach=0,
        )
        return layout.from_batch(windows.batch())[0]

    def earlier(self, origin: pd.Timestamp | int, season: int, span: int | None) -> np.ndarray:
        """Return the positions of windows that end before an origin and share its phase.

        Only the latest `span` steps' worth are returned, oldest first.
        """
        position, covered = self.position(origin), self._covered
        last = min(position - max(int(self.layout.lag.max()) + 1, 1), covered.stop - 1)
        last -= (last - position) % season
        first = covered.start if span is None else max(covered.start, last - span + 1)
        return np.arange(last, first - 1, -season)[::-1]

    def gaps(self, positions: np.ndarray) -> np.ndarray:
        """Count the incomplete steps in the windows at some positions."""
        total = np.zeros(len(positions), dtype=int)
        for kind, (offset, missing) in self._missing.items():
            first, last = self.layout.lags[kind][[0, -1]] - offset
            total += missing.searchsorted(positions + last, "right")
            total -= missing.searchsorted(positions + first)
        return total

    def values(self, kind: str, before: pd.Timestamp | int | None = None) -> np.ndarray:
        """Return one kind's ``(steps, variables)``: all of them, or those before a time."""
        [one] = self.data.by_kind()[kind]
        return values_of(one)[: None if before is None else max(_position(one, before), 0)]

    def before(self, origin: pd.Timestamp | int) -> dict[str, Tensor]:
        """Return each kind's ``(steps, variables)`` up to an origin."""
        kinds = self.data.by_kind()
        return {kind: torch.tensor(self.values(kind, origin)).double() for kind in kinds}

    @cached_property
    def _missing(self) -> dict[str, tuple[int, np.ndarray]]:
        """For each kind, the position at which it starts and its incomplete steps."""
        return {
            kind: (
                self.position(one.start_time()),
                np.flatnonzero(~np.isfinite(values_of(one)).all(axis=1)),
            )
            for kind, [one] in self.data.by_kind().items()
        }

    @cached_property
    def _covered(self) -> range:
        """The positions whose windows every input covers."""
        starts, stops = [], []
        for kind, [one] in self.data.by_kind().items():
            offset, lags = self._missing[kind][0], self.layout.lags[kind]
            starts.append(offset - lags[0])
            stops.append(offset + len(one) - lags[-1])
        return range(max(starts), min(stops))


class Background:
    """The histories of some series, and the static covariates that they have.

    Parameters
    ----------
    data
        With the encoders' columns.
    layout, schema
        The model's inputs.
    """

    def __init__(self, data: ModelData, layout: FlatInputs, schema: Schema) -> None:
        self.layout, self.schema = layout, schema
        self.histories = [History(data.take([i]), layout, schema) for i in range(len(data.series))]
        self.statics = np.empty((len(data.series), 0))
        if STATIC in layout.names:
            self.statics = schema.static_values(data.series).mT.reshape(len(data.series), -1)
        # Sorted, so that draws do not depend on the order of the series.
        self._distinct = np.unique(self.statics, axis=0)

    def matching(self, series: TimeSeries, statics: Tensor, position: int | None) -> list[History]:
        """Return the history of a foreground series, or all histories if none is its own.

        It is known by its static covariates, else by its values, else by its `position`.
        """
        alike = np.flatnonzero(_same(self.statics, statics.numpy()).all(axis=1)).tolist()
        alike = alike or list(range(len(self.histories)))
        if len(alike) > 1:
            likely = [position] if position in alike else []
            same = (i for i in likely + alike if _continues(self.histories[i].series, series))
            found = next(same, None)
            alike = [found] if found is not None else likely or alike
        return [self.histories[index] for index in alike]

    def other_statics(self, own: Tensor) -> Tensor:
        """Return each set of static covariates that differs from `own`, ``(sets, inputs)``."""
        return torch.from_numpy(self._distinct[~_same(self._distinct, own.numpy()).all(axis=1)])

    def remembered_statics(self, own: Tensor, typical: Mapping[str, float]) -> Tensor:
        """Stand in for other series with the model's other categories and `typical` numbers."""
        columns = self.layout.column[self.layout.static]
        choices = [
            [code for code in _codes(self.schema, name) if code != value]
            or [typical.get(name, value)]
            for name, value in zip(columns, own.tolist(), strict=True)
        ]
        count = max(map(len, choices), default=1)
        return own.new_tensor([[codes[i % len(codes)] for codes in choices] for i in range(count)])


def _codes(schema: Schema, name: str) -> Sequence[float]:
    known = schema.categories.get(name, [])
    return range(len(known)) if schema.is_text(name) else known


def _same(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.isclose(first, second, rtol=1e-6, atol=0, equal_nan=True)


def _position(series: TimeSeries, time: pd.Timestamp | int) -> int:
    start, end = series.start_time(), series.end_time()
    if start <= time <= end:
        return int(series._time_index.searchsorted(time))
    if time < start:
        return 1 - len(generate_index(time, start, freq=series.freq))
    return len(series) - 2 + len(generate_index(end, time, freq=series.freq))


def _continues(first: TimeSeries, second: TimeSeries, steps: int = 16) -> bool:
    """Tell whether two series overlap, and agree where they begin to."""
    start = max(first.start_time(), second.start_time())
    one, other = (values_of(s)[_position(s, start) :][:steps] for s in (first, second))
    shared = min(len(one), len(other))
    return shared > 0 and bool(_same(one[:shared], other[:shared]).all())


def origins_of(windows: list[tuple[History, int]]) -> tuple[pd.Timestamp | int, ...]:
    """Return the times of some positions in some histories."""
    return tuple(time_at(history.series, position) for history, position in windows)
