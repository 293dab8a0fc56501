"""Faults in the covariates themselves."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from darts import TimeSeries
from scipy import fft

from darts_ext.adapters.fitted.flat_inputs import FUTURE, STATIC, TARGET
from darts_ext.explain.health.evidence import Evidence
from darts_ext.explain.health.verdict import Finding, NotApplicable
from darts_ext.explain.words.durations import TimeUnits

_LEAK = 0.95
_FEWEST_PAIRS = 40
_MOST_SERIES, _MOST_STEPS = 32, 10_000


def leakage(evidence: Evidence) -> Iterator[Finding]:
    """Find a covariate that shows the model the values that it is to forecast.

    Changes over whole seasons are compared, so that a shared trend or calendar is no match.
    """
    data, season = evidence.training, evidence.season
    ahead = evidence.shape.shift + evidence.shape.output
    if not (data.past or data.future):
        raise NotApplicable("there are no covariates.")
    span, leads = season * -(-ahead // season), np.arange(-2 * ahead, 2 * ahead + 1)
    layout, hidden = evidence.history.layout, evidence.history.hidden
    for kind in (kind for kind in data.by_kind() if kind != TARGET):
        covariates = data.by_kind()[kind]
        pairs = list(zip(data.series, covariates, strict=True))[
            :: -(-len(covariates) // _MOST_SERIES)
        ]
        matches = np.abs(_correlations(pairs, span, leads))  # (lead, target, covariate)
        for column, name in enumerate(data.names()[kind]):
            match = matches[..., column]
            at, target = np.unravel_index(match.argmax(), match.shape)
            read = layout.lags[kind][~hidden[layout.places(kind)[:, column].numpy()]]
            if match.max() > _LEAK and (read + leads[at] >= 0).any():  # The origin is at lag 0.
                target_name = data.names()[TARGET][target]
                yield _leak(evidence, kind, name, target_name, int(leads[at]), match.max())


def _leak(
    evidence: Evidence, kind: str, name: str, target: str, lead: int, correlation: float
) -> Finding:
    duration = TimeUnits.of(evidence.freq).duration(abs(lead))
    when = f"{duration} {'later' if lead > 0 else 'earlier'}" if lead else "at the same time"
    options = "pass it as a past covariate" if kind == FUTURE else "correct its timestamps"
    return Finding(
        "leakage",
        f"The {kind.replace('_', ' ')} '{name}' may leak the target '{target}'.",
        f"Its changes match the target's {when}, with a correlation of {correlation:.3f}, so the "
        "model sees what it is to forecast.",
        f"Unless these values really are known when a forecast is made, drop it or {options}.",
        float(correlation),
        _LEAK,
    )


def _correlations(
    pairs: list[tuple[TimeSeries, TimeSeries]], span: int, leads: np.ndarray
) -> np.ndarray:
    """Correlate covariates' changes with the targets' `leads` steps later, over all series."""
    sums: np.ndarray | float = 0.0
    for target, covariates in pairs:
        times = target.time_index[-_MOST_STEPS:]
        size = fft.next_fast_len(len(times) + len(leads), real=True)
        y, y_squared, y_known = _spectra(target, times, span, size)[..., None]
        x, x_squared, x_known = _spectra(covariates, times, span, size)[:, :, None].conj()
        terms = (y * x, y_squared * x_known, y_known * x_squared, y_known * x_known)
        sums = sums + np.stack([fft.irfft(term, size, axis=0)[leads] for term in terms])
    products, y_energy, x_energy, count = np.asarray(sums)
    if count.max() < _FEWEST_PAIRS:
        raise NotApplicable("the series are too short to tell a leak from a coincidence.")
    usable = (count >= _FEWEST_PAIRS) & (y_energy > 1e-6) & (x_energy > 1e-6)
    return np.where(usable, products / np.sqrt(np.where(usable, y_energy * x_energy, 1)), 0)


def _spectra(series: TimeSeries, times: pd.Index, span: int, size: int) -> np.ndarray:
    """Transform the changes, their squares and where they are known: (3, frequency, column)."""
    values = series.to_dataframe(copy=False).reindex(times)
    # Ranks see through any rescaling. Rounding keeps a calendar's repeats equal.
    ranks = ((values - values.mean()) / values.std()).round(6).rank(pct=True)
    changes = ranks.diff(span)
    known, changes = changes.notna(), (changes - changes.mean()).fillna(0)
    return fft.rfft(np.stack([changes, changes**2, known]), size, axis=1)


def constant_covariate(evidence: Evidence) -> Iterator[Finding]:
    """Find a covariate that took a single value in training, in all series."""
    data, columns, seen = evidence.training, {}, evidence.seen_until
    ends = [one.end_time() if seen is None else min(one.end_time(), seen) for one in data.series]
    if (start := min(one.start_time() for one in data.series)) > max(ends):
        raise NotApplicable("the data holds none of the training period.")
    for kind, many in data.by_kind().items():
        if kind != TARGET:
            values = np.concatenate(list(map(_extremes, many, ends, strict=True)))
            columns[kind.replace("_", " ")] = pd.DataFrame(values, columns=data.names()[kind])
    # In a single series, static covariates cannot help being constant.
    if len(data.series) > 1 and STATIC in evidence.history.layout.names:
        columns["static covariate"] = pd.concat([one.static_covariates for one in data.series])
    if not columns:
        raise NotApplicable("there are no covariates.")
    for kind, table in columns.items():
        for name in table.columns[table.nunique() == 1]:
            yield Finding(
                "constant_covariate",
                f"The {kind} '{name}' is constant.",
                f"Its only value from {start} to {max(ends)} is {table[name].dropna().iloc[0]}. "
                "Unless it varied in other training data, the model cannot have learnt its effect.",
                "Check its source, train on a period in which it varies, or drop it. If this is "
                "only part of the training data, pass all of it as the background.",
                1.0,
                2.0,
            )


def _extremes(series: TimeSeries, until: pd.Timestamp | int) -> np.ndarray:
    """Return each column's lowest and highest value up to a time; NaN if that is not covered."""
    values = series.values(copy=False)[: series.time_index.searchsorted(until, "right")]
    return np.stack([f.reduce(values, axis=0, initial=np.nan) for f in (np.fmin, np.fmax)])
