"""A network beside the linear path and the covariates' direct effect."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from darts_ext.base.preparation import Prepared
from darts_ext.layers.linear import LinearPath
from darts_ext.layers.network import Layout, Network, NetworkInput, NetworkOutput, quiet_linear

EFFECT_SIZE = 32


class CovariateEffect(nn.Module):
    """What the future covariates of a step add to the target at that step."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.hidden = nn.Linear(len(layout.future), EFFECT_SIZE)
        self.context = nn.Linear(len(layout.static), EFFECT_SIZE, bias=False)
        self.out = quiet_linear(EFFECT_SIZE, 1)

    def forward(self, inputs: Prepared) -> Tensor:
        """Return `(rows, input + horizon)`, relative to its mean over the input."""
        hidden = self.hidden(inputs.future) + self.context(inputs.static)[:, None]
        effect = self.out(functional.silu(hidden))[..., 0]
        return effect - effect[:, : inputs.history.shape[1]].mean(dim=1, keepdim=True)


class Forecaster(nn.Module):
    """Forecast linearly, then let a network correct that.

    The covariates' direct effect is taken out of the history before the linear path and added back
    over the horizon, so that yesterday's weather is not carried into tomorrow's forecast.
    """

    def __init__(self, network: Network, layout: Layout, linear_path: bool) -> None:
        super().__init__()
        self.network, self.horizon = network, layout.horizon
        self.linear = LinearPath(layout.input_length, layout.horizon) if linear_path else None
        self.effect = CovariateEffect(layout) if layout.future else None

    def adapt(self, history: Tensor, truth: Tensor, weight: Tensor) -> None:
        """Set what has a closed form, from normalised training windows in time order."""
        self.network.adapt(history)
        if self.linear:
            self.linear.adapt(history * weight, truth * weight)

    def forward(self, inputs: Prepared, inspect: bool = False) -> tuple[Tensor, NetworkOutput]:
        """Return the first guess, `(rows, horizon)`, and the network's correction of it."""
        history = inputs.history
        guess = history.new_zeros(history.shape[0], self.horizon)
        if self.effect:
            effect = self.effect(inputs)
            history, guess = history - effect[:, : -self.horizon], effect[:, -self.horizon :]
        if self.linear:
            guess = guess + self.linear(history)
        values = torch.cat([inputs.history, guess], dim=1)
        unknown = functional.pad(inputs.gaps, (0, self.horizon), value=1.0)
        target = torch.stack([values, unknown], dim=-1)
        network_input = NetworkInput(target, inputs.past, inputs.future, inputs.static)
        return guess, self.network(network_input, inspect)
