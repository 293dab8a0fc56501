"""Warning of what a forecast is asked to rest on, but should not."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from darts_ext.adapters.data.windows import Track, Windows, time_at
from darts_ext.base.inputs.columns import Columns
from darts_ext.base.inputs.preparation import Preparation

FAR = 0.5  # of the training range, beyond it
VALUES_AT_ONCE = 2**20


@torch.no_grad()
def warn_of_inputs(windows: Windows, preparation: Preparation, encoded: Sequence[str]) -> None:
    """Warn once of each kind of doubtful input. `encoded` names the columns from encoders."""
    notes = [
        *_outliers(windows, preparation),
        *_missing_ahead(windows, preparation),
        *_strange_covariates(windows, preparation, encoded),
    ]
    for note in notes:
        warnings.warn(note, stacklevel=2)


def _where(argument: str, index: int, name: str) -> str:
    return f"`{argument}` (series {index}): column {name!r}"


def _outliers(windows: Windows, preparation: Preparation) -> Iterator[str]:
    length, reader = windows.shape.input, preparation.target
    count = max(VALUES_AT_ONCE // (length * preparation.components), 1)
    for first in range(0, len(windows), count):
        index, origin = (x[first : first + count] for x in (windows.series_index, windows.origin))
        values = windows.target.gather(index, origin - length, length)
        for row, step, column in reader.wild(values.to(reader.usual.device)).nonzero()[:1].tolist():
            one = windows.series[index[row]]
            yield (
                f"{_where('series', index[row], one.components[column])} is "
                f"{values[row, step, column]:g} at {time_at(one, origin[row] - length + step)}, "
                "far from the values round it. The forecast treats it as missing."
            )
            return


def _missing_ahead(windows: Windows, preparation: Preparation) -> Iterator[str]:
    track, steps = windows.future, windows.steps
    if track is None or not np.isnan(track.values.numpy()).any():
        return
    reach = preparation.within_reach(steps).sum(dim=0).tolist()
    start = windows.origin + windows.shape.shift
    for column, name in enumerate(windows.schema.future):
        missing = track.values[:, column].isnan()
        for row in np.flatnonzero(track.holds(missing, windows.series_index, start, reach[column])):
            index = windows.series_index[row]
            step = int(missing[track.offsets[index] + start[row] :].byte().argmax())
            yield (
                f"{_where('future_covariates', index, name)} is missing in the forecast "
                f"period, first at {time_at(windows.series[index], start[row] + step)}. It is "
                "guessed from its other values, and the interval is wider for that."
            )
            break


def _strange_covariates(
    windows: Windows, preparation: Preparation, encoded: Sequence[str]
) -> Iterator[str]:
    for argument, track, columns in (
        ("past_covariates", windows.past, preparation.past),
        ("future_covariates", windows.future, preparation.future),
    ):
        if track is not None and not set(columns.names) <= set(encoded):
            for place, column, what in _strange(track.values, columns, encoded):
                index, position = _position(windows, track, place)
                where = _where(argument, index, columns.names[column])
                value, time = track.values[place, column], time_at(windows.series[index], position)
                yield f"{where} is {value:g} at {time}, {what}"
    if windows.static is not None:
        rows = windows.schema.static_rows
        for place, column, what in _strange(windows.static.flatten(0, 1), preparation.static, ()):
            value = windows.series[place // rows].static_covariates.iloc[place % rows, column]
            name = preparation.static.names[column]
            yield f"Static covariate {name!r} of series {place // rows} is {value}, {what}"


def _strange(
    values: Tensor, columns: Columns, skipped: Sequence[str]
) -> Iterator[tuple[int, int, str]]:
    """Yield the row, the column and the matter with the first odd value of `(rows, columns)`."""
    statistics, numbers = columns.statistics, values.numpy()
    lows, highs = statistics.low.cpu().numpy(), statistics.high.cpu().numpy()
    for column, low, high in zip(columns.numeric.tolist(), lows, highs, strict=True):
        margin = FAR * (high - low) + 1e-6 * abs(high)
        far = (numbers[:, column] < low - margin) | (numbers[:, column] > high + margin)
        if far.any() and columns.names[column] not in skipped:
            matter = (
                f"far outside its training range of {low:g} to {high:g}. Check its unit."
                if high > low
                else f"but was always {low:g} in training, so it has no effect until a later `fit`."
            )
            yield int(far.argmax()), column, matter
    for column, category in columns.coded():
        codes = values[:, column][~values[:, column].isnan()].unique()
        if len(new := codes[category.is_new(codes.to(category.codes.device)).cpu()]):
            matter = "a category that training never met. The interval is wider for that."
            yield int(np.isin(numbers[:, column], new.numpy()).argmax()), column, matter


def _position(windows: Windows, track: Track, place: int) -> tuple[int, int]:
    """Return the series and the position that a place in a track belongs to."""
    starts = track.offsets + windows.spans[:, 0]
    index = int(np.where(starts <= place, starts, -1).argmax())
    return index, place - int(track.offsets[index])
