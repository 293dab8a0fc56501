"""What a Lightning callback can learn about a Darts `fit` in progress."""

from typing import Any

import numpy as np
import pytorch_lightning as pl
from darts.models.forecasting.torch_forecasting_model import TorchForecastingModel

from darts_ext.adapters.data.training_set import TrainingWindows
from darts_ext.adapters.fitted.model_inputs import ModelData


def add_callback(model: TorchForecastingModel, callback: pl.Callback) -> None:
    """Add a callback to those that a model's trainers get. Darts does not save this list."""
    model.trainer_params["callbacks"] = [*model.trainer_params.get("callbacks", []), callback]


def as_fitted(model: TorchForecastingModel, module: pl.LightningModule) -> TorchForecastingModel:
    """Return a twin of a model that holds the given module and counts as fitted."""
    twin = object.__new__(type(model))  # `copy.copy` would prepare it as for a file
    vars(twin).update(vars(model), model=module, _fit_called=True)
    return twin


def data_in_use(trainer: pl.Trainer) -> tuple[ModelData, ModelData | None, list[int] | None]:
    """Return the training data, the validation data, and each validation series' first origin."""
    module: Any = vars(trainer)["datamodule"]
    training, validation = _data(module.train_dataset), module.val_dataset
    if validation is None:
        return training, None, None
    data = _data(validation)
    if not isinstance(validation, TrainingWindows):
        return training, data, [0] * len(data.series)
    windows, starts = validation.windows, np.array([len(one) for one in data.series])
    np.minimum.at(starts, windows.series_index[validation.rows], windows.origin[validation.rows])
    if windows is getattr(module.train_dataset, "windows", None):
        # These are stretches of the training series, and only what follows all training is unseen.
        rows = module.train_dataset.rows
        np.maximum.at(starts, windows.series_index[rows], windows.origin[rows] + 1)
    return training, data, starts.tolist()


def _data(dataset: Any) -> ModelData:
    source = dataset.windows if isinstance(dataset, TrainingWindows) else dataset
    if not hasattr(source, "series"):
        raise TypeError(
            f"A {type(dataset).__name__} does not show its series. Call `fit` with TimeSeries."
        )
    past, future = source.past_covariates, source.future_covariates
    return ModelData(list(source.series), past and list(past), future and list(future))
