"""How fast the models fit and forecast, and how time and memory grow with the data.

Run `python -m benchmarks.scale` on an idle machine; `--share 0.01` is a quick check.
"""

import argparse
import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
from darts import TimeSeries
from darts.models import TiDEModel

from benchmarks.timing import median_seconds
from darts_ext import FusionTransformerModel, InterpretableTFTModel, LongHorizonTransformerModel
from darts_ext.base.train.progress import quiet_lightning

MODELS = (FusionTransformerModel, InterpretableTFTModel, LongHorizonTransformerModel, TiDEModel)
WINDOW = (168, 24)
SIZES = [(1, 1_000_000), (1, 10_000_000), (1_000, 1_000), (10_000, 1_000)]  # series, length
STEPS = 50


def simulate(count: int, length: int) -> tuple[list[TimeSeries], list[TimeSeries]]:
    """Return float32 series with a static covariate, and three shared future covariates."""
    rng = np.random.default_rng(0)
    times = pd.date_range("2000-01-01", periods=length + WINDOW[1], freq="min")
    future = TimeSeries(times, rng.standard_normal((len(times), 3), dtype=np.float32), copy=False)
    cycle = np.sin(np.arange(length, dtype=np.float32) * np.float32(2 * np.pi / 24))
    series = [
        TimeSeries(
            times[:length],
            size * (cycle + rng.random(length, dtype=np.float32)),
            static_covariates=pd.DataFrame({"size": [size]}),
            copy=False,
        )
        for size in rng.uniform(1, 10, count).astype(np.float32)
    ]
    return series, [future] * count


def latency(model_class: type, origins: int) -> dict[str, Any]:
    """Time one forecast, and forecasts from many origins. Training length does not matter here."""
    (series,), (future,) = simulate(1, origins + sum(WINDOW) - 1)
    model = model_class(*WINDOW, batch_size=256, pl_trainer_kwargs={"max_steps": 1})
    data = {"series": series, "future_covariates": future, "verbose": False}
    options = {"forecast_horizon": WINDOW[1], "retrain": False, "last_points_only": False}
    with quiet_lightning():
        model.fit(**data)
        single = median_seconds(lambda: model.predict(WINDOW[1], **data), repeats=50)
        many = median_seconds(lambda: model.historical_forecasts(**data, **options), repeats=3)
    return {
        "model": model_class.__name__,
        "predict (ms)": 1000 * single,
        "origins/s": origins / many,
    }


def growth(count: int, length: int, steps: int) -> dict[str, Any]:
    """Fit for a fixed number of steps, so that what grows with the data shows, and forecast."""
    series, future = simulate(count, length)
    model = FusionTransformerModel(*WINDOW, pl_trainer_kwargs={"max_steps": steps})
    data = {"series": series, "future_covariates": future, "verbose": False}
    fit = median_seconds(lambda: model.fit(**data))
    predict = median_seconds(lambda: model.predict(24, **data))
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    size = {"series": count, "points": count * length}
    return size | {"fit (s)": fit, "predict all (s)": predict, "peak memory (GB)": peak}


def main() -> None:
    """Print both tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1.0, help="the share of the full sizes")
    share = parser.parse_args().share
    rows = [latency(model_class, max(round(5000 * share), 50)) for model_class in MODELS]
    print(pd.DataFrame(rows).to_markdown(index=False, floatfmt=".1f"), end="\n\n", flush=True)

    # Peak memory is per process, so each size gets a new one.
    context = multiprocessing.get_context("spawn")
    sizes = [
        (1, round(length * share)) if count == 1 else (max(round(count * share), 2), length)
        for count, length in SIZES
    ]
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        jobs = [pool.submit(growth, *size, max(round(STEPS * share), 1)) for size in sizes]
        table = pd.DataFrame([job.result() for job in jobs]).astype({"series": str, "points": str})
    print(table.to_markdown(index=False, floatfmt=".2f"))


if __name__ == "__main__":
    main()
