"""Training and backtest speed through the public calls, beside the peers.

python -m benchmarks.speed --data FOLDER [--jobs NAME ...]

It needs the `peers` extra and an idle machine. Times include each call's own set-up.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import lightning.pytorch
import neuralforecast.models
import numpy as np
import pytorch_forecasting
from darts.models import TFTModel, TransformerModel
from neuralforecast import NeuralForecast
from pytorch_lightning.callbacks import LambdaCallback

from benchmarks.contestants import Origins, forecast
from benchmarks.data import load
from benchmarks.rates import (
    BATCH,
    COVARIATES,
    HIDDEN,
    STEPS,
    Row,
    beside_darts_tft,
    darts_rows,
    driven_table,
    print_table,
)
from benchmarks.timing import timed
from darts_ext import FusionTransformerModel, InterpretableTFTModel, LongHorizonTransformerModel

QUIET = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}


def _pytorch_forecasting() -> None:
    table = driven_table().reset_index(drop=True).assign(series="a").reset_index(names="step")
    dataset = pytorch_forecasting.TimeSeriesDataSet(
        table,
        time_idx="step",
        target="y",
        group_ids=["series"],
        max_encoder_length=168,
        max_prediction_length=24,
        time_varying_known_reals=COVARIATES,
        time_varying_unknown_reals=["y"],
    )
    model = pytorch_forecasting.TemporalFusionTransformer.from_dataset(dataset, hidden_size=HIDDEN)
    trainer = lightning.pytorch.Trainer(max_steps=STEPS, enable_checkpointing=False, **QUIET)
    trainer.fit(model, dataset.to_dataloader(batch_size=BATCH))


def _neuralforecast() -> None:
    model = neuralforecast.models.TFT(
        24,
        168,
        futr_exog_list=COVARIATES,
        hidden_size=HIDDEN,
        windows_batch_size=BATCH,
        max_steps=STEPS,
        **QUIET,
    )
    NeuralForecast([model], "h").fit(driven_table().reset_index().assign(unique_id="a"))


def tft(folder: str) -> Iterator[Row]:
    """168 in, 24 out, ten future covariates."""
    yield from beside_darts_tft()
    for name, fit in (
        ("pytorch-forecasting", _pytorch_forecasting),
        ("neuralforecast", _neuralforecast),
    ):
        yield "168 in: `fit`", f"{name} TFT", f"{STEPS * BATCH / timed(fit)[0]:,.0f} windows/s"


def long_horizon(folder: str) -> Iterator[Row]:
    """96 in, 24 out, ten past covariates. The peer is cut down to our depth and width."""
    ours = partial(LongHorizonTransformerModel, 96, 24, hidden_size=HIDDEN)
    sizes = {"num_encoder_layers": 2, "num_decoder_layers": 1, "dim_feedforward": 2 * HIDDEN}
    stock = partial(TransformerModel, 96, 24, d_model=HIDDEN, nhead=2, **sizes)
    yield from darts_rows("Long-horizon", "ours", ours, "past_covariates")
    yield from darts_rows("Long-horizon", "Darts TransformerModel", stock, "past_covariates")


def _recorder(metric: str, curve: dict[float, float]) -> LambdaCallback:
    """Return a callback that notes a validation metric by the seconds since now."""
    start = time.perf_counter()

    def note(trainer: Any, module: Any) -> None:
        if not trainer.sanity_checking:
            curve[time.perf_counter() - start] = float(trainer.callback_metrics[metric])

    return LambdaCallback(on_validation_end=note)


def fusion(folder: str) -> Iterator[Row]:
    """Steel without covariates, 672 in, 96 out: the time to PatchTST's best validation MAE."""
    task, job = replace(load("steel", folder), future=None), "Fusion `fit`, validation MAE"
    (series,), curve, peer_curve = task.series, dict[float, float](), dict[float, float]()
    peer = neuralforecast.models.PatchTST(
        96,
        672,
        hidden_size=128,
        encoder_layers=4,
        windows_batch_size=BATCH,
        learning_rate=1e-3,
        max_steps=800,
        val_check_steps=100,
        **QUIET,
    )
    table = series[: task.val_end].to_series().rename("y").rename_axis("ds").reset_index()
    peers = NeuralForecast([peer], "15min")
    peers.models[0].trainer_kwargs["callbacks"] = [_recorder("ptl/val_loss", peer_curve)]
    peers.fit(table.assign(unique_id="a"), val_size=task.val_end - task.train_end)
    when, goal = min(peer_curve.items(), key=lambda point: point[1])
    yield job, "neuralforecast PatchTST", f"best {goal:.2f} after {when:.0f} s"

    callbacks = {"callbacks": [_recorder("val_mase", curve)]}
    model = FusionTransformerModel(672, 96, random_state=0, pl_trainer_kwargs=callbacks)
    model.fit(**task.fit_arguments(), verbose=False)
    origins = Origins(task.train_end, task.val_end - 95)
    truth = series.values()[origins.positions[:, None] + np.arange(96)]
    best = np.abs(forecast(model, task, origins).point - truth).mean()
    # On one series, MASE is MAE times a constant.
    reached = [t for t, mase in curve.items() if mase * best / min(curve.values()) <= goal]
    first = f"{goal:.2f} after {reached[0]:.0f} s" if reached else f"never {goal:.2f}"
    yield job, "ours", f"{first}; ends on {best:.2f} after {max(curve):.0f} s"


def start_up(folder: str) -> Iterator[Row]:
    """What a first try costs."""
    for name, line in (
        ("ours", "import darts_ext"),
        ("Darts", "from darts.models import TiDEModel"),
    ):
        runs = [
            timed(subprocess.run, [sys.executable, "-c", line], check=True)[0] for _ in range(2)
        ]
        yield "Import", name, f"{min(runs):.1f} s"
    (series,) = load("air_passengers", folder).series
    stock = TFTModel(24, 12, add_relative_index=True)
    for name, model in (("ours", InterpretableTFTModel(24, 12)), ("Darts", stock)):
        taken, _ = timed(model.fit, series.astype("float32"), verbose=False)
        yield "TFT `fit` on 144 points, defaults", name, f"{taken:.1f} s"


JOBS = {job.__name__: job for job in (tft, long_horizon, fusion, start_up)}


def main() -> None:
    """Print the speed table of docs/benchmarks.md."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="the folder of the downloaded files")
    parser.add_argument("--jobs", nargs="+", choices=list(JOBS), default=list(JOBS))
    given = parser.parse_args()
    print_table(JOBS[name](given.data) for name in given.jobs)


if __name__ == "__main__":
    main()
