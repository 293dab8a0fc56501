"""Reading a Darts likelihood's raw network output without drawing from it."""

from darts.utils.likelihood_models.base import LikelihoodType
from darts.utils.likelihood_models.torch import QuantileRegression, TorchLikelihood
from torch import Tensor, tensor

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
