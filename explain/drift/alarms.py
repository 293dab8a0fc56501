"""What the drift monitor saw."""

from dataclasses import dataclass

import pandas as pd
from matplotlib.figure import Figure

from darts_ext.explain.drift.drift_plots import plot_drift
from darts_ext.explain.drift.thresholds import Threshold


@dataclass(frozen=True, eq=False, repr=False)
class Drift:
    """Checks for drift. Each table has a row per series and origin.

    Attributes
    ----------
    signals
        The watched values, with a column per family and signal.
    deviations
        The same, in standard deviations from the reference.
    thresholds
        Each series' alarm ``level`` and false-alarm ``rate``.
    """

    signals: pd.DataFrame
    deviations: pd.DataFrame
    thresholds: list[Threshold]

    def scores(self) -> pd.DataFrame:
        """Return each check's ``score``, ``alarm``, and the ``family`` and ``signal`` behind it."""
        sizes = self.deviations.abs()
        levels = [self.thresholds[i].level for i in sizes.index.get_level_values("series")]
        table = sizes.columns[sizes.to_numpy().argmax(axis=1)].to_frame().set_index(sizes.index)
        score = sizes.max(axis=1)
        return table.assign(score=score, alarm=score > levels)

    def alarms(self) -> pd.DataFrame:
        """Return a row for each unbroken run of alarms, with the signal behind its peak.

        The columns are ``series``, ``start``, ``end``, ``family``, ``signal`` and ``score``.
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
        )
