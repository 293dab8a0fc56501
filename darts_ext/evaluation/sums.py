"""Intervals of sums, peaks and totals, which only sampled paths can give."""

import numpy as np

from darts_ext.adapters.backtesting import HistoricalForecasts
from darts_ext.evaluation.metrics import mean
from darts_ext.evaluation.truth import Truth


def sample_sums(
    runner: HistoricalForecasts, truth: Truth, rows: np.ndarray, interval: float
) -> dict[str, np.ndarray]:
    """Draw paths for some rows, and return `Forecasts.sums` for them."""
    levels = [(1 - interval) / 2, 0.5, (1 + interval) / 2]
    with_totals = runner.predicts_directly and len(truth.series) > 1
    owners, positions = truth.owners[rows], truth.positions[rows]
    moments = truth.index.get_level_values("origin")[rows].factorize(sort=True)[0]
    sums: dict[str, np.ndarray] = {}
    for batch, paths in runner.paths(owners, positions, moments):
        # The truth goes first among the samples, so that both are added over the same steps.
        paths = np.concatenate([truth.actual[rows[batch], ..., None], paths], axis=-1)
        paths[np.isnan(paths).any(axis=-1)] = np.nan
        found = {"sum": (batch, _sum(paths, 1)), "peak": (batch, _peak(paths))}
        if with_totals:
            own = moments[batch]
            together, firsts = np.unique(own, return_index=True)
            totals = np.concatenate([_sum(paths[own == moment], 0) for moment in together])
            found["total"] = batch[firsts], totals
            found["sum of total"] = batch[firsts], _sum(totals, 1)
            found["peak of total"] = batch[firsts], _peak(totals)
        for name, (at, values) in found.items():
            if name not in sums:
                sums[name] = np.full((len(rows), *values.shape[1:-1], 4), np.nan)
            # Weibull's positions make a further draw fall inside as often as the interval says.
            ends = np.quantile(values[..., 1:], levels, axis=-1, method="weibull")
            sums[name][at] = np.stack([values[..., 0], *ends], axis=-1)
    return sums


def score_sums(values: np.ndarray) -> dict[str, float]:
    """Score one entry of `Forecasts.sums`."""
    actual, lower, median, upper = values[~np.isnan(values[..., 0])].T
    return {
        "coverage": float(mean((lower <= actual) & (actual <= upper))),
        "width": float(mean(upper - lower)),
        "MAE": float(mean(np.abs(actual - median))),
        "count": len(actual),
    }


def _sum(values: np.ndarray, axis: int) -> np.ndarray:
    unknown = np.isnan(values).all(axis, keepdims=True)
    return np.where(unknown, np.nan, np.nansum(values, axis, keepdims=True))


def _peak(values: np.ndarray) -> np.ndarray:
    return np.fmax.reduce(values, axis=1, keepdims=True)
