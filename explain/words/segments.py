"""Cut an input window into stretches that people have names for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pandas as pd

from darts_ext.explain.words.durations import TimeUnits

FORECAST_PERIOD = "the forecast period"
# The cycles that "same time ..." refers to, and how many turns back each is worth naming.
_TURNS = {"year": 3, "week": 4, "day": 6, "season": 4}
_ROUND_AMOUNTS = (1, 2, 3, 4, 6, 10, 15, 30)


@dataclass(frozen=True)
class Segment:
    """A named stretch of time.

    Attributes
    ----------
    name
        Such as ``"the last 4 hours"`` or ``"same time yesterday"``.
    start, stop
        Its lags, `stop` excluded. Lag 0 is the origin.
    """

    name: str
    start: int
    stop: int


def name_segments(
    lags: Sequence[int] | np.ndarray,
    forecast_lags: Sequence[int] | np.ndarray,
    freq: pd.DateOffset | str | int,
    season_length: int | None = None,
) -> list[Segment]:
    """Split a window into named segments that leave nothing out and do not overlap.

    Parameters
    ----------
    lags
        The lags that the model reads. Lag 0 is the origin.
    forecast_lags
        The lags being forecast, which "same time yesterday" is measured from.
    freq
        The series' frequency, or the step of an integer index.
    season_length
        Steps in a season. It is used where the frequency names no cycle.

    Returns
    -------
    list of Segment
        Oldest first.

    Examples
    --------
    >>> [segment.name for segment in name_segments(range(-24, 0), range(24), "h")]
    ['same time yesterday', 'the last 4 hours']
    """
    units, length = TimeUnits.of(freq), -int(np.min(lags))
    first, last = int(np.min(forecast_lags)), int(np.max(forecast_lags))
    cycles = _cycles(units, season_length)
    recent = _round_steps(units, min([length, *cycles.values()]) / 6)

    names = np.full(length, "", dtype=object)  # position 0 is the step before the origin
    back = -1 - np.arange(length)
    margin = recent // 4 if last - first < recent else 0
    for name, period in _same_times(cycles, last - first + 1):
        free = names == ""
        names[free & (back >= first - margin - period) & (back <= last + margin - period)] = name
    names[:recent] = "the last " + units.duration(recent).removeprefix("1 ")

    segments = [part for run in _runs(names) for part in _with_names(run, units, recent)][::-1]
    ahead = int(np.max(lags)) + 1
    return [*segments, Segment(FORECAST_PERIOD, 0, ahead)] if ahead > 0 else segments


def _cycles(units: TimeUnits, season_length: int | None) -> dict[str, int]:
    """The steps in each cycle, longest first."""
    steps = {unit: units.steps.get(unit, 0.0) for unit in _TURNS}
    cycles = {unit: int(n) for unit, n in steps.items() if n > 1 and float(n).is_integer()}
    return cycles or ({"season": season_length} if season_length and season_length > 1 else {})


def _round_steps(units: TimeUnits, limit: float) -> int:
    """The most steps within the limit that make a round duration."""
    spans = (round(amount * n, 6) for n in units.steps.values() for amount in _ROUND_AMOUNTS)
    return max((int(n) for n in spans if 1 <= n <= limit and float(n).is_integer()), default=1)


def _same_times(cycles: dict[str, int], forecast_steps: int) -> Iterator[tuple[str, int]]:
    """Each "same time" and its distance, in order of precedence."""
    # A forecast of several days has no single yesterday.
    usable = {unit: steps for unit, steps in cycles.items() if steps >= forecast_steps}
    for unit, steps in usable.items():
        yield "same time " + ("yesterday" if unit == "day" else f"last {unit}"), steps
    for unit, steps in usable.items():
        for turns in range(2, _TURNS[unit] + 1):
            yield f"same time {turns} {unit}s ago", turns * steps


def _runs(names: np.ndarray) -> Iterator[Segment]:
    """Runs of equal names, latest first. A name that is cut in two stays with its later part."""
    stop, used = 0, set()
    for name, run in groupby(names):
        start = stop - len(list(run))
        yield Segment("" if name in used else name, start, stop)
        used.add(name)
        stop = start


def _with_names(run: Segment, units: TimeUnits, recent: int) -> Iterator[Segment]:
    """Name what is left by its distance, in pieces that grow with that distance."""
    if run.name:
        yield run
        return
    near, end = -run.stop, -run.start
    while near < end:
        far = max(_round_steps(units, 3 * near), 2 * near)
        far = end if end - far < recent else far
        distance = units.duration(far) if far == near + 1 else units.between(near, far)
        yield Segment(f"{distance} ago", -far, -near)
        near = far
