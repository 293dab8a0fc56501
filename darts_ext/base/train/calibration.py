"""What held-out forecasts say: how much of the network to keep, and how wide the intervals are."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from darts.utils.data.torch_datasets.utils import PLModuleInput
from torch import Tensor

from darts_ext.adapters.likelihoods import point_forecast
from darts_ext.base.guess.shrinkage import DOUBTED_ERRORS, kept_share
from darts_ext.base.heads.quantiles import QuantileOutput
from darts_ext.base.module import ForecastModule
from darts_ext.base.train.held_out import Evidence, Scored

MEMORY = 15.0  # forecasts' worth of evidence that the quantiles count as before calibration
RECENT = 60.0  # held-out forecasts, over which the weight of older ones falls by a factor of e
LUCK = 3.0  # the narrowing that one forecast can suggest by chance; it falls with their root
CAUTION = 1.0  # the widening without any evidence; it falls as that grows
MAX_STRETCH = 5.0
MAX_STEPS_SCORED = 48
PRIOR_POINTS = 999
SPANS = 4  # of the horizon, each with a stretch of its own


class Measured(NamedTuple):
    """The error of held-out forecasts, and the share of values within the outer quantiles."""

    mase: float
    coverage: float | None


@dataclass(frozen=True)
class Conclusion:
    """The last step of a `fit`, which can be taken for any weights that it passes through.

    Attributes
    ----------
    evidence
        The validation samples, if there are any.
    windows
        Some training inputs, for measuring what gaps do.
    first
        Whether the module has never been calibrated.
    """

    evidence: Evidence | None
    windows: PLModuleInput
    first: bool

    @torch.no_grad()
    def __call__(self, module: ForecastModule) -> Measured | None:
        """Set the shrinkage, the calibration, the errors' dependence and the doubt of gaps."""
        was_training, head, measured = module.training, module.output, None
        module.eval()
        if evidence := self.evidence:
            scored, worth = evidence.score(module), evidence.independent
            trust = 1.0 if self.first else worth / (worth + MEMORY)
            _shrink(module, scored, evidence.stretches * evidence.series, trust)
            recalibrate(module, scored, worth, trust, evidence.stretches / RECENT)
            measured = measure(module, scored)
        if isinstance(head, QuantileOutput):
            if self.first:
                _allow_for_chance(head, evidence.independent if evidence else 0.5)
            windows = module.transfer_batch_to_device(self.windows, module.device)
            module.doubt.measure(windows, lambda x: module.forecast(x, members=[0])[0])
        module.train(was_training)
        return measured


def measure(module: ForecastModule, scored: Scored) -> Measured:
    """Score held-out forecasts as the module now stands."""
    truth, weight, scale, _ = scored.targets
    output = module.output.to_units(module.shrunk(scored.output, scored.solved), scored.frame)
    errors = (point_forecast(module.likelihood, output) - truth).abs() / scale
    inside = (output[..., 0] <= truth) & (truth <= output[..., -1])
    mase, coverage = (float((x * weight).sum() / weight.sum()) for x in (errors, inside))
    return Measured(mase, coverage if isinstance(module.output, QuantileOutput) else None)


def recalibrate(
    module: ForecastModule, scored: Scored, worth: float, trust: float, fading: float
) -> None:
    """Move the intervals towards `worth` forecasts' evidence, and the dependence by `trust`.

    For the intervals, the oldest forecast counts `exp(-fading)` times as much as the newest.
    """
    head, frame, (truth, weight, _, _) = module.output, scored.frame, scored.targets
    output = module.shrunk(scored.output, scored.solved)
    if isinstance(head, QuantileOutput):
        _stretch_quantiles(head, head.calibrated(output), scored.faded(fading), MEMORY / worth)
    output = head.to_units(output, frame)
    sizes = frame.spread.expand_as(truth)
    if isinstance(head, QuantileOutput):
        sizes = output[..., -1] - output[..., 0] + 0.01 * sizes
    errors = (truth - point_forecast(module.likelihood, output)) / sizes
    counted = weight > 0.5 * weight[weight > 0].median()
    module.dependence.measure(errors.where(counted, torch.nan).float(), sizes, scored.times, trust)


