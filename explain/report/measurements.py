"""What the report reads from the model for every forecast, besides its attribution."""

from dataclasses import replace

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from darts_ext.adapters.fitted.flat_inputs import TARGET
from darts_ext.explain.attribution.collect import Arrays, describe, gather
from darts_ext.explain.attribution.grouping import by_driver, drivers_of
from darts_ext.explain.cases.batch import Batch
from darts_ext.explain.cases.request import Request
from darts_ext.explain.methods import shapley
from darts_ext.explain.methods._blends import occlude, sum_groups

COLUMNS = ["forecast", "baseline", "actual", "lower", "upper"]
_ORDERS = 8


def measure(labels: xr.Dataset, batch: Batch) -> Arrays:
    """Measure a batch, whose outputs and inputs have the coordinates `labels`.

    ``curve`` has the `COLUMNS` at every step. ``occlusion`` is the effect of taking each driver
    away whole. ``spread`` is the range of the target's recent values, which the interval is
    compared with. ``varies`` is false for a covariate that holds only 0 and 1.
    """
    layout, levels, whole = batch.layout, batch.function.interval, _every_step(batch)
    columns = [whole.forecasts, _baseline_curve(whole), whole.truth]
    for level in levels or ():
        columns.append(replace(whole, function=whole.function.asking(output=level)).forecasts)
    columns += [torch.full_like(columns[0], torch.nan)] * (len(COLUMNS) - len(columns))

    ids, names = drivers_of(labels)
    occlusion = np.zeros((len(batch), len(ids), len(names)))
    for column, own in enumerate(ids):
        occlusion[:, column, : own.max() + 1] = occlude(batch, own)[:, column]

    owners = np.append(np.arange(len(batch)), batch.owners)
    windows = torch.cat([batch.inputs, batch.baselines])
    asked = [layout.names[TARGET].index(name) for name in batch.function.components]
    targets, ends = (
        layout.split(windows)[TARGET][..., asked],
        windows.new_tensor(levels or (0.1, 0.9)),
    )
    ranges = [targets[owners == i].flatten(0, 1).nanquantile(ends, 0) for i in range(len(batch))]
    others = sum_groups(
        ((windows != 0) & (windows != 1) & ~windows.isnan()).double(), layout.variable_id
    )
    others = others[: len(batch)] + batch.mean(others[len(batch) :])
    return {
        "curve": (("ahead", "component", "column"), torch.stack(columns, -1)),
        "occlusion": (("component", "driver"), occlusion),
        "spread": (("component",), torch.stack(ranges).diff(dim=1)[:, 0].nan_to_num()),
        "varies": (
            ("input",),
            (others[:, layout.variable_id] > 0).numpy() | (layout.kind == TARGET),
        ),
    }


def effects_by_step(request: Request) -> np.ndarray:
    """Return each driver's effect at every step, ``(cases, steps, components, drivers)``.

    These are Shapley values of whole variables, which add up and need no pass per step.
    """
    labels = describe(request)

    def read(batch: Batch) -> Arrays:
        whole = _every_step(batch)
        values = shapley.attribute(whole, "variable", n_samples=_ORDERS)
        sums = by_driver(labels, values.unflatten(1, whole.function.shape).numpy())
        return {"effect": (("ahead", "component", "driver"), sums.values)}

    steps = range(1, request.layout.steps + 1)
    return gather(request.narrowed(horizons=steps, reduce=None), read)["effect"].values


def _every_step(batch: Batch) -> Batch:
    steps = range(1, batch.layout.steps + 1)
    return replace(batch, function=batch.function.asking(horizons=steps, reduce=None))


def _baseline_curve(batch: Batch) -> Tensor:
    if batch.anchors is None:
        return batch.mean(batch.baseline_forecasts)
    return batch.function.select(batch.anchors)
