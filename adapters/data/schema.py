"""The names, order and categories of a model's inputs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from darts import TimeSeries

from darts_ext.adapters.data.season import step_seconds

Many = Sequence[TimeSeries]


def values_of(series: TimeSeries) -> np.ndarray:
    """Return `(time, components)` values, uncopied; for a stochastic series, its median."""
    values = series.all_values(copy=False)
    return values[..., 0] if values.shape[-1] == 1 else np.median(values, axis=-1)


@dataclass(frozen=True)
class Schema:
    """The columns that a model was trained on, in order. It holds only JSON types.

    Attributes
    ----------
    target, past, future, static
        Column names, `add_encoders` columns included.
    static_rows
        1 where the static covariates describe the whole series, else one row per component.
    categories
        The known values of each categorical column. Windows hold numbers as they are, and a text
        value as its position in this list (-1 if it is not there).
    freq, step
        The training data's frequency as a pandas alias, and in seconds; None and 0 without dates.
    unnamed
        The covariates whose name differed between the training series, and so says nothing.
    calendar
        The cycles whose columns the model adds to the future covariates.
    """

    target: list[str]
    past: list[str] = field(default_factory=list)
    future: list[str] = field(default_factory=list)
    static: list[str] = field(default_factory=list)
    static_rows: int = 1
    categories: dict[str, list[Any]] = field(default_factory=dict)
    freq: str | None = None
    step: float = 0.0
    unnamed: list[str] = field(default_factory=list)
    calendar: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        series: Many,
        past_covariates: Many | None = None,
        future_covariates: Many | None = None,
        *,
        use_static: bool = True,
        categorical: Sequence[str] = (),
    ) -> Self:
        """Read the schema of some data. Static text and pandas categories are categorical."""
        table = series[0].static_covariates if use_static else None
        schema = cls(
            target=list(series[0].components),
            past=list(past_covariates[0].components) if past_covariates else [],
            future=list(future_covariates[0].components) if future_covariates else [],
            static=[] if table is None else [str(name) for name in table.columns],
            static_rows=1 if table is None else len(table),
            freq=series[0].freq_str if series[0].has_datetime_index else None,
            step=step_seconds(series[0].freq) if series[0].has_datetime_index else 0.0,
            unnamed=_varying_names(past_covariates) + _varying_names(future_covariates),
        )
        schema.check(series, past_covariates, future_covariates)
        covariates = schema.past + schema.future + schema.static
        if unknown := [name for name in categorical if name not in covariates]:
            raise ValueError(
                f"`categorical_covariates` names {unknown}, but the covariates are {covariates}. "
                "Use one of those names."
            )
        declared = [] if table is None else list(map(str, table.select_dtypes("category")))
        found: dict[str, list[np.ndarray]] = {name: [] for name in categorical}
        for names, many in ((schema.past, past_covariates), (schema.future, future_covariates)):
            for name in set(names) & set(categorical):
                columns = (values_of(s)[:, names.index(name)] for _, s in _distinct(many or ()))
                found[name] += map(np.unique, columns)
        for name, column in zip(schema.static, schema._static_table(series).T, strict=True):
            if pd.isna(column).all():
                raise ValueError(f"Static covariate {name!r} has no values. Fill it or drop it.")
            if name in categorical or name in declared or not _is_numeric(column):
                if covariates.count(name) > 1:
                    raise ValueError(
                        f"A static category and another covariate are both named {name!r}. "
                        "Rename one of them."
                    )
                found.setdefault(name, []).append(column)
        categories = {name: _vocabulary(name, np.concatenate(v)) for name, v in found.items()}
        return replace(schema, categories=categories)

    def check(
        self, series: Many, past_covariates: Many | None, future_covariates: Many | None
    ) -> None:
        """Refuse data with another frequency or other columns, or with these in another order."""
        self._check_frequency(series)
        for argument, expected, many in (
            ("series", self.target, series),
            ("past_covariates", self.past, past_covariates),
            ("future_covariates", self.future, future_covariates),
        ):
            if many is None:
                self._check_names(f"`{argument}`", expected, [])
                continue
            if len(many) != len(series):
                raise ValueError(
                    f"There are {len(series)} target series but {len(many)} `{argument}`. "
                    "Pass one per target series; the same TimeSeries may be repeated."
                )
            for index, one in _distinct(many):
                where = f"`{argument}` (series {index})"
                self._check_names(where, expected, list(one.components))
        for index, one in enumerate(series if self.static else ()):
            table = one.static_covariates
            where = f"The static covariates of series {index}"
            names = [] if table is None else list(map(str, table.columns))
            self._check_names(where, self.static, names)
            if len(table) != self.static_rows:
                raise ValueError(
                    f"{where} have {len(table)} rows, but the model expects {self.static_rows}. "
                    "Give them either per series or per component, as in training."
                )

    def _check_frequency(self, series: Many) -> None:
        for index, one in enumerate(series if self.step else ()):
            # Weeks that end on another day, or months by their start or end, are the same steps.
            if one.has_datetime_index and abs(step_seconds(one.freq) / self.step - 1) > 0.1:
                raise ValueError(
                    f"`series` (series {index}) has frequency {one.freq_str!r}, but the model is "
                    f"for {self.freq!r}. Resample it, or fit another model."
                )

    def _check_names(self, where: str, expected: list[str], given: list[str]) -> None:
        if given == expected:
            return
        if len(given) != len(expected):
            raise ValueError(
                f"{where}: got {len(given)} components {given}, but the model expects "
                f"{len(expected)}: {expected}. Pass the same components as in training."
            )
        known = {_plain(name) for name in self.target + self.past + self.future + self.static}
        for name, wanted in zip(given, expected, strict=True):
            if _plain(name) == _plain(wanted):
                continue
            if _plain(name) in map(_plain, expected):
                raise ValueError(
                    f"{where}: got the components {given}, but the model expects the order "
                    f"{expected}. Darts reads columns by position, so reorder them."
                )
            # Darts numbers columns without a name, and each series may name its target.
            numbered = name.partition("_")[0].isdigit() or wanted.partition("_")[0].isdigit()
            free = (expected is self.target or wanted in self.unnamed) and _plain(name) not in known
            if not (numbered or free):
                raise ValueError(
                    f"{where}: got {name!r} where the model expects {wanted!r}. If they are the "
                    f"same thing, rename it: `with_columns_renamed({name!r}, {wanted!r})`."
                )

    def extended(self, later: Self) -> Self:
        """Add the categories of later data. The known ones keep their places."""
        categories = {
            name: list(dict.fromkeys(known + later.categories.get(name, [])))
            for name, known in self.categories.items()
            if self.is_text(name) == later.is_text(name)
        }
        return replace(self, categories=self.categories | categories)

    def is_text(self, name: str) -> bool:
        """Return whether a column is a category with text values."""
        return any(isinstance(value, str) for value in self.categories.get(name, ())[:1])

    def static_values(self, series: Many) -> np.ndarray:
        """Return the static covariates as numbers, `(series, static_rows, columns)`."""
        table = self._static_table(series)
        values = np.empty(table.shape)
        for position, (name, column) in enumerate(zip(self.static, table.T, strict=True)):
            if self.is_text(name):
                values[:, position] = pd.Index(self.categories[name]).get_indexer(_as_text(column))
                continue
            values[:, position] = pd.to_numeric(column, errors="coerce")
            wrong = ~np.isfinite(values[:, position]) & ~pd.isna(column)
            if wrong.any():
                row = int(wrong.argmax())
                raise ValueError(
                    f"Static covariate {name!r} of series {row // self.static_rows} is "
                    f"{column[row]!r}, but the model expects a finite number. Replace that value."
                )
        return values.reshape(len(series), self.static_rows, -1)

    def _static_table(self, series: Many) -> np.ndarray:
        if not self.static:
            return np.empty((len(series), 0), dtype=object)
        return np.concatenate([one.static_covariates.to_numpy(dtype=object) for one in series])


def _distinct(many: Many) -> Iterator[tuple[int, TimeSeries]]:
    """Enumerate series, but skip repeats: a panel often shares one covariate series."""
    previous = None
    for index, one in enumerate(many):
        if one is not previous:
            yield index, one
        previous = one


def _is_numeric(column: np.ndarray) -> bool:
    return all(isinstance(v, int | float | np.number | np.bool_) for v in column[~pd.isna(column)])


def _as_text(column: np.ndarray) -> list[str | None]:
    return [None if pd.isna(value) else str(value) for value in column]


def _vocabulary(name: str, column: np.ndarray) -> list[Any]:
    column = column[~pd.isna(column)]
    if not _is_numeric(column):
        return sorted(set(map(str, column)))
    codes = np.unique(column.astype(float))
    if (fractional := codes[codes != np.round(codes)]).size:
        raise ValueError(
            f"Categorical covariate {name!r} holds {fractional[0]}, which is not a whole number. "
            "Leave its codes unscaled, or remove it from `categorical_covariates`."
        )
    return codes.tolist()


def _plain(name: str) -> str:
    return name.strip().casefold()


def _varying_names(many: Many | None) -> list[str]:
    """Return the first series' names of the columns that another series calls something new."""
    names = list(dict.fromkeys(tuple(one.components) for _, one in _distinct(many or ())))
    columns = zip(*names, strict=False)
    return [column[0] for column in columns if not set(column) <= set(names[0])]
