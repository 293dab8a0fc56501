"""Planning one `fit`: its samples, its length and its Trainer. What the user has set wins."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import wraps
from typing import TYPE_CHECKING, Any

import pytorch_lightning as pl
import torch
from darts.utils.data import TorchTrainingDataset
from pytorch_lightning.callbacks import ModelCheckpoint, ProgressBar

from darts_ext.adapters.data.training_set import TrainingWindows
from darts_ext.base.module import ForecastModule
from darts_ext.base.train import averaging
from darts_ext.base.train.progress import Progress, quiet_lightning

if TYPE_CHECKING:
    from darts_ext.base.model import BaseModel

MAX_VALIDATION_ROWS = 2048
POOL_FACTOR = 4  # samples kept per sample that the default budget can draw


def guarded(method: Callable[..., Any]) -> Callable[..., Any]:
    """Make a training method quiet, and undo it if it fails before a step is worth keeping."""

    @wraps(method)
    def run(self: "BaseModel", *args: Any, **kwargs: Any) -> Any:
        before = dict(vars(self))
        try:
            with nullcontext() if self.model_params.get("show_warnings") else quiet_lightning():
                return method(self, *args, **kwargs)
        except BaseException:
            if self.trainer is before["trainer"]:
                self.__dict__ = before
            raise

    return run


def choose_samples(
    train: TorchTrainingDataset, validation: TorchTrainingDataset | None, may_split: bool
) -> tuple[TorchTrainingDataset, TorchTrainingDataset | None]:
    """Return the samples to train on and to validate on."""
    if isinstance(train, TrainingWindows):
        if validation is None and may_split:
            train, validation = train.split_tail()
        elif isinstance(validation, TrainingWindows):
            validation.windows.adopt(train.windows.schema)
    if isinstance(validation, TrainingWindows):
        width = len(validation.windows.schema.target)
        validation = validation.thinned(max(MAX_VALIDATION_ROWS // width, 128))
    return train, validation


def separate_windows(validation: TorchTrainingDataset | None, horizon: int) -> float:
    """Return how many forecasts fit end to end into the validation data; at least one."""
    if not isinstance(validation, TrainingWindows):
        return max(len(validation or ()) / horizon, 1.0)
    length = validation.windows.shape.input
    spans = sum((last - start - length) / horizon + 1 for _, start, last in validation.spans())
    return float(min(spans, len(validation)))


def sampling_pool(train: TorchTrainingDataset, batch_size: int) -> TorchTrainingDataset:
    """Thin millions of samples out, since every short round would shuffle them all."""
    if not isinstance(train, TrainingWindows):
        return train
    return train.thinned(POOL_FACTOR * averaging.MAX_STEPS * batch_size)


def trainer_settings(model: "BaseModel", verbose: bool | None) -> dict[str, Any]:
    """Return the Trainer arguments that training and forecasting share."""
    chosen = model.trainer_params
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
    if settings.get("accelerator", "auto") == "auto":
        # Apple's GPUs have no float64, in which windows are centred.
        settings["accelerator"] = "cuda" if torch.cuda.is_available() else "cpu"
    if not any(isinstance(callback, ProgressBar) for callback in callbacks):
        if verbose is not None:
            settings["enable_progress_bar"] = verbose
        if settings["enable_progress_bar"]:
            callbacks.append(Progress())
    return settings


def has_own_budget(model: "BaseModel", epochs: int) -> bool:
    """Return whether the user left the length of training to the model."""
    limits = {"max_epochs", "max_steps"} & _trainer_kwargs(model).keys()
    return not (epochs or limits or model._was_set("n_epochs"))


def new_trainer(
    model: "BaseModel", epochs: int, batches: int, validated: bool, verbose: bool | None
) -> pl.Trainer:
    """Return the Trainer for a `fit` on `batches` batches."""
    settings, user = trainer_settings(model, verbose), _trainer_kwargs(model)
    if has_own_budget(model, epochs):
        settings |= _budget(model, batches, validated)
    elif epochs or model._was_set("n_epochs"):
        settings["max_epochs"] = epochs or model.n_epochs
    elif "max_epochs" not in user:
        settings["max_epochs"] = -1  # `max_steps` alone decides.
    if not validated and "limit_val_batches" not in user:
        settings["limit_val_batches"] = 0
    return model._init_trainer(settings)


def _budget(model: "BaseModel", batches: int, validated: bool) -> dict[str, int]:
    budget, user = averaging.default_budget(batches), _trainer_kwargs(model)
    # Checkpoints wait for a validation, and a scheduler may read its result after every epoch.
    every_epoch = not validated or "lr_scheduler_cls" in model.pl_module_params
    if every_epoch or model.model_params.get("nr_epochs_val_period"):
        del budget["check_val_every_n_epoch"]
    if "val_check_interval" in user:
        del budget["limit_train_batches"]
    if model.load_ckpt_path:
        # An unfinished run is finished, and a finished one gets a second budget.
        budget["max_epochs"] *= model.model.resumed_epochs // budget["max_epochs"] + 1
    return {name: value for name, value in budget.items() if name not in user}


def _trainer_kwargs(model: "BaseModel") -> dict[str, Any]:
    """Return the Trainer arguments that the user gave, but for Lightning's words for "unset"."""
    given = model.model_params.get("pl_trainer_kwargs") or {}
    unset = [("max_steps", -1), ("max_epochs", None)]
    return {name: value for name, value in given.items() if (name, value) not in unset}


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


def load_users_best(model: "BaseModel", module: ForecastModule, trainer: pl.Trainer) -> None:
    """Honour `load_best` where the user's own checkpoint callback has another idea of best."""
    for callback in trainer.checkpoint_callbacks:
        if isinstance(callback, ModelCheckpoint) and callback.monitor not in (None, "val_mase"):
            if callback.best_model_path:
                best = model._load_from_checkpoint(callback.best_model_path, trusted=True)
                module.load_state_dict(best.state_dict())
            return


@contextmanager
def keeping_progress(
    model: "BaseModel", module: ForecastModule, trainer: pl.Trainer
) -> Iterator[None]:
    """Leave `model` usable however training ends: with what was learnt, or else as it was."""
    weights = {name: value.clone() for name, value in module.state_dict().items()}
    seen_until, keep = module.seen_until, True
    try:
        yield
    except BaseException:
        keep = trainer.global_step > 0
        raise
    finally:
        finite = all(weight.isfinite().all() for weight in module.parameters())
        module.eval()
        module.replay = None
        if keep and finite:
            model.model, model.trainer = module, trainer
        else:
            module.load_state_dict(weights)
            module.seen_until = seen_until
    if not finite:
        raise FloatingPointError(
            "Training diverged, so the model is as it was before. Lower `lr` in "
            "`optimizer_kwargs`, and check that the likelihood allows every target value."
        )
