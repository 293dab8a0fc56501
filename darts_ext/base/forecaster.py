"""A network beside the linear path and the covariates' direct effect."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from darts_ext.base.preparation import Prepared
from darts_ext.layers.linear import LinearPath, ridge
from darts_ext.layers.network import Layout, Network, NetworkInput, NetworkOutput

EFFECT_SIZE = 16


class Examples(NamedTuple):
    """Training rows in time order, for what is solved in closed form."""

    inputs: Prepared
    truth: Tensor  # (rows, horizon), normalised
    weight: Tensor  # (rows, 1), which also restores each row's scale


class CovariateEffect(nn.Module):
    """What the future covariates of a step add to the target at that step.

    It has a part that grows with the window's spread, and one that is fixed in the data's units.
    """

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.length = layout.input_length
        self.hidden = nn.Linear(len(layout.future), EFFECT_SIZE)
        self.weight = nn.Parameter(torch.zeros(2, EFFECT_SIZE + len(layout.future)))

    def terms(self, inputs: Prepared) -> Tensor:
        """Return the terms that the effect is linear in, `(rows, steps, terms)`."""
        return torch.cat([functional.silu(self.hidden(inputs.future)), inputs.future], dim=-1)

    def forward(self, inputs: Prepared) -> Tensor:
        """Return `(rows, input + horizon)`, relative to its mean over the input."""
        weight = self.weight[0] + self.weight[1] * inputs.unit
        effect = (self.terms(inputs) * weight[:, None]).sum(dim=-1)
        return effect - effect[:, : self.length].mean(dim=1, keepdim=True)

    def adapt(self, examples: Examples) -> None:
        """Regress what the history misses of the target on what it misses of each term."""
        inputs, truth, weight = examples
        carried = ridge(inputs.history * weight, truth * weight)
        terms = self.terms(inputs).transpose(1, 2)
        terms = terms - terms[..., : self.length].mean(dim=-1, keepdim=True)
        news = (terms[..., self.length :] - terms[..., : self.length] @ carried).transpose(1, 2)
        news = torch.cat([news, news * inputs.unit[..., None]], dim=-1) * weight[..., None]
        missed = (truth - inputs.history @ carried) * weight
        self.weight.copy_(ridge(news.flatten(0, 1), missed.reshape(-1, 1)).view(2, -1))


class Forecaster(nn.Module):
    """Make a first guess that is linear in the history, then let a network correct it.

    The covariates' direct effect is taken out of the history before the linear path and added back
    over the horizon, so that yesterday's weather is not carried into tomorrow's forecast.
    """

    def __init__(self, network: Network, layout: Layout, linear_path: bool) -> None:
        super().__init__()
        self.network, self.horizon = network, layout.horizon
        self.linear = LinearPath(layout.input_length, layout.horizon) if linear_path else None
        self.effect = CovariateEffect(layout) if layout.future else None

    def adapt(self, sample: Examples, batches: Iterable[Examples]) -> None:
        """Solve the linear path from all `batches`, and the other fixed parts from a sample."""
        self.network.adapt(sample.inputs.history)
        if self.effect:
            self.effect.adapt(sample)
        if self.linear:
            histories, truths = [], []
            for inputs, truth, weight in batches:
                history, effect = self._without_effect(inputs)
                histories.append(history * weight)
                truths.append((truth - effect) * weight)
            self.linear.start.copy_(ridge(torch.cat(histories), torch.cat(truths)))

    def forward(self, inputs: Prepared, inspect: bool = False) -> tuple[Tensor, NetworkOutput]:
        """Return the first guess, `(rows, horizon)`, and the network's correction of it."""
        history, guess = self._without_effect(inputs)
        if self.linear:
            guess = guess + self.linear(history)
        values = torch.cat([inputs.history, guess], dim=1)
        unknown = functional.pad(inputs.gaps, (0, self.horizon), value=1.0)
        target = torch.stack([values, unknown], dim=-1)
        network_input = NetworkInput(target, inputs.past, inputs.future, inputs.static)
        result = self.network(network_input, inspect)
        result.internals.linear = guess
        return guess, result

    def _without_effect(self, inputs: Prepared) -> tuple[Tensor, Tensor]:
        """Return the history less the covariates' effect, and their effect over the horizon."""
        if not self.effect:
            return inputs.history, inputs.history.new_zeros(inputs.history.shape[0], self.horizon)
        effect = self.effect(inputs)
        return inputs.history - effect[:, : -self.horizon], effect[:, -self.horizon :]
