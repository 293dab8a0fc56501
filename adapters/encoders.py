"""Custom encoders whose columns keep their names. Saved models name this module."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from darts import TimeSeries
from darts.dataprocessing.encoders import SequentialEncoder
from darts.dataprocessing.encoders.encoders import CallableIndexEncoder
from darts.models.forecasting.forecasting_model import ForecastingModel
from darts.utils.serialization import add_safe_globals

from darts_ext.adapters.data.calendar import Calendar
from darts_ext.adapters.data.schema import Many


class _NamedEncoder(CallableIndexEncoder):
    def _encode(self, index: pd.Index, target_end: Any, dtype: np.dtype) -> TimeSeries:
        values = np.asarray(self.attribute(index), dtype=dtype)
        return TimeSeries(index, values, components=self.attribute.names, copy=False)


class _CalendarEncoders(SequentialEncoder):
    """Encoders of which the calendar is the only future one. Darts' way takes 2 ms per series."""

    def _encode_sequence(
        self,
        encoders: Sequence[Any],
        transformer: Any,
        target: Many,
        covariates: Many | None,
        covariates_type: str,
        encoder_method: Any,
        n: int | None = None,
    ) -> list[TimeSeries]:
        if covariates_type == "past":
            arguments = encoders, transformer, target, covariates, covariates_type, encoder_method
            return super()._encode_sequence(*arguments, n)
        if covariates is not None and len(covariates) != len(target):
            return list(covariates)  # for the schema to refuse
        (encoder,) = encoders
        calendar, generator = encoder.attribute, encoder.index_generator
        self._future_components = pd.Index(calendar.names)
        # `encode_train` goes with `generate_train_idx`, and so on.
        generate = getattr(generator, f"{encoder_method.method}_idx".replace("encode", "generate"))
        ahead = {} if n is None else {"n": n}
        made: dict[tuple, TimeSeries] = {}
        keys = []
        for one, own in zip(target, list(covariates or [None] * len(target)), strict=True):
            keys.append(key := (id(own), one.start_time(), one.end_time()))
            if key in made:
                continue
            if own is None or own.components.isin(calendar.names).all():
                made[key] = calendar.joined(generate(target=one, **ahead)[0], None)
                continue
            first, times = 0, own._time_index
            if encoder_method.method == "encode_inference" and own.freq == one.freq:
                oldest = one._time_index[-generator.input_chunk_length :][0]
                first = min(int(times.searchsorted(oldest)), len(times) - 1)
            made[key] = calendar.joined(times[first:], own, first)
        return [made[key] for key in keys]


def named_encoders(
    model: ForecastingModel, add_encoders: dict[str, Any], cycles: Sequence[str] = ()
) -> SequentialEncoder:
    """Build a model's encoders. A custom one that has `names` gives them to its columns.

    Parameters
    ----------
    model
        The model, for its window lengths and the kinds of covariate that it takes.
    add_encoders
        The settings, in Darts' format.
    cycles
        The cycles of the calendar, whose columns come last.
    """
    history, ahead, past, future, past_lags, future_lags = model._model_encoder_settings
    if cycles:
        custom = add_encoders.get("custom") or {}
        wanted = [*custom.get("future", []), Calendar(list(cycles))]
        add_encoders = add_encoders | {"custom": custom | {"future": wanted}}
    encoders = SequentialEncoder(add_encoders, history, ahead, past_lags, future_lags, past, future)
    for group in encoders.encoders:
        for position, encoder in enumerate(group):
            if hasattr(encoder.attribute, "names"):
                group[position] = _NamedEncoder(encoder.index_generator, encoder.attribute)
    if cycles and len(encoders.future_encoders) == 1:
        encoders.__class__ = _CalendarEncoders
    return encoders


add_safe_globals([_NamedEncoder, _CalendarEncoders, Calendar])
