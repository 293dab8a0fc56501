"""Running a backtest, and refusing one that would leak."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from darts import TimeSeries
from darts.models.forecasting.forecasting_model import ForecastingModel
from darts.typing import TimeSeriesLike
from darts.utils.ts_utils import series2seq

from darts_ext.adapters.backtesting import HistoricalForecasts, needs_retraining, unwrapped
from darts_ext.adapters.data import season
from darts_ext.adapters.data.windows import time_at
from darts_ext.evaluation.result import NAIVE, Backtest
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
    retrain: Any = None,
    allow_in_sample: bool = False,
    random_state: int = 0,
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
        The paths drawn for quantiles that the model cannot give directly.
    retrain
        As for `historical_forecasts`. By default only local models are fitted at each origin.
    allow_in_sample
        Accept origins inside the training period, as for a pretrained model or for new series.
    random_state
        The seed of any sampling.
    **options
        Passed to `historical_forecasts`, such as ``data_transformers`` or ``verbose``.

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
    _check_past_covariates(inner, horizon, past)
    retrain = needs_retraining(model) if retrain is None else retrain
    seen = seen_until(inner)
    if isinstance(seen, pd.Timestamp) != panel[0].has_datetime_index:
        seen = None  # Dates and step numbers cannot be compared.
    runner = HistoricalForecasts(
        model,
        panel,
        past_covariates=past,
        future_covariates=future,
        start=_start(start, seen, panel[0]),
        forecast_horizon=horizon,
        stride=stride,
        retrain=retrain,
        random_state=random_state,
        **options,
    )
    forecasts = runner.run(interval, num_samples)
    owners = np.repeat(np.arange(len(panel)), [len(own) for own in runner.positions])
    positions = np.concatenate(runner.positions)
    truth = Truth(panel, owners, positions, horizon, season_length, model.output_chunk_shift)
    if seen is not None and not retrain and not allow_in_sample:
        _check_unseen(truth, seen)
    _check_forecasts(forecasts.point, truth)
    return Backtest(truth, {name or type(model).__name__: forecasts}, past, future)


def seen_until(model: ForecastingModel) -> pd.Timestamp | int | None:
    """Return the last time in a model's training data, or None if it does not remember."""
    trained_on = model.training_series
    return getattr(model, "seen_until", None if trained_on is None else trained_on.end_time())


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


def _check_series(panel: Sequence[TimeSeries]) -> None:
    for index, one in enumerate(panel):
        if one.is_stochastic:
            raise ValueError(f"Series {index} has several samples. Pass `series.quantile(0.5)`.")
        for step, column in np.argwhere(np.isinf(one.values(copy=False)))[:1]:
            raise ValueError(
                f"Series {index}: column {one.components[column]!r} is infinite at "
                f"{time_at(one, step)}. Replace that value with NaN to mark it as missing."
            )


def _check_past_covariates(
    model: ForecastingModel, horizon: int, past: Sequence[TimeSeries] | None
) -> None:
    """Refuse a roll-out for which Darts would read past covariates from beyond the origin."""
    latest_lag, chunk = model.extreme_lags[3], model.output_chunk_length
    if latest_lag is None or chunk is None:
        return
    kept = getattr(model, "past_covariate_series", None)
    encoded = set(model.encoders.past_components) if model.encoders else set()
    measured = past is not None or (kept is not None and set(kept.components) - encoded)
    if measured and horizon > (reach := chunk - latest_lag - 1):
        raise ValueError(
            f"A forecast of {horizon} steps would read past covariates from after its origin, "
            f"which leaks the future. Use a `forecast_horizon` up to {reach}, or a model with a "
            "longer `output_chunk_length`."
        )


def _check_unseen(truth: Truth, seen: pd.Timestamp | int) -> None:
    for series, origin in truth.index[truth.index.get_level_values("origin") <= seen][:1]:
        raise ValueError(
            f"Series {series} is forecast from {origin}, but the model was fitted on data up to "
            f"{seen}, so the scores would flatter it. Use a later `start`, or pass "
            "`allow_in_sample=True` if it never learnt from this series."
        )


def _check_forecasts(point: np.ndarray, truth: Truth) -> None:
    missing = np.isnan(point).any(axis=(1, 2))
    if not missing.any():
        return
    series, origin = truth.index[missing.argmax()]
    message = (
        f"{missing.sum()} of {len(missing)} forecasts hold NaN, first for series {series} from "
        f"{origin}, and cannot be scored. Most Darts models need the gaps in their inputs filled."
    )
    if missing.all():
        raise ValueError(message)
    warnings.warn(message, stacklevel=3)
