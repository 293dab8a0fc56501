"""The Lightning Trainer of a `fit`. What the user has set wins."""

import math
from collections.abc import Mapping
from typing import Any

import pytorch_lightning as pl
import torch
from darts.models.forecasting.torch_forecasting_model import TorchForecastingModel
from pytorch_lightning.accelerators import MPSAccelerator
from pytorch_lightning.callbacks import ModelCheckpoint, ProgressBar

from darts_ext.base.train.budget import Budget, default_budget
from darts_ext.base.train.progress import Progress


def trainer_settings(chosen: Mapping[str, Any], verbose: bool | None) -> dict[str, Any]:
    """Complete a model's `trainer_params` with what training and forecasting share."""
    callbacks = list(chosen.get("callbacks") or ())
    settings = {
        "devices": "auto" if "strategy" in chosen else 1,
        "precision": "32-true",
        "logger": False,
        "enable_checkpointing": any(isinstance(c, ModelCheckpoint) for c in callbacks),
        "num_sanity_val_steps": 0,
        "enable_model_summary": False,
        "enable_progress_bar": True,
        **chosen,
        "callbacks": callbacks,
    }
    accelerator = settings.get("accelerator", "auto")
    if accelerator == "auto":
        settings["accelerator"] = "cuda" if torch.cuda.is_available() else "cpu"
    elif accelerator == "mps" or (accelerator == "gpu" and MPSAccelerator.is_available()):
        raise ValueError(
            "Apple's GPUs have no float64, in which these models centre their windows. Leave "
            '`accelerator` out of `pl_trainer_kwargs`, or set it to "cpu".'
        )
    if not any(isinstance(callback, ProgressBar) for callback in callbacks):
        if verbose is not None:
            settings["enable_progress_bar"] = verbose
        if settings["enable_progress_bar"]:
            callbacks.append(Progress())
    return settings


def users_limits(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the Trainer arguments among a model's, but for Lightning's words for "unset"."""
    given = arguments.get("pl_trainer_kwargs") or {}
    unset = [("max_steps", -1), ("max_epochs", None)]
    return {name: value for name, value in given.items() if (name, value) not in unset}


def new_trainer(
    model: TorchForecastingModel,
    arguments: Mapping[str, Any],
    epochs: int | None,
    own: Budget,
    validated: bool,
    verbose: bool | None,
) -> pl.Trainer:
    """Return the Trainer for a `fit`.

    `epochs` is None for the model's `own` budget, and -1 where `max_steps` alone decides.
    """
    settings, user = trainer_settings(model.trainer_params, verbose), users_limits(arguments)
    if not validated and "limit_val_batches" not in user:
        settings["limit_val_batches"] = 0
    if epochs is not None:
        return model._init_trainer(settings, epochs)
    budget = default_budget(*own)
    # Checkpoints wait for a validation, and a scheduler may read its result after every epoch.
    if not validated or arguments.get("lr_scheduler_cls") or arguments.get("nr_epochs_val_period"):
        del budget["check_val_every_n_epoch"]
    if "val_check_interval" in user:
        del budget["limit_train_batches"]
    if model.load_ckpt_path:
        # An unfinished run is finished, and a finished one gets a second budget.
        budget["max_epochs"] *= model.model.resumed_epochs // budget["max_epochs"] + 1
    return model._init_trainer(settings | {k: v for k, v in budget.items() if k not in user})


def check_precision(trainer: pl.Trainer) -> None:
    """Refuse a precision in which Lightning would round the raw data itself."""
    if trainer.precision in ("16-true", "bf16-true"):
        raise ValueError(
            f"Precision {trainer.precision!r} would round the unscaled data to three digits. "
            'Use "bf16-mixed" or "16-mixed".'
        )


def restart_early_stopping(trainer: pl.Trainer) -> bool:
    """Make the user's early stopping forget any earlier `fit`; return whether there is one."""
    stoppers = trainer.early_stopping_callbacks
    for stopper in stoppers:
        stopper.wait_count = stopper.stopped_epoch = 0
        stopper.best_score = torch.tensor(math.inf if stopper.mode == "min" else -math.inf)
    return bool(stoppers)


def users_best(trainer: pl.Trainer) -> str | None:
    """Return the best checkpoint by a callback that has another idea of best than `val_loss`."""
    for callback in trainer.checkpoint_callbacks:
        if isinstance(callback, ModelCheckpoint) and callback.monitor not in (None, "val_loss"):
            return callback.best_model_path or None
    return None
