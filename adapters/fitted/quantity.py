"""The number that is explained: a quantile, the mean, a parameter or an interval's width."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

import torch
from darts.utils.likelihood_models.torch import QuantileRegression, TorchLikelihood
from torch import Tensor
from torch.distributions import Distribution

from darts_ext.adapters.likelihoods import point_forecast

MEAN, WIDTH = "mean", "interval_width"
_LOCATION_SCALE = {"gaussian", "laplace", "cauchy", "gumbel"}


@dataclass(frozen=True)
class Output:
    """One number per step and component, read from a module's raw output.

    Attributes
    ----------
    likelihood
        The model's likelihood, if it has one.
    choice
        A quantile, a likelihood parameter's name, ``"mean"`` or ``"interval_width"``. 0.5 is the
        point forecast, and so is the mean without a likelihood. The interval spans a quantile
        model's outermost quantiles, else 0.1 to 0.9.
    """

    likelihood: TorchLikelihood | None
    choice: float | str = 0.5

    def __post_init__(self) -> None:
        if self.is_point or self.choice in (MEAN, *self._parameters):
            return
        levels = self.interval if self.choice == WIDTH else (self.choice,)
        if self.likelihood is None:
            remedy = "Use output=0.5, or fit the model with a likelihood."
        elif all(self._has_quantile(level) for level in levels):
            return
        else:
            quantiles = self._quantiles or [0.5]
            width = [WIDTH] if all(map(self._has_quantile, self.interval)) else []
            remedy = f"Choose among {[*quantiles, *self._parameters, *width]}."
        raise ValueError(f"This model has no output {self.choice!r}. {remedy}")

    @property
    def is_point(self) -> bool:
        """Whether this is the point forecast."""
        return self.choice == 0.5 or (self.choice == MEAN and self.likelihood is None)

    @property
    def interval(self) -> tuple[float, float]:
        """The quantiles at the ends of the interval."""
        return (self._quantiles[0], self._quantiles[-1]) if self._quantiles else (0.1, 0.9)

    def read(self, raw: Tensor, to_user: Callable[[Tensor], Tensor]) -> Tensor:
        """Turn ``(rows, steps, components, parameters)`` into ``(rows, steps, components)``."""
        if self.choice == WIDTH:
            low, high = (to_user(self._quantile(raw, level)) for level in self.interval)
            return high - low
        if not isinstance(self.choice, str):
            return to_user(self._quantile(raw, self.choice))
        assert self.likelihood is not None
        if self.choice == MEAN:
            return self._mean(raw, to_user)
        parameters = self.likelihood.predict_likelihood_parameters(raw).reshape(raw.shape)
        index = self._parameters.index(self.choice)
        value, has_units = parameters[..., index], self.likelihood.type.value in _LOCATION_SCALE
        if self._quantiles or (has_units and index == 0):
            return to_user(value)
        location = parameters[..., 0]
        return to_user(location + value) - to_user(location) if has_units else value

    @property
    def _parameters(self) -> list[str]:
        return self.likelihood.parameter_names if self.likelihood else []

    @property
    def _quantiles(self) -> list[float]:
        return self.likelihood.quantiles if isinstance(self.likelihood, QuantileRegression) else []

    def _mean(self, raw: Tensor, to_user: Callable[[Tensor], Tensor]) -> Tensor:
        if not self._quantiles:
            return to_user(self._distribution(raw).mean)
        # As Darts samples them: straight between the quantiles, and flat beyond the outermost.
        values = torch.stack([to_user(one) for one in raw.unbind(-1)], dim=-1)
        values = torch.cat([values[..., :1], values, values[..., -1:]], dim=-1)
        return torch.trapezoid(values, values.new_tensor([0, *self._quantiles, 1]))

    def _distribution(self, raw: Tensor) -> Distribution:
        assert self.likelihood is not None
        return self.likelihood._distr_from_params(self.likelihood._params_from_output(raw))

    def _has_quantile(self, level: object) -> bool:
        if not isinstance(level, Real) or not 0 < float(level) < 1:
            return False
        try:
            self._quantile(torch.ones(1, 1, 2, len(self._parameters) or 1), float(level))
        except NotImplementedError, StopIteration:
            return False
        return True

    def _quantile(self, raw: Tensor, level: float) -> Tensor:
        if level == 0.5 or self.likelihood is None:
            return point_forecast(self.likelihood, raw)
        if self._quantiles:
            near = (math.isclose(level, known, abs_tol=1e-6) for known in self._quantiles)
            return raw[..., next(index for index, found in enumerate(near) if found)]
        return self._distribution(raw).icdf(raw.new_tensor(level))
