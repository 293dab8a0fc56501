"""Training that needs no tuning: the budget, the schedule, and which weights are kept."""

import math
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor
from torch.optim.lr_scheduler import LRScheduler

LEARNING_RATE = 6e-3
WEIGHT_DECAY = 0.1
GRADIENT_CLIP = 1.0
WARM_UP_SHARE = 0.05
MIN_STEPS, MAX_STEPS = 100, 6000
STEP_GROWTH = 70  # times the square root of the batches in one pass
ROUNDS, PATIENCE = 20, 5
PATIENT_STEPS = 300  # A short run often gets worse before it gets better, and costs little.


def default_batch_size(components: int) -> int:
    """Return a batch size that gives the network a similar number of rows for any target width."""
    return max(64 // components, 2)


def default_budget(batches: int) -> dict[str, int]:
    """Return Trainer arguments for about 20 validated rounds, sized by the data's `batches`."""
    steps = min(max(round(STEP_GROWTH * math.sqrt(batches)), MIN_STEPS), MAX_STEPS)
    per_epoch = min(batches, steps // ROUNDS)
    return {
        "max_epochs": math.ceil(steps / per_epoch),
        "limit_train_batches": per_epoch,
        "check_val_every_n_epoch": round(steps / ROUNDS / per_epoch),
    }


class WarmUpCosine(LRScheduler):
    """Raise the learning rate linearly, then lower it along a cosine, over `steps` steps."""

    def __init__(self, optimizer: torch.optim.Optimizer, steps: float) -> None:
        self.steps = steps if math.isfinite(steps) else MAX_STEPS
        super().__init__(optimizer)

    def get_lr(self) -> list[float | Tensor]:
        warmth = min((self.last_epoch + 1) / max(WARM_UP_SHARE * self.steps, 1), 1.0)
        cosine = (1 + math.cos(math.pi * min(self.last_epoch / max(self.steps, 1), 1.0))) / 2
        return [rate * warmth * (0.02 + 0.98 * cosine) for rate in self.base_lrs]

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        # A resumed run may have been given more epochs than the first.
        super().load_state_dict({**state_dict, "steps": self.steps})


class BestAverage(pl.Callback):
    """Validate a moving average of the weights, and end on the average with the best MASE.

    Between epochs the module holds the average, so that is also what checkpoints save.

    Parameters
    ----------
    patience
        Stop after this many validations without a gain, if they span 300 steps. None never stops.
    """

    def __init__(self, patience: int | None) -> None:
        self.patience = patience
        self.best_error, self.waited, self.best_step = math.inf, 0, 0
        self.best: dict[str, Tensor] | None = None
        self.live: list[Tensor] | None = None

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self.weights = [p.detach() for p in pl_module.parameters() if p.requires_grad]
        self.average = [weight.clone() for weight in self.weights]
        self.steps = 0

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
        error = float(trainer.callback_metrics["val_mase"])
        self.waited += 1
        if error < self.best_error:
            self.best_error, self.waited, self.best_step = error, 0, self.steps
            self.best = {name: value.clone() for name, value in pl_module.state_dict().items()}
        long_enough = self.steps - self.best_step >= PATIENT_STEPS
        if self.patience is not None and self.waited >= self.patience and long_enough:
            trainer.should_stop = True

    def on_train_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if self.best:
            pl_module.load_state_dict(self.best)

    def on_exception(self, trainer: pl.Trainer, pl_module: pl.LightningModule, _: Any) -> None:
        self.on_train_end(trainer, pl_module)

    def _hold_average(self) -> None:
        if self.live is None:
            self.live = [weight.clone() for weight in self.weights]
            torch._foreach_copy_(self.weights, self.average)
