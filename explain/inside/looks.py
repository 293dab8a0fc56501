"""What `attention` and `internals` share: a look inside the network for each case."""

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
from darts_ext.explain.attribution.collect import MOST_BYTES
from darts_ext.explain.cases.case import Case
from darts_ext.explain.cases.planned import Cases
from darts_ext.explain.cases.selection import read_components

FORECAST = ["series", "origin", "component"]
# Each array's dimensions after the component, and its values for every component.
Readings = dict[str, tuple[tuple[str, ...], Tensor]]


def has_internals(cases: Cases) -> bool:
    """Return whether the model shows its inner workings, for at least one of the horizons."""
    function = cases.function
    return function.has_internals and function.horizons[0] <= cases.layout.shape.output


def look_inside(case: Case) -> Internals:
    """Return what the network does on its first pass over a case, one row per component."""
    return case.function.internals(case.inputs[None], case.series)


def first_pass_steps(case: Case) -> list[int]:
    """Return the positions of the horizons that lie within the output chunk."""
    return [h - 1 for h in case.function.horizons if h <= case.layout.shape.output]


def component_rows(case: Case) -> list[int]:
    """Return the rows of `look_inside` that belong to the case's components."""
    return [case.layout.names[TARGET].index(name) for name in case.function.components]


def lags_of(case: Case, steps: Tensor) -> np.ndarray:
    """Turn steps of a network's timeline, which skips `output_chunk_shift`, into lags."""
    lags = steps.cpu().numpy() - case.layout.shape.input
    return lags + case.layout.shape.shift * (lags >= 0)


def probe(
    cases: Cases,
    read: Callable[[Case, Internals], Readings],
    label: Callable[[Case, Internals], dict[str, Any]],
) -> xr.Dataset:
    """Stack what `read` finds in each case, under the coordinates that `label` gives."""
    if not has_internals(cases):
        raise ValueError(
            "Attention and other internals come from this package's models and Darts' TFTModel, "
            "for horizons within `output_chunk_length`. `explain` works for any model and horizon."
        )
    first = cases[0]
    inside = look_inside(first)
    arrays = _allocate(read(first, inside), len(cases), len(first.function.components))
    series, origins = [], []
    for row, (owner, origin, found) in enumerate(cases.stream(partial(_read_case, read))):
        series.append(owner)
        origins.append(origin)
        for name, values in found.items():
            arrays[name].values[row] = values
    coords = label(first, inside) | {
        "component": first.function.components,
        "series": ("case", series),
        "origin": ("case", pd.Index(origins).to_numpy()),
    }
    return xr.Dataset(arrays, coords, {"freq": cases.freq})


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
    ranks = [pd.DataFrame(values).rank(axis=1) for values in (first, second)]
    one, other = (rank.sub(rank.mean(axis=1), axis=0) for rank in ranks)
    norms = np.sqrt((one**2).sum(axis=1) * (other**2).sum(axis=1))
    return ((one * other).sum(axis=1) / norms).to_numpy()


def _allocate(readings: Readings, cases: int, components: int) -> dict[str, xr.Variable]:
    size = 4 * cases * components * sum(values[0].numel() for _, values in readings.values())
    if size > MOST_BYTES:
        raise ValueError(
            f"The internals of {cases:,} forecasts need {size / 2**30:.1f} GiB; the limit is "
            f"{MOST_BYTES / 2**30:.0f} GiB. Ask for fewer `origins`, `horizons` or components."
        )
    return {
        name: xr.Variable(
            ("case", "component", *dims), np.empty((cases, components, *values.shape[1:]), "f4")
        )
        for name, (dims, values) in readings.items()
    }


def _read_case(
    read: Callable[[Case, Internals], Readings], case: Case
) -> tuple[int, pd.Timestamp | int, dict[str, np.ndarray]]:
    readings, rows = read(case, look_inside(case)), component_rows(case)
    found = {
        name: one[rows].to("cpu", torch.float32).numpy() for name, (_, one) in readings.items()
    }
    return case.series, case.origin, found
