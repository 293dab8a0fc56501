"""A network beside the linear path and the covariates' direct effect."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from darts_ext.base.guess.effect import CovariateEffect
from darts_ext.base.guess.shrinkage import Shrinkage
from darts_ext.base.inputs.preparation import Examples, Prepared
from darts_ext.layers.linear import LinearPath
from darts_ext.layers.network import Layout, Network, NetworkInput, NetworkOutput

WORTHWHILE_EFFECT = 1 / 3  # of the error; a weaker one is learnt better by the network


class Forecast(NamedTuple):
    """A normalised forecast in two parts, which the model's output layer adds up."""

    guess: Tensor  # (rows, horizon)
    network: NetworkOutput
    departure: Tensor  # (rows, horizon): from the ridge regression, where that may be taken back


class Forecaster(nn.Module):
    """Make a first guess that is linear in the history, then let a network correct it.

    Where the covariates have a strong direct effect, it is taken out of the history before the
    linear path and added back over the horizon, so that yesterday's weather is not carried into
    tomorrow's forecast. Without time-varying covariates the regression is a whole forecast by
    itself, and the result is shrunk towards it.
    """

    def __init__(self, network: Network, layout: Layout, linear_path: bool) -> None:
        super().__init__()
        self.network, self.horizon = network, layout.horizon
        self.linear = LinearPath(layout.input_length, layout.horizon) if linear_path else None
        self.has_covariates = bool(layout.past or layout.future)
        self.effect = CovariateEffect(layout) if self.has_covariates else None
        self.shrinkage = Shrinkage()

    def adapt(self, sample: Examples, batches: Iterable[Examples]) -> None:
        """Solve the linear path from all `batches`, and the other fixed parts from a sample."""
        self.network.adapt(sample.inputs.history)
        if self.effect and not self.effect.adapt(sample) >= WORTHWHILE_EFFECT:
            self.effect = None
        if self.linear:
            histories, truths = [], []
            for inputs, truth, weight in batches:
                history, effect = self._without_effect(inputs)
                histories.append(history * weight)
                truths.append((truth - effect) * weight)
            self.linear.solve(torch.cat(histories), torch.cat(truths))

    def forward(self, inputs: Prepared, location: int | None, inspect: bool = False) -> Forecast:
        """Return the first guess and the network's correction of it.

        `location` is the output's parameter that is the centre of the forecast, if there is one.
        """
        history, guess = self._without_effect(inputs)
        if self.linear:
            guess = guess + self.linear(history)
        values = torch.cat([inputs.history, guess], dim=1)
        unknown = functional.pad(inputs.gaps, (0, self.horizon), value=1.0)
        target = torch.stack([values, unknown], dim=-1)
        network_input = NetworkInput(target, inputs.past, inputs.future, inputs.static)
        result = self.network(network_input, inspect)
        result.internals.linear = guess
        if self.training or self.has_covariates or location is None or not self.linear:
            return Forecast(guess, result, torch.zeros_like(guess))
        learnt = guess - history @ self.linear.start
        departure = learnt + result.prediction[..., location]
        result.internals.linear = guess + self.shrinkage(learnt)
        return Forecast(guess + self.shrinkage(departure), result, departure)

    def _load_from_state_dict(self, state: Mapping[str, Any], prefix: str, *args: Any) -> None:
        if f"{prefix}effect.weight" not in state:
            self.effect = None
        super()._load_from_state_dict(state, prefix, *args)

    def _without_effect(self, inputs: Prepared) -> tuple[Tensor, Tensor]:
        """Return the history less the covariates' effect, and their effect over the horizon."""
        if not self.effect:
            return inputs.history, inputs.history.new_zeros(inputs.history.shape[0], self.horizon)
        effect = self.effect(inputs)
        return inputs.history - effect[:, : -self.horizon], effect[:, -self.horizon :]
