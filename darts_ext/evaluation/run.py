"""Running a backtest."""

import difflib
import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from darts import TimeSeries
from darts.dataprocessing import Pipeline
from darts.dataprocessing.transformers import BaseDataTransformer
from darts.models.forecasting.forecasting_model import ForecastingModel
from darts.typing import TimeSeriesLike
from darts.utils.ts_utils import series2seq

from darts_ext.adapters.backtesting import (
    Forecasts,
    HistoricalForecasts,
    joined,
    needs_retraining,
    seen_until,
    unwrapped,
)
from darts_ext.adapters.data import season
from darts_ext.adapters.data.windows import time_at
from darts_ext.evaluation import leaks
from darts_ext.evaluation.replay import check_replay, replay
from darts_ext.evaluation.result import NAIVE, Backtest
from darts_ext.evaluation.sums import sample_sums
from darts_ext.evaluation.truth import Truth


def backtest(
    model: ForecastingModel,
    series: TimeSeriesLike,
    past_covariates: TimeSeriesLike | None = None,
    future_covariates: TimeSeriesLike | None = None,
    *,
    start: pd.Timestamp | str | float | None = None,
    forecast_horizon: int | None = None,
    stride: int = 1,
    name: str | None = None,
    season_length: int | None = None,
    interval: float | None = None,
    num_samples: int = 100,
    sums: bool = False,
    update_every: int | None = None,
    retrain: bool | int | Callable[..., bool] | None = None,
    allow_in_sample: bool = False,
    data_transformers: Mapping[str, BaseDataTransformer | Pipeline] | None = None,
    random_state: int = 0,
    verbose: bool = False,
    **options: Any,
) -> Backtest:
    """Forecast from many past origins with any Darts model, to score it against what happened.

    Parameters
    ----------
    model
        A fitted global model, or a local one such as `ExponentialSmoothing`.
    series
        One or several series, uncut: the part before `start` gives MASE its scale.
    past_covariates, future_covariates
        As for `historical_forecasts`.
    start
        The first origin: a time, a position or a share of each series. By default, the step after
        the model's training data, where the model remembers that.
    forecast_horizon
        The steps in each forecast; by default `output_chunk_length`.
    stride
        The steps between origins.
    name
        The model's name in tables and plots; by default its class.
    season_length
        The period of the seasonal naive forecast; by default the model's, or the frequency's.
    interval
        The interval's nominal coverage; by default 0.8, or the nearest that a quantile model has.
    num_samples
        The paths drawn for quantiles that the model cannot give directly, and for `sums`.
    sums
        Also draw paths, so that `Backtest.sums` can score the intervals of sums, peaks and totals.
    update_every
        Replay the daily routine: call `update` on a copy of the model at the first origin and at
        every so many after it, with all that was known by then.
    retrain
        As for `historical_forecasts`. By default only local models are fitted at each origin.
    allow_in_sample
        Accept origins inside the training period, as for a pretrained model or for new series.
    data_transformers
        As for `historical_forecasts`: fitted transformers, by ``"series"``, ``"past_covariates"``
        or ``"future_covariates"``. The scores are in the units of `series`.
    random_state
        The seed of any sampling.
    verbose
        Whether to show progress.
    **options
        Other arguments of `historical_forecasts`, such as ``train_length`` or ``fit_kwargs``.

    Returns
    -------
    Backtest
        The forecasts, with their metrics and plots.
    """
    panel, past, future = map(series2seq, (series, past_covariates, future_covariates))
    inner = unwrapped(model)
    horizon = forecast_horizon if forecast_horizon is not None else inner.output_chunk_length
    if horizon is None:
        raise ValueError(f"Pass `forecast_horizon`: {type(model).__name__} has no output length.")
    if season_length is None:
        season_length = getattr(inner, "season_length", None) or season.season_length(panel[0].freq)
    _check_settings(name, interval, season_length, num_samples, options)
    _check_series(panel)
    leaks.check_past_covariates(inner, horizon, past)
    if inner is not model:  # A conformal model ignores `retrain`.
        retrain = False
    elif retrain is None:
        retrain = needs_retraining(model)
    seen = seen_until(model, panel[0])
    if callable(retrain) and not allow_in_sample:
        retrain = leaks.watched(retrain, seen)
    runner = HistoricalForecasts(
        model,
        panel,
        past,
        future,
        interval,
        num_samples,
        start=_start(start, seen, panel[0]),
        forecast_horizon=horizon,
        stride=stride,
        retrain=retrain,
        data_transformers=data_transformers,
        random_state=random_state,
        verbose=verbose,
        **options,
    )
    if update_every is not None:
        check_replay(runner, update_every)
    forecasts = runner.run()
    owners = np.repeat(np.arange(len(panel)), [len(own) for own in runner.positions])
    positions = np.concatenate(runner.positions)
    truth = Truth(panel, owners, positions, horizon, season_length, model.output_chunk_shift)
    if not allow_in_sample:
        leaks.check_unseen(truth, seen_until(model, panel[0], bool(retrain)))
    if sums and forecasts.bounds is None:
        raise ValueError("`sums=True` scores intervals, and this model gives none. Leave it out.")

    def completed(part: Forecasts, source: HistoricalForecasts, rows: np.ndarray) -> Forecasts:
        return replace(part, sums=sample_sums(source, truth, rows, part.interval)) if sums else part

    if update_every is None:
        forecasts = completed(forecasts, runner, np.arange(len(owners)))
    else:
        stretches = [
            (completed(updated.run_at(owners[rows], positions[rows]), updated, rows), rows)
            for updated, rows in replay(runner, truth, update_every)
        ]
        forecasts = joined(*zip(*stretches, strict=True))
    _check_forecasts(forecasts.point, truth)
    return Backtest(truth, {name or type(model).__name__: forecasts}, past, future)


