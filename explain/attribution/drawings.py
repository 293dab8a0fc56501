"""Drawings of an `Attribution`'s dataset."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from darts_ext.explain.attribution.grouping import by_driver, drivers_of
from darts_ext.support import plotting
from darts_ext.support.plotting import label, new_figure


def plot_overview(data: xr.Dataset, top: int) -> Figure:
    """Draw a bar per driver, and beside it that driver's attribution at each lag."""
    data = data.isel(component=0)
    signed = data.sizes["case"] == 1
    cells = pd.DataFrame(data["attribution"].mean("horizon").values.T)  # (inputs, cases)
    [ids], drivers = drivers_of(data)
    names = pool_names(np.take(drivers, ids), cells, top)

    def across_cases(sums: pd.DataFrame) -> pd.Series:
        return (sums if signed else sums.abs()).mean(axis=1)

    totals = across_cases(cells.groupby(names, observed=True).sum())
    grid = across_cases(cells.groupby([names, data["lag"].values], observed=True).sum())
    figure, (bars, heat) = new_figure(
        1, 2, size=(10, 1.8 + 0.34 * len(totals)), sharey=True, width_ratios=(2, 3)
    )
    draw_bars(bars, totals, signed)
    bars.set_xlabel("effect" if signed else "mean size")
    draw_heat(heat, grid.unstack().reindex(totals.index), signed, "effect per step")
    figure.suptitle(label(_title(data), width=100, lines=3), fontsize="medium")
    return figure


def plot_horizons(data: xr.Dataset, variable: str | None) -> Figure:
    """Draw how much each lag matters to each horizon."""
    data = data.isel(component=0)
    timed = data["lag"].notnull()
    known = pd.unique(data["label"].values[timed.values]).tolist()
    if variable is not None and variable not in known:
        raise ValueError(f"Unknown variable {variable!r}. Choose one of {known}.")
    chosen = data["attribution"].isel(
        input=timed if variable is None else data["label"] == variable
    )
    cells = chosen.groupby("lag").sum()
    signed = data.sizes["case"] == 1
    grid = (cells if signed else abs(cells)).mean("case").to_series().unstack("lag")

    figure, axes = new_figure(size=(9, 4))
    draw_heat(axes, grid, signed, "effect" if signed else "mean absolute effect")
    ticks = np.unique(np.linspace(0, len(grid) - 1, 7).round().astype(int))
    axes.set_yticks(ticks, grid.index[ticks])
    axes.set_ylabel("horizon")
    name = f"{variable or 'All variables'}: effect on {data['component'].item()}"
    axes.set_title(label(name, width=80, lines=2), fontsize="medium")
    return figure


def plot_steps(data: xr.Dataset, top: int) -> Figure:
    """Draw the first series' forecast and baseline forecast, over its drivers at each step."""
    if data["horizon"].dtype.kind != "i":
        raise ValueError("This result has no steps to draw. Explain again without `reduce`.")
    data = data.isel(component=[0], case=data["series"].values == data["series"].values[0])
    data = data.sortby("origin")
    steps = data["horizon"].values - 1 + data.attrs["shift"]
    times = pd.Index(data["time"].sel(step=steps).values.ravel())
    effects = by_driver(data, data["attribution"].values)
    table = pd.DataFrame(effects.values.reshape(len(times), -1), times, effects["driver"].values)
    curves = pd.DataFrame({n: data[n].values.ravel() for n in ("forecast", "baseline_forecast")})
    # Where forecasts overlap, the latest one is drawn.
    table = pd.concat([table, curves.set_axis(times)], axis=1)
    table = table[~table.index.duplicated(keep="last")].sort_index()

    figure, (curve, stack) = new_figure(2, size=(9, 5), sharex=True)
    dots = "o" if len(table) == 1 else ""
    curve.plot(table.iloc[:, -2], dots, color=plotting.FORECAST, linewidth=2.2, label="forecast")
    is_usual = data["comparison"].values[0] == "usual"
    baseline = "usual forecast" if is_usual else label(data["baseline"].values[0], 60, 1)
    curve.plot(table.iloc[:, -1], dots + "--", color="#777777", linewidth=1.1, label=baseline)
    curve.set_ylabel(label(data["component"].item(), 28, 2))
    curve.legend(frameon=False, ncols=2, loc="lower left", bbox_to_anchor=(0, 1))
    draw_stack(stack, table.iloc[:, :-2], top)
    stack.set_ylabel("effect")
    figure.legend(handles=stack.containers, loc="outside lower center", ncols=3, frameon=False)
    return figure


