"""False alarms and delay of the drift monitor, beside an alarm on the forecast error alone."""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from darts import TimeSeries
from scipy.signal import lfilter

from benchmarks.data import load
from darts_ext import FusionTransformerModel, InterpretableTFTModel
from darts_ext.base.model import BaseModel
from darts_ext.evaluation import backtest
from darts_ext.explain import DriftMonitor
from darts_ext.explain.drift.thresholds import Threshold

MODELS = {"fusion": FusionTransformerModel, "tft": InterpretableTFTModel}
DAY = 24
BEFORE, AFTER = 3 * DAY, 7 * DAY

# What each drift adds to the target, from the simulation's parts.
DRIFTS: dict[str, Callable[[pd.DataFrame], pd.Series | float]] = {
    "no change": lambda parts: 0.0,
    "level rises by 2": lambda parts: 2.0,
    "daily cycle grows by half": lambda parts: 0.5 * parts["cycle"],
    "a 4-hour vibration of 0.2 appears": lambda parts: 0.2 * parts["vibration"],
    "noise doubles": lambda parts: parts["noise"],
    "the driver's effect reverses": lambda parts: -2 * parts["driver"],
    "the driver's sensor sticks": lambda parts: 0.0,
}
# The anomaly windows that NAB gives for this series, in labels/combined_windows.json.
NAB_WINDOWS = [
    ("2013-12-10 06:25", "2013-12-12 05:35"),
    ("2013-12-15 17:50", "2013-12-17 17:00"),
    ("2014-01-27 14:20", "2014-01-29 13:30"),
    ("2014-02-07 14:55", "2014-02-09 14:05"),
]


def simulate(
    steps: int, seed: list[int], drift: str = "no change"
) -> tuple[TimeSeries, TimeSeries]:
    """Return an hourly target and its driver, with a drift from step `BEFORE` on."""
    rng, hours = np.random.default_rng(seed), np.arange(steps)
    parts = pd.DataFrame(
        {
            "cycle": np.sin(2 * np.pi * hours / DAY),
            "vibration": np.sin(2 * np.pi * hours / 4),
            "driver": lfilter([0.2], [1, -0.9], rng.standard_normal(steps + 99))[99:],
            "noise": lfilter([0.15], [1, -0.5], rng.standard_t(5, steps + 99))[99:],
        },
        index=pd.date_range("2024", periods=steps, freq="h"),
    )
    changed = hours >= BEFORE
    target = parts[["cycle", "driver", "noise"]].sum(axis=1) + changed * DRIFTS[drift](parts)
    driver = parts["driver"].mask(changed & ("sticks" in drift)).ffill()
    return TimeSeries.from_series(target.rename("target")), TimeSeries.from_series(driver)


class Alarms:
    """Both alarms, calibrated on the same reference by the same rule, stride and window."""

    def __init__(
        self, model: BaseModel, series: TimeSeries, future: TimeSeries | None, rate: float | None
    ) -> None:
        self.model = model
        self.monitor = DriftMonitor(model, series, None, future, false_alarm_rate=rate)
        self.averaged = self.monitor.window // self.monitor.stride
        self.threshold = Threshold.of(self.errors(series, future).to_numpy(), rate, self.averaged)
        self.stated = {
            "monitor": self.monitor.references[0].threshold.rate,
            "error": self.threshold.rate,
        }

    def errors(self, series: TimeSeries, future: TimeSeries | None) -> pd.Series:
        """Return the running MAE, each forecast counted from when its truth is known."""
        model = self.model
        errors = backtest(
            model,
            series,
            future_covariates=future,
            start=model.input_chunk_length,
            stride=self.monitor.stride,
            allow_in_sample=True,
        ).errors("origin", "MAE")
        errors.index += model.output_chunk_length * series.freq
        return errors.iloc[:, 0].rolling(self.averaged).mean().dropna()

    def __call__(self, series: TimeSeries, future: TimeSeries | None) -> dict[str, pd.Series]:
        """Return whether each alarm is on, by time."""
        return {
            "monitor": self.monitor.check(series, None, future).scores().loc[0, "alarm"],
            "error": self.errors(series, future) > self.threshold.level,
        }


