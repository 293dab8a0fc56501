"""From a reference period's signals to an alarm threshold with a stated false-alarm rate."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import signal

ERROR = "forecast error"  # the family of signals that need the truth

_AIMED_RATE, _HIGHEST_RATE = 0.01, 0.2
_FOLDS = 10
_FAINT = 0.1  # an autocorrelation that is hard to tell from noise
_SMALLEST_SPREAD = 1e-5  # of the family's mean, so that rounding noise is no drift
_LOWEST_LEVEL = 0.1  # in standard deviations, for a reference in which nothing moves


@dataclass(frozen=True)
class Threshold:
    """When a series is in alarm.

    Attributes
    ----------
    level
        How many standard deviations a signal must move, in either direction.
    rate
        The largest share of checks in alarm while nothing changes, for all signals together.
    error_level
        How many standard deviations the forecast error must rise; infinite if it is not watched.
    """

    level: float
    rate: float
    error_level: float = math.inf

    def sizes(self, deviations: pd.DataFrame) -> pd.DataFrame:
        """Put deviations on one scale, on which each raises the alarm above `level`."""
        errors = deviations.columns.get_level_values("family") == ERROR
        rise = deviations.clip(lower=0) * (self.level / self.error_level)
        return deviations.abs().where(np.broadcast_to(~errors, deviations.shape), rise).fillna(0)

    @classmethod
    def of(cls, scores: np.ndarray, rate: float | None, overlap: float) -> Self:
        """Take a conformal quantile of scores, counting only their independent stretches.

        Parameters
        ----------
        scores
            The reference period's, in time order.
        rate
            The false-alarm rate; None is 1%, or the lowest that so many scores can vouch for.
        overlap
            The fewest neighbouring scores that count as one.
        """
        independent = _independent(scores, overlap)
        # A new stretch tops all n earlier ones with chance 1 / (n + 1); no rarer event was seen.
        lowest = 1 / (independent + 1)
        if lowest > (allowed := rate or _HIGHEST_RATE):
            raise ValueError(
                f"The reference holds about {independent:.0f} independent stretches, so it cannot "
                f"vouch for a false-alarm rate under {lowest:.1%}. For {allowed:.1%}, make it "
                f"{(1 / allowed - 1) / independent:.1f} times as long. If it holds a trend or a "
                "change of its own, choose a steadier period."
            )
        rate = rate or max(_AIMED_RATE, lowest)
        level = min(1.0, (1 - rate) * (1 + 1 / independent))
        return cls(float(np.quantile(scores, level, method="higher")), rate)


def memory(values: np.ndarray) -> float:
    """Return the integrated autocorrelation time: how many values in a row are worth one."""
    centred = values - values.mean()
    if not centred.any():
        return 1.0
    covariance = signal.correlate(centred, centred)[len(values) - 1 :]
    correlation = covariance / covariance[0]
    faint = np.argmax(correlation < _FAINT)
    # The rest is taken to decay geometrically, which makes it that share of the whole sum.
    return float(2 * correlation[:faint].sum() / (1 - max(correlation[faint], 0)) - 1)


@dataclass(frozen=True, eq=False)
class Reference:
    """One series' usual signals.

    Attributes
    ----------
    centre, spread
        Each signal's mean and standard deviation, after a square root that evens out their skew.
    threshold
        The deviations that raise an alarm.
    """

    centre: pd.Series
    spread: pd.Series
    threshold: Threshold

    @classmethod
    def of(cls, signals: pd.DataFrame, rate: float | None, overlap: float) -> Self:
        """Learn from signals in time order. The other arguments are those of `Threshold.of`."""
        if len(signals) < _FOLDS:
            raise ValueError(f"The reference gives only {len(signals)} checks. Pass a longer one.")
        roots = signals**0.5
        fold = np.arange(len(roots)) * _FOLDS // len(roots)
        # Each stretch is scored against the others, as new data will be.
        deviations = pd.concat(
            _deviations(roots[fold == k], *_moments(roots[fold != k])) for k in range(_FOLDS)
        )
        return cls(*_moments(roots), _shared_threshold(deviations, rate, overlap))

    def deviations(self, signals: pd.DataFrame) -> pd.DataFrame:
        """Return how many standard deviations each signal lies above its usual value."""
        return _deviations(signals**0.5, self.centre, self.spread)


def _shared_threshold(deviations: pd.DataFrame, rate: float | None, overlap: float) -> Threshold:
    """Give the error half of the false-alarm rate, and all the other signals the rest.

    Neither gets less than the reference can vouch for. If that leaves too little, the error gets
    none and is not watched.
    """
    errors = deviations.columns.get_level_values("family") == ERROR
    behaviour = deviations.loc[:, ~errors].abs().max(axis=1).to_numpy()
    error = deviations.loc[:, errors].max(axis=1).dropna().to_numpy()
    least, least_error = (1 / (_independent(scores, overlap) + 1) for scores in (behaviour, error))
    if least + least_error > (rate or _HIGHEST_RATE):
        return Threshold.of(behaviour, rate, overlap)
    rate = rate or max(_AIMED_RATE, least + least_error)
    share = max(least, min(rate / 2, rate - least_error))
    level = Threshold.of(behaviour, share, overlap).level
    error_level = Threshold.of(error, max(least_error, rate - share), overlap).level
    return Threshold(max(level, _LOWEST_LEVEL), rate, max(error_level, _LOWEST_LEVEL))


def _independent(scores: np.ndarray, overlap: float) -> float:
    return len(scores) / max(overlap, memory(scores)) if len(scores) else 0.0


def _moments(roots: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    centre = roots.mean()
    floor = _SMALLEST_SPREAD * centre.groupby("family").transform("mean") + 1e-38
    return centre, roots.std().clip(lower=floor.to_numpy())


def _deviations(roots: pd.DataFrame, centre: pd.Series, spread: pd.Series) -> pd.DataFrame:
    return roots.sub(centre.to_numpy()).div(spread.to_numpy())
