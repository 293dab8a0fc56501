"""Drawings of one forecast: itself, its waterfall, and its inputs over their effects."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from darts_ext.adapters.fitted.flat_inputs import TARGET
from darts_ext.explain.attribution.drawings import draw_stack
from darts_ext.explain.report.drivers import Driver
from darts_ext.explain.words.amounts import Amounts
from darts_ext.explain.words.naming import plain_name
from darts_ext.support.plotting import (
    ACTUAL,
    DIVERGING,
    FORECAST,
    LOWERS,
    MUTED,
    RAISES,
    label,
    new_figure,
    time_axis,
)

_BASELINE = {"color": "#777777", "linestyle": "--", "linewidth": 1.1, "zorder": 1.5}
_LEGEND = {"frameon": False, "fontsize": 9, "columnspacing": 1, "handlelength": 1.4}
_GRID = "#e8e8e8"
_ROUND = [1, 2, 5, 10]


def plot_forecast(
    data: xr.Dataset,
    curve: pd.DataFrame,
    marked: pd.Series,
    effects: pd.DataFrame | None,
    interval: float | None,
    baseline: str,
    unit: str,
) -> Figure:
    """Draw one forecast's `curve` after its history, over its `effects` at each step.

    The `marked` steps get a dot, unless they are all of them.
    """
    component, stacked = data["component"].item(), effects is not None and effects.any(axis=None)
    history = _trace(data, _target(data))["value"].iloc[-max(len(curve), 12) :]
    dots = {"marker": "o", "markersize": 4, "linestyle": "none"} if len(curve) == 1 else {}

    size, ratios = (9, 3.0 + 1.7 * stacked), [5, 3][: 1 + stacked]
    figure, panels = new_figure(
        len(ratios), size=size, sharex=True, squeeze=False, height_ratios=ratios
    )
    axes = panels[0, 0]
    axes.plot(history, color=ACTUAL, linewidth=1.1, label="actual")
    follows = not dots and not data.attrs["shift"]
    actual = pd.concat([history.iloc[-1:], curve["actual"]]) if follows else curve["actual"]
    axes.plot(actual, color=ACTUAL, linewidth=1.1, zorder=3, **dots)
    axes.plot(curve["forecast"], color=FORECAST, linewidth=2.2, label="forecast", **dots)
    if len(marked) < len(curve):
        dot = 8 if len(marked) < 4 else 5
        axes.plot(marked, "o", color=FORECAST, markersize=dot, markeredgecolor="white", zorder=4)
    if interval:
        band = axes.vlines if dots else axes.fill_between
        style = {"color": FORECAST, "alpha": 0.2, "linewidth": 6 if dots else 0}
        band(curve.index, curve["lower"], curve["upper"], label=f"{interval:.0%} interval", **style)
    if baseline != "actual":
        axes.plot(curve["baseline"], label=baseline, **_BASELINE | dots)
    axes.set_ylabel(label(_with_unit(component, unit), 28, 2))
    figure.legend(loc="outside upper right", ncols=4, **_LEGEND)
    if effects is not None and stacked:
        draw_stack(panels[1, 0], effects, 4)
        panels[1, 0].set_ylabel("effect")
        panels[1, 0].legend(
            loc="center left", fontsize=9, handlelength=0.9, edgecolor="none", framealpha=1
        )
    for panel, ticks in zip(panels[:, 0], (6, 4), strict=False):
        panel.axvline(data["origin"].to_index()[0], color=MUTED, linewidth=0.8, zorder=0)
        _value_axis(panel, ticks)
    time_axis(panels[-1, 0], curve.index)
    return figure


def plot_waterfall(
    drivers: Sequence[Driver], ends: tuple[float, float], baseline: str, amounts: Amounts, top: int
) -> Figure:
    """Draw a floating bar per driver, from the baseline forecast to the forecast."""
    moving = [driver for driver in drivers if driver.effect]
    rest = moving[top:] if len(moving) > top + 1 else []
    rows = [(driver.name, driver.effect) for driver in moving[: len(moving) - len(rest)]]
    rows += [(f"{len(rest)} others", sum(driver.effect for driver in rest))] * bool(rest)
    unexplained = ends[1] - ends[0] - sum(effect for _, effect in rows)
    rows += [("unexplained", unexplained)] * bool(amounts.rounded(unexplained))
    effects = np.array([effect for _, effect in rows])
    levels, places = ends[0] + np.append(0, effects.cumsum()), np.arange(len(rows) + 2)

    figure, axes = new_figure(size=(9, 0.7 + 0.36 * len(places)))
    axes.use_sticky_edges = False
    colours = np.where(effects > 0, RAISES, LOWERS).tolist()
    axes.barh(places[1:-1], effects, 0.62, levels[:-1], color=colours)
    axes.vlines(levels, places[:-1], places[1:], color=MUTED, linewidth=0.8, zorder=0)
    axes.plot(ends, places[[0, -1]], "o", color=ACTUAL, markersize=7)
    names = [baseline, *(label(name, 22, 2) for name, _ in rows), "forecast"]
    axes.set_yticks(places, names)
    values = axes.secondary_yaxis("right")
    changes = [amounts.number(effect, signed=True) for effect in effects]
    values.set_yticks(places, [amounts.number(ends[0]), *changes, amounts.number(ends[1])])
    for side in (axes, values):
        side.tick_params(axis="y", length=0)
        side.spines[["left", "right"]].set_visible(False)
        for end in (0, -1):
            side.get_yticklabels()[end].set_fontweight("bold")
    axes.set(ylim=(len(places) - 0.5, -0.5), xlabel=label(amounts.unit))
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=_ROUND))
    axes.xaxis.set_major_formatter(_tick)
    return figure


def plot_inputs(data: xr.Dataset, units: Mapping[str, str], top: int) -> Figure:
    """Draw the target and the `top` other inputs, each over a strip of its effect per step."""
    component, target = data["component"].item(), _target(data)
    shown = [target, *[name for name in _strongest(data) if name != target][:top]]
    traces = {name: _trace(data, name) for name in shown}
    sizes = np.abs(np.concatenate([trace["attribution"].dropna() for trace in traces.values()]))
    # One huge step, often the last, would otherwise leave every other one white.
    norm = CenteredNorm(halfrange=np.quantile(sizes, 0.98) or sizes.max() or 1)

    size = (9, 1 + 1.45 * len(shown))
    figure, panels = new_figure(
        2 * len(shown), size=size, sharex=True, height_ratios=[4, 1] * len(shown)
    )
    figure.set_layout_engine("constrained", h_pad=0.02, hspace=0)
    for (name, trace), (line, strip) in zip(traces.items(), panels.reshape(-1, 2), strict=True):
        line.plot(trace["value"], color=ACTUAL, linewidth=1.1, zorder=3, label="this window")
        line.plot(trace["baseline_value"], label="baseline", **_BASELINE)
        title = label(_with_unit(name, units.get(name, "")), 50, 2)
        gap = "" if name == target else "\n"  # so that a strip is not read as the next input's
        line.set_title(gap + title, loc="left", fontsize="medium", fontweight="bold", pad=4)
        line.tick_params(bottom=False)
        _value_axis(line, 3)
        cells = [trace["attribution"]] * 2  # a mesh takes its height from the gap between two rows
        mesh = strip.pcolormesh(
            trace.index, [0, 1], cells, cmap=DIVERGING, norm=norm, rasterized=True
        )
        strip.set_yticks([])
        strip.tick_params(bottom=strip is panels[-1])
        for axes in (line, strip):
            axes.spines[["left", "bottom"]].set_visible(False)
            axes.axvline(data["origin"].to_index()[0], color=MUTED, linewidth=0.8)
    time_axis(panels[-1], traces[target].index)
    bar = figure.colorbar(
        mesh, ax=panels, location="bottom", aspect=40, shrink=0.7, extend="both", pad=0.02
    )
    bar.set_label(label(_with_unit("effect of each step", units.get(component, ""))))
    bar.locator = MaxNLocator(4, symmetric=True)
    figure.legend(handles=line.lines[:2], loc="outside upper right", ncols=2, **_LEGEND)
    return figure


def _strongest(data: xr.Dataset) -> list[str]:
    """The user's own time-varying inputs that have an effect, before or after the origin."""
    timed = data.isel(input=data["lag"].notnull())
    keys = [timed["label"].values, timed["lag"].values < 0]
    halves = pd.Series(timed["attribution"].values.ravel()).groupby(keys).sum()
    sizes = halves.abs().groupby(level=0).sum().sort_values(ascending=False)
    return [name for name in sizes.index[sizes > 0] if plain_name(name) == name]


def _target(data: xr.Dataset) -> str:
    """The label of the component's own history."""
    own = (data["kind"] == TARGET) & (data["variable"] == data["component"].item())
    return data["label"].values[own][0]


def _trace(data: xr.Dataset, name: str) -> pd.DataFrame:
    """One variable's value, baseline value and attribution at each time; NaN where it has none."""
    own = data.isel(input=data["label"].values == name)
    lags = own["lag"].values.astype(int)
    columns = {
        name: own[name].values.ravel() for name in ("value", "baseline_value", "attribution")
    }
    table = pd.DataFrame(columns, lags).reindex(range(lags[0], lags[-1] + 1))
    return table.set_axis(pd.Index(data["time"].sel(step=table.index).values[0]))


def _value_axis(axes: Axes, ticks: int) -> None:
    axes.yaxis.set_major_locator(MaxNLocator(ticks, steps=_ROUND))
    axes.yaxis.set_major_formatter(_tick)
    axes.grid(axis="y", color=_GRID)
    axes.set_axisbelow(True)


def _with_unit(name: str, unit: str) -> str:
    return f"{name} ({unit})" if unit else name


def _tick(value: float, _: object) -> str:
    return f"{value:,.12g}".replace("-", "\N{MINUS SIGN}")
