"""The health check, during training."""

import warnings
from typing import Self

import pytorch_lightning as pl
from darts.models.forecasting.torch_forecasting_model import TorchForecastingModel

from darts_ext.adapters.fitted.in_training import add_callback, as_fitted, data_in_use
from darts_ext.explain.cases.sources import Sources
from darts_ext.explain.health.checkup import DATA_CHECKS, TRAINING_CHECKS, run_checks
from darts_ext.explain.health.evidence import Evidence
from darts_ext.explain.health.verdict import Finding, Health


class HealthCallback(pl.Callback):
    """Check a model's health while it trains, on its validation data if it has any.

    Faults in the data are warned of before the first step. A young model has many passing faults,
    so the others are warned of once two checks in a row find them, or at the end. The training
    itself is not affected. The interval is not checked, since it is calibrated afterwards.

    Parameters
    ----------
    model
        The model that will be fitted. `attach` also registers the callback with it.
    every_n_epochs
        The epochs between checks.

    Attributes
    ----------
    history
        The latest fit's checks, by the number of epochs completed.
    health
        The check of the final weights.
    """

    def __init__(self, model: TorchForecastingModel, every_n_epochs: int = 5) -> None:
        if not isinstance(model, TorchForecastingModel):
            raise TypeError(f"`model` must be a Darts torch model, not {type(model).__name__}.")
        if not isinstance(every_n_epochs, int) or every_n_epochs < 1:
            raise ValueError(f"`every_n_epochs` must be 1 or more, not {every_n_epochs!r}.")
        self.model, self.every_n_epochs = model, every_n_epochs
        self.history: dict[int, Health] = {}
        self.health: Health | None = None
        self._warned: set[str] = set()

    @classmethod
    def attach(cls, model: TorchForecastingModel, every_n_epochs: int = 5) -> Self:
        """Make a callback, and have the model's `fit` use it. It is not saved with the model.

        Parameters
        ----------
        model
            The model that will be fitted.
        every_n_epochs
            The epochs between checks.

        Returns
        -------
        HealthCallback
        """
        callback = cls(model, every_n_epochs)
        add_callback(model, callback)
        return callback

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self.history, self.health, self._warned = {}, None, set()
        if trainer.is_global_zero:
            self._warn(run_checks(self._evidence(trainer), DATA_CHECKS).findings)

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        epochs = trainer.current_epoch + 1
        if not trainer.is_global_zero or epochs % self.every_n_epochs:
            return
        before = self.history.get(epochs - self.every_n_epochs)
        self.history[epochs] = health = run_checks(self._evidence(trainer), TRAINING_CHECKS)
        earlier = {finding.summary for finding in before.findings} if before else set()
        self._warn([finding for finding in health.findings if finding.summary in earlier])
        for logger in trainer.loggers:
            logger.log_metrics({"health_findings": len(health.findings)}, trainer.global_step)

    def on_fit_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if trainer.is_global_zero:
            self.health = run_checks(self._evidence(trainer), TRAINING_CHECKS)
            self._warn(self.health.findings)

    def _evidence(self, trainer: pl.Trainer) -> Evidence:
        training, validation, starts = data_in_use(trainer)
        model = as_fitted(self.model, trainer.lightning_module)
        sources = Sources(model, (training.series, training.past, training.future), None, 0, 1)
        return Evidence(sources, validation or training, starts, training)

    def _warn(self, findings: list[Finding]) -> None:
        for finding in findings:
            if finding.summary not in self._warned:
                self._warned.add(finding.summary)
                warnings.warn(str(finding), stacklevel=2)
