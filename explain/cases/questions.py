"""Requests that compare a forecast with a scenario, an earlier forecast or what happened."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from darts_ext.adapters.fitted.model_data import window_shape
from darts_ext.explain.cases import baselines
from darts_ext.explain.cases.batch import Batch, Comparison
from darts_ext.explain.cases.history import History, moment_of
from darts_ext.explain.cases.request import Request
from darts_ext.explain.cases.scenario import Scenario
from darts_ext.explain.cases.selection import Time, positions_of


def against(request: Request, baseline: Time | Scenario | baselines.Baseline) -> Request:
    """Compare with a scenario, a named baseline or another origin."""
    if not isinstance(baseline, Scenario):
        return request.narrowed(baseline=baselines.find(baseline))
    return _with(request, baseline, Comparison("scenario", f"the scenario: {baseline.description}"))


def supposing(request: Request, scenario: Scenario) -> Request:
    """Forecast in a scenario, and compare that with the forecast from the real inputs."""

    def swap(batch: Batch) -> Batch:
        outcomes = torch.full_like(batch.outcomes, torch.nan)  # nothing happened in the scenario
        return replace(batch, inputs=batch.baselines, baselines=batch.inputs, outcomes=outcomes)

    text = f"the real inputs, without the scenario: {_scenario(scenario).description}"
    return _with(request, scenario, Comparison("what_if", text), swap)


def miss(request: Request, actual: Scenario | None) -> Request:
    """Compare with what happened, by way of the forecast from the inputs as they turned out."""

    def anchor(batch: Batch) -> Batch:
        for case in request.function.select(batch.outcomes).isnan().flatten(1).all(1).nonzero()[:1]:
            raise ValueError(
                f"Series {batch.series[case]} lacks values for the forecast from "
                f"{moment_of(batch.origins[case])}, so its error is unknown. Pass the series with "
                "what happened and that origin as `origins`, or `horizons` that leave out the gaps."
            )
        return replace(batch, anchors=batch.outcomes)

    return _with(
        request,
        Scenario() if actual is None else actual,
        Comparison("miss", "what happened"),
        anchor,
    )


def revision(
    ask: Callable[..., Request],
    horizons: int | Sequence[int] | None,
    previous_origin: Time,
    previous: Scenario | None,
) -> Request:
    """Compare with an earlier forecast of the same times, by way of the inputs that it had.

    `ask` makes the request for some `horizons`, which by default are those that both forecasts
    have within their output chunk.
    """
    request = ask(horizons=horizons)
    previous = Scenario() if previous is None else _scenario(previous)
    panel = request.foreground.series
    before = [positions_of([previous_origin], panel[i], i)[0] for i in request.series.tolist()]
    distance, *others = np.unique(request.positions - before).tolist()
    if others or distance < 0:
        raise ValueError(
            f"A revision compares one origin with an earlier one, and {previous_origin} is not the "
            "same number of steps before each of `origins`. Pass one later time as `origins`."
        )
    if horizons is None and distance < (chunk := window_shape(request.sources.model).output):
        request = ask(horizons=range(1, chunk - distance + 1))
    steps = request.function.horizons[-1]
    origins = [[previous_origin] if i in request.series else [] for i in range(len(panel))]
    earlier = ask(
        horizons=range(distance + 1, distance + steps + 1),
        origins=origins,
        components=None,
        output=request.function.output.choice,
        reduce=None,
    )
    earlier = earlier.narrowed(baseline=partial(_compared, previous, Comparison("", ""), None))
    forecasts = torch.cat(list(earlier.stream(_baseline_forecasts)))
    anchors = torch.nn.functional.pad(
        forecasts, (0, 0, 0, request.layout.steps - steps), value=np.nan
    )

    def anchor(batch: Batch) -> Batch:
        return replace(batch, anchors=anchors[request.series.searchsorted(batch.series)])

    origin = moment_of(earlier.batch([0]).origins[0])
    comparison = Comparison("revision", f"the forecast from {origin}", (origin,))
    return _with(request, previous, comparison, anchor)


def _with(
    request: Request,
    scenario: Scenario,
    comparison: Comparison,
    finish: Callable[[Batch], Batch] | None = None,
) -> Request:
    """Make a scenario the baseline, and refuse one with a part that changes none of the inputs."""
    scenario, idle = _scenario(scenario), None
    for cases in request.parts():
        _, met = scenario.apply(request.history, request.read(cases))
        idle = [part for part in (met if idle is None else idle) if not met[part]]
        if not idle:
            break
    if idle:
        raise ValueError(
            f"The scenario's {idle[0]} meets none of the times that these forecasts read. Check "
            "its times against `origins`; to change the past, give `between`."
        )
    return request.narrowed(baseline=partial(_compared, scenario, comparison, finish))


def _compared(
    scenario: Scenario,
    comparison: Comparison,
    finish: Callable[[Batch], Batch] | None,
    history: History,
    batch: Batch,
) -> Batch:
    batch = batch.against(scenario.apply(history, batch)[0], comparisons=[comparison] * len(batch))
    return finish(batch) if finish else batch


def _baseline_forecasts(batch: Batch) -> Tensor:
    return batch.baseline_forecasts


def _scenario(given: object) -> Scenario:
    if not isinstance(given, Scenario):
        raise TypeError(
            f"Expected a Scenario, not a {type(given).__name__}. Wrap the data, as in "
            "`Scenario(future_covariates=weather)`."
        )
    return given
