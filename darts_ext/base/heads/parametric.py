"""Point and parametric forecasts: their loss, and their way back to the user's units."""

from collections.abc import Callable

import torch
from darts.utils.likelihood_models.base import LikelihoodType
from darts.utils.likelihood_models.torch import TorchLikelihood
from torch import Tensor, nn
from torch.nn import functional

from darts_ext.base.inputs.preparation import Frame

MAX_CONCENTRATION = 1e6  # Beyond it, a Beta's density loses its digits.
# Any other loss may aim away from the centre on purpose.
CENTRAL_LOSSES = (nn.L1Loss, nn.MSELoss, nn.HuberLoss, nn.SmoothL1Loss)


def _unsoftplus(positive: Tensor) -> Tensor:
    """Undo the softplus that a Darts likelihood is about to apply."""
    positive = positive.clamp(min=1e-300)
    return positive + (-torch.expm1(-positive)).log()


def _size(frame: Frame) -> Tensor:
    return (frame.level.square() + frame.spread.square()).sqrt()


def _location(raw: Tensor, frame: Frame) -> Tensor:
    return frame.level + frame.spread * raw


def _spread(raw: Tensor, frame: Frame) -> Tensor:
    return _unsoftplus(frame.spread * functional.softplus(raw))


def _positive(raw: Tensor, frame: Frame) -> Tensor:
    """The location, kept above zero by a smooth floor."""
    floor = 0.1 * frame.spread
    return floor * functional.softplus(_location(raw, frame) / floor).clamp(min=1e-6)


def _magnitude(raw: Tensor, frame: Frame) -> Tensor:
    return _unsoftplus(_positive(raw, frame))


def _rate(raw: Tensor, frame: Frame) -> Tensor:
    return _unsoftplus(1 / _positive(raw, frame))


def _log(raw: Tensor, frame: Frame) -> Tensor:
    return _positive(raw, frame).log()


def _odds(raw: Tensor, frame: Frame) -> Tensor:
    return -_log(raw, frame)


def _logit(raw: Tensor, frame: Frame) -> Tensor:
    """The log-odds of the location, kept between 0 and 1."""
    return _log(raw, frame) - _log(-raw, Frame(1 - frame.level, frame.spread))


def _tilt(raw: Tensor, frame: Frame) -> Tensor:
    """A continuous Bernoulli's mean moves a third as fast as its parameter."""
    return 3 * _logit(raw, frame)


def _plain(raw: Tensor, frame: Frame) -> Tensor:
    return raw


def _shape(raw: Tensor, frame: Frame) -> Tensor:
    """A unit-free shape, starting at what the window's level and spread suggest."""
    return _unsoftplus(raw.clamp(-10, 10).exp() * _size(frame) / frame.spread)


def _relative_spread(raw: Tensor, frame: Frame) -> Tensor:
    return _unsoftplus(functional.softplus(raw) * frame.spread / _size(frame))


def _gamma(raw: Tensor, other: Tensor, frame: Frame) -> list[Tensor]:
    """Its mean is shape over rate, so the rate has to follow the shape."""
    shape = functional.softplus(_shape(other, frame)).square()
    return [shape, shape / _positive(raw, frame)]


def _beta(raw: Tensor, other: Tensor, frame: Frame) -> list[Tensor]:
    """Its two parameters share out a total, which starts at what the window's spread suggests."""
    logit = _logit(raw, frame)
    mean, rest = logit.sigmoid(), (-logit).sigmoid()
    total = (1 + mean * rest / frame.spread.square()).clamp(max=MAX_CONCENTRATION)
    total = total * other.clamp(-10, 10).exp()
    return [mean * total, rest * total]


Rule = Callable[[Tensor, Frame], Tensor]

