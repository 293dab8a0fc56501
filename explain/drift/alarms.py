"""What the drift monitor saw."""

import math
from dataclasses import dataclass

import pandas as pd
from matplotlib.figure import Figure

from darts_ext.explain.drift.drift_plots import plot_drift
from darts_ext.explain.drift.thresholds import Threshold

_ERROR_UNWATCHED = (
    " The forecast error is not watched: it needs a long reference from after training."
)


@dataclass(frozen=True, eq=False, repr=False)
class Drift:
    """Checks for drift. Each table has a row per series and origin.

    Attributes
    ----------
    signals
        The watched values, with a column per family and signal. The forecast error is NaN where
        the truth is not in the data.
    deviations
        The same, in standard deviations from the reference.
    thresholds
        Each series' alarm ``level``, its ``error_level`` and the false-alarm ``rate``.
    """

    signals: pd.DataFrame
    deviations: pd.DataFrame
    thresholds: list[Threshold]

    def scores(self) -> pd.DataFrame:
        """List every check.

        Returns
        -------
        pandas.DataFrame
            By series and origin: the ``score``, whether that is an ``alarm``, and the ``family``
            and ``signal`` behind it. The score is the largest deviation, with the forecast
            error's rescaled to the same alarm level.
        """
        by_series = (own for _, own in self.deviations.groupby("series"))
        sizes = pd.concat(map(Threshold.sizes, self.thresholds, by_series, strict=True))
        levels = [self.thresholds[i].level for i in sizes.index.get_level_values("series")]
        table = sizes.columns[sizes.to_numpy().argmax(axis=1)].to_frame().set_index(sizes.index)
        score = sizes.max(axis=1)
        return table.assign(score=score, alarm=score > levels)

    def alarms(self) -> pd.DataFrame:
        """List the alarms.

        Returns
        -------
        pandas.DataFrame
            A row for each unbroken run of them: ``series``, ``start`` and ``end``, and the
            ``family``, ``signal`` and ``score`` at its peak.
        """
        table = self.scores().reset_index()
        run = (~table["alarm"] | (table["series"].diff() != 0)).cumsum()
        runs = table[table["alarm"]].groupby(run[table["alarm"]])
        peaks = table.loc[runs["score"].idxmax(), ["series", "family", "signal", "score"]]
        peaks.insert(1, "start", runs["origin"].first().to_numpy())
        peaks.insert(2, "end", runs["origin"].last().to_numpy())
        return peaks.reset_index(drop=True)

    def plot(self, series: int = 0) -> Figure:
        """Draw the score over time, and below it the signals of each family that moved most.

        Parameters
        ----------
        series
            The position of the series.

        Returns
        -------
        matplotlib.figure.Figure
        """
        if series not in range(len(self.thresholds)):
            raise ValueError(
                f"`series` must be from 0 to {len(self.thresholds) - 1}, got {series}."
            )
        return plot_drift(pd.DataFrame(self.deviations.loc[series]), self.thresholds[series])

    def __repr__(self) -> str:
        alarm, rate = self.scores()["alarm"], max(one.rate for one in self.thresholds)
        return (
            f"Drift: {alarm.sum()} of {len(alarm)} checks in alarm ({alarm.mean():.1%}); "
            f"up to {rate:.1%} are expected when nothing has changed."
        ) + _ERROR_UNWATCHED * any(math.isinf(one.error_level) for one in self.thresholds)
