"""The daily routine in a backtest: update the model, forecast for a while, and update it again."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from darts import TimeSeries
from tqdm.auto import tqdm

from darts_ext.adapters.backtesting import HistoricalForecasts
from darts_ext.evaluation.truth import Truth


def check_replay(runner: HistoricalForecasts, every: int) -> None:
    """Refuse settings under which the routine cannot be replayed."""
    if not isinstance(every, int | np.integer) or every < 1:
        raise ValueError(f"`update_every` counts origins, from 1; got {every!r}.")
    if not hasattr(runner.model, "update"):
        raise ValueError(
            f"`update_every` calls `model.update`, which {type(runner.model).__name__} does not "
            f"have. Pass `retrain={every}` to fit it anew that often."
        )
    if not runner.predicts_directly:
        raise ValueError(
            "`update_every` does not combine with `retrain` or `data_transformers`. Leave those "
            "out: the models that can be updated take raw data."
        )


def replay(
    runner: HistoricalForecasts, truth: Truth, every: int
) -> Iterator[tuple[HistoricalForecasts, np.ndarray]]:
    """Update a copy of the model at every so many origins, and yield it with the rows it serves.

    Origins count by time. All series are cut at one time, so that none shows another's future.
    """
    runner = copy.copy(runner)
    runner.model = copy.deepcopy(runner.model)
    ranks, times = truth.index.get_level_values("origin").factorize(sort=True)
    ahead = truth.shift + max(truth.horizon, runner.model.output_chunk_length)
    quiet = not runner.options.get("verbose")
    for number, time in enumerate(tqdm(times[::every], "Updating", leave=False, disable=quiet)):
        series, past = _before(runner.series, time), _before(runner.past, time)
        begun = [i for i, one in enumerate(series) if one and (past is None or past[i])]
        future = _before(runner.future, time + ahead * truth.series[0].freq)
        runner.model.update(*(many and [many[i] for i in begun] for many in (series, past, future)))
        yield runner, np.flatnonzero(ranks // every == number)


def _before(many: Sequence[TimeSeries] | None, time: Any) -> Any:
    """Return each series' steps before a time, with None for one that has none."""
    return many and [
        one[:n] if (n := int(one.time_index.searchsorted(time))) else None for one in many
    ]
