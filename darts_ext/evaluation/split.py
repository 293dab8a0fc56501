"""Training, validation and test periods, in that order and with gaps between them."""

from dataclasses import dataclass
from functools import reduce

import pandas as pd
from darts import TimeSeries
from darts.models.forecasting.forecasting_model import ForecastingModel
from darts.typing import TimeSeriesLike
from darts.utils.ts_utils import series2seq


@dataclass(frozen=True)
class Split:
    """A series, or each of several, cut in time. Covariates need no cutting.

    Attributes
    ----------
    train
        The `series` for `fit`.
    validation
        The `val_series` for `fit`, or None. It starts one input window before its first target.
    test_start
        The `start` for `backtest`, which takes the uncut series.
    """

    train: TimeSeriesLike
    validation: TimeSeriesLike | None
    test_start: pd.Timestamp | int


def chronological_split(
    series: TimeSeriesLike,
    model: ForecastingModel,
    *,
    validation: float = 0.1,
    test: float = 0.2,
    gap: int | None = None,
) -> Split:
    """Cut series into training, gap, validation, gap and test periods.

    All series are cut at the same times, so that none trains the model on another's test period.

    Parameters
    ----------
    series
        One series or several.
    model
        The model to be fitted, for the lengths of its input and output.
    validation, test
        The periods' lengths: a share of the whole span if under 1, else a number of steps.
        ``validation=0`` leaves out that period and one gap.
    gap
        Steps between periods, taken from the training period. The default is the input plus the
        output length, with which no window of one period touches another period.

    Returns
    -------
    Split
        The arguments for `fit` and `backtest`.
    """
    first_lag, last_lag = model.extreme_lags[:2]
    history, ahead = -(first_lag or 0), max(last_lag + 1, 1)
    gap = history + ahead if gap is None else gap
    if test <= 0 or validation < 0 or gap < 0:
        raise ValueError(
            "`test` must be positive, and `validation` and `gap` not negative; "
            f"got {test}, {validation} and {gap}."
        )
    panel = series2seq(series)
    times = reduce(pd.Index.union, (one.time_index for one in panel))
    n_validation, n_test = (
        round(size * len(times) if size < 1 else size) for size in (validation, test)
    )
    test_start = len(times) - n_test
    validation_start = test_start - gap - n_validation

    def period(name: str, start: int, stop: int, needed: int) -> TimeSeriesLike:
        span = times[max(start, 0) : max(stop, 0)]
        masks = [one.time_index.isin(span).nonzero()[0] for one in panel]
        for index, steps in enumerate(masks):
            if len(steps) < needed:
                raise ValueError(
                    f"Series {index} has {len(steps)} steps in the {name} period and the model "
                    f"needs {needed}. Of {len(times)} steps, validation takes {n_validation}, test "
                    f"{n_test} and each gap {gap}. Change `validation`, `test` or `gap` (gap=0 "
                    "does not leak), or split that series by itself."
                )
        parts = [one[int(s[0]) : int(s[-1]) + 1] for one, s in zip(panel, masks, strict=True)]
        return parts[0] if isinstance(series, TimeSeries) else parts

    shortest = getattr(model, "min_input_chunk_length", history) + ahead
    train = period("training", 0, (validation_start if validation else test_start) - gap, shortest)
    period("test", test_start, len(times), ahead)
    held_out = None
    if validation:
        held_out = period("validation", validation_start - history, test_start - gap, shortest)
    return Split(train, held_out, times[test_start])
