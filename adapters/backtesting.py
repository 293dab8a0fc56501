"""Darts' historical forecasts as arrays: a point forecast that is no draw, and an interval."""

import math
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from darts import TimeSeries
from darts.dataprocessing import Pipeline
from darts.dataprocessing.transformers import InvertibleDataTransformer
from darts.models.forecasting.conformal_models import ConformalModel
from darts.models.forecasting.ensemble_model import EnsembleModel
from darts.models.forecasting.forecasting_model import ForecastingModel, GlobalForecastingModel
from darts.models.forecasting.torch_forecasting_model import TorchForecastingModel
from darts.utils.data.torch_datasets.utils import PLModuleInput, PLModuleOutput
from darts.utils.historical_forecasts.utils import _convert_data_transformers

from darts_ext.adapters.fitted.gradients import private_copy
from darts_ext.adapters.fitted.in_training import as_fitted
from darts_ext.adapters.fitted.quantity import Output

_INTERVAL = 0.8
_STEPS_PER_BATCH = 2**15
_MOST_SAMPLES = 2**27  # 1 GiB, of which Darts holds several copies
_SAMPLES_PER_CALL = 2**21
# Darts keeps a call's settings on the model, and draws from the process's one random generator.
_ONE_AT_A_TIME = threading.RLock()


@dataclass(frozen=True, eq=False)
class Forecasts:
    """One model's forecasts from many origins.

    Attributes
    ----------
    point
        The medians, as (row, horizon, component).
    bounds
        The interval's lower and upper ends, as (2, row, horizon, component), if there is one.
    interval
        The share of values that should lie between the bounds.
    sums
        For each quantity that is added up from paths, (row, step, component, 4): the truth, the
        lower end, the median and the upper end. A total is in the first row of its origin.
    """

    point: np.ndarray
    bounds: np.ndarray | None = None
    interval: float = math.nan
    sums: dict[str, np.ndarray] = field(default_factory=dict)

    def __getitem__(self, rows: np.ndarray) -> Forecasts:
        bounds = None if self.bounds is None else self.bounds[:, rows]
        sums = {name: values[rows] for name, values in self.sums.items()}
        return replace(self, point=self.point[rows], bounds=bounds, sums=sums)


def joined(parts: Sequence[Forecasts], rows: Sequence[np.ndarray]) -> Forecasts:
    """Return the forecasts of several parts in one, given the rows that each part holds."""
    first = parts[0]
    return Forecasts(
        np.concatenate([part.point for part in parts]),
        None if first.bounds is None else np.concatenate([p.bounds for p in parts], axis=1),
        first.interval,
        {name: np.concatenate([part.sums[name] for part in parts]) for name in first.sums},
    )[np.concatenate(rows).argsort()]


def unwrapped(model: ForecastingModel) -> ForecastingModel:
    """Return the model that knows the chunk lengths and training data; a conformal one does not."""
    return model.model if isinstance(model, ConformalModel) else model


def seen_until(
    model: ForecastingModel, series: TimeSeries | None = None, refitted: bool = False
) -> pd.Timestamp | int | None:
    """Return the last time that a model has learnt from, or None if it does not remember.

    A date says nothing about a `series` with step numbers, nor the reverse, so that is None too.
    With `refitted`, only what outlives a `retrain` counts: the pretrained models inside it.
    """
    if isinstance(model, ConformalModel):
        return seen_until(model.model, series)
    times = []
    if isinstance(model, EnsembleModel):
        anew = refitted and model.train_forecasting_models
        times = [seen_until(member, series, anew) for member in model.forecasting_models]
    if not refitted:
        kept = model.training_series
        times.append(getattr(model, "seen_until", None if kept is None else kept.end_time()))
    if series is not None:
        times = [t for t in times if isinstance(t, pd.Timestamp) == series.has_datetime_index]
    return max((time for time in times if time is not None), default=None)


def needs_retraining(model: ForecastingModel) -> bool:
    """Tell whether a model, like exponential smoothing, must be fitted again at each origin."""
    return not (
        isinstance(model, GlobalForecastingModel)
        and model._supports_non_retrainable_historical_forecasts
    )


