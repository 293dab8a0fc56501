"""Training statistics, which stay in float64 whatever the network's dtype."""

from collections.abc import Callable
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn


class Exact(nn.Module):
    """A module whose buffers move between devices, but keep their dtype."""

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        return super()._apply(lambda tensor: tensor.to(fn(tensor).device), recurse)


class Statistics(Exact):
    """The mean, standard deviation and range of some columns."""

    mean: Tensor
    std: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, count: int) -> None:
        super().__init__()
        for name in ("mean", "std", "low", "high"):
            self.register_buffer(name, torch.zeros(count, dtype=torch.float64))

    def measure(self, values: Tensor, again: bool = False) -> bool:
        """Keep the statistics of `(steps, columns)`, ignoring NaN.

        For later data, only the range grows, and a column that was constant gets a scale. Returns
        whether one did.
        """
        woke = False
        for index, column in enumerate(values.double().numpy().T):
            if not (known := column[~np.isnan(column)]).size:
                continue
            if not again:
                self.low[index], self.high[index] = known.min(), known.max()
                self.mean[index] = known.mean() if np.ptp(known) else known[0]
            self.low[index] = min(known.min(), self.low[index].item())
            self.high[index] = max(known.max(), self.high[index].item())
            if self.std[index] == 0 and self.high[index] > self.low[index]:
                self.std[index] = np.sqrt(np.square(known - self.mean[index].item()).mean())
                woke = again
        return woke

    def standardise(self, values: Tensor) -> Tensor:
        """Centre and scale. A column that never varied in training gives 0."""
        return (values - self.mean).mul_(torch.where(self.std > 0, 1 / self.std, 0.0))
