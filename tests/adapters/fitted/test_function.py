import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from darts import models
from darts.dataprocessing.transformers import Scaler
from darts.utils.likelihood_models import QuantileRegression
from sklearn.linear_model import LogisticRegression

from darts_ext import FusionTransformerModel
from darts_ext.adapters.fitted.families import family_of
from darts_ext.adapters.fitted.model_inputs import ModelData

BRIEF = {"max_steps": 1, "enable_model_summary": False, "enable_progress_bar": False}
LEVELS = [0.1, 0.5, 0.9]


@pytest.fixture(scope="module")
def tft(shop):
    """Darts' TFT, which caches a mask for the last batch size, and has LSTMs with dropout."""
    options = {"hidden_size": 8, "lstm_layers": 2, "dropout": 0.5, "pl_trainer_kwargs": BRIEF}
    return models.TFTModel(8, 3, likelihood=QuantileRegression(LEVELS), **options).fit(*shop)


@pytest.fixture(scope="module")
def linear(shop):
    options = {"likelihood": "quantile", "quantiles": LEVELS, "random_state": 0}
    return models.LinearRegressionModel(3, output_chunk_length=3, **options).fit(shop[0])


def test_threads_disturb_neither_one_another_nor_predict(tft, shop, as_function):
    function, inputs = as_function(tft, 5, *shop)

    def work(task):
        if task == "predict":
            return [tft.predict(3, predict_likelihood_parameters=True).values() for _ in range(3)]
        rows = (inputs + torch.arange(task)[:, None] / 9).requires_grad_()
        return torch.autograd.grad(function.asking(output=0.9)(rows).sum(), rows)[0]

    tasks = ["predict", *list(range(1, 5)) * 6]
    with ThreadPoolExecutor(4) as pool:
        for task, found in zip(tasks, list(pool.map(work, tasks)), strict=True):
            np.testing.assert_allclose(found, work(task), atol=1e-7)


def test_recurrent_layers_are_differentiable_without_a_global_switch(tft, shop, as_function):
    function, inputs = as_function(tft, 3, *shop)
    # cuDNN has a backward pass in training mode only, and in that mode nothing may be dropped.
    assert function.runner.module.lstm_encoder.training
    expected = tft.predict(3, predict_likelihood_parameters=True).values()[:, 1::3]
    np.testing.assert_allclose(pickle.loads(pickle.dumps(function))(inputs)[0], expected)
    assert tft.model.lstm_encoder.dropout == 0.5


def test_a_network_in_inference_mode_is_found_to_have_no_gradients(tft, shop, as_function):
    function, _ = as_function(tft, 3, *shop)
    frozen = function.copy()
    frozen.runner.module.forward = torch.inference_mode()(frozen.runner.module.forward)
    assert (function.has_gradients, frozen.has_gradients) == (True, False)


def test_our_models_follow_the_protocol(shop):
    model = FusionTransformerModel(16, 3, pl_trainer_kwargs=BRIEF).fit(shop[0])
    assert family_of(model).reads_gaps


def test_each_row_gets_the_transformer_of_its_series(shop, as_function):
    series, scaler = [shop[0], shop[0] * 100 + 5], Scaler()
    model = models.LinearRegressionModel(3).fit(scaled := scaler.fit_transform(series))
    function, inputs = as_function(model, 2, series, transformers={"series": scaler})
    expected = [one.values() for one in scaler.inverse_transform(model.predict(2, scaled))]
    found = function(inputs[[1, 0, 1]], np.array([1, 0, 1]))
    np.testing.assert_allclose(found, np.array(expected)[[1, 0, 1]])


@pytest.mark.parametrize("reduce", ["mean", "sum", "max", "min"])
def test_horizons_are_reduced(reduce, linear, shop, as_function):
    function, inputs = as_function(linear, 3, shop[0], reduce=reduce)
    expected = getattr(np, reduce)(linear.predict(3).values(), axis=0)
    np.testing.assert_allclose(function(inputs)[0, 0], expected)


def test_the_mean_is_that_of_the_samples_and_drawing_changes_nothing(linear, shop, as_function):
    function, inputs = as_function(linear, 3, shop[0], output="mean")
    before = pickle.dumps((linear._random_instance, np.random.get_state()))  # noqa: NPY002
    draws = function.sample(ModelData([shop[0]]), [0], 20_000, seed=1)
    np.testing.assert_allclose(function(inputs), draws.mean(-1), atol=0.05)
    assert pickle.dumps((linear._random_instance, np.random.get_state())) == before  # noqa: NPY002


def test_a_network_is_sampled_as_by_predict(tft, shop, as_function):
    function, _ = as_function(tft, 5, *shop)
    draws = function.sample(ModelData(*([one] for one in shop)), [0], 7, seed=1)
    np.testing.assert_allclose(draws[0], tft.predict(5, num_samples=7, random_state=1).all_values())


def test_a_conformal_model_gives_its_median_and_samples_of_its_interval(shop, as_function):
    inner = models.LinearRegressionModel(3, output_chunk_length=3).fit(shop[0][:60])
    model = models.ConformalNaiveModel(inner, LEVELS)
    function, inputs = as_function(model, 3, shop[0])
    expected = model.predict(3, shop[0], predict_likelihood_parameters=True).values()
    np.testing.assert_allclose(function(inputs)[0], expected[:, 1::3])
    draws = function.sample(ModelData([shop[0]]), [0], 201, seed=0)
    np.testing.assert_allclose(draws[0].quantile(0.9, dim=-1), expected[:, 2::3])
    with pytest.raises(ValueError, match="past errors"):
        as_function(model, 3, shop[0], output=0.9)


def test_what_cannot_be_explained_is_refused_with_the_reason(shop):
    series, linear = shop[0]["load"], models.LinearRegressionModel(2)
    classifier = models.SKLearnClassifierModel(model=LogisticRegression(), lags=2)
    for model, error, message in [
        (models.NaiveSeasonal().fit(series), TypeError, "NaiveSeasonal is a local model"),
        (models.NaiveEnsembleModel([linear, models.NaiveDrift()]).fit(series), TypeError, "local"),
        (classifier.fit(shop[2]["kind"]), TypeError, "class labels"),
        (models.LinearRegressionModel(2), ValueError, "not fitted"),
        ("model.pt", TypeError, "not a Darts global model"),
    ]:
        with pytest.raises(error, match=message):
            family_of(model)
