"""Computing everything that a report shows, each attribution once."""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np
import pandas as pd
import torch
import xarray as xr
from darts import TimeSeries
from tqdm.auto import tqdm

from darts_ext.explain.attribution.collect import collect, describe
from darts_ext.explain.attribution.totals import total_over_series
from darts_ext.explain.attribution.values import Attribution
from darts_ext.explain.cases.batch import Batch
from darts_ext.explain.cases.request import Request
from darts_ext.explain.cases.selection import listed
from darts_ext.explain.report.details import examine
from darts_ext.explain.report.intervals import Intervals
from darts_ext.explain.report.measurements import effects_by_step, measure
from darts_ext.explain.report.summary import Summaries, Summary
from darts_ext.explain.words.naming import Naming

MOST_FORECASTS, MOST_DETAILS = 5000, 10
_METHODS = ("integrated_gradients", "shapley")  # those that add up; occlusion checks them


def summarise_all(
    request: Request,
    method: str | None,
    naming: Naming,
    series_names: Sequence[str] | None,
    controllable: str | Collection[str],
    details: int,
    total: bool,
) -> tuple[Attribution, list[Summary]]:
    """Summarise each forecast, and examine those that differ most from their baseline.

    `ForecastExplainer.report` has the arguments. Totals come first.
    """
    components, reduce = request.function.components, request.function.reduce
    _check(len(request) * len(components), method, details, reduce)
    names = name_series(request.foreground.series, series_names)
    if total and reduce in ("max", "min"):
        request = _at_the_peak_of_the_total(request)
    comparison = request.batch([0]).comparisons[0].kind
    exactly = comparison in ("revision", "miss")  # as `explain_revision` and `explain_miss` do
    method, by = ("shapley", "variable") if exactly else (method, None)
    data = collect(request, method, partial(measure, describe(request)), by=by)
    places = _most_unusual_first(data)
    if len(places) <= details:
        places.sort()
    intervals, found = Intervals(request, comparison), []
    bounds = intervals.of_cases(data["curve"].values, {row for row, _ in places[:details]})
    each = Summaries(request, data, naming, intervals.levels)

    if total:
        totals = Summaries(request, total_over_series(data), naming, intervals.levels, reduce)
        for row, origin in enumerate(totals.data["origin"].values):
            cases = np.flatnonzero(data["origin"].values == origin)
            ends = intervals.of_total(totals.data["curve"].values[row], cases)
            steps = effects_by_step(request.narrowed(cases)).sum(axis=0) if row < details else None
            name = f"total of {len(cases):,} series"
            found += [totals.of(row, i, name, ends, steps) for i in range(len(components))]

    for row, column in tqdm(places[:details], "Examining", leave=False, unit="forecast", delay=2):
        own, examined = request.narrowed([row]), None
        if not exactly:  # the other checks are about inputs alone
            known = Attribution(each.attribution.data.isel(case=[row], component=[column]))
            alone = own.narrowed(components=[components[column]])
            examined = examine(alone, known, controllable, naming)
        name, [steps] = names[request.series[row]], effects_by_step(own)
        found.append(each.of(row, column, name, bounds.get(row), steps, examined))
    found += [each.of(row, i, names[request.series[row]]) for row, i in places[details:]]
    return each.attribution, found


def default_title(attribution: Attribution) -> str:
    """Name a report after what it explains."""
    names = attribution.data["component"].values
    what = ", ".join(names) if len(names) <= 3 else f"{len(names)} variables"
    forecasts = f"orecast{'s' * (attribution.data['forecast'].size > 1)} of {what}"
    leads = {"revision": "Revision of the f", "miss": "Error of the f", "what_if": "What if: the f"}
    return leads.get(attribution.data["comparison"].values[0], "F") + forecasts


def _at_the_peak_of_the_total(request: Request) -> Request:
    """Peaks do not add up, but the series' forecasts at the time of their total's peak do."""
    function, times = request.function, request.history.times
    starts = map(times, request.series.tolist(), request.positions, strict=True)
    origins = pd.unique(np.array(list(starts)))
    if len(origins) > 1 or len(function.components) > 1:
        raise ValueError(
            f"reduce={function.reduce!r} with total=True explains one peak. Pass one origin and "
            "one of `target_components`."
        )
    curve = torch.cat(list(request.narrowed(reduce=None).stream(_forecasts))).sum(0)
    step = int(curve.argmax() if function.reduce == "max" else curve.argmin())
    return request.narrowed(horizons=[function.horizons[step]], reduce="mean")


def _forecasts(batch: Batch) -> torch.Tensor:
    return batch.forecasts


def _most_unusual_first(data: xr.Dataset) -> list[tuple[int, int]]:
    """Order ``(case, component)`` by the gap to the baseline, in each component's typical range."""
    gaps = abs(data["forecast"] - data["baseline_forecast"]).values[:, 0]
    spreads = data["spread"].values.mean(axis=0)
    order = np.argsort(-gaps / np.where(spreads > 0, spreads, 1), axis=None, kind="stable")
    return [divmod(int(index), gaps.shape[1]) for index in order]


def name_series(panel: Sequence[TimeSeries], given: Sequence[str] | None) -> list[str]:
    """The user's names, else the text among the static covariates or in their own names."""
    if given is not None:
        names = list(map(str, listed(given)))
        if len(names) != len(panel):
            raise ValueError(
                f"There are {len(names)} `series_names` for {len(panel)} series. Give one for each."
            )
        return names
    tables = [one.static_covariates for one in panel]
    rows = [() if table is None else table.to_numpy(dtype=object)[0] for table in tables]
    texts = [", ".join(value for value in row if isinstance(value, str)) for row in rows]
    if len(panel) == 1 or len(set(texts) - {""}) == len(panel):
        return texts
    if len(set(own := [", ".join(one.components) for one in panel])) == len(panel):
        return own
    return [f"series {index}: {text}".removesuffix(": ") for index, text in enumerate(texts)]


def _check(forecasts: int, method: str | None, details: int, reduce: str | None) -> None:
    if forecasts > MOST_FORECASTS:
        raise ValueError(
            f"This report would hold {forecasts:,} forecasts; the limit is {MOST_FORECASTS:,}. Ask "
            "for fewer series, `origins` or `target_components`, or use `importance`."
        )
    if reduce is None:
        raise ValueError(
            "A report explains one number: use `reduce` 'mean', 'sum', 'max' or 'min'."
        )
    if method not in (None, *_METHODS):
        raise ValueError(f"A report's `method` must be one of {list(_METHODS)}, not {method!r}.")
    if not isinstance(details, int) or not 1 <= details <= MOST_DETAILS:
        raise ValueError(f"`details` must be from 1 to {MOST_DETAILS}, not {details!r}.")
