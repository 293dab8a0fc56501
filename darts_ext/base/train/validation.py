"""What a round of validation collects, and what it concludes."""

from typing import NamedTuple

from torch import Tensor

from darts_ext.base.guess.shrinkage import Shrinkage


class Validated(NamedTuple):
    """Whole forecasts of held-out windows, normalised: `(windows, horizon, components)`."""

    output: Tensor  # with a last axis of parameters
    truth: Tensor  # NaN where it does not count
    error: Tensor  # of the point forecast
    departure: Tensor
    weight: Tensor
    in_errors: Tensor  # (windows, 1, components): the window's spread over the scale of MASE
    in_loss: Tensor  # the same, over the unit of the loss


def conclude(held: Validated, shrinkage: Shrinkage, separate: float) -> tuple[Tensor, Tensor]:
    """Choose the shrinkage, and return the MASE and the output that follow from it."""
    weight = held.weight * held.in_loss
    shrinkage.choose(held.error * weight, held.departure * weight, separate)
    change = shrinkage(held.departure)
    errors = (held.error + change).abs() * held.in_errors * held.weight
    return errors.sum() / held.weight.sum(), held.output + change[..., None]
