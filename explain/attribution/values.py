"""The result of an explanation: labelled arrays, and tables made from them."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from darts import TimeSeries
from matplotlib.figure import Figure

from darts_ext.adapters.fitted.flat_inputs import FUTURE, PAST, STATIC, TARGET
from darts_ext.explain.attribution import drawings
from darts_ext.explain.attribution.archive import load_dataset, save_dataset
from darts_ext.explain.attribution.collect import collect
from darts_ext.explain.attribution.grouping import REST, by_driver
from darts_ext.explain.attribution.totals import total_over_series
from darts_ext.explain.cases.request import Request
from darts_ext.explain.cases.selection import Time, as_time, read_components
from darts_ext.explain.words.keywords import checked
from darts_ext.explain.words.segments import Segment, name_segments

_OUTPUT = ["series", "origin", "horizon", "component"]
_DARTS_KINDS = {TARGET: "target", PAST: "pastcov", FUTURE: "futcov"}
_MOST_ROWS = 20_000_000  # of a long table, at about 100 bytes each
_MARGIN = 0.02  # of a variable's range, before a value counts as outside it
_MISSING_MATTERS = 0.2  # of a forecast's effects


class MissingBaselineWarning(UserWarning):
    """Much of an attribution comes from comparing known values with missing ones."""


@dataclass(frozen=True, repr=False, eq=False)
class Attribution:
    """Each input's part in the difference between a forecast and its baseline forecast.

    Attributes
    ----------
    data
        An `xarray.Dataset` over ``case`` (a series at an origin), ``horizon``, ``component`` and
        ``input``. It holds ``attribution``, ``value``, ``baseline_value``, ``forecast``,
        ``baseline_forecast``, ``completeness_error`` and ``actual``, in the user's units. With
        `reduce`, the only horizon is its name, such as ``"mean"``.
    """

    data: xr.Dataset

    @classmethod
    def from_cases(cls, cases: Request, method: str | None = None, **options: Any) -> Self:
        """Explain what `ForecastExplainer.cases` returned.

        Parameters
        ----------
        cases
            The forecasts.
        method, **options
            As in `ForecastExplainer.explain`.

        Returns
        -------
        Attribution
        """
        result = cls(collect(cases, method, **options))
        if len(gaps := result.missing_in_baseline().query(f"share > {_MISSING_MATTERS}")):
            worst = gaps.sort_values("share").iloc[-1]
            warnings.warn(
                f"{worst['variable']!r} is missing in the baseline of series {worst['series']} at "
                f"{worst['origin']}, so its effect compares knowing it with not knowing it, and "
                "not one value with another. See `missing_in_baseline()`, or compare with a "
                "`Scenario`.",
                MissingBaselineWarning,
                stacklevel=2,
            )
        return result

    @property
    def method(self) -> str:
        """The attribution method."""
        return self.data.attrs["method"]

    @property
    def baseline(self) -> str:
        """What the forecasts were compared with, in words."""
        return "; ".join(pd.unique(self.data["baseline"].values))

    @property
    def segments(self) -> list[Segment]:
        """The named stretches of time, oldest first, with their lags."""
        lags, facts = self.data["lag"].dropna("input").values, self.data.attrs
        return name_segments(lags, facts["forecast_lags"], facts["freq"], facts["season_length"])

    def __repr__(self) -> str:
        sizes = ", ".join(
            f"{name}s={size}" for name, size in self.data["attribution"].sizes.items()
        )
        outside = self.outside_range()["variable"].unique().tolist()
        note = f", outside the range of {self.data.attrs['seen']}: {outside}" * bool(outside)
        return f"Attribution({sizes}, method={self.method!r}, baseline={self.baseline!r}{note})"

    @checked()
    def select(
        self,
        series: int | str | None = None,
        origin: Time | None = None,
        horizon: int | str | Sequence[int] | None = None,
        component: str | Sequence[str] | None = None,
    ) -> Self:
        """Narrow the result.

        Parameters
        ----------
        series, origin, horizon, component
            A series' position, an origin, some horizons and some components. By default all.

        Returns
        -------
        Attribution
        """
        data = self.data
        if origin is not None:
            origin = as_time(origin, data["origin"].to_index()[0])
        choices: dict[str, Any] = {"series": series, "origin": origin, "horizon": horizon}
        for name, wanted in choices.items():
            if wanted is not None:
                known, asked = data[name].to_index(), wanted if np.ndim(wanted) else [wanted]
                if not pd.Index(asked).isin(known).all():
                    raise ValueError(
                        f"Unknown {name} {wanted!r}. This result holds {_span(known.unique())}."
                    )
                data = data.isel({data[name].dims[0]: known.isin(asked)})
        names = read_components(component, data["component"].values.tolist())
        return type(self)(data.sel(component=names))

    def total(self) -> Self:
        """Add up the series, which must have the same origins.

        Returns
        -------
        Attribution
            With one case per origin, whose series is ``"total"``.
        """
        return type(self)(total_over_series(self.data))

    def to_dataframe(self) -> pd.DataFrame:
        """Return one row per output and input.

        Returns
        -------
        pandas.DataFrame
            ``series, origin, horizon, component, kind, variable, lag, time, value, attribution``.
            Lag 0 is the origin; a static covariate has no lag or time.
        """
        data = self.data
        if data["attribution"].size > _MOST_ROWS:
            raise ValueError(
                f"This table would have {data['attribution'].size:,} rows; the limit is "
                f"{_MOST_ROWS:,}. Narrow it with `select`, or use `by_variable` or `data`."
            )
        steps = data["time"].sel(step=data["lag"].fillna(0).astype(int)).drop_vars("step")
        names = [*_OUTPUT, "kind", "variable", "lag", "time", "value", "attribution"]
        table = _table(data.drop_vars(["time", "step"]).assign(time=steps), "attribution", names)
        timed = table["lag"].notna()
        times = table["time"] if table["time"].dtype.kind == "M" else table["time"].astype("Int64")
        return table.assign(lag=table["lag"].astype("Int64"), time=times.where(timed))

    def forecasts(self) -> pd.DataFrame:
        """Return one row per output.

        Returns
        -------
        pandas.DataFrame
            ``series, origin, horizon, component, forecast, baseline_forecast,
            completeness_error``. The error is baseline forecast plus attributions minus forecast.
        """
        names = [*_OUTPUT, "forecast", "baseline_forecast", "completeness_error"]
        return _table(self.data, "forecast", names)

    def by_variable(self) -> pd.DataFrame:
        """Sum by driver, as the report does.

        Returns
        -------
        pandas.DataFrame
            A row per output. Each covariate and each other target has a column. ``recent history``
            holds the target's own past, and that of the future covariates, which cancels it.
        """
        sums = by_driver(self.data, self.data["attribution"].values)
        columns = pd.Index(sums["driver"].values, name="variable")
        return pd.DataFrame(sums.values.reshape(-1, len(columns)), self._outputs(), columns)

    def by_segment(self) -> pd.DataFrame:
        """Sum over variables.

        Returns
        -------
        pandas.DataFrame
            A row per output, and a column per named stretch of time.
        """
        return self._sums(self._segments())

    def by_variable_and_segment(self) -> pd.DataFrame:
        """Sum each variable over each named stretch of time, a future covariate's past included.

        Returns
        -------
        pandas.DataFrame
            A row per output, and a column per variable and stretch.
        """
        labels = self.data["label"].values
        variables = pd.CategoricalIndex(labels, pd.unique(labels), name="variable")
        return self._sums(variables, self._segments())

    def outside_range(self) -> pd.DataFrame:
        """List the inputs that lie beyond anything in training, by over 2% of the range there.

        Where the model did not keep its training data, the given data up to then stands in. A
        scenario's values count too.

        Returns
        -------
        pandas.DataFrame
            ``series, origin, variable``, its furthest ``value``, and the ``low`` and ``high`` seen.
        """
        data, low, high = self.data, self.data["seen_low"].values, self.data["seen_high"].values
        given = data["comparison"].values[0] in ("scenario", "miss")
        values = np.stack([data[name].values for name in ["value", *["baseline_value"] * given]])
        excess = np.maximum(low - values, values - high) - _MARGIN * (high - low)
        cells = np.nonzero((excess > 0) & ~np.isclose(values, low, atol=0))  # a constant's rounding
        table = self._cells(*cells[1:]).assign(
            value=values[cells], low=low[cells[2]], high=high[cells[2]]
        )
        table = table.iloc[np.argsort(-excess[cells], kind="stable")]
        keys = ["series", "origin", "variable"]
        return table.drop_duplicates(keys).sort_values(keys, ignore_index=True)

    def missing_in_baseline(self) -> pd.DataFrame:
        """List the variables that are known in a forecast, but missing in a window of its baseline.

        Returns
        -------
        pandas.DataFrame
            ``series, origin, variable, component``, the ``effect`` of those steps averaged over
            the horizons, and its ``share`` of the size of all effects.
        """
        data, (cases, inputs) = self.data, self.data["baseline_missing"].values.nonzero()
        effects = data["attribution"].values.mean(axis=1, keepdims=True)
        sizes = abs(by_driver(data, effects)).sum("driver").values[:, 0]
        tables = [
            self._cells(cases, inputs).assign(
                component=name, effect=effects[cases, 0, i, inputs], size=sizes[cases, i]
            )
            for i, name in enumerate(data["component"].values)
        ]
        groups = pd.concat(tables).groupby(["series", "origin", "variable", "component"])
        table = groups.agg({"effect": "sum", "size": "first"}).reset_index()
        return table.assign(share=(table["effect"].abs() / table.pop("size")).fillna(0).clip(0, 1))

    def get_explanation(
        self, horizon: int | str, component: str | None = None
    ) -> TimeSeries | list[TimeSeries]:
        """Return attributions as Darts' `ShapExplainer` does.

        Parameters
        ----------
        horizon
            From 1, or the name of the `reduce`, such as ``"mean"``.
        component
            It may be left out where there is only one.

        Returns
        -------
        TimeSeries or list of TimeSeries
            Indexed by origin, with components such as ``load_target_lag-1``. A list, if a list of
            series was explained. Steps between unevenly spaced origins are NaN.
        """
        data = self.select(horizon=horizon, component=component).data
        if data.sizes["component"] > 1:
            raise ValueError(f"Pass a `component`, one of {data['component'].values.tolist()}.")
        table = pd.DataFrame(
            data["attribution"].values[:, 0, 0], data["origin"].to_index(), _darts_names(data)
        )
        freq = data.attrs["freq"]
        many = [_as_series(own, freq) for _, own in table.groupby(data["series"].values)]
        return many if data.attrs["listed"] else many[0]

    @checked()
    def plot(
        self,
        top: int = 10,
        *,
        series: int | None = None,
        origin: Time | None = None,
        horizon: int | Sequence[int] | None = None,
        component: str | None = None,
    ) -> Figure:
        """Draw the drivers beside their attribution over time.

        Horizons are averaged. So are several forecasts, in absolute value.

        Parameters
        ----------
        top
            How many drivers to name. The rest are pooled.
        series, origin, horizon, component
            As in `select`. The first component is drawn.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return drawings.plot_overview(self.select(series, origin, horizon, component).data, top)

    @checked()
    def plot_horizons(
        self,
        variable: str | None = None,
        *,
        series: int | None = None,
        origin: Time | None = None,
        horizon: int | Sequence[int] | None = None,
        component: str | None = None,
    ) -> Figure:
        """Draw a heat map of horizon against lag.

        Parameters
        ----------
        variable
            An input's name. By default the sum of all.
        series, origin, horizon, component
            As in `select`. The first component is drawn.

        Returns
        -------
        matplotlib.figure.Figure
        """
        data = self.select(series, origin, horizon, component).data
        return drawings.plot_horizons(data, variable)

    @checked()
    def plot_steps(
        self,
        top: int = 5,
        *,
        series: int | None = None,
        origin: Time | None = None,
        component: str | None = None,
    ) -> Figure:
        """Draw the forecast and its baseline, with the drivers stacked step by step below.

        Parameters
        ----------
        top
            How many drivers to name. The rest are pooled.
        series, origin, component
            As in `select`. The first component of the first series is drawn, over all its origins.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return drawings.plot_steps(self.select(series, origin, None, component).data, top)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result as a NumPy archive with no pickle in it.

        Parameters
        ----------
        path
            The file, usually ending in ``.npz``.
        """
        save_dataset(self.data, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a result that `save` wrote. No code in the file is run.

        Parameters
        ----------
        path
            The file.

        Returns
        -------
        Attribution
        """
        return cls(load_dataset(path))

    def _outputs(self) -> pd.MultiIndex:
        return pd.MultiIndex.from_frame(_table(self.data, "forecast", _OUTPUT))

    def _cells(self, cases: np.ndarray, inputs: np.ndarray) -> pd.DataFrame:
        names = {name: self.data[name].values[cases] for name in ("series", "origin")}
        return pd.DataFrame(names | {"variable": self.data["label"].values[inputs]})

    def _segments(self) -> pd.CategoricalIndex:
        lags, segments = self.data["lag"].values, self.segments
        names = [segment.name for segment in segments] + ["static covariates"]
        # NaN, a static covariate's lag, sorts last.
        places = np.searchsorted([segment.stop for segment in segments], lags, side="right")
        rest, labels = self.data["kind"].values == REST, self.data["label"].values
        found = np.where(rest, labels, np.take(names, places))
        return pd.CategoricalIndex(found, [*names, *labels[rest]], name="segment")

    def _sums(self, *keys: pd.CategoricalIndex) -> pd.DataFrame:
        inputs = self.data["attribution"].values.reshape(-1, self.data.sizes["input"]).T
        sums = (
            pd.DataFrame(inputs, copy=False).groupby(list(keys), observed=True).sum(min_count=1).T
        )
        sums.index = self._outputs()
        plain = sums.columns.to_frame().astype(str)
        sums.columns = pd.MultiIndex.from_frame(plain) if keys[1:] else pd.Index(plain.iloc[:, 0])
        return sums


def _table(data: xr.Dataset, like: str, names: list[str]) -> pd.DataFrame:
    """Flatten some variables to the shape of the variable `like`."""
    sizes, columns = dict(data[like].sizes), {}
    for name in names:
        # Labels become a pandas column first and are repeated after, which is much cheaper.
        own = data[name]
        cells = xr.Variable(own.dims, np.arange(own.size).reshape(own.shape)).set_dims(sizes)
        columns[name] = pd.Index(own.values.ravel()).take(cells.values.ravel())
    return pd.DataFrame(columns)


def _span(known: pd.Index) -> str:
    return str(list(map(str, known))) if len(known) < 9 else f"{known.min()} to {known.max()}"


def _darts_names(data: xr.Dataset) -> list[str]:
    names = []
    for kind, name, lag in zip(
        *(data[key].values for key in ("kind", "variable", "lag")), strict=True
    ):
        if kind != STATIC:
            names.append(name if kind == REST else f"{name}_{_DARTS_KINDS[kind]}_lag{lag:.0f}")
            continue
        row = next((r for r in data.attrs["static_rows"] if name.endswith(f" ({r})")), None)
        names.append(
            f"{name.removesuffix(f' ({row})')}_statcov_target_{row or 'global_components'}"
        )
    return names


def _as_series(table: pd.DataFrame, freq: str | int) -> TimeSeries:
    """Put rows on the coarsest regular index that holds all their times."""
    times = table.index.sort_values()
    if isinstance(freq, int):
        grid: pd.Index = pd.RangeIndex(times[0], times[-1] + 1, freq)
    else:
        grid = pd.date_range(times[0], times[-1], freq=freq)
    grid = grid[:: max(int(np.gcd.reduce(grid.get_indexer(times))), 1)]
    return TimeSeries(grid, table.reindex(grid).to_numpy(), components=table.columns)
