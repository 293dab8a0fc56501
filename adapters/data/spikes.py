"""Keeping a few wild values, such as a sensor's error code, out of training."""

import warnings
from collections.abc import Iterator

import numpy as np

from darts_ext.adapters.data.windows import Windows, time_at

WILD = 100  # times the distance from the median that nine in ten values stay within
MAX_SPIKES = 3  # More may be a pattern, which the model should learn.
NEW_LEVEL_STEPS = 4  # Wild values that last this long at the end may be here to stay.


def hide_spikes(windows: Windows) -> None:
    """Turn rare spikes in the windows' copy of the data into gaps, and warn of any spike.

    A single one would set the scale of its column, and spoil the forecasts of all ordinary steps.
    """
    notes = []
    for index, name, values, allowed in _columns(windows):
        wild = _wild(values) & allowed
        if not wild.any():
            continue
        step = wild.argmax()
        time = time_at(windows.series[index], windows.spans[index, 0] + step)
        note = (
            f"Series {index}: column {name!r} is {values[step]:g} at {time}, "
            f"over {WILD} times further out than is usual."
        )
        spikes = np.count_nonzero(wild[:-1] & ~wild[1:])
        if spikes <= MAX_SPIKES and not wild[-NEW_LEVEL_STEPS:].all():
            values[wild] = np.nan
            notes.append(f"{note} Training treats such rare values as gaps.")
        else:
            notes.append(f"{note} If such values are faults, replace them with NaN.")
    if notes:
        others = f" Columns with spikes: {len(notes)}." if len(notes) > 1 else ""
        warnings.warn(notes[0] + others, stacklevel=2)


def _columns(windows: Windows) -> Iterator[tuple[int, str, np.ndarray, np.ndarray | bool]]:
    """Yield a series' position, a column's name, a view of its values, and which may be spikes."""
    schema, ahead = windows.schema, windows.shape.shift + windows.steps
    for index, steps in _pieces(windows, windows.target.offsets, ahead):
        for name, values in zip(schema.target, windows.target.values.numpy()[steps].T, strict=True):
            yield index, name, values, True
    kinds = ((windows.past, schema.past, 0), (windows.future, schema.future, ahead))
    for track, names, reach in kinds:
        for name, values in zip(names, track.values.numpy().T if track else (), strict=True):
            # Covariates are scaled over all series together, so a spike must be wild there too.
            if track and name not in schema.categories and (pooled := _wild(values)).any():
                for index, steps in _pieces(windows, track.offsets, reach):
                    yield index, name, values[steps], pooled[steps]


def _pieces(windows: Windows, offsets: np.ndarray, ahead: int) -> Iterator[tuple[int, slice]]:
    """Enumerate where each series lies in a track."""
    for index, (start, last) in enumerate((windows.spans + offsets[:, None]).tolist()):
        yield index, slice(start, last + ahead)


def _wild(values: np.ndarray) -> np.ndarray:
    distance = np.abs(values - _ranked(values[~np.isnan(values)], 0.5))
    # Values at the median do not count, or every sale of a slow item would be a spike.
    return distance > WILD * _ranked(distance[distance > 0], 0.9)


def _ranked(values: np.ndarray, share: float) -> float:
    """Return a quantile, or NaN of no values; `np.quantile` is too slow for many short series."""
    rank = int(share * len(values))
    return np.partition(values, rank)[rank] if len(values) else np.nan
