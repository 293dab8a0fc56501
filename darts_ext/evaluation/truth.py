"""What happened after each origin, and what was known before it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from darts import TimeSeries
from darts.utils.utils import generate_index

from darts_ext.adapters.data.season import naive_error


@dataclass(frozen=True, eq=False)
class Truth:
    """The actual values for a set of forecasts. Each forecast is a row of every array.

    Attributes
    ----------
    series
        The whole series, with the history before the first origin.
    owners, positions
        For each row, its series and the position there of its origin, the first step after the
        input window. Rows are ordered by series, then by origin.
    horizon, shift
        A forecast covers `horizon` steps, from `shift` steps after its origin.
    season_length
        The period of the seasonal naive forecast.
    """

    series: Sequence[TimeSeries]
    owners: np.ndarray
    positions: np.ndarray
    horizon: int
    season_length: int
    shift: int = 0

    @cached_property
    def index(self) -> pd.MultiIndex:
        """The series and the origin of each row."""
        origins = [one.time_index[positions] for one, positions in self._by_series()]
        return pd.MultiIndex.from_arrays(
            [self.owners, origins[0].append(origins[1:])], names=["series", "origin"]
        )

    @cached_property
    def actual(self) -> np.ndarray:
        """The values to forecast, as (row, horizon, component), with NaN in gaps."""
        return self.delayed(0)

    def times(self) -> list[pd.Index]:
        """List the times that are forecast.

        Returns
        -------
        list of pandas.Index
            For each series that has rows, their steps' times, one row after another.
        """
        times = []
        for one, positions in self._by_series():
            steps = (positions[:, None] + self._steps).ravel()
            # With `overlap_end`, forecasts run past the series.
            index = generate_index(one.start_time(), length=int(steps.max()) + 1, freq=one.freq)
            times.append(index[steps])
        return times

    def delayed(self, steps: int, rows: slice = slice(None)) -> np.ndarray:
        """Read the truth of some steps earlier.

        Parameters
        ----------
        steps
            The delay.
        rows
            The forecasts to read it for; by default all.

        Returns
        -------
        numpy.ndarray
            Shaped like `actual`.
        """
        return self._gather(self._values, self._steps - steps, rows)

    @cached_property
    def last_known(self) -> np.ndarray:
        """The latest value before each origin, as (row, 1, component)."""
        return self._gather(self._filled(1), np.array([-1]))

    @cached_property
    def seasonal_naive(self) -> np.ndarray:
        """The latest value before the origin at each step's phase, else the latest of all."""
        period = self.season_length
        same_phase = self._gather(self._filled(period), self._steps % period - period)
        return np.where(np.isnan(same_phase), self.last_known, same_phase)

    @cached_property
    def scale(self) -> np.ndarray:
        """MASE's denominator, as (row, 1, component); NaN where the history never changes."""
        period = self.season_length
        histories = (one.values(copy=False)[: at[0]] for one, at in self._by_series())
        scales = np.array([naive_error(h, period if len(h) > period else 1) for h in histories])
        scales[scales == 0] = np.nan
        return scales[np.unique(self.owners, return_inverse=True)[1], None]

    @property
    def _steps(self) -> np.ndarray:
        return self.shift + np.arange(self.horizon)

    @cached_property
    def _values(self) -> np.ndarray:
        return np.concatenate([one.values(copy=False) for one in self.series], dtype=np.float64)

    @cached_property
    def _lengths(self) -> np.ndarray:
        return np.array([len(one) for one in self.series])

    def _by_series(self) -> list[tuple[TimeSeries, np.ndarray]]:
        owners, firsts = np.unique(self.owners, return_index=True)
        groups = np.split(self.positions, firsts[1:])
        return [(self.series[owner], group) for owner, group in zip(owners, groups, strict=True)]

    def _filled(self, period: int) -> np.ndarray:
        """Fill each gap from the latest earlier value of its series at the same phase."""
        if not np.isnan(self._values).any():
            return self._values
        owner = np.repeat(np.arange(len(self.series)), self._lengths)
        phase = np.arange(len(owner)) % period
        return pd.DataFrame(self._values).groupby([owner, phase]).ffill().to_numpy()

    def _gather(
        self, values: np.ndarray, steps: np.ndarray, rows: slice = slice(None)
    ) -> np.ndarray:
        """Read the joined series at steps from each origin; NaN outside the row's own series."""
        lengths = self._lengths[self.owners[rows], None]
        ends = self._lengths.cumsum()[self.owners[rows], None]
        at = self.positions[rows, None] + steps
        gathered = values[ends - lengths + at.clip(0, lengths - 1)]
        gathered[(at < 0) | (at >= lengths)] = np.nan
        return gathered
