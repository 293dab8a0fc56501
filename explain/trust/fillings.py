"""What takes the place of a removed input. Each filling is ``(windows, inputs)``."""

from collections.abc import Callable

import pandas as pd
import torch
from torch import Tensor

from darts_ext.explain.cases.case import Case
from darts_ext.explain.methods.occlusion import interpolated


def baseline(case: Case) -> Tensor:
    """The windows that the attributions compare with."""
    return case.baselines


def mean(case: Case) -> Tensor:
    """Each variable's own mean in the window. A category or static value takes a baseline's."""
    layout = case.layout
    levels = pd.Series(case.inputs.numpy()).groupby(layout.variable_id).transform("mean")
    has_no_mean = torch.from_numpy(layout.categorical | layout.static)
    flat = torch.where(has_no_mean, case.baselines[0], torch.tensor(levels.to_numpy()))
    unchanged = case.hidden | case.inputs.isnan() | flat.isclose(case.inputs, rtol=1e-12, atol=0)
    return torch.where(unchanged, case.inputs, flat)[None]


def interpolation(case: Case) -> Tensor:
    """A straight line across each patch."""
    return interpolated(case, case.layout.groups("patch"))


FILLINGS: dict[str, Callable[[Case], Tensor]] = {
    filling.__name__: filling for filling in (baseline, mean, interpolation)
}
