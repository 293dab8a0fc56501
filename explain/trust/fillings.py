"""What takes the place of a removed input. Each filling gives a batch other baselines."""

from collections.abc import Callable

import torch

from darts_ext.explain.cases.batch import Batch
from darts_ext.explain.methods._blends import sum_groups
from darts_ext.explain.methods.occlusion import interpolated


def baseline(batch: Batch) -> Batch:
    """The windows that the attributions compare with."""
    return batch


def mean(batch: Batch) -> Batch:
    """Each variable's own mean in the window. A category or static value takes a baseline's."""
    layout, inputs, ids = batch.layout, batch.inputs, batch.layout.variable_id
    levels = sum_groups(inputs.nan_to_num(), ids) / sum_groups((~inputs.isnan()).double(), ids)
    has_no_mean = torch.from_numpy(layout.categorical | layout.static)
    flat = torch.where(has_no_mean, batch.first_baselines, levels[:, ids])
    unchanged = inputs.isnan() | flat.isclose(inputs, rtol=1e-12, atol=0)
    return batch.against(torch.where(unchanged, inputs, flat))


def interpolation(batch: Batch) -> Batch:
    """A straight line across each patch."""
    return interpolated(batch, batch.layout.groups("patch"))


FILLINGS: dict[str, Callable[[Batch], Batch]] = {
    filling.__name__: filling for filling in (baseline, mean, interpolation)
}
