"""Keeping isolated wild values, such as a sensor's error code, out of training."""

import warnings
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from darts_ext.adapters.data.windows import Track, Windows, time_at

WILD = 5.0  # times the range of the ordinary values, beyond that range
WILD_COVARIATE = 10.0  # A covariate's extremes are often what moves the target.
LASTING = 3  # steps in a row
RARE_FLAG = 0.1  # of the steps


class _Spikes(NamedTuple):
    series: int
    name: str
    is_target: bool
    values: np.ndarray  # a view of the column
    steps: np.ndarray


def hide_spikes(windows: Windows, season: int) -> list[str]:
    """Turn the wild values that nothing accounts for into gaps, in the windows' copy of the data.

    One would set the scale of its column, and spoil the forecasts of all ordinary steps. A value
    is accounted for if it lasts, recurs at regular times or in several series at once, or falls on
    a step that a covariate marks. Returns a line on each column with any, and warns of the first.
    """
    found = [
        _Spikes(index, name, track is windows.target, values, steps)
        for track, index, name, values, limit in _columns(windows)
        if len(steps := _isolated(values, limit))
    ]

    def times(one: _Spikes) -> list[object]:
        series, start = windows.series[one.series], windows.spans[one.series, 0]
        return [time_at(series, start + step) for step in one.steps]

    targets = [one for one in found if one.is_target]
    at_once = Counter((one.name, time) for one in targets for time in times(one))
    answered = {(one.series, step) for one in targets for step in one.steps}
    notes = []
    for one in found:
        kept = _recurs(one.steps, season)
        if one.is_target:
            kept |= [at_once[one.name, time] > 2 for time in times(one)]
            kept |= _marked(windows, one.series, one.steps)
        else:
            kept |= [(one.series, step) in answered for step in one.steps]
        one = one._replace(steps=one.steps[~kept])
        # A covariate that series share has lost its spikes already.
        if len(one.steps) and not np.isnan(value := one.values[one.steps[0]]):
            more = f" and at {len(one.steps) - 1} other times" if len(one.steps) > 1 else ""
            notes.append(
                f"Series {one.series}: column {one.name!r} is {value:g} at "
                f"{times(one)[0]}{more}, far from all its other values."
            )
            one.values[one.steps] = np.nan
    if notes:
        others = f" Columns with outliers: {len(notes)}." if len(notes) > 1 else ""
        warnings.warn(
            f"{notes[0]} Training treats it as missing; if it is real, mark it with a covariate."
            + others,
            stacklevel=2,
        )
    return notes


def _columns(windows: Windows) -> Iterator[tuple[Track, int, str, np.ndarray, float]]:
    """Yield a track, a series' position, a column's name and values, and what counts as wild."""
    schema = windows.schema
    kinds = (
        (windows.target, schema.target, WILD),
        (windows.past, schema.past, WILD_COVARIATE),
        (windows.future, schema.future, WILD_COVARIATE),
    )
    for track, names, limit in kinds:
        for column, name in enumerate(names):
            if track is None or name in schema.categories:
                continue
            # Covariates are scaled over all series together, so a spike must be wild there too.
            if track is windows.target or len(_isolated(track.values.numpy()[:, column], limit)):
                for index in range(len(windows.series)):
                    yield track, index, name, _own(windows, track, index)[:, column], limit


def _own(windows: Windows, track: Track, index: int) -> np.ndarray:
    """Return a series' steps in a track, from the start of its first window."""
    start, last = windows.spans[index] + track.offsets[index]
    ahead = 0 if track is windows.past else windows.shape.shift + windows.steps
    return track.values.numpy()[start : last + ahead]


def _isolated(values: np.ndarray, limit: float) -> np.ndarray:
    """Return the steps of the wild values that do not last."""
    known = np.sort(values[~np.isnan(values)])
    if len(known) < 12:
        return np.array([], int)
    # Values at the median do not count, or every sale of a slow item would be wild.
    middle = known[len(known) // 2]
    moving = known[known != middle]
    trim = max(len(moving) // 50, 2)
    if len(moving) <= 2 * trim:
        return np.array([], int)
    low, high = min(moving[trim], middle), max(moving[-trim - 1], middle)
    margin = limit * (high - low)
    if low - margin <= known[0] and known[-1] <= high + margin:
        return np.array([], int)
    # The shoulders of a real peak count towards its length.
    excess = np.maximum(values - high, low - values)
    raised = np.flatnonzero(excess > margin / limit)
    runs = np.split(raised, np.flatnonzero(np.diff(raised) > 1) + 1)
    brief = np.array([step for run in runs if len(run) < LASTING for step in run], int)
    return brief[excess[brief] > margin]


def _recurs(steps: np.ndarray, season: int) -> np.ndarray:
    """Return which steps come a season from another, or evenly spaced, as every new year does."""
    seasonal = (np.isin(steps + season, steps) | np.isin(steps - season, steps)) & (season > 2)
    gaps = np.diff(steps[np.diff(steps, prepend=-2) > 1])
    return seasonal | bool(len(gaps) > 1 and np.ptp(gaps) <= 0.11 * gaps.min())


def _marked(windows: Windows, index: int, steps: np.ndarray) -> np.ndarray:
    """Return at which steps, or just before which, some covariate has a rare value."""
    marked = np.zeros(len(steps), bool)
    for track in filter(None, (windows.past, windows.future)):
        for column in _own(windows, track, index).T:
            known = np.sort(column[~np.isnan(column)])
            codes, counts = np.unique(known, return_counts=True)
            if len(codes) < 2:
                continue
            near = column[np.clip(steps[:, None] - np.arange(LASTING), 0, len(column) - 1)]
            as_far = np.minimum(
                known.searchsorted(near, "right"), len(known) - known.searchsorted(near)
            )
            rare = np.isin(near, known) & (as_far <= 3 * len(steps))
            if len(codes) <= 20 and (codes == codes.round()).all():
                rare[:, 0] |= np.isin(near[:, 0], codes[counts <= RARE_FLAG * len(known)])
            marked |= rare.any(axis=1)
    return marked
