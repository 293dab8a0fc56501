"""Running a method over cases, into one labelled dataset."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from darts_ext.explain import methods
from darts_ext.explain.cases.case import Case
from darts_ext.explain.cases.planned import Cases

MOST_BYTES = 2**31
_OUTPUT = ("horizon", "component")
_DIMENSIONS = {
    "attribution": (*_OUTPUT, "input"),
    "value": ("input",),
    "baseline_value": ("input",),
    "forecast": _OUTPUT,
    "baseline_forecast": _OUTPUT,
    "completeness_error": _OUTPUT,
    "actual": _OUTPUT,
}


def collect(cases: Cases, method: str, **options: Any) -> xr.Dataset:
    """Return the dataset that `Attribution` wraps."""
    explain = partial(explain_case, methods.find(method, **options))
    check_size(cases, len(cases))
    warn_of_uncompared(cases)
    coords = describe(cases)
    sizes = dict(
        zip(_DIMENSIONS["attribution"], (*cases.function.shape, len(cases.layout)), strict=True)
    )
    arrays = {
        name: np.empty((len(cases), *(sizes[dim] for dim in dims)))
        for name, dims in _DIMENSIONS.items()
    }
    facts = []
    for row, result in enumerate(cases.stream(explain)):
        for name, array in arrays.items():
            array[row] = result.pop(name)
        facts.append(result)

    times = np.stack([fact["time"] for fact in facts])
    shape = cases.layout.shape
    coords |= {
        "series": ("case", [fact["series"] for fact in facts]),
        "origin": ("case", times[:, shape.input]),
        "baseline": ("case", [fact["baseline"] for fact in facts]),
        "baseline_origins": ("case", [fact["baseline_origins"] for fact in facts]),
        "step": np.arange(times.shape[1]) - shape.input,
        "time": (("case", "step"), times),
    }
    variables = {name: (("case", *_DIMENSIONS[name]), array) for name, array in arrays.items()}
    return xr.Dataset(variables, coords, _attributes(cases, method))


def explain_case(method: Callable[[Case], Tensor], case: Case) -> dict[str, Any]:
    """Return one case's share of the dataset."""
    forecasts = case.forecasts
    if not forecasts.isfinite().all():
        raise ValueError(
            f"The forecast for series {case.series} from {case.origin}, or from its baseline, is "
            "not finite. Check the model with `predict`; its training may have diverged."
        )
    attribution, usual = method(case), forecasts[1:].mean(0)
    coded = torch.from_numpy(case.layout.categorical)
    tensors = {
        "attribution": attribution,
        "value": case.inputs,
        "baseline_value": torch.where(
            coded, case.baselines.mode(0).values, case.baselines.nanmean(0)
        ),
        "forecast": forecasts[0],
        "baseline_forecast": usual,
        "completeness_error": attribution.sum(-1) - (forecasts[0] - usual),
        "actual": case.truth,
    }
    return {name: tensor.numpy() for name, tensor in tensors.items()} | {
        "series": case.series,
        "time": case.timeline.to_numpy(),
        "baseline": case.baseline,
        "baseline_origins": ", ".join(map(str, case.baseline_origins)),
    }


def check_size(cases: Cases, held: int) -> None:
    """Refuse to hold the results of `held` cases if they exceed `MOST_BYTES`."""
    horizons, components = cases.function.shape
    size = 8 * held * (horizons * components + 2) * len(cases.layout)
    if size > MOST_BYTES:
        raise ValueError(
            f"Explaining {held:,} forecasts x {horizons:,} horizons x {components:,} components x "
            f"{len(cases.layout):,} inputs needs {size / 2**30:.1f} GiB; the limit is "
            f"{MOST_BYTES / 2**30:.0f} GiB. Narrow it with reduce='mean', `horizons`, "
            "`target_components` or fewer `origins`, or use `importance`, which keeps only sums."
        )


def warn_of_uncompared(cases: Cases) -> None:
    """Say which static covariates get zero for want of other values, not for want of an effect."""
    if names := cases.panel.uncompared:
        warnings.warn(
            f"There is no other series to compare the static covariates {names} with, so they get "
            "no attribution. Pass the whole panel as `background_series`.",
            stacklevel=2,
        )


def describe(cases: Cases) -> dict[str, Any]:
    """Return the coordinates of the outputs and the inputs."""
    layout, function = cases.layout, cases.function
    return {
        "horizon": [function.reduce] if function.reduce else function.horizons,
        "component": function.components,
        "kind": ("input", layout.kind),
        "variable": ("input", layout.variable),
        "label": ("input", np.array(layout.labels)[layout.variable_id]),
        "lag": ("input", np.where(layout.static, np.nan, layout.lag)),
    }


def _attributes(cases: Cases, method: str) -> dict[str, Any]:
    return {
        "method": method,
        "output": cases.function.output.choice,
        "freq": cases.freq,
        "season_length": cases.season_length,
        "forecast_lags": cases.function.lags,
        "static_rows": list(cases.layout.static_rows),
        "categories": cases.texts,
        "listed": cases.foreground.listed,
    }
