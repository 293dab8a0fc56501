"""Plant a shortcut, train with and without guidance, then take the shortcut away.

Run as `python -m benchmarks.guided`. The data is simulated.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from darts import TimeSeries
from scipy.signal import lfilter

from darts_ext import FusionTransformerModel, InterpretableTFTModel, LongHorizonTransformerModel
from darts_ext.datasets import simulate_load
from darts_ext.evaluation import backtest
from darts_ext.explain import ForecastExplainer

MODELS = {
    "Fusion": FusionTransformerModel,
    "TFT": InterpretableTFTModel,
    "Long horizon": LongHorizonTransformerModel,
}
INPUT, HORIZON, DAYS, TRAINING_DAYS = 48, 12, 420, 360
ECHO = 36  # steps

Data = tuple[TimeSeries, TimeSeries]  # the target and its future covariates


@dataclass(frozen=True)
class Shortcut:
    """The same data with a shortcut and without, and the lags of the variable that carries it."""

    name: str
    variable: str
    lags: range
    planted: Data
    gone: Data


def shortcuts(seed: int) -> Iterator[Shortcut]:
    """Yield a covariate that gives the target away, and a fault that repeats in the target."""
    data, rng = simulate_load(DAYS, regions=1, random_state=seed), np.random.default_rng(seed)
    load, weather = data.load[0], data.covariates[0][: 24 * DAYS]
    values = load.values()

    def with_estimate(source: np.ndarray) -> Data:
        noisy = source + rng.normal(0, 3, source.shape)
        return load, weather.stack(TimeSeries(load.time_index, noisy, components=["estimate"]))

    # Filled in afterwards for the archive; in operation it is last week's load.
    planted, stale = with_estimate(values), with_estimate(np.roll(values, 168))
    yield Shortcut("leaked covariate", "estimate", range(-INPUT, HORIZON), planted, stale)

    # A faulty meter adds noise that nearly repeats; after the repair it is as large, but fresh.
    fresh = rng.normal(0, 40, values.shape)
    echoing = lfilter([np.sqrt(1 - 0.95**2)], [1, *[0] * (ECHO - 1), -0.95], fresh, axis=0)
    planted, repaired = ((load.with_values(values + noise), weather) for noise in (echoing, fresh))
    yield Shortcut("echo in the target", "load", range(-ECHO, HORIZON - ECHO), planted, repaired)


def measure(model_class: Any, shortcut: Shortcut, data: Data, **options: Any) -> list[str]:
    """Train on `data`. Return the shortcut's share of the attributions, and the two errors."""
    end = 24 * TRAINING_DAYS
    model = model_class(INPUT, HORIZON, **options)
    model.fit(data[0][:end], future_covariates=data[1], stride=5, verbose=False)
    load, covariates = shortcut.planted
    origins = list(load.time_index[end:-HORIZON:131])
    explainer = ForecastExplainer(model, load, None, covariates)
    table = explainer.explain(origins=origins, horizons=[1, HORIZON]).to_dataframe()
    marked = (table["variable"] == shortcut.variable) & table["lag"].isin(shortcut.lags)
    size = table["attribution"].abs()
    errors = (
        backtest(model, series, None, future).metrics()["MAE"].iloc[0]
        for series, future in (shortcut.planted, shortcut.gone)
    )
    return [f"{size[marked].sum() / size.sum():.1%}", *(f"{error:.1f}" for error in errors)]


def main() -> None:
    """Print the table of docs/guided-training.md."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["Fusion"])
    args = parser.parse_args()
    seed = args.seed
    print("| Shortcut | Model | Training | Attribution share | MAE, present | MAE, gone |")
    print("|---|---|---|--:|--:|--:|")
    for shortcut in shortcuts(seed):
        trainings = {
            "plain": (shortcut.planted, None),
            "guided": (shortcut.planted, {shortcut.variable: shortcut.lags}),
            "clean data": (shortcut.gone, None),
        }
        for name in args.models:
            for training, (data, spurious) in trainings.items():
                cells = measure(MODELS[name], shortcut, data, spurious=spurious, random_state=seed)
                print("|", " | ".join([shortcut.name, name, training, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
