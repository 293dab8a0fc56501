"""The picture of a drift check."""

import pandas as pd
from matplotlib.figure import Figure

from darts_ext.explain.drift.thresholds import ERROR, Threshold
from darts_ext.support.plotting import ACTUAL, MUTED, RAISES, label, new_figure, time_axis

_MOST_FAMILIES, _MOST_SIGNALS = 4, 3


def plot_drift(deviations: pd.DataFrame, threshold: Threshold) -> Figure:
    """Draw one series' score and its largest deviations on a shared time axis."""
    sizes = threshold.sizes(deviations).loc[:, deviations.notna().any()]
    times, score, peaks = deviations.index, sizes.max(axis=1), sizes.max()
    families = peaks.groupby("family").max().nlargest(_MOST_FAMILIES).index
    rows = 1 + len(families)
    figure, (top, *panels) = new_figure(rows, size=(10, 0.6 + 1.7 * rows), sharex=True)

    alarm = score > threshold.level
    top.plot(times, score, color=ACTUAL, linewidth=1, label="score")
    top.plot(times[alarm], score[alarm], ".", color=RAISES, label="alarm")
    stated = f"threshold ({threshold.rate:.1%} false alarms)"
    top.axhline(threshold.level, color=MUTED, linestyle="--", label=stated)
    top.set_ylim(0)
    for axes, family in zip(panels, families, strict=True):
        own = deviations[sizes.columns][family]
        usual = -threshold.level, threshold.level
        if family == ERROR:  # which may fall as far as it likes
            usual = min(own.min().min(), 0), threshold.error_level
        axes.axhspan(*usual, color=MUTED, alpha=0.15, linewidth=0)
        for column in peaks[family].to_numpy().argsort()[::-1][:_MOST_SIGNALS]:
            name = label(own.columns[column], lines=2)
            axes.plot(times, own.iloc[:, column], linewidth=1, label=name)
        axes.set_title(label(family, width=80, lines=1), loc="left", fontsize="medium")
    for axes in figure.axes:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
    figure.supylabel("standard deviations from the reference", fontsize="medium")
    time_axis(panels[-1], times)
    return figure
