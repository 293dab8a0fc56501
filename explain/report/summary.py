"""One forecast as the report tells it: its numbers, drivers, checks and sentences."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from darts_ext.adapters.fitted.flat_inputs import TARGET
from darts_ext.explain.attribution.grouping import REST
from darts_ext.explain.attribution.values import Attribution
from darts_ext.explain.cases.history import moment_of
from darts_ext.explain.cases.request import Request
from darts_ext.explain.report import figures, sentences
from darts_ext.explain.report.confidence import Confidence, judge, main_drivers
from darts_ext.explain.report.details import Details
from darts_ext.explain.report.drivers import Driver, Variables
from darts_ext.explain.report.measurements import COLUMNS
from darts_ext.explain.report.sentences import Reference
from darts_ext.explain.words.amounts import Amounts
from darts_ext.explain.words.naming import Naming
from darts_ext.explain.words.wording import cycle, moment, period

_MISSING_MATTERS = 0.05  # of a forecast's effects
_NEGLIGIBLE = 0.01  # of the range of the target's own values


@dataclass(frozen=True, eq=False)
class Summary:
    """What the report finds for one component of one series at one origin.

    Attributes
    ----------
    series, origin, component
        Which forecast it is. The series of a total is ``"total"``.
    series_name, period
        The series and the forecast steps, in words.
    reduce, forecast, baseline_forecast, actual
        How the steps make one number (None for a single step), and that number.
    steps, curve
        A row per step that is explained, and per step of the whole forecast: ``forecast``,
        ``baseline``, ``actual`` and, with an interval, ``lower`` and ``upper``.
    interval, bounds
        The share of outcomes that the interval should hold, and its ends for `forecast`; or None.
    joint
        Whether `bounds` knows how the errors of steps and series go together. If not, it takes
        them to move as one.
    outside, missing_in_baseline
        In words, the inputs beyond the range of training; and those compared with missing values.
    missing
        The share of the component's own input window that is missing.
    comparison, baseline, baseline_origins
        In words: the kind of baseline, what it is, and the origins of its windows.
    drivers
        The effect of each covariate and of recent history on `forecast`, largest first.
    named
        The drivers that the sentences name. An unreliable explanation has none.
    confidence
        The checks that set the wording.
    sentences
        What is forecast, and why.
    effects
        Each driver's effect at each step of `curve`, for the forecasts that are shown in full.
    details
        The engineer's and the modeller's findings for those; not for a total, revision or miss.
    """

    series: int | str
    origin: pd.Timestamp | int
    component: str
    series_name: str
    period: str
    reduce: str | None
    forecast: float
    baseline_forecast: float
    actual: float
    steps: pd.DataFrame = field(repr=False)
    curve: pd.DataFrame = field(repr=False)
    interval: float | None
    bounds: tuple[float, float] | None
    joint: bool
    outside: list[str]
    missing_in_baseline: list[str]
    missing: float
    comparison: str
    baseline: str
    baseline_origins: list[str]
    drivers: list[Driver] = field(repr=False)
    named: list[Driver] = field(repr=False)
    confidence: Confidence
    sentences: list[str]
    effects: pd.DataFrame | None = field(repr=False)
    details: Details | None = field(repr=False)
    amounts: Amounts = field(repr=False)
    reference: Reference = field(repr=False)
    _units: dict[str, str] = field(repr=False)
    _all: Attribution = field(repr=False)

    @property
    def heading(self) -> str:
        """The component, series and period, in one line."""
        return " · ".join(filter(None, [self.component, self.series_name, self.period]))

    @property
    def attribution(self) -> Attribution:
        """The attribution of `forecast`."""
        return self._all.select(self.series, self.origin, component=self.component)

    def plot(self) -> Figure:
        """Draw the recent history and the forecast, over the drivers stacked step by step.

        Returns
        -------
        matplotlib.figure.Figure
        """
        marked = self.steps["forecast"]
        if self.reduce in ("max", "min"):
            marked = marked.nlargest(1) if self.reduce == "max" else marked.nsmallest(1)
        data, label, unit = self.attribution.data, self.reference.label, self.amounts.unit
        return figures.plot_forecast(
            data, self.curve, marked, self.effects, self.interval, label, unit
        )

    def plot_waterfall(self, top: int = 7) -> Figure:
        """Draw the steps from the baseline forecast to the forecast.

        Parameters
        ----------
        top
            How many drivers to name. The rest are pooled.

        Returns
        -------
        matplotlib.figure.Figure
        """
        ends = self.baseline_forecast, self.forecast
        return figures.plot_waterfall(self.drivers, ends, self.reference.label, self.amounts, top)

    def plot_inputs(self, top: int = 3) -> Figure:
        """Draw the target and other inputs, each over a strip of its signed effect.

        Parameters
        ----------
        top
            How many other inputs.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return figures.plot_inputs(self.attribution.data, self._units, top)


