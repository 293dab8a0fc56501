"""What a Darts likelihood accepts, and how to read its output without drawing from it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from darts.utils.likelihood_models.base import LikelihoodType
from darts.utils.likelihood_models.torch import QuantileRegression, TorchLikelihood
from torch import Tensor, tensor
from torch.distributions import Distribution

from darts_ext.adapters.data.schema import Many, values_of
from darts_ext.adapters.data.windows import time_at


class Support(NamedTuple):
    """The values that a distribution allows."""

    words: str
    allows: Callable[[np.ndarray], np.ndarray]


class Traits(NamedTuple):
    """What this package has to know of a likelihood.

    Attributes
    ----------
    roles
        How each parameter relates to the data's units. The first carries the forecast's level.
    has_median
        Whether its median is a smooth function of the parameters.
    support
        The values that it allows, if not all.
    """

    roles: tuple[str, ...]
    has_median: bool = False
    support: Support | None = None


_POSITIVE = Support("values above 0", lambda x: x > 0)
_NOT_NEGATIVE = Support("values of 0 or more", lambda x: x >= 0)
_COUNTS = Support("whole numbers from 0 up", lambda x: (x >= 0) & (x == x.round()))
_BINARY = Support("0 and 1", lambda x: (x == 0) | (x == 1))
_SHARES = Support("values from 0 to 1", lambda x: (x >= 0) & (x <= 1))
_INNER_SHARES = Support("values strictly between 0 and 1", lambda x: (x > 0) & (x < 1))
LOCATION_SCALE = ("location", "spread")
_TRAITS = {
    LikelihoodType.Gaussian: Traits(LOCATION_SCALE, True),
    LikelihoodType.Laplace: Traits(LOCATION_SCALE, True),
    LikelihoodType.Cauchy: Traits(LOCATION_SCALE, True),
    LikelihoodType.Gumbel: Traits(LOCATION_SCALE, True),
    LikelihoodType.Poisson: Traits(("magnitude",), False, _NOT_NEGATIVE),
    LikelihoodType.NegativeBinomial: Traits(("magnitude", "relative spread"), False, _COUNTS),
    LikelihoodType.Geometric: Traits(("odds",), False, _COUNTS),
    LikelihoodType.Exponential: Traits(("rate",), True, _NOT_NEGATIVE),
    LikelihoodType.HalfNormal: Traits(("magnitude",), True, _NOT_NEGATIVE),
    LikelihoodType.Weibull: Traits(("magnitude", "shape"), True, _POSITIVE),
    LikelihoodType.LogNormal: Traits(("log", "relative spread"), True, _POSITIVE),
    LikelihoodType.Bernoulli: Traits(("logit",), False, _BINARY),
    LikelihoodType.ContinuousBernoulli: Traits(("tilt",), True, _SHARES),
    LikelihoodType.Dirichlet: Traits(("log",), False, _POSITIVE),
    # Both parameters of these depend on the level.
    LikelihoodType.Gamma: Traits(("gamma",), False, _POSITIVE),
    LikelihoodType.Beta: Traits(("beta",), False, _INNER_SHARES),
}


def traits_of(likelihood: TorchLikelihood) -> Traits:
    """Return a likelihood's traits. Nothing is assumed of the parameters of an unknown one."""
    return _TRAITS.get(likelihood.type, Traits(("plain",) * likelihood.num_parameters))


def check_support(likelihood: TorchLikelihood | None, series: Many) -> None:
    """Refuse a target value that the likelihood holds to be impossible, as its loss is infinite."""
    if likelihood is None or (support := traits_of(likelihood).support) is None:
        return
    allowed, is_allowed = support
    for index, one in enumerate(series):
        values = values_of(one)
        for step, column in np.argwhere(~(is_allowed(values) | np.isnan(values)))[:1]:
            raise ValueError(
                f"`series` (series {index}): column {one.components[column]!r} is "
                f"{values[step, column]} at {time_at(one, step)}, but {type(likelihood).__name__} "
                f"allows only {allowed}. Use another likelihood, or mark that value as NaN."
            )


def distribution_of(likelihood: TorchLikelihood, output: Tensor) -> Distribution:
    """Return the distribution that a module's raw output stands for."""
    return likelihood._distr_from_params(likelihood._params_from_output(output))


def point_forecast(likelihood: TorchLikelihood | None, output: Tensor) -> Tensor:
    """Return the median forecast, as a differentiable function of a module's output.

    Counts, Bernoulli, Beta, Gamma and Dirichlet have no smooth median, and give their mean.

    Parameters
    ----------
    likelihood
        The model's likelihood, or None for a deterministic model.
    output
        The module's prediction, `(batch, horizon, components, parameters)`.

    Returns
    -------
    Tensor
        `(batch, horizon, components)`.
    """
    if likelihood is None:
        return output[..., 0]
    if isinstance(likelihood, QuantileRegression):
        return output[..., likelihood.quantiles.index(0.5)]
    distribution = distribution_of(likelihood, output)
    if traits_of(likelihood).has_median:
        return distribution.icdf(tensor(0.5).to(output))
    return distribution.mean
