"""Global importance: the size of the attributions over many forecasts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from torch import Tensor

from darts_ext.explain import methods
from darts_ext.explain.attribution.collect import (
    check_size,
    describe,
    explain_case,
    warn_of_uncompared,
)
from darts_ext.explain.attribution.drawings import draw_bars, draw_heat
from darts_ext.explain.cases.case import Case
from darts_ext.explain.cases.planned import Cases
from darts_ext.explain.cases.selection import read_components
from darts_ext.support.plotting import label, new_figure


@dataclass(frozen=True, eq=False)
class Importance:
    """Mean absolute attributions, in the forecast's units.

    Each table is of one target component, by default the first.

    Attributes
    ----------
    inputs
        ``(horizon, component, input)``: each lag of each variable on its own.
    variables
        ``(horizon, component, label)``: each variable's lags summed first, so that effects which
        cancel within a forecast do not count.
    forecasts
        How many forecasts were explained.
    """

    inputs: xr.DataArray
    variables: xr.DataArray
    forecasts: int

    def by_variable(self, component: str | None = None) -> pd.DataFrame:
        """Return each variable's ``importance`` and ``share`` of the total, largest first."""
        sizes = self.by_horizon(component).mean().sort_values(ascending=False)
        return pd.DataFrame({"importance": sizes, "share": sizes / (sizes.sum() or 1.0)})

    def by_horizon(self, component: str | None = None) -> pd.DataFrame:
        """Return a row per horizon and a column per variable."""
        table = pd.DataFrame(self.variables.sel(component=self._one(component)).to_pandas())
        return table.rename_axis(columns="variable")

    def by_lag(self, component: str | None = None) -> pd.DataFrame:
        """Return a row per lag and a column per variable, NaN where it has no such lag."""
        sizes = self.inputs.sel(component=self._one(component)).mean("horizon")
        long = sizes.to_dataframe("size").dropna(subset="lag").astype({"lag": int})
        table = long.pivot(index="lag", columns="label", values="size")
        return table[long["label"].unique()].rename_axis(columns="variable")

    def plot(self, top: int = 10, component: str | None = None) -> Figure:
        """Draw the `top` variables' importance overall, by lag and by horizon."""
        sizes = self.by_variable(component)["importance"].iloc[:top]
        by_horizon = self.by_horizon(component)[sizes.index].T
        panels = 3 if by_horizon.shape[1] > 1 else 2
        figure, axes = new_figure(1, panels, size=(12, 1.8 + 0.34 * len(sizes)), sharey=True)
        draw_bars(axes[0], sizes, signed=False)
        axes[0].set_xlabel("mean absolute effect")
        draw_heat(axes[1], self.by_lag(component).T.reindex(sizes.index), False, "per step")
        if panels == 3:
            draw_heat(axes[2], by_horizon, False, "per horizon")
            axes[2].set_xlabel("horizon")
        title = f"What drives {self._one(component)}, over {self.forecasts:,} forecasts"
        figure.suptitle(label(title, width=100), fontsize="medium")
        return figure

    def _one(self, component: str | None) -> str:
        return read_components(component, self.inputs["component"].values.tolist())[0]


def importance(cases: Cases, method: str = "integrated_gradients", **options: Any) -> Importance:
    """Average absolute attributions over some cases, holding only the running sums."""
    check_size(cases, 1)
    warn_of_uncompared(cases)
    starts = np.unique(cases.layout.variable_id, return_index=True)[1]
    inputs = np.zeros((*cases.function.shape, len(cases.layout)))
    variables = np.zeros((*cases.function.shape, len(starts)))
    for values in cases.stream(partial(_attribution, methods.find(method, **options))):
        inputs += np.abs(values) / len(cases)
        variables += np.abs(np.add.reduceat(values, starts, axis=-1)) / len(cases)
    coords, outputs = describe(cases), ("horizon", "component")
    by_label = {name: coords[name] for name in outputs} | {"label": cases.layout.labels}
    return Importance(
        xr.DataArray(inputs, coords, (*outputs, "input")),
        xr.DataArray(variables, by_label, (*outputs, "label")),
        len(cases),
    )


def _attribution(method: Callable[[Case], Tensor], case: Case) -> np.ndarray:
    return explain_case(method, case)["attribution"]
