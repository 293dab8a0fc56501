"""What a batch's forecasts are scored against, and how much each value counts."""

from typing import NamedTuple, Self

import torch
from darts.utils.data.torch_datasets.utils import TorchTrainingBatch
from torch import Tensor

from darts_ext.adapters.data.training_set import ScaledBatch
from darts_ext.base.inputs.frame import Frame


class Targets(NamedTuple):
    """`(batch, horizon, components)` values and weights, and the units of MASE and of the loss."""

    truth: Tensor  # without NaN
    weight: Tensor
    error_scale: Tensor
    loss_scale: Tensor

    @classmethod
    def of(
        cls, batch: TorchTrainingBatch, frame: Frame, loss_weights: Tensor | None, floor: Tensor
    ) -> Self:
        """Read a batch. No unit is below `floor`."""
        # A component that has had no value yet gives nothing to forecast from.
        known = ~(batch.future_target.isnan() | batch.past_target.isnan().all(dim=1, keepdim=True))
        weight = known.double()
        if batch.sample_weight is not None:
            weight = weight * batch.sample_weight.nan_to_num(0.0)
        if loss_weights is not None:
            weight = weight * loss_weights.to(weight.device)
        # A dataset of the user's own has no scales, and is measured against its windows.
        scales = frame.spread.detach().expand(-1, 2, -1)
        if isinstance(batch, ScaledBatch):
            weight, scales = weight * batch.relevance, batch.scales  # type: ignore[assignment]
        truth = torch.where(known, batch.future_target, frame.level)
        return cls(truth, weight, *scales.maximum(floor).split(1, dim=1))


def holds(batch: TorchTrainingBatch, member: int, default: bool = False) -> Tensor:
    """Return which steps a member holds out, `(batch, horizon, 1)`; `default` without folds."""
    if isinstance(batch, ScaledBatch) and batch.holders is not None:
        return (batch.holders >> member & 1).bool()
    return torch.full_like(batch.future_target[..., :1], default, dtype=torch.bool)
