"""What is watched: numbers that describe how the model treats one window."""

from functools import partial

import numpy as np
import pandas as pd
import torch

from darts_ext.adapters.fitted.flat_inputs import TARGET, FlatInputs
from darts_ext.explain.attribution.collect import Arrays, gather
from darts_ext.explain.cases.batch import Batch
from darts_ext.explain.cases.request import Request
from darts_ext.explain.drift.thresholds import ERROR
from darts_ext.explain.inside.looks import has_internals
from darts_ext.explain.inside.workings import PARTS, internals
from darts_ext.explain.methods._blends import occlude
from darts_ext.explain.words.durations import TimeUnits

_TARGET_PARTS = 4


def read_signals(request: Request) -> pd.DataFrame:
    """Return a row per series and origin, and a column per family and signal.

    With several target components, the signals are their means; amplitudes, which have units, are
    kept apart.
    """
    ids, names = _parts(request.layout, TimeUnits.of(request.freq))
    data = gather(request, partial(_attribution_shares, ids))
    families = {"attribution share": pd.DataFrame(data["share"].values, columns=names)}
    if has_internals(request):
        inside = [_internals(request.narrowed(cases)) for cases in request.parts()]
        families |= {name: pd.concat([one[name] for one in inside]) for name in inside[0]}
    index = pd.MultiIndex.from_frame(pd.DataFrame({key: data[key] for key in ("series", "origin")}))
    tables = {name: table.set_axis(index) for name, table in families.items()}
    return pd.concat(tables, axis=1, names=["family", "signal"]).astype(float)


def read_errors(request: Request, steps: int) -> pd.DataFrame:
    """Return the mean absolute error of each forecast's first steps, with a column per target."""
    errors = gather(request, partial(_errors, steps))["error"]
    columns = pd.MultiIndex.from_product(
        [[ERROR], request.function.components], names=["family", "signal"]
    )
    return pd.DataFrame(errors.values, columns=columns)


def flattery(request: Request) -> float:
    """Return by what factor a calibrated model's errors are too small on data that it learnt from.

    Its interval was sized on errors out of sample, so here it is wider than needed by that factor.
    """
    levels = request.function.interval
    assert levels is not None
    lower, upper = (gather(request.narrowed(output=q), _values)["forecast"] for q in levels)
    data = gather(request, _values)
    miss, median = data["truth"] - data["forecast"], data["forecast"]
    reach = (upper.where(miss > 0, lower) - median).where(miss != 0, 1)
    needed = float(abs(miss / reach.where(reach != 0)).quantile(levels[1] - levels[0]))
    return 1 / needed if 0 < needed < 1 else 1.0


def _errors(steps: int, batch: Batch) -> Arrays:
    return {"error": (("component",), (batch.truth - batch.forecasts)[:, :steps].abs().nanmean(1))}


def _values(batch: Batch) -> Arrays:
    dims = ("horizon", "component")
    return {"forecast": (dims, batch.forecasts), "truth": (dims, batch.truth)}


def _attribution_shares(ids: np.ndarray, batch: Batch) -> Arrays:
    """Occlude each part of the input in turn, and share out the change in the forecast."""
    effect = occlude(batch, ids).unflatten(1, batch.function.shape).abs().mean(1)
    return {"share": (("part",), torch.nan_to_num(effect / effect.sum(-1, keepdim=True)).mean(1))}


def _internals(request: Request) -> dict[str, pd.DataFrame]:
    data, families = internals(request).data, {}
    if "gate" in data:
        gates = pd.DataFrame(data["gate"].mean("component").to_pandas())
        families["gate weight"] = gates.add_prefix("kernel ")
    for part in (part for part in PARTS if f"{part}_selection" in data):
        weights = data[f"{part}_selection"].mean(["component", f"{part}_lag"])
        families[f"{part} selection weight"] = pd.DataFrame(weights.to_pandas())
    for target in data["component"].values if "amplitude" in data else ():
        amplitudes = data["amplitude"].sel(component=target)
        table = pd.DataFrame(amplitudes.values, columns=data["period_name"].values)
        # A change in the noise is small at each period, and plain in their geometric mean.
        table["all periods"] = torch.tensor(amplitudes.values).log().mean(1).exp().numpy()
        families[f"amplitude of {target}"] = table
    return families


def _parts(layout: FlatInputs, units: TimeUnits) -> tuple[np.ndarray, list[str]]:
    """Group the inputs by variable, and each target by quarter of the window; name the groups."""
    length = -(-layout.shape.input // _TARGET_PARTS)
    quarter = np.where(layout.kind == TARGET, (-1 - layout.lag) // length, 0)
    _, firsts, ids = np.unique(
        layout.variable_id * _TARGET_PARTS + quarter, return_index=True, return_inverse=True
    )
    names = [layout.labels[variable] for variable in layout.variable_id[firsts]]
    for group, first in enumerate(firsts):
        if layout.kind[first] == TARGET:
            near, far = quarter[first] * length, -layout.lag[first]
            span = f"{units.between(near, far)} back" if near else f"last {units.duration(far)}"
            names[group] += f", {span}"
    return ids, names
