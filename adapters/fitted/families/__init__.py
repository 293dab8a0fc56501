"""Each family of Darts models behind one interface: torch, regression and ensembles."""

from typing import Any

from darts.models.forecasting.conformal_models import ConformalModel
from darts.models.forecasting.ensemble_model import EnsembleModel
from darts.models.forecasting.forecasting_model import LocalForecastingModel
from darts.models.forecasting.sklearn_model import SKLearnModel
from darts.models.forecasting.torch_forecasting_model import TorchForecastingModel
from darts.utils.utils import ModelType

from darts_ext.adapters.fitted.families.ensemble import Ensemble
from darts_ext.adapters.fitted.families.family import Family
from darts_ext.adapters.fitted.families.neural import Neural, OwnNeural, ReadsRawData
from darts_ext.adapters.fitted.families.regression import Regression


def family_of(model: Any) -> Family:
    """Return the view of a fitted global model, and refuse anything else."""
    name = type(model).__name__
    if isinstance(model, LocalForecastingModel):
        raise TypeError(
            f"{name} is a local model: it is fitted anew to each series, so its forecast is not a "
            "function of an input window. Explain a global model, such as LinearRegressionModel, "
            "LightGBMModel or TiDEModel, or an ensemble of those alone."
        )
    if not isinstance(model, TorchForecastingModel | SKLearnModel | EnsembleModel | ConformalModel):
        raise TypeError(
            f"{name} is not a Darts global model. Pass a torch model, a regression model, an "
            "ensemble of those or a conformal model."
        )
    if not model._fit_called or (isinstance(model, TorchForecastingModel) and model.model is None):
        raise ValueError(f"This {name} is not fitted. Call `fit` on it first.")
    if isinstance(model, ConformalModel):
        # Its median is that of the model inside; its interval comes from past errors.
        inner = family_of(model.model)
        inner.conformal = model
        return inner
    if isinstance(model, EnsembleModel):
        return Ensemble(model, [family_of(member) for member in model.forecasting_models])
    if isinstance(model, TorchForecastingModel):
        return OwnNeural(model) if isinstance(model, ReadsRawData) else Neural(model)
    if model._model_type is ModelType.FORECASTING_CLASSIFIER:
        raise TypeError(
            f"{name} forecasts class labels, which cannot be split into parts. Explain a "
            "regression model instead."
        )
    return Regression(model)
