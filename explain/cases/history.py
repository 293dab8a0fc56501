"""Some series and their covariates, as a supply of the model's input windows."""

from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
import torch
from darts import TimeSeries
from darts.models.forecasting.forecasting_model import GlobalForecastingModel
from darts.utils.utils import generate_index, n_steps_between
from torch import Tensor

from darts_ext.adapters.data.schema import Schema, values_of
from darts_ext.adapters.data.windows import Windows, time_at
from darts_ext.adapters.fitted import model_data
from darts_ext.adapters.fitted.data_transformers import Scaling
from darts_ext.adapters.fitted.flat_inputs import FUTURE, STATIC, TARGET
from darts_ext.adapters.fitted.model_inputs import ModelData

Moment = pd.Timestamp | int
_steps_between = lru_cache(4096)(n_steps_between)  # a panel asks the same of each series


class History:
    """The windows of some series, each addressed by the series' number and the origin's position.

    Parameters
    ----------
    model, data
        A fitted model, and data as its user has it.
    steps
        How far the model forecasts.
    scaling
        The transformers between the two.
    background
        The data that the user named for comparisons.

    Attributes
    ----------
    data, schema, layout, season
        The data with the encoders' columns, how the model reads it, and the steps in a season.
    hidden
        ``(inputs,)``: true for inputs that tell the model nothing.
    reach
        How many steps from its origin on a window reads.
    """

    def __init__(
        self,
        model: GlobalForecastingModel,
        data: ModelData,
        steps: int,
        scaling: Scaling,
        background: History | None = None,
    ) -> None:
        self.data, self.background = model_data.prepare(model, data, steps, scaling), background
        self.schema: Schema = model_data.schema_of(model, (background or self).data)
        self.layout = layout = model_data.layout_of(model, self.schema, self.data, steps)
        self.season, self.freq = model_data.season_of(model, data), data.series[0].freq
        self.hidden = model_data.unseen_inputs(model, layout)
        self.reach = int(layout.lag[~self.hidden & ~layout.static].max()) + 1
        self.min_input, self.reads_gaps = model_data.min_input(model), model_data.is_own(model)
        self.is_trained_on_one = TARGET in model_data.kept_data(model, Scaling())
        others = background.data.series[:1] if background else []
        if len(freqs := {one.freq_str for one in (*data.series, *others)}) > 1:
            raise ValueError(
                f"The foreground and background series have the frequencies {sorted(freqs)}. "
                "Resample them to one."
            )
        self._grids: dict[tuple[Moment, int], np.ndarray] = {}
        self._matches: dict[int, list[int]] = {}

    def __len__(self) -> int:
        return len(self.data.series)

    def position(self, series: int, time: Moment) -> int:
        """Return where a time lies in a series, also before its start or past its end."""
        return position_in(self.data.series[series], time)

    def times(self, series: int, positions: Any) -> Any:
        """Return the times at positions that some window or forecast of a series covers."""
        one, shape = self.data.series[series], self.layout.shape
        if (key := (one.start_time(), len(one))) not in self._grids:
            length = shape.input + len(one) + self.span
            grid = generate_index(time_at(one, -shape.input), length=length, freq=one.freq)
            self._grids[key] = grid.to_numpy()
        return self._grids[key][positions + shape.input]

    @property
    def span(self) -> int:
        """The steps from an origin to the end of its forecast, or of its inputs if later."""
        shape = self.layout.shape
        return max(shape.shift + max(self.layout.steps, shape.output), self.layout.lag.max() + 1)

    def open(self, series: np.ndarray, positions: np.ndarray) -> Windows:
        """Check that the data holds some windows, ordered by series, and return them unread."""
        owners, starts = np.unique(series, return_index=True)
        data, origins = self.data.take(owners.tolist()), np.split(positions, starts[1:])
        given = data.series, data.past, data.future
        return self.layout.windows(
            *given, origins=origins, schema=self.schema, future_reach=self.reach
        )

    def windows(self, series: np.ndarray, positions: np.ndarray) -> Tensor:
        """Return the ``(windows, inputs)`` of the forecasts from some positions."""
        order = np.argsort(series, kind="stable")
        batch = self.open(series[order], positions[order]).batch(order.argsort())
        return self.layout.from_batch(batch)

    def covered(self, series: int, shortest: int | None = None) -> range:
        """Return the positions from which a series can be forecast.

        Their windows are whole, or hold at least `shortest` steps where the model allows that.
        """
        length = self.layout.shape.input
        starts, stops = [max(min(shortest or length, length), self.min_input)], []
        for kind, many in self.data.by_kind().items():
            first, last = self.layout.lags[kind][[0, -1]]
            last = min(last, self.reach - 1) if kind == FUTURE else last
            offset = self.position(series, many[series].start_time())
            starts += [offset - first] * (offset > 0)
            stops.append(offset + len(many[series]) - last)
        return range(max(starts), min(stops))

    def usable(self, series: int) -> np.ndarray:
        """Return the positions of the whole windows, without gaps if the model reads none."""
        covered = self.covered(series)
        positions = np.arange(covered.start, covered.stop)
        for kind, many in () if self.reads_gaps else self.data.by_kind().items():
            lags = self.layout.lag[(self.layout.kind == kind) & ~self.hidden]
            if len(lags):
                gaps = np.flatnonzero(np.isnan(values_of(many[series])).any(axis=1))
                gaps += self.position(series, many[series].start_time())
                first, last = positions + lags.min(), positions + lags.max()
                positions = positions[gaps.searchsorted(first) == gaps.searchsorted(last, "right")]
        return positions

    def values(self, kind: str, series: int, before: Moment | None = None) -> np.ndarray:
        """Return one kind's ``(steps, variables)``: all of them, or those before a time."""
        if kind == STATIC:
            return self.statics[[series]]
        one = self.data.by_kind()[kind][series]
        return values_of(one)[: None if before is None else max(position_in(one, before), 0)]

    def observed(self, index: int, before: Moment | None = None) -> np.ndarray:
        """Return the known values of the variable of one input, here and in the background."""
        kind, variable = self.layout.kind[index], self.layout.variable_id
        column = variable[index] - variable[self.layout.kind == kind][0]
        values = np.concatenate(
            [
                source.values(kind, series, before)[:, column]
                for source in filter(None, [self, self.background])
                for series in range(len(source))
            ],
            dtype=np.float64,
        )
        return np.sort(values[np.isfinite(values)])

    @cached_property
    def statics(self) -> np.ndarray:
        """``(series, static inputs)``."""
        if STATIC not in self.layout.names:
            return np.empty((len(self), 0))
        return self.schema.static_values(self.data.series).mT.reshape(len(self), -1)

    @property
    def texts(self) -> dict[str, list[str]]:
        """The text that each code stands for, in the static covariates that hold text."""
        categories = self.schema.categories.items()
        return {name: known for name, known in categories if self.schema.is_text(name)}

    def in_background(self, series: int) -> list[int]:
        """Return the number of a series in the background, or all numbers if none is its own.

        It is known by its static covariates, else by its values, else by its position.
        """
        if (behind := self.background) is None:
            return []
        if series not in self._matches:
            alike = np.flatnonzero(_same(behind.statics, self.statics[series]).all(axis=1)).tolist()
            alike = alike or list(range(len(behind)))
            if len(alike) > 1:
                likely = [series] if series in alike and len(behind) == len(self) else []
                own, others = self.data.series[series], behind.data.series
                found = next((i for i in likely + alike if continues(others[i], own)), None)
                alike = [found] if found is not None else likely or alike
            self._matches[series] = alike
        return self._matches[series]

    def drift(self, series: np.ndarray, positions: np.ndarray) -> Tensor:
        """Return what the relative position encoder gains in windows before a series' end."""
        slopes = {i: model_data.position_slopes(self.layout, self.data, i) for i in set(series)}
        back = [len(self.data.series[i]) for i in series] - positions
        return torch.from_numpy(back[:, None] * np.stack([slopes[i] for i in series]))


def position_in(series: TimeSeries, time: Moment) -> int:
    """Return where a time lies in a series, also before its start or past its end."""
    return int(_steps_between(time, series.start_time(), series.freq))


def moment_of(time: np.generic) -> Moment:
    """Turn an entry of a NumPy array of times into a timestamp or an integer."""
    return pd.Timestamp(time) if isinstance(time, np.datetime64) else time.item()


def continues(first: TimeSeries, second: TimeSeries, steps: int = 16) -> bool:
    """Tell whether two series overlap, and agree where they begin to."""
    if first.freq != second.freq or first.width != second.width:
        return False
    start = max(first.start_time(), second.start_time())
    one, other = (values_of(s)[position_in(s, start) :][:steps] for s in (first, second))
    shared = min(len(one), len(other))
    return shared > 0 and bool(_same(one[:shared], other[:shared]).all())


def _same(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.isclose(first, second, rtol=1e-6, atol=0, equal_nan=True)
