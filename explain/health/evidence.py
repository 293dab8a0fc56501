"""What the checks look at. Each part is computed once, when a check first asks for it."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from darts_ext.adapters.backtesting import seen_until
from darts_ext.adapters.fitted.flat_inputs import TARGET
from darts_ext.adapters.fitted.internals import Internals
from darts_ext.adapters.fitted.model_data import ModelData, season_of, window_shape
from darts_ext.evaluation import Backtest, Forecasts, Truth
from darts_ext.explain.cases.case import Case
from darts_ext.explain.cases.origins import times_at, usable_positions
from darts_ext.explain.cases.planned import Cases
from darts_ext.explain.health.verdict import NotApplicable
from darts_ext.explain.inside.looks import has_internals, look_inside
from darts_ext.explain.methods import attribute

if TYPE_CHECKING:
    from darts_ext.explain.explainer import ForecastExplainer

_SCORED, _EXPLAINED = 128, 24
_FEWEST = 8


@dataclass(frozen=True, eq=False)
class Reading:
    """The sizes, for one forecast, of each input's attribution and of its distance from usual."""

    origin: pd.Timestamp | int
    attribution: np.ndarray
    departure: np.ndarray


class Evidence:
    """A model's data, and its behaviour on a seeded sample of origins.

    Parameters
    ----------
    explainer
        The model, with its transformers and background.
    data
        The series to forecast.
    starts
        Each series' first position that the model did not learn from. By default, the one after
        its training data. With too few origins after that, the last quarter is used.
    training
        The data for the checks that need no forecast; by default `data`.
    """

    def __init__(
        self,
        explainer: "ForecastExplainer",
        data: ModelData,
        starts: list[int] | None = None,
        training: ModelData | None = None,
    ) -> None:
        self.explainer, self.model, self.data = explainer, explainer.model, data
        self.training = training or data
        self.shape, self.seen_until = window_shape(self.model), seen_until(self.model)
        self.freq = data.series[0].freq
        self.season = season_of(self.model, data)
        if starts is None and self.seen_until is not None:
            starts = [one.time_index.searchsorted(self.seen_until, "right") for one in data.series]
        self._draw(starts)

    def _draw(self, starts: list[int] | None) -> None:
        """Choose the origins, as rows of (series, position) in a random order."""
        usable = usable_positions(self.model, self.data)
        owners = np.repeat(np.arange(len(usable)), [len(own) for own in usable])
        rows = np.column_stack([owners, np.concatenate(usable)])
        lengths = np.array([len(one) for one in self.data.series])
        rows = rows[rows[:, 1] + self.shape.shift + self.shape.output <= lengths[owners]]
        unseen = rows[rows[:, 1] >= np.array(starts or lengths)[rows[:, 0]]]
        recent = rows[rows[:, 1] >= 0.75 * lengths[rows[:, 0]]]
        self.held_out = len(unseen) >= _FEWEST
        rows = unseen if self.held_out else recent if len(recent) >= _EXPLAINED else rows
        rng = np.random.default_rng(self.explainer.random_state)
        self.rows = rows[rng.choice(len(rows), min(len(rows), _SCORED), replace=False)]

    @cached_property
    def backtest(self) -> Backtest:
        """The point forecasts at every sampled origin."""
        point = np.stack(self._cases(self.rows, baseline="window_mean").map(_forecast))
        owners, positions = np.unique(self.rows, axis=0).T
        shape = self.shape
        truth = Truth(self.data.series, owners, positions, shape.output, self.season, shape.shift)
        return Backtest(truth, {"model": Forecasts(point)})

    @cached_property
    def cases(self) -> Cases:
        """Some of the forecasts, each as the mean over the horizon of the first target."""
        first = self.data.names()[TARGET][0]
        return self._cases(self.rows[:_EXPLAINED], reduce="mean", target_components=first)

    @cached_property
    def readings(self) -> list[Reading]:
        """The attributions of `cases`."""
        try:
            return self.cases.map(_read)
        except ValueError as error:  # as from a model that has diverged, or has no gradients
            raise NotApplicable(str(error)) from error

    @cached_property
    def internals(self) -> list[Internals]:
        """What the network did for `cases`."""
        if not has_internals(self.cases):
            raise NotApplicable("the model does not show its inner workings.")
        return self.cases.map(look_inside)

    def _cases(self, rows: np.ndarray, **request: Any) -> Cases:
        if len(rows) < _FEWEST:
            raise NotApplicable(f"the data allows {len(rows)} forecasts, and {_FEWEST} are needed.")
        origins: list[Any] = [[] for _ in self.data.series]
        for owner in np.unique(rows[:, 0]):
            own = np.sort(rows[rows[:, 0] == owner, 1])
            origins[owner] = times_at(self.data.series[owner], own)
        data = self.data
        return self.explainer.cases(data.series, data.past, data.future, origins=origins, **request)


def _forecast(case: Case) -> np.ndarray:
    return case.forecast(case.inputs).numpy()


def _read(case: Case) -> Reading:
    # The checks need shares, not an exact sum, so a few steps are enough.
    attribution = attribute(case, "integrated_gradients", n_steps=4)[0, 0]
    departure = (case.inputs - case.baselines.nanmean(0)).nan_to_num()
    return Reading(case.origin, attribution.abs().numpy(), departure.abs().numpy())