class HistoricalForecasts:
    """Runs `historical_forecasts` as few times as the model's kind of likelihood allows.

    Parameters
    ----------
    model, series, past, future
        Any Darts model, the targets and their covariates.
    interval
        The interval's coverage. None is 0.8, or the nearest that a quantile model has.
    num_samples
        How many paths to draw where quantiles cannot be had directly.
    **options
        For `historical_forecasts`, with ``forecast_horizon``, ``stride``, ``retrain`` and
        ``random_state``.

    Attributes
    ----------
    positions
        After `run`, the positions of each series' origins.
    """

    def __init__(
        self,
        model: ForecastingModel,
        series: Sequence[TimeSeries],
        past: Sequence[TimeSeries] | None,
        future: Sequence[TimeSeries] | None,
        interval: float | None,
        num_samples: int,
        **options: Any,
    ) -> None:
        self.model, self.series, self.past, self.future = model, series, past, future
        self.interval, self.num_samples, self.options = interval, num_samples, options
        self.positions: list[np.ndarray] = []
        self.transformers = _convert_data_transformers(options.get("data_transformers"), copy=False)
        if isinstance(model, TorchForecastingModel):
            # The training batch size is far too small for a pass without gradients.
            rows = _STEPS_PER_BATCH // (model.input_chunk_length + model.output_chunk_length)
            own = options.get("predict_kwargs") or {}
            options["predict_kwargs"] = {"batch_size": max(rows, model.batch_size), **own}

    @property
    def predicts_directly(self) -> bool:
        """Whether each forecast is just the given model's `predict`, with no fit or transformer."""
        return not (self.options["retrain"] or self.transformers)

    def run_at(self, owners: np.ndarray, positions: np.ndarray) -> Forecasts:
        """Forecast some of the rows that `run` found: in each series, a run of its origins."""
        ahead = self.model.output_chunk_shift + self.options["forecast_horizon"]
        spans = pd.Series(positions).groupby(owners).agg(["min", "max"])
        starts = [self.series[owner].time_index[first] for owner, first, _ in spans.itertuples()]
        parts, rows = [], []
        for start, own in spans.groupby(pd.Index(starts)):
            series = [self.series[owner][: last + ahead] for owner, _, last in own.itertuples()]
            settings = self.options | {"start": start, "start_format": "value"}
            data = (series, *self._covariates(own.index))
            runner = type(self)(self.model, *data, self.interval, self.num_samples, **settings)
            parts.append(runner.run())
            rows.append(np.flatnonzero(np.isin(owners, own.index)))
        return joined(parts, rows)

    def paths(
        self, owners: np.ndarray, positions: np.ndarray, moments: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield batches of rows, each with samples as (row, horizon, component, sample).

        `moments` numbers the rows' origins by time. Where the model `predicts_directly`, the rows
        of one moment share a call, which makes their samples joint; else ask for all rows.
        """
        horizon, samples = self.options["forecast_horizon"], self.num_samples
        per_row = horizon * self.series[0].width * samples
        if not self.predicts_directly:
            _check_memory(len(owners) * per_row)
            yield np.arange(len(owners)), self._values(self.model, num_samples=samples)
            return
        calls = moments // max(1, _SAMPLES_PER_CALL // (per_row * np.bincount(moments).max()))
        for call in np.unique(calls):
            rows = np.flatnonzero(calls == call)
            series = [self.series[owners[row]][: int(positions[row])] for row in rows]
            # A call's first row also seeds it, so that no two calls repeat their draws.
            seed = (self.options["random_state"] + int(positions[rows[0]])) % 2**32
            settings = {"num_samples": samples, "verbose": False, "random_state": seed}
            settings |= self.options.get("predict_kwargs") or {}
            with _ONE_AT_A_TIME:
                drawn = self.model.predict(
                    horizon, series, *self._covariates(owners[rows]), **settings
                )
            yield rows, np.stack([one.all_values(copy=False) for one in drawn])

    def _covariates(self, owners: Any) -> tuple[Any, Any]:
        past, future = (many and [many[i] for i in owners] for many in (self.past, self.future))
        return past, future

    def run(self) -> Forecasts:
        """Forecast from every origin."""
        model = self.model
        # Darts calls a network probabilistic if it merely has dropout.
        network = isinstance(model, TorchForecastingModel)
        if not (model.likelihood if network else model.supports_probabilistic_prediction):
            return Forecasts(self._values(model)[..., 0])
        quantiles = _quantiles(model)
        levels = _levels(quantiles, self.interval)
        # Undoing a difference adds steps up, and the quantiles of a sum are not their sums.
        if any(step._uses_insample for step in self.transformers.get("series", [])):
            levels = [0.5]
        chunk = model.output_chunk_length
        one_pass = chunk is None or self.options["forecast_horizon"] <= chunk
        if quantiles and one_pass:
            found = self._parameters(quantiles, levels)
        else:
            found = self._read_off(levels if one_pass else [0.5])
            if set(levels) - set(found):
                _check_memory(np.size(found.get(0.5, ())) * self.num_samples)
                paths = self._values(model, num_samples=self.num_samples)
                found = dict(zip(levels, np.quantile(paths, levels, axis=-1), strict=True)) | found
        if len(levels) == 1:
            return Forecasts(found[0.5])
        lower, point, upper = (found[level] for level in levels)
        return Forecasts(point, np.stack([lower, upper]), round(levels[2] - levels[0], 6))

    def _read_off(self, levels: list[float]) -> dict[float, np.ndarray]:
        """Return those quantiles that a network's output gives without sampling."""
        model = self.model
        if self.options["retrain"] or not isinstance(model, TorchForecastingModel):
            return {}
        return {
            level: self._values(_pinned(model, Output(model.likelihood, level)))[..., 0]
            for level in filter(Output(model.likelihood)._has_quantile, levels)
        }

    def _parameters(self, quantiles: list[float], levels: list[float]) -> dict[float, np.ndarray]:
        """Return some of a quantile model's parameters, all from one run."""
        wanted = [quantiles.index(level) for level in levels]
        pipeline = self.transformers.get("series")
        if pipeline is not None and pipeline.invertible:
            pipeline = Pipeline([*pipeline, _QuantilesAsSamples(len(quantiles), wanted)], copy=True)
            values = self._values(
                self.model,
                predict_likelihood_parameters=True,
                data_transformers={**self.transformers, "series": pipeline},
            )
        else:
            values = self._values(self.model, predict_likelihood_parameters=True)
            values = values.reshape(*values.shape[:2], -1, len(quantiles))[..., wanted]
        return dict(zip(levels, np.moveaxis(values, -1, 0), strict=True))

    def _values(self, model: ForecastingModel, **overrides: Any) -> np.ndarray:
        """Return (row, horizon, component, sample), and note where the rows' origins are."""
        options = {**self.options, **overrides, "last_points_only": False}
        with _ONE_AT_A_TIME:
            forecasts = model.historical_forecasts(self.series, self.past, self.future, **options)
        self.positions = [
            one.time_index.get_loc(own[0].start_time())
            - model.output_chunk_shift
            + options["stride"] * np.arange(len(own))
            for one, own in zip(self.series, forecasts, strict=True)
        ]
        return np.stack([one.all_values(copy=False) for own in forecasts for one in own])


def _check_memory(values: int) -> None:
    if values > _MOST_SAMPLES:
        raise ValueError(
            f"The interval needs {values:,} sampled values, and the limit is "
            f"{_MOST_SAMPLES:,}. Raise `stride`, or lower `num_samples` or `forecast_horizon`."
        )


def _quantiles(model: ForecastingModel) -> list[float]:
    if not model.supports_likelihood_parameter_prediction:
        return []
    return [round(level, 6) for level in getattr(model.likelihood, "quantiles", [])]


def _levels(quantiles: list[float], interval: float | None) -> list[float]:
    """Return the interval's lower quantile, the median and the upper quantile."""
    if quantiles:
        offered = [round(1 - 2 * level, 6) for level in quantiles if level <= 0.5]
        if interval is None:
            interval = min(offered, key=lambda width: (not width, abs(width - _INTERVAL)))
        elif round(interval, 6) not in offered:
            raise ValueError(f"With quantiles {quantiles}, `interval` must be among {offered}.")
    tail = (1 - (_INTERVAL if interval is None else interval)) / 2
    return [round(tail, 6), 0.5, round(1 - tail, 6)]


def _pinned(model: TorchForecastingModel, output: Output) -> TorchForecastingModel:
    """Return a twin of the model that predicts, and feeds back, one quantile instead of a draw."""
    with _ONE_AT_A_TIME:
        module = private_copy(model.model)

    def produce(x: PLModuleInput) -> PLModuleOutput:
        result = module(x)
        return result.replace(prediction=output.read(result.prediction, lambda values: values))

    module._produce_predict_output = produce
    return as_fitted(model, module)


class _QuantilesAsSamples(InvertibleDataTransformer):
    """Undone first, it moves quantiles off the component axis, which other transformers check."""

    def __init__(self, count: int, wanted: list[int]) -> None:
        self.count, self.wanted = count, wanted
        super().__init__(mask_components=False)

    @staticmethod
    def ts_transform(series: TimeSeries, params: Mapping[str, Any]) -> TimeSeries:
        return series

    @staticmethod
    def ts_inverse_transform(
        series: TimeSeries, params: Mapping[str, Any], insample: TimeSeries | None = None
    ) -> TimeSeries:
        count, wanted = params["fixed"]["count"], params["fixed"]["wanted"]
        names = [name.rpartition("_q")[0] for name in series.components[::count]]
        if not all(f"{name}_q0.500" in series.components for name in names):
            return series  # the history, which a pipeline also passes through here
        values = series.values(copy=False).reshape(len(series), -1, count)[..., wanted]
        return TimeSeries(series.time_index, values, components=names, copy=False)
