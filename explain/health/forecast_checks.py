"""Faults in the forecasts, and in what they are attributed to."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from darts.utils.utils import n_steps_between

from darts_ext.adapters.data.windows import time_at
from darts_ext.adapters.fitted.flat_inputs import TARGET
from darts_ext.evaluation import NAIVE
from darts_ext.evaluation.metrics import mean
from darts_ext.explain.health.evidence import Evidence
from darts_ext.explain.health.verdict import Finding, NotApplicable
from darts_ext.explain.words.durations import TimeUnits

_PILED = 0.8
_TIED, _TIED_EXCESS = 0.5, 3.0
_MATTERS = 0.2  # of all attribution, before a variable's clock times are examined


def no_skill(evidence: Evidence) -> Iterator[Finding]:
    """Find that repeating the last season forecasts as well as the model."""
    point = evidence.backtest.models["model"].point
    if broken := float(np.mean(~np.isfinite(point))):
        yield Finding(
            "no_skill",
            "The model's forecasts are not finite.",
            f"{broken:.0%} of the forecast values are NaN or infinite.",
            "Fill any gaps in the training data, scale it or lower the learning rate, and refit.",
            broken,
            0.0,
        )
        return
    own, naive = evidence.backtest.metrics().loc[["model", NAIVE], "MASE"]
    if np.isnan(naive):
        raise NotApplicable("the history repeats exactly or is missing, so MASE is undefined.")
    if own >= naive:
        where = "held-out data" if evidence.held_out else "data that it may have learnt from"
        yield Finding(
            "no_skill",
            "The model is no better than the seasonal naive forecast.",
            f"Its MASE is {own:.3g} against {naive:.3g}, over {len(evidence.rows)} forecasts on "
            f"{where}.",
            "Train for longer, make the input at least a season long, or add covariates. If none "
            "of that helps, use the naive forecast.",
            float(own),
            float(naive),
        )


def recency(evidence: Evidence) -> Iterator[Finding]:
    """Find that nearly all attribution lies on the target's last few steps."""
    layout, few = evidence.cases.layout, min(4, evidence.shape.input // 8)
    if not few:
        raise NotApplicable("the input is only a few steps long.")
    last = (layout.kind == TARGET) & (layout.lag >= -few)
    share = float(_shares(_attributions(evidence))[last].sum())
    if share > _PILED:
        yield Finding(
            "recency",
            "The forecasts rest on the last few steps alone.",
            f"The last {TimeUnits.of(evidence.freq).duration(few)} of the target, out of "
            f"{evidence.shape.input} steps, carry {share:.0%} of all attribution.",
            "See whether the forecasts lag the truth in a backtest. If the series is not a random "
            "walk, forecast further ahead or use `difference=True`; if it is, shorten the input.",
            share,
            _PILED,
        )


def clock_times(evidence: Evidence) -> Iterator[Finding]:
    """Find attribution that stays at the same times of the season, wherever the origin falls."""
    layout, season, readings = evidence.cases.layout, evidence.season, evidence.readings
    first = evidence.data.series[0].start_time()
    starts = np.array([n_steps_between(one.origin, first, evidence.freq) for one in readings])
    if season < 4 or evidence.shape.input < season:
        raise NotApplicable("the input does not span a season.")
    if len(set(starts % season)) < min(season, len(starts)) / 2:
        raise NotApplicable("the origins fall on too few times of the season.")
    attributions = _attributions(evidence)
    departures = np.stack([one.departure for one in readings])
    for variable, name in enumerate(layout.labels):
        history = (layout.variable_id == variable) & (layout.lag < 0)
        if _shares(attributions)[history].sum() < _MATTERS:
            continue
        phases = (starts[:, None] + layout.lag[history]) % season
        credit = _by_phase(attributions[:, history], phases)
        top = np.argsort(credit)[-max(1, season // 12) :]
        # A variable that only moves at certain hours rightly gets its credit there.
        share, expected = credit[top].sum(), _by_phase(departures[:, history], phases)[top].sum()
        if share > max(_TIED, _TIED_EXCESS * expected):
            yield Finding(
                "clock_times",
                f"The model reads '{name}' mostly at fixed times.",
                f"{share:.0%} of its attribution falls on {len(top)} of the season's {season} "
                f"steps, above all {_clock(evidence, int(top[-1]))}. Only {expected:.0%} of its "
                "variation does.",
                "Look for an artefact at that time, such as a batch job, a meter reset or filled "
                "gaps. Clean it, or train with origins at every time of the season.",
                float(share),
                float(max(_TIED, _TIED_EXCESS * expected)),
            )


def _attributions(evidence: Evidence) -> np.ndarray:
    sizes = np.stack([one.attribution for one in evidence.readings])
    if not sizes.any():
        raise NotApplicable("the forecasts do not depend on the inputs.")
    return sizes


def _normalised(sizes: np.ndarray) -> np.ndarray:
    """Make each forecast's sizes add up to one, so that no single forecast decides."""
    totals = sizes.sum(axis=1, keepdims=True)
    return sizes / np.where(totals > 0, totals, np.nan)


def _shares(sizes: np.ndarray) -> np.ndarray:
    return mean(_normalised(sizes), axis=0)


def _by_phase(sizes: np.ndarray, phases: np.ndarray) -> np.ndarray:
    totals = np.bincount(phases.ravel(), np.nan_to_num(_normalised(sizes)).ravel())
    return totals / (totals.sum() or 1.0)


def _clock(evidence: Evidence, phase: int) -> str:
    time, season = time_at(evidence.data.series[0], phase), evidence.season
    if not isinstance(time, pd.Timestamp):
        return f"steps {time}, {time + season * evidence.freq} and so on"
    days = (time + season * evidence.freq - time) / pd.Timedelta(days=1)
    return time.strftime("%H:%M" if days <= 1 else "%A %H:%M" if days <= 7 else "%d %B")
