"""Replaying the training step as a CUDA graph, since launching its small kernels is slow."""

import warnings
from collections.abc import Callable
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

import pytorch_lightning as pl
import torch
from darts.utils.data.torch_datasets.utils import TorchTrainingBatch
from pytorch_lightning import callbacks
from pytorch_lightning.strategies import SingleDeviceStrategy
from torch import Tensor

from darts_ext.base.heads.quantiles import QuantileOutput
from darts_ext.base.train.averaging import BestAverage

if TYPE_CHECKING:
    from darts_ext.base.module import ForecastModule

DEVICE_TYPE = "cuda"
WARM_UP_STEPS = 3
# Any other callback might freeze or hook a layer, which a recorded step would not notice.
_ONLOOKERS = (
    BestAverage,
    callbacks.Checkpoint,
    callbacks.EarlyStopping,
    callbacks.LearningRateMonitor,
    callbacks.ModelSummary,
    callbacks.ProgressBar,
    callbacks.Timer,
)


def record(step: Callable[[], None]) -> Callable[[], None] | None:
    """Return a function that launches the kernels of `step` again, or None if CUDA refuses."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(WARM_UP_STEPS):
            step()
        try:
            # Another thread, such as a DataLoader's that pins memory, may go on using CUDA.
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                step()
        except RuntimeError as error:
            warnings.warn(f"Training goes on without a CUDA graph: {error}", stacklevel=2)
            return None
    return graph.replay


def is_replayable(trainer: pl.Trainer, module: "ForecastModule") -> bool:
    """Return whether every training step is the same arithmetic, with no look at its values."""
    others = trainer.callbacks  # type: ignore[attr-defined]
    return (
        module.device.type == DEVICE_TYPE
        and module.forecaster.network.replayable
        and isinstance(module.output, QuantileOutput)
        and not (module.guide or len(module.train_metrics) or trainer._detect_anomaly)
        and isinstance(trainer.strategy, SingleDeviceStrategy)
        and trainer.accumulate_grad_batches == 1
        and trainer.precision == "32-true"
        and module.optimizer_cls in (torch.optim.AdamW, torch.optim.Adam, torch.optim.SGD)
        and all(isinstance(callback, _ONLOOKERS) for callback in others)
    )


class Replay:
    """The forward and backward pass of one batch, recorded once and replayed on later batches."""

    def __init__(self, module: "ForecastModule", batch: TorchTrainingBatch) -> None:
        self.weights = list(module.parameters())
        self.inputs = {name: x.to(module.device, copy=True) for name, x in _tensors(batch).items()}
        held = replace(batch, **self.inputs)

        def step() -> None:
            module.zero_grad()
            loss, penalty = module.losses(held)
            (total := loss + penalty).backward()
            self.losses = torch.stack([loss, total - loss]).detach()

        # Recording must not use up random numbers, or the result would depend on it.
        with torch.random.fork_rng([module.device] if module.on_gpu else []):
            self.launch = record(step)
        self.gradients = [weight.grad for weight in self.weights]

    def run(self, batch: TorchTrainingBatch) -> tuple[Tensor, ...] | None:
        """Return a batch's loss and penalty, or None if it is not shaped like the recorded one."""
        given = _tensors(batch)
        if self.launch is None or _form(given) != _form(self.inputs):
            return None
        for name, values in given.items():
            self.inputs[name].copy_(values)
        self.launch()
        return self.losses.clone().unbind()

    def hand_over_gradients(self) -> None:
        """Stand in for the backward pass, which `run` has already made."""
        for weight, gradient in zip(self.weights, self.gradients, strict=True):
            weight.grad = gradient


def _tensors(batch: TorchTrainingBatch) -> dict[str, Any]:
    values = {field.name: getattr(batch, field.name) for field in fields(batch)}
    return {name: x for name, x in values.items() if isinstance(x, Tensor)}


def _form(tensors: dict[str, Tensor]) -> dict[str, Any]:
    return {name: (x.shape, x.dtype) for name, x in tensors.items()}
