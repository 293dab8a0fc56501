"""The drivers of a forecast: each one's effect, and what was different about it."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from darts_ext.adapters.fitted.flat_inputs import STATIC, TARGET
from darts_ext.explain.attribution.grouping import drivers_of
from darts_ext.explain.cases.request import Request
from darts_ext.explain.words.amounts import Amounts
from darts_ext.explain.words.durations import TimeUnits
from darts_ext.explain.words.naming import Naming, plain_name
from darts_ext.explain.words.segments import FORECAST_PERIOD, Segment, name_segments
from darts_ext.explain.words.wording import percent


@dataclass(frozen=True)
class Driver:
    """One part of the difference between a forecast and its baseline forecast.

    Attributes
    ----------
    name
        A column of `Attribution.by_variable`.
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


class Variables:
    """The inputs of a report's forecasts, as its reader knows them.

    Parameters
    ----------
    request, data
        The forecasts, and their attribution.
    naming
        Their units and labels.

    Attributes
    ----------
    ids, names
        From `drivers_of`.
    """

    def __init__(self, request: Request, data: xr.Dataset, naming: Naming) -> None:
        self.layout = layout = request.layout
        self.naming, ahead, history = naming, request.function.lags, request.history
        self.ids, self.names = drivers_of(data)
        self._ahead = np.isin(layout.lag, ahead) & ~history.hidden
        self._segments = name_segments(layout.lags[TARGET], ahead, request.freq, history.season)
        length = TimeUnits.of(request.freq).duration(layout.shape.input).removeprefix("1 ")
        self._window = Segment(f"the last {length}", -layout.shape.input, 0)

    def drivers(self, column: int, effects: np.ndarray, occlusion: np.ndarray) -> list[Driver]:
        """Sum one component's effects by driver, beside ``(drivers,)`` occlusion, largest first."""
        ids, count = self.ids[column], len(self.layout)
        sums = np.bincount(ids, effects, len(self.names))
        # What no input accounts for is the same by any method.
        second = np.bincount(ids[count:], effects[count:], len(self.names)).astype(float)
        second[: len(occlusion)] += occlusion
        numbers = np.array([sums, second, np.abs(sums) / (np.abs(sums).sum() or 1)]).T.tolist()
        drivers = (Driver(self.names[i], *numbers[i]) for i in np.unique(ids))
        return sorted(drivers, key=lambda driver: -driver.share)

    def contrast(
        self, column: int, driver: Driver, inputs: dict[str, np.ndarray]
    ) -> Contrast | None:
        """Compare a driver's strongest variable with its baseline, where its effect arises.

        `inputs` holds one forecast's arrays over the inputs. There is no contrast where the two
        read the same, or are an encoder's and mean nothing.
        """
        layout, count = self.layout, len(self.layout)
        own = self.ids[column] == self.names.index(driver.name)
        if own[count:].any():
            return None
        own, pushes = own[:count], np.sign(driver.effect) * inputs["attribution"][:count]
        values = np.stack([inputs["value"], inputs["baseline_value"]])[:, :count]
        strongest = int(np.bincount(layout.variable_id, pushes * own).argmax())
        own = own & (layout.variable_id == strongest)
        name, first = layout.labels[strongest], int(own.argmax())
        if plain_name(name) != name:
            return None
        # The first value of a wholly missing window is only a stand-in for its level.
        if (
            layout.kind[first] == TARGET
            and own.sum() > 1
            and inputs["missing"][:count][own][1:].all()
        ):
            return Contrast(name, f"over {self._window.name}", "missing", "known")
        when, inside = self._where(own, pushes)
        gaps, unknown = (
            inside & inputs["missing"][:count],
            inside & inputs["baseline_missing"][:count],
        )
        known = inside & ~np.isnan(values).any(axis=0)
        if pushes[unknown].sum() > max(pushes[inside & ~unknown].sum(), 0):
            return Contrast(name, when, "known", "partly missing" if known.any() else "missing")
        if pushes[gaps].sum() > max(pushes[known].sum(), 0):
            return Contrast(name, when, "partly missing" if known.any() else "missing", "known")
        if not known.any():
            return None
        now, then = values[:, known]
        swing, is_flag = float(np.nanstd(values[:, own])), not inputs["varies"][first]
        value, usual = self._words(first, now, then, swing, is_flag)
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
