import itertools

import numpy as np
import pandas as pd
import pytest
import torch

from darts_ext import FusionTransformerModel, InterpretableTFTModel, LongHorizonTransformerModel
from darts_ext.explain import ForecastExplainer
from darts_ext.explain.methods.integrated_gradients import attribute

MODELS = [FusionTransformerModel, InterpretableTFTModel, LongHorizonTransformerModel]


@pytest.fixture(scope="module")
def messy(noise):
    """Three shops with gaps, a text category, a changing category and unscaled values."""
    series = [
        noise(["load", "price"], seed=i, static={"shop": [name], "size": [1.0 + i]}) * 50 + 1e4
        for i, name in enumerate(["north", "south", "东"])
    ]
    future = noise(["heat", "state"], 340, seed=9)
    future.all_values(copy=False)[:, 1, 0] = np.arange(340) // 5 % 3
    past = noise(["wind"], 340, seed=8)
    for one in series:
        one.all_values(copy=False)[[290, 291, *range(10, 300, 20)], 0] = np.nan
    past.all_values(copy=False)[280:287] = np.nan
    return series, [past] * 3, [future] * 3


@pytest.fixture(scope="module", params=MODELS)
def model(request, messy, barely_fit):
    options = {"categorical_covariates": ["state"], "known_ahead": {"heat": 2}}
    return barely_fit(request.param, 24, 4, data=messy, steps=10, **options)


def test_messy_inputs_add_up_within_and_past_the_chunk(model, messy, assert_adds_up):
    explainer = ForecastExplainer(model)
    for horizons in ([1, 2, 3, 4], [3, 6]):
        forecasts = model.predict(max(horizons), *messy)
        expected = [forecast.values()[np.array(horizons) - 1] for forecast in forecasts]
        assert_adds_up(explainer.explain(*messy, horizons), expected)


def test_an_outer_quantile_is_the_one_that_predict_gives(model, messy, assert_adds_up):
    data = [many[0] for many in messy]
    expected = model.predict(4, *data, predict_likelihood_parameters=True)["price_q0.900"]
    result = ForecastExplainer(model).explain(*data, target_components="price", output=0.9)
    assert_adds_up(result, expected.values())


@pytest.mark.parametrize("method", ["integrated_gradients", "occlusion", "shapley"])
def test_a_covariate_past_its_reach_gets_zero(model, messy, method):
    data = [many[0] for many in messy]
    result = ForecastExplainer(model).explain(*data, method=method, by="variable")
    heat = result.to_dataframe().query("variable == 'heat'")
    assert not heat.query("lag >= 2")["attribution"].any()
    assert heat.query("lag == 1")["attribution"].any()


def test_category_codes_are_never_interpolated(model, messy):
    case = ForecastExplainer(model).cases(*messy, baseline="other_series")[0]
    seen = []
    case.function.runner.module.register_forward_pre_hook(lambda _, args: seen.append(args[0]))
    attribute(case.batch)
    states = np.concatenate([x.historic_future_covariates[..., 1].detach().flatten() for x in seen])
    shops = np.concatenate([x.static_covariates[..., 0].detach().flatten() for x in seen])
    assert set(states) == set(shops) == {0, 1, 2}


@pytest.mark.parametrize("baseline", ["any_time", "window_mean", "training_mean"])
def test_other_baselines_cope_with_gaps_and_categories(model, messy, baseline, assert_adds_up):
    data = [many[1] for many in messy]
    result = ForecastExplainer(model).explain(*data, baseline=baseline)
    assert_adds_up(result, model.predict(4, *data).values())


def test_a_target_driven_by_categories_credits_them(noise, barely_fit):
    state = noise(["state"], 420).map(lambda values: 1.0 * (values > 0))
    series = [
        (0.1 * noise(["load"], 400, seed=i) + 5 * state[:400]).with_static_covariates(
            noise(["load"], static={"shop": [name]}).static_covariates
        )
        for i, name in enumerate("ab")
    ]
    options = {"steps": 150, "categorical_covariates": ["state"]}
    model = barely_fit(FusionTransformerModel, 24, 2, data=(series, None, [state] * 2), **options)
    importance = ForecastExplainer(model).importance(series, None, [state] * 2, horizons=1)
    assert importance.by_lag().stack().idxmax() == (0, "state")
    assert importance.by_variable().loc["shop", "importance"] > 0


@pytest.mark.parametrize("past, future, static", list(itertools.product([False, True], repeat=3)))
def test_every_mix_of_covariates_is_explained_with_a_shift(
    past, future, static, noise, barely_fit, assert_adds_up
):
    series = noise(["a", "b"], 100, static={"size": [1.0, 2.0]} if static else None)
    data = series, noise(["p"], 100, 1) if past else None, noise(["f"], 110, 2) if future else None
    model = barely_fit(FusionTransformerModel, 12, 3, output_chunk_shift=2, data=data, steps=3)
    result = ForecastExplainer(model).explain()
    assert_adds_up(result, model.predict(3).values())
    expected = (
        ["recent history", "a", "b"]
        + past * ["p"]
        + future * ["f"]
        + static * ["size (a)", "size (b)"]
    )
    assert [name for name in result.by_variable() if name != "the time of day"] == expected


@pytest.mark.parametrize("model_class", MODELS)
def test_gradients_taken_together_equal_those_taken_one_by_one(model_class, noise, barely_fit):
    model = barely_fit(model_class, 12, 6, data=(noise(["y"]), None, noise(["x"], 320, seed=1)))
    case = ForecastExplainer(model).cases(baseline="window_mean")[0]
    assert case.function.batches_gradients
    together = attribute(case.batch)
    case.function.runner.batches_gradients = False
    apart = attribute(case.batch)
    assert apart.abs().max() > 1e-3
    torch.testing.assert_close(together, apart, atol=1e-6, rtol=0)


def test_a_glitch_that_the_model_ignores_is_explained_as_a_gap(noise, barely_fit, assert_adds_up):
    series = noise(["load"]) + 100
    model = barely_fit(FusionTransformerModel, 24, 4, data=[series], steps=3)
    glitched = series.copy()
    glitched.all_values(copy=False)[[-3, -60]] = 9999
    with pytest.warns(UserWarning):
        expected = model.predict(4, glitched).values()
    for baseline in ("usual", series.time_index[-48]):
        result = ForecastExplainer(model).explain(glitched, baseline=baseline)
        assert_adds_up(result, expected)
        assert result.data["value"].max() < 200 and result.data["baseline_value"].max() < 200


@pytest.mark.filterwarnings("ignore:.*baseline")
def test_series_shorter_than_the_window_are_explained(noise, barely_fit, assert_adds_up):
    series = [noise(["load"], length, seed=length, freq="D") for length in (200, 14, 2)]
    model = barely_fit(FusionTransformerModel, 28, 7, data=[series], steps=3)
    result = ForecastExplainer(model).explain(series)
    assert_adds_up(result, [one.values() for one in model.predict(7, series)])
    origins = pd.to_datetime(result.data["baseline_origins"].values[1].split(", "))
    histories = [series[1].drop_after(origin) for origin in origins]
    earlier = np.mean([one.values() for one in model.predict(7, histories)], axis=0)
    np.testing.assert_allclose(result.data["baseline_forecast"][1], earlier, atol=1e-5)
    padding = result.select(series=2).to_dataframe().query("variable == 'load' and lag < -2")
    assert not padding["attribution"].any()
