"""What `attention` and `internals` share: a look inside the network for each batch."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr
from torch import Tensor

from darts_ext.adapters.fitted.flat_inputs import TARGET
from darts_ext.adapters.fitted.internals import Internals
from darts_ext.explain.attribution.collect import Arrays, gather
from darts_ext.explain.cases.batch import Batch
from darts_ext.explain.cases.request import Request
from darts_ext.explain.cases.selection import read_components

FORECAST = ["series", "origin", "component"]
# Each array's dimensions after the component, and its values in a row per case and component.
Readings = dict[str, tuple[tuple[str, ...], Tensor]]


def has_internals(request: Request) -> bool:
    """Return whether the model shows its inner workings, for at least one of the horizons."""
    function = request.function
    return function.has_internals and function.horizons[0] <= request.layout.shape.output


def look_inside(batch: Batch) -> Internals:
    """Return what the network does on its first pass, in a row per case and component."""
    return batch.function.internals(batch.inputs, batch.series)


def first_pass_steps(batch: Batch) -> list[int]:
    """Return the positions of the horizons that lie within the output chunk."""
    return [h - 1 for h in batch.function.horizons if h <= batch.layout.shape.output]


def lags_of(batch: Batch, steps: Tensor) -> np.ndarray:
    """Turn steps of a network's timeline, which skips `output_chunk_shift`, into lags."""
    lags = steps.cpu().numpy() - batch.layout.shape.input
    return lags + batch.layout.shape.shift * (lags >= 0)


def probe(
    request: Request,
    read: Callable[[Batch, Internals], Readings],
    label: Callable[[Batch, Internals], dict[str, Any]],
) -> xr.Dataset:
    """Stack what `read` finds in each batch, under the coordinates that `label` gives."""
    if not has_internals(request):
        raise ValueError(
            "Attention and other internals come from this package's models and Darts' TFTModel, "
            "for horizons within `output_chunk_length`. `explain` works for any model and horizon."
        )
    first = request.read([0])
    coords = label(first, look_inside(first)) | {"component": request.function.components}
    data = gather(request, partial(read_inside, read))
    return data.assign_coords(coords).assign_attrs(freq=request.freq)


def read_inside(read: Callable[[Batch, Internals], Readings], batch: Batch) -> Arrays:
    """Apply `read` a pass at a time, and keep the components that were asked for."""
    columns = [batch.layout.names[TARGET].index(name) for name in batch.function.components]
    parts = map(batch.take, np.array_split(np.arange(len(batch)), -(-len(batch) // batch.rows)))
    found = [read(part, look_inside(part)) for part in parts]
    return {
        name: (
            ("component", *dims),
            torch.cat([one[name][1] for one in found])
            .unflatten(0, (len(batch), -1))[:, columns]
            .to("cpu", torch.float32),
        )
        for name, (dims, _) in found[0].items()
    }


def forecast_index(data: xr.Dataset) -> pd.MultiIndex:
    """Return a series, origin and component for each row of the flattened first two dimensions."""
    count = data.sizes["component"]
    levels = [data[name].to_index().repeat(count) for name in FORECAST[:2]]
    components = np.tile(data["component"].values, data.sizes["case"])
    return pd.MultiIndex.from_arrays([*levels, components], names=FORECAST)


def one_forecast(data: xr.Dataset, case: int, component: str | None) -> xr.Dataset:
    """Select a case by position and a component by name, by default the first."""
    if not -data.sizes["case"] <= case < data.sizes["case"]:
        raise ValueError(f"`case` must be below {data.sizes['case']}, not {case}.")
    name = read_components(component, data["component"].values.tolist())[0]
    return data.isel(case=case).sel(component=name)


def check_same_forecasts(first: xr.Dataset, second: xr.Dataset) -> None:
    """Refuse to compare results that describe different forecasts."""
    if not forecast_index(first).equals(forecast_index(second)):
        raise ValueError(
            "These results describe different forecasts. Compute them with the same data, "
            "`origins` and `target_components`."
        )


def rank_correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return Spearman's correlation for each row, NaN where one side is constant."""
    one, other = (pd.DataFrame(values).rank(axis=1) for values in (first, second))
    with np.errstate(invalid="ignore", divide="ignore"):
        return one.corrwith(other, axis=1).to_numpy()
