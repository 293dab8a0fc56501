"""The groups that a metric is broken down by: steps, series, periods and covariates' ranges."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from darts import TimeSeries
from darts.typing import TimeSeriesLike
from darts.utils.ts_utils import series2seq

from darts_ext.evaluation.truth import Truth

Bins = int | Sequence[float]

_WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
PERIODS: dict[str, Callable[[Any], Any]] = {
    "hour": lambda times: times.hour,
    "weekday": lambda times: pd.Categorical.from_codes(times.weekday, pd.Index(_WEEKDAYS)),
    "day": lambda times: times.to_period("D"),
    "week": lambda times: times.to_period("W"),
    "month": lambda times: times.to_period("M"),
    "quarter": lambda times: times.to_period("Q"),
    "year": lambda times: times.to_period("Y"),
}


def group(
    truth: Truth,
    by: str | TimeSeriesLike,
    bins: Bins,
    covariates: Sequence[Sequence[TimeSeries] | None],
) -> tuple[np.ndarray, pd.Index]:
    """Sort every forecast value into a group. `Backtest.errors` describes the arguments.

    Returns
    -------
    tuple
        Each value's position among the groups, shaped like ``truth.actual``; and the groups. A
        value whose covariate is missing or outside the bins has -1.
    """
    if not isinstance(by, str):
        many = series2seq(by)
        if len(many) not in (1, len(truth.series)) or any(one.width > 1 for one in many):
            raise ValueError(
                "`by` takes a TimeSeries with one column, or one such for each series."
            )
        by, covariates = many[0].components[0], [[*many] * (len(truth.series) // len(many))]
        return _coded(truth, by, *_of_covariate(truth, by, bins, covariates))
    first = truth.series[0]
    own = {
        "horizon": (np.arange(1, truth.horizon + 1), (1, -1, 1)),
        "origin": (truth.index.get_level_values("origin"), (-1, 1, 1)),
        "series": (truth.owners, (-1, 1, 1)),
        "component": (pd.Categorical(first.components, first.components), (1, 1, -1)),
    }
    columns = [name for many in covariates if many for name in many[0].components]
    static = list(first.static_covariates) if first.has_static_covariates else []
    periods = list(PERIODS) if first.has_datetime_index else []
    if by in own:
        return _coded(truth, by, *own[by])
    if by in columns:
        return _coded(truth, by, *_of_covariate(truth, by, bins, covariates))
    if by in static:
        values = np.stack([one.static_covariates[by].to_numpy() for one in truth.series])
        labels = _binned(values[truth.owners].ravel(), bins)
        return _coded(truth, by, labels, (len(truth.owners), 1, -1))
    if by in periods:
        times = truth.times()
        return _coded(truth, by, PERIODS[by](times[0].append(times[1:])), (-1, truth.horizon, 1))
    raise ValueError(
        f"`by` must be one of {[*own, *periods, *columns, *static]}, got {by!r}. For a covariate "
        "that was not passed to `backtest`, give its TimeSeries."
    )


def _of_covariate(
    truth: Truth, name: str, bins: Bins, covariates: Sequence[Sequence[TimeSeries] | None]
) -> tuple[Any, tuple[int, ...]]:
    many = next(many for many in covariates if many and name in many[0].components)
    column = many[0].components.get_loc(name)
    values = [
        pd.Series(many[owner].values(copy=False)[:, column], many[owner].time_index).reindex(times)
        for owner, times in zip(np.unique(truth.owners), truth.times(), strict=True)
    ]
    if np.isnan(joined := np.concatenate(values)).all():
        raise ValueError(
            f"{name!r} has no value at any time that was forecast. Pass its whole span."
        )
    return _binned(joined, bins), (-1, truth.horizon, 1)


def _binned(values: np.ndarray, bins: Bins) -> Any:
    if values.dtype.kind not in "iuf":
        return values
    if not isinstance(bins, int):
        return pd.cut(values, list(bins), include_lowest=True)
    if bins < 1:
        raise ValueError(f"`bins` must be at least 1, or a list of edges; got {bins}.")
    distinct = pd.Series(values).dropna().unique()
    if len(distinct) <= bins:
        return values
    ranges = pd.qcut(values, bins, duplicates="drop")
    # Rain is zero most of the time, which would leave a single range.
    return ranges if len(ranges.categories) > 1 or bins == 1 else pd.cut(values, bins)


def _coded(
    truth: Truth, name: str, labels: Any, shape: tuple[int, ...]
) -> tuple[np.ndarray, pd.Index]:
    codes, groups = pd.Index(labels).factorize(sort=True)
    return np.broadcast_to(codes.reshape(shape), truth.actual.shape), pd.Index([*groups], name=name)
