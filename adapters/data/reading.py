"""How one of our models turns TimeSeries into checked datasets."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from darts import TimeSeries
from darts.utils.ts_utils import series2seq

from darts_ext.adapters.data.calendar import padded
from darts_ext.adapters.data.inference_set import InferenceWindows
from darts_ext.adapters.data.schema import Many, Schema
from darts_ext.adapters.data.season import season_length
from darts_ext.adapters.data.training_set import TrainingWindows, training_origins
from darts_ext.adapters.data.windows import Windows, WindowShape

Data = tuple[Many, Many | None, Many | None]  # targets, past and future covariates


def future_reach(
    names: Sequence[str], known_ahead: Mapping[str, int], encoded: Collection[str] = ()
) -> int | None:
    """Return how far ahead future covariates are read, if none but `encoded` is read to the end."""
    reaches = [known_ahead.get(name, -1) for name in names if name not in encoded]
    return None if -1 in reaches else max(reaches, default=None)


@dataclass(frozen=True)
class Reader:
    """A model's settings for reading data. `schema` is None before its first `fit`."""

    shape: WindowShape
    schema: Schema | None
    known_ahead: Mapping[str, int]
    categorical: Sequence[str]
    use_static: bool
    cycles: Sequence[str]

    def training_set(
        self,
        data: Data,
        sample_weight: Many | str | None,
        season: int | None,
        stride: int,
        max_samples: int | None,
    ) -> TrainingWindows:
        """Return the windows to train on, whose schema has any categories that are new."""
        season = season or season_length(data[0][0].freq)
        origins = training_origins(data[0], self.shape, stride, max_samples, season)
        windows = self._windows(data, origins, self._schema_for(data), training=True)
        return TrainingWindows(windows, sample_weight, season)

    def inference_set(self, data: Data, origins: list[np.ndarray], n: int) -> InferenceWindows:
        """Return the windows of a fitted model, for forecasts of `n` steps."""
        assert self.schema is not None
        return InferenceWindows(self._windows(data, origins, self.schema, n=n))

    def checked_reach(self, schema: Schema) -> dict[str, int]:
        """Return `known_ahead`, unless a reach is no number of steps of a future covariate."""
        for name, steps in self.known_ahead.items():
            if name not in schema.future or not isinstance(steps, int | np.integer) or steps < 0:
                raise ValueError(
                    f"`known_ahead` gives {name!r}: {steps!r}. Name one of the future covariates "
                    f"{schema.future}, with a whole number of steps from 0 up."
                )
        return {name: int(steps) for name, steps in self.known_ahead.items()}

    def padded(self, n: int, future: Any, encoded: Collection[str]) -> Any:
        """Extend covariates that may end at their reach, since encoders stop where they do."""
        if future is None or self.schema is None or not len(encoded):
            return future
        if (reach := future_reach(self.schema.future, self.known_ahead, encoded)) is None:
            return future
        found = padded(series2seq(future), self.shape.shift + max(n, self.shape.output) - reach)
        return found[0] if isinstance(future, TimeSeries) else found

    def _schema_for(self, data: Data) -> Schema:
        if self.schema is None:
            found = Schema.of(*data, use_static=self.use_static, categorical=self.categorical)
            return replace(found, calendar=list(self.cycles))
        if not self.schema.categories:
            return self.schema
        self.schema.check(*data)
        given = Schema.of(*data, use_static=bool(self.schema.static))
        names = given.past + given.future + given.static
        coded = [name for name in self.schema.categories if name in names]
        return self.schema.extended(
            Schema.of(*data, use_static=bool(given.static), categorical=coded)
        )

    def _windows(
        self, data: Data, origins: list[np.ndarray], schema: Schema, **options: Any
    ) -> Windows:
        encoded = schema.future[len(schema.future) - 2 * len(schema.calendar) :]
        reach = future_reach(schema.future, self.checked_reach(schema), encoded)
        return Windows(
            *data, origins=origins, shape=self.shape, schema=schema, future_reach=reach, **options
        )
