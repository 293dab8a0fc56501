"""One forecast to explain, with everything that an attribution method needs."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from darts_ext.adapters.fitted.flat_inputs import FlatInputs
from darts_ext.adapters.fitted.function import ForecastFunction


@dataclass(frozen=True, eq=False)
class Case:
    """One series at one origin. Tensors are float64, in the user's units, with NaN for a gap.

    Attributes
    ----------
    function
        The model, as a function of flat inputs.
    series
        The series' position in the foreground.
    timeline
        The times from the first input to the last forecast step.
    inputs
        ``(inputs,)``, in the order of `layout`.
    baselines
        ``(baselines, inputs)``: the windows that the inputs are compared with.
    baseline
        What those windows are, in words.
    baseline_origins
        Their origins, where they are real windows.
    hidden
        ``(inputs,)``: true for inputs that tell the model nothing.
    truth
        ``(horizons, components)``: what happened, NaN where it is not known.
    seed
        For anything random. It depends on the origin, not on what else is explained.
    rows
        How many windows fit in one pass through the model.
    """

    function: ForecastFunction
    series: int
    timeline: pd.Index
    inputs: Tensor
    baselines: Tensor
    baseline: str
    baseline_origins: tuple[pd.Timestamp | int, ...]
    hidden: Tensor
    truth: Tensor
    seed: int
    rows: int

    @property
    def layout(self) -> FlatInputs:
        """The name and lag of each input."""
        return self.function.layout

    @property
    def outputs(self) -> int:
        """How many numbers are explained: horizons times components."""
        return math.prod(self.function.shape)

    @property
    def origin(self) -> pd.Timestamp | int:
        """The first time after the input window."""
        return self.timeline[self.layout.shape.input]

    @property
    def forecast_times(self) -> pd.Index:
        """The time of each horizon."""
        return self.times(self.function.lags)

    @cached_property
    def forecasts(self) -> Tensor:
        """``(1 + baselines, horizons, components)``: from the inputs, then from each baseline."""
        return self.forecast(torch.cat([self.inputs[None], self.baselines]))

    def times(self, lags: ArrayLike) -> pd.Index:
        """Return the time at each lag. Lag 0 is the origin."""
        return self.timeline[np.asarray(lags) + self.layout.shape.input]

    @torch.no_grad()
    def forecast(self, inputs: Tensor) -> Tensor:
        """Map any number of windows, ``(..., inputs)``, to ``(..., horizons, components)``."""
        passes = inputs.reshape(-1, inputs.shape[-1]).split(self.rows)
        forecasts = torch.cat([self.function(rows, self.series) for rows in passes])
        return forecasts.view(*inputs.shape[:-1], *self.function.shape)
