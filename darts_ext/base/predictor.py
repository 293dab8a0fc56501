"""Running `predict` without a Lightning Trainer, whose set-up costs more than a forecast."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import pytorch_lightning as pl
import torch
from tqdm.auto import tqdm

from darts_ext.adapters.data.inference_set import InferenceWindows
from darts_ext.base.module import ForecastModule
from darts_ext.base.train.plan import trainer_settings

if TYPE_CHECKING:
    from darts_ext.base.model import BaseModel

PREDICT_ROWS = 256
_PREDICT_HOOKS = [name for name in vars(pl.Callback) if name.startswith("on_predict")]


class Predictor:
    """Stand in for `Trainer.predict` on one device, so every rank also gets every forecast."""

    def __init__(self, device: torch.device, verbose: bool) -> None:
        self.device, self.verbose = device, verbose

    def predict(self, model: ForecastModule, datamodule: Any) -> list[Any]:
        """Return the result of the module's `predict_step` for each batch."""
        results: list[Any] = []
        with _ready(model, self.device), torch.inference_mode():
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
def _ready(module: ForecastModule, device: torch.device) -> Iterator[None]:
    """Set a module up to forecast. Each switch visits every layer, so none is made in vain."""
    was_training, home = module.training, module.device
    if was_training:
        module.eval()
    if home.type != device.type:
        module.to(device)
    if module.pred_mc_dropout:
        module.set_mc_dropout(True)
    try:
        yield
    finally:
        if module.pred_mc_dropout:
            module.set_mc_dropout(False)
        if home.type != device.type:
            module.to(home)
        if was_training:
            module.train()


def runner_for(model: "BaseModel", trainer: pl.Trainer | None, verbose: bool | None) -> Any:
    """Return what runs a forecast: a real Trainer only if the user's one or a callback needs it."""
    if trainer is not None and trainer.world_size == 1:
        return trainer
    settings = trainer_settings(model, verbose)
    if any(map(_watches_forecasts, settings["callbacks"])):
        return model._init_trainer(settings | {"strategy": "auto", "devices": 1, "num_nodes": 1})
    return Predictor(_device(settings), settings["enable_progress_bar"])


def _device(settings: dict[str, Any]) -> torch.device:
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
