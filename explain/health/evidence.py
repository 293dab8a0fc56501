"""What the checks look at. Each part is computed once, when a check first asks for it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from darts_ext.adapters.backtesting import seen_until
from darts_ext.adapters.fitted.data_transformers import Scaling
from darts_ext.adapters.fitted.flat_inputs import TARGET
from darts_ext.adapters.fitted.internals import Internals
from darts_ext.adapters.fitted.model_data import ModelData, season_of, window_shape
from darts_ext.evaluation import Backtest, Forecasts, Truth
from darts_ext.explain import methods
from darts_ext.explain.cases import questions
from darts_ext.explain.cases.batch import Batch
from darts_ext.explain.cases.history import History, moment_of
from darts_ext.explain.cases.origins import sample_origins, times_at
from darts_ext.explain.cases.request import Request
from darts_ext.explain.cases.sources import Sources
from darts_ext.explain.health.verdict import NotApplicable
from darts_ext.explain.inside.looks import has_internals, look_inside
from darts_ext.explain.methods._lines import NoGradients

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
    sources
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
        sources: Sources,
        data: ModelData,
        starts: list[int] | None = None,
        training: ModelData | None = None,
    ) -> None:
        self.sources, self.model, self.data = sources, sources.model, data
        self.training = training or data
        self.shape, self.seen_until = (
            window_shape(self.model),
            seen_until(self.model, data.series[0]),
        )
        self.history = History(self.model, data, self.shape.output, Scaling())
        self.freq = data.series[0].freq
        self.season = season_of(self.model, data)
        if starts is None and self.seen_until is not None:
            starts = [one.time_index.searchsorted(self.seen_until, "right") for one in data.series]
        self._draw(starts)

    def _draw(self, starts: list[int] | None) -> None:
        """Choose the origins, as rows of (series, position) in a random order."""
        usable = [self.history.usable(series) for series in range(len(self.history))]
        lengths = np.array([len(one) for one in self.data.series])
        lasts = lengths - self.shape.shift - self.shape.output

        def rows_from(firsts: np.ndarray) -> np.ndarray:
            sampled = sample_origins(usable, firsts, lasts, _SCORED)
            owners = np.repeat(np.arange(len(usable)), [len(own) for own in sampled])
            return np.column_stack([owners, np.concatenate(sampled)])

        unseen, recent = rows_from(np.array(starts or lengths)), rows_from(0.75 * lengths)
        self.held_out = len(unseen) >= _FEWEST
        rows = recent if len(recent) >= _EXPLAINED else rows_from(0 * lengths)
        rng = np.random.default_rng(self.sources.random_state)
        self.rows = rng.permutation(unseen if self.held_out else rows)[:_SCORED]

    @property
    def where(self) -> str:
        """What the forecasts were made on, in words."""
        data = "held-out data" if self.held_out else "data that it may have learnt from"
        return f"{len(self.rows)} forecasts on {data}"

    @cached_property
    def scored(self) -> Request:
        """The whole forecast at every sampled origin, in the order of `backtest`."""
        return self._cases(self.rows)

    @cached_property
    def backtest(self) -> Backtest:
        """The forecasts at every sampled origin, with their interval if the model has one."""
        levels = self.scored.function.interval
        point, *ends = (
            np.concatenate([*self.scored.narrowed(output=level).stream(_forecast)])
            for level in (0.5, *(levels or ()))
        )
        interval = (np.stack(ends), levels[1] - levels[0]) if levels else ()
        owners, positions = np.unique(self.rows, axis=0).T
        shape = self.shape
        truth = Truth(self.data.series, owners, positions, shape.output, self.season, shape.shift)
        return Backtest(truth, {"model": Forecasts(point, *interval)})

    @cached_property
    def cases(self) -> Request:
        """Some of the forecasts, each as the mean over the horizon of the first target."""
        first = self.data.names()[TARGET][0]
        request = self._cases(self.rows[:_EXPLAINED], components=first, reduce="mean")
        return questions.against(request, "usual")

    @cached_property
    def readings(self) -> list[Reading]:
        """The attributions of `cases`."""
        return [reading for some in self.cases.stream(_read) for reading in some]

    @cached_property
    def internals(self) -> list[Internals]:
        """What the network did for `cases`."""
        if not has_internals(self.cases):
            raise NotApplicable("the model does not show its inner workings.")
        return list(self.cases.stream(look_inside))

    def _cases(self, rows: np.ndarray, **request: Any) -> Request:
        if len(rows) < _FEWEST:
            raise NotApplicable(f"the data allows {len(rows)} forecasts, and {_FEWEST} are needed.")
        origins: list[Any] = [[] for _ in self.data.series]
        for owner in np.unique(rows[:, 0]):
            own = np.sort(rows[rows[:, 0] == owner, 1])
            origins[owner] = times_at(self.data.series[owner], own)
        data = self.data
        return Request(
            self.sources, (data.series, data.past, data.future), origins=origins, **request
        )


def _forecast(batch: Batch) -> np.ndarray:
    return batch.forecasts.numpy()


def _read(batch: Batch) -> list[Reading]:
    if not (batch.forecasts.isfinite().all() and batch.baseline_forecasts.isfinite().all()):
        raise NotApplicable("the forecasts are not finite.")
    try:  # The checks need shares, not an exact sum, so a few steps or orders are enough.
        attributions = methods.find("integrated_gradients", n_steps=4)(batch)[:, 0]
    except NoGradients:
        attributions = methods.find("shapley", n_samples=4)(batch)[:, 0]
    departures = batch.mean((batch.inputs[batch.owners] - batch.baselines).nan_to_num())
    sizes = attributions.abs().numpy(), departures.abs().numpy()
    return list(map(Reading, map(moment_of, batch.origins), *sizes, strict=True))
