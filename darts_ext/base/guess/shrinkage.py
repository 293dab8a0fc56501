"""Keeping only part of what training changed, where validation shows it to be worth little."""

import math

import torch
from torch import Tensor, nn

CLEAR_GAIN = 0.05  # of the ridge regression's error; a smaller one often turns into a loss later
CHANCE_GAIN = 0.25  # what luck can give on one window; it falls with the root of their number
LEAST_SHARE = 0.25


class Shrinkage(nn.Module):
    """The share of a forecast's departure from the ridge regression that is kept."""

    share: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("share", torch.ones(()))

    def forward(self, departure: Tensor) -> Tensor:
        """Return what takes the rest of `departure` back."""
        return departure * (self.share - 1)

    def reset(self) -> None:
        """Keep everything."""
        self.share.fill_(1.0)

    def choose(self, errors: Tensor, departures: Tensor, separate: float) -> None:
        """Set the share from whole forecasts' validation errors, and their departures.

        `separate` is how many of these forecasts would fit end to end.
        """
        if departures.any():
            gain = 1 - errors.abs().sum() / (errors - departures).abs().sum()
            clear = max(CLEAR_GAIN, CHANCE_GAIN / math.sqrt(separate))
            self.share.copy_((gain / clear).nan_to_num(0.0).clamp(LEAST_SHARE, 1.0))
