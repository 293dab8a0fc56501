"""Cutting the timeline into patches, and spreading patches back over the forecast steps."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Patches(nn.Module):
    """Embed each patch of the timeline as one token.

    A patch boundary always falls on the origin: the input is padded at its start and the horizon
    at its end, so any lengths will do.
    """

    spans: Tensor

    def __init__(self, input_length: int, horizon: int, length: int, features: int, size: int):
        super().__init__()
        self.length = length
        self.padding = (-input_length % length, -horizon % length)
        self.past = (input_length + self.padding[0]) // length
        self.count = self.past + (horizon + self.padding[1]) // length
        self.embed = nn.Linear(length * features, size)
        starts = torch.arange(self.count) * length - self.padding[0]
        spans = torch.stack([starts, starts + length], dim=1).clamp(0, input_length + horizon)
        self.register_buffer("spans", spans, persistent=False)

    def forward(self, steps: Tensor) -> Tensor:
        """Map `(rows, steps, features)` to `(rows, patches, size)`."""
        if any(self.padding):
            steps = functional.pad(steps, (0, 0, *self.padding))
        return self.embed(steps.unflatten(1, (-1, self.length)).flatten(2))


class Unpatch(nn.Module):
    """Turn the tokens of the horizon's patches into features for each forecast step."""

    def __init__(self, horizon: int, length: int, size: int, features: int) -> None:
        super().__init__()
        self.horizon, self.length = horizon, length
        self.expand = nn.Linear(size, length * features)

    def forward(self, tokens: Tensor) -> Tensor:
        """Map `(rows, patches, size)` to `(rows, horizon, features)`."""
        return self.expand(tokens).unflatten(2, (self.length, -1)).flatten(1, 2)[:, : self.horizon]