# How each parameter gets its units. The linear path's guess joins the one that is not a spread or
# a shape. Likelihoods not listed here see the network's output as it is.
LOCATION_SCALE: tuple[Rule, ...] = (_location, _spread)
RULES: dict[LikelihoodType, tuple[Rule, ...]] = {
    LikelihoodType.Gaussian: LOCATION_SCALE,
    LikelihoodType.Laplace: LOCATION_SCALE,
    LikelihoodType.Cauchy: LOCATION_SCALE,
    LikelihoodType.Gumbel: LOCATION_SCALE,
    LikelihoodType.Poisson: (_magnitude,),
    LikelihoodType.NegativeBinomial: (_magnitude, _relative_spread),
    LikelihoodType.Geometric: (_odds,),
    LikelihoodType.Exponential: (_rate,),
    LikelihoodType.HalfNormal: (_magnitude,),
    LikelihoodType.Weibull: (_magnitude, _shape),
    LikelihoodType.LogNormal: (_log, _relative_spread),
    LikelihoodType.Bernoulli: (_logit,),
    LikelihoodType.ContinuousBernoulli: (_tilt,),
    LikelihoodType.Dirichlet: (_log,),
}
# Two positive parameters that both depend on the location.
JOINT_RULES = {LikelihoodType.Gamma: _gamma, LikelihoodType.Beta: _beta}


class PointOutput(nn.Module):
    """One value per step, trained with a torch loss function."""

    def __init__(self, criterion: nn.Module) -> None:
        super().__init__()
        self.criterion = criterion
        self.location = 0 if type(criterion) in CENTRAL_LOSSES else None
        if hasattr(criterion, "reduction"):
            criterion.reduction = "none"  # type: ignore[assignment]

    def forward(self, guess: Tensor, correction: Tensor) -> Tensor:
        """Return the normalised forecast, `(batch, horizon, components, 1)`."""
        return guess[..., None] + correction

    def loss(
        self, output: Tensor, frame: Frame, truth: Tensor, weight: Tensor, scale: Tensor
    ) -> Tensor:
        """Return the loss on values divided by `scale`, uncentred as percentage errors need."""
        forecast = self.to_units(output, frame)[..., 0]
        # A loss that reduces by itself takes no weights, but this way still ignores the gaps.
        forecast = torch.where(weight > 0, forecast, truth)
        return (self.criterion(forecast / scale, truth / scale) * weight).mean()

    def to_units(self, output: Tensor, frame: Frame) -> Tensor:
        """Return the forecast in the user's units."""
        return _location(output[..., 0].double(), frame)[..., None]


class LikelihoodOutput(nn.Module):
    """The parameters of a Darts likelihood, in the raw form that the likelihood reads."""

    def __init__(self, likelihood: TorchLikelihood) -> None:
        super().__init__()
        self.likelihood = likelihood
        self.rules = RULES.get(likelihood.type, (_plain,) * likelihood.num_parameters)
        symmetric = self.rules is LOCATION_SCALE and likelihood.type is not LikelihoodType.Gumbel
        self.location = 0 if symmetric else None

    def forward(self, guess: Tensor, correction: Tensor) -> Tensor:
        """Return normalised parameters, `(batch, horizon, components, parameters)`."""
        return correction + functional.pad(guess[..., None], (0, correction.shape[-1] - 1))

    def loss(
        self, output: Tensor, frame: Frame, truth: Tensor, weight: Tensor, scale: Tensor
    ) -> Tensor:
        """Return the likelihood's own loss."""
        likelihood = self.likelihood
        has_prior = any(prior is not None for prior in likelihood._prior_params or ())
        if self.rules is LOCATION_SCALE and not has_prior:
            # The same gradients as in the user's units, clear of torch's floor on a variance.
            return likelihood.compute_loss(output.double(), frame.normalise(truth), weight)
        output = self.to_units(output, frame)
        if (weight == 0).any():
            # A gap needs a stand-in that the distribution accepts; any draw from it is one.
            if likelihood.type is LikelihoodType.Dirichlet:
                weight = weight.amin(dim=-1, keepdim=True)
            truth = torch.where(weight > 0, truth, likelihood.sample(output.detach()))
        if likelihood.type is LikelihoodType.Dirichlet:
            weight = weight.mean(dim=-1)
        return likelihood.compute_loss(output, truth, weight)

    def to_units(self, output: Tensor, frame: Frame) -> Tensor:
        """Return the output from which the likelihood reads parameters in the user's units."""
        raw = output.double().unbind(dim=-1)
        if joint := JOINT_RULES.get(self.likelihood.type):
            return _unsoftplus(torch.stack(joint(raw[0], raw[1], frame), dim=-1))
        return torch.stack([rule(x, frame) for rule, x in zip(self.rules, raw, strict=True)], -1)
