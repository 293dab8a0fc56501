"""Refusing a backtest in which a model would know what it is to forecast."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import pandas as pd
from darts import TimeSeries
from darts.models.forecasting.forecasting_model import ForecastingModel

from darts_ext.evaluation.truth import Truth

Time = pd.Timestamp | int


def check_unseen(truth: Truth, seen: Time | None) -> None:
    """Refuse any origin up to `seen`, the last time that the model has learnt from."""
    if seen is not None:
        for series, origin in truth.index[truth.index.get_level_values("origin") <= seen][:1]:
            raise _in_sample(f"Series {series}", origin, seen, "Use a later `start`")


def watched(retrain: Callable[..., bool], seen: Time | None) -> Callable[..., bool]:
    """Return a `retrain` function that refuses to keep a model which has seen the origin.

    Darts keeps the latest model wherever the function declines. That is the user's at first, and at
    the start of each further series it is the one from the end of the series before.
    """

    @wraps(retrain)
    def decide(*, pred_time: Any, train_series: TimeSeries, **others: Any) -> bool:
        nonlocal seen
        refit = retrain(pred_time=pred_time, train_series=train_series, **others)
        if pred_time <= train_series.end_time():  # Darts' trial call, which fits nothing
            return refit
        if refit:
            seen = pred_time - train_series.freq
        elif seen is not None and pred_time <= seen:
            remedy = "Have `retrain` return True where `counter` is 0"
            raise _in_sample("A series", pred_time, seen, remedy)
        return refit

    return decide


def check_past_covariates(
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


def _in_sample(subject: str, origin: Time, seen: Time, remedy: str) -> ValueError:
    return ValueError(
        f"{subject} is forecast from {origin}, but the model was fitted on data up to {seen}, so "
        f"the scores would flatter it. {remedy}, or pass `allow_in_sample=True` if it never learnt "
        "from this series."
    )
