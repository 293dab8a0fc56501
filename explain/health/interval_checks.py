"""An interval that holds the truth less often than it says."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from darts.utils.utils import n_steps_between
from scipy import stats

from darts_ext.evaluation.metrics import losses, mean
from darts_ext.explain.health.evidence import Evidence
from darts_ext.explain.health.verdict import Finding, NotApplicable

_TOLERATED = 0.05
_BY_CHANCE = 0.01
_FEWEST_STRETCHES, _MOST_STRETCHES = 3, 24
_EASY = 0.2  # of the mean width


def narrow_interval(evidence: Evidence) -> Iterator[Finding]:
    """Find coverage that falls short by over 5 points, and by more than chance explains.

    Values with almost no interval, such as solar power at night, can hide a shortfall in the
    others, so those are also scored by themselves.
    """
    truth, forecasts = evidence.backtest.truth, evidence.backtest.models["model"]
    if forecasts.bounds is None:
        raise NotApplicable("the model outputs no interval. `backtest` can score a sampled one.")
    inside = losses(forecasts, truth.actual, truth.scale)["coverage"]
    widths = (forecasts.bounds[1] - forecasts.bounds[0]) / truth.scale
    uncertain = np.where(widths > _EASY * mean(widths), inside, np.nan)
    stretches = _stretches(evidence)
    if len(set(stretches[~np.isnan(inside).all(axis=(1, 2))])) < _FEWEST_STRETCHES:
        raise NotApplicable("the forecasts overlap too much, or too few can be scored.")
    for subject, hits in (("values", inside), ("values that it is unsure of", uncertain)):
        coverage, margin = _coverage(hits, stretches)
        if coverage < (limit := forecasts.interval - max(_TOLERATED, margin)):
            yield Finding(
                "narrow_interval",
                f"The {forecasts.interval:.0%} interval does not hold.",
                f"It covers {coverage:.0%} of the {subject}, over {evidence.where}.",
                "Recalibrate it on recent data: call `update` on this package's models, or wrap "
                "another in Darts' `ConformalQRModel`. `Backtest.errors` shows where it fails.",
                coverage,
                limit,
            )
            return
    if not evidence.held_out:
        raise NotApplicable("there are too few forecasts from after the training period.")


def _stretches(evidence: Evidence) -> np.ndarray:
    """Number each forecast's stretch of time. Misses within one are related, across series too."""
    origins = evidence.backtest.truth.index.get_level_values("origin")
    steps = np.array([n_steps_between(one, origins.min(), evidence.freq) for one in origins])
    return steps // max(evidence.shape.output, steps.max() // _MOST_STRETCHES + 1)


def _coverage(hits: np.ndarray, stretches: np.ndarray) -> tuple[float, float]:
    """Return the share of hits, and how far chance could lower it, from its spread in time."""
    rows = {"hits": np.nansum(hits, axis=(1, 2)), "known": (hits >= 0).sum(axis=(1, 2))}
    sums = pd.DataFrame(rows).groupby(stretches).sum().query("known > 0")
    if (count := len(sums)) < _FEWEST_STRETCHES:
        return np.nan, np.nan
    coverage = sums["hits"].sum() / sums["known"].sum()
    error = (sums["hits"] - coverage * sums["known"]).sem() / sums["known"].mean()
    return float(coverage), float(stats.t.isf(_BY_CHANCE, count - 1) * error)
