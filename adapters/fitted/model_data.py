"""The data that a fitted model reads: what it kept, its encoders' columns and their names."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from darts import TimeSeries
from darts.models.forecasting.torch_forecasting_model import TorchForecastingModel
from darts.typing import TimeSeriesLike

from darts_ext.adapters.data.schema import Schema
from darts_ext.adapters.data.season import season_length
from darts_ext.adapters.data.windows import WindowShape
from darts_ext.adapters.fitted.flat_inputs import FUTURE, PAST, STATIC, TARGET, FlatInputs
from darts_ext.adapters.fitted.transformers import ARGUMENTS, Scaling

_RELATIVE_POSITION = ("darts_enc_pc_pos_relative", "darts_enc_fc_pos_relative")


@dataclass(frozen=True)
class ModelData:
    """Target series and their covariates, each as a list with one entry per series.

    `listed` says whether the user passed a list, and so expects lists back.
    """

    series: list[TimeSeries]
    past: list[TimeSeries] | None = None
    future: list[TimeSeries] | None = None
    listed: bool = False

    def by_kind(self) -> dict[str, list[TimeSeries]]:
        """Return the inputs that are present."""
        kinds = {TARGET: self.series, PAST: self.past, FUTURE: self.future}
        return {kind: many for kind, many in kinds.items() if many}

    def names(self) -> dict[str, list[str]]:
        """Return each input's columns. One that the series name differently goes by its kind."""
        return {kind: _shared_names(kind, many) for kind, many in self.by_kind().items()}

    def take(self, positions: Sequence[int]) -> "ModelData":
        """Return the data of some of the series."""
        past, future = (many and [many[i] for i in positions] for many in (self.past, self.future))
        return ModelData([self.series[i] for i in positions], past, future)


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
    """Refuse anything but a fitted Darts torch model."""
    if not isinstance(model, TorchForecastingModel):
        raise TypeError(
            f"{type(model).__name__} is not a Darts torch model. Pass a TorchForecastingModel, "
            "such as TiDEModel; for a regression model, use darts.explainability.ShapExplainer."
        )
    if not model.model_created or not model._fit_called:
        raise ValueError(f"This {type(model).__name__} is not fitted. Call `fit` on it first.")


def is_own(model: TorchForecastingModel) -> bool:
    """Tell this package's models, which read raw values with gaps, from Darts' own."""
    return hasattr(model, "schema")


def season_of(model: TorchForecastingModel, data: ModelData) -> int:
    """Return the steps in a season: the model's own, else those that the frequency implies."""
    return getattr(model, "season_length", None) or season_length(data.series[0].freq)


def typical_statics(model: TorchForecastingModel) -> dict[str, float]:
    """Return each numeric static covariate's mean in training, where the model remembers it."""
    if not is_own(model) or model.schema.static_rows > 1:
        return {}
    numeric = [name for name in model.schema.static if name not in model.schema.categories]
    means = model.model.get_buffer("preparation.static.statistics.mean").tolist()
    return dict(zip(numeric, means, strict=True))


def kept_data(model: TorchForecastingModel, scaling: Scaling) -> dict[str, TimeSeries]:
    """Return the training data that the model kept, by kind, as the user had it."""
    kept = {
        TARGET: model.training_series,
        PAST: _without_encodings(model, model.past_covariate_series),
        FUTURE: _without_encodings(model, model.future_covariate_series),
    }
    return {kind: scaling.restore(kind, one) for kind, one in kept.items() if one is not None}


def prepare(model: TorchForecastingModel, data: ModelData, n: int, scaling: Scaling) -> ModelData:
    """Add the encoders' columns at every time, and the transformers' static covariates."""
    for kind, many in data.by_kind().items():
        if len(many) != len(data.series):
            raise ValueError(
                f"There are {len(data.series)} target series but {len(many)} `{ARGUMENTS[kind]}`. "
                "Pass one per target series; the same TimeSeries may be repeated."
            )
        if (own := _without_encodings(model, many[0])) is not None:
            scaling.bind(kind, own)
    if model.uses_static_covariates:
        data = replace(data, series=scaling.with_model_statics(data.series))
    if model.encoders is None or not model.encoders.encoding_available:
        return data
    for index, one in enumerate(data.series):
        if len(one) < model.input_chunk_length:  # on which Darts' encoders would crash
            raise ValueError(
                f"Series {index} is too short: it has {len(one)} steps, and the model needs "
                f"{model.input_chunk_length} (`input_chunk_length`). Pass more history."
            )
    past, future = model.generate_fit_predict_encodings(n, data.series, data.past, data.future)
    return replace(data, past=past, future=future)


