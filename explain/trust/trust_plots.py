"""Drawings of faithfulness curves, leading segments and local rules."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from darts_ext.explain.attribution.drawings import draw_bars
from darts_ext.support import plotting
from darts_ext.support.plotting import label, new_figure

_EFFECTS = {"forecast": "change in the forecast", "error": "rise in the absolute error"}
_MARKERS = "os^Dv"


def plot_curves(curves: xr.Dataset) -> Figure:
    """Draw the mean perturbation curves, with a band of one standard error over the origins."""
    figure, panels = new_figure(1, curves.sizes["filling"], size=(9, 3.6), squeeze=False)
    removed = curves["removed"].pad(share=(1, 0), constant_values=0)
    shares = np.append(0, curves["share"])
    for axes, filling in zip(panels[0], curves["filling"].values, strict=True):
        for index, method in enumerate(curves["method"].values):
            each = pd.DataFrame(removed.sel({"filling": filling, "method": method}).values)
            mean, error = each.mean(), each.sem()
            style = {"marker": _MARKERS[index % len(_MARKERS)], "markersize": 4}
            style = {"color": plotting.MUTED, "linestyle": "--"} if method == "random" else style
            (line,) = axes.plot(shares, mean, label=method.replace("_", " "), **style)
            axes.fill_between(
                shares, mean - error, mean + error, color=line.get_color(), alpha=0.15, linewidth=0
            )
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.set_xlabel("inputs removed, highest-ranked first")
        axes.set_title(f"filled with the {filling}", fontsize="medium")
    panels[0, 0].set_ylabel(_EFFECTS[curves.attrs["against"]])
    figure.legend(handles=panels[0, 0].lines, loc="outside upper center", ncols=5, frameon=False)
    return figure


def plot_segments(table: pd.DataFrame) -> Figure:
    """Draw one forecast's rows of a `Consensus`. Tentative segments are hatched."""
    figure, axes = new_figure(size=(9, 1.5 + 0.45 * len(table)))
    if table.empty:
        axes.set_axis_off()
        axes.set_title("No segment moves this forecast from its baseline", fontsize="medium")
        return figure
    draw_bars(axes, table["share"], signed=True)
    names = [f"{label(row.variable, lines=1)}\n{row.segment}" for row in table.itertuples()]
    axes.set_yticks(range(len(table)), names)
    for bar, status in zip(axes.patches, table["status"], strict=True):
        if status != "key":
            bar.set(hatch="///", edgecolor=bar.get_facecolor(), facecolor="white")
    attended = table["attention_agrees"].map({True: ", much attended", False: ""})
    notes = axes.secondary_yaxis("right")
    notes.set_yticks(range(len(table)), table["status"] + attended.fillna("").astype(str))
    notes.spines["right"].set_visible(False)
    notes.tick_params(length=0)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set_xlabel("signed share of all effects")
    title = f"{table['component'].iloc[0]} from {table['origin'].iloc[0]}"
    axes.set_title(label(title, 60), fontsize="medium")
    return figure


def plot_fidelity(held_out: pd.DataFrame, texts: list[str]) -> Figure:
    """Draw what the rules say against what the model says, under the rules themselves."""
    figure, axes = new_figure(size=(8, 4 + 0.35 * len(texts)))
    axes.scatter(held_out["model"], held_out["rules"], s=10, alpha=0.6)
    middle = float(held_out["model"].mean())
    axes.axline((middle, middle), slope=1, color=plotting.MUTED, linewidth=0.8)
    axes.set(xlabel="the model's forecast, on held-out perturbations", ylabel="the rules' forecast")
    text = "\n".join(label(text, width=105) for text in texts)
    figure.suptitle(text, x=0.01, ha="left", fontsize="small", linespacing=1.5)
    return figure
