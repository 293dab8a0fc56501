"""The data that a fitted model reads: what it kept, its encoders' columns and their names."""

from dataclasses import replace
from typing import Any

import numpy as np
from darts import TimeSeries
from darts.models.forecasting.forecasting_model import GlobalForecastingModel
from darts.typing import TimeSeriesLike
from darts.utils.utils import generate_index

from darts_ext.adapters.data.schema import Schema, values_of
from darts_ext.adapters.data.season import season_length
from darts_ext.adapters.data.windows import WindowShape, time_at
from darts_ext.adapters.fitted.data_transformers import ARGUMENTS, Scaling
from darts_ext.adapters.fitted.families import family_of
from darts_ext.adapters.fitted.flat_inputs import FUTURE, PAST, STATIC, TARGET, FlatInputs
from darts_ext.adapters.fitted.model_inputs import ModelData

_RELATIVE_POSITION = ("darts_enc_pc_pos_relative", "darts_enc_fc_pos_relative")


def as_list(argument: str, given: TimeSeriesLike | None) -> list[TimeSeries] | None:
    """Return one or several TimeSeries as a list, refusing anything else."""
    if given is None:
        return None
    many = list(given) if np.iterable(given) and not isinstance(given, TimeSeries) else [given]
    if not many or not all(isinstance(one, TimeSeries) for one in many):
        raise TypeError(
            f"`{argument}` must be a TimeSeries or a non-empty sequence of them. Build one with "
            "`TimeSeries.from_dataframe`."
        )
    return many


def check_fitted(model: Any) -> None:
    """Refuse anything but a fitted Darts global model."""
    family_of(model)


def is_own(model: GlobalForecastingModel) -> bool:
    """Tell this package's models, which read raw values with gaps, from Darts' own."""
    return family_of(model).reads_gaps


def window_shape(model: GlobalForecastingModel) -> WindowShape:
    """Return the longest history that a model reads, its output chunk and its shift."""
    return family_of(model).shape


def min_input(model: GlobalForecastingModel) -> int:
    """Return the fewest steps of history from which a model forecasts."""
    return family_of(model).min_input


def season_of(model: GlobalForecastingModel, data: ModelData) -> int:
    """Return the steps in a season: the model's own, else those that the frequency implies."""
    return family_of(model).season_length or season_length(data.series[0].freq)


def kept_data(model: GlobalForecastingModel, scaling: Scaling) -> dict[str, TimeSeries]:
    """Return the training data that the model kept, by kind, as the user had it."""
    return {kind: scaling.restore(kind, one) for kind, one in family_of(model).kept().items()}


def prepare(model: GlobalForecastingModel, data: ModelData, n: int, scaling: Scaling) -> ModelData:
    """Add the encoders' columns at every time, and the transformers' static covariates."""
    family = family_of(model)
    for kind, many in data.by_kind().items():
        if len(many) != len(data.series):
            raise ValueError(
                f"There are {len(data.series)} target series but {len(many)} `{ARGUMENTS[kind]}`. "
                "Pass one per target series; the same TimeSeries may be repeated."
            )
        if (own := family.without_encodings(kind, many[0])) is not None:
            scaling.bind(kind, own)
    if family.schema(data).static:
        data = replace(data, series=scaling.with_model_statics(data.series))
    data = family.encode(data, n)
    # A window holds every lag, but a covariate need cover only those at which it is read.
    spans, history = family.spans(n), family.shape.input
    past, future = data.past, data.future
    if PAST in spans:
        past = _padded(past, spans[PAST].start + history, -spans[PAST].stop)
    if FUTURE in spans:
        future = _padded(future, spans[FUTURE].start + history, 0)
    return replace(data, past=past, future=future)


def schema_of(model: GlobalForecastingModel, example: ModelData) -> Schema:
    """Return the columns that a model expects.

    Darts' own models forget their names after a fit on several series; `example` then lends them.
    """
    return family_of(model).schema(example)


def layout_of(model: GlobalForecastingModel, schema: Schema, data: ModelData, n: int) -> FlatInputs:
    """Lay out the model's inputs, under the names that they have in `data`."""
    schema.check(data.series, data.past, data.future)
    names = data.names() | {STATIC: schema.static}
    trained = {PAST: schema.past, FUTURE: schema.future, STATIC: schema.static}
    categorical = {
        (kind, names[kind][position])
        for kind, columns in trained.items()
        for position, name in enumerate(columns)
        if name in schema.categories
    }
    rows = names[TARGET] if schema.static_rows > 1 else ()
    return family_of(model).layout(n, names, categorical, rows)


def position_slopes(layout: FlatInputs, data: ModelData, series: int) -> np.ndarray:
    """Return, per input, how much it grows when the origin is moved back a step.

    That is zero but for the relative position encoder, which counts from the end of the target.
    """
    slopes = np.zeros(len(layout))
    for kind, many in data.by_kind().items():
        for place, name in enumerate(layout.names[kind]):
            if name.startswith(_RELATIVE_POSITION):
                column = many[series].values(copy=False)[:, place]
                slopes[layout.variable == name] = np.nanmean(np.diff(column.astype(float)))
    return slopes


def unseen_inputs(model: GlobalForecastingModel, layout: FlatInputs) -> np.ndarray:
    """Mark the inputs that tell the model nothing, and so are never compared with a baseline."""
    relative = [name for _, name in layout.variables if name.startswith(_RELATIVE_POSITION)]
    return np.isin(layout.variable, relative) | family_of(model).unread(layout)


def _padded(many: list[TimeSeries] | None, before: int, after: int) -> list[TimeSeries] | None:
    """Lengthen each series with NaN. A series that is repeated stays one object."""
    if many is None or max(before, after) <= 0:
        return many

    def pad(one: TimeSeries) -> TimeSeries:
        front, back = max(before, 0), max(after, 0)
        times = generate_index(time_at(one, -front), length=front + len(one) + back, freq=one.freq)
        values = np.pad(values_of(one), [(front, back), (0, 0)], constant_values=np.nan)
        return TimeSeries(times, values, components=one.components, copy=False)

    padded = {key: pad(one) for key, one in {id(one): one for one in many}.items()}
    return [padded[id(one)] for one in many]
