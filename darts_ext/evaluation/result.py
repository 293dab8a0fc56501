"""The forecasts of one or more models at the same origins, and their scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
import pandas as pd
from darts import TimeSeries
from darts.typing import TimeSeriesLike
from matplotlib.figure import Figure

from darts_ext.adapters.backtesting import Forecasts
from darts_ext.evaluation import metrics, plots
from darts_ext.evaluation.groups import Bins, group
from darts_ext.evaluation.sums import score_sums
from darts_ext.evaluation.truth import Truth

NAIVE = "seasonal naive"


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """Forecasts beside what happened. Make one with `backtest`, and join several with `compare`.

    Every model, and the seasonal naive forecast, is scored on the same values: those that are
    known and that all of them forecast.

    Attributes
    ----------
    truth
        The origins and the actual values.
    models
        Each model's forecasts, by name.
    past_covariates, future_covariates
        As given to the first model, for explaining its forecasts.
    """

    truth: Truth
    models: dict[str, Forecasts]
    past_covariates: Sequence[TimeSeries] | None = None
    future_covariates: Sequence[TimeSeries] | None = None

    @cached_property
    def forecasts(self) -> dict[str, Forecasts]:
        """The models' forecasts and the seasonal naive one."""
        return {**self.models, NAIVE: Forecasts(self.truth.seasonal_naive)}

    def metrics(
        self,
        component: str | None = None,
        *,
        above: float | None = None,
        below: float | None = None,
    ) -> pd.DataFrame:
        """Score every model.

        Parameters
        ----------
        component
            The target component to score; by default all.
        above, below
            A threshold, to add the recall and precision of crossings in that direction.

        Returns
        -------
        pandas.DataFrame
            A row for each model: ``MASE``, ``MAE``, ``MSE``, ``pinball``, ``coverage`` and the
            ``interval`` that it should match, ``worst 5% MASE`` and ``lag``.
        """
        columns, rows = self._columns(component), {}
        for name, forecasts in self.forecasts.items():
            losses = self._losses(name, columns)
            rows[name] = {
                **{metric: float(metrics.mean(loss)) for metric, loss in losses.items()},
                "interval": forecasts.interval,
                "worst 5% MASE": metrics.worst_mean(losses["MASE"]),
                "lag": metrics.lag(forecasts.point, self.truth, columns),
                **self._crossings(forecasts.point, columns, above, below),
            }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")

    def sums(self, component: str | None = None) -> pd.DataFrame:
        """Score the intervals of quantities that are added up from paths.

        It needs ``backtest(..., sums=True)``. A value that is missing in the truth is left out of
        the paths too.

        Parameters
        ----------
        component
            The target component to score; by default all, each added up by itself.

        Returns
        -------
        pandas.DataFrame
            A row for each model and quantity: the ``sum`` and the ``peak`` over the horizon, and
            for several series their ``total`` at each step, the ``sum of total`` and the ``peak of
            total``. The columns are the ``interval`` that ``coverage`` should match, its mean
            ``width``, the median's ``MAE``, and the ``count`` of values scored.
        """
        columns = self._columns(component)
        rows = {
            (name, quantity): {"interval": own.interval, **score_sums(values[:, :, columns])}
            for name, own in self.models.items()
            for quantity, values in own.sums.items()
        }
        if not rows:
            raise ValueError("This backtest drew no paths. Run it with `sums=True`.")
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["model", "quantity"])

    def errors(
        self,
        by: str | TimeSeriesLike = "horizon",
        metric: str = "MASE",
        component: str | None = None,
        *,
        bins: Bins = 5,
    ) -> pd.DataFrame:
        """Break one metric down.

        Parameters
        ----------
        by
            One of these, of which the first that matches counts:

            - ``"horizon"`` (from 1), ``"origin"``, ``"series"`` or ``"component"``;
            - the name of a covariate, or any TimeSeries with one column, for its value at the time
              that is forecast;
            - ``"hour"`` or ``"weekday"`` of that time, or the ``"day"``, ``"week"``, ``"month"``,
              ``"quarter"`` or ``"year"`` in which it lies.
        metric
            ``"MASE"``, ``"MAE"``, ``"MSE"``, ``"pinball"`` or ``"coverage"``.
        component
            The target component to score; by default all.
        bins
            For a covariate, the edges of its ranges, or how many equally filled ones to make. One
            with no more values than that, such as a flag, gets a row for each value.

        Returns
        -------
        pandas.DataFrame
            A row for each group and a column for each model.
        """
        columns = self._columns(component)
        covariates = self.future_covariates, self.past_covariates
        codes, labels = group(self.truth, by, bins, covariates)
        codes = codes[..., columns].ravel()
        table = {}
        for name in self.forecasts:
            losses = self._losses(name, columns)
            loss = losses[_one_of("metric", metric, list(losses))]
            table[name] = pd.Series(loss.ravel()).groupby(codes).mean().drop(-1, errors="ignore")
        means = pd.DataFrame(table)
        return means.set_axis(labels[means.index])

    def worst(self, n: int = 5, model: str | None = None) -> pd.DataFrame:
        """Find the worst forecasts, passing over any that overlaps a worse one.

        Parameters
        ----------
        n
            How many to find, at most.
        model
            Whose forecasts; by default the first model's.

        Returns
        -------
        pandas.DataFrame
            Columns ``series``, ``origin`` and ``MASE``, worst first.
        """
        truth, names = self.truth, list(self.forecasts)
        losses = self._losses(_one_of("model", model or names[0], names), slice(None))
        mase = metrics.mean(losses["MASE"], axis=(1, 2))
        rows: list[int] = []
        free = ~np.isnan(mase)
        while len(rows) < n and free.any():
            rows.append(row := int(np.where(free, mase, -1).argmax()))
            apart = np.abs(truth.positions - truth.positions[row]) >= truth.horizon
            free &= apart | (truth.owners != truth.owners[row])
        return truth.index[rows].to_frame(index=False).assign(MASE=mase[rows])

    def plot(
        self,
        origin: pd.Timestamp | str | int | None = None,
        series: int = 0,
        component: str | None = None,
    ) -> Figure:
        """Draw the history, the truth and every model's forecast from one origin.

        Parameters
        ----------
        origin
            The forecast's origin; by default the last.
        series
            The position of the series.
        component
            The target component; by default the first.

        Returns
        -------
        matplotlib.figure.Figure
        """
        rows = np.flatnonzero(self.truth.owners == series)
        origins = self.truth.index.get_level_values("origin")[rows]
        if not len(rows):
            raise ValueError(f"`series` must be from 0 to {self.truth.owners[-1]}, got {series}.")
        if origin is not None and origin not in origins:
            raise ValueError(
                f"Series {series} has no forecast from {origin}. Its origins run from "
                f"{origins[0]} to {origins[-1]}; `.truth.index` lists them."
            )
        row = int(np.min(rows[-1 if origin is None else origins.get_loc(origin)]))
        column = self._columns(component).start or 0
        return plots.plot_forecasts(self.truth, self.forecasts, row, column)

    def plot_errors(
        self,
        by: str | TimeSeriesLike = "horizon",
        metric: str = "MASE",
        component: str | None = None,
        *,
        bins: Bins = 5,
    ) -> Figure:
        """Draw one metric, broken down.

        Parameters
        ----------
        by, metric, component, bins
            As for `errors`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        stated = {own.interval for own in self.models.values() if own.bounds is not None}
        errors = self.errors(by, metric, component, bins=bins)
        return plots.plot_errors(errors, metric, sorted(stated) if metric == "coverage" else [])

    def __repr__(self) -> str:
        return (
            f"Backtest of {len(self.truth.owners)} forecasts, {self.truth.horizon} steps each\n"
            + self.metrics().to_string(float_format="{:.4g}".format)
        )

    @cached_property
    def _scored(self) -> np.ndarray:
        missing = [np.isnan(forecasts.point) for forecasts in self.forecasts.values()]
        return np.where(reduce(np.logical_or, missing), np.nan, self.truth.actual)

    def _losses(self, name: str, columns: slice) -> dict[str, np.ndarray]:
        losses = metrics.losses(self.forecasts[name], self._scored, self.truth.scale)
        return {metric: loss[..., columns] for metric, loss in losses.items()}

    def _columns(self, component: str | None) -> slice:
        if component is None:
            return slice(None)
        names = list(self.truth.series[0].components)
        column = names.index(_one_of("component", component, names))
        return slice(column, column + 1)

    def _crossings(
        self, point: np.ndarray, columns: slice, above: float | None, below: float | None
    ) -> dict[str, float]:
        sides = [(sign, at) for sign, at in [(1, above), (-1, below)] if at is not None]
        if not sides:
            return {}
        if len(sides) > 1 or point[..., columns].shape[-1] > 1:
            raise ValueError("Give one of `above` and `below`, and the `component` it applies to.")
        sign, threshold = sides[0]
        point, actual, last_known = (
            sign * values[..., columns] for values in (point, self._scored, self.truth.last_known)
        )
        return metrics.crossings(point, actual, last_known, sign * threshold)


def compare(first: Backtest, *others: Backtest) -> Backtest:
    """Join backtests of the same series, keeping the origins that they share.

    Parameters
    ----------
    first, *others
        Backtests with the same horizon. The first gives the season length.

    Returns
    -------
    Backtest
        One whose tables and plots show every model.
    """
    results = [first, *others]
    shared = reduce(pd.Index.intersection, (result.truth.index for result in results))
    if shared.empty:
        raise ValueError("The backtests share no origin. Give them the same `start` and `stride`.")
    rows = first.truth.index.isin(shared)
    truth = replace(
        first.truth, owners=first.truth.owners[rows], positions=first.truth.positions[rows]
    )
    models: dict[str, Forecasts] = {}
    for result in results:
        rows = result.truth.index.isin(shared)
        actual = result.truth.actual[rows]
        # The tolerance lets one model have the series in single precision.
        if actual.shape != truth.actual.shape or not np.allclose(
            actual, truth.actual, rtol=1e-6, atol=0, equal_nan=True
        ):
            raise ValueError(
                f"{list(result.models)} and {list(first.models)} forecast different values. Give "
                "them the same series and horizon; for scaling, use `data_transformers`."
            )
        for name, forecasts in result.models.items():
            models[f"{name} ({len(models) + 1})" if name in models else name] = forecasts[rows]
    return replace(first, truth=truth, models=models)


def _one_of(argument: str, value: str, choices: list[str]) -> str:
    if value not in choices:
        raise ValueError(f"`{argument}` must be one of {choices}, got {value!r}.")
    return value
