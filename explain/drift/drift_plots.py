"""The picture of a drift check."""

import pandas as pd
from matplotlib.figure import Figure

from darts_ext.explain.drift.thresholds import Threshold
from darts_ext.support.plotting import ACTUAL, MUTED, RAISES, label, new_figure, time_axis

_MOST_FAMILIES, _MOST_SIGNALS = 4, 3


def plot_drift(deviations: pd.DataFrame, threshold: Threshold) -> Figure:
    """Draw one series' score and its largest deviations on a shared time axis."""
    times, score = deviations.index, deviations.abs().max(axis=1)
    peaks = deviations.abs().max()
    families = peaks.groupby("family").max().nlargest(_MOST_FAMILIES).index
    rows = 1 + len(families)
    figure, (top, *panels) = new_figure(rows, size=(10, 0.6 + 1.7 * rows), sharex=True)

    alarm = score > threshold.level
    top.plot(times, score, color=ACTUAL, linewidth=1, label="largest deviation")
    top.plot(times[alarm], score[alarm], ".", color=RAISES, label="alarm")
    stated = f"threshold ({threshold.rate:.1%} false alarms)"
    top.axhline(threshold.level, color=MUTED, linestyle="--", label=stated)
    top.set_ylim(0)
    for axes, family in zip(panels, families, strict=True):
        axes.axhspan(-threshold.level, threshold.level, color=MUTED, alpha=0.15, linewidth=0)
        own = deviations[family]
        for column in peaks[family].to_numpy().argsort()[::-1][:_MOST_SIGNALS]:
            name = label(own.columns[column], lines=2)
            axes.plot(times, own.iloc[:, column], linewidth=1, label=name)
        axes.set_title(label(family, width=80, lines=1), loc="left", fontsize="medium")
    for axes in figure.axes:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
    figure.supylabel("standard deviations from the reference", fontsize="medium")
    time_axis(panels[-1], times)
    return figure
