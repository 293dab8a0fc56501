"""What `fit` shows: one progress bar, and none of Lightning's chatter."""

import logging
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import wraps
from typing import Any

import pytorch_lightning as pl
from tqdm.auto import tqdm

# A user can do nothing about these. Batches are gathered in one step, so workers gain nothing.
_IDLE_WARNINGS = (
    r".*LeafSpec",
    r".*does not have many workers",
    r".*have no `val_dataloader`",
    r".*Total length of `list` across ranks is zero",
    r".*but have no logger configured",
    r".*all_gather is deprecated",
    r".*overridden `transfer_batch_to_device`",
)


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Hide Lightning's tips and notices for a while. Its other warnings still show."""
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(max(logger.getEffectiveLevel(), logging.WARNING))
        with warnings.catch_warnings():
            for message in _IDLE_WARNINGS:
                warnings.filterwarnings("ignore", message)
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


def guarded(method: Callable[..., Any]) -> Callable[..., Any]:
    """Make a training method quiet, and undo it if it fails before a step is worth keeping."""

    @wraps(method)
    def run(self: Any, *args: Any, **kwargs: Any) -> Any:
        before = dict(vars(self))
        try:
            with nullcontext() if self.model_params.get("show_warnings") else quiet_lightning():
                return method(self, *args, **kwargs)
        except BaseException:
            if self.trainer is before["trainer"]:
                self.__dict__ = before
            raise

    return run


class Progress(pl.callbacks.ProgressBar):
    """One bar over all training steps, since an epoch may last only a few of them."""

    def __init__(self) -> None:
        super().__init__()
        self.shown = True
        self.bar: Any = None

    def disable(self) -> None:
        self.shown = False

    def enable(self) -> None:
        self.shown = True

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        steps = trainer.estimated_stepping_batches
        self.bar = tqdm(
            desc="Training",
            total=steps if 0 < steps < math.inf else None,
            initial=trainer.global_step,
            unit="step",
            mininterval=0.5,
            disable=not self.shown,
        )

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any) -> None:
        self.bar.update(trainer.global_step - self.bar.n)

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self.bar.set_postfix(trainer.progress_bar_metrics, refresh=False)

    def on_train_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if trainer.should_stop and self.bar.n != self.bar.total:
            self.bar.total = self.bar.n
            self.bar.set_description("Training (stopped early)", refresh=False)
        self.bar.close()

    def on_exception(self, *_: Any) -> None:
        if self.bar is not None:
            self.bar.close()
