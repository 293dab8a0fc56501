"""What sticks out of a window, so that the first guess need not carry a burst into the future."""

import torch
from torch import Tensor

SOFTNESS = 0.2  # spreads, within which the median is a mean, so that it stays smooth
REACH = 2.5  # ordinary distances from the median, at which a value is flattened


def with_peaks(history: Tensor) -> Tensor:
    """Stack `(rows, input)` with what lies beyond its ordinary range: `(rows, 2, input)`."""
    centre = history.mean(dim=1, keepdim=True)
    for _ in range(3):
        nearness = ((history - centre).square() + SOFTNESS**2).rsqrt()
        centre = (history * nearness).sum(dim=1, keepdim=True) / nearness.sum(dim=1, keepdim=True)
    away = history - centre
    far = away * nearness.mean(dim=1, keepdim=True) / REACH
    return torch.stack([history, away - away * (1 + far.square()).rsqrt()], dim=1)
