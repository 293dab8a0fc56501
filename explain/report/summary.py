"""One forecast as the report tells it: its numbers, drivers, checks and sentences."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from darts_ext.adapters.fitted.flat_inputs import TARGET
from darts_ext.explain.attribution.values import Attribution
from darts_ext.explain.report import figures, sentences
from darts_ext.explain.report.confidence import Confidence, judge, main_drivers
from darts_ext.explain.report.details import Details
from darts_ext.explain.report.drivers import Driver, Variables
from darts_ext.explain.report.measurements import Measurements
from darts_ext.explain.report.sentences import Reference
from darts_ext.explain.report.wording import cycle, moment, period
from darts_ext.explain.words.amounts import Amounts

_NEGLIGIBLE = 0.01  # of the range of the target's own values


@dataclass(frozen=True, eq=False)
class Summary:
    """What the report finds for one component of one series at one origin.

    Attributes
    ----------
    series, origin, component
        Which forecast it is.
    series_name, period
        The series and the forecast steps, in words.
    steps
        A row per forecast step: ``forecast``, ``baseline``, ``actual`` and, with an interval,
        ``lower`` and ``upper``.
    interval
        The share of values that the interval should hold, or None.
    missing
        The share of the component's own input window that is missing.
    baseline, baseline_origins
        What the forecast is compared with, and the origins of those windows, in words.
    drivers
        The effect of each covariate and of recent history on the mean forecast, largest first.
    named
        The drivers that the sentences name. An unreliable explanation has none.
    confidence
        The checks that set the wording.
    sentences
        At most three.
    details
        The engineer's and the modeller's findings, for the forecasts that are shown in full.
    """

    series: int
    origin: pd.Timestamp | int
    component: str
    series_name: str
    period: str
    steps: pd.DataFrame = field(repr=False)
    interval: float | None
    missing: float
    baseline: str
    baseline_origins: list[str]
    drivers: list[Driver] = field(repr=False)
    named: list[Driver] = field(repr=False)
    confidence: Confidence
    sentences: list[str]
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
        """The attribution of this forecast's mean over its steps."""
        return self._all.select(self.series, self.origin, component=self.component)

    @property
    def forecast(self) -> float:
        """The forecast's mean over its steps."""
        return float(self.steps["forecast"].mean())

    @property
    def baseline_forecast(self) -> float:
        """The baseline forecast's mean over those steps."""
        return float(self.steps["baseline"].mean())

    def plot(self) -> Figure:
        """Draw the recent history, the forecast with its interval, and the baseline forecast."""
        data, label = self.attribution.data, self.reference.label
        return figures.plot_forecast(data, self.steps, self.interval, label, self.amounts.unit)

    def plot_waterfall(self, top: int = 7) -> Figure:
        """Draw the steps from the baseline forecast to the forecast, pooling all but `top`."""
        ends = self.baseline_forecast, self.forecast
        return figures.plot_waterfall(self.drivers, ends, self.reference.label, self.amounts, top)

    def plot_inputs(self, top: int = 3) -> Figure:
        """Draw the target and the `top` other inputs, each over a strip of its signed effect."""
        return figures.plot_inputs(self.attribution.data, self._units, top)


def summarise(
    attribution: Attribution,
    place: tuple[int, int],
    measured: Measurements,
    variables: Variables,
    series_name: str,
    details: Details | None,
) -> Summary:
    """Summarise the forecast at a ``(case, component)`` position of the report's attribution."""
    data, (row, column) = attribution.data, place
    component, freq = str(data["component"].values[column]), data.attrs["freq"]
    effects = data["attribution"].values[row, 0, column]
    values = np.stack([data[name].values[row] for name in ("value", "baseline_value")])
    own = (data["kind"].values == TARGET) & (data["variable"].values == component)
    steps, spread = measured.steps[component], measured.spread[component]
    forecast, baseline = steps[["forecast", "baseline"]].mean()
    # A flat history has no range to measure by, so its level stands in.
    scale = spread or abs(forecast) or 1.0

    drivers = variables.drivers(effects, measured.occlusion[column])
    width = (steps["upper"] - steps["lower"]).mean() if measured.interval else np.nan
    confidence = judge(
        drivers,
        data["completeness_error"].values[row, 0, column],
        _NEGLIGIBLE * scale,
        width / scale,
        beats_random=details is None or details.beats_random,
        share_a_segment=details is None or details.share_a_segment,
    )
    reliable = confidence.explanation != "unreliable"
    named = main_drivers(drivers, _NEGLIGIBLE * scale) if reliable else []

    smallest = min((abs(driver.effect) for driver in named), default=np.inf)
    size = min(max(abs(drivers[0].effect), scale / 10), 10 * smallest)
    amounts = Amounts.showing(size, forecast, variables.naming.units.get(component, ""))
    reference = _reference(measured, freq)
    contrasts = [(one, variables.contrast(one, effects, values, measured.flags)) for one in named]
    return Summary(
        series=int(data["series"].values[row]),
        origin=measured.origin,
        component=component,
        series_name=series_name,
        period=period(steps.index, data.attrs["forecast_lags"], freq),
        steps=steps,
        interval=measured.interval,
        missing=float(np.isnan(values[0, own]).mean()),
        baseline=measured.baseline.replace("season", cycle(data.attrs["season_length"], freq)),
        baseline_origins=[moment(time, freq) for time in sorted(set(measured.baseline_origins))],
        drivers=drivers,
        named=named,
        confidence=confidence,
        sentences=[
            sentences.what(
                component, forecast, baseline, len(steps), amounts, reference, confidence
            ),
            *sentences.why(contrasts, amounts, reference, confidence),
        ],
        details=details,
        amounts=amounts,
        reference=reference,
        _units=variables.naming.units,
        _all=attribution,
    )


def _reference(measured: Measurements, freq: str | int) -> Reference:
    """One earlier window is too few to call usual, and a flat one is not real."""
    if len(measured.baseline_origins) != 1:
        return sentences.USUAL if measured.baseline_origins else sentences.BASELINE
    when = moment(measured.baseline_origins[0], freq)
    return Reference(sentences.BASELINE.label, f"its forecast from {when}", "{} then")
