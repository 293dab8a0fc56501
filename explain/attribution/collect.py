"""Running work over the batches of a request, into one labelled dataset."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr
from torch import Tensor

from darts_ext.adapters.data.schema import values_of
from darts_ext.adapters.data.windows import time_at
from darts_ext.explain import methods
from darts_ext.explain.attribution.grouping import HISTORY, REST
from darts_ext.explain.cases.batch import Batch
from darts_ext.explain.cases.history import position_in
from darts_ext.explain.cases.request import Request
from darts_ext.explain.words.naming import is_encoded

MOST_BYTES = 2**31
OUTPUT = ("horizon", "component")
# For each name, the dimensions after the case, and the values for a batch.
Arrays = dict[str, tuple[tuple[str, ...], Any]]
_REST = {"revision": "new observations", "miss": "what remains"}


def gather(request: Request, read: Callable[[Batch], Arrays]) -> xr.Dataset:
    """Stack what `read` finds in each batch, with each case's ``series`` and ``origin``."""
    arrays: dict[str, xr.Variable] = {}
    done = 0
    for origins, found in request.stream(partial(_with_origins, read)):
        parts = {name: np.asarray(values) for name, (_, values) in found.items()}
        if not arrays:
            check_size(request, len(request) * sum(part[:1].nbytes for part in parts.values()))
        for name, part in (parts | {"origin": origins}).items():
            if name not in arrays:
                dims = ("case", *(found[name][0] if name in found else ()))
                arrays[name] = xr.Variable(
                    dims, np.empty_like(part, shape=(len(request), *part.shape[1:]))
                )
            arrays[name].values[done : done + len(origins)] = part
        done += len(origins)
    return xr.Dataset(arrays, {"series": ("case", request.series)}).set_coords("origin")


def collect(
    request: Request,
    method: str | None = None,
    also: Callable[[Batch], Arrays] | None = None,
    **options: Any,
) -> xr.Dataset:
    """Return the dataset that `Attribution` wraps, and in it what `also` finds in each batch."""
    horizons, components = request.function.shape
    check_size(request, 8 * len(request) * (horizons * components + 3) * len(request.layout))
    method = method or methods.default(request.function)
    data = gather(request, partial(_explain, methods.find(method, **options), also))
    texts = ["comparison", "baseline", "baseline_origins", "baseline_series"]
    data = data.assign({name: data[name].astype(str) for name in texts}).set_coords(
        [*texts, "time"]
    )
    comparison, labels = str(data["comparison"].values[0]), describe(request)
    low, high, seen = _seen_range(request)
    layout, function = request.layout, request.function
    data = data.assign_coords(labels.coords).assign_coords(
        step=np.arange(data.sizes["step"]) - layout.shape.input,
        categorical=("input", layout.categorical),
        seen_low=("input", low),
        seen_high=("input", high),
    )
    data.attrs = {
        "method": method,
        "output": function.output.choice,
        "history": _REST[comparison] if comparison == "revision" else HISTORY,
        "seen": seen,
        "intermittent": request.is_intermittent,
        "freq": request.freq,
        "season_length": request.history.season,
        "shift": layout.shape.shift,
        "forecast_lags": function.lags,
        "static_rows": list(layout.static_rows),
        "categories": request.history.texts,
        "listed": request.foreground.listed,
    }
    return _with_rest(data, _REST[comparison]) if comparison in _REST else data


def attribute(method: Callable[[Batch], Tensor], batch: Batch) -> Tensor:
    """Apply a method to finite forecasts, giving ``(cases, horizons, components, inputs)``."""
    finite = (batch.forecasts + batch.mean(batch.baseline_forecasts)).isfinite().flatten(1).all(1)
    for case in np.flatnonzero(~finite)[:1]:
        raise ValueError(
            f"The forecast for series {batch.series[case]} from {pd.Index(batch.origins)[case]}, "
            "or from its baseline, is not finite. Check the model with `predict`; its training may "
            "have diverged."
        )
    return method(batch).unflatten(1, batch.function.shape)


def check_size(request: Request, size: int) -> None:
    """Refuse a result of `size` bytes if that exceeds `MOST_BYTES`."""
    if size > MOST_BYTES:
        horizons, components = request.function.shape
        raise ValueError(
            f"The result for {len(request):,} forecasts x {horizons:,} horizons x {components:,} "
            f"components x {len(request.layout):,} inputs needs {size / 2**30:.1f} GiB; the limit "
            f"is {MOST_BYTES / 2**30:.0f} GiB. Narrow it with reduce='mean', `horizons`, "
            "`target_components` or fewer `origins`, or use `importance`, which keeps only sums."
        )