def draw_stack(axes: Axes, effects: pd.DataFrame, top: int) -> None:
    """Stack each time's effects, those that raise above zero and those that lower below it."""
    effects, times = effects.loc[:, effects.abs().sum() > 0].fillna(0), effects.index
    names = pool_names(effects.columns.to_numpy(), effects.T, min(top, len(plotting.PALETTE) - 1))
    pooled = effects.T.groupby(names, observed=True).sum()
    width = 0.85 * np.diff(times).min() if len(times) > 1 else 0.8
    above, below = np.zeros((2, len(times)))
    colours = [*plotting.PALETTE[1:-1], plotting.PALETTE[0], plotting.PALETTE[-1]]
    for (name, own), colour in zip(pooled.iterrows(), colours, strict=False):
        bottom = np.where(own > 0, above, below)
        axes.bar(times, own, width, bottom, color=colour, linewidth=0, label=label(name, 24, 1))
        above, below = above + own.clip(lower=0), below + own.clip(upper=0)
    axes.axhline(0, color=plotting.ACTUAL, linewidth=0.8)
    axes.use_sticky_edges = False
    plotting.time_axis(axes, times)


def pool_names(labels: np.ndarray, cells: pd.DataFrame, top: int) -> pd.CategoricalIndex:
    """Keep the names of the `top` variables, largest first, and give the rest one name."""
    if top < 1:
        raise ValueError(f"`top` must be at least 1, not {top}.")
    order = cells.groupby(labels).sum().abs().mean(axis=1).sort_values(ascending=False).index
    if len(order) <= top + 1:
        return pd.CategoricalIndex(labels, order)
    rest = f"{len(order) - top} other variables"
    return pd.CategoricalIndex(
        np.where(np.isin(labels, order[:top]), labels, rest), [*order[:top], rest]
    )


def draw_bars(axes: Axes, values: pd.Series, signed: bool, errors: pd.Series | None = None) -> None:
    """Draw one named bar per row, from the top down."""
    colours = (
        np.where(values > 0, plotting.RAISES, plotting.LOWERS) if signed else plotting.FORECAST
    )
    axes.barh(range(len(values)), values, xerr=errors, color=colours)
    axes.set_yticks(range(len(values)), [label(name, lines=2) for name in values.index])
    axes.set_ylim(len(values) - 0.5, -0.5)
    axes.axvline(0, color=plotting.MUTED, linewidth=0.8)
    axes.xaxis.set_major_locator(MaxNLocator(5))


def draw_heat(axes: Axes, grid: pd.DataFrame, signed: bool, meaning: str) -> None:
    """Draw rows against their lag columns. Lags that a row does not have are grey."""
    first, last = int(grid.columns.min()), int(grid.columns.max())
    cells = grid.reindex(columns=range(first, last + 1)).to_numpy()
    colours = {"norm": plotting.centred(cells)} if signed else {"vmin": 0}
    image = axes.imshow(
        cells,
        aspect="auto",
        interpolation="nearest",
        extent=(first - 0.5, last + 0.5, len(grid) - 0.5, -0.5),
        cmap=plotting.DIVERGING if signed else plotting.SEQUENTIAL,
        **colours,
    )
    axes.set_facecolor("0.85")
    if first < 0 <= last:
        axes.axvline(-0.5, color=plotting.ACTUAL, linewidth=0.8)
    axes.set_xlabel("steps from the origin")
    axes.figure.colorbar(image, ax=axes, label=meaning)


def _title(data: xr.Dataset) -> str:
    output, count = data.attrs["output"], data.sizes["case"]
    what = data["component"].item() + ("" if output == 0.5 else f" ({output})")
    baseline = data["baseline"].values[0]
    if count > 1:
        return f"{what}: {count:,} forecasts against {baseline}"
    reduce = data["horizon"].item() if data["horizon"].dtype.kind != "i" else "mean"
    forecast, usual = (float(data[name].mean()) for name in ("forecast", "baseline_forecast"))
    return (
        f"{what} from {data['origin'].to_index()[0]}: {reduce} forecast {forecast:,.5g}, "
        f"{forecast - usual:+,.4g} against {baseline}"
    )
