"""Global importance: what each input does over many forecasts, or to their error."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from scipy import stats
from torch import Tensor

from darts_ext.explain import methods
from darts_ext.explain.attribution.collect import (
    OUTPUT,
    Arrays,
    attribute,
    check_size,
    describe,
    gather,
)
from darts_ext.explain.attribution.drawings import draw_bars, draw_heat
from darts_ext.explain.attribution.grouping import by_driver
from darts_ext.explain.cases.batch import Batch
from darts_ext.explain.cases.request import Request
from darts_ext.explain.cases.selection import read_components
from darts_ext.explain.methods._blends import occlude
from darts_ext.explain.words.naming import plain_name
from darts_ext.support.plotting import label, new_figure

_BLOCKS = 12  # of neighbouring forecasts, whose errors are too alike to count one by one
_TOLERANCE = 0.1  # errors of integration average out over many forecasts
_MOST_DRAWN = 4  # components


@dataclass(frozen=True, eq=False)
class Importance:
    """Each input's mean absolute effect, or the rise in error without it, in the target's units.

    With several targets, each table has the component as its first index, unless one is named.

    Attributes
    ----------
    inputs
        ``(horizon, component, input)``: each lag of each variable on its own. None against the
        error.
    variables
        ``(horizon, component, label)``: by driver, as in `Attribution.by_variable`, so that effects
        which cancel within a forecast do not count. Against the error, by whole variable.
    forecasts
        How many forecasts were measured.
    margin
        ``(component, label)``: half the 95% interval of the rise in error, or None.
    """

    inputs: xr.DataArray | None
    variables: xr.DataArray
    forecasts: int
    margin: xr.DataArray | None = None

    def by_variable(self, component: str | None = None) -> pd.DataFrame:
        """Rank the variables, most important first.

        Parameters
        ----------
        component
            One target. By default all.

        Returns
        -------
        pandas.DataFrame
            ``importance`` and its ``share``. Against the error also its 95% interval, ``low`` and
            ``high``, and a ``verdict``: ``"helps"``, ``"harms"`` or ``"no clear effect"``.
        """

        def table(name: str) -> pd.DataFrame:
            sizes = self.by_horizon(name).mean().sort_values(ascending=False)
            found = pd.DataFrame({"importance": sizes, "share": sizes / (sizes.abs().sum() or 1)})
            if self.margin is None:
                return found
            margin = self.margin.sel(component=name).to_series()[sizes.index].to_numpy()
            low, high = sizes - margin, sizes + margin
            verdict = np.select([low > 0, high < 0], ["helps", "harms"], "no clear effect")
            return found.assign(low=low, high=high, verdict=verdict)

        return self._each(table, component)

    def by_horizon(self, component: str | None = None) -> pd.DataFrame:
        """Split the importance by horizon.

        Parameters
        ----------
        component
            One target. By default all.

        Returns
        -------
        pandas.DataFrame
            A row per horizon and a column per variable.
        """

        def table(name: str) -> pd.DataFrame:
            found = pd.DataFrame(self.variables.sel(component=name).to_pandas())
            # A target's own past is its recent history.
            own = [name] if self.margin is None else []
            return found.drop(columns=own, errors="ignore").rename_axis(columns="variable")

        return self._each(table, component)

    def by_lag(self, component: str | None = None) -> pd.DataFrame:
        """Split the importance by lag. A future covariate's past is under its own name here.

        Parameters
        ----------
        component
            One target. By default all.

        Returns
        -------
        pandas.DataFrame
            A row per lag and a column per variable, NaN where it has no such lag.
        """
        if (inputs := self.inputs) is None:
            raise ValueError("Only against='forecast' measures single lags. Use `by_variable`.")

        def table(name: str) -> pd.DataFrame:
            sizes = inputs.sel(component=name).mean("horizon")
            long = sizes.to_dataframe("size").dropna(subset="lag").astype({"lag": int})
            found = long.pivot(index="lag", columns="label", values="size")
            return found[long["label"].unique()].rename_axis(columns="variable")

        return self._each(table, component)

    def plot(self, top: int = 10, component: str | None = None) -> Figure:
        """Draw the importance overall, by horizon and by lag.

        Parameters
        ----------
        top
            How many variables to draw. Those that do harm are always drawn.
        component
            One target. By default a row for each of the first four.

        Returns
        -------
        matplotlib.figure.Figure
        """
        names = self._components(component)[:_MOST_DRAWN]
        panels = 1 + (self.variables.sizes["horizon"] > 1) + (self.inputs is not None)
        height = 1.8 + 0.34 * min(top, self.variables.sizes["label"])
        size = (12 if panels > 1 else 7, height * len(names))
        figure, rows = new_figure(len(names), panels, size=size, squeeze=False)
        for name, (bars, *others) in zip(names, rows, strict=True):
            table = self.by_variable(name)
            harms = table.get("verdict", pd.Series("", table.index)) == "harms"
            table, signed = table[(np.arange(len(table)) < top) | harms], self.margin is not None
            errors = table["high"] - table["importance"] if signed else None
            sizes = table["importance"].rename(
                {one: f"{one} (harms)" for one in harms.index[harms]}
            )
            draw_bars(bars, sizes, False, errors)
            bars.set_xlabel("rise in error without it" if signed else "mean absolute effect")
            title = f"{name}, over {self.forecasts:,} forecasts"
            bars.set_title(label(title, 50, 2), fontsize="medium", loc="left")
            if self.variables.sizes["horizon"] > 1:
                draw_heat(others[0], self.by_horizon(name)[table.index].T, signed, "per horizon")
                others[0].set(xlabel="horizon", yticks=[])
            if self.inputs is not None:
                lags = self.by_lag(name).T
                lags = lags.loc[lags.sum(axis=1).nlargest(top).index]
                draw_heat(others[-1], lags, False, "per step")
                others[-1].set_yticks(range(len(lags)), [label(x, 20, 1) for x in lags.index])
        return figure

    def _components(self, component: str | None) -> list[str]:
        return read_components(component, self.variables["component"].values.tolist())

    def _each(self, table: Callable[[str], pd.DataFrame], component: str | None) -> pd.DataFrame:
        tables = {name: table(name) for name in self._components(component)}
        return pd.concat(tables, names=["component"]) if len(tables) > 1 else tables.popitem()[1]


def importance(request: Request, method: str | None = None, **options: Any) -> Importance:
    """Average absolute attributions over a request, holding only the running sums."""
    labels = describe(request)
    check_size(request, 8 * int(np.prod(request.function.shape)) * len(request.layout))
    if (method := method or methods.default(request.function)) == "integrated_gradients":
        options = {"tolerance": _TOLERANCE} | options
    explain = methods.find(method, **options)
    inputs: Any = 0
    drivers: Any = 0
    for each, summed in request.stream(partial(_sizes, explain, labels)):
        inputs, drivers = inputs + each / len(request), drivers + summed / len(request)
    outputs = {name: labels[name].values for name in OUTPUT}
    return Importance(
        xr.DataArray(inputs, labels.coords, (*OUTPUT, "input")),
        drivers.rename(driver="label").assign_coords(outputs),
        len(request),
    )


def importance_for_error(request: Request) -> Importance:
    """Measure how far the absolute error rises when each variable takes the baselines' values."""
    labels = describe(request)
    ids, names = pd.factorize(np.array([plain_name(name) for name in labels["label"].values]))
    data = gather(request, partial(_rises, ids)).sortby(["origin", "series"])
    rises = data["rise"].dropna("case", how="all")
    if not rises.size:
        raise ValueError(
            "against='error' needs the actual values, but the series holds none after these "
            "origins. Pass earlier `origins`, or a series that goes on after them."
        )
    if (seen := request.seen_until) is None or rises["origin"].to_index()[0] <= seen:
        warnings.warn(
            "The model may have been trained on these forecasts' outcomes, which makes useless "
            "inputs look helpful. Pass a series that goes on after the training data.",
            stacklevel=4,
        )
    rises = rises.assign_coords({name: labels[name].values for name in OUTPUT} | {"label": names})
    count, each = rises.sizes["case"], rises.mean("horizon")
    times, distinct = pd.factorize(rises["origin"].values)
    ranks = times if len(distinct) > 2 else np.arange(count)  # series err together at one origin
    blocks = each.groupby(xr.DataArray(ranks * _BLOCKS // (ranks[-1] + 1), dims="case")).mean()
    known = blocks.count("group")
    spread = np.sqrt(((blocks - blocks.mean("group")) ** 2).sum("group") / (known - 1) / known)
    return Importance(None, rises.mean("case"), count, spread * stats.t.ppf(0.975, known - 1))


def _sizes(
    method: Callable[[Batch], Tensor], labels: xr.Dataset, batch: Batch
) -> tuple[np.ndarray, xr.DataArray]:
    values = attribute(method, batch).numpy()
    return np.abs(values).sum(axis=0), abs(by_driver(labels, values)).sum("case")


def _rises(ids: np.ndarray, batch: Batch) -> Arrays:
    errors = (batch.forecasts - batch.truth)[..., None]
    without = errors - occlude(batch, ids).unflatten(1, batch.function.shape)
    return {"rise": ((*OUTPUT, "label"), without.abs() - errors.abs())}
