"""Which weights a `fit` ends on: the best moving average of those that it passed through."""

import math
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor

PATIENT_STEPS = 150  # A short run often gets worse before it gets better, and costs little.


class BestAverage(pl.Callback):
    """Validate a moving average of the weights, and end on the average with the least loss.

    Between epochs the module holds the average, so that is also what checkpoints save. Lightning's
    `WeightAveraging` cannot go back to an earlier average, and copies the whole module.

    Parameters
    ----------
    patience
        Stop after this many validations without a gain, if they span 150 steps. None never stops.
    to_beat
        The loss under which new weights replace those that the `fit` began with.
    """

    def __init__(self, patience: int | None, to_beat: float = math.inf) -> None:
        self.patience = patience
        self.best_loss, self.waited, self.best_step = to_beat, 0, 0
        self.best: dict[str, Tensor] | None = None
        self.live: list[Tensor] | None = None

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self.weights = [p.detach() for p in pl_module.parameters() if p.requires_grad]
        self.average = [weight.clone() for weight in self.weights]
        self.steps = 0
        if self.best_loss < math.inf:
            self._keep(pl_module)

    def on_train_batch_start(self, *_: Any) -> None:
        if self.live:
            torch._foreach_copy_(self.weights, self.live)
            self.live = None

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any) -> None:
        # The average reaches back over about the last tenth of the steps so far.
        self.steps += 1
        torch._foreach_lerp_(self.average, self.weights, 10 / (9 + self.steps))
        # Lightning validates the last steps of an unfinished epoch only if it is asked to stop.
        if trainer.global_step == trainer.max_steps:
            trainer.should_stop = True

    def on_validation_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if not trainer.sanity_checking:
            self._hold_average()

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._hold_average()

    def on_validation_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if trainer.sanity_checking:
            return
        loss = float(trainer.callback_metrics["val_loss"])
        self.waited += 1
        if loss < self.best_loss:
            self.best_loss, self.waited, self.best_step = loss, 0, self.steps
            self._keep(pl_module)
        long_enough = self.steps - self.best_step >= PATIENT_STEPS
        if self.patience is not None and self.waited >= self.patience and long_enough:
            trainer.should_stop = True

    def on_train_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if self.best:
            pl_module.load_state_dict(self.best)

    def on_exception(self, trainer: pl.Trainer, pl_module: pl.LightningModule, _: Any) -> None:
        self.on_train_end(trainer, pl_module)

    def _keep(self, module: pl.LightningModule) -> None:
        self.best = {name: value.clone() for name, value in module.state_dict().items()}

    def _hold_average(self) -> None:
        if self.live is None:
            self.live = [weight.clone() for weight in self.weights]
            torch._foreach_copy_(self.weights, self.average)
