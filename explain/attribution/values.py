"""The result of an explanation: labelled arrays, and tables made from them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from darts import TimeSeries
from matplotlib.figure import Figure

from darts_ext.adapters.fitted.flat_inputs import FUTURE, PAST, STATIC, TARGET
from darts_ext.explain.attribution.archive import load_dataset, save_dataset
from darts_ext.explain.attribution.collect import collect
from darts_ext.explain.cases.planned import Cases
from darts_ext.explain.cases.selection import Time, as_time, read_components
from darts_ext.explain.words.segments import Segment, name_segments

_OUTPUT = ["series", "origin", "horizon", "component"]
_DARTS_KINDS = {TARGET: "target", PAST: "pastcov", FUTURE: "futcov"}
_MOST_ROWS = 20_000_000  # of a long table, at about 100 bytes each


@dataclass(frozen=True, repr=False, eq=False)
class Attribution:
    """Each input's part in the difference between a forecast and its baseline forecast.

    Attributes
    ----------
    data
        An `xarray.Dataset` over ``case`` (a series at an origin), ``horizon``, ``component`` and
        ``input``. It holds ``attribution``, ``value``, ``baseline_value``, ``forecast``,
        ``baseline_forecast``, ``completeness_error`` and ``actual``, in the user's units. With
        ``reduce="mean"`` the only horizon is ``"mean"``.
    """

    data: xr.Dataset

    @classmethod
    def from_cases(cls, cases: Cases, method: str = "integrated_gradients", **options: Any) -> Self:
        """Explain some cases with a method and its options."""
        return cls(collect(cases, method, **options))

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
        return f"Attribution({sizes}, method={self.method!r}, baseline={self.baseline!r})"

    def select(
        self,
        series: int | None = None,
        origin: Time | None = None,
        horizon: int | Sequence[int] | None = None,
        component: str | Sequence[str] | None = None,
    ) -> Self:
        """Narrow the result to a series' position, an origin, some horizons or some components."""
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

    def to_dataframe(self) -> pd.DataFrame:
        """Return one row per output and input.

        The columns are ``series, origin, horizon, component, kind, variable, lag, time, value,
        attribution``. Lag 0 is the origin; a static covariate has no lag or time.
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
        timed = table["kind"] != STATIC
        times = table["time"] if table["time"].dtype.kind == "M" else table["time"].astype("Int64")
        return table.assign(lag=table["lag"].astype("Int64"), time=times.where(timed))

    def forecasts(self) -> pd.DataFrame:
        """Return one row per output.

        The columns are ``series, origin, horizon, component, forecast, baseline_forecast,
        completeness_error``. The error is baseline forecast plus attributions minus forecast.
        """
        names = [*_OUTPUT, "forecast", "baseline_forecast", "completeness_error"]
        return _table(self.data, "forecast", names)

    def by_variable(self) -> pd.DataFrame:
        """Sum over time: a row per output, and a column per variable."""
        return self._sums(self._variables())

    def by_segment(self) -> pd.DataFrame:
        """Sum over variables: a row per output, and a column per named stretch of time."""
        return self._sums(self._segments())

    def by_variable_and_segment(self) -> pd.DataFrame:
        """Return a row per output, and a column per variable and named stretch of time."""
        return self._sums(self._variables(), self._segments())

    def get_explanation(
        self, horizon: int | str, component: str | None = None
    ) -> TimeSeries | list[TimeSeries]:
        """Return attributions as Darts' `ShapExplainer` does.

        Parameters
        ----------
        horizon
            From 1, or ``"mean"`` after ``reduce="mean"``.
        component
            It may be left out where there is only one.

        Returns
        -------
        TimeSeries or list of TimeSeries
            Indexed by origin, with components such as ``load_target_lag-1``. A list, if a list of
            series was explained. Steps between unevenly spaced origins are NaN.
        """
        data = self.select(horizon=horizon, component=component).data  # type: ignore[arg-type]
        if data.sizes["component"] > 1:
            raise ValueError(f"Pass a `component`, one of {data['component'].values.tolist()}.")
        table = pd.DataFrame(
            data["attribution"].values[:, 0, 0], data["origin"].to_index(), _darts_names(data)
        )
        freq = data.attrs["freq"]
        many = [_as_series(own, freq) for _, own in table.groupby(data["series"].values)]
        return many if data.attrs["listed"] else many[0]

    def plot(self, top: int = 10, **selection: Any) -> Figure:
        """Draw the drivers by variable beside their attribution over time.

        Horizons are averaged. So are several forecasts, in absolute value.

        Parameters
        ----------
        top
            How many variables to name. The rest are pooled.
        **selection
            Passed to `select`. The first component is drawn.
        """
        from darts_ext.explain.attribution.drawings import plot_overview

        return plot_overview(self.select(**selection).data, top)

    def plot_horizons(self, variable: str | None = None, **selection: Any) -> Figure:
        """Draw a heat map of horizon against lag, for one variable or the sum of all.

        Parameters
        ----------
        variable
            A column of `by_variable`.
        **selection
            Passed to `select`. The first component is drawn.
        """
        from darts_ext.explain.attribution.drawings import plot_horizons

        return plot_horizons(self.select(**selection).data, variable)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result as a NumPy ``.npz`` archive with no pickle in it."""
        save_dataset(self.data, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a result that `save` wrote. No code in the file is run."""
        return cls(load_dataset(path))

    def _variables(self) -> pd.CategoricalIndex:
        labels = self.data["label"].values
        return pd.CategoricalIndex(labels, pd.unique(labels), name="variable")

    def _segments(self) -> pd.CategoricalIndex:
        lags, segments = self.data["lag"].values, self.segments
        names = [segment.name for segment in segments] + ["static covariates"]
        # NaN, a static covariate's lag, sorts last.
        places = np.searchsorted([segment.stop for segment in segments], lags, side="right")
        return pd.CategoricalIndex(np.take(names, places), names, name="segment")

    def _sums(self, *keys: pd.CategoricalIndex) -> pd.DataFrame:
        inputs = self.data["attribution"].values.reshape(-1, self.data.sizes["input"]).T
        sums = pd.DataFrame(inputs, copy=False).groupby(list(keys), observed=True).sum().T
        sums.index = pd.MultiIndex.from_frame(_table(self.data, "forecast", _OUTPUT))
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
            names.append(f"{name}_{_DARTS_KINDS[kind]}_lag{lag:.0f}")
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
