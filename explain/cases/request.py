"""Which forecasts to explain and against what, served a batch at a time."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from joblib import Parallel, delayed, effective_n_jobs
from tqdm.auto import tqdm

from darts_ext.adapters.backtesting import seen_until
from darts_ext.adapters.fitted.data_transformers import Scaling
from darts_ext.adapters.fitted.flat_inputs import PAST, TARGET
from darts_ext.adapters.fitted.function import ForecastFunction
from darts_ext.adapters.fitted.model_data import window_shape
from darts_ext.explain.cases import baselines
from darts_ext.explain.cases.batch import Batch, Case
from darts_ext.explain.cases.history import History, moment_of
from darts_ext.explain.cases.selection import (
    Origins,
    read_components,
    read_horizons,
    read_origins,
)
from darts_ext.explain.cases.sources import Given, Sources

_NUMBERS_PER_BATCH = 2**22
_MOST_CASES = 512
_INTERMITTENT = 0.1  # the share of steps that are zero in only one of two seasons in a row


class Request(Sequence[Case]):
    """The forecasts that were asked for, series by series. `ForecastExplainer.cases` makes one.

    Parameters
    ----------
    sources
        The model, with its background and transformers.
    given, horizons, components, origins, output, reduce
        As in `ForecastExplainer.explain`.

    Attributes
    ----------
    foreground, history
        The data as it was given, and as a supply of windows.
    function, layout
        The model as a function, and the order of its inputs.
    baseline
        What gives the cases their baselines: at first the window's mean, which needs no history.
    series, positions
        For each case, the series' number and the origin's position in it.
    seen_until
        The last time in the model's training data, if it remembers.
    freq
        The series' frequency, as a pandas alias or an integer step.
    """

    @torch.inference_mode(False)
    def __init__(
        self,
        sources: Sources,
        given: Given,
        horizons: int | Sequence[int] | None = None,
        components: str | Sequence[str] | None = None,
        origins: Origins = None,
        output: float | str | None = 0.5,
        reduce: str | None = None,
    ) -> None:
        self.sources, model = sources, sources.model
        self.baseline: baselines.Baseline = baselines.window_mean
        steps = read_horizons(horizons, window_shape(model))
        last = max(steps[-1], window_shape(model).output)
        scaling = Scaling(sources.data_transformers)
        self.foreground, background = sources.data(given)
        try:
            behind = History(model, background, last, scaling) if background else None
        except ValueError as error:
            raise ValueError(f"In the background: {error}") from None
        self.history = history = History(model, self.foreground, last, scaling, behind)
        if scaling.fitted_on > len(history):
            scaling.places = [_place(history, i, scaling.fitted_on) for i in range(len(history))]
        self.layout = history.layout
        self.freq: str | int = getattr(history.freq, "freqstr", history.freq)

        self.seen_until = seen_until(model, history.data.series[0])
        positions = read_origins(origins, history, self.seen_until)
        self.series = np.repeat(np.arange(len(positions)), [len(own) for own in positions])
        self.positions = np.concatenate(positions).astype(int)
        self._windows = history.open(self.series, self.positions)
        self._places = np.arange(len(self.series))  # in `_windows`
        self._check_past_covariates()
        if output is None:
            output = "mean" if reduce == "sum" and self.is_intermittent else 0.5
        names = read_components(components, self.layout.names[TARGET])
        self.function = ForecastFunction(model, self.layout, steps, names, output, reduce, scaling)

    def __len__(self) -> int:
        return len(self.series)

    def __getitem__(self, index: Any) -> Any:
        cases = range(len(self))[index]
        return [self[i] for i in cases] if isinstance(cases, range) else Case(self.batch([cases]))

    @cached_property
    def is_intermittent(self) -> bool:
        """Whether the targets are often zero at times that do not repeat with the season."""
        lag, changes = self.history.season, []
        for series, first in zip(*np.unique(self.series, return_index=True), strict=True):
            values = self.history.values(TARGET, series)[: self.positions[first]][-1000 - lag :]
            known = ~np.isnan(values[lag:] + values[:-lag])
            changes.append(((values[lag:] == 0) != (values[:-lag] == 0))[known])
        every = np.concatenate(changes)
        return bool(every.sum() > _INTERMITTENT * len(every))

    def narrowed(
        self,
        cases: Sequence[int] | np.ndarray | None = None,
        baseline: baselines.Baseline | None = None,
        **asking: Any,
    ) -> Self:
        """Return a request for some of the cases, with another baseline or for other outputs."""
        twin = copy.copy(self)
        twin.function, twin.baseline = self.function.asking(**asking), baseline or self.baseline
        if cases is not None:
            twin.series, twin.positions = self.series[cases], self.positions[cases]
            twin._places = self._places[cases]
        return twin

    def parts(self, fewest: int = 1) -> list[range]:
        """Cut the cases into at least `fewest` batches, each of which needs little memory."""
        per_case = len(self.layout) * max(4 * math.prod(self.function.shape), baselines.CANDIDATES)
        size = min(max(_NUMBERS_PER_BATCH // per_case, 1), _MOST_CASES, -(-len(self) // fewest))
        return [range(len(self))[first : first + size] for first in range(0, len(self), size)]

    @torch.inference_mode(False)
    def batch(self, cases: Sequence[int]) -> Batch:
        """Return some cases with their baselines."""
        batch = self.baseline(self.history, self.read(cases))
        # A model drops a glitch all at once, and no gradient would show that jump.
        inputs = self.function.as_read(batch.inputs, batch.series)
        windows = self.function.as_read(batch.baselines, batch.series[batch.owners])
        batch = replace(batch, inputs=inputs, baselines=windows)
        _check_gaps(batch)
        return batch

    def read(self, cases: Sequence[int]) -> Batch:
        """Return some cases, as yet without baselines."""
        history, layout, places = self.history, self.layout, self._places[cases]
        series, positions = self.series[cases], self.positions[cases]
        lags = np.arange(-layout.shape.input, history.span)
        timelines = [history.times(i, at + lags) for i, at in zip(series, positions, strict=True)]
        inputs = layout.from_batch(self._windows.batch(places)) + history.drift(series, positions)
        return Batch(
            self.function,
            self._rows,
            torch.from_numpy(history.hidden),
            series,
            positions,
            np.stack(timelines),
            inputs,
            layout.truth(self._windows, places),
            self.sources.random_state,
        )

    def stream[Result](self, function: Callable[[Batch], Result]) -> Iterator[Result]:
        """Apply a function to each batch, on the explainer's workers, and yield in order."""
        workers = min(effective_n_jobs(self.sources.n_jobs), len(self))
        parts = self.parts(workers)
        bar = tqdm(
            desc="Explaining", total=len(self), leave=False, disable=len(parts) == 1, delay=2
        )
        with bar, Parallel(workers) as parallel:
            # In rounds, since not every joblib backend can hand back results as they come.
            for first in range(0, len(parts), workers):
                batches = [self.batch(part) for part in parts[first : first + workers]]
                yield from parallel(delayed(_apply)(function, one, workers > 1) for one in batches)
                bar.update(sum(map(len, batches)))

    @cached_property
    def _rows(self) -> int:
        first = self.layout.from_batch(self._windows.batch([0]))[0]
        return self.function.rows_per_pass(first.nan_to_num())

    def _check_past_covariates(self) -> None:
        """Refuse to read what was measured after an origin. At the series' end, nothing was."""
        layout, panel = self.layout, self.foreground.series
        measured = (layout.kind == PAST) & ~np.char.startswith(layout.column, "darts_enc_")
        beyond = layout.lag[measured & ~self.history.hidden].max(initial=-1) + 1
        if beyond and (self.positions < [len(panel[i]) for i in self.series]).any():
            raise ValueError(
                f"A forecast of {layout.steps} steps would read past covariates from after its "
                f"origin, which leaks the future. Use `horizons` up to {layout.steps - beyond}, or "
                "a model with a longer `output_chunk_length`."
            )


