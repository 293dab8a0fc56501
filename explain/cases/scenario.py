"""Other inputs than the real ones."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch
from darts import TimeSeries
from darts.typing import TimeSeriesLike
from torch import Tensor

from darts_ext.adapters.data.schema import values_of
from darts_ext.adapters.fitted.data_transformers import ARGUMENTS
from darts_ext.adapters.fitted.flat_inputs import STATIC
from darts_ext.adapters.fitted.model_data import as_list
from darts_ext.explain.cases.batch import Batch
from darts_ext.explain.cases.history import History, moment_of
from darts_ext.explain.cases.selection import Time, as_time, listed

_CLOCK = re.compile(r"\d\d?:\d\d")


@dataclass(frozen=True, eq=False, kw_only=True)
class Scenario:
    """Inputs that differ from the real ones. What a scenario does not name stays as it is.

    Parameters
    ----------
    series, past_covariates, future_covariates
        Values that replace the real ones, in the columns and at the times that they have. One
        TimeSeries serves every series; a list has one for each.
    set, add
        For some variables, a value to set or to add. That is a number, the text of a static
        category, a list with a number per forecast step, or a TimeSeries or pandas Series.
    between
        The first and last time at which `set` and `add` act, or two times of day such as
        ``("14:00", "18:00")`` within the forecast period. By default the forecast period. A static
        covariate always changes whole.

    Examples
    --------
    >>> Scenario(add={"temperature": 3}, between=("14:00", "18:00")).description
    'temperature +3, from 14:00 to 18:00'
    """

    series: TimeSeriesLike | None = field(default=None, repr=False)
    past_covariates: TimeSeriesLike | None = field(default=None, repr=False)
    future_covariates: TimeSeriesLike | None = field(default=None, repr=False)
    set: Mapping[str, Any] = field(default_factory=dict)
    add: Mapping[str, Any] = field(default_factory=dict)
    between: tuple[Time, Time] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.set, Mapping) or not isinstance(self.add, Mapping):
            raise TypeError("`set` and `add` map names to values, such as set={'promo': 0}.")
        if self.between is not None and (len(listed(self.between)) != 2 or not self._edits):
            raise ValueError("`between` is a first and a last time, and needs `set` or `add`.")

    @property
    def description(self) -> str:
        """The scenario in words."""
        names = [name for _, many in self._replacements() for name in many[0].components]
        parts = [f"other values of {', '.join(names)}"] * bool(names)
        for name, value, adds in self._edits:
            if np.iterable(value) and not isinstance(value, str):
                parts.append(f"{name} {'plus' if adds else 'set to'} a profile")
            else:
                parts.append(f"{name} {value:+g}" if adds else f"{name} set to {value}")
        when = ["from {} to {}".format(*self.between)] if self.between is not None else []
        return ", ".join(parts + when) or "no change"

    def apply(self, history: History, batch: Batch) -> tuple[Tensor, dict[str, bool]]:
        """Change the inputs of some forecasts.

        Parameters
        ----------
        history, batch
            The data, and the forecasts from it.

        Returns
        -------
        tuple
            The new ``(cases, inputs)``, and for each part of the scenario whether it met any.
        """
        layout, windows, met = batch.layout, batch.inputs.numpy().copy(), {}
        times = batch.timelines[:, layout.lag + layout.shape.input]
        for kind, many in self._replacements():
            if len(many) not in (1, len(history)):
                raise ValueError(
                    f"The scenario has {len(many)} `{ARGUMENTS[kind]}` for {len(history)} series. "
                    "Pass one for each, or one for all."
                )
            met[f"`{ARGUMENTS[kind]}`"] = False
            for case, series in enumerate(batch.series):
                one = many[series % len(many)]
                for name, values in zip(one.components, values_of(one).T, strict=True):
                    own = np.flatnonzero(_column(history, kind, series, name))
                    places = _places(one.time_index, times[case, own], history)
                    windows[case, own[places >= 0]] = values[places[places >= 0]]
                    met[f"`{ARGUMENTS[kind]}`"] |= bool((places >= 0).any())
        for name, value, adds in self._edits:
            if name not in layout.labels:
                raise ValueError(f"The scenario names {name!r}. Choose among {layout.labels}.")
            own = layout.variable_id == layout.labels.index(name)
            values = _values(history, name, value, adds, own, times[:, own])
            inside = self._inside(times[:, own], layout.lag[own]) | layout.static[own]
            inside = inside & ~np.isnan(values)
            windows[:, own] = np.where(
                inside, values + windows[:, own] if adds else values, windows[:, own]
            )
            met[repr(name)] = met.get(repr(name), False) or bool(inside.any())
        if np.isinf(windows).any():
            raise ValueError("The scenario holds an infinite value. Replace it with a number.")
        return torch.where(batch.hidden, batch.inputs, torch.from_numpy(windows)), met

    @property
    def _edits(self) -> list[tuple[str, Any, bool]]:
        """Each name and value, and whether it is added."""
        return [(*pair, False) for pair in self.set.items()] + [
            (*pair, True) for pair in self.add.items()
        ]

    def _replacements(self) -> Iterator[tuple[str, list[TimeSeries]]]:
        for kind, argument in ARGUMENTS.items():
            if many := as_list(argument, getattr(self, argument)):
                yield kind, many

    def _inside(self, times: np.ndarray, lags: np.ndarray) -> np.ndarray:
        if self.between is None:
            return lags >= 0
        index = pd.Index(times.ravel())
        if isinstance(index, pd.DatetimeIndex) and all(
            isinstance(end, str) and _CLOCK.fullmatch(end) for end in self.between
        ):
            inside = np.zeros(len(index), bool)
            inside[index.indexer_between_time(str(self.between[0]), str(self.between[1]))] = True
            return inside.reshape(times.shape) & (lags >= 0)
        first, last = (as_time(end, index[0]) for end in self.between)
        return np.reshape((index >= first) & (index <= last), times.shape)


def _column(history: History, kind: str, series: int, name: str) -> np.ndarray:
    """Mark the inputs of a column, which a series of a panel may name in its own way."""
    layout, data = history.layout, history.data.by_kind()
    known = list(data[kind][series].components) if kind in data else []
    if name not in known:
        raise ValueError(
            f"The scenario's `{ARGUMENTS[kind]}` has the column {name!r}, but the model reads "
            f"{known} there. Rename or drop it."
        )
    return (layout.kind == kind) & (layout.column == layout.names[kind][known.index(name)])


def _places(index: pd.Index, times: np.ndarray, history: History) -> np.ndarray:
    """Find some times in an index; -1 where they are outside it."""
    index = index.tz_localize(None) if isinstance(index, pd.DatetimeIndex) else index
    places = index.get_indexer(pd.Index(times.ravel()))
    if isinstance(index, pd.DatetimeIndex) == (times.dtype.kind == "M"):
        skipped = (places < 0) & (times.ravel() > index.min()) & (times.ravel() < index.max())
        if skipped.any():
            raise ValueError(
                f"The scenario has no value at {moment_of(times.ravel()[skipped][0])}. Resample it "
                f"to the series' frequency, {history.data.series[0].freq_str}."
            )
    return places.reshape(times.shape)


def _values(
    history: History, name: str, value: Any, adds: bool, own: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """Read one entry of `set` or `add` as ``(cases, lags)``, with NaN where it gives none."""
    layout, first = history.layout, int(own.argmax())
    if adds and layout.categorical[first]:
        raise ValueError(f"{name!r} is a category, so nothing can be added to it. Use `set`.")
    if isinstance(value, TimeSeries):
        value = (value[name] if value.width > 1 else value).to_series()
    if isinstance(value, pd.Series):
        return np.append(value.to_numpy(float), np.nan)[_places(value.index, times, history)]
    numbers = as_numbers(history, first, list(np.ravel(np.array(value, object))), name)
    if np.ndim(value) == 0:
        return np.full(times.shape, numbers[0])
    if layout.kind[first] == STATIC or len(numbers) > max(layout.steps, layout.shape.output):
        raise ValueError(
            f"The scenario has {len(numbers)} values of {name!r}. A list has one for each forecast "
            f"step, up to {layout.steps}, and a static covariate takes a single value."
        )
    steps = pd.Series(numbers).reindex(layout.lag[own] - layout.shape.shift)
    return np.broadcast_to(steps.to_numpy(), times.shape)


def as_numbers(history: History, index: int, values: list[Any], name: str) -> np.ndarray:
    """Read the user's values for the variable of one input as the numbers that windows hold."""
    if texts := history.texts.get(history.layout.column[index]):
        numbers = np.array([texts.index(value) if value in texts else np.nan for value in values])
    else:
        numbers = pd.to_numeric(np.array(values, dtype=object), errors="coerce")
    if not len(numbers) or not np.isfinite(numbers).all():
        raise ValueError(f"The values for {name!r} must be {texts or 'finite numbers'}.")
    return numbers.astype(float)
