"""Forecasts that are explained together, with everything that an attribution method needs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from darts_ext.adapters.fitted.flat_inputs import FlatInputs
from darts_ext.adapters.fitted.function import ForecastFunction
from darts_ext.explain.cases.history import Moment, moment_of


@dataclass(frozen=True)
class Comparison:
    """What one forecast is compared with.

    Attributes
    ----------
    kind, description
        The baseline's name, and what its windows are in words.
    origins, series
        The origin of each real window and, where they are other series', the number of each.
    """

    kind: str
    description: str
    origins: tuple[Moment, ...] = ()
    series: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Batch:
    """Some cases: each is one series at one origin.

    Tensors are float64, in the user's units, with NaN for a gap.

    Attributes
    ----------
    function, rows
        The model as a function of flat inputs, and how many windows fit in one pass through it.
    hidden
        ``(inputs,)``: true for inputs that tell the model nothing.
    series, positions
        ``(cases,)``: each series' number in the foreground, and the origin's position in it.
    timelines
        ``(cases, steps)``: the times from the first input to the last forecast step.
    inputs
        ``(cases, inputs)``, in the order of `layout`.
    outcomes
        ``(cases, steps, every component)``: what happened, NaN where it is not known.
    random_state
        The explainer's.
    baselines, owners
        ``(paths, inputs)`` windows to compare with, and the case of each, in rising order.
    comparisons
        What those windows are, for each case.
    anchors
        Like `outcomes`, where the forecast is finally compared with these values and not with
        the baselines' forecasts. No input accounts for the difference between the two.
    """

    function: ForecastFunction
    rows: int
    hidden: Tensor
    series: np.ndarray
    positions: np.ndarray
    timelines: np.ndarray
    inputs: Tensor
    outcomes: Tensor
    random_state: int
    baselines: Tensor = field(default_factory=lambda: torch.empty(0))
    owners: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    comparisons: Sequence[Comparison] = ()
    anchors: Tensor | None = None

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def layout(self) -> FlatInputs:
        """The name and lag of each input."""
        return self.function.layout

    @property
    def outputs(self) -> int:
        """How many numbers of each case are explained: horizons times components."""
        return math.prod(self.function.shape)

    @property
    def origins(self) -> np.ndarray:
        """``(cases,)``: the first time after each input window."""
        return self.timelines[:, self.layout.shape.input]

    @property
    def truth(self) -> Tensor:
        """``(cases, horizons, components)``: what happened."""
        return self.function.select(self.outcomes)

    @cached_property
    def forecasts(self) -> Tensor:
        """``(cases, horizons, components)``."""
        return self.forecast(self.inputs, np.arange(len(self)))

    @cached_property
    def baseline_forecasts(self) -> Tensor:
        """``(paths, horizons, components)``."""
        return self.forecast(self.baselines, self.owners)

    @cached_property
    def changed(self) -> Tensor:
        """``(paths, inputs)``: where a baseline differs from its case. Two gaps do not differ."""
        own = self.inputs[self.owners]
        return (own != self.baselines) & ~(own.isnan() & self.baselines.isnan())

    @cached_property
    def counts(self) -> Tensor:
        """``(cases,)``: how many baselines each has."""
        return torch.from_numpy(np.bincount(self.owners, minlength=len(self)))

    @property
    def first_baselines(self) -> Tensor:
        """``(cases, inputs)``."""
        return self.baselines[self.owners.searchsorted(np.arange(len(self)))]

    def rng(self, case: int, stream: int = 0) -> np.random.Generator:
        """Return random numbers that depend on a case's origin, and not on the other cases."""
        origin = str(moment_of(self.origins[case])).encode()
        return np.random.default_rng([self.random_state, stream, *origin])

    def mean(self, values: Tensor) -> Tensor:
        """Average ``(paths, ...)`` over each case's baselines, giving ``(cases, ...)``."""
        return torch.segment_reduce(values.double(), "mean", lengths=self.counts)

    @torch.no_grad()
    def forecast(self, windows: Tensor, cases: np.ndarray) -> Tensor:
        """Map ``(rows, inputs)`` and the case of each to ``(rows, horizons, components)``."""
        return torch.cat(
            [self.function(windows[rows], self.series[cases[rows]]) for rows in self._passes(cases)]
        )

    def mixed(self, paths: np.ndarray, own: Callable[[slice], Tensor]) -> Tensor:
        """Forecast from blends of some baselines with their cases, giving ``(rows, outputs)``.

        `own` says, for a pass's worth of the rows, which inputs keep the case's values. So the
        blends are never all held at once.
        """
        found, cases = [self.inputs.new_empty(0, self.outputs)], self.owners[paths]
        for rows in self._passes(paths):
            windows = torch.where(own(rows), self.inputs[cases[rows]], self.baselines[paths[rows]])
            found.append(self.forecast(windows, cases[rows]).flatten(1))
        return torch.cat(found)

    def against(
        self, baselines: Tensor, owners: np.ndarray | None = None, **changes: object
    ) -> Self:
        """Return the same cases with other baselines; by default, one for each case."""
        owners = np.arange(len(self)) if owners is None else owners
        baselines = torch.where(self.hidden, self.inputs[owners], baselines)
        return replace(self, baselines=baselines, owners=owners, **changes)  # type: ignore[arg-type]

    def take(self, cases: np.ndarray) -> Self:
        """Return some of the cases, whose positions must rise."""
        names = ["series", "positions", "timelines", "inputs", "outcomes"]
        paths = np.flatnonzero(np.isin(self.owners, cases))
        return replace(
            self,
            baselines=self.baselines[paths],
            owners=cases.searchsorted(self.owners[paths]),
            comparisons=[self.comparisons[case] for case in cases],
            anchors=None if self.anchors is None else self.anchors[cases],
            **{name: getattr(self, name)[cases] for name in names},
        )

    def _passes(self, rows: np.ndarray) -> list[slice]:
        return [slice(first, first + self.rows) for first in range(0, len(rows), self.rows)]


class Case:
    """One series at one origin, for analyses of your own.

    Attributes
    ----------
    batch
        This case alone, as the attribution methods take it.
    function, layout
        The model as a function of flat inputs, and the name and lag of each input.
    series, origin, forecast_times
        The series' number in the foreground, the origin, and the time of each horizon.
    inputs, truth
        ``(inputs,)`` and ``(horizons, components)``.
    baselines, baseline, baseline_origins
        The ``(baselines, inputs)`` that it is compared with, what they are, and their origins.
    """

    def __init__(self, batch: Batch) -> None:
        self.batch, self.function, self.layout = batch, batch.function, batch.layout
        self.series, self.origin = int(batch.series[0]), moment_of(batch.origins[0])
        steps = np.add(self.function.lags, self.layout.shape.input)
        self.forecast_times = pd.Index(batch.timelines[0, steps])
        self.inputs, self.truth, self.baselines = batch.inputs[0], batch.truth[0], batch.baselines
        [comparison] = batch.comparisons
        self.baseline, self.baseline_origins = comparison.description, comparison.origins

    def forecast(self, inputs: Tensor) -> Tensor:
        """Forecast from other versions of this window.

        Parameters
        ----------
        inputs
            ``(..., inputs)``.

        Returns
        -------
        torch.Tensor
            ``(..., horizons, components)``.
        """
        windows = inputs.reshape(-1, inputs.shape[-1])
        forecasts = self.batch.forecast(windows, np.zeros(len(windows), int))
        return forecasts.view(*inputs.shape[:-1], *self.function.shape)
