"""From TimeSeries to the arrays that an exported model reads."""

from collections.abc import Sequence

import numpy as np
from darts.typing import TimeSeriesLike
from darts.utils.onnx.inference import OnnxModelSpec
from darts.utils.ts_utils import series2seq
from onnxruntime import InferenceSession

from darts_ext.adapters.data.calendar import Calendar
from darts_ext.adapters.data.windows import Windows, WindowShape
from darts_ext.export.metadata import Metadata

DTYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64}


def onnx_inputs(
    session: InferenceSession,
    series: TimeSeriesLike,
    past_covariates: TimeSeriesLike | None = None,
    future_covariates: TimeSeriesLike | None = None,
    *,
    origins: Sequence[Sequence[int] | np.ndarray] | None = None,
) -> dict[str, np.ndarray]:
    """Return one batch for `session.run`, checked and coded as `predict` would.

    Parameters
    ----------
    session
        A file from `to_onnx`, loaded by ONNX Runtime.
    series, past_covariates, future_covariates
        As for `predict`. The calendar is added here. Columns from `add_encoders` must be in them
        already: `model.generate_predict_encodings` adds those.
    origins
        For each series, the positions of the first steps after the input windows. By default one
        forecast from each series' end.

    Returns
    -------
    dict
        Each of the session's inputs, with one row per series and origin.
    """
    metadata, spec = Metadata.read(session), OnnxModelSpec.from_session(session)
    many = series2seq(series)
    shape = WindowShape(
        spec.input_chunk_length, spec.output_chunk_length, spec.output_chunk_shift, 1
    )
    future = series2seq(future_covariates)
    if metadata.schema.calendar:
        calendar, ahead = Calendar(metadata.schema.calendar), shape.shift + shape.output
        future = calendar.added(many, future, ahead, metadata.future_reach)
    batch = Windows(
        many,
        series2seq(past_covariates),
        future,
        origins=[[len(one)] for one in many] if origins is None else origins,
        shape=shape,
        schema=metadata.schema,
        future_reach=metadata.future_reach,
    ).batch()
    return {
        wanted.name: np.asarray(getattr(batch, wanted.name).numpy(), DTYPES[wanted.type])
        for wanted in session.get_inputs()
    }