def schema_of(model: TorchForecastingModel, example: ModelData) -> Schema:
    """Return the columns that a model expects.

    Darts' own models forget their names after a fit on several series; `example` then lends them.
    """
    if is_own(model):
        return model.schema
    sample, lent = model.train_sample, example.by_kind()

    def names(kind: str, kept: TimeSeries | None, trained: np.ndarray | None) -> list[str]:
        width = 0 if trained is None else trained.shape[1]
        known = (one for one in [kept, *lent.get(kind, [])[:1]] if one is not None)
        unnamed = [f"{kind} {index}" for index in range(width)]
        return next((list(one.components) for one in known if one.width == width), unnamed)

    static: list[str] = []
    if sample.static_covariates is not None:
        table = model.static_covariates
        static = list(
            map(str, range(sample.static_covariates.shape[1]) if table is None else table)
        )
    coded = getattr(model.model, "categorical_static_variables", ())  # TFTModel
    return Schema(
        target=names(TARGET, model.training_series, sample.past_target),
        past=names(PAST, model.past_covariate_series, sample.past_covariates),
        future=names(FUTURE, model.future_covariate_series, sample.future_covariates),
        static=static,
        static_rows=len(sample.static_covariates) if static else 1,
        categories={n: [] for i, n in enumerate(static) if f"static_covariate_{i}" in coded},
    )


def layout_of(model: TorchForecastingModel, schema: Schema, data: ModelData, n: int) -> FlatInputs:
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
    return FlatInputs(window_shape(model), n, names, categorical, rows)


def window_shape(model: TorchForecastingModel) -> WindowShape:
    """Return a model's chunk lengths."""
    return WindowShape(
        model.input_chunk_length, model.output_chunk_length, model.output_chunk_shift
    )


def position_slopes(layout: FlatInputs, data: ModelData, series: int) -> np.ndarray:
    """Return, per input, how much it grows when the origin is moved back a step.

    That is zero but for the relative position encoder, which counts from the end of the target.
    """
    slopes = np.zeros(len(layout))
    for kind, many in data.by_kind().items():
        for name in set(_RELATIVE_POSITION) & set(layout.names[kind]):
            column = many[series].values(copy=False)[:, layout.names[kind].index(name)]
            slope = (float(column[-1]) - float(column[0])) / (len(column) - 1)
            slopes[layout.variable == name] = slope
    return slopes


def unseen_inputs(model: TorchForecastingModel, layout: FlatInputs) -> np.ndarray:
    """Mark the inputs that tell the model nothing, and so are never compared with a baseline."""
    unseen = np.isin(layout.variable, _RELATIVE_POSITION)
    for name, steps in getattr(model, "known_ahead", {}).items():
        column = layout.names[FUTURE][model.schema.future.index(name)]
        unseen |= (layout.kind == FUTURE) & (layout.variable == column) & (layout.lag >= steps)
    return unseen


def _shared_names(kind: str, many: list[TimeSeries]) -> list[str]:
    columns = list(zip(*(one.components for one in many), strict=False))
    stand_in = kind.replace("_", " ") + " {}" * (len(columns) > 1)
    return [
        names[0] if len(set(names)) == 1 else stand_in.format(position)
        for position, names in enumerate(columns)
    ]


def _without_encodings(model: TorchForecastingModel, one: TimeSeries | None) -> TimeSeries | None:
    if one is None or model.encoders is None or not model.encoders.encoding_available:
        return one
    encoded = {*model.encoders.past_components, *model.encoders.future_components}
    own = [name for name in one.components if name not in encoded]
    return one[own] if own else None
