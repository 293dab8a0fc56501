"""Each variable's effect on a forecast, and what was different about that variable."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from darts_ext.adapters.layout import FUTURE, STATIC, TARGET
from darts_ext.explain.amounts import Amounts
from darts_ext.explain.cases import Cases
from darts_ext.explain.durations import TimeUnits
from darts_ext.explain.report.measurements import Measurements
from darts_ext.explain.report.wording import percent, plain_name
from darts_ext.explain.segments import FORECAST_PERIOD, Segment, name_segments

_MEAN = "averaging "


@dataclass(frozen=True)
class Driver:
    """One variable's part in the difference between a forecast and its baseline forecast.

    Attributes
    ----------
    name, kind
        The variable, and its kind as in `Attribution`.
    effect
        Its attribution, summed over time, in the target's units.
    occlusion
        A second opinion: how far the forecast moves when the variable is taken away whole.
    share
        The size of `effect` among the sizes of all effects.
    """

    name: str
    kind: str
    effect: float
    occlusion: float
    share: float

    @property
    def confirmed(self) -> bool:
        """Whether both methods give it the same sign, and sizes within a factor of two."""
        return self.effect != 0 and 0.5 <= self.occlusion / self.effect <= 2


@dataclass(frozen=True)
class Contrast:
    """A variable's `value` in some stretch of time, and its `baseline` value, both in words."""

    when: str
    value: str
    baseline: str


class Variables:
    """The inputs of a report's forecasts, as its reader knows them.

    Parameters
    ----------
    cases
        The forecasts.
    units
        The unit of each variable that has one.
    """

    def __init__(self, cases: Cases, units: Mapping[str, str]) -> None:
        self.layout = layout = cases.layout
        known = list(dict.fromkeys(layout.column.tolist()))
        if unknown := [name for name in units if name not in known]:
            raise ValueError(f"`units` names {unknown}, but the variables are {known}.")
        self.units, self._texts = {name: str(unit) for name, unit in units.items()}, cases.texts
        ids, self._names = pd.factorize(pd.Index([plain_name(name) for name in layout.labels]))
        self._ids = ids[layout.variable_id]
        self._kinds = layout.kind[np.unique(self._ids, return_index=True)[1]].tolist()
        ahead = np.array(cases.function.horizons) - 1 + layout.shape.shift
        self._segments = name_segments(layout.lags[TARGET], ahead, cases.freq, cases.season_length)
        length = TimeUnits.of(cases.freq).duration(layout.shape.input).removeprefix("1 ")
        self._history = Segment(f"the last {length}", -layout.shape.input, 0)
        self._forecast = np.isin(layout.lag, ahead) & (layout.kind == FUTURE)

    def drivers(self, effects: np.ndarray, occlusion: np.ndarray) -> list[Driver]:
        """Sum two ``(inputs,)`` attributions by variable, largest effect first."""
        sums, checks = (np.bincount(self._ids, values) for values in (effects, occlusion))
        shares = np.abs(sums) / (np.abs(sums).sum() or 1)
        rows = zip(
            self._names, self._kinds, *np.array([sums, checks, shares]).tolist(), strict=True
        )
        return sorted((Driver(*row) for row in rows), key=lambda driver: -driver.share)

    def contrast(
        self, name: str, effects: np.ndarray, values: np.ndarray, measured: Measurements
    ) -> Contrast | None:
        """Compare a variable with its baseline where most of its effect arises.

        `values` is ``(2, inputs)``: the inputs and the baseline's. There is no contrast where the
        two read the same, or where the values are an encoder's and would mean nothing.
        """
        own = (self._ids == self._names.get_loc(name)) & ~measured.hidden
        first, layout = int(own.argmax()), self.layout
        if plain_name(layout.column[first]) != layout.column[first]:
            return None
        when, inside = ("", own) if layout.kind[first] == STATIC else self._where(own, effects)
        gaps = inside & np.isnan(values[0])
        known = inside & ~np.isnan(values).any(axis=0)
        if gaps.any() and np.abs(effects[gaps]).sum() > np.abs(effects[known]).sum():
            return Contrast(when, "partly missing" if known.any() else "missing", "known")
        if not known.any():
            return None
        words = self._words(first, *values[:, known], np.nanstd(values[:, own]), measured)
        return Contrast(when, *words) if words[0].removeprefix(_MEAN) != words[1] else None

    def _words(
        self, index: int, now: np.ndarray, then: np.ndarray, swing: float, measured: Measurements
    ) -> list[str]:
        """Two runs of values of the variable to which input `index` belongs."""
        column = self.layout.column[index]
        texts, unit = self._texts.get(column), self.units.get(column, "")
        if measured.flags[index] and not (texts or unit):
            return [_on_or_off(run.mean()) for run in (now, then)]
        if self.layout.categorical[index]:
            return [_category(run, texts) for run in (now, then)]
        # A difference far below the variable's own swings is not what the model responded to.
        amounts = Amounts.showing(max(abs(now.mean() - then.mean()), swing), now.mean(), unit)
        return [(_MEAN if np.ptp(now) else "") + amounts(now.mean()), amounts(then.mean())]

    def _where(self, own: np.ndarray, effects: np.ndarray) -> tuple[str, np.ndarray]:
        """The narrowest named stretch that holds most of a variable's push in its net direction."""
        lags, sign = self.layout.lag, np.sign(effects[own].sum())

        def push(segment: Segment) -> float:
            return sign * effects[own & (lags >= segment.start) & (lags < segment.stop)].sum()

        # Models read a known future against its past, so the future is the half to quote.
        if sign * effects[own & self._forecast].sum() >= abs(effects[own].sum()) / 3:
            return f"in {FORECAST_PERIOD}", own & self._forecast
        best = max(self._segments, key=push)
        if push(best) < sum(max(push(segment), 0) for segment in self._segments) / 2:
            best = self._history
        joint = {"the": "over ", "same": "at the "}.get(best.name.split()[0], "from ")
        return joint + best.name, own & (lags >= best.start) & (lags < best.stop)


def _on_or_off(share: float) -> str:
    return {0.0: "off", 1.0: "on"}.get(share, f"on {percent(share)} of the time")


def _category(codes: np.ndarray, texts: list[str] | None) -> str:
    known, counts = np.unique(codes, return_counts=True)
    code = int(known[counts.argmax()])
    name = str(code) if texts is None else texts[code] if code >= 0 else "a new value"
    return name if len(known) == 1 else f"most often {name}"
