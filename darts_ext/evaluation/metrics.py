"""Darts' metrics, for all forecasts at once. Arrays are (row, horizon, component)."""

import math

import numpy as np

from darts_ext.adapters.backtesting import Forecasts
from darts_ext.evaluation.truth import Truth

_LAG_ROWS = 500
_MAX_LAG = 96
# A delay must fit the forecast this much better than none, or noise would pick one.
_LAG_MARGIN = 0.95


def losses(forecasts: Forecasts, actual: np.ndarray, scale: np.ndarray) -> dict[str, np.ndarray]:
    """Return each step's share of the metrics that are means.

    Parameters
    ----------
    forecasts
        The forecasts. Without an interval, the point forecast stands for every quantile.
    actual
        The true values; a NaN gives a NaN in every loss.
    scale
        MASE's denominator.

    Returns
    -------
    dict
        The terms of Darts' `mase`, `mae`, `mse`, `mql` (as ``pinball``) and `mic` (``coverage``).
    """
    error = np.abs(actual - forecasts.point)
    pinball, coverage = error, np.full_like(error, np.nan)
    if forecasts.bounds is not None:
        lower, upper = forecasts.bounds
        tail = (1 - forecasts.interval) / 2
        pinball = (_pinball(actual - lower, tail) + error + _pinball(actual - upper, 1 - tail)) / 3
        coverage = np.where(np.isnan(error), np.nan, (lower <= actual) & (actual <= upper))
    return {
        "MASE": error / scale,
        "MAE": error,
        "MSE": error**2,
        "pinball": pinball,
        "coverage": coverage,
    }


def _pinball(residual: np.ndarray, level: float) -> np.ndarray:
    # Darts doubles the textbook loss, which makes it the absolute error at the median.
    return 2 * np.maximum(level * residual, (level - 1) * residual)


def mean(values: np.ndarray, axis: int | tuple[int, ...] | None = None) -> np.ndarray:
    """Average what is not NaN; where nothing is left, give NaN without a warning."""
    count = (~np.isnan(values)).sum(axis=axis)
    return np.nansum(values, axis=axis) / np.where(count > 0, count, np.nan)


def worst_mean(loss: np.ndarray, share: float = 0.05) -> float:
    """Return the mean loss of the worst `share` of forecasts."""
    by_row = mean(loss, axis=(1, 2))
    ranked = np.sort(by_row[~np.isnan(by_row)])[::-1]
    return float(mean(ranked[: math.ceil(share * len(ranked))]))


def crossings(
    point: np.ndarray, actual: np.ndarray, last_known: np.ndarray, threshold: float
) -> dict[str, float]:
    """Score each forecast as a warning that the series will rise above a threshold.

    Only forecasts made at or under the threshold count, so repeating the present earns nothing.

    Returns
    -------
    dict
        ``recall``, ``precision`` and the number of forecasts followed by a crossing (``events``).
    """
    known = ~np.isnan(actual)
    counts = (last_known[:, 0, 0] <= threshold) & known.any(axis=(1, 2))
    happened, warned = (
        np.count_nonzero((values > threshold) & known, axis=(1, 2))[counts] > 0
        for values in (actual, point)
    )
    return {
        "recall": float(mean(warned[happened])),
        "precision": float(mean(happened[warned])),
        "events": int(happened.sum()),
    }


def lag(point: np.ndarray, truth: Truth, components: slice = slice(None)) -> int:
    """Return the delay of the truth, in steps, that the forecasts match best; 0 is on time."""
    longest = min(truth.shift + truth.horizon, _MAX_LAG)
    if truth.season_length > 1:  # any longer, and it is as much a lead
        longest = min(longest, truth.season_length // 2)
    rows = slice(None, None, math.ceil(len(point) / _LAG_ROWS))
    errors = np.array(
        [
            mean(
                (np.abs(point[rows] - truth.delayed(delay, rows)) / truth.scale[rows])[
                    ..., components
                ]
            )
            for delay in range(longest + 1)
        ]
    )
    better = errors < _LAG_MARGIN * errors[0]
    return int(np.where(better, errors, np.inf).argmin())
