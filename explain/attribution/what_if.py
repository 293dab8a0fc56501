"""What the model would forecast from other inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr
from matplotlib.figure import Figure

from darts_ext.adapters.fitted.flat_inputs import FUTURE, TARGET
from darts_ext.explain.attribution.collect import OUTPUT, Arrays, describe, gather
from darts_ext.explain.cases.batch import Batch
from darts_ext.explain.cases.request import Request
from darts_ext.explain.cases.scenario import as_numbers
from darts_ext.explain.cases.selection import read_components
from darts_ext.support import plotting
from darts_ext.support.plotting import label, new_figure

_POINTS = 21
_MOST_CURVES = 30  # drawn behind their mean


@dataclass(frozen=True, eq=False)
class WhatIf:
    """Forecasts from changed inputs. They show what the model does, not what causes what.

    Attributes
    ----------
    variable
        The covariate, or the scenario in words.
    mode
        ``"set"`` if the covariate was set to each value, ``"add"`` if each value was added to it,
        or ``"scenario"``, which is then the only value.
    data
        An `xarray.Dataset` with ``forecast`` over ``(case, value, horizon, component)``, the
        ``unchanged`` forecast, and the ``time`` of each step.
    categorical
        Whether the values are categories.
    """

    variable: str
    mode: str
    data: xr.Dataset
    categorical: bool

    def curve(self) -> pd.DataFrame:
        """Tabulate what `plot` draws.

        Returns
        -------
        pandas.DataFrame
            For a covariate, the mean forecast: a row per value and a column per component. For a
            scenario, ``forecast``, ``unchanged`` and their ``change`` by time, and before that by
            series, origin and component where there are several.
        """
        if self.mode != "scenario":
            return pd.DataFrame(self.data["forecast"].mean(("case", "horizon")).to_pandas())
        table = self.to_dataframe().assign(change=lambda x: x["forecast"] - x["unchanged"])
        keys = [key for key in ("series", "origin", "component") if table[key].nunique() > 1]
        return table.set_index([*keys, "time"])[["forecast", "unchanged", "change"]].sort_index()

    def to_dataframe(self) -> pd.DataFrame:
        """Return a row per series, origin, value, horizon and component.

        Returns
        -------
        pandas.DataFrame
            Those, the ``forecast``, the ``unchanged`` forecast and the ``time``.
        """
        table = self.data.to_dataframe(("case", "value", *OUTPUT)).reset_index()
        return table[["series", "origin", "value", *OUTPUT, "forecast", "unchanged", "time"]]

    def plot(self, component: str | None = None) -> Figure:
        """Draw the mean forecast against the values, or a scenario's forecast step by step.

        Parameters
        ----------
        component
            By default the first. A scenario's is summed over the series.

        Returns
        -------
        matplotlib.figure.Figure
        """
        name = read_components(component, self.data["component"].values.tolist())[0]
        if self.mode == "scenario":
            return self._plot_steps(name)
        data = self.data.sel(component=name).mean("horizon")
        values, style = data["value"].values, "o" if self.categorical else "-"
        places = np.arange(len(values)) if self.categorical else values
        figure, axes = new_figure(size=(7, 4))
        if data.sizes["case"] > 1:
            each = data["forecast"].values[:: -(-data.sizes["case"] // _MOST_CURVES)]
            axes.plot(places, each.T, style, color=plotting.MUTED, alpha=0.3, linewidth=0.8)
        mean = data["forecast"].mean("case")
        axes.plot(places, mean, style, color=plotting.FORECAST, label="with the change")
        axes.axhline(data["unchanged"].mean(), color=plotting.ACTUAL, ls=":", label="as it is")
        if self.categorical:
            axes.set_xticks(places, [label(value, width=12) for value in values])
        axes.set_xlabel(label(("added to " if self.mode == "add" else "") + self.variable, 70))
        axes.set_ylabel(label(f"mean forecast of {name}", 40))
        axes.legend(frameon=False)
        return figure

    def _plot_steps(self, name: str) -> Figure:
        table = self.to_dataframe().query("component == @name")
        figure, (axes, change) = new_figure(2, size=(9, 4.6), sharex=True, height_ratios=(2, 1))
        for _, own in table.groupby("origin"):
            new, old = own.groupby("time")[["forecast", "unchanged"]].sum().T.to_numpy()
            times = np.unique(own["time"])
            style: dict[str, Any] = {"marker": "o" if len(times) == 1 else ""}
            axes.plot(times, new, color=plotting.FORECAST, label="in the scenario", **style)
            axes.plot(times, old, ":", color=plotting.ACTUAL, label="as it is", **style)
            change.plot(times, new - old, color=plotting.RAISES, **style)
        change.axhline(0, color=plotting.MUTED, linewidth=0.8)
        change.set_ylabel("change")
        axes.set_ylabel(label("total of " * (table["series"].nunique() > 1) + name, 28, 2))
        axes.set_title(label(self.variable, 90, 2), fontsize="medium", loc="left")
        axes.legend(handles=axes.lines[:2], frameon=False)
        plotting.time_axis(change, pd.Index(table["time"]))
        return figure


def what_if(
    request: Request,
    variable: str,
    values: Sequence[Any] | None = None,
    mode: str = "set",
    lags: Sequence[int] | None = None,
) -> WhatIf:
    """Forecast each case again for each value. `ForecastExplainer.what_if` has the arguments."""
    chosen, history = _inputs_to_change(request, variable, lags), request.history
    first = int(chosen.argmax())
    categorical = bool(request.layout.categorical[first])
    if mode not in (modes := ["set"] if categorical else ["set", "add"]):
        raise ValueError(f"`mode` for {variable!r} must be one of {modes}, not {mode!r}.")
    if values is None:
        texts = history.texts.get(request.layout.column[first])
        values = texts or _usual_range(history.observed(first), categorical, mode).tolist()
    numbers = torch.from_numpy(as_numbers(history, first, list(values), variable))
    data = gather(request, partial(_over_values, torch.from_numpy(chosen), numbers, mode))
    return WhatIf(variable, mode, _labelled(request, data, list(values)), categorical)


def in_scenario(request: Request, description: str) -> WhatIf:
    """Forecast a request whose baseline is a scenario."""
    data = _labelled(request, gather(request, _in_scenario), ["scenario"])
    return WhatIf(description, "scenario", data, False)


def _labelled(request: Request, data: xr.Dataset, values: list[Any]) -> xr.Dataset:
    outputs = {name: describe(request)[name].values for name in OUTPUT}
    return data.set_coords("time").assign_coords(outputs | {"value": values})


def _inputs_to_change(request: Request, variable: str, lags: Sequence[int] | None) -> np.ndarray:
    layout = request.layout
    kinds = (kind for kind, _ in layout.variables)
    known = [name for name, kind in zip(layout.labels, kinds, strict=True) if kind != TARGET]
    if variable not in known:
        raise ValueError(f"Unknown covariate {variable!r}. Choose one of {known}.")
    own = layout.variable_id == layout.labels.index(variable)
    if lags is None:
        return own & ((layout.kind != FUTURE) | (layout.lag >= 0))
    if not len(lags) or not np.isin(lags, layout.lag[own]).all():
        first, last = layout.lag[own][[0, -1]]
        raise ValueError(f"`lags` must be among those of {variable!r}, from {first} to {last}.")
    return own & np.isin(layout.lag, lags)


def _usual_range(seen: np.ndarray, categorical: bool, mode: str) -> np.ndarray:
    if mode == "add":
        return np.linspace(-1, 1, _POINTS) * seen.std()
    if len(distinct := np.unique(seen)) <= _POINTS or categorical:
        return distinct
    low, high = np.quantile(seen, [0.01, 0.99])
    return np.linspace(low, high, _POINTS)


def _over_values(chosen: torch.Tensor, numbers: torch.Tensor, mode: str, batch: Batch) -> Arrays:
    forecasts, cases = [], np.arange(len(batch))
    for some in numbers.split(max(batch.rows // len(batch), 1)):
        changed = some[:, None, None] + (batch.inputs if mode == "add" else 0)
        windows = torch.where(chosen, changed, batch.inputs).flatten(0, 1)
        forecasts += batch.forecast(windows, np.tile(cases, len(some))).split(len(batch))
    return _arrays(batch, torch.stack(forecasts, dim=1))


def _in_scenario(batch: Batch) -> Arrays:
    return _arrays(batch, batch.baseline_forecasts[:, None])


def _arrays(batch: Batch, forecasts: torch.Tensor) -> Arrays:
    steps = np.add(batch.function.lags, batch.layout.shape.input)[: batch.function.shape[0]]
    return {
        "forecast": (("value", *OUTPUT), forecasts),
        "unchanged": (OUTPUT, batch.forecasts),
        "time": (("horizon",), batch.timelines[:, steps]),
    }
