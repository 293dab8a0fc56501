"""Occlusion: how far the forecast moves when one group of inputs is taken away."""

import numpy as np
import torch
from torch import Tensor

from darts_ext.explain.cases.batch import Batch
from darts_ext.explain.methods._blends import occlude, share_out


def attribute(
    batch: Batch, by: str = "patch", patch_length: int | None = None, fill: str = "baseline"
) -> Tensor:
    """Take away one group at a time. The results need not add up to the forecast.

    Parameters
    ----------
    batch
        The forecasts.
    by
        ``"step"``, ``"patch"`` or ``"variable"``.
    patch_length
        Steps in a patch. The default suits the input's length.
    fill
        What replaces a group: ``"baseline"``, or ``"interpolation"`` between its neighbours.

    Returns
    -------
    torch.Tensor
        ``(cases, outputs, inputs)``.
    """
    if fill not in ("baseline", "interpolation"):
        raise ValueError(f"`fill` must be 'baseline' or 'interpolation', not {fill!r}.")
    ids = batch.layout.groups(by, patch_length)
    filled = batch if fill == "baseline" else interpolated(batch, ids)
    return share_out(filled, occlude(filled, ids), ids)


def interpolated(batch: Batch, ids: np.ndarray) -> Batch:
    """Compare with a straight line across each group, from the step before to the step after it.

    A category, or a group with one neighbour, holds a neighbour's value. A group with none, such
    as a static covariate, takes the first baseline's.
    """
    layout, values = batch.layout, np.pad(batch.inputs, [(0, 0), (0, 1)], constant_values=np.nan)
    owner = np.append(layout.variable_id, -1)
    before, after = np.searchsorted(ids, ids) - 1, np.searchsorted(ids, ids, side="right")
    left, right = (
        np.where(owner[side] == layout.variable_id, values[:, side], np.nan)
        for side in (before, after)
    )
    left, right = np.where(np.isnan(left), right, left), np.where(np.isnan(right), left, right)
    progress = np.where(layout.categorical, 0, (np.arange(len(ids)) - before) / (after - before))
    line = torch.from_numpy(left + progress * (right - left))
    line = line.where(~line.isnan(), batch.first_baselines)
    return batch.against(line.where(~batch.inputs.isnan(), torch.nan))
