"""Groups of inputs that move together between a baseline and their own values."""

import numpy as np
import torch
from torch import Tensor

from darts_ext.explain.cases.case import Case


def differs(first: Tensor, second: Tensor) -> Tensor:
    """Tell where two windows differ. Two gaps do not."""
    return (first != second) & ~(first.isnan() & second.isnan())


class Groups:
    """The groups in which a window differs from a baseline.

    The other groups cannot matter, so they are never evaluated and get exactly zero.

    Parameters
    ----------
    ids
        Each input's group.
    changed
        Whether each input differs from the baseline.
    """

    def __init__(self, ids: np.ndarray | Tensor, changed: Tensor) -> None:
        self.members = changed.nonzero()[:, 0]
        _, self.ids, self.sizes = torch.as_tensor(ids)[changed].unique(
            return_inverse=True, return_counts=True
        )
        self.inputs = len(changed)

    def __len__(self) -> int:
        return len(self.sizes)

    def mask(self, switches: Tensor) -> Tensor:
        """Widen ``(..., groups)`` booleans to ``(..., inputs)``."""
        mask = switches.new_zeros(*switches.shape[:-1], self.inputs)
        mask[..., self.members] = switches[..., self.ids]
        return mask

    def split(self, values: Tensor) -> Tensor:
        """Share ``(..., groups)`` evenly among the changed inputs, giving ``(..., inputs)``."""
        shares = values.new_zeros(*values.shape[:-1], self.inputs, dtype=torch.float64)
        shares[..., self.members] = (values.double() / self.sizes)[..., self.ids]
        return shares

    def merge(self, values: Tensor) -> Tensor:
        """Sum ``(..., inputs)`` to ``(..., groups)``."""
        totals = values.new_zeros(*values.shape[:-1], len(self))
        return totals.index_add_(-1, self.ids, values[..., self.members])


def blend(case: Case, baselines: Tensor, own: Tensor) -> Tensor:
    """Forecast with the case's own inputs where `own` is set, and the baselines' elsewhere.

    ``(baselines, inputs)`` and ``(rows, inputs)`` give ``(rows, outputs)``, a mean over baselines.
    """
    return case.forecast(torch.where(own[:, None], case.inputs, baselines)).mean(1).flatten(1)