def _shrink(module: ForecastModule, scored: Scored, separate: float, trust: float) -> None:
    if scored.solved is not None:
        truth, weight, _, scale = scored.targets
        both = torch.stack([scored.output[..., module.output.location], scored.solved], dim=-1)
        errors = scored.frame.bound(scored.frame.restore(both)) - truth[..., None]
        whole, plain = (errors * (weight / scale)[..., None]).unbind(dim=-1)
        share = kept_share(whole, plain, separate)
        module.forecaster.share += trust * (share - module.forecaster.share)
        typical = (scored.frame.normalise(truth) - scored.solved)[weight > 0].abs().mean()
        module.forecaster.doubted.copy_(DOUBTED_ERRORS * typical.nan_to_num(0.0))


def _allow_for_chance(head: QuantileOutput, worth: float) -> None:
    """Take back a narrowing that luck could explain, and widen where the evidence is thin."""
    stretch = head.along * head.calibration.mean(dim=0)
    head.along *= (1 / stretch).clamp(1, 1 + LUCK / worth**0.5)
    head.calibration *= 1 + CAUTION / (1 + worth) ** 0.75


def _stretch_quantiles(
    head: QuantileOutput, quantiles: Tensor, scored: Scored, prior: float
) -> None:
    """Stretch each quantile's distance from the median: overall, by component, then by step."""
    frame, (truth, weight, scale, _) = scored.frame, scored.targets
    horizon, components = truth.shape[1:]
    steps = torch.linspace(0, horizon - 1, min(horizon, MAX_STEPS_SCORED)).round().long()
    median, in_units = quantiles[..., head.location], frame.restore(quantiles)
    distances, free = (in_units - in_units[..., head.location, None]).abs(), frame.bound(in_units)
    # The spans of the horizon grow, since the first steps differ most.
    edges = (
        (torch.linspace(0, 1, min(SPANS, len(steps)) + 1) ** 2 * len(steps)).ceil().long().unique()
    )
    spans = [slice(*pair) for pair in pairwise(edges.tolist())]
    middles = [float(steps[span].float().mean()) for span in spans]
    for index, level in enumerate(head.levels.tolist()):
        if index == head.location:
            continue
        ratios = (frame.normalise(truth) - median) / (quantiles[..., index] - median)
        # Easy values say little of the hard ones, and a quantile beyond a bound says nothing.
        sizes = distances[..., index] / scale * (free[..., index] == in_units[..., index])
        usual = (sizes * weight).sum(dim=(0, 1)) / weight.sum(dim=(0, 1))
        counts = weight * sizes.minimum(usual / 2) / usual
        ratios, counts = (x[:, steps].float().nan_to_num(0.0, 0.0, 0.0) for x in (ratios, counts))
        level = max(level, 1 - level)
        stretch = _quantile(ratios.view(-1, 1), counts.view(-1, 1), level, prior)
        if components > 1:
            own = (ratios / stretch).flatten(0, 1)
            stretch = stretch * _quantile(own, counts.flatten(0, 1), level, 3 * prior)
        head.calibration[:, index] *= stretch
        by_span = [
            _quantile(own.reshape(-1, 1), counts[:, span].reshape(-1, 1), level, 5 * prior)
            for span in spans
            for own in [ratios[:, span] / stretch]
        ]
        along = np.interp(np.arange(horizon), middles, torch.cat(by_span).cpu())
        head.along[:, 0, index] *= torch.from_numpy(along).to(head.along)


def _quantile(ratios: Tensor, weights: Tensor, level: float, prior: float) -> Tensor:
    """Return the weighted quantile of each column of `(values, columns)`.

    Ratios from a forecast that is right as it stands join in, with `prior` times the weight.
    """
    shares = torch.linspace(0, 1, PRIOR_POINTS + 2, device=ratios.device)[1:-1]
    right = (shares.logit() / math.log(level / (1 - level)))[:, None].expand(-1, ratios.shape[1])
    weights = (weights / weights.sum(dim=0)).nan_to_num(0.0)
    ordered, order = torch.cat([ratios, right]).sort(dim=0)
    passed = (
        torch.cat([weights, torch.full_like(right, prior / PRIOR_POINTS)])
        .gather(0, order)
        .cumsum(dim=0)
    )
    place = (passed < level * passed[-1]).sum(dim=0, keepdim=True).clamp(max=len(passed) - 1)
    return ordered.gather(0, place)[0].clamp(1 / MAX_STRETCH, MAX_STRETCH)