def _start(start: Any, seen: pd.Timestamp | int | None, series: TimeSeries) -> Any:
    if start is not None:
        return pd.Timestamp(start) if isinstance(start, str) else start
    if seen is None:
        raise ValueError(
            "The model does not record where its training data ended. Pass the first origin as "
            "`start`, such as `chronological_split(...).test_start`."
        )
    if seen >= series.end_time():
        raise ValueError(
            f"The model was fitted on data up to {seen}, and series 0 ends at {series.end_time()}. "
            "Fit it on an earlier part (see `chronological_split`), and pass the whole series here."
        )
    return seen + series.freq


def _check_settings(
    name: str | None, interval: float | None, period: int, num_samples: int, options: dict[str, Any]
) -> None:
    if name == NAIVE:
        raise ValueError(f"The name {NAIVE!r} is taken by the built-in baseline. Choose another.")
    if interval is not None and not 0 < interval < 1:
        raise ValueError(f"`interval` must be a share such as 0.8, got {interval}.")
    if period < 1 or num_samples < 2:
        raise ValueError("`season_length` must be at least 1, and `num_samples` at least 2.")
    if taken := sorted({"last_points_only", "predict_likelihood_parameters"} & set(options)):
        raise ValueError(f"`backtest` sets {taken} itself. Leave that out.")
    takers = (backtest, ForecastingModel.historical_forecasts)
    known = [name for taker in takers for name in inspect.signature(taker).parameters]
    for wrong in (name for name in options if name not in known):
        near = difflib.get_close_matches(wrong, known, 1, 0.5)
        hint = f" Did you mean `{near[0]}`?" if near else ""
        raise TypeError(f"`backtest` has no argument `{wrong}`.{hint}")


def _check_series(panel: Sequence[TimeSeries]) -> None:
    for index, one in enumerate(panel):
        if one.is_stochastic:
            raise ValueError(f"Series {index} has several samples. Pass `series.quantile(0.5)`.")
        for step, column in np.argwhere(np.isinf(one.values(copy=False)))[:1]:
            raise ValueError(
                f"Series {index}: column {one.components[column]!r} is infinite at "
                f"{time_at(one, step)}. Replace that value with NaN to mark it as missing."
            )


def _check_forecasts(point: np.ndarray, truth: Truth) -> None:
    missing = np.isnan(point).any(axis=(1, 2))
    if not missing.any():
        return
    series, origin = truth.index[int(missing.argmax())]
    message = (
        f"{missing.sum()} of {len(missing)} forecasts hold NaN, first for series {series} from "
        f"{origin}, and cannot be scored. Most Darts models need the gaps in their inputs filled."
    )
    if missing.all():
        raise ValueError(message)
    warnings.warn(message, stacklevel=3)