def _place(history: History, series: int, count: int) -> int:
    """Find a series among the `count` that the transformers were fitted on."""
    if len(history.background or ()) != count or len(found := history.in_background(series)) > 1:
        raise ValueError(
            f"`data_transformers` were fitted on {count} series, and it is not clear which of "
            f"them series {series} is. Pass all {count}, in that order, as `background_series`."
            " Or pass them as the foreground, with an empty list of `origins` for the others."
        )
    return found[0]


def _check_gaps(batch: Batch) -> None:
    """Refuse gaps where the model turns them into a NaN forecast."""
    gaps = torch.cat([batch.inputs, batch.baselines]).isnan() & ~batch.hidden
    if batch.function.reads_gaps or not gaps.any():
        return
    broken = ~torch.cat([batch.forecasts, batch.baseline_forecasts]).isfinite().flatten(1).all(1)
    for row, index in (gaps & broken[:, None]).nonzero()[:1].tolist():
        case, layout = np.append(np.arange(len(batch)), batch.owners)[row], batch.layout
        time = moment_of(batch.timelines[case, layout.lag[index] + layout.shape.input])
        raise ValueError(
            f"Series {batch.series[case]}: {str(layout.variable[index])!r} is missing "
            f"{f'at {time}' if row < len(batch) else 'in the baseline'}, and this model cannot "
            "forecast from gaps. Fill them, for example with Darts' MissingValuesFiller."
        )


@torch.inference_mode(False)
def _apply[Result](function: Callable[[Batch], Result], batch: Batch, in_parallel: bool) -> Result:
    return function(replace(batch, function=batch.function.copy()) if in_parallel else batch)
