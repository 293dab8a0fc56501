"""What a Darts likelihood accepts, and how to read its output without drawing from it."""

from collections.abc import Callable

import numpy as np
from darts.utils.likelihood_models.base import LikelihoodType
from darts.utils.likelihood_models.torch import QuantileRegression, TorchLikelihood
from torch import Tensor, tensor

from darts_ext.adapters.data.schema import Many, values_of
from darts_ext.adapters.data.windows import time_at

_CLOSED_FORM_MEDIAN = {
    LikelihoodType.Gaussian,
    LikelihoodType.Laplace,
    LikelihoodType.Cauchy,
    LikelihoodType.Gumbel,
    LikelihoodType.LogNormal,
    LikelihoodType.HalfNormal,
    LikelihoodType.Exponential,
    LikelihoodType.Weibull,
    LikelihoodType.ContinuousBernoulli,
}

_POSITIVE = ("values above 0", lambda x: x > 0)
_NOT_NEGATIVE = ("values of 0 or more", lambda x: x >= 0)
_COUNTS = ("whole numbers from 0 up", lambda x: (x >= 0) & (x == x.round()))
_SUPPORT: dict[LikelihoodType, tuple[str, Callable[[np.ndarray], np.ndarray]]] = {
    LikelihoodType.Gamma: _POSITIVE,
    LikelihoodType.LogNormal: _POSITIVE,
    LikelihoodType.Weibull: _POSITIVE,
    LikelihoodType.Dirichlet: _POSITIVE,
    LikelihoodType.Poisson: _NOT_NEGATIVE,
    LikelihoodType.Exponential: _NOT_NEGATIVE,
    LikelihoodType.HalfNormal: _NOT_NEGATIVE,
    LikelihoodType.NegativeBinomial: _COUNTS,
    LikelihoodType.Geometric: _COUNTS,
    LikelihoodType.Bernoulli: ("0 and 1", lambda x: (x == 0) | (x == 1)),
    LikelihoodType.ContinuousBernoulli: ("values from 0 to 1", lambda x: (x >= 0) & (x <= 1)),
    LikelihoodType.Beta: ("values strictly between 0 and 1", lambda x: (x > 0) & (x < 1)),
}


def check_support(likelihood: TorchLikelihood | None, series: Many) -> None:
    """Refuse a target value that the likelihood holds to be impossible, as its loss is infinite."""
    if likelihood is None or likelihood.type not in _SUPPORT:
        return
    allowed, is_allowed = _SUPPORT[likelihood.type]
    for index, one in enumerate(series):
        values = values_of(one)
        for step, column in np.argwhere(~(is_allowed(values) | np.isnan(values)))[:1]:
            raise ValueError(
                f"`series` (series {index}): column {one.components[column]!r} is "
                f"{values[step, column]} at {time_at(one, step)}, but {type(likelihood).__name__} "
                f"allows only {allowed}. Use another likelihood, or mark that value as NaN."
            )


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
    distribution = likelihood._distr_from_params(likelihood._params_from_output(output))
    if likelihood.type in _CLOSED_FORM_MEDIAN:
        return distribution.icdf(tensor(0.5).to(output))
    return distribution.mean
