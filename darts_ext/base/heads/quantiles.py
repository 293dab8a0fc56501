"""Quantile forecasts that never cross, are calibrated, and can be sampled with tails."""

import torch
from torch import Tensor
from torch.nn import functional

from darts_ext.base.heads.head import Head
from darts_ext.base.inputs.frame import Frame


class QuantileOutput(Head):
    """Build each quantile from its neighbour towards the median, by a step that is positive.

    Attributes
    ----------
    size
        `(horizon, 1, 1)`: the unit of a network's output, from the first guess's errors.
    calibration, along
        The stretch of each quantile's distance from the median: by component, and by step.
    """

    location: int
    levels: Tensor
    outwards: Tensor
    size: Tensor
    calibration: Tensor
    along: Tensor

    def __init__(self, levels: list[float], horizon: int, components: int) -> None:
        super().__init__()
        self.location = levels.index(0.5)
        self.register_buffer("levels", torch.tensor(levels), persistent=False)
        place = torch.arange(len(levels)) - self.location
        # outwards[i, j]: the share of step i in quantile j. Steps start at a logistic's spacing.
        on_the_way = (place[:, None] * place > 0) & (place[:, None].abs() <= place.abs())
        scores = self.levels.logit()
        spacing = scores - scores[torch.arange(len(levels)) - place.sign()]
        self.register_buffer("outwards", on_the_way * spacing[:, None] / 4, persistent=False)
        self.register_buffer("size", torch.ones(horizon, 1, 1))
        self.register_buffer("calibration", torch.ones(components, len(levels)))
        self.register_buffer("along", torch.ones(horizon, 1, len(levels)))

    def forward(self, guess: Tensor, correction: Tensor) -> Tensor:
        with torch.autocast(correction.device.type, enabled=False):
            correction = correction.to(self.outwards.dtype)
            offsets = functional.softplus(2 * correction) @ self.outwards * self.size
            median = correction[..., self.location, None] * self.size.clamp(max=1.0)
            return guess[..., None] + median + offsets

    def shifted(self, output: Tensor, change: Tensor) -> Tensor:
        return output + change[..., None]

    def stretched(self, output: Tensor, factor: Tensor) -> Tensor:
        """Multiply each quantile's distance from the median."""
        median = output[..., self.location, None]
        return median + (output - median) * factor

    def calibrated(self, output: Tensor) -> Tensor:
        """Return normalised quantiles that cover what they claim to."""
        output = self.stretched(output, self.calibration * self.along)
        return output.sort(dim=-1).values if len(self.levels) > 3 else output

    def loss(
        self, output: Tensor, frame: Frame, truth: Tensor, weight: Tensor, scale: Tensor
    ) -> Tensor:
        """Return the pinball loss, summed over the quantiles as Darts does."""
        error = ((truth[..., None] - frame.restore(output)) / scale[..., None]).to(output.dtype)
        # A quantile beyond a bound that the truth lies on is exactly right.
        if frame.low is not None:
            error = error.masked_fill((truth <= frame.low)[..., None] & (error > 0), 0.0)
        if frame.high is not None:
            error = error.masked_fill((truth >= frame.high)[..., None] & (error < 0), 0.0)
        pinball = error * (self.levels - (error < 0).to(error.dtype))
        return (pinball.sum(dim=-1) * weight.to(error.dtype)).mean()

    def to_units(self, output: Tensor, frame: Frame) -> Tensor:
        return frame.bound(frame.restore(self.calibrated(output)))

    def sample(self, parameters: Tensor, scores: Tensor) -> Tensor:
        """Interpolate between the quantiles in the log-odds, which gives exponential tails."""
        if len(self.levels) == 1:
            return parameters[..., 0]
        knots = self.levels.logit().to(parameters.dtype)
        odds = torch.special.ndtr(scores.to(parameters.dtype))[..., None].logit(eps=1e-9)
        upper = torch.searchsorted(knots, odds.contiguous()).clamp(1, len(knots) - 1)
        share = (odds - knots[upper - 1]) / (knots[upper] - knots[upper - 1])
        return parameters.gather(-1, upper - 1).lerp(parameters.gather(-1, upper), share)[..., 0]
