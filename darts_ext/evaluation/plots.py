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


def plot_errors(errors: pd.DataFrame, metric: str) -> Figure:
    """Draw a metric by group; the last column is the naive forecast."""
    by = errors.index.name
    ordered = by in ("horizon", "origin")
    figure, axes = new_figure()
    if not ordered and len(errors) > _MAX_BARS:
        errors = errors.sort_values(errors.columns[0]).set_axis(range(1, len(errors) + 1))
        by, ordered = f"{by}, from best to worst", True
    width = 0.8 / errors.shape[1]
    for slot, (name, style) in enumerate(zip(errors, _styles(errors.shape[1]), strict=True)):
        if ordered:
            marker = "." if len(errors) < 30 else None
            axes.plot(errors.index, errors[name], marker=marker, label=label(name), **style)
        else:
            left = np.arange(len(errors)) - 0.4 + slot * width
            axes.bar(left, errors[name], width, align="edge", label=label(name), **style)
    if ordered:
        time_axis(axes, errors.index)
    else:
        names = [label(name, width=80 // len(errors)) for name in errors.index]
        axes.set_xticks(range(len(errors)), names)
    axes.set(xlabel=by, ylabel=metric, ylim=(0, None))
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def _styles(count: int) -> list[dict[str, Any]]:
    models = [{"color": colour} for _, colour in zip(range(count - 1), cycle(PALETTE))]
    return [*models, {"color": MUTED, "linestyle": "--"}]
