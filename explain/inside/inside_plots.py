"""Drawings of attention and of a network's other inner workings."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from darts_ext.explain.attribution.drawings import draw_bars, draw_heat
from darts_ext.explain.inside.looks import one_forecast
from darts_ext.support import plotting
from darts_ext.support.plotting import label, new_figure

_MOST_BARS = 12


def plot_attention(data: xr.Dataset) -> Figure:
    """Draw one forecast's attention per layer and, where it has that, per horizon."""
    per_horizon = data.sizes.get("horizon", 0) > 1
    size = (9, 5.6 if per_horizon else 3.2)
    figure, panels = new_figure(1 + per_horizon, size=size, sharex=True, squeeze=False)
    axes, steps = panels[0, 0], _frame(data["step_weight"])
    lags = np.arange(data["lag"].values[0], data["lag"].values[-1] + 1)
    for layer, weights in steps.reindex(columns=lags).iterrows():
        axes.plot(lags, weights, drawstyle="steps-mid", linewidth=1, label=f"layer {layer}")
    even = data["uniform"].to_series().reindex(lags) * steps.sum(axis=1).mean()
    axes.plot(lags, even, ":", drawstyle="steps-mid", color=plotting.ACTUAL, label="if uniform")
    axes.axvline(-0.5, color=plotting.ACTUAL, linewidth=0.8)
    axes.set(ylabel="attention per step", ylim=(0, None), xmargin=0)
    axes.legend(frameon=False, ncols=5, loc="lower left", bbox_to_anchor=(0, 1))
    panels[-1, 0].set_xlabel("steps from the origin")
    if per_horizon:
        _draw_horizons(panels[1, 0], data)
    spectral = float(data["weight"].where(data["start"] == data["stop"], 0).sum("token").mean())
    aside = f" ({spectral:.0%} goes to the frequency tokens)" if spectral else ""
    figure.suptitle(label(f"Attention for {_name(data)}{aside}", 100), fontsize="medium")
    return figure


def plot_internals(
    data: xr.Dataset, wanted: Sequence[str], case: int, component: str | None
) -> Figure:
    """Draw a panel for each wanted array of a `ModelInternals`."""
    names = [name for name in _PANELS if name in wanted and name in data]
    if not names:
        parts = [_PANELS[name][0] for name in _PANELS if name in data]
        raise ValueError(f"This model has no such part to draw. It has {parts}; `plot` draws them.")
    one = one_forecast(data, case, component)
    history = data.sel(
        component=one["component"].item(), case=data["series"].values == one["series"].item()
    )
    heights = [_PANELS[name][2] for name in names]
    figure, panels = new_figure(
        len(names), size=(9, 0.4 + sum(heights)), squeeze=False, height_ratios=heights
    )
    for name, axes in zip(names, panels[:, 0], strict=True):
        title, draw, _ = _PANELS[name]
        draw(axes, one, history)
        axes.set_title(title, fontsize="medium", loc="left")
    figure.suptitle(label(_name(one), 100), fontsize="medium")
    return figure


def _draw_horizons(axes: Axes, data: xr.Dataset) -> None:
    start, widths = data["start"].values, (data["stop"] - data["start"]).values
    lags = np.concatenate([first + np.arange(n) for first, n in zip(start, widths, strict=True)])
    cells = (data["horizon_weight"].values / widths).repeat(widths, axis=1)
    draw_heat(axes, pd.DataFrame(cells, columns=lags), False, "attention per step")
    ticks = np.unique(np.linspace(0, len(cells) - 1, 5).round().astype(int))
    axes.set_yticks(ticks, data["horizon"].values[ticks])
    axes.set_ylabel("horizon")


def _draw_gates(axes: Axes, one: xr.Dataset, history: xr.Dataset) -> None:
    names = [f"{size} steps wide" for size in history["kernel_size"].values]
    _draw_shares(axes, pd.DataFrame(history["gate"].values, history["origin"].to_index(), names))


def _draw_linear(axes: Axes, one: xr.Dataset, history: xr.Dataset) -> None:
    share = pd.Series(history["linear_share"].values, history["origin"].to_index())
    _draw_shares(axes, pd.DataFrame({"linear path": share, "network": 1 - share}))


def _draw_shares(axes: Axes, shares: pd.DataFrame) -> None:
    """Draw shares of a whole over the origins, or as bars where there is only one origin."""
    if len(shares) == 1:
        draw_bars(axes, shares.iloc[0], signed=False)
        axes.set_xlim(0, 1)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        return
    shares = shares.sort_index()
    axes.stackplot(shares.index, shares.to_numpy().T, labels=shares.columns)
    axes.set_ylim(0, 1)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    plotting.time_axis(axes, shares.index)
    axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5), reverse=True)


def _draw_frequencies(axes: Axes, one: xr.Dataset, history: xr.Dataset) -> None:
    amplitudes = pd.Series(one["amplitude"].values, one["period_name"].values)
    draw_bars(axes, amplitudes.nlargest(_MOST_BARS), signed=False)
    axes.set_xlabel("amplitude")


def _draw_selection(axes: Axes, one: xr.Dataset, history: xr.Dataset) -> None:
    parts = [_frame(one[name]) for name in ("past_selection", "future_selection")]
    grid = pd.concat(parts).T
    grid = grid.loc[grid.mean(axis=1).nlargest(_MOST_BARS).index]
    draw_heat(axes, grid, False, "weight")
    axes.set_yticks(range(len(grid)), [label(name, lines=1) for name in grid.index])


def _draw_static(axes: Axes, one: xr.Dataset, history: xr.Dataset) -> None:
    draw_bars(axes, _frame(one["static_selection"]).iloc[0].nlargest(5), signed=False)


def _frame(array: xr.DataArray) -> pd.DataFrame:
    rows, columns = (array[dim].to_index() for dim in array.dims)
    return pd.DataFrame(array.values, rows, columns)


def _name(data: xr.Dataset) -> str:
    return f"{data['component'].item()} from {pd.Index(data['origin'].values.ravel())[0]}"


# Each array's title, drawing and height in inches.
_PANELS = {
    "gate": ("Weight of each convolution", _draw_gates, 2.0),
    "amplitude": ("Strongest periods in the input", _draw_frequencies, 3.2),
    "past_selection": ("Variable selection", _draw_selection, 3.4),
    "static_selection": ("Static variable selection", _draw_static, 1.8),
    "linear_share": ("Share of the forecast's shape", _draw_linear, 1.8),
}
