"""Running `predict` without a Lightning Trainer, whose set-up costs more than a forecast."""

from typing import Any

import pytorch_lightning as pl
import torch
from tqdm.auto import tqdm


class Predictor:
    """Stand in for `Trainer.predict` on one device, so every rank also gets every forecast."""

    def __init__(self, device: torch.device, verbose: bool | None) -> None:
        self.device, self.verbose = device, verbose

    @torch.no_grad()
    def predict(self, model: Any, datamodule: pl.LightningDataModule) -> list[Any]:
        """Return the result of the module's `predict_step` for each batch."""
        was_training, home = model.training, model.device
        if was_training:
            model.eval()
        if home != self.device:
            model.to(self.device)
        if model.pred_mc_dropout:
            model.on_predict_start()
        results = []
        try:
            batches = datamodule.predict_dataloader()
            hidden = self.verbose is False or len(batches) == 1
            for batch in batches if hidden else tqdm(batches, "Predicting", delay=2, leave=False):
                if self.device.type != "cpu":
                    batch = model.transfer_batch_to_device(batch, self.device, 0)
                values, *labels = model.predict_step(batch, len(results))
                results.append((values.cpu(), *labels))
        finally:
            if model.pred_mc_dropout:
                model.on_predict_end()
            if home != self.device:
                model.to(home)
            if was_training:
                model.train()
        return results
