"""The forecasts of one request, made into cases one at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import torch
from darts.utils.utils import generate_index
from joblib import Parallel, delayed, effective_n_jobs
from torch import Tensor
from tqdm.auto import tqdm

from darts_ext.adapters.data.windows import time_at
from darts_ext.adapters.fitted.flat_inputs import TARGET
from darts_ext.adapters.fitted.function import ForecastFunction
from darts_ext.adapters.fitted.model_data import position_slopes, unseen_inputs, window_shape
from darts_ext.explain.cases import baselines
from darts_ext.explain.cases.case import Case
from darts_ext.explain.cases.panel import Panel
from darts_ext.explain.cases.request import Request
from darts_ext.explain.cases.selection import read_components, read_horizons, read_origins
from darts_ext.explain.cases.sources import Sources

Result = TypeVar("Result")
_CASES_PER_TASK = 32  # the model travels to a worker once per task


class Cases(Sequence[Case]):
    """A lazy sequence of `Case`, series by series. `ForecastExplainer.cases` makes one.

    Parameters
    ----------
    sources, request
        The model with its background, and what is asked of it.
    random_state, n_jobs
        As in `ForecastExplainer`.

    Attributes
    ----------
    function, layout
        The model as a function, and the order of its inputs.
    panel, foreground
        All the data, and the part of it that is explained.
    freq, season_length
        The series' frequency, as a pandas alias or an integer step, and the steps in a season.
    """

    @torch.inference_mode(False)
    def __init__(self, sources: Sources, request: Request, random_state: int, n_jobs: int) -> None:
        model, self.random_state, self.n_jobs = sources.model, random_state, n_jobs
        steps = read_horizons(request.horizons, window_shape(model))
        self.panel = panel = Panel(sources, request.data, steps[-1])
        self.foreground, self.layout = panel.foreground, panel.layout
        freq, self.season_length = self.foreground.series[0].freq, panel.season_length
        self.freq: str | int = freq if isinstance(freq, int) else freq.freqstr
        components = read_components(request.target_components, self.layout.names[TARGET])
        self.function = ForecastFunction(
            model, self.layout, steps, components, request.output, request.reduce, panel.scaling
        )
        self._find_baseline = baselines.find(request.baseline)

        hidden = unseen_inputs(model, self.layout)
        self._hidden = torch.from_numpy(hidden)
        origins = read_origins(
            request.origins, self.foreground.series, self.layout.shape, steps[-1]
        )
        self._series = np.repeat(np.arange(len(origins)), [len(own) for own in origins])
        asked = self.foreground.take(np.unique(self._series).tolist())
        self._windows = self.layout.windows(
            asked.series,
            asked.past,
            asked.future,
            origins=[own for own in origins if len(own)],
            schema=panel.schema,
            future_reach=int(self.layout.lag[~hidden & ~self.layout.static].max()) + 1,
        )

    def __len__(self) -> int:
        return len(self._windows)

    @torch.inference_mode(False)
    def __getitem__(self, index: Any) -> Any:
        rows = range(len(self))[index]
        return [self._case(row) for row in rows] if isinstance(rows, range) else self._case(rows)

    @property
    def texts(self) -> dict[str, list[str]]:
        """The text that each code stands for, in the static covariates that hold text."""
        schema = self.panel.schema
        return {name: known for name, known in schema.categories.items() if schema.is_text(name)}

    def map(self, function: Callable[[Case], Result]) -> list[Result]:
        """Apply a function to each case, on `n_jobs` workers, and return the results in order."""
        return list(self.stream(function))

    def stream(self, function: Callable[[Case], Result]) -> Iterator[Result]:
        """Like `map`, but yield the results as they come. Long work shows a progress bar."""
        quiet = len(self) == 1
        with tqdm(
            desc="Explaining", total=len(self), leave=False, mininterval=1, disable=quiet, delay=2
        ) as bar:
            for result in self._results(function):
                yield result
                bar.update()

    def _results(self, function: Callable[[Case], Result]) -> Iterator[Result]:
        workers = min(effective_n_jobs(self.n_jobs), len(self))
        if workers == 1:
            yield from (_apply(function, case) for case in self)
            return
        size = min(_CASES_PER_TASK, -(-len(self) // workers))
        with Parallel(self.n_jobs) as parallel:
            # In rounds, since not every joblib backend can hand back results as they come.
            for first in range(0, len(self), size * workers):
                starts = range(first, min(first + size * workers, len(self)), size)
                for done in parallel(delayed(_task)(function, self[i : i + size]) for i in starts):
                    yield from done

    def _case(self, row: int) -> Case:
        series, position = int(self._series[row]), int(self._windows.origin[row])
        target, shape, inputs = self.foreground.series[series], self.layout.shape, self._inputs(row)
        timeline = generate_index(
            time_at(target, position - shape.input),
            length=shape.input + shape.shift + self._windows.steps,
            freq=target.freq,
        )
        origin = timeline[shape.input]
        seed = _seed(self.random_state, origin)
        baseline = self._find_baseline(self.panel.query(inputs, origin, series, seed))
        case = Case(
            function=self.function,
            series=series,
            timeline=timeline,
            inputs=inputs,
            baselines=torch.where(self._hidden, inputs, baseline.windows),
            baseline=baseline.description,
            baseline_origins=baseline.origins,
            hidden=self._hidden,
            truth=self.function.select(self.layout.truth(self._windows, [row])[0]),
            seed=seed,
            rows=self._rows,
        )
        _check_gaps(case)
        return case

    def _inputs(self, row: int) -> Tensor:
        series, position = self._series[row], self._windows.origin[row]
        back = len(self.foreground.series[series]) - position
        drift = back * position_slopes(self.layout, self.foreground, series)
        return self.layout.from_batch(self._windows.batch([row]))[0] + torch.from_numpy(drift)

    @cached_property
    def _rows(self) -> int:
        return self.function.rows_per_pass(self._inputs(0).nan_to_num())


def _seed(random_state: int, origin: pd.Timestamp | int) -> int:
    key = np.random.SeedSequence([random_state, *str(origin).encode()])
    return int(key.generate_state(1)[0])


def _check_gaps(case: Case) -> None:
    """Refuse gaps where the model turns them into a NaN forecast."""
    gaps = torch.cat([case.inputs[None], case.baselines]).isnan() & ~case.hidden
    if not gaps.any() or case.forecasts.isfinite().all():
        return
    row, index = gaps.nonzero()[0].tolist()
    where = "in every baseline window" if row else f"at {case.times([case.layout.lag[index]])[0]}"
    raise ValueError(
        f"Series {case.series}: {str(case.layout.variable[index])!r} is missing {where}, and this "
        "model cannot forecast from gaps. Fill them, for example with Darts' MissingValuesFiller."
    )


@torch.inference_mode(False)
def _apply(function: Callable[[Case], Result], case: Case) -> Result:
    return function(case)


def _task(function: Callable[[Case], Result], cases: list[Case]) -> list[Result]:
    own = cases[0].function.copy()  # modules cache during a pass, so threads cannot share one
    return [_apply(function, replace(case, function=own)) for case in cases]
