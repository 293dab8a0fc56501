"""Baselines: the windows that a forecast's inputs are compared with.

A baseline is a function that takes the foreground and a batch of its cases, and returns the batch
with its baselines filled in. None of them depends on a seed.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from darts_ext.adapters.data.windows import time_at
from darts_ext.explain.cases.batch import Batch, Comparison
from darts_ext.explain.cases.history import History, moment_of
from darts_ext.explain.cases.origins import spread
from darts_ext.explain.cases.selection import Time, positions_of

Baseline = Callable[[History, Batch], Batch]
WINDOWS, CANDIDATES = 4, 28
_RECENT = {pd.Timedelta(days=1): CANDIDATES, pd.Timedelta(weeks=1): 8}  # seasons, by their length


class NoHistoryWarning(UserWarning):
    """A forecast has no earlier window to be compared with."""


class _Pool(NamedTuple):
    """The real windows among which one case's baselines are picked."""

    description: str
    source: History
    series: np.ndarray
    positions: np.ndarray


def usual(history: History, batch: Batch) -> Batch:
    """Recent windows at the same phase of the season."""
    return _pick("usual", history, batch, partial(_usual, history, batch))


def usual_weekday(history: History, batch: Batch) -> Batch:
    """Recent windows at the same time of the week."""
    first, week = history.data.series[0], pd.Timedelta(weeks=1)
    steps = history.position(0, first.start_time() + week) if first.has_datetime_index else 0
    if not steps or time_at(first, steps) != first.start_time() + week:
        raise ValueError(
            "baseline='usual_weekday' needs time steps that divide a week. Use 'usual'."
        )

    def pool(case: int) -> _Pool | None:
        text = "recent windows at the same time of the week"
        return _earlier(history, batch, case, text, steps, 8) or _usual(history, batch, case)

    return _pick("usual", history, batch, pool)


def any_time(history: History, batch: Batch) -> Batch:
    """Windows from the whole history, at any phase of the season."""
    text = "earlier windows at any time"
    return _pick("usual", history, batch, lambda case: _earlier(history, batch, case, text, 1))


def other_series(history: History, batch: Batch) -> Batch:
    """The windows of other series at the same origin, with their static covariates."""
    source = history.background or history
    if batch.function.scaling.fitted_on > 1:
        raise ValueError(
            "baseline='other_series' needs `data_transformers` that treat all series alike. Fit "
            "them with `global_fit=True`, or use baseline='usual'."
        )
    covered = [source.covered(series, 1) for series in range(len(source))]

    def pool(case: int) -> _Pool:
        series, origin = int(batch.series[case]), moment_of(batch.origins[case])
        own = history.in_background(series) or [series]
        others = np.setdiff1d(np.arange(len(source)), own if len(own) == 1 else [])
        found = [
            (other, position)
            for other in others[spread(len(others), CANDIDATES)]
            if (position := min(source.position(other, origin), covered[other].stop - 1))
            in covered[other]
        ]
        if not found:
            raise ValueError(
                f"No other series has a window by {origin} to compare series {series} with. Pass "
                "the whole panel as `background_series`, or use baseline='usual'."
            )
        return _Pool("other series at the same time", source, *np.transpose(found))

    return _pick("other_series", history, batch, pool)


def window_mean(history: History, batch: Batch) -> Batch:
    """Each variable flat at its mean over the window's own history."""
    layout = batch.layout
    before = (layout.lag < 0) | layout.static
    columns = [
        batch.inputs[:, before & (layout.variable_id == variable)]
        for variable in range(len(layout.variables))
    ]
    comparisons = [Comparison("flat", "the window's own mean")] * len(batch)
    has_begun = torch.from_numpy(batch.positions[:, None] + layout.lag >= 0)
    windows = _levels(batch, columns).where(
        has_begun, batch.inputs
    )  # a young series' padding stays
    return batch.against(windows, comparisons=comparisons)


def training_mean(history: History, batch: Batch) -> Batch:
    """Each variable flat at its mean before the origin, in the background or else the series."""
    windows = []
    for series, origin in zip(batch.series, map(moment_of, batch.origins), strict=True):
        source, members = history.background or history, history.in_background(series) or [series]
        if not any(source.position(member, origin) > 0 for member in members):
            source, members = history, [series]
        tables = (
            np.concatenate([source.values(kind, member, origin) for member in members], dtype=float)
            for kind in batch.layout.names
        )
        columns = [torch.tensor(column)[None] for table in tables for column in table.T]
        windows.append(_levels(batch, columns))
    comparisons = [Comparison("flat", "the background's mean")] * len(batch)
    return batch.against(torch.cat(windows), comparisons=comparisons)