def describe(request: Request) -> xr.Dataset:
    """Return the coordinates of the outputs and the inputs."""
    layout, function = request.layout, request.function
    coords = {
        "horizon": [function.reduce] if function.reduce else function.horizons,
        "component": function.components,
        "kind": ("input", layout.kind),
        "variable": ("input", layout.variable),
        "label": ("input", np.array(layout.labels)[layout.variable_id]),
        "lag": ("input", np.where(layout.static, np.nan, layout.lag)),
    }
    return xr.Dataset(coords=coords, attrs={"history": HISTORY})


def _with_origins(read: Callable[[Batch], Arrays], batch: Batch) -> tuple[np.ndarray, Arrays]:
    return batch.origins, read(batch)


def _explain(
    method: Callable[[Batch], Tensor], also: Callable[[Batch], Arrays] | None, batch: Batch
) -> Arrays:
    attribution, usual = attribute(method, batch), batch.mean(batch.baseline_forecasts)
    known, coded = ~batch.baselines.isnan(), batch.layout.categorical
    typical = batch.mean(batch.baselines.nan_to_num()) / batch.mean(known)
    if coded.any():
        each = batch.baselines[:, coded].split(batch.counts.tolist())
        typical[:, coded] = torch.stack([own.mode(0).values for own in each])
    texts = [
        (one.kind, one.description, *(", ".join(map(str, x)) for x in (one.origins, one.series)))
        for one in batch.comparisons
    ]
    names = "comparison", "baseline", "baseline_origins", "baseline_series"
    arrays: Arrays = {
        "attribution": ((*OUTPUT, "input"), attribution),
        "value": (("input",), batch.inputs),
        "baseline_value": (("input",), typical),
        "baseline_missing": (("input",), batch.mean(~known & batch.changed) > 0),
        "forecast": (OUTPUT, batch.forecasts),
        "baseline_forecast": (OUTPUT, usual),
        "completeness_error": (OUTPUT, attribution.sum(-1) - (batch.forecasts - usual)),
        "actual": (OUTPUT, batch.truth),
        "time": (("step",), batch.timelines),
    }
    arrays |= {name: ((), own) for name, own in zip(names, np.array(texts, object).T, strict=True)}
    if batch.anchors is not None:
        arrays["anchor"] = OUTPUT, batch.function.select(batch.anchors)
    return arrays | (also(batch) if also else {})


def _with_rest(data: xr.Dataset, name: str) -> xr.Dataset:
    """Compare with the anchor instead, and add an entry for the part that no input accounts for."""
    rest = data[[one for one in data if "input" in data[one].dims]].isel(input=[0])
    rest = rest.assign(
        attribution=(data["baseline_forecast"] - data["anchor"]).variable + 0 * rest["attribution"],
        value=rest["value"] * np.nan,
        baseline_value=rest["value"] * np.nan,
        baseline_missing=rest["baseline_missing"] & False,
    )
    facts = {"kind": REST, "variable": name, "label": name, "categorical": False}
    facts |= dict.fromkeys(["lag", "seen_low", "seen_high"], np.nan)
    rest = rest.assign_coords({key: ("input", [value]) for key, value in facts.items()})
    whole = xr.concat([data[list(rest)], rest], "input", coords="minimal", compat="override")
    others = data.drop_dims("input").assign(baseline_forecast=data["anchor"]).drop_vars("anchor")
    return others.assign(whole.data_vars)


def _seen_range(request: Request) -> tuple[np.ndarray, np.ndarray, str]:
    """Each input's lowest and highest value in training, and the name of that data.

    Where the model did not keep it, the given data up to the end of training stands in.
    """
    layout, history, end = request.layout, request.history, request.seen_until
    kept = request.sources.training()
    sources = [kept] if kept else [one.data for one in filter(None, [history, history.background])]
    if end is None:
        first = int(request.positions.argmin())
        end = time_at(history.data.series[request.series[first]], request.positions[first] - 1)
    limits = np.full((2, len(layout)), np.nan)
    for kind in sources[0].by_kind().keys() & layout.names.keys():
        many = {id(one): one for data in sources for one in data.by_kind()[kind]}.values()
        values = np.concatenate([values_of(s)[: max(position_in(s, end) + 1, 0)] for s in many])
        for name, column in zip(layout.names[kind], values.T, strict=False):
            if not is_encoded(name):
                own = (layout.kind == kind) & (layout.column == name) & ~history.hidden
                for limit, extreme in zip(limits, (np.fmin, np.fmax), strict=True):
                    limit[own] = extreme.reduce(column, initial=np.nan)
    return limits[0], limits[1], "the training data" if kept else "the earlier data"
