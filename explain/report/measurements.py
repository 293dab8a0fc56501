"""What the report reads from the model for every forecast, besides its attribution."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from darts_ext.adapters.fitted.flat_inputs import TARGET
from darts_ext.adapters.fitted.quantity import WIDTH, Output
from darts_ext.explain.cases.case import Case
from darts_ext.explain.methods._groups import blend


@dataclass(frozen=True, eq=False)
class Measurements:
    """One series at one origin, step by step.

    Attributes
    ----------
    steps
        By component, a table indexed by time: ``forecast``, ``baseline`` (its forecast),
        ``actual`` and, where the model has an interval, ``lower`` and ``upper``.
    interval
        The share of values that the interval should hold, or None.
    spread
        By component, the range of the target's own recent values that holds that share.
    occlusion
        ``(components, drivers)``: the effect of taking each driver's inputs away together.
    flags
        ``(inputs,)``: true for covariates that hold only 0 and 1.
    origin, baseline, baseline_origins
        As in `Case`.
    """

    steps: dict[str, pd.DataFrame]
    interval: float | None
    spread: dict[str, float]
    occlusion: np.ndarray
    flags: np.ndarray
    origin: pd.Timestamp | int
    baseline: str
    baseline_origins: tuple[pd.Timestamp | int, ...]


def measure(driver_ids: np.ndarray, case: Case) -> Measurements:
    """Measure a case that has every horizon of the report, given the driver of each input."""
    layout, components = case.layout, case.function.components
    windows = torch.cat([case.inputs[None], case.baselines])
    forecasts, levels = case.forecast(windows), _interval(case)
    columns = {"forecast": forecasts[0], "baseline": forecasts[1:].mean(0), "actual": case.truth}
    for name, level in zip(("lower", "upper"), levels or (), strict=False):
        output = Output(case.function.output.likelihood, level)
        columns[name] = _asking(case, output=output).forecast(case.inputs)

    kept = torch.from_numpy(driver_ids != np.unique(driver_ids)[:, None])  # (drivers, inputs)
    without = blend(_asking(case, reduce="mean"), case.baselines, kept)
    history = pd.DataFrame(layout.split(windows)[TARGET].flatten(0, 1).numpy())
    ranges = history.quantile(list(levels or (0.1, 0.9)))
    other_values = ((windows != 0) & (windows != 1) & ~windows.isnan()).any(0).numpy()
    binary = np.bincount(layout.variable_id, other_values) == 0
    table = torch.stack(list(columns.values()), -1).numpy()  # (horizons, components, columns)
    return Measurements(
        steps={
            name: pd.DataFrame(table[:, place], case.forecast_times, list(columns))
            for place, name in enumerate(components)
        },
        interval=round(levels[1] - levels[0], 6) if levels else None,
        spread=dict(zip(layout.names[TARGET], ranges.diff().iloc[1].fillna(0), strict=True)),
        occlusion=(forecasts[0].mean(0) - without).T.numpy(),
        flags=binary[layout.variable_id] & (layout.kind != TARGET),
        origin=case.origin,
        baseline=case.baseline,
        baseline_origins=case.baseline_origins,
    )


def _asking(case: Case, **outputs: Any) -> Case:
    """The same windows and module, read for another output."""
    function = copy.copy(case.function)
    vars(function).update(outputs)
    return replace(case, function=function)


def _interval(case: Case) -> tuple[float, float] | None:
    try:
        low, high = Output(case.function.output.likelihood, WIDTH).interval
    except ValueError:  # a point model, or a distribution with no quantile function
        return None
    return (low, high) if low < high else None
