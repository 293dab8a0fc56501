"""Baselines: the windows that a forecast's inputs are compared with."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from darts_ext.adapters.data.windows import time_at
from darts_ext.adapters.fitted.flat_inputs import STATIC
from darts_ext.explain.cases.background import History, origins_of
from darts_ext.explain.cases.selection import Time, positions_of

_WINDOWS = 4
_MOST_CANDIDATES = 4096
_WEEK = 7  # seasons, where the season is a day
_RECENT_SEASONS = 8 * _WEEK


class NoHistoryWarning(UserWarning):
    """A forecast has no earlier window to be compared with."""


@dataclass(frozen=True)
class Query:
    """What a baseline may know of the forecast that it is for.

    Attributes
    ----------
    inputs, origin, series
        The forecast's ``(inputs,)``, its origin and its series' position.
    own, background
        The history of that series in the foreground, and the histories that stand for it.
    other_statics
        The other series' static covariates, ``(sets, static inputs)``; its own if none is known.
    season
        Steps in a season.
    rng
        Seeded by the origin.
    """

    inputs: Tensor
    origin: pd.Timestamp | int
    series: int
    own: History
    background: list[History]
    other_statics: Tensor
    season: int
    rng: np.random.Generator


@dataclass(frozen=True)
class Baseline:
    """``(baselines, inputs)`` windows, what they are in words, and their origins if any."""

    windows: Tensor
    description: str
    origins: tuple[pd.Timestamp | int, ...] = ()


def usual(query: Query) -> Baseline:
    """Recent real windows at the same phase of the season."""
    span = max(_RECENT_SEASONS * query.season, 8 * query.own.layout.shape.input)
    if query.season == 1:
        return _real(query, "recent windows", 1, span) or _flat_instead(query)
    return _real(query, "recent windows at the same time of the season", query.season, span) or (
        any_time(query)
    )


def usual_weekday(query: Query) -> Baseline:
    """Recent real windows at the same time of the week."""
    own, origin = query.own, query.origin
    later = origin + pd.Timedelta(weeks=1) if isinstance(origin, pd.Timestamp) else None
    if later is None or time_at(own.series, own.position(later)) != later:
        raise ValueError(
            "baseline='usual_weekday' needs time steps that divide a week. Use 'usual'."
        )
    steps = own.position(later) - own.position(origin)
    return _real(query, "recent windows at the same time of the week", steps, 8 * steps) or (
        usual(query)
    )


def any_time(query: Query) -> Baseline:
    """Real windows from the whole history, spread over the phases of the season."""
    return _real(query, "earlier windows at any time", 1, None) or _flat_instead(query)


def window_mean(query: Query) -> Baseline:
    """Each variable flat at its mean over the window's own history."""
    parts, length = query.own.layout.split(query.inputs), query.own.layout.shape.input
    history = {kind: part[:length] for kind, part in parts.items() if kind != STATIC}
    return _flat(query, history, "the window's own mean")


def training_mean(query: Query) -> Baseline:
    """Each variable flat at its mean over the background before the origin."""
    pieces = [history.before(query.origin) for history in query.background]
    if not any(len(piece["target"]) for piece in pieces):
        pieces = [query.own.before(query.origin)]
    joined = {kind: torch.cat([piece[kind] for piece in pieces]) for kind in pieces[0]}
    return _flat(query, joined, "the background's mean")


def other_origin(query: Query, time: Time) -> Baseline:
    """The same series' window at another origin."""
    try:
        position = int(positions_of([time], query.own.series, query.series)[0])
        window = query.own.window(position)
    except ValueError as error:
        raise ValueError(
            f"`baseline` must be one of {list(_BASELINES)} or an origin, not {time!r}. {error}"
        ) from None
    origins = origins_of([(query.own, position)])
    return Baseline(window[None], f"the forecast from {origins[0]}", origins)


_BASELINES = {b.__name__: b for b in (usual, usual_weekday, any_time, window_mean, training_mean)}


def find(baseline: Time) -> Callable[[Query], Baseline]:
    """Return the baseline of that name, or else the one at that origin."""
    return _BASELINES.get(str(baseline), partial(other_origin, time=baseline))


def _real(query: Query, description: str, period: int, span: int | None) -> Baseline | None:
    """Draw real windows from the background, else from the series' own history."""
    drawn = _draw(query, query.background, period, span) or _draw(query, [query.own], period, span)
    if not drawn:
        return None
    windows = torch.stack([history.window(position) for history, position in drawn])
    others, static = query.other_statics, query.own.layout.static
    windows[:, static] = others[_spread(len(others), len(drawn), query.rng)]
    return Baseline(windows, description, origins_of(drawn))


def _draw(
    query: Query, histories: list[History], period: int, span: int | None
) -> list[tuple[History, int]]:
    """Draw windows with as few gaps as possible, spread over the days of the week."""
    # In a random order, so that a large panel is not searched to its end.
    order = query.rng.permutation(len(histories))
    supply = ((histories[i], histories[i].earlier(query.origin, period, span)) for i in order)
    chosen = [
        (history, query.rng.choice(own, _MOST_CANDIDATES) if len(own) > _MOST_CANDIDATES else own)
        for history, own in islice((pair for pair in supply if len(pair[1])), _WINDOWS)
    ]
    if not chosen:
        return []
    owner = np.repeat(np.arange(len(chosen)), [len(positions) for _, positions in chosen])
    positions = np.concatenate([positions for _, positions in chosen])
    gaps = np.concatenate([history.gaps(own) for history, own in chosen])
    back = np.concatenate([history.position(query.origin) - own for history, own in chosen])

    # Whole windows if there are any, since most models can read no other.
    best = np.flatnonzero(gaps <= (np.sort(gaps)[:_WINDOWS][-1] if gaps.all() else 0))
    # Evenly spaced picks from a list sorted by phase cannot all land on a weekend, or at night.
    phase = back // period % _WEEK if period > 1 else back % query.season
    best = best[np.lexsort((query.rng.random(len(best)), phase[best]))]
    picks = best[_spread(len(best), min(_WINDOWS, len(best)), query.rng)]
    return [(chosen[owner[pick]][0], int(positions[pick])) for pick in picks]


def _spread(size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Pick `count` evenly spaced positions below `size`, from a random start."""
    return ((np.arange(count) + rng.random()) * size / count).astype(int)


def _flat(query: Query, values: dict[str, Tensor], description: str) -> Baseline:
    """Hold each variable at the mean of its ``(steps, variables)``, or a category at its mode."""
    layout, values = query.own.layout, values | {STATIC: query.other_statics}
    columns = [column[~column.isnan()] for kind in layout.names for column in values[kind].T]
    categorical = layout.categorical[np.unique(layout.variable_id, return_index=True)[1]]
    levels = [
        column.mode().values if coded and len(column) else column.mean()
        for column, coded in zip(columns, categorical, strict=True)
    ]
    return Baseline(torch.stack(levels)[None, layout.variable_id], description)


def _flat_instead(query: Query) -> Baseline:
    warnings.warn(
        "There is no whole window before the origin to compare with, so the baseline is the "
        "window's own mean, which tends to understate covariates. Pass more history, or "
        "`background_series`.",
        NoHistoryWarning,
        stacklevel=2,
    )
    return window_mean(query)
