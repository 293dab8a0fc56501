"""Running `predict` without a Lightning Trainer, whose set-up costs more than a forecast."""

import copy
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pytorch_lightning as pl
import torch
from darts.models.forecasting.torch_forecasting_model import TorchForecastingModel
from tqdm.auto import tqdm

from darts_ext.adapters.data.inference_set import InferenceWindows
from darts_ext.base.module import ForecastModule
from darts_ext.base.train.trainer import trainer_settings

# Held for what threads would share: torch's random numbers, a Trainer, a module's mode and device.
SHARED_STATE = threading.RLock()
DRAWN_VALUES = 2**22  # in one batch
PREDICT_ROWS = 256
_PREDICT_HOOKS = [name for name in vars(pl.Callback) if name.startswith("on_predict")]


class Predictor:
    """Stand in for `Trainer.predict` on one device, so every rank also gets every forecast."""

    def __init__(self, device: torch.device, verbose: bool) -> None:
        self.device, self.verbose = device, verbose

    def predict(self, model: ForecastModule, datamodule: Any) -> list[Any]:
        """Return the result of the module's `predict_step` for each batch."""
        results: list[Any] = []
        with torch.inference_mode():
            for batch in self._batches(datamodule):
                batch = model.transfer_batch_to_device(batch, self.device, 0)
                values, *labels = model.predict_step(batch, len(results))
                results.append((values.cpu(), *labels))
        return results

    def _batches(self, datamodule: Any) -> Any:
        dataset, size = datamodule.predict_dataset, datamodule.batch_size
        if isinstance(dataset, InferenceWindows):
            starts = range(0, len(dataset), size)
            batches: Any = (dataset.__getitems__(slice(at, at + size)) for at in starts)
        else:
            starts = batches = datamodule.predict_dataloader()
        if not self.verbose or len(starts) == 1:
            return batches
        return tqdm(batches, "Predicting", total=len(starts), delay=2, leave=False)


@contextmanager
def forecasting(
    model: TorchForecastingModel, trainer: pl.Trainer | None, verbose: bool | None, mc_dropout: bool
) -> Iterator[tuple[TorchForecastingModel, Any]]:
    """Yield a twin of a model for one call, and what runs its forecast.

    Darts keeps a call's settings on the module, so each call gets a shallow copy of it. A real
    Trainer is used only if the user gave one, or a callback needs it.
    """
    twin = object.__new__(type(model))
    vars(twin).update(vars(model))
    module, settings = model.model, trainer_settings(model.trainer_params, verbose)
    if trainer is None or trainer.world_size > 1:
        trainer = None
        if any(map(_watches_forecasts, settings["callbacks"])):
            trainer = model._init_trainer(
                settings | {"strategy": "auto", "devices": 1, "num_nodes": 1}
            )
    if trainer is not None or module is None:
        with SHARED_STATE:
            twin.model = module and copy.deepcopy(module)
            yield twin, trainer
        return
    device = _device(settings)
    if module.training or mc_dropout:
        twin.model = copy.deepcopy(module).eval().to(device)
        twin.model.set_mc_dropout(mc_dropout)
    else:
        if module.device.type != device.type:
            with SHARED_STATE:
                module.to(device)  # It stays there for the next call.
        twin.model = copy.copy(module)
    yield twin, Predictor(device, settings["enable_progress_bar"])


def _device(settings: Mapping[str, Any]) -> torch.device:
    """Return the one GPU that the user named, else this rank's own, else the CPU."""
    if not (settings["accelerator"] in ("gpu", "cuda") and torch.cuda.is_available()):
        return torch.device("cpu")
    match settings["devices"]:
        case [index]:
            return torch.device("cuda", index)
    return torch.device("cuda")


def _watches_forecasts(callback: pl.Callback) -> bool:
    return not isinstance(callback, pl.callbacks.ProgressBar) and any(
        getattr(getattr(callback, hook), "__func__", None) is not getattr(pl.Callback, hook)
        for hook in _PREDICT_HOOKS
    )
