"""Numbers, times and names, written as a reader expects them."""

import math
import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from darts_ext.explain.durations import TimeUnits

_ENCODED = re.compile(r"darts_enc_[pf]c_(?:(?:cyc|dta)_(?P<field>.+?)(?:_sin|_cos)?|pos_relative)")
_FIELDS = {
    "hour": "hour of the day",
    "day": "day of the month",
    **dict.fromkeys(["dayofweek", "day_of_week", "weekday"], "day of the week"),
    **dict.fromkeys(["dayofyear", "day_of_year"], "day of the year"),
    **dict.fromkeys(["week", "weekofyear", "week_of_year"], "week of the year"),
}
_MOST_DECIMALS = 12


@dataclass(frozen=True)
class Amounts:
    """Writes the values of one variable to one precision, in its unit.

    Examples
    --------
    >>> Amounts.showing(difference=26.4, level=1250.1, unit="MW")(1250.1)
    '1,250 MW'
    """

    decimals: int
    unit: str = ""

    @classmethod
    def showing(cls, difference: float, level: float, unit: str = "") -> Self:
        """Keep two digits of `difference`, and three of `level` where it is the larger."""
        digits = [(2, difference), (3, level if abs(level) > abs(difference) else 0)]
        needed = [count - 1 - math.floor(math.log10(abs(size))) for count, size in digits if size]
        return cls(max([0, *needed]), unit)

    def __call__(self, value: float, signed: bool = False) -> str:
        """Write a value with its unit."""
        space = "" if self.unit in ("", "%") else "\N{NO-BREAK SPACE}"
        return f"{self.number(value, signed)}{space}{self.unit}"

    def number(self, value: float, signed: bool = False) -> str:
        """Write a value without its unit."""
        value = self.rounded(value)
        plain = self.decimals <= _MOST_DECIMALS and abs(value) < 1e15
        sign = "\N{MINUS SIGN}" if value < 0 else "+" if signed and value else ""
        return sign + format(abs(value), f",.{self.decimals}f" if plain else ".4g")

    def gap(self, value: float, other: float) -> float:
        """Subtract two values as they are written, so that the reader's own sum comes out."""
        return self.rounded(value) - self.rounded(other)

    def rounded(self, value: float) -> float:
        """Return a value as it is written."""
        return round(float(value), self.decimals)


def plain_name(name: str) -> str:
    """Name an `add_encoders` column by what it encodes. A sine and its cosine get one name."""
    if not (found := _ENCODED.fullmatch(name)):
        return name
    field = found["field"] or "position in time"
    return f"the {_FIELDS.get(field, field.replace('_', ' '))}"


def moment(time: pd.Timestamp | int, freq: pd.DateOffset | str | int) -> str:
    """Write a time no more finely than the series' steps."""
    if not isinstance(time, pd.Timestamp):
        return f"step {time:,}"
    steps = TimeUnits.of(freq).steps
    if "month" in steps or "quarter" in steps:
        return f"{time:%B %Y}"
    if list(steps) == ["year"]:
        return f"{time:%Y}"
    day = f"{time:%a} {time.day} {time:%b %Y}"
    if time == time.normalize() and steps.get("day", 1) <= 1:
        return day
    clock = "milliseconds" if steps.get("second", 0) > 1 else "seconds"
    clock = clock if steps.get("minute", 0) > 1 else "minutes"
    return f"{day}, {time.time().isoformat(clock)} {time:%Z}".strip()


def period(times: pd.Index, horizons: list[int], freq: pd.DateOffset | str | int) -> str:
    """Write when some forecast steps are, such as ``"24 hours from Thu 4 Jul 2024, 00:00"``."""
    first, last = moment(times[0], freq), moment(times[-1], freq)
    if len(times) == 1:
        return first
    if (np.diff(horizons) > 1).any():
        return f"{len(times)} steps between {first} and {last}"
    return f"{TimeUnits.of(freq).duration(len(times))} from {first}"


def cycle(season_length: int, freq: pd.DateOffset | str | int) -> str:
    """Name a season by its length where that is one day, week or year."""
    amount, _, unit = TimeUnits.of(freq).duration(season_length).partition(" ")
    return unit if amount == "1" else "season"


def percent(share: float, signed: bool = False) -> str:
    """Write a share in whole percent, or a dash where there is none."""
    return Amounts(0, "%")(100 * share, signed) if np.isfinite(share) else "\N{EN DASH}"


def significant(value: float) -> str:
    """Write about three digits of a score, or a dash where there is none."""
    return Amounts.showing(0, value)(value) if np.isfinite(value) else "\N{EN DASH}"
