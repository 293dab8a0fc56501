"""Quantile forecasts that never cross, are calibrated, and can be sampled with tails."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from darts_ext.base.inputs.preparation import Frame

MAX_CALIBRATION = 5.0
WINDOWS_TO_NARROW = 100  # A few calm windows are no reason for more confidence.


class QuantileOutput(nn.Module):
    """Build each quantile from its neighbour towards the median, by a step that is positive."""

    levels: Tensor
    outwards: Tensor
    calibration: Tensor

    def __init__(self, levels: list[float], components: int) -> None:
        super().__init__()
        self.median = self.location = levels.index(0.5)
        self.register_buffer("levels", torch.tensor(levels), persistent=False)
        place = torch.arange(len(levels)) - self.median
        # outwards[i, j]: the share of step i in quantile j. Steps start at a logistic's spacing.
        on_the_way = (place[:, None] * place > 0) & (place[:, None].abs() <= place.abs())
        scores = self.levels.logit()
        spacing = scores - scores[torch.arange(len(levels)) - place.sign()]
        self.register_buffer("outwards", on_the_way * spacing[:, None] / 4, persistent=False)
        self.register_buffer("calibration", torch.ones(components, len(levels)))

    def forward(self, guess: Tensor, correction: Tensor) -> Tensor:
        """Return normalised quantiles, `(batch, horizon, components, quantiles)`."""
        median = guess + correction[..., self.median]
        with torch.autocast(correction.device.type, enabled=False):
            steps = functional.softplus(2 * correction.to(self.outwards.dtype))
            return median[..., None] + steps @ self.outwards

    def loss(
        self, output: Tensor, frame: Frame, truth: Tensor, weight: Tensor, scale: Tensor
    ) -> Tensor:
        """Return the pinball loss in units of `scale`, summed over the quantiles as Darts does."""
        error = frame.normalise(truth).to(output.dtype)[..., None] - output
        pinball = error * (self.levels - (error < 0).to(error.dtype))
        return (
            (pinball * (weight * frame.spread / scale).to(output.dtype)[..., None]).sum(-1).mean()
        )

    def to_units(self, output: Tensor, frame: Frame) -> Tensor:
        """Return calibrated quantiles in the user's units."""
        median = output[..., self.median, None]
        offsets = (output - median) * self.calibration
        if len(self.levels) > 3:
            offsets = offsets.sort(dim=-1).values
        return frame.level[..., None] + frame.spread[..., None] * (median + offsets).double()

    def calibrate(self, output: Tensor, truth: Tensor) -> None:
        """Stretch each quantile's distance from the median until it covers its share of `truth`.

        Both are normalised and held out from training; `truth` is NaN where it is unknown.
        """
        median = output[..., self.median, None]
        ratios = ((truth[..., None] - median) / (output - median)).flatten(0, 1).float()
        least = 1 / MAX_CALIBRATION if len(truth) >= WINDOWS_TO_NARROW else 1.0
        for index, level in enumerate(self.levels.tolist()):
            if index != self.median:
                stretch = ratios[..., index].nanquantile(max(level, 1 - level), dim=0)
                self.calibration[:, index] = stretch.nan_to_num(1.0).clamp(least, MAX_CALIBRATION)

    def sample(self, quantiles: Tensor) -> Tensor:
        """Draw a value by interpolating in the log-odds, which gives exponential tails."""
        if len(self.levels) == 1:
            return quantiles[..., 0]
        knots = self.levels.logit().to(quantiles.dtype)
        score = torch.rand_like(quantiles[..., :1]).logit(eps=1e-9)
        upper = torch.searchsorted(knots, score.contiguous()).clamp(1, len(knots) - 1)
        share = (score - knots[upper - 1]) / (knots[upper] - knots[upper - 1])
        return quantiles.gather(-1, upper - 1).lerp(quantiles.gather(-1, upper), share)[..., 0]