class Summaries:
    """Makes the `Summary` of each forecast in the `data` that `collect` and `measure` gave.

    `levels` are the quantiles of the intervals, and `reduce` replaces the request's in the words.
    """

    def __init__(
        self,
        request: Request,
        data: xr.Dataset,
        naming: Naming,
        levels: tuple[float, float],
        reduce: str | None = None,
    ) -> None:
        self.data, self._request, self._levels = data, request, levels
        self.attribution = Attribution(data.drop_vars(["curve", "occlusion", "spread", "varies"]))
        self._variables, function = Variables(request, data, naming), request.function
        is_one = len(function.horizons) == 1 and reduce not in ("max", "min")
        self._reduce = None if is_one else reduce or function.reduce
        self._arrays = {name: one.values for name, one in data.variables.items()}
        gaps = self.attribution.missing_in_baseline().query(f"share >= {_MISSING_MATTERS}")
        self._gaps = _rows_by(gaps, ["series", "origin", "component"])
        self._outside = _rows_by(self.attribution.outside_range(), ["series", "origin"])

    def of(
        self,
        row: int,
        column: int,
        series_name: str,
        bounds: np.ndarray | None = None,
        effects: np.ndarray | None = None,
        details: Details | None = None,
    ) -> Summary:
        """Summarise one case and component, given the case's joint bounds and effects by step."""
        arrays, facts, variables = self._arrays, self.data.attrs, self._variables
        series, origin = arrays["series"][row].item(), moment_of(arrays["origin"][row])
        component, freq, layout = str(arrays["component"][column]), facts["freq"], variables.layout
        forecast, baseline, actual, error = (
            float(arrays[name][row, 0, column])
            for name in ("forecast", "baseline_forecast", "actual", "completeness_error")
        )
        kind, is_total = str(arrays["comparison"][row]), not isinstance(series, int)
        names = "value", "baseline_value", "baseline_missing", "varies"
        inputs = {name: arrays[name][row] for name in names}
        inputs["attribution"] = arrays["attribution"][row, 0, column]
        # A total is unknown where any one series is, which says little about the model's inputs.
        inputs["missing"] = np.isnan(inputs["value"]) & (not is_total)
        curve, asked = self._curve(row, column), np.subtract(self._request.function.horizons, 1)
        limits = arrays["curve"][row, asked, column, -2:]
        ends = getattr(np, self._reduce or "mean")(limits, 0) if bounds is None else bounds[column]

        # A flat history has no range to measure by, so its level stands in.
        scale = arrays["spread"][row, column] or abs(curve["forecast"].mean()) or 1.0
        noticeable = _NEGLIGIBLE * scale * (len(asked) if self._reduce == "sum" else 1)
        # Whoever asks about a scenario wants its effect, however small.
        negligible = noticeable * (0.01 if kind in ("scenario", "what_if") else 1)
        drivers = variables.drivers(column, inputs["attribution"], arrays["occlusion"][row, column])
        confidence = judge(
            drivers,
            error,
            noticeable,
            np.diff(limits).mean() / scale,
            beats_random=details is None or details.beats_random,
            share_a_segment=details is None or details.share_a_segment,
        )
        rest = arrays["kind"] == REST
        nameable = drivers
        if kind == "miss":  # what remains has a sentence of its own
            nameable = [one for one in drivers if one.name not in arrays["label"][rest]]
            share = sum(one.share for one in nameable) or 1.0
            nameable = [replace(one, share=one.share / share) for one in nameable]
        named = main_drivers(nameable, negligible) if confidence.explanation != "unreliable" else []
        smallest = min((abs(driver.effect) for driver in named), default=np.inf)
        size = min(max(abs(drivers[0].effect), 10 * noticeable), 10 * smallest)
        amounts = Amounts.showing(size, forecast, variables.naming.units.get(component, ""))

        origins, name = self._baseline_origins(row), component + " over all series" * is_total
        reference = sentences.reference_to(kind, origins, self._reduce)
        said = [
            sentences.what(name, forecast, baseline, self._reduce, amounts, reference, confidence)
        ]
        if named or kind != "miss":
            contrasts = [(one, variables.contrast(column, one, inputs)) for one in named]
            said += sentences.why(contrasts, amounts, reference, confidence)
        if kind == "miss":
            said.append(sentences.remainder(inputs["attribution"][rest].item(), amounts))
        own = (layout.kind == TARGET) & (layout.variable == component)
        read = np.flatnonzero(own & ~self._request.history.hidden)
        return Summary(
            series=series,
            origin=origin,
            component=component,
            series_name=series_name,
            period=period(curve.index[asked], facts["forecast_lags"], freq),
            reduce=self._reduce,
            forecast=forecast,
            baseline_forecast=baseline,
            actual=actual,
            steps=curve.iloc[asked],
            curve=curve,
            interval=round(self._levels[1] - self._levels[0], 6) if "lower" in curve else None,
            bounds=None if np.isnan(ends).any() else tuple(ends.tolist()),
            joint=bounds is not None or (len(asked) == 1 and not is_total),
            outside=list(map(self._beyond, self._outside.get((series, origin), []))),
            missing_in_baseline=[
                x["variable"] for x in self._gaps.get((series, origin, component), [])
            ],
            missing=float(inputs["missing"][read].sum() / max(len(read), 1)),
            baseline=str(arrays["baseline"][row]).replace(
                "of the season", f"of the {cycle(facts['season_length'], freq)}"
            ),
            comparison=kind,
            baseline_origins=origins,
            drivers=drivers,
            named=named,
            confidence=confidence,
            sentences=said,
            effects=None if effects is None else self._by_step(curve, effects[:, column]),
            details=details,
            amounts=amounts,
            reference=reference,
            _units=variables.naming.units,
            _all=self.attribution,
        )

    def _curve(self, row: int, column: int) -> pd.DataFrame:
        layout, values = self._request.layout, self._arrays["curve"][row, :, column]
        times = self._arrays["time"][row, layout.shape.input + layout.shape.shift :]
        kept = COLUMNS[:-2] if np.isnan(values[:, -1]).all() else COLUMNS
        return pd.DataFrame(values[:, : len(kept)], times[: len(values)], kept)

    def _baseline_origins(self, row: int) -> list[str]:
        times, others = (
            list(filter(None, self._arrays[name][row].split(", ")))
            for name in ("baseline_origins", "baseline_series")
        )
        read: Any = pd.Timestamp if self._arrays["origin"].dtype.kind == "M" else int
        found = sorted(zip(map(read, times), others or [""] * len(times), strict=True))
        freq = self.data.attrs["freq"]
        return [f"series {other} from " * bool(other) + moment(time, freq) for time, other in found]

    def _by_step(self, curve: pd.DataFrame, effects: np.ndarray) -> pd.DataFrame:
        names = self._variables.names
        table = pd.DataFrame(effects, curve.index, names[: effects.shape[1]])
        for rest in self._arrays["label"][self._arrays["kind"] == REST]:
            gap = curve["forecast"] - curve["baseline"]
            table[rest] = table.get(rest, 0) + gap - table.sum(axis=1)
            table = table[gap.notna()]
        return table

    def _beyond(self, row: dict) -> str:
        unit = self._variables.naming.units.get(row["variable"], "")
        above = row["value"] > row["high"]
        limit = row["high" if above else "low"]
        write = Amounts.showing(row["value"] - limit, limit, unit)
        side = "highest" if above else "lowest"
        seen = self.data.attrs["seen"]
        reached = f"{row['variable']} reaches {write(row['value'])}"
        return f"{reached}; its {side} in {seen} is {write(limit)}."


def _rows_by(table: pd.DataFrame, keys: list[str]) -> dict[tuple, list[dict]]:
    rows: dict[tuple, list[dict]] = {}
    for row in table.to_dict("records"):
        rows.setdefault(tuple(row[key] for key in keys), []).append(row)
    return rows
