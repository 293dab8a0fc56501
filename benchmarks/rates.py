"""Training and backtest rates beside Darts' TFT, on a GPU where there is one.

python -m benchmarks.rates [--steps 2000]

It needs no data files and no other peer. Times include each call's own set-up.
"""

import argparse
import logging
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from darts import TimeSeries
from darts.models import TFTModel

from benchmarks.timing import timed
from darts_ext import FusionTransformerModel, InterpretableTFTModel

STEPS, BATCH, ORIGINS, HIDDEN = 100, 64, 3000, 64
COVARIATES = [f"x{index}" for index in range(10)]
MODELS = {
    "our TFT": partial(InterpretableTFTModel, 168, 24, hidden_size=HIDDEN),
    "our fusion model": partial(FusionTransformerModel, 168, 24, hidden_size=HIDDEN),
    "Darts TFT": partial(TFTModel, 168, 24, hidden_size=HIDDEN, skip_interpolation=True),
}
Row = tuple[str, str, str]  # job, model, result


def driven_table() -> pd.DataFrame:
    """Return hourly data that its covariates drive, so that every part of our models runs."""
    times = pd.date_range("2020-01-01", periods=10_000, freq="h", name="ds")
    values = np.random.default_rng(0).standard_normal((len(times), 11), dtype=np.float32)
    table = pd.DataFrame(values, times, ["y", *COVARIATES])
    cycle = np.sin(2 * np.pi * times.hour.to_numpy() / 24)
    return table.assign(y=cycle + table["x0"] + 0.3 * table["y"]).astype("float32")


def darts_rows(
    job: str, name: str, build: Callable[..., Any], kind: str, steps: int = STEPS
) -> Iterator[Row]:
    """Time the `fit` and the backtest of a Darts model, with covariates of one `kind`."""
    table = driven_table()
    series = TimeSeries.from_dataframe(table[["y"]])
    data = {kind: TimeSeries.from_dataframe(table[COVARIATES]), "verbose": False}
    model = build(batch_size=BATCH, random_state=0, pl_trainer_kwargs={"max_steps": steps})
    rate = steps * BATCH / timed(model.fit, series, **data)[0]
    yield f"{job} `fit`", name, f"{rate:,.0f} windows/s"
    recent = series[-(ORIGINS + model.input_chunk_length + 23) :]
    options = {"forecast_horizon": 24, "retrain": False, "last_points_only": False}
    fastest = min(
        timed(
            model.historical_forecasts,
            recent,
            predict_kwargs={"batch_size": size},
            **options,
            **data,
        )[0]
        for size in (BATCH, 4 * BATCH)
    )
    yield f"{job} `historical_forecasts`", name, f"{ORIGINS / fastest:,.0f} forecasts/s"


def beside_darts_tft(steps: int = STEPS) -> Iterator[Row]:
    """168 in, 24 out, ten future covariates."""
    for name, build in MODELS.items():
        yield from darts_rows("168 in:", name, build, "future_covariates", steps)


def print_table(jobs: Iterable[Iterable[Row]]) -> None:
    """Print each job's rows as it finishes."""
    logging.disable(logging.WARNING)
    print("| Job | Model | Result |\n|---|---|---|")
    for rows in jobs:
        for row in sorted(rows, key=lambda row: row[0]):
            print("|", " | ".join(row), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000, help="batches in each fit")
    steps = parser.parse_args().steps
    logging.disable(logging.WARNING)
    list(beside_darts_tft(steps=2))  # The first model would otherwise pay for starting CUDA.
    print_table([beside_darts_tft(steps)])


if __name__ == "__main__":
    main()