def other_origin(history: History, batch: Batch, time: Time) -> Batch:
    """The same series' window at another origin."""
    try:
        panel = history.data.series
        positions = np.concatenate([positions_of([time], panel[i], i) for i in batch.series])
        windows = history.windows(batch.series, positions)
    except ValueError as error:
        raise ValueError(
            f"`baseline` must be one of {list(_NAMED)}, a Scenario or an origin, not {time!r}. "
            f"{error}"
        ) from None
    origin = time_at(panel[batch.series[0]], positions[0])
    comparison = Comparison("origin", f"the forecast from {origin}", (origin,))
    return batch.against(windows, comparisons=[comparison] * len(batch))


def anything(history: History, batch: Batch) -> Batch:
    """As `any_time`, with other series' static covariates, so that every input can vary.

    No such forecast was ever made, so this serves only results that quote none.
    """
    batch, static = any_time(history, batch), batch.layout.static
    sources = filter(None, [history, history.background])
    known = np.unique(np.concatenate([source.statics for source in sources]), axis=0)
    # A model that kept its one training series has seen no other values either.
    if len(known) == 1 and static.any() and not history.is_trained_on_one:
        warnings.warn(
            f"There is no other series to compare the static covariates {history.schema.static} "
            "with, so they get no importance. Pass the whole panel as `background_series`.",
            stacklevel=2,
        )
    turns = np.arange(len(batch.owners)) - batch.owners.searchsorted(batch.owners)
    places = (turns + 0.5) / batch.counts.numpy()[batch.owners] * len(known)
    windows = batch.baselines.clone()
    windows[:, static] = torch.from_numpy(known[places.astype(int)])
    return batch.against(windows, batch.owners)


_NAMED = {
    one.__name__: one
    for one in (usual, usual_weekday, any_time, other_series, window_mean, training_mean)
}


def find(baseline: Time | Baseline) -> Baseline:
    """Return the baseline of that name, or else the one at that origin."""
    if callable(baseline):
        return baseline
    return _NAMED.get(str(baseline), partial(other_origin, time=baseline))


def _usual(history: History, batch: Batch, case: int) -> _Pool | None:
    season, first, pool = history.season, history.data.series[0], None
    if season > 1:
        length = time_at(first, season) - first.start_time()
        count = _RECENT.get(length, WINDOWS if first.has_datetime_index else 8)
        text = "recent windows at the same time of the season"
        pool = _earlier(history, batch, case, text, season, count)
    if pool and len(pool.positions) > 1:  # one window would be luck
        return pool
    count = max(CANDIDATES, batch.layout.shape.input)
    return _earlier(history, batch, case, "recent windows", 1, count)


