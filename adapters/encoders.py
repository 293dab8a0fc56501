"""Custom encoders whose columns keep their names. Saved models name this module."""

from typing import Any

import numpy as np
import pandas as pd
from darts import TimeSeries
from darts.dataprocessing.encoders import SequentialEncoder
from darts.dataprocessing.encoders.encoders import CallableIndexEncoder
from darts.models.forecasting.forecasting_model import ForecastingModel
from darts.utils.serialization import add_safe_globals


class _NamedEncoder(CallableIndexEncoder):
    def _encode(self, index: pd.Index, target_end: Any, dtype: np.dtype) -> TimeSeries:
        values = np.asarray(self.attribute(index), dtype=dtype)
        return TimeSeries(index, values, components=self.attribute.names, copy=False)


def named_encoders(model: ForecastingModel, add_encoders: dict[str, Any]) -> SequentialEncoder:
    """Build a model's encoders. A custom one that has `names` gives them to its columns.

    Parameters
    ----------
    model
        The model, for its window lengths and the kinds of covariate that it takes.
    add_encoders
        The settings, in Darts' format.
    """
    history, ahead, past, future, past_lags, future_lags = model._model_encoder_settings
    encoders = SequentialEncoder(add_encoders, history, ahead, past_lags, future_lags, past, future)
    for group in encoders.encoders:
        for position, encoder in enumerate(group):
            if hasattr(encoder.attribute, "names"):
                group[position] = _NamedEncoder(encoder.index_generator, encoder.attribute)
    return encoders


add_safe_globals([_NamedEncoder])
