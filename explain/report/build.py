"""Computing everything that a report shows, each attribution once."""

from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np
from darts import TimeSeries
from tqdm.auto import tqdm

from darts_ext.explain.attribution.values import Attribution
from darts_ext.explain.cases.planned import Cases
from darts_ext.explain.cases.selection import listed
from darts_ext.explain.report.details import Details, examine
from darts_ext.explain.report.drivers import Variables
from darts_ext.explain.report.measurements import Measurements, measure
from darts_ext.explain.report.summary import Summary, summarise
from darts_ext.explain.words.naming import Labels, Naming, Units

MOST_FORECASTS, MOST_DETAILS = 5000, 10
_METHODS = ("integrated_gradients", "shapley")  # those that add up; occlusion checks them


def summarise_all(
    ask: Callable[..., Cases],
    method: str,
    units: Units,
    labels: Labels,
    series_names: Sequence[str] | None,
    controllable: str | Collection[str],
    details: int,
) -> tuple[Attribution, list[Summary]]:
    """Summarise each forecast, and examine those that differ most from their baseline.

    Parameters
    ----------
    ask
        `ForecastExplainer.cases` with the report's data and request filled in.
    method, units, labels, series_names, controllable, details
        As in `ForecastExplainer.report`.
    """
    cases = ask()
    components, panel = cases.function.components, cases.foreground.series
    _check(len(cases) * len(components), method, details)
    variables = Variables(cases, Naming(cases, units, labels))
    names = name_series(panel, series_names)
    attribution = Attribution.from_cases(ask(reduce="mean"), method)
    measured, owners = cases.map(partial(measure, variables.ids)), attribution.data["series"].values

    def look_closer(row: int, column: int) -> Details:
        series, origin, component = int(owners[row]), measured[row].origin, components[column]
        origins = [[origin] if index == series else [] for index in range(len(panel))]
        own = ask(origins=origins, target_components=component, reduce="mean")
        known = attribution.select(series, origin, component=component)
        return examine(own, known, controllable, variables.naming)

    places = _most_unusual_first(attribution, measured)
    if len(places) <= details:
        places.sort()
    chosen = tqdm(places[:details], "Examining", leave=False, unit="forecast", delay=2)
    examined = {place: look_closer(*place) for place in chosen}
    return attribution, [
        summarise(
            attribution,
            (row, column),
            measured[row],
            variables,
            names[owners[row]],
            examined.get((row, column)),
        )
        for row, column in places
    ]


def default_title(attribution: Attribution) -> str:
    """Name a report after what it forecasts."""
    names = attribution.data["component"].values
    what = ", ".join(names) if len(names) <= 3 else f"{len(names)} variables"
    return f"Forecast{'s' * (attribution.data['forecast'].size > 1)} of {what}"


def _most_unusual_first(
    attribution: Attribution, measured: list[Measurements]
) -> list[tuple[int, int]]:
    """Order ``(case, component)`` by the gap to the baseline, in each component's typical range."""
    data = attribution.data
    gaps = abs(data["forecast"] - data["baseline_forecast"]).values[:, 0]
    spreads = np.mean([[one.spread[name] for name in one.steps] for one in measured], axis=0)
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


def _check(forecasts: int, method: str, details: int) -> None:
    if forecasts > MOST_FORECASTS:
        raise ValueError(
            f"This report would hold {forecasts:,} forecasts; the limit is {MOST_FORECASTS:,}. Ask "
            "for fewer series, `origins` or `target_components`, or use `importance`."
        )
    if method not in _METHODS:
        raise ValueError(f"A report's `method` must be one of {list(_METHODS)}, not {method!r}.")
    if not isinstance(details, int) or not 1 <= details <= MOST_DETAILS:
        raise ValueError(f"`details` must be from 1 to {MOST_DETAILS}, not {details!r}.")
