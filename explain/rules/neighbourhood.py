"""Small, readable changes to one window, and the features that describe them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from darts_ext.adapters.fitted.flat_inputs import PAST, TARGET
from darts_ext.explain.cases.batch import Case
from darts_ext.explain.cases.request import Request
from darts_ext.explain.words.naming import Naming, is_encoded
from darts_ext.explain.words.segments import name_segments

_SHIFT = 0.5  # over the variable's standard deviation; twice that if it is controllable
_SCALING = 0.2
_BLANKED = 0.1  # the chance that a segment takes a baseline's values
_SWITCHED = 0.5  # the chance that a flag or category is drawn again
_MOST_LEVELS = 8


@dataclass(frozen=True)
class Feature:
    """A variable's mean over a stretch of time or, with a `level`, its share of time at that level.

    Attributes
    ----------
    variable, segment
        Their names. A static covariate's segment is empty.
    now, spread
        The feature's value in the window as it is, and its standard deviation when perturbed.
    level
        A value of a flag or a category.
    """

    variable: str
    segment: str
    now: float
    spread: float
    level: str | None = None

    @property
    def step(self) -> float:
        """A round change of the size that was tried, or the switch to the level."""
        return float(f"{self.spread:.1g}") if self.level is None else 1 - self.now


class Neighbourhood:
    """Versions of a window in which each named segment is shifted, scaled or blanked at random.

    Static covariates and the calendar stay as they are, unless they are `controllable`.

    Attributes
    ----------
    windows
        ``(samples, inputs)``.
    features, values
        What describes them, and its ``(samples, features)`` values.
    """

    def __init__(
        self,
        request: Request,
        case: Case,
        samples: int,
        controllable: Collection[str],
        naming: Naming,
    ) -> None:
        self._history, self._case, self._naming = request.history, case, naming
        self._rng = case.batch.rng(0)
        self._inputs, self._baselines = case.inputs.numpy(), case.baselines.numpy()
        self._windows = np.tile(self._inputs, (samples, 1))
        layout, usable = case.layout, (~case.batch.hidden & ~case.inputs.isnan()).numpy()
        self._segments = name_segments(
            layout.lag[~layout.static], case.function.lags, request.freq, request.history.season
        )
        described: list[tuple[Feature, np.ndarray]] = []
        for number, name in enumerate(layout.labels):
            own = np.flatnonzero((layout.variable_id == number) & usable)
            if len(own) and (name in controllable or not self._is_fixed(own)):
                described += self._vary(name, own, _SHIFT * (1 + (name in controllable)))
        self.windows = torch.from_numpy(self._windows)
        self.features = [feature for feature, _ in described]
        self.values = np.reshape([values for _, values in described], (-1, samples)).T

    def _is_fixed(self, own: np.ndarray) -> bool:
        """Whether a variable is static or the calendar, which repeats exactly and is no flag."""
        layout, values, season = self._case.layout, self._inputs[own], self._history.season
        if layout.static[own[0]] or is_encoded(layout.column[own[0]]):
            return True
        if layout.kind[own[0]] == TARGET or len(np.unique(values)) <= 2:
            return False
        periods = (period for period in (season, 7 * season) if period < len(values))
        return any(np.array_equal(values[period:], values[:-period]) for period in periods)

    def _vary(
        self, name: str, own: np.ndarray, shift: float
    ) -> Iterator[tuple[Feature, np.ndarray]]:
        layout = self._case.layout
        nearby = np.append(self._inputs[own], self._baselines[:, own])
        # What was unknown at the origin must not show in an explanation.
        is_target = layout.kind[own[0]] == TARGET
        before = self._case.origin if layout.kind[own[0]] == PAST else None
        known = nearby if is_target else self._history.observed(own[0], before)
        seen = pd.Series(known).dropna()
        discrete = layout.categorical[own[0]] or (not is_target and seen.nunique() <= 2)
        levels = seen.value_counts().index[:_MOST_LEVELS].to_numpy()
        spread = np.nanstd(nearby) or seen.std(ddof=0)
        for segment, cells in self._parts(own):
            if discrete:
                yield from self._switch(name, segment, cells, levels)
                continue
            moved = self._move(cells, shift * spread)
            self._windows[:, cells] = moved.clip(min=0) if seen.min() >= 0 else moved
            means = self._windows[:, cells].mean(axis=1)
            yield Feature(name, segment, self._inputs[cells].mean(), means.std()), means

    def _parts(self, own: np.ndarray) -> list[tuple[str, np.ndarray]]:
        """The name and the inputs of each segment that a variable has."""
        if self._case.layout.static[own[0]]:
            return [("", own)]
        lags = self._case.layout.lag[own]
        parts = ((s.name, own[(lags >= s.start) & (lags < s.stop)]) for s in self._segments)
        return [(name, cells) for name, cells in parts if len(cells)]

    def _move(self, cells: np.ndarray, spread: float) -> np.ndarray:
        """Return ``(samples, steps)`` versions of one segment."""
        values, samples = self._inputs[cells], len(self._windows)
        shift, scale = self._rng.standard_normal((2, samples, 1))
        moved = values + spread * shift + _SCALING * scale * (values - values.mean())
        blank = self._rng.choice(self._baselines[:, cells], samples)
        blanked = self._rng.random((samples, 1)) < _BLANKED
        return np.where(blanked & ~np.isnan(blank), blank, moved)

    def _switch(
        self, name: str, segment: str, cells: np.ndarray, levels: np.ndarray
    ) -> Iterator[tuple[Feature, np.ndarray]]:
        values = self._inputs[cells]
        switched = np.flatnonzero(self._rng.random(len(self._windows)) < _SWITCHED)
        self._windows[np.ix_(switched, cells)] = self._rng.choice(levels, (len(switched), 1))
        # The level that the segment is mostly at already is what the others are compared with.
        for level in levels[levels != pd.Series(values).mode()[0]]:
            text = self._naming.level(self._case.layout.column[cells[0]], level)
            shares = (self._windows[:, cells] == level).mean(axis=1)
            yield Feature(name, segment, np.mean(values == level), shares.std(), text), shares
