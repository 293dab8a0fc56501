"""Each model in the accuracy benchmark: fit it on a task, and forecast from given origins."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from darts import TimeSeries
from darts.dataprocessing.transformers import StaticCovariatesTransformer
from darts.models import Chronos2Model, TFTModel, TiDEModel
from darts.utils.likelihood_models import QuantileRegression
from pytorch_lightning.callbacks import EarlyStopping
from sklearn.linear_model import Ridge
from sklearn.preprocessing import OneHotEncoder

from benchmarks.data import Task
from darts_ext import FusionTransformerModel, InterpretableTFTModel, LongHorizonTransformerModel
from darts_ext.adapters.data.windows import Windows, WindowShape
from darts_ext.base.model import BaseModel
from darts_ext.evaluation import Forecasts, backtest
from darts_ext.layers.network import Layout, Network, NetworkInput, NetworkOutput

QUANTILES = [0.1, 0.5, 0.9]


@dataclass(frozen=True)
class Origins:
    """The positions `range(start, stop, stride)`, the same in every series."""

    start: int
    stop: int
    stride: int = 1

    @property
    def positions(self) -> np.ndarray:
        return np.arange(self.start, self.stop, self.stride)


Contestant = Callable[[Task, Origins, int], Forecasts]


def forecast(model: Any, task: Task, origins: Origins) -> Forecasts:
    """Forecast from each origin with a fitted Darts model."""
    result = backtest(
        model,
        [one[: origins.stop - 1 + task.horizon] for one in task.series],
        **task.covariates,
        start=task.series[0].time_index[origins.start],
        stride=origins.stride,
        allow_in_sample=True,  # for the validation split
        verbose=False,
    )
    return next(iter(result.models.values()))


def ours(model_class: type, task: Task, origins: Origins, seed: int, **options: Any) -> Forecasts:
    """One of our models with its defaults, on the raw data."""
    model = model_class(task.input_length, task.horizon, random_state=seed, **options)
    return forecast(model.fit(**task.fit_arguments(), verbose=False), task, origins)


class _NoNetwork(Network):
    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.offset = torch.nn.Parameter(torch.zeros(layout.horizon, layout.parameters))

    def forward(self, inputs: NetworkInput, inspect: bool = False) -> NetworkOutput:
        return NetworkOutput(self.offset.expand(len(inputs.target), -1, -1))


class _LinearPathModel(BaseModel):
    network_class = _NoNetwork

    def __init__(
        self,
        input_chunk_length: int,
        output_chunk_length: int,
        output_chunk_shift: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)


def linear_path(task: Task, origins: Origins, seed: int) -> Forecasts:
    """The linear path from history to horizon alone, trained like the whole model."""
    return ours(_LinearPathModel, replace(task, past=None, future=None), origins, seed)


def on_clean_data(contestant: Contestant) -> Contestant:
    """Give a peer what it needs: standardised float32 data, no gaps, one-hot static categories."""

    def run(task: Task, origins: Origins, seed: int) -> Forecasts:
        def clean(many: list[TimeSeries] | None) -> Any:
            return many and [_standardise(one, task.train_end) for one in many]

        series = clean(task.series)
        if series[0].has_static_covariates:
            encoder = StaticCovariatesTransformer(transformer_cat=OneHotEncoder())
            series = encoder.fit_transform(series)
        cleaned = replace(task, series=series, past=clean(task.past), future=clean(task.future))
        found = contestant(cleaned, origins, seed)
        moments = np.array([_moments(one, task.train_end) for one in task.series])
        mean, std = moments.repeat(len(origins.positions), axis=0).swapaxes(0, 1)[:, :, None]
        bounds = None if found.bounds is None else mean + std * found.bounds
        return replace(found, point=mean + std * found.point, bounds=bounds)

    return run


def _moments(series: TimeSeries, end: int) -> tuple[np.ndarray, np.ndarray]:
    std = np.nanstd(series.values()[:end], axis=0)
    return np.nanmean(series.values()[:end], axis=0), np.where(std > 1e-9, std, 1.0)


def _standardise(series: TimeSeries, end: int) -> TimeSeries:
    mean, std = _moments(series, end)
    filled = ((series.to_dataframe() - mean) / std).ffill().fillna(0.0)
    return series.with_values(filled.to_numpy()).astype("float32")


def stock(
    model_class: type, task: Task, origins: Origins, seed: int, quantiles: bool, **options: Any
) -> Forecasts:
    """A Darts model with instance norm, absolute or pinball loss, and its best round's weights."""
    objective = (
        {"likelihood": QuantileRegression(QUANTILES)}
        if quantiles
        else {"likelihood": None, "loss_fn": torch.nn.L1Loss()}
    )
    with TemporaryDirectory() as folder:
        model = model_class(
            task.input_length,
            task.horizon,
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
            **objective,
            **options,
        )
        return forecast(
            model.fit(**task.fit_arguments(), load_best=True, verbose=False), task, origins
        )


def chronos(task: Task, origins: Origins, seed: int) -> Forecasts:
    """Chronos-2 as published, with 672 steps of context."""
    model = Chronos2Model(672, task.horizon, likelihood=QuantileRegression(QUANTILES))
    model.fit([one[: task.train_end] for one in task.series], **task.covariates, verbose=False)
    return forecast(model, task, origins)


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


_fusion = partial(ours, FusionTransformerModel)
_tide = partial(stock, TiDEModel)
_tft = partial(stock, TFTModel, hidden_size=64, skip_interpolation=True)
CONTESTANTS: dict[str, Contestant] = {
    "fusion": _fusion,
    "TFT": partial(ours, InterpretableTFTModel),
    "long horizon": partial(ours, LongHorizonTransformerModel),
    "no convolutions": partial(_fusion, kernel_sizes=()),
    "no gate": partial(_fusion, use_gate=False),
    "no channel attention": partial(_fusion, use_channel_attention=False),
    "no frequency tokens": partial(_fusion, num_frequencies=0),
    "no linear path": partial(_fusion, linear_path=False),
    "linear path alone": linear_path,
    "ridge": on_clean_data(ridge),
    "Darts TiDE": on_clean_data(partial(_tide, quantiles=False)),
    "Darts TFT": on_clean_data(partial(_tft, quantiles=False)),
    "Darts TiDE, quantiles": on_clean_data(partial(_tide, quantiles=True)),
    "Darts TFT, quantiles": on_clean_data(partial(_tft, quantiles=True, add_relative_index=True)),
    "Chronos-2": on_clean_data(chronos),
}
