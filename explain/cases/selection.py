"""Reading which origins, horizons and components the user asks for."""

from collections.abc import Iterable, Sequence
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
from darts import TimeSeries

from darts_ext.adapters.data.windows import WindowShape, time_at
from darts_ext.explain.cases.history import History, Moment
from darts_ext.explain.cases.origins import sample_origins

Time = pd.Timestamp | date | np.datetime64 | str | int
Origins = Time | Sequence[Time] | Sequence[Iterable[Time]] | pd.Index | None
_LONGEST_ROLL = 100  # output chunks
_BACKTEST_ORIGINS = 50


def read_horizons(horizons: int | Sequence[int] | None, shape: WindowShape) -> list[int]:
    """Return the horizons, from 1, in rising order."""
    if horizons is None:
        return list(range(1, shape.output + 1))
    asked = listed(horizons)
    wrong = [horizon for horizon in asked if not _is_integer(horizon) or horizon < 1]
    if wrong or not asked:
        raise ValueError(
            f"Unknown horizon {(wrong or [horizons])[0]!r}. Horizons are whole numbers from 1, the "
            f"first forecast step; this model forecasts {shape.output} steps at a time."
        )
    longest = shape.output if shape.shift else max(_LONGEST_ROLL * shape.output, 1000)
    if max(asked) > longest:
        reason = "with `output_chunk_shift` cannot roll" if shape.shift else "is rolled no further"
        raise ValueError(
            f"Horizon {max(asked)} is out of reach: a model {reason}. Use horizons up to {longest}."
        )
    return sorted({int(horizon) for horizon in asked})


def read_components(components: str | Sequence[str] | None, known: Sequence[str]) -> list[str]:
    """Return the names of target components, in the order asked for."""
    asked = list(known) if components is None else listed(components)
    if not asked or any(name not in known for name in asked):
        raise ValueError(f"Unknown target component in {asked}. Choose among {list(known)}.")
    return list(dict.fromkeys(asked))


def read_origins(origins: Origins, history: History, seen: Moment | None) -> list[np.ndarray]:
    """Return the positions of the origins in each series. A series may have none."""
    series = history.data.series
    if isinstance(origins, str) and origins in ("backtest", "unseen"):
        return _spread_origins(history, seen if origins == "unseen" else None)
    if origins is None:
        return [np.array([len(one)]) for one in series]
    asked: Any = origins if isinstance(origins, pd.Index) else listed(origins)
    nested = len(asked) > 0 and all(map(_is_many, asked))
    if nested and len(asked) != len(series):
        raise ValueError(
            f"`origins` holds {len(asked)} lists for {len(series)} series. Pass one list per "
            "series, or one flat list for all of them."
        )
    positions = [
        positions_of(asked[index] if nested else asked, one, index)
        for index, one in enumerate(series)
    ]
    if not any(map(len, positions)):
        raise ValueError("`origins` is empty. Pass at least one time, or None for the latest.")
    return positions


def positions_of(times: Sequence[Time], series: TimeSeries, index: int) -> np.ndarray:
    """Return where some origins lie in series number `index`, each once."""
    known = series.time_index
    if not (isinstance(times, pd.Index) and times.dtype == known.dtype):
        times = [as_time(time, series.start_time()) for time in times]
    asked = pd.Index(times).unique()
    end = time_at(series, len(series))
    positions = np.where(asked == end, len(series), known.get_indexer(asked))
    if (positions < 0).any():
        raise ValueError(
            f"Unknown origin {asked[int(positions.argmin())]} for series {index}. An origin is the "
            f"first time after an input window: use a time step of the series, which starts at "
            f"{series.start_time()} with frequency {series.freq_str}, up to {end}."
        )
    return positions


def as_time(time: Any, like: pd.Timestamp | int) -> pd.Timestamp | int:
    """Read a time given for an index whose entries are `like` the second argument."""
    if not isinstance(like, pd.Timestamp):
        if not _is_integer(time):
            raise ValueError(
                f"Unknown origin {time!r}. This series' index holds integers: use one."
            )
        return int(time)
    readable = isinstance(time, str | date | np.datetime64)
    stamp = pd.to_datetime(time, errors="coerce") if readable else pd.NaT
    if not isinstance(stamp, pd.Timestamp):
        raise ValueError(f"Unknown origin {time!r}. Use a timestamp, such as '{like}'.")
    return stamp.tz_localize(None)  # as a TimeSeries does with its own index


def listed(value: Any) -> list[Any]:
    """Return one value, or several, as a list. A string is one value."""
    return list(value) if _is_many(value) else [value]


def _spread_origins(history: History, seen: Moment | None) -> list[np.ndarray]:
    """Spread origins whose outcome is known: after `seen` if there are any, else near the end."""
    lengths = np.array([len(one) for one in history.data.series])
    usable = [history.usable(series) for series in range(len(history))]
    lasts = lengths - history.layout.shape.shift - history.layout.steps
    if seen is not None:
        firsts = np.array([history.position(series, seen) + 1 for series in range(len(history))])
        if any(map(len, unseen := sample_origins(usable, firsts, lasts, _BACKTEST_ORIGINS))):
            return unseen
    sampled = sample_origins(usable, np.minimum(0.75 * lengths, lasts), lasts, _BACKTEST_ORIGINS)
    # A series that is too short for that gives its earliest forecast.
    rows = zip(sampled, usable, lengths, strict=True)
    return [some if len(some) else np.append(every, end)[:1] for some, every, end in rows]


def _is_many(value: Any) -> bool:
    return np.iterable(value) and not isinstance(value, str)


def _is_integer(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)
