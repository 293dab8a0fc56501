"""The drivers of a forecast: each one's effect, and what was different about it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from darts_ext.adapters.fitted.flat_inputs import FUTURE, STATIC, TARGET, FlatInputs
from darts_ext.explain.cases.planned import Cases
from darts_ext.explain.report.wording import percent, plain_name
from darts_ext.explain.words.amounts import Amounts
from darts_ext.explain.words.durations import TimeUnits
from darts_ext.explain.words.naming import Naming
from darts_ext.explain.words.segments import FORECAST_PERIOD, Segment, name_segments

HISTORY = "recent history"


@dataclass(frozen=True)
class Driver:
    """One part of the difference between a forecast and its baseline forecast.

    Attributes
    ----------
    name
        A covariate, or ``"recent history"``.
    effect
        The sum of its inputs' attributions, in the target's units.
    occlusion
        A second opinion: how far the forecast moves when those inputs are taken away together.
    share
        The size of `effect` among the sizes of all effects.
    """

    name: str
    effect: float
    occlusion: float
    share: float

    @property
    def confirmed(self) -> bool:
        """Whether both methods give it the same sign, and sizes within a factor of two."""
        return self.effect != 0 and 0.5 <= self.occlusion / self.effect <= 2


@dataclass(frozen=True)
class Contrast:
    """A variable's `value` and its `baseline` value, in words. A static one has no `when`."""

    variable: str
    when: str
    value: str
    baseline: str


def group_inputs(layout: FlatInputs) -> tuple[np.ndarray, list[str]]:
    """Return the driver of each input, as a position in a list of names.

    A model reads a future covariate's past to discount what the target's history already holds:
    after a hot week, "high load" and "it was hot" cancel. Counted with the covariate, that half
    would distort its effect, so it goes with the history.
    """
    names = np.array([plain_name(name) for name in layout.labels], object)[layout.variable_id]
    names[(layout.kind == TARGET) | ((layout.kind == FUTURE) & (layout.lag < 0))] = HISTORY
    ids, found = pd.factorize(names)
    return ids, found.tolist()


class Variables:
    """The inputs of a report's forecasts, as its reader knows them.

    Parameters
    ----------
    cases
        The forecasts.
    naming
        Their units and labels.

    Attributes
    ----------
    ids, names
        From `group_inputs`.
    """

    def __init__(self, cases: Cases, naming: Naming) -> None:
        self.layout = layout = cases.layout
        self.naming, ahead = naming, cases.function.lags
        self.ids, self.names = group_inputs(layout)
        self._ahead = np.isin(layout.lag, ahead) & ~cases[0].hidden.numpy()
        self._segments = name_segments(layout.lags[TARGET], ahead, cases.freq, cases.season_length)
        length = TimeUnits.of(cases.freq).duration(layout.shape.input).removeprefix("1 ")
        self._window = Segment(f"the last {length}", -layout.shape.input, 0)

    def drivers(self, effects: np.ndarray, occlusion: np.ndarray) -> list[Driver]:
        """Sum ``(inputs,)`` effects by driver, beside ``(drivers,)`` occlusion, largest first."""
        sums = np.bincount(self.ids, effects)
        numbers = np.array([sums, occlusion, np.abs(sums) / (np.abs(sums).sum() or 1)]).tolist()
        drivers = (Driver(*row) for row in zip(self.names, *numbers, strict=True))
        return sorted(drivers, key=lambda driver: -driver.share)

    def contrast(
        self, driver: Driver, effects: np.ndarray, values: np.ndarray, flags: np.ndarray
    ) -> Contrast | None:
        """Compare a driver's strongest variable with its baseline, where its effect arises.

        `values` is ``(2, inputs)``: the inputs and the baseline's, NaN where they are missing.
        There is no contrast where the two read the same, or are an encoder's and mean nothing.
        """
        layout, pushes = self.layout, np.sign(driver.effect) * effects
        own = self.ids == self.names.index(driver.name)
        strongest = int(np.bincount(layout.variable_id, pushes * own).argmax())
        own &= layout.variable_id == strongest
        name, first = layout.labels[strongest], int(own.argmax())
        if plain_name(name) != name:
            return None
        # The first value of a wholly missing window is only a stand-in for its level.
        if layout.kind[first] == TARGET and own.sum() > 1 and np.isnan(values[0, own][1:]).all():
            return Contrast(name, f"over {self._window.name}", "missing", "known")
        when, inside = self._where(own, pushes)
        gaps, known = inside & np.isnan(values[0]), inside & ~np.isnan(values).any(axis=0)
        if pushes[gaps].sum() > max(pushes[known].sum(), 0):
            return Contrast(name, when, "partly missing" if known.any() else "missing", "known")
        if not known.any():
            return None
        now, then = values[:, known]
        value, usual = self._words(first, now, then, float(np.nanstd(values[:, own])), flags[first])
        if value == usual:
            return None
        if np.ptp(now) and not value.startswith("on "):
            value = f"{'most often' if layout.categorical[first] else 'averaging'} {value}"
        return Contrast(name, when, value, usual)

    def _where(self, own: np.ndarray, pushes: np.ndarray) -> tuple[str, np.ndarray]:
        """The narrowest named stretch that holds most of a variable's push, and its inputs."""
        lags = self.layout.lag
        if self.layout.kind[own][0] == STATIC:
            return "", own
        if lags[own][0] >= 0:
            return f"in {FORECAST_PERIOD}", own & self._ahead

        def inside(segment: Segment) -> np.ndarray:
            return own & (lags >= segment.start) & (lags < segment.stop)

        sizes = np.array([pushes[inside(segment)].sum() for segment in self._segments]).clip(0)
        best = self._segments[sizes.argmax()] if sizes.max() > sizes.sum() / 2 else self._window
        joint = {"the": "over", "same": "at the"}.get(best.name.split()[0], "from")
        return f"{joint} {best.name}", inside(best)

    def _words(
        self, index: int, now: np.ndarray, then: np.ndarray, swing: float, is_flag: bool
    ) -> tuple[str, str]:
        """Two runs of values of the variable to which input `index` belongs."""
        column = self.layout.column[index]
        unit = self.naming.units.get(column, "")
        if is_flag and not (unit or column in self.naming.labels):
            return _on_or_off(now.mean()), _on_or_off(then.mean())
        if self.layout.categorical[index]:
            value, usual = (self.naming.level(column, _commonest(run)) for run in (now, then))
            return value, usual
        # A difference far below the variable's own swings is not what the model responded to.
        amounts = Amounts.showing(max(abs(now.mean() - then.mean()), swing), now.mean(), unit)
        return amounts(now.mean()), amounts(then.mean())


def _on_or_off(share: float) -> str:
    return {0.0: "off", 1.0: "on"}.get(share, f"on {percent(share)} of the time")


def _commonest(codes: np.ndarray) -> float:
    known, counts = np.unique(codes, return_counts=True)
    return float(known[counts.argmax()])
