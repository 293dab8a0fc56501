"""What the model would forecast if one covariate had other values."""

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
from darts_ext.explain.attribution.collect import describe
from darts_ext.explain.cases.case import Case
from darts_ext.explain.cases.planned import Cases
from darts_ext.explain.cases.selection import read_components
from darts_ext.support import plotting
from darts_ext.support.plotting import label, new_figure

_POINTS = 21
_MOST_CURVES = 30  # drawn behind their mean


@dataclass(frozen=True, eq=False)
class WhatIf:
    """Forecasts with one covariate changed. They show what the model does, not what causes what.

    Attributes
    ----------
    variable
        The covariate.
    mode
        ``"set"`` if it was set to each value, ``"add"`` if each value was added to it.
    data
        An `xarray.Dataset` with ``forecast`` over ``(case, value, horizon, component)``, and the
        ``unchanged`` forecast.
    categorical
        Whether the values are categories.
    """

    variable: str
    mode: str
    data: xr.Dataset
    categorical: bool

    def curve(self) -> pd.DataFrame:
        """Return the mean forecast: a row per value and a column per target component."""
        return pd.DataFrame(self.data["forecast"].mean(("case", "horizon")).to_pandas())

    def to_dataframe(self) -> pd.DataFrame:
        """Return a row per series, origin, value, horizon and component."""
        table = self.data.to_dataframe(("case", "value", "horizon", "component")).reset_index()
        return table[["series", "origin", "value", "horizon", "component", "forecast", "unchanged"]]

    def plot(self, component: str | None = None) -> Figure:
        """Draw the mean forecast of a component, by default the first, against the values."""
        name = read_components(component, self.data["component"].values.tolist())[0]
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


def what_if(
    cases: Cases,
    variable: str,
    values: Sequence[Any] | None = None,
    mode: str = "set",
    lags: Sequence[int] | None = None,
) -> WhatIf:
    """Forecast each case again for each value. `ForecastExplainer.what_if` has the arguments."""
    chosen = _inputs_to_change(cases, variable, lags)
    first = int(chosen.argmax())
    categorical = bool(cases.layout.categorical[first])
    if mode not in (modes := ["set"] if categorical else ["set", "add"]):
        raise ValueError(f"`mode` for {variable!r} must be one of {modes}, not {mode!r}.")
    texts = cases.texts.get(cases.layout.column[first])
    if values is None:
        values = texts or _usual_range(cases.panel.observed(first), categorical, mode).tolist()
    numbers = _as_numbers(variable, list(values), texts)

    results = cases.map(partial(_forecasts, torch.from_numpy(chosen), numbers, mode))
    series, origins, forecasts = zip(*results, strict=True)
    stacked, outputs = np.stack(forecasts), ("horizon", "component")
    data = xr.Dataset(
        {
            "forecast": (("case", "value", *outputs), stacked[:, 1:]),
            "unchanged": (("case", *outputs), stacked[:, 0]),
        },
        {name: describe(cases)[name] for name in outputs}
        | {"value": list(values), "series": ("case", list(series))}
        | {"origin": ("case", pd.Index(origins).to_numpy())},
    )
    return WhatIf(variable, mode, data, categorical)


def _inputs_to_change(cases: Cases, variable: str, lags: Sequence[int] | None) -> np.ndarray:
    layout = cases.layout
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


def _as_numbers(variable: str, values: list[Any], texts: list[str] | None) -> torch.Tensor:
    if texts:
        numbers = np.array([texts.index(value) if value in texts else np.nan for value in values])
    else:
        numbers = pd.to_numeric(np.array(values, dtype=object), errors="coerce")
    if not len(numbers) or not np.isfinite(numbers).all():
        raise ValueError(f"`values` for {variable!r} must be {texts or 'finite numbers'}.")
    return torch.tensor(numbers, dtype=torch.float64)


def _forecasts(
    chosen: torch.Tensor, numbers: torch.Tensor, mode: str, case: Case
) -> tuple[int, pd.Timestamp | int, np.ndarray]:
    """The forecast as it is, and then one for each number."""
    changed = numbers[:, None] + (case.inputs if mode == "add" else 0)
    windows = torch.cat([case.inputs[None], torch.where(chosen, changed, case.inputs)])
    return case.series, case.origin, case.forecast(windows).numpy()
