"""Times, names and scores, written as a reader expects them."""

import numpy as np
import pandas as pd

from darts_ext.explain.words.amounts import Amounts
from darts_ext.explain.words.durations import TimeUnits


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
    length = TimeUnits.of(freq).duration(len(times))
    return f"{first} to {last}" if "." in length else f"{length} from {first}"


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
