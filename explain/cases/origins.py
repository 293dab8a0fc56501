"""The origins from which some data lets a model forecast."""

import numpy as np
import pandas as pd
from darts import TimeSeries
from darts.models.forecasting.torch_forecasting_model import TorchForecastingModel

from darts_ext.adapters.data.schema import Schema
from darts_ext.adapters.data.windows import time_at
from darts_ext.adapters.fitted.flat_inputs import FlatInputs
from darts_ext.adapters.fitted.model_data import ModelData, is_own, window_shape
from darts_ext.explain.cases.background import History


def usable_positions(model: TorchForecastingModel, data: ModelData) -> list[np.ndarray]:
    """Return, for each series, every position whose window the target and covariates cover.

    Parameters
    ----------
    model
        A fitted model. Unless it is one of this package's, windows with gaps are left out.
    data
        The targets and their covariates.
    """
    shape, schema = window_shape(model), Schema(target=list(data.series[0].components))
    layout = FlatInputs(shape, shape.output, data.names())
    usable = []
    for index, series in enumerate(data.series):
        history = History(data.take([index]), layout, schema)
        beyond = time_at(series, len(series) + shape.shift + shape.output)
        positions = history.earlier(beyond, 1, None)
        usable.append(positions if is_own(model) else positions[history.gaps(positions) == 0])
    return usable


def times_at(series: TimeSeries, positions: np.ndarray) -> pd.Index:
    """Return the times of some origins, of which the last may be the step after the series."""
    return series.time_index.insert(len(series), time_at(series, len(series)))[positions]
