"""What is watched: numbers that describe how the model treats one window."""

import numpy as np
import pandas as pd
import torch

from darts_ext.adapters.layout import TARGET, Layout
from darts_ext.explain.case import Case
from darts_ext.explain.cases import Cases
from darts_ext.explain.durations import TimeUnits
from darts_ext.explain.internals import has_internals, internals
from darts_ext.explain.methods._groups import blend

_TARGET_PARTS = 4


def read_signals(cases: Cases) -> pd.DataFrame:
    """Return a row per series and origin, and a column per family and signal.

    With several target components, the signals are their means; amplitudes, which have units, are
    kept apart.
    """
    keys, shares = zip(*cases.map(_attribution_shares), strict=True)
    index = pd.MultiIndex.from_tuples(keys, names=["series", "origin"])
    names = _parts(cases.layout, TimeUnits.of(cases.freq))[1]
    families = {"attribution share": pd.DataFrame(np.stack(shares), index, names)}
    if has_internals(cases):
        families |= _from_internals(cases)
    return pd.concat(families, axis=1, names=["family", "signal"])


def _from_internals(cases: Cases) -> dict[str, pd.DataFrame]:
    inside, families = internals(cases), {}
    if (gates := inside.gates) is not None:
        families["gate weight"] = gates.rename(columns="kernel {}".format)
    if (selection := inside.selection) is not None:
        names = [f"{variable} ({part})" for part, variable in selection.columns]
        families["selection weight"] = selection.set_axis(names, axis=1)
    families = {name: one.groupby(["series", "origin"]).mean() for name, one in families.items()}
    if (amplitudes := inside.frequencies) is not None:
        for component, own in amplitudes.groupby("component"):
            own = own.droplevel("component").set_axis(inside.period_names, axis=1)
            families[f"amplitude of {component}"] = own
    return families


def _parts(layout: Layout, units: TimeUnits) -> tuple[np.ndarray, list[str]]:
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


def _attribution_shares(case: Case) -> tuple[tuple[int, pd.Timestamp | int], np.ndarray]:
    """Occlude each part in turn, in one pass, and share out the change in the forecast."""
    ids = torch.from_numpy(_parts(case.layout, TimeUnits.of(1))[0])
    kept = ids != torch.arange(-1, int(ids.max()) + 1)[:, None]  # the first row keeps everything
    forecasts = blend(case, case.baselines, kept).unflatten(1, case.function.shape)
    effects = (forecasts[1:] - forecasts[0]).abs().mean(1)  # (parts, components)
    return (case.series, case.origin), (effects / effects.sum(0)).nan_to_num().mean(1).numpy()
