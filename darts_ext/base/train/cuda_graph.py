"""Replaying the training step as a CUDA graph, since launching its small kernels is slow."""

import warnings
from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial
from typing import Any

import pytorch_lightning as pl
import torch
from darts.utils.data.torch_datasets.utils import TorchTrainingBatch
from pytorch_lightning import callbacks
from pytorch_lightning.strategies import SingleDeviceStrategy
from torch import Tensor

from darts_ext.base.train.averaging import BestAverage
from darts_ext.base.train.muon import Muon

DEVICE_TYPE = "cuda"
WARM_UP_STEPS = 3
TOLERANCE = 1e-3  # of the gradient's norm; a GPU adds numbers up in no fixed order
SAFE_CAPTURE = "2.13"  # In an older torch, a failed capture can break the random generator.
_OPTIMISERS = Muon, torch.optim.AdamW, torch.optim.Adam, torch.optim.SGD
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


def is_replayable(trainer: pl.Trainer, module: pl.LightningModule) -> bool:
    """Return whether a Trainer's every step is the same arithmetic, if the module's loss is."""
    others = trainer.callbacks  # type: ignore[attr-defined]
    return (
        module.device.type == DEVICE_TYPE
        and torch.__version__ >= SAFE_CAPTURE
        and not trainer._detect_anomaly
        and isinstance(trainer.strategy, SingleDeviceStrategy)
        and trainer.accumulate_grad_batches == 1
        and trainer.precision == "32-true"
        and type(trainer.optimizers[0]) in _OPTIMISERS
        and all(isinstance(callback, _ONLOOKERS) for callback in others)
    )


class Replay:
    """The forward and backward pass of one batch, recorded once and replayed on later batches.

    `losses` returns a batch's loss, and that plus any penalty. The recording is used only if its
    first replay gives the gradients of an ordinary step.
    """

    def __init__(
        self,
        module: pl.LightningModule,
        losses: Callable[[TorchTrainingBatch], tuple[Tensor, Tensor]],
        batch: TorchTrainingBatch,
    ) -> None:
        self.weights = list(module.parameters())
        self.inputs = {name: x.to(module.device, copy=True) for name, x in _tensors(batch).items()}
        held = replace(batch, **self.inputs)

        def step() -> None:
            module.zero_grad()
            loss, total = losses(held)
            total.backward()
            self.losses = torch.stack([loss, total]).detach()

        def gradients_after(run: Callable[[], None]) -> Tensor:
            with same_random_numbers():
                run()
            return torch.cat([w.grad.flatten() for w in self.weights if w.grad is not None])

        # Recording must not use up random numbers, or the result would depend on it.
        same_random_numbers = partial(torch.random.fork_rng, [module.device] * module.on_gpu)
        expected = gradients_after(step)
        with same_random_numbers():
            self.launch = record(step)
        self.gradients = [weight.grad for weight in self.weights]
        if self.launch and not (gradients_after(self.launch) - expected).norm() <= (
            TOLERANCE * expected.norm()
        ):
            warnings.warn("Training goes on without a CUDA graph: its step differs.", stacklevel=2)
            self.launch = None

    def run(self, batch: TorchTrainingBatch) -> tuple[Tensor, ...] | None:
        """Return a batch's two losses, or None if it is not shaped like the recorded one."""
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
