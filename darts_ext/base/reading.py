"""How a model reads TimeSeries: encoders, the schema, and datasets of whole batches."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from darts import TimeSeries
from darts.dataprocessing.encoders import SequentialEncoder
from darts.models.forecasting.torch_forecasting_model import MixedCovariatesTorchModel
from darts.utils.ts_utils import series2seq
from torch import Tensor

from darts_ext.adapters.data.inference_set import InferenceWindows
from darts_ext.adapters.data.schema import Many, Schema, values_of
from darts_ext.adapters.data.season import season_length as infer_season_length
from darts_ext.adapters.data.spikes import hide_spikes
from darts_ext.adapters.data.training_set import TrainingWindows, training_origins
from darts_ext.adapters.data.windows import Windows, WindowShape
from darts_ext.adapters.encoders import named_encoders
from darts_ext.adapters.fitted.model_data import as_list
from darts_ext.adapters.likelihoods import check_support
from darts_ext.base.arguments import check_forecast_size, check_known_ahead, check_sizes
from darts_ext.base.inputs.preparation import FAR_QUIETER
from darts_ext.encoders import as_custom_encoders


class WindowedModel(MixedCovariatesTorchModel):
    """The part of `BaseModel` that turns raw TimeSeries into checked windows."""

    categorical_covariates: list[str]
    known_ahead: dict[str, int]

    @property
    def schema(self) -> Schema | None:
        return self.model.spec.schema if self.model_created else None

    @property
    def seen_until(self) -> pd.Timestamp | int | None:
        return self.model.seen_until if self.model_created else None

    @property
    def season_length(self) -> int | None:
        """The steps in a season. Unless it was given, it is None before `fit`."""
        if self.model_created:
            return self.model.spec.season_length
        return self.model_params.get("season_length")

    @property
    def supports_static_covariates(self) -> bool:
        return True

    @property
    def _shape(self) -> WindowShape:
        return WindowShape(
            self.input_chunk_length, self.output_chunk_length, self.output_chunk_shift
        )

    def initialize_encoders(self, default: bool = False) -> SequentialEncoder:
        """Build the encoders of `add_encoders`, which here also takes ``"holidays"``."""
        if default:
            return super().initialize_encoders(default)
        return named_encoders(self, as_custom_encoders(self.add_encoders))

    def generate_predict_encodings(
        self, n: int, series: Any, past_covariates: Any = None, future_covariates: Any = None
    ) -> Any:
        """Return the covariates for `predict` with the encoders' columns, as Darts does."""
        future = self._padded(n, future_covariates)
        return super().generate_predict_encodings(n, series, past_covariates, future)

    def generate_fit_predict_encodings(
        self, n: int, series: Any, past_covariates: Any = None, future_covariates: Any = None
    ) -> Any:
        """Return the covariates for many origins with the encoders' columns, as Darts does."""
        future = self._padded(n, future_covariates)
        return super().generate_fit_predict_encodings(n, series, past_covariates, future)

    def _padded(self, n: int, future: Any) -> Any:
        """Extend covariates that may end at their reach, since encoders stop where they do."""
        encoded = self.encoders.future_components
        if future is None or self.schema is None or encoded.empty:
            return future
        own = [name for name in self.schema.future if name not in encoded]
        reach = self._reach(replace(self.schema, future=own))
        ahead = self.output_chunk_shift + max(n, self.output_chunk_length)
        if reach is None or reach >= ahead:
            return future
        padded = [
            one.append_values(np.full((ahead - reach, *one.shape[1:]), np.nan, one.dtype))
            for one in series2seq(future)
        ]
        return padded[0] if isinstance(future, TimeSeries) else padded

    def _setup_for_fit_from_dataset(self, **kwargs: Any) -> Any:
        data = {k: as_list(k, v) for k, v in kwargs.items() if k.endswith(("series", "covariates"))}
        return super()._setup_for_fit_from_dataset(**kwargs | data)

    def _verify_static_covariates(self, static_covariates: Any) -> None:
        """Accept text, which `Schema` turns into categories."""

    def _verify_dtypes(self, ds_output: Any) -> None:
        """Accept any dtypes, since windows are read as float64."""

    def _reach(self, schema: Schema) -> int | None:
        """Return how far ahead future covariates are read, if none is read to the end."""
        reaches = [self.known_ahead.get(name, -1) for name in schema.future]
        return None if -1 in reaches else max(reaches, default=None)

    def _windows(
        self, data: tuple[Many, Many | None, Many | None], origins: list[np.ndarray], n: int = 1
    ) -> Windows:
        schema = self.schema or Schema.of(
            *data, use_static=self.uses_static_covariates, categorical=self.categorical_covariates
        )
        check_known_ahead(self.known_ahead, schema.future)
        reach = self._reach(schema)
        return Windows(
            *data, origins=origins, shape=self._shape, schema=schema, n=n, future_reach=reach
        )

    def _build_train_dataset(
        self,
        series: Many,
        past_covariates: Many | None,
        future_covariates: Many | None,
        sample_weight: Many | str | None,
        max_samples_per_ts: int | None,
        stride: int = 1,
    ) -> TrainingWindows:
        check_support(self.likelihood, series)
        season = self.season_length or infer_season_length(series[0].freq)
        origins = training_origins(series, self._shape, stride, max_samples_per_ts, season)
        windows = self._windows((series, past_covariates, future_covariates), origins)
        hide_spikes(windows)
        return TrainingWindows(windows, sample_weight, season)

    def _build_inference_dataset(
        self,
        n: int,
        series: Many,
        past_covariates: Many | None,
        future_covariates: Many | None,
        stride: int = 0,
        bounds: np.ndarray | None = None,
    ) -> InferenceWindows:
        check_sizes(n=n)
        origins = (
            [np.array([len(one)]) for one in series]
            if bounds is None
            else [np.arange(first, last + 1, stride) for first, last in bounds]
        )
        check_forecast_size(sum(map(len, origins)), n, self.output_dim, 1)
        windows = self._windows((series, past_covariates, future_covariates), origins, n)
        _warn_of_small_series(windows, FAR_QUIETER * self.model.preparation.errors.low.cpu())
        return InferenceWindows(windows)


def _warn_of_small_series(windows: Windows, smallest: Tensor) -> None:
    """Warn of a series that varies, but over all its history by less than `smallest`."""
    starts = windows.spans[:, 0]
    first = windows.target.gather(np.arange(len(starts)), starts, windows.shape.input)
    # Reading whole histories is slow, so only those with such a first window are read.
    for index, column in (~(first.amax(dim=1) - first.amin(dim=1) >= smallest)).nonzero().tolist():
        values = values_of(windows.series[index])[:, column]
        if 0 < np.fmax.reduce(values) - np.fmin.reduce(values) < smallest[column].item():
            warnings.warn(
                f"`series` (series {index}): column {windows.series[index].components[column]!r} "
                "is on a far smaller scale than any training series, so its forecasts are "
                "unreliable. Give it the training units, or `fit` on such series too.",
                stacklevel=2,
            )
            return
