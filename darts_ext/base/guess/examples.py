"""Training rows for what is solved in closed form."""

from typing import NamedTuple

from torch import Tensor

from darts_ext.base.inputs.preparation import Prepared


class Examples(NamedTuple):
    """Rows in time order, each window's components side by side."""

    inputs: Prepared
    truth: Tensor  # (rows, horizon), normalised
    counts: Tensor  # (rows, horizon): 1 where the truth counts, else 0
    weight: Tensor  # (rows, 1), which also restores each row's scale
    holders: Tensor  # (rows, horizon): a bit for each member that must not learn it
