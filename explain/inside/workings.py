"""A network's gates, frequencies, variable selection and linear path, as labelled results."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr
from matplotlib.figure import Figure

from darts_ext.adapters.fitted.flat_inputs import TARGET, unique_labels
from darts_ext.adapters.fitted.internals import Internals
from darts_ext.explain.attribution.values import Attribution
from darts_ext.explain.cases.batch import Batch
from darts_ext.explain.cases.request import Request
from darts_ext.explain.inside import inside_plots, looks
from darts_ext.explain.words.durations import TimeUnits

PARTS = ("past", "future", "static")


@dataclass(frozen=True, eq=False)
class ModelInternals:
    """What a network did on its first pass, apart from attention.

    Each table has a row per series, origin and component, and is None if the model lacks that part.

    Attributes
    ----------
    data
        An `xarray.Dataset` whose arrays start with the dimensions ``case`` and ``component``. It
        holds those that the model has of ``gate`` (kernel_size), ``amplitude`` (period),
        ``past_selection`` (past_lag, past_variable), the same for ``future`` and ``static``, and
        ``linear_share``.
    """

    data: xr.Dataset

    @property
    def gates(self) -> pd.DataFrame | None:
        """The weight of each convolution branch, by its kernel size. A row adds up to one."""
        return self._table(self.data["gate"]) if "gate" in self.data else None

    @property
    def frequencies(self) -> pd.DataFrame | None:
        """The target's amplitude at each period that the model reads. Periods are in steps."""
        return self._table(self.data["amplitude"]) if "amplitude" in self.data else None

    @property
    def period_names(self) -> list[str]:
        """The columns of `frequencies` in units of time, such as ``"12 hours"``."""
        return self.data["period_name"].values.tolist() if "amplitude" in self.data else []

    @property
    def selection(self) -> pd.DataFrame | None:
        """Variable-selection weights, averaged over the steps. Each part adds up to one."""
        tables = {
            part: self._table(self.data[f"{part}_selection"].mean(f"{part}_lag"))
            for part in PARTS
            if f"{part}_selection" in self.data
        }
        return pd.concat(tables, axis=1, names=["part", "variable"]) if tables else None

    @property
    def linear_share(self) -> pd.Series | None:
        """How much of the forecast's shape takes the linear path, which attention cannot see.

        The forecast's departure from the window's level is the linear path's part plus the rest.
        This is the absolute size of the first over the size of both, from 0 to 1.
        """
        if "linear_share" not in self.data:
            return None
        values = self.data["linear_share"].values.ravel()
        return pd.Series(values, looks.forecast_index(self.data), name="linear_share")

    def selection_agreement(self, attribution: Attribution) -> pd.Series:
        """Rank the variables by selection weight and by measured effect, and correlate the two.

        Parameters
        ----------
        attribution
            Of the same forecasts.

        Returns
        -------
        pandas.Series
            Spearman's correlation per forecast, over the time-varying variables that differ from
            the baseline. It is NaN with fewer than three of them.
        """
        if (selection := self.selection) is None:
            raise ValueError("This model selects no variables; only a TFT does.")
        looks.check_same_forecasts(self.data, attribution.data)
        weights = selection.drop(columns="static", level="part", errors="ignore")
        weights = weights.T.groupby("variable").sum().T
        sizes = np.abs(attribution.data["attribution"].values).mean(axis=1)
        inputs = pd.DataFrame(sizes.reshape(len(weights), -1).T, attribution.data["label"].values)
        effects = inputs.groupby(level=0).sum().T
        names = weights.columns.intersection(effects.columns[effects.any()])
        values = looks.rank_correlation(weights[names].to_numpy(), effects[names].to_numpy())
        return pd.Series(values if len(names) > 2 else np.nan, weights.index, name="agreement")

    def plot(self, case: int = 0, component: str | None = None) -> Figure:
        """Draw every part that the model has.

        Parameters
        ----------
        case
            The position of a forecast among those asked for. Gates and the linear share are drawn
            over all origins of its series.
        component
            By default the first.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return inside_plots.plot_internals(self.data, list(map(str, self.data)), case, component)

    def plot_gates(self, case: int = 0, component: str | None = None) -> Figure:
        """Draw the gate weights over time.

        Parameters
        ----------
        case, component
            As in `plot`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return inside_plots.plot_internals(self.data, ["gate"], case, component)

    def plot_frequencies(self, case: int = 0, component: str | None = None) -> Figure:
        """Draw the amplitude at each period.

        Parameters
        ----------
        case, component
            As in `plot`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return inside_plots.plot_internals(self.data, ["amplitude"], case, component)

    def plot_selection(self, case: int = 0, component: str | None = None) -> Figure:
        """Draw the selection weights by variable and step.

        Parameters
        ----------
        case, component
            As in `plot`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return inside_plots.plot_internals(self.data, ["past_selection"], case, component)

    def _table(self, array: xr.DataArray) -> pd.DataFrame:
        values, columns = array.values.reshape(-1, array.shape[-1]), array[array.dims[-1]]
        return pd.DataFrame(values, looks.forecast_index(self.data), columns.to_index())


def internals(request: Request) -> ModelInternals:
    """Look inside the network for each case. `ForecastExplainer.internals` has the arguments."""
    data = looks.probe(request, _read, _label)
    if "amplitude" in data:
        names = [TimeUnits.of(request.freq).duration(period) for period in data["period"].values]
        data = data.assign_coords(period_name=("period", names))
    return ModelInternals(data)


def _read(batch: Batch, inside: Internals) -> looks.Readings:
    readings: looks.Readings = {
        f"{part}_selection": ((f"{part}_lag", f"{part}_variable"), weights)
        for part, weights in inside.selection.items()
    }
    if inside.gates is not None:
        readings["gate"] = ("kernel_size",), inside.gates
    if inside.amplitudes is not None:
        readings["amplitude"] = ("period",), inside.amplitudes * _slope(batch).to(inside.amplitudes)
    if inside.linear is not None and inside.rest is not None:
        steps = looks.first_pass_steps(batch)
        linear, rest = (part[:, steps].abs().sum(-1) for part in (inside.linear, inside.rest))
        readings["linear_share"] = (), (linear / (linear + rest)).nan_to_num()
    return readings


def _slope(batch: Batch) -> torch.Tensor:
    """The user's units per unit of the model's, ``(rows, 1)``, behind a `Scaler`."""
    own = batch.layout.split(batch.inputs)[TARGET]
    scaled = batch.function.scaling.to_model(TARGET, own, batch.series)
    sizes = [(x - x.nanmean(1, keepdim=True)).abs().nansum(1) for x in (own, scaled)]
    return (sizes[0] / sizes[1]).nan_to_num(1.0).reshape(-1, 1)


def _label(batch: Batch, inside: Internals) -> dict[str, Any]:
    shape, layout = batch.layout.shape, batch.layout
    lags = {
        "past": np.arange(-shape.input, 0),
        "future": shape.shift + np.arange(shape.output),
        "static": [0],
    }
    coords: dict[str, Any] = {}
    for part, variables in inside.selection_variables.items():
        known = dict(zip(layout.variables, layout.labels, strict=True))
        labels = zip(variables, unique_labels(variables), strict=True)
        coords[f"{part}_variable"] = [known.get((kind, name), own) for (kind, name), own in labels]
        coords[f"{part}_lag"] = lags[part]
    if inside.gates is not None:
        coords["kernel_size"] = list(inside.kernel_sizes)
    if inside.periods is not None:
        coords["period"] = inside.periods.cpu().double().numpy()
    return coords
