"""The last layer of a network: one small decoder shared by all forecast steps."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from darts_ext.layers.network import Layout, NetworkInput, quiet_linear

LONG_SEASON = 7  # seasons; a week, where the season is a day


class Precedents(nn.Module):
    """Look up, for each forecast step, the input steps that a person would compare it with.

    They are the last step, the same phase one and seven seasons back, and that phase's average.
    """

    steps: Tensor
    phases: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        length, self.season = layout.input_length, layout.season
        lags = layout.shift + torch.arange(layout.horizon)
        periods = [p for p in sorted({1, self.season, LONG_SEASON * self.season}) if p <= length]
        steps = torch.stack([length - period + lags % period for period in periods], dim=1)
        self.register_buffer("steps", steps.flatten(), persistent=False)
        self.register_buffer("phases", lags % self.season, persistent=False)
        self.cycles = length // self.season if 1 < self.season <= length // 2 else 0
        self.count = len(periods) + bool(self.cycles)

    def forward(self, history: Tensor) -> Tensor:
        """Map `(rows, input, features)` to `(rows, horizon, count * features)`."""
        found = history.index_select(1, self.steps).unflatten(1, (len(self.phases), -1)).flatten(2)
        if not self.cycles:
            return found
        cycles = history[:, -self.cycles * self.season :].unflatten(1, (self.cycles, -1))
        return torch.cat([found, cycles.mean(dim=1).index_select(1, self.phases)], dim=-1)


class StepDecoder(nn.Module):
    """Decode each step from its features, its covariates, its first guess and its precedents."""

    def __init__(self, layout: Layout, features: int, size: int) -> None:
        super().__init__()
        self.length = layout.input_length
        self.precedents = Precedents(layout)
        history = self.precedents.count * (1 + len(layout.past) + len(layout.future))
        self.hidden = nn.Linear(features + 1 + len(layout.future) + history, size)
        self.context = nn.Linear(len(layout.static), size, bias=False)
        self.position = nn.Parameter(torch.zeros(layout.horizon, size))
        self.interact = nn.Linear(size, 2 * size)
        self.out = quiet_linear(size, layout.parameters)

    def forward(self, features: Tensor, inputs: NetworkInput) -> Tensor:
        """Map `(rows, horizon, features)` to `(rows, horizon, parameters)`."""
        target, length = inputs.target[..., :1], self.length
        history = torch.cat([target[:, :length], inputs.past, inputs.future[:, :length]], dim=-1)
        own = [features, target[:, length:], inputs.future[:, length:], self.precedents(history)]
        hidden = self.hidden(torch.cat(own, dim=-1)) + self.context(inputs.static)[:, None]
        hidden = functional.gelu(hidden + self.position)
        value, gate = self.interact(hidden).chunk(2, dim=-1)
        return self.out(torch.addcmul(hidden, value, functional.silu(gate)))