def delay(alarm: pd.Series, start: pd.Timestamp, end: pd.Timestamp) -> float:
    """Return the hours from a change to the first alarm that has seen it; inf if none comes."""
    times = alarm.index[alarm & (alarm.index > start) & (alarm.index <= end)]
    return (times[0] - start) / pd.Timedelta(hours=1) if len(times) else np.inf


def simulated(model_class: type, runs: int, days: int, rate: float | None) -> None:
    """Print false alarms and delays. Each run has a reference and test data of its own."""
    target, driver = simulate(100 * DAY, [0])
    model = model_class(48, 12, random_state=0).fit(target, future_covariates=driver, verbose=False)
    false_alarms, delays, from_training = [], [], []
    on_training = DriftMonitor(model, false_alarm_rate=rate)
    for run in range(1, runs + 1):
        alarms = Alarms(model, *simulate(days * DAY, [run, 0]), rate)
        target, driver = simulate(days * DAY, [run, 1])
        steady = alarms(target, driver)
        from_training.append(on_training.check(target, None, driver).scores()["alarm"].mean())
        seen = {name: alarm.mean() for name, alarm in steady.items()}
        false_alarms.append(pd.DataFrame({"stated": alarms.stated, "seen": seen}).stack())
        for number, drift in enumerate(DRIFTS):
            target, driver = simulate(BEFORE + AFTER, [run, 2, number], drift)
            span = target.time_index[[BEFORE, -1]]
            found = {name: delay(alarm, *span) for name, alarm in alarms(target, driver).items()}
            delays.append({"drift": drift, **found})
    print("Share of checks in alarm without drift")
    print(pd.DataFrame(false_alarms).agg(["mean", "sem", "min", "max"]).round(4))
    print(f"With the training data as the reference: {np.mean(from_training):.1%}")
    summary = {"found": lambda hours: np.isfinite(hours).sum(), "hours": "median"}
    by_drift = pd.DataFrame(delays).groupby("drift", sort=False)
    print(f"Found within {AFTER // DAY} days, of {runs}, and median delay")
    print(by_drift.agg(list(summary.items())))


def machine_temperature(model_class: type, folder: Path, picture: Path | None) -> None:
    """Print the alarms on NAB's machine. Everything is learnt between its 2nd and 3rd anomaly."""
    task = load("machine_temperature", folder)
    series, at = task.series[0], pd.Timestamp
    training = series[at("2013-12-18") : at("2013-12-30")]
    reference = series[at("2013-12-30") : at("2014-01-24")]
    model = model_class(task.input_length, task.horizon, random_state=0)
    alarms = Alarms(model.fit(training, verbose=False), reference, None, None)
    memory = (task.input_length + alarms.monitor.window) * series.freq
    rows = {}
    for name, alarm in alarms(series, None).items():
        normal = (alarm.index < training.start_time()) | (alarm.index > reference.end_time())
        for start, end in NAB_WINDOWS:
            normal &= (alarm.index < at(start)) | (alarm.index > at(end) + memory)
        rows[name] = {start: delay(alarm, at(start), at(end)) for start, end in NAB_WINDOWS}
        rows[name] |= {"in alarm elsewhere": alarm[normal].mean(), "checks elsewhere": normal.sum()}
        rows[name]["stated rate"] = alarms.stated[name]
    print("Hours from the start of each anomaly window to an alarm")
    print(pd.DataFrame(rows).round(3))
    if picture:
        alarms.monitor.check(series).plot().savefig(picture)


def main() -> None:
    """Run the simulation, or with `--data` the real series."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder with nab_machine_temperature.csv")
    parser.add_argument("--model", choices=MODELS, default="fusion")
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--days", type=int, default=150, help="of reference, and of steady data")
    parser.add_argument("--rate", type=float, help="of false alarms, in the simulation")
    parser.add_argument("--picture", type=Path, help="where to save the real series' plot")
    args = parser.parse_args()
    if args.data:
        machine_temperature(MODELS[args.model], args.data, args.picture)
    else:
        simulated(MODELS[args.model], args.runs, args.days, args.rate)


if __name__ == "__main__":
    main()
