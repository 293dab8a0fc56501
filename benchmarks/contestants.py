"""Each model in the accuracy benchmark: fit it on a task, and forecast from given origins."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from darts.models import TiDEModel
from pytorch_lightning.callbacks import EarlyStopping
from sklearn.linear_model import Ridge

from benchmarks.data import Task
from darts_ext import FusionTransformerModel, LongHorizonTransformerModel
from darts_ext.adapters.data.windows import Windows, WindowShape
from darts_ext.evaluation import Forecasts, backtest


@dataclass(frozen=True)
class Origins:
    """The positions `range(start, stop)`."""

    start: int
    stop: int

    @property
    def positions(self) -> np.ndarray:
        return np.arange(self.start, self.stop)


Contestant = Callable[[Task, Origins, int], Forecasts]


def forecast(model: Any, task: Task, origins: Origins) -> Forecasts:
    """Forecast from each origin with a fitted Darts model."""
    result = backtest(
        model,
        [one[: origins.stop - 1 + task.horizon] for one in task.series],
        **task.covariates,
        start=task.series[0].time_index[origins.start],
        allow_in_sample=True,  # for the validation split
        verbose=False,
    )
    return next(iter(result.models.values()))


def ours(model_class: type, task: Task, origins: Origins, seed: int) -> Forecasts:
    """One of our models with its defaults, on the raw data."""
    model = model_class(task.input_length, task.horizon, random_state=seed)
    return forecast(model.fit(**task.fit_arguments(), verbose=False), task, origins)


def on_standardised_data(contestant: Contestant) -> Contestant:
    """Give a peer float32 data in the training part's standard deviations."""

    def run(task: Task, origins: Origins, seed: int) -> Forecasts:
        (series,) = task.series
        train = series.values()[: task.train_end]
        mean, std = train.mean(axis=0), train.std(axis=0)
        scaled = series.with_values((series.values() - mean) / std).astype("float32")
        return Forecasts(
            mean + std * contestant(replace(task, series=[scaled]), origins, seed).point
        )

    return run


def tide(task: Task, origins: Origins, seed: int) -> Forecasts:
    """Darts' TiDE with instance norm, absolute loss, and its best round's weights."""
    with TemporaryDirectory() as folder:
        model = TiDEModel(
            task.input_length,
            task.horizon,
            loss_fn=torch.nn.L1Loss(),
            use_reversible_instance_norm=True,
            batch_size=64,
            n_epochs=50,
            random_state=seed,
            save_checkpoints=True,
            work_dir=folder,
            pl_trainer_kwargs={
                "limit_train_batches": 200,
                "gradient_clip_val": 1.0,
                "callbacks": [EarlyStopping("val_loss", patience=4)],
            },
        )
        return forecast(
            model.fit(**task.fit_arguments(), load_best=True, verbose=False), task, origins
        )


def ridge(task: Task, origins: Origins, seed: int) -> Forecasts:
    """Ridge regression on the mean-removed window, with the penalty that validates best."""
    length, horizon = task.input_length, task.horizon

    def rows(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        shape = WindowShape(length, horizon)
        windows = Windows(task.series, origins=[positions] * len(task.series), shape=shape)
        x, y = (
            v.transpose(1, 2).flatten(0, 1) for v in (windows.batch().past_target, windows.truth())
        )
        mean = x.mean(dim=1, keepdim=True)
        return (x - mean).float().numpy(), (y - mean).float().numpy(), mean.numpy()

    x, y, _ = rows(np.arange(length, task.train_end - horizon + 1))
    val_x, val_y, _ = rows(np.arange(task.train_end, task.val_end - horizon + 1))
    fits = (Ridge(alpha, fit_intercept=False).fit(x, y) for alpha in np.logspace(0, 5, 6))
    best = min(fits, key=lambda fit: np.square(fit.predict(val_x) - val_y).mean())
    x, _, mean = rows(origins.positions)
    point = (best.predict(x) + mean).reshape(-1, task.series[0].width, horizon)
    return Forecasts(point.swapaxes(1, 2))


CONTESTANTS: dict[str, Contestant] = {
    "fusion": partial(ours, FusionTransformerModel),
    "long horizon": partial(ours, LongHorizonTransformerModel),
    "Darts TiDE": on_standardised_data(tide),
    "ridge": on_standardised_data(ridge),
}
