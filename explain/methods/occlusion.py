"""Occlusion: how far the forecast moves when one group of inputs is taken away."""

from functools import partial

import numpy as np
import torch
from captum.attr import FeatureAblation
from torch import Tensor

from darts_ext.explain.cases.case import Case
from darts_ext.explain.methods._groups import Groups, blend, differs

# Captum adds each result to a table of all groups, so the cost is quadratic in their number.
_GROUPS_PER_CALL = 64


def attribute(
    case: Case, by: str = "patch", patch_length: int | None = None, fill: str = "baseline"
) -> Tensor:
    """Take away one group at a time. The results need not add up to the forecast.

    Parameters
    ----------
    case
        The forecast.
    by
        ``"step"``, ``"patch"`` or ``"variable"``.
    patch_length
        Steps in a patch. The default suits the input's length.
    fill
        What replaces a group: ``"baseline"``, or ``"interpolation"`` between its neighbours.

    Returns
    -------
    torch.Tensor
        ``(horizons, components, inputs)``.
    """
    if fill not in ("baseline", "interpolation"):
        raise ValueError(f"`fill` must be 'baseline' or 'interpolation', not {fill!r}.")
    ids = case.layout.groups(by, patch_length)
    fillings = case.baselines if fill == "baseline" else interpolated(case, ids)
    groups = Groups(ids, differs(fillings, case.inputs).any(0))

    def forecast(block: Tensor, kept: Tensor) -> Tensor:
        removed = torch.zeros(len(kept), len(groups), dtype=torch.bool)
        removed[:, block] = kept == 0
        return blend(case, fillings, ~groups.mask(removed))

    effects = torch.zeros(case.outputs, len(groups), dtype=torch.float64)
    for start in range(0, len(groups), _GROUPS_PER_CALL):
        block = torch.arange(start, min(start + _GROUPS_PER_CALL, len(groups)))
        effects[:, block] = FeatureAblation(partial(forecast, block)).attribute(
            effects.new_ones(1, len(block)), perturbations_per_eval=len(block)
        )
    return groups.split(effects).unflatten(0, case.function.shape)


def interpolated(case: Case, ids: np.ndarray) -> Tensor:
    """Draw a straight line across each group, from the step before it to the step after it.

    A category, or a group with one neighbour, holds a neighbour's value. A group with none, such
    as a static covariate, takes the baselines'. The result is ``(fillings, inputs)``.
    """
    layout, values = case.layout, np.append(case.inputs.numpy(), np.nan)
    owner = np.append(layout.variable_id, -1)
    before, after = np.searchsorted(ids, ids) - 1, np.searchsorted(ids, ids, side="right")
    left, right = (
        np.where(owner[side] == layout.variable_id, values[side], np.nan)
        for side in (before, after)
    )
    left, right = np.where(np.isnan(left), right, left), np.where(np.isnan(right), left, right)
    progress = np.where(layout.categorical, 0, (np.arange(len(ids)) - before) / (after - before))
    line = torch.from_numpy(left + progress * (right - left))
    line = torch.where(case.hidden | case.inputs.isnan(), case.inputs, line)
    fillings = torch.where(line.isnan(), case.baselines, line)
    return fillings if differs(fillings, fillings[0]).any() else fillings[:1]
