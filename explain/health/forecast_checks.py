"""Faults in the forecasts, and in what they are attributed to."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import torch
from darts.utils.utils import n_steps_between

from darts_ext.adapters.data.windows import time_at
from darts_ext.adapters.fitted.families import family_of
from darts_ext.adapters.fitted.flat_inputs import FUTURE, PAST, TARGET
from darts_ext.evaluation import NAIVE
from darts_ext.evaluation.metrics import mean
from darts_ext.explain.cases.batch import Batch
from darts_ext.explain.health.evidence import Evidence
from darts_ext.explain.health.verdict import Finding, NotApplicable
from darts_ext.explain.methods._blends import occlude, sum_groups
from darts_ext.explain.words.durations import TimeUnits

_NO_EFFECT = 0.05  # of the model's mean error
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
        yield Finding(
            "no_skill",
            "The model is no better than the seasonal naive forecast.",
            f"Its MASE is {own:.3g} against {naive:.3g}, over {evidence.where}.",
            "Train for longer, make the input at least a season long, or add covariates. If none "
            "of that helps, use the naive forecast.",
            float(own),
            float(naive),
        )


def unused_covariate(evidence: Evidence) -> Iterator[Finding]:
    """Find a covariate whose values from other origins would leave the forecasts as they are.

    The largest changes count, not their mean, so that a flag for rare events is not accused.
    """
    layout, encoded = evidence.history.layout, family_of(evidence.model).encoded
    own = [
        variable
        for variable, (kind, name) in enumerate(layout.variables)
        if kind in (PAST, FUTURE) and name not in encoded[kind]
    ]
    if not own:
        raise NotApplicable("there are no covariates.")
    error = evidence.backtest.metrics()["MASE"]["model"]
    if not error > 0:
        raise NotApplicable("the model has no error to compare their effects with.")
    effects = np.concatenate([*evidence.scored.stream(partial(_swapped, own))])
    effects /= evidence.backtest.truth.scale[..., None] * error
    varying = {v: sizes for v, sizes in zip(own, effects.T, strict=True) if (sizes >= 0).any()}
    if not varying:
        raise NotApplicable("no covariate varies in these forecasts.")
    for variable, sizes in varying.items():
        if (size := float(np.nanquantile(sizes, 0.99))) < _NO_EFFECT:
            kind, name = layout.variables[variable]
            yield Finding(
                "unused_covariate",
                f"The {kind.replace('_', ' ')} '{name}' varies but has no effect.",
                "Given its values from other times, 99% of the forecast values move by at most "
                f"{size:.1%} of the model's mean error.",
                "If it should matter, check its timestamps, and train on data in which it varies "
                "more. If not, drop it.",
                size,
                _NO_EFFECT,
            )


def _swapped(variables: list[int], batch: Batch) -> np.ndarray:
    """Give each case another's values of each variable, and return how far its forecast moves.

    The result is (case, horizon, component, variable), with NaN where the two had equal values.
    """
    ids = batch.layout.variable_id
    others = batch.inputs[batch.rng(0).permutation(len(batch))]
    swapped = batch.against(others.where(torch.from_numpy(np.isin(ids, variables)), batch.inputs))
    differs = sum_groups(swapped.changed.double(), ids) > 0
    effects = occlude(swapped, ids).abs().where(differs[:, None], torch.nan)
    return effects[..., variables].unflatten(1, batch.function.shape).numpy()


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