def _earlier(
    history: History, batch: Batch, case: int, text: str, period: int, count: int | None = None
) -> _Pool | None:
    """Pool the latest `count` windows that share a case's phase and end before its origin.

    They come from the background where the user named one, and else from the series itself.
    """
    series, origin = int(batch.series[case]), moment_of(batch.origins[case])
    # A window that is far shorter than the case's own would differ mainly by what it lacks.
    shortest = max(min(int(batch.positions[case]), batch.layout.shape.input) // 2, 1)
    supplies = [(history.background, history.in_background(series)), (history, [series])]
    for source, members in supplies:
        if source is None:
            continue
        found = []
        for member in np.take(members, spread(len(members), CANDIDATES)):
            position, covered = source.position(member, origin), source.covered(member, shortest)
            last = min(position - max(history.reach, 1), covered.stop - 1)
            own = range(last - (last - position) % period, covered.start - 1, -period)[:count]
            found += [(member, own[place]) for place in spread(len(own), CANDIDATES)]
        if found:
            return _Pool(text, source, *np.array(found)[spread(len(found), CANDIDATES)].T)
    return None


def _pick(kind: str, history: History, batch: Batch, pool: Callable[[int], _Pool | None]) -> Batch:
    """Give each case the few windows of its pool whose mean is nearest to that of them all."""
    pools, layout = {case: pool(case) for case in range(len(batch))}, batch.layout
    windows = batch.inputs.new_full((len(batch), CANDIDATES, len(layout)), torch.nan)
    gaps = torch.full(windows.shape[:2], torch.inf)
    for source in filter(None, [history, history.background]):
        if own := {case: one for case, one in pools.items() if one and one.source is source}:
            places = [(case, i) for case, one in own.items() for i in range(len(one.series))]
            series, positions = (np.concatenate([one[i] for one in own.values()]) for i in (2, 3))
            found, cells = source.windows(series, positions), tuple(torch.tensor(places).T)
            found = batch.function.as_read(found, batch.series[cells[0].numpy()])
            windows[cells], gaps[cells] = found, (found.isnan() & ~batch.hidden).sum(-1).float()
    comparisons = [Comparison("flat", "the window's own mean")] * len(batch)
    if lacking := [case for case, one in pools.items() if one is None]:
        warnings.warn(
            "There is no whole window before the origin to compare with, so the baseline is the "
            "window's own mean, which tends to understate covariates. Pass more history, or "
            "`background_series`.",
            NoHistoryWarning,
            stacklevel=2,
        )
        windows[lacking, 0], gaps[lacking, 0] = window_mean(history, batch).baselines[lacking], 0

    # The windows with the fewest gaps; only whole ones, if there are any and the model needs them.
    fewest = gaps.sort().values[:, :WINDOWS]
    most = fewest[:, -1:].where(history.reads_gaps | (fewest[:, :1] > 0), 0)
    chosen = _matching_the_mean(batch, windows, (gaps <= most) & gaps.isfinite())
    for case, one in pools.items():
        if one:
            picks = chosen[case].numpy().nonzero()[0]
            real = list(zip(one.series[picks].tolist(), one.positions[picks], strict=True))
            origins = tuple(moment_of(one.source.times(*window)) for window in real)
            foreign = kind != "usual" or len(history.in_background(batch.series[case])) > 1
            others = tuple(series for series, _ in real) if foreign else ()
            comparisons[case] = Comparison(kind, one.description, origins, others)
    return batch.against(windows[chosen], chosen.numpy().nonzero()[0], comparisons=comparisons)


def _matching_the_mean(batch: Batch, windows: Tensor, allowed: Tensor) -> Tensor:
    """Mark up to four of each case's ``(candidates, inputs)``, by their distance from the mean.

    Each variable counts the same before and after the origin, once step by step and once by its
    level. A category counts by whether it is the commonest one.
    """
    values = windows.where(allowed[..., None] & ~batch.hidden, torch.nan)
    coded = values[..., batch.layout.categorical]
    common = (coded == coded.mode(1, keepdim=True).values).double()
    values[..., batch.layout.categorical] = common.where(~coded.isnan(), torch.nan)
    level = values.nanmean(1, keepdim=True)
    away = (values - level).nan_to_num()
    away = away.where(away.abs() > 1e-12 * level.abs(), 0)  # a constant's rounding
    ids = torch.from_numpy(batch.layout.groups("variable"))
    averaging = torch.nn.functional.one_hot(ids).double() / ids.bincount()
    scale = (away.square().sum(1, keepdim=True) @ averaging).sqrt().clamp(min=1e-300)
    away = away / scale[..., ids]
    features = torch.cat([away / ids.bincount()[ids].sqrt(), away @ averaging], dim=-1)
    # Rounded, so that ties fall the same way in every batch.
    products = (features @ features.mT).round(decimals=9)

    chosen, cases = torch.zeros_like(allowed), torch.arange(len(allowed))
    picks: list[Tensor] = []
    for turn in range(3 * WINDOWS):  # pick greedily, then reconsider each pick twice
        if turn >= WINDOWS:
            chosen[cases, picks[turn - WINDOWS]] = False
        distance = products.diagonal(0, 1, 2) + 2 * (products * chosen[:, None]).sum(-1)
        picks.append(distance.where(allowed & ~chosen, torch.inf).argmin(1))
        chosen[cases, picks[-1]] = True
    return torch.where(allowed.sum(1, keepdim=True) <= WINDOWS, allowed, chosen)


def _levels(batch: Batch, columns: list[Tensor]) -> Tensor:
    """Hold each variable at the mean of its ``(cases, steps)``, or a category at its mode."""
    layout = batch.layout
    categorical = layout.categorical[np.unique(layout.variable_id, return_index=True)[1]]
    levels = [
        column.mode().values if coded and column.numel() else column.nanmean(-1)
        for column, coded in zip(columns, categorical, strict=True)
    ]
    return torch.stack(levels, dim=-1)[:, layout.variable_id]
