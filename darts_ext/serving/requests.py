"""What a client sends, and its way into TimeSeries."""

from typing import Annotated, Any

import numpy as np
import pandas as pd
import pydantic
from darts import TimeSeries
from pydantic import ConfigDict, Field, StrictBool, StrictInt

from darts_ext.adapters.data.schema import Schema
from darts_ext.base.model import BaseModel

Step = Annotated[StrictInt, Field(ge=1)]
Static = StrictBool | StrictInt | float | str | None
Data = tuple[TimeSeries, TimeSeries | None, TimeSeries | None]


def input_columns(model: BaseModel) -> dict[str, list[str]]:
    """Return the columns that a request must hold. The model adds its encoders' own."""
    schema, (past, future) = model.model.spec.schema, model.encoders.components
    return {
        "series": schema.target,
        "past_covariates": [name for name in schema.past if name not in past],
        "future_covariates": [name for name in schema.future if name not in future],
        "static_covariates": schema.static,
    }


class Table(pydantic.BaseModel):
    """A DataFrame as `to_json(orient="split", date_format="iso")` writes it. Null is a gap."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    columns: list[str]
    index: list[Any] = Field(min_length=1)
    data: list[list[Any]]

    def to_series(
        self, field: str, names: list[str], freq: Any = None, static: pd.DataFrame | None = None
    ) -> TimeSeries:
        """Return the named columns; any others are ignored."""
        if wrong := [name for name in names if self.columns.count(name) != 1]:
            raise ValueError(
                f"`{field}` must hold each of the columns {names} once, unlike {wrong}."
            )
        if len(self.data) != len(self.index) or set(map(len, self.data)) != {len(self.columns)}:
            raise ValueError(
                f"`{field}.data` must have {len(self.index)} rows of {len(self.columns)} values, "
                "to match `index` and `columns`."
            )
        values = np.empty((len(self.data), len(names)))
        for position, name in enumerate(names):
            column = self.columns.index(name)
            try:
                values[:, position] = [row[column] for row in self.data]
            except (OverflowError, TypeError, ValueError) as error:
                raise ValueError(
                    f"`{field}`: column {name!r} must hold numbers, or null for a gap ({error})."
                ) from None
        times = _regular(field, _times(field, self.index), freq)
        return TimeSeries(times, values, components=names, static_covariates=static, copy=False)


class Window(pydantic.BaseModel):
    """One series and its covariates, under the names that `predict` gives them."""

    model_config = ConfigDict(extra="forbid")

    series: Table
    past_covariates: Table | None = None
    future_covariates: Table | None = None
    static_covariates: dict[str, Static | list[Static]] = {}

    def to_data(self, columns: dict[str, list[str]], schema: Schema) -> Data:
        """Return the target and its past and future covariates, given `input_columns`."""
        for field, names in columns.items():
            if bool(names) != bool(getattr(self, field)):
                need = f"needs `{field}`: {names}" if names else f"takes no `{field}`"
                raise ValueError(f"The model {need}.")
        static = self._static(schema)
        freq = schema.freq if isinstance(self.series.index[0], str) else None
        series = self.series.to_series("series", columns["series"], freq, static)
        past, future = (
            (table := getattr(self, field)) and table.to_series(field, columns[field], series.freq)
            for field in ("past_covariates", "future_covariates")
        )
        return series, past, future

    def _static(self, schema: Schema) -> pd.DataFrame | None:
        names = schema.static
        if missing := [name for name in names if name not in self.static_covariates]:
            raise ValueError(
                f"`static_covariates` lacks {missing}. Send null for an unknown value."
            )
        given = {name: self.static_covariates[name] for name in names}
        for name in filter(schema.is_text, names):
            given[name] = _as_label(given[name], schema.categories[name])
        per_component = any(isinstance(value, list) for value in given.values())
        return pd.DataFrame(given if per_component else [given]) if names else None


class ForecastRequest(Window):
    """The body of `/predict`. `n` is the output chunk's length unless it is given."""

    n: Step | None = None
    predict_likelihood_parameters: bool = False


class ExplainRequest(Window):
    """The body of `/explain`, with the arguments of `ForecastExplainer.explain`."""

    horizons: Step | list[Step] | None = None
    target_components: str | list[str] | None = None
    method: str | None = None
    baseline: StrictInt | str = "usual"
    output: float | str | None = None
    reduce: str | None = None


def _as_label(value: Any, labels: list[str]) -> Any:
    """Read a number as the trained label that spells it, since JSON writers turn "1" into 1.0."""
    if isinstance(value, list):
        return [_as_label(one, labels) for one in value]
    if isinstance(value, str | None) or str(value) in labels:
        return value if value is None else str(value)
    numbers = pd.to_numeric(pd.Series(labels), errors="coerce")
    spelt = [label for label, number in zip(labels, numbers, strict=True) if number == value]
    if len(spelt) > 1:
        raise ValueError(f"{value} could be any of the labels {spelt}. Send it as text.")
    return spelt[0] if spelt else str(value)


def _times(field: str, index: list[Any]) -> pd.Index:
    kinds = set(map(type, index))
    if kinds == {int}:
        return pd.Index(index)
    try:
        text = pd.Index(index, dtype=object, tupleize_cols=False)
        times = pd.to_datetime(text, format="ISO8601", cache=False) if kinds == {str} else None
    except ValueError:
        times = None
    if times is None or times.hasnans:
        raise ValueError(f"`{field}.index` must hold ISO 8601 times, or else whole numbers.")
    if times.tz is not None:
        # `to_json` moves times to UTC, which would shift calendar features without a word.
        raise ValueError(
            f"`{field}.index` has a time zone, and a TimeSeries has none. Remove it as in "
            "training: `tz_localize(None)` for local times, or `tz_convert(None)` for UTC."
        )
    return times


def _regular(field: str, times: pd.Index, freq: Any) -> pd.Index:
    """Return the times with their frequency. That is `freq` wherever they fit it."""
    if freq is not None and isinstance(times, pd.DatetimeIndex) == isinstance(freq, int):
        raise ValueError(f"`{field}.index` must hold the same kind of times as `series.index`.")
    grid: pd.Index | None = None
    if times.is_monotonic_increasing and times.is_unique:
        if not isinstance(times, pd.DatetimeIndex):
            first, step = int(times[0]), int(times[1] - times[0]) if len(times) > 1 else freq or 1
            grid = pd.RangeIndex(first, first + len(times) * step, step)
        else:
            steps = filter(None, (freq, times.inferred_freq))  # type: ignore[attr-defined]
            grids = (pd.date_range(times[0], periods=len(times), freq=step) for step in steps)
            grid = next(filter(times.equals, grids), None)
    if grid is not None and grid.equals(times):
        return grid
    raise ValueError(
        f"`{field}.index` must rise in equal steps, at the training frequency. Sort it, and send a "
        "missing step as a row of nulls, as `DataFrame.asfreq` makes."
    )
