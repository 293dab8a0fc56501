"""The part of a path that cannot be walked: categories and gaps, which have no in-between."""

import numpy as np
import torch
from torch import Tensor

from darts_ext.explain.cases.case import Case
from darts_ext.explain.methods._groups import Groups, differs


def switch_halfway(case: Case) -> tuple[Tensor, Tensor, Tensor]:
    """Cut each baseline's path in the middle, and switch its categories and gaps there.

    Each switch is credited with the jump that it causes, so the whole still adds up.

    Returns
    -------
    starts, ends : torch.Tensor
        The straight lines that remain, ``(lines, inputs)``.
    jumps : torch.Tensor
        ``(outputs, inputs)``, averaged over the baselines.
    """
    inputs, baselines = case.inputs, case.baselines
    gaps = baselines.isnan() != inputs.isnan()
    discrete = gaps | (differs(baselines, inputs) & torch.from_numpy(case.layout.categorical))
    jumps = inputs.new_zeros(case.outputs, len(inputs))
    if not discrete.any():
        return baselines, inputs.expand_as(baselines), jumps

    middle = baselines + (inputs - baselines) / 2
    before, after = torch.where(discrete, baselines, middle), torch.where(discrete, inputs, middle)
    for path in discrete.any(1).nonzero()[:, 0].tolist():
        groups = Groups(_one_id_per_gap(case, gaps[path]), discrete[path])
        # Paths take turns in their order, so that no switch always gets the interactions.
        order = torch.arange(len(groups)).flip(0) if path % 2 else torch.arange(len(groups))
        forecasts = [
            case.forecast(torch.where(groups.mask(order < done[:, None]), inputs, before[path]))
            for done in torch.arange(len(groups) + 1).split(case.rows)
        ]
        jumps += groups.split(torch.cat(forecasts).flatten(1).diff(dim=0)[order].T)
    starts, ends = torch.cat([baselines, after]), torch.cat([before, inputs.expand_as(after)])
    return starts, ends, jumps / len(baselines)


def _one_id_per_gap(case: Case, gaps: Tensor) -> np.ndarray:
    """Give each input its own number, except that a run of gaps shares one."""
    continues = (gaps[1:] & gaps[:-1]).numpy() & (np.diff(case.layout.variable_id) == 0)
    return np.concatenate([[0], (~continues).cumsum()])
