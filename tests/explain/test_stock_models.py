import numpy as np
import pytest
import torch
from darts import models
from darts.dataprocessing import Pipeline
from darts.dataprocessing.transformers import BoxCox, Diff, Scaler, StaticCovariatesTransformer
from darts.utils.likelihood_models import GaussianLikelihood, PoissonLikelihood, QuantileRegression

from darts_ext.explain import ForecastExplainer

SMALL_BLOCKS = {"num_stacks": 2, "num_layers": 1, "layer_widths": 8}
STOCK = {
    "tide": (models.TiDEModel, {"hidden_size": 8}),
    "tide with norm": (models.TiDEModel, {"use_reversible_instance_norm": True}),
    "tft": (models.TFTModel, {"hidden_size": 8, "loss_fn": torch.nn.L1Loss()}),
    "nbeats": (models.NBEATSModel, SMALL_BLOCKS),
    "nhits": (models.NHiTSModel, SMALL_BLOCKS),
    "tsmixer": (models.TSMixerModel, {"hidden_size": 8, "ff_size": 8}),
    "dlinear": (models.DLinearModel, {"const_init": False}),
    "nlinear": (models.NLinearModel, {"const_init": False, "normalize": True}),
    "tcn": (models.TCNModel, {}),
    "block rnn": (models.BlockRNNModel, {"model": "LSTM", "n_rnn_layers": 2, "dropout": 0.5}),
    "rnn": (models.RNNModel, {"model": "GRU"}),
    "transformer": (
        models.TransformerModel,
        {"d_model": 8, "dim_feedforward": 8, "num_encoder_layers": 1, "num_decoder_layers": 1},
    ),
}


def quantiles(model, n, *data):
    values = model.predict(n, *data, predict_likelihood_parameters=True).values()
    return values.reshape(n, -1, model.likelihood.num_parameters)


@pytest.mark.parametrize("name", STOCK)
def test_attributions_add_up_to_predict_within_and_past_the_chunk(
    name, noise_data, barely_fit, assert_adds_up
):
    model_class, options = STOCK[name]
    options = (
        options | {"input_chunk_length": 12} | ({} if name == "rnn" else {"output_chunk_length": 3})
    )
    probe, (series, past, future) = model_class(**options), noise_data
    data = (
        series,
        past if probe.supports_past_covariates else None,
        future if probe.supports_future_covariates else None,
    )
    model = barely_fit(model_class, data=data, **options)
    explainer = ForecastExplainer(model)
    assert_adds_up(explainer.explain(), model.predict(model.output_chunk_length).values())
    assert_adds_up(explainer.explain(horizons=[2, 5]), model.predict(5).values()[[1, 4]])


def test_chronos_is_explained_despite_its_nan_placeholders(
    tiny_chronos, noise_data, assert_adds_up
):
    series, past, future = (one.astype("float32") for one in noise_data)
    series.all_values(copy=False)[-3, 0] = np.nan
    model = tiny_chronos().fit(series, past, future, verbose=False)
    assert_adds_up(ForecastExplainer(model).explain(), model.predict(3, verbose=False).values())


def test_each_quantile_and_the_interval_width_is_explained(quantile_tide, assert_adds_up):
    explainer, expected = ForecastExplainer(quantile_tide), quantiles(quantile_tide, 4)
    assert_adds_up(explainer.explain(), expected[..., 1])
    assert_adds_up(explainer.explain(output=0.9), expected[..., 2])
    assert_adds_up(explainer.explain(output="q0.100"), expected[..., 0])
    assert_adds_up(explainer.explain(output="interval_width"), expected[..., 2] - expected[..., 0])


def test_past_the_chunk_the_median_is_fed_back(quantile_tide, noise_data, assert_adds_up):
    series, past, future = noise_data
    longer = series.append_values(quantiles(quantile_tide, 4)[..., 1])
    expected = quantiles(quantile_tide, 4, longer, past, future)[-1, :, 2]
    assert_adds_up(ForecastExplainer(quantile_tide).explain(horizons=8, output=0.9), expected)


def test_likelihood_parameters_come_back_in_original_units(noise, barely_fit, assert_adds_up):
    series, scaler = noise(["load"]) * 50 + 1000, Scaler()
    data = [scaler.fit_transform(series)]
    model = barely_fit(models.TiDEModel, 12, 3, data=data, likelihood=GaussianLikelihood())
    explainer = ForecastExplainer(model, data_transformers={"series": scaler})
    low, width = series.values().min(), np.ptp(series.values())
    mu, sigma = width * quantiles(model, 3)[:, 0].T
    assert_adds_up(explainer.explain(output="mu"), low + mu)
    assert_adds_up(explainer.explain(output="sigma"), sigma)
    assert_adds_up(explainer.explain(output=0.975), low + mu + 1.959964 * sigma)


