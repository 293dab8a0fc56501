import numpy as np
import pytest
from darts import models
from darts.dataprocessing.transformers import Scaler
from darts.utils.likelihood_models import QuantileRegression

from darts_ext import FusionTransformerModel

BRIEF = {"max_steps": 1, "enable_model_summary": False, "enable_progress_bar": False}
LEVELS = [0.1, 0.5, 0.9]
HOUR = {"datetime_attribute": {"future": ["hour"]}}


def unlike_members():
    """They differ in lags, chunks and covariates, and two scale one encoder differently."""
    scaled = HOUR | {"transformer": Scaler()}
    return [
        models.LinearRegressionModel(5, [-7], [0, 6], 2, add_encoders=HOUR),
        models.LinearRegressionModel(2, None, [-11], 4, multi_models=False, add_encoders=scaled),
        models.RandomForestModel(3, None, [1], 3, n_estimators=2, add_encoders=HOUR),
        models.NLinearModel(8, 3, const_init=False, normalize=False, pl_trainer_kwargs=BRIEF),
    ]


@pytest.mark.parametrize("with_covariates", [True, False])
@pytest.mark.parametrize("blender", [None, "default", "forest"])
def test_the_function_equals_predict(blender, with_covariates, shop, as_function):
    members, data = unlike_members(), shop
    if not with_covariates:
        members, data = members[1:], shop[:1]
    if blender is None:
        model = models.NaiveEnsembleModel(members, show_warnings=False)
    else:
        forest = models.RandomForestModel(None, None, [0, 2], 3, n_estimators=2)
        own = {"regression_model": forest} if blender == "forest" else {}
        model = models.RegressionEnsembleModel(members, 20, show_warnings=False, **own)
    model.fit(*data)
    for n in (1, 7):
        function, inputs = as_function(model, n, *data)
        np.testing.assert_allclose(function(inputs)[0], model.predict(n).values(), atol=1e-6)
    assert not function.has_gradients
    hours = [name for name in function.layout.names["future_covariate"] if "hour" in name]
    assert len(hours) == 2


def test_a_shifted_regression_ensemble_equals_predict(shop, as_function):
    members = [models.LinearRegressionModel(lags, None, [-1], 3, 2) for lags in (2, 6)]
    model = models.RegressionEnsembleModel(members, 21, train_using_historical_forecasts=True)
    function, inputs = as_function(model.fit(shop[0], None, shop[2]), 3, shop[0], None, shop[2])
    np.testing.assert_allclose(function(inputs)[0], model.predict(3).values(), atol=1e-6)
    assert function.has_gradients


def test_our_model_beside_chronos_has_gradients_and_quantiles(shop, as_function, tiny_chronos):
    data = [one.astype("float32") for one in shop]
    members = [
        FusionTransformerModel(
            16, 3, likelihood=QuantileRegression(LEVELS), pl_trainer_kwargs=BRIEF
        ),
        tiny_chronos(likelihood=QuantileRegression(LEVELS)),
    ]
    model = models.NaiveEnsembleModel([one.fit(*data) for one in members], False)
    function, inputs = as_function(model, 3, *data)
    expected = model.predict(3, *data, predict_likelihood_parameters=True).values().reshape(3, 2, 3)
    for level, values in zip(LEVELS, np.moveaxis(expected, -1, 0), strict=True):
        np.testing.assert_allclose(function.asking(output=level)(inputs)[0], values, atol=1e-5)
    assert function.has_gradients
