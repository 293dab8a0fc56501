"""What a network receives and returns. Implementing `Network` is all that a new model takes."""

from dataclasses import dataclass, field
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from darts_ext.adapters.fitted.internals import Internals

Variable = tuple[str, str]  # kind and name


@dataclass(frozen=True)
class Layout:
    """The sizes that a network is built for.

    Each list gives the variable behind each feature of the `NetworkInput` field of that name.
    `calendar` is how many of the future features are the calendar's. `version` is the format of
    the release that first trained the model, which has no part that came later.
    """

    input_length: int
    horizon: int
    shift: int
    season: int
    parameters: int
    target: list[Variable]
    past: list[Variable]
    future: list[Variable]
    static: list[Variable]
    calendar: int = 0
    version: int = 2

    def times(self) -> Tensor:
        """Return each timeline step's place in time: the timeline leaves out what a shift skips."""
        step = torch.arange(self.input_length + self.horizon)
        return step + self.shift * (step >= self.input_length)

    @property
    def has_covariates(self) -> bool:
        """Whether there are time-varying covariates besides the calendar."""
        return len(self.past) + len(self.future) > self.calendar

    @property
    def step_features(self) -> int:
        """The width of `NetworkInput.timeline`."""
        return len(self.target) + len(self.past) + len(self.future)


@dataclass
class NetworkInput:
    """Scaled inputs without gaps, one row per window and target component."""

    # (rows, input + horizon, features). Feature 0 is the target, then the linear path's forecast.
    target: Tensor
    past: Tensor  # (rows, input, features)
    future: Tensor  # (rows, input + horizon, features)
    static: Tensor  # (rows, features), the window's level and spread among them

    def timeline(self) -> Tensor:
        """Return every time-varying feature, `(rows, input + horizon, features)`."""
        horizon = self.target.shape[1] - self.past.shape[1]
        past = functional.pad(self.past, (0, 0, 0, horizon))
        return torch.cat([self.target, past, self.future], dim=-1)


@dataclass
class NetworkOutput:
    """A correction to the linear path, a training penalty, and what the network did."""

    prediction: Tensor  # (rows, horizon, parameters)
    penalty: Tensor | float = 0.0
    internals: Internals = field(default_factory=Internals)


class Network(nn.Module):
    """A forecasting network, built as `Network(layout, **hyperparameters)`.

    Keep it smooth and detach nothing, so that integrated gradients converge.

    Attributes
    ----------
    replayable
        Whether `forward` launches the same kernels whatever the values, and copies nothing to or
        from the CPU. Its training step may then be recorded as a CUDA graph.
    """

    replayable: ClassVar[bool] = False

    def adapt(self, history: Tensor) -> None:
        """Look at normalised training windows, `(rows, input)`, once before training."""

    def forward(self, inputs: NetworkInput, inspect: bool = False) -> NetworkOutput:
        """Forecast. With `inspect`, also fill in the internals that cost something."""
        raise NotImplementedError


def quiet_linear(in_features: int, out_features: int) -> nn.Linear:
    """Return an output layer that starts near zero, so training starts from the linear path."""
    layer = nn.Linear(in_features, out_features)
    with torch.no_grad():
        layer.weight.mul_(0.05)
        layer.bias.zero_()
    return layer


def fixed_noise(*shape: int) -> Tensor:
    """Return normal noise that is the same in every process, whatever its seed.

    What is solved in closed form rests on it, and must agree across distributed ranks.
    """
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))
