"""What is watched: numbers that describe how the model treats one window."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from tqdm.auto import tqdm

from darts_ext.adapters.fitted.flat_inputs import TARGET, FlatInputs, unique_labels
from darts_ext.explain.cases.case import Case
from darts_ext.explain.cases.planned import Cases
from darts_ext.explain.words.durations import TimeUnits

_TARGET_PARTS = 4
_MOST_WINDOWS = 32

# Each family's signal names, and their values as (windows, signals).
Families = dict[str, tuple[list[str], Tensor]]


def read_signals(cases: Cases) -> pd.DataFrame:
    """Return a row per series and origin, and a column per family and signal.

    With several target components, the signals are their means; amplitudes, which have units, are
    kept apart. `cases` must have one baseline each.
    """
    units, keys, rows = TimeUnits.of(cases.freq), [], []
    for batch in _batches(tqdm(cases, "Checking", leave=False, unit="window", delay=2)):
        families = _attribution_shares(batch, units) | _internals(batch, units)
        keys += [(case.series, case.origin) for case in batch]
        rows.append(torch.cat([values.cpu().double() for _, values in families.values()], dim=1))
    columns = [(family, name) for family, (names, _) in families.items() for name in names]
    return pd.DataFrame(
        torch.cat(rows).numpy(),
        pd.MultiIndex.from_tuples(keys, names=["series", "origin"]),
        pd.MultiIndex.from_tuples(columns, names=["family", "signal"]),
    )


def _batches(cases: Iterable[Case]) -> Iterator[list[Case]]:
    """Group cases that fit in one pass. Each series has its own transformers, so none mix."""
    batch: list[Case] = []
    for case in cases:
        if batch and (
            case.series != batch[0].series or len(batch) == min(case.rows, _MOST_WINDOWS)
        ):
            yield batch
            batch = []
        batch.append(case)
    yield batch


def _attribution_shares(batch: list[Case], units: TimeUnits) -> Families:
    """Occlude each part of the input in turn, and share out the change in the forecast."""
    ids, names = _parts(batch[0].layout, units)
    kept = torch.from_numpy(ids != np.arange(-1, len(names))[:, None])  # the first keeps all
    windows = [torch.where(kept, case.inputs, case.baselines) for case in batch]
    forecasts = batch[0].forecast(torch.stack(windows))
    effect = (forecasts[:, 1:] - forecasts[:, :1]).abs().mean(2)  # (windows, parts, components)
    shares = (effect / effect.sum(1, keepdim=True)).nan_to_num()
    return {"attribution share": (names, shares.mean(2))}


def _internals(batch: list[Case], units: TimeUnits) -> Families:
    first, families = batch[0], Families()
    if not first.function.has_internals:
        return families
    inside = first.function.internals(torch.stack([case.inputs for case in batch]), first.series)

    def by_window(values: Tensor) -> Tensor:
        return values.unflatten(0, (len(batch), -1))  # (windows, components, ...)

    if inside.gates is not None:
        names = [f"kernel {size}" for size in inside.kernel_sizes]
        families["gate weight"] = names, by_window(inside.gates).mean(1)
    for part, weights in inside.selection.items():
        names = unique_labels(inside.selection_variables[part])
        families[f"{part} selection weight"] = names, by_window(weights).mean((1, 2))
    if inside.amplitudes is not None and inside.periods is not None:
        names = [*map(units.duration, inside.periods.tolist()), "all periods"]
        # A change in the noise is small at each period, and plain in their geometric mean.
        overall = inside.amplitudes.log().mean(1, keepdim=True).exp()
        amplitudes = by_window(torch.cat([inside.amplitudes, overall], dim=1))
        for column, target in enumerate(first.layout.names[TARGET]):
            families[f"amplitude of {target}"] = names, amplitudes[:, column]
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
