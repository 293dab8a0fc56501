"""Drawings of an `Attribution`'s dataset."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from darts_ext.support import plotting
from darts_ext.support.plotting import label, new_figure


def plot_overview(data: xr.Dataset, top: int) -> Figure:
    """Draw a bar per variable, and beside it that variable's attribution at each lag."""
    data = data.isel(component=0)
    signed = data.sizes["case"] == 1
    cells = pd.DataFrame(data["attribution"].mean("horizon").values.T)  # (inputs, cases)
    names = pool_names(data["label"].values, cells, top)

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
    forecast, usual = (float(data[name].mean()) for name in ("forecast", "baseline_forecast"))
    return (
        f"{what} from {data['origin'].to_index()[0]}: mean forecast {forecast:,.5g}, "
        f"{forecast - usual:+,.4g} against {baseline}"
    )
