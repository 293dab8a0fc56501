"""Point and parametric forecasts: their loss, and their way back to the user's units."""

from collections.abc import Callable

import torch
from darts.utils.likelihood_models.base import LikelihoodType
from darts.utils.likelihood_models.torch import TorchLikelihood
from torch import Tensor, nn
from torch.distributions import SoftplusTransform
from torch.nn import functional

from darts_ext.adapters.likelihoods import LOCATION_SCALE, distribution_of, traits_of
from darts_ext.base.heads.head import Head
from darts_ext.base.inputs.frame import Frame

MAX_CONCENTRATION = 1e6  # Beyond it, a Beta's density loses its digits.
# Any other loss may aim away from the centre on purpose.
CENTRAL_LOSSES = (nn.L1Loss, nn.MSELoss, nn.HuberLoss, nn.SmoothL1Loss)


def _unsoftplus(positive: Tensor) -> Tensor:
    """Undo the softplus that a Darts likelihood is about to apply."""
    return SoftplusTransform().inv(positive.clamp(min=1e-300))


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


# How a parameter gets its units, by its role in `traits_of`.
RULES: dict[str, Callable[[Tensor, Frame], Tensor]] = {
    "location": _location,
    "spread": _spread,
    "magnitude": _magnitude,
    "relative spread": _relative_spread,
    "odds": _odds,
    "rate": _rate,
    "shape": _shape,
    "log": _log,
    "logit": _logit,
    "tilt": _tilt,
    "plain": _plain,
}
JOINT_RULES = {"gamma": _gamma, "beta": _beta}
RANKED_DRAWS = 16


class PointOutput(Head):
    """One value per step, trained with a torch loss function."""

    def __init__(self, criterion: nn.Module) -> None:
        super().__init__()
        self.criterion = criterion
        self.location = 0 if type(criterion) in CENTRAL_LOSSES else None
        if hasattr(criterion, "reduction"):
            criterion.reduction = "none"  # type: ignore[assignment]

    def loss(
        self, output: Tensor, frame: Frame, truth: Tensor, weight: Tensor, scale: Tensor
    ) -> Tensor:
        # Uncentred, as percentage errors need.
        forecast = frame.restore(output)[..., 0]
        # A loss that reduces by itself takes no weights, but this way still ignores the gaps.
        forecast = torch.where(weight > 0, forecast, truth)
        return (self.criterion(forecast / scale, truth / scale) * weight).mean()

    def to_units(self, output: Tensor, frame: Frame) -> Tensor:
        return frame.bound(frame.restore(output))

    def sample(self, parameters: Tensor, scores: Tensor) -> Tensor:
        return parameters[..., 0]


class LikelihoodOutput(Head):
    """The parameters of a Darts likelihood, in the raw form that the likelihood reads."""

    def __init__(self, likelihood: TorchLikelihood) -> None:
        super().__init__()
        self.likelihood, self.roles = likelihood, traits_of(likelihood).roles
        symmetric = self.roles == LOCATION_SCALE and likelihood.type is not LikelihoodType.Gumbel
        self.location = 0 if symmetric else None

    def loss(
        self, output: Tensor, frame: Frame, truth: Tensor, weight: Tensor, scale: Tensor
    ) -> Tensor:
        likelihood = self.likelihood
        has_prior = any(prior is not None for prior in likelihood._prior_params or ())
        if self.roles == LOCATION_SCALE and not has_prior:
            # The same gradients as in the user's units, clear of torch's floor on a variance.
            return likelihood.compute_loss(output.double(), frame.normalise(truth), weight)
        output = self.to_units(output, Frame(frame.level, frame.spread))
        if (weight == 0).any():
            # A gap needs a stand-in that the distribution accepts; any draw from it is one.
            if likelihood.type is LikelihoodType.Dirichlet:
                weight = weight.amin(dim=-1, keepdim=True)
            truth = torch.where(weight > 0, truth, likelihood.sample(output.detach()))
        if likelihood.type is LikelihoodType.Dirichlet:
            weight = weight.mean(dim=-1)
        return likelihood.compute_loss(output, truth, weight)

    def to_units(self, output: Tensor, frame: Frame) -> Tensor:
        raw = output.double().unbind(dim=-1)
        if joint := JOINT_RULES.get(self.roles[0]):
            return _unsoftplus(torch.stack(joint(raw[0], raw[1], frame), dim=-1))
        found = [RULES[role](x, frame)[..., None] for role, x in zip(self.roles, raw, strict=True)]
        if self.roles == LOCATION_SCALE:
            found[0] = frame.bound(found[0])
        return torch.cat(found, dim=-1)

    def sample(self, parameters: Tensor, scores: Tensor) -> Tensor:
        if self.likelihood.type is LikelihoodType.Dirichlet:  # Its components are one draw.
            return self.likelihood.sample(parameters)
        if traits_of(self.likelihood).has_median:
            shares = torch.special.ndtr(scores.to(parameters)).clamp(1e-9, 1 - 1e-9)
            return distribution_of(self.likelihood, parameters).icdf(shares)
        # The others have no inverse, but any one of some sorted draws is a draw too.
        draws = torch.stack([self.likelihood.sample(parameters) for _ in range(RANKED_DRAWS)], -1)
        rank = (torch.special.ndtr(scores) * RANKED_DRAWS).long().clamp(max=RANKED_DRAWS - 1)
        return draws.sort(dim=-1).values.gather(-1, rank[..., None])[..., 0]
