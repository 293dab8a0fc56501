"""The origins from which some data lets a model forecast, and samples of them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from darts import TimeSeries
from darts.models.forecasting.forecasting_model import GlobalForecastingModel

from darts_ext.adapters.data.windows import time_at
from darts_ext.adapters.fitted.data_transformers import Scaling
from darts_ext.adapters.fitted.model_data import window_shape
from darts_ext.adapters.fitted.model_inputs import ModelData
from darts_ext.explain.cases.history import History

_FEWEST_TIMES = 12


def usable_positions(model: GlobalForecastingModel, data: ModelData) -> list[np.ndarray]:
    """Return, for each series, every position from which the model can forecast its chunk."""
    history = History(model, data, window_shape(model).output, Scaling())
    return [history.usable(series) for series in range(len(history))]


def sample_origins(
    usable: Sequence[np.ndarray], firsts: np.ndarray, lasts: np.ndarray, count: int
) -> list[np.ndarray]:
    """Spread about `count` of the usable positions over each series' `firsts` to `lasts`.

    Where each series gets only a few, they get different ones, since series tend to err together.
    """
    limits = zip(usable, firsts, lasts, strict=True)
    pools = [own[(own >= first) & (own <= last)][::-1] for own, first, last in limits]
    each = -(-count // len(pools))
    skip = each if each < _FEWEST_TIMES else 0
    return [np.sort(pool[spread(len(pool), each, i * skip)]) for i, pool in enumerate(pools)]


def spread(size: int, count: int, skip: int = 0) -> np.ndarray:
    """Return up to `count` numbers that cover the range below `size`, from 0 unless some `skip`."""
    if size <= count:
        return np.arange(size)
    # Steps of the golden ratio, since even ones could land on the same hour of every day.
    return np.unique((np.arange(skip, skip + count) * (5**0.5 - 1) / 2 % 1 * size).astype(int))


def times_at(series: TimeSeries, positions: np.ndarray) -> pd.Index:
    """Return the times of some origins, of which the last may be the step after the series."""
    return series.time_index.insert(len(series), time_at(series, len(series)))[positions]
