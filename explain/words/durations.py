"""Numbers of steps, said in the units that people use for a frequency."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

_CLOCK = {"nanosecond": 1e-9, "microsecond": 1e-6, "millisecond": 1e-3, "second": 1.0}
_CLOCK |= {"minute": 60, "hour": 3600, "day": 86_400, "week": 7 * 86_400}
# Steps of no fixed length, by pandas' prefix: how many of them make each unit.
_CALENDAR: dict[str, dict[str, float]] = {
    "D": {"day": 1, "week": 7, "year": 365},
    "W": {"week": 1, "year": 52},
    **{prefix: {"business day": 1, "week": 5} for prefix in ("B", "C")},
    **{prefix: {"month": 1, "year": 12} for prefix in ("MS", "ME", "BMS", "BME")},
    **{prefix: {"quarter": 1, "year": 4} for prefix in ("QS", "QE", "BQS", "BQE")},
    **{prefix: {"year": 1} for prefix in ("YS", "YE", "BYS", "BYE")},
}


@dataclass(frozen=True)
class TimeUnits:
    """The units of time that suit a series.

    Attributes
    ----------
    steps
        The steps in each unit, shortest unit first. An integer index has only ``"step"``.

    Examples
    --------
    >>> TimeUnits.of("15min").duration(16)
    '4 hours'
    """

    steps: dict[str, float]

    @classmethod
    def of(cls, freq: pd.DateOffset | str | int) -> TimeUnits:
        """Return the units for a `TimeSeries.freq`."""
        if isinstance(freq, int | np.integer):
            return cls({"step": 1})
        offset = to_offset(freq)
        if isinstance(offset, pd.offsets.Tick):
            return cls({unit: round(1e9 * n) / offset.nanos for unit, n in _CLOCK.items()})
        units = _CALENDAR.get(offset.name.split("-")[0])
        return cls({unit: n / offset.n for unit, n in units.items()} if units else {"step": 1})

    def duration(self, steps: float) -> str:
        """Say how long some steps last, such as ``"4 hours"``."""
        unit = self._unit_for(steps)
        amount = self._amount(steps, unit)
        return f"{amount} {unit}{'' if amount == '1' else 's'}"

    def between(self, near: int, far: int) -> str:
        """Say a range of durations, such as ``"4 to 12 hours"``."""
        unit = self._unit_for(near, far)
        return f"{self._amount(near, unit)} to {self._amount(far, unit)} {unit}s"

    def _amount(self, steps: float, unit: str) -> str:
        return f"{round(steps / self.steps[unit], 1):g}"

    def _unit_for(self, *spans: float) -> str:
        """The longest unit that divides the spans, or fits into them so often that it need not."""
        for unit, length in reversed(self.steps.items()):
            amounts = [span / length for span in spans]
            whole = all(math.isclose(amount, round(amount), rel_tol=1e-6) for amount in amounts)
            distinct = len({round(amount, 1) for amount in amounts}) == len(amounts)
            if whole or (min(amounts) >= 3 and distinct):
                return unit
        return next(iter(self.steps))