def test_a_likelihood_without_quantiles_names_the_outputs_that_it_has(noise, barely_fit):
    counts = noise(["sales"]).map(lambda values: np.abs(3 * values).round())
    model = barely_fit(models.DLinearModel, 12, 3, data=[counts], likelihood=PoissonLikelihood())
    with pytest.raises(ValueError, match=r"no output 0.9.*\[0.5, 'lambda'\]"):
        ForecastExplainer(model).explain(output=0.9)


@pytest.mark.parametrize("steps", [[Scaler], [BoxCox, Scaler]])
def test_results_are_in_original_units_behind_transformers(
    steps, noise, barely_fit, assert_adds_up
):
    series = [(noise(["load"], seed=i, static={"shop": ["ab"[i]]}) + 9) * 100**i for i in (0, 1)]
    future = [noise(["heat"], 320, seed=5) * 10] * 2
    target = Pipeline([*(step() for step in steps), StaticCovariatesTransformer()])
    transformers = {"series": target, "future_covariates": Scaler()}
    data = (
        target.fit_transform(series),
        None,
        transformers["future_covariates"].fit_transform(future),
    )
    model = barely_fit(
        models.TiDEModel, 12, 3, data=data, add_encoders={"cyclic": {"future": ["hour"]}}
    )
    result = ForecastExplainer(model, data_transformers=transformers).explain(series, None, future)
    for index, forecast in enumerate(target.inverse_transform(model.predict(3, *data))):
        assert_adds_up(result.select(series=index), forecast.values())
    rows = result.to_dataframe().query("series == 1 and horizon == 1 and variable == 'load'")
    np.testing.assert_allclose(rows["value"], series[1].values()[-12:, 0])


def test_a_transformer_that_mixes_steps_is_refused(quantile_tide, noise_data):
    transformers = {"series": Diff().fit(noise_data[0])}
    with pytest.raises(ValueError, match="map each value on its own"):
        ForecastExplainer(quantile_tide, data_transformers=transformers).explain(*noise_data)


def test_a_tft_category_is_switched_and_credited(noise, barely_fit, assert_adds_up):
    series = [noise(["load"], seed=i, static={"size": [1.0], "shop": [i]}) for i in range(3)]
    model = barely_fit(
        models.TFTModel,
        12,
        3,
        data=[series],
        add_relative_index=True,
        categorical_embedding_sizes={"shop": 3},
        likelihood=QuantileRegression([0.1, 0.5, 0.9]),
    )
    expected = quantiles(model, 3, series[2])[..., 1]
    result = ForecastExplainer(model, series).explain(series[2], baseline="other_series")
    assert_adds_up(result, expected)
    assert (result.by_variable()["shop"] != 0).all()


def test_encoders_are_named_and_match_predict_at_an_earlier_origin(
    noise, barely_fit, assert_adds_up
):
    series = noise(["load"])
    encoders = {"cyclic": {"future": ["hour"]}, "position": {"past": ["relative"]}}
    encoders["transformer"] = Scaler()
    model = barely_fit(models.TiDEModel, 12, 3, data=[series], add_encoders=encoders)
    result = ForecastExplainer(model).explain(origins=series.time_index[200], baseline="any_time")
    assert_adds_up(result, model.predict(3, series[:200]).values())
    assert result.by_variable()["the hour of the day"].abs().min() > 0
    assert not result.by_variable()["the position in time"].any()
    with pytest.raises(ValueError, match="too short"):
        ForecastExplainer(model).explain(series[-3:])


def test_random_weights_destroy_the_attributions(noise, barely_fit):
    driver = noise(["driver"], 600)
    series = noise(["load"], 600, seed=1) * 0.01 + np.roll(driver.all_values(), 5, axis=0)
    options = {"steps": 100, "optimizer_kwargs": {"lr": 0.02}, "const_init": False}
    model = barely_fit(
        models.NLinearModel, 12, 1, data=(series, driver), normalize=False, **options
    )
    explainer = ForecastExplainer(model)

    def sizes():
        return explainer.importance().by_lag().stack()

    assert sizes()[-5, "driver"] > 0.35 * sizes().sum()
    torch.manual_seed(0)
    for weight in model.model.parameters():
        torch.nn.init.normal_(weight, std=0.1)
    assert sizes()[-5, "driver"] < 0.1 * sizes().sum()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_an_lstm_is_explained_on_a_gpu(noise, barely_fit, assert_adds_up):
    options = {"model": "LSTM", "n_rnn_layers": 2, "dropout": 0.5}
    model = barely_fit(
        models.BlockRNNModel,
        input_chunk_length=12,
        output_chunk_length=3,
        data=[noise(["load"])],
        **options,
    )
    expected = model.predict(3).values()
    model.model.cuda()
    assert_adds_up(ForecastExplainer(model).explain(), expected)
    assert model.model.device.type == "cuda"
    assert torch.backends.cudnn.enabled
