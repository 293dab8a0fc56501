"""Pictures of a backtest."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from darts_ext.adapters.backtesting import Forecasts
from darts_ext.evaluation.truth import Truth
from darts_ext.support.plotting import ACTUAL, MUTED, PALETTE, label, new_figure, time_axis

_MAX_BARS = 12


def plot_forecasts(truth: Truth, forecasts: dict[str, Forecasts], row: int, column: int) -> Figure:
    """Draw one row of a backtest with its history; the last forecast is the naive one."""
    owner, origin = truth.owners[row], truth.positions[row]
    times, values = truth.series[owner].time_index, truth.series[owner].values(copy=False)
    ahead = slice(origin + truth.shift, origin + truth.shift + truth.horizon)
    shown = slice(max(0, origin - 2 * max(truth.horizon, truth.season_length)), ahead.stop)
    marker = "o" if truth.horizon == 1 else None

    figure, axes = new_figure()
    axes.plot(times[shown], values[shown, column], color=ACTUAL, linewidth=1.2, label="actual")
    axes.axvline(times[origin], color=MUTED, linewidth=0.8)
    for (name, forecast), style in zip(forecasts.items(), _styles(len(forecasts)), strict=True):
        point = forecast.point[row, :, column]
        axes.plot(times[ahead], point, marker=marker, label=label(name), **style)
        if forecast.bounds is not None:
            lower, upper = forecast.bounds[:, row, :, column]
            band = f"{forecast.interval:.0%} interval"
            axes.fill_between(times[ahead], lower, upper, alpha=0.15, lw=0, label=band, **style)
    of_series = f" of series {owner}" if len(truth.series) > 1 else ""
    axes.set_title(f"Forecast{of_series} from {times[origin]}", loc="left")
    axes.set_ylabel(label(truth.series[owner].components[column]))
    time_axis(axes, times)
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def plot_errors(errors: pd.DataFrame, metric: str, aims: list[float]) -> Figure:
    """Draw a metric by group, with a line at each aim; the last column is the naive forecast."""
    by, index = errors.index.name, errors.index
    ordered = by in ("horizon", "origin", "hour") or isinstance(index, pd.PeriodIndex)
    figure, axes = new_figure()
    if isinstance(index, pd.PeriodIndex):
        errors = errors.set_axis(index.to_timestamp())
    elif not ordered and len(errors) > _MAX_BARS and not isinstance(index, pd.IntervalIndex):
        errors = errors.sort_values(errors.columns[0]).set_axis(range(1, len(errors) + 1))
        by, ordered = f"{by}, from lowest to highest", True
    styles = dict(zip(errors, _styles(errors.shape[1]), strict=True))
    errors = errors.dropna(axis=1, how="all")  # a point forecast has no coverage
    width = 0.8 / max(errors.shape[1], 1)
    for slot, name in enumerate(errors):
        style = {"label": label(name), **styles[name]}
        if ordered:
            axes.plot(errors.index, errors[name], marker="." if len(errors) < 30 else None, **style)
        else:
            left = np.arange(len(errors)) - 0.4 + slot * width
            axes.bar(left, errors[name], width, align="edge", **style)
    for aim in aims:
        axes.axhline(aim, color=ACTUAL, linewidth=0.8, linestyle=":", label=f"stated {aim:.0%}")
    if ordered:
        time_axis(axes, errors.index)
    else:
        names = [label(_text(name), width=max(80 // len(errors), 6)) for name in errors.index]
        axes.set_xticks(range(len(errors)), names)
    axes.set(xlabel=label(by, width=80), ylabel=metric, ylim=(0, None))
    if aims or len(errors.columns):
        figure.legend(loc="outside right upper", frameon=False)
    return figure


def _text(group: object) -> str:
    if isinstance(group, pd.Interval):
        return f"{group.left:.4g} to {group.right:.4g}"
    return f"{group:g}" if isinstance(group, float) else str(group)


def _styles(count: int) -> list[dict[str, Any]]:
    models = [{"color": colour} for _, colour in zip(range(count - 1), cycle(PALETTE))]
    return [*models, {"color": MUTED, "linestyle": "--"}]
