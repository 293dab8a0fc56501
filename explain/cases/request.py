"""Which forecasts to explain, and against what."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any

import pandas as pd
from darts.typing import TimeSeriesLike

from darts_ext.evaluation import Backtest
from darts_ext.explain.cases.selection import Origins, Time
from darts_ext.explain.cases.sources import Given


@dataclass(frozen=True, eq=False)
class Request:
    """The arguments that the explainer's methods share. `ForecastExplainer.explain` has each."""

    foreground_series: TimeSeriesLike | None = None
    foreground_past_covariates: TimeSeriesLike | None = None
    foreground_future_covariates: TimeSeriesLike | None = None
    horizons: int | Sequence[int] | None = None
    target_components: str | Sequence[str] | None = None
    _: KW_ONLY
    origins: Origins = None
    baseline: Time = "usual"
    output: float | str = 0.5
    reduce: str | None = None

    @property
    def data(self) -> Given:
        """The series, past covariates and future covariates."""
        past, future = self.foreground_past_covariates, self.foreground_future_covariates
        return self.foreground_series, past, future


def split_options(arguments: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Part keyword arguments into those of a `Request` and the attribution method's own."""
    shared = {field.name for field in fields(Request)}
    request = {name: value for name, value in arguments.items() if name in shared}
    return request, {name: value for name, value in arguments.items() if name not in shared}


def of_backtest(backtest: Backtest, rows: pd.DataFrame | None = None) -> dict[str, Any]:
    """Return the arguments that ask for a backtest's forecasts, or for some `rows` of them.

    The rows have the columns ``series`` and ``origin``.
    """
    truth = backtest.truth
    rows = (truth.index.to_frame(index=False) if rows is None else rows).sort_values("origin")
    origins = [pd.Index(rows["origin"][rows["series"] == i]) for i in range(len(truth.series))]
    return {
        "foreground_series": truth.series,
        "foreground_past_covariates": backtest.past_covariates,
        "foreground_future_covariates": backtest.future_covariates,
        "horizons": range(1, truth.horizon + 1),
        "origins": origins,
    }
