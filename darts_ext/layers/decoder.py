"""The last layer of a network: one small decoder shared by all forecast steps."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from darts_ext.layers.network import Layout, NetworkInput, quiet_linear


class StepDecoder(nn.Module):
    """Decode each step from its features, its own covariates and the linear path's forecast."""

    def __init__(self, layout: Layout, features: int, size: int) -> None:
        super().__init__()
        self.horizon = layout.horizon
        self.hidden = nn.Linear(features + 1 + len(layout.future), size)
        self.context = nn.Linear(len(layout.static), size, bias=False)
        self.out = quiet_linear(size, layout.parameters)

    def forward(self, features: Tensor, inputs: NetworkInput) -> Tensor:
        """Map `(rows, horizon, features)` to `(rows, horizon, parameters)`."""
        own = [inputs.target[:, -self.horizon :, :1], inputs.future[:, -self.horizon :]]
        hidden = self.hidden(torch.cat([features, *own], dim=-1))
        return self.out(functional.gelu(hidden + self.context(inputs.static)[:, None]))
