import numpy as np
import pytest
import torch
from darts import models
from darts.dataprocessing.transformers import Scaler
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor

QUANTILES = {"likelihood": "quantile", "quantiles": [0.1, 0.5, 0.9]}
LAGS = {"lags": 4, "lags_past_covariates": [-3], "lags_future_covariates": (1, 2)}
LIGHTGBM = {"n_estimators": 5, "min_child_samples": 3, "verbose": -1, "n_jobs": 1}
CATBOOST = {"iterations": 4, "depth": 2, "thread_count": 1}
KINDS = {"categorical_future_covariates": ["kind"]}
ESTIMATORS = {
    "linear quantiles": (models.LinearRegressionModel, QUANTILES),
    "ridge": (models.SKLearnModel, {"model": Ridge(fit_intercept=False)}),
    "forest": (models.RandomForestModel, {"n_estimators": 3}),
    "lightgbm": (models.LightGBMModel, LIGHTGBM | KINDS),
    "lightgbm quantiles": (models.LightGBMModel, LIGHTGBM | QUANTILES | {"multi_models": False}),
    "xgboost": (models.XGBModel, {"n_estimators": 3, "n_jobs": 1}),
    "xgboost quantiles": (models.XGBModel, {"n_estimators": 3, "n_jobs": 1} | QUANTILES),
    "catboost": (models.CatBoostModel, CATBOOST | KINDS),
    "catboost quantiles": (
        models.CatBoostModel,
        CATBOOST | QUANTILES | {"likelihood": "multiquantile"},
    ),
    "catboost gaussian": (models.CatBoostModel, CATBOOST | {"likelihood": "gaussian"}),
}


def lags(names, latest):
    some = st.lists(st.integers(-9, latest), min_size=1, max_size=3, unique=True)
    return st.none() | some | st.fixed_dictionaries(dict.fromkeys(names, some))


@settings(max_examples=60)
@given(
    target=lags(["load", "price"], -1),
    past=lags(["wind", "default_lags"], -1),
    future=lags(["kind", "default_lags"], 7),
    chunk=st.integers(1, 4),
    shift=st.sampled_from([0, 0, 2]),
    n=st.integers(1, 10),
    multi_models=st.booleans(),
    static=st.booleans(),
    encoded=st.booleans(),
    tree=st.booleans(),
)
def test_the_function_equals_predict_for_any_lags(
    shop, as_function, target, past, future, chunk, shift, n, multi_models, static, encoded, tree
):
    n, target = min(n, chunk) if shift else n, target or (None if past or future else 2)
    model = (models.RandomForestModel if tree else models.LinearRegressionModel)(
        target,
        past,
        future,
        output_chunk_length=chunk,
        output_chunk_shift=shift,
        multi_models=multi_models,
        use_static_covariates=static,
        add_encoders={"cyclic": {"future": ["hour"]}} if encoded and future else None,
        **({"n_estimators": 1} if tree else {}),
    )
    data = shop[0], shop[1] if past else None, shop[2] if future else None
    other = (shop[0] * 2).with_static_covariates(shop[0].static_covariates ** 2 + 1)
    model.fit([data[0], other], *(one and [one, one] for one in data[1:]))
    function, inputs = as_function(model, n, *data)
    expected = model.predict(n, *data, show_warnings=False).values()
    np.testing.assert_allclose(function(inputs)[0], expected, atol=1e-9)
    assert function.has_gradients is not tree


@pytest.mark.parametrize("name", ESTIMATORS)
def test_each_estimator_gives_its_forecasts_and_quantiles_in_batches(name, shop, as_function):
    model_class, options = ESTIMATORS[name]
    model = model_class(**LAGS, output_chunk_length=2, **options).fit(*shop)
    data = [shop[0], shop[0][:-7], shop[0][:-20]], [shop[1]] * 3, [shop[2]] * 3
    function, inputs = as_function(model, 5, *data)
    expected = [
        model.predict(5, *one, show_warnings=False).values() for one in zip(*data, strict=True)
    ]
    np.testing.assert_allclose(function(inputs), expected, atol=1e-6)
    assert function.has_gradients == (name in ("linear quantiles", "ridge"))
    assert function.interval == (model.likelihood and (0.1, 0.9))
    if model.likelihood:
        found = model.predict(2, predict_likelihood_parameters=True).values().reshape(2, 2, -1)
        upper = found[..., -1]
        if "gaussian" in name:
            upper = found[..., 0] + 1.2815516 * np.sqrt(found[..., 1])
        np.testing.assert_allclose(function.asking(output=0.9)(inputs)[0, :2], upper, atol=1e-6)


def test_covariates_need_cover_only_the_lags_that_are_read(shop, as_function):
    series, past, future = shop
    model = models.LinearRegressionModel(24, [-9, -6], [0], output_chunk_length=4).fit(*shop)
    function, inputs = as_function(model, 4, series, past[91:95], future[100:101])
    np.testing.assert_allclose(function(inputs)[0], model.predict(4).values())
    for short in ((past[92:95], future), (past[91:94], future), (past, future[:100])):
        with pytest.raises(ValueError, match="must cover"):
            as_function(model, 4, series, *short)


def test_encoders_alone_serve_as_covariates(shop, as_function):
    encoders = {
        "datetime_attribute": {"future": ["hour"], "past": ["hour"]},
        "transformer": Scaler(),
    }
    model = models.LinearRegressionModel(12, [-5], [0], 3, add_encoders=encoders).fit(shop[0])
    function, inputs = as_function(model, 7, shop[0])
    np.testing.assert_allclose(function(inputs)[0], model.predict(7, show_warnings=False).values())


def test_trees_behind_a_scaler_see_the_numbers_that_predict_sees(shop, as_function):
    # XGBoost splits exactly on training values, so one rounding step changes the forecast.
    series, future = shop[0].astype("float32"), (shop[2] * 0.37 + 11.3).astype("float32")
    scalers = {"series": Scaler().fit(series), "future_covariates": Scaler().fit(future)}
    scaled = scalers["series"].transform(series), scalers["future_covariates"].transform(future)
    model = models.XGBModel(3, None, (2, 1), n_estimators=20, n_jobs=1).fit(
        scaled[0], None, scaled[1]
    )
    ends = range(20, 100, 2)
    function, inputs = as_function(
        model, 1, [series[:end] for end in ends], None, [future] * len(ends), scalers
    )
    found = model.predict(1, [scaled[0][:end] for end in ends], None, [scaled[1]] * len(ends))
    expected = [scalers["series"].inverse_transform(one).values() for one in found]
    np.testing.assert_allclose(function(inputs), expected, atol=1e-5)


def test_a_gap_gives_nan_where_the_estimator_refuses_it(shop, as_function):
    model = models.SKLearnModel(3, model=KNeighborsRegressor()).fit(shop[0])
    function, inputs = as_function(model, 1, [shop[0]] * 2)
    inputs[1, 0] = torch.nan
    np.testing.assert_allclose(function(inputs), [model.predict(1).values(), [[np.nan] * 2]])


def test_swapped_columns_are_refused_after_a_fit_on_several_series(shop, as_function):
    model = models.LinearRegressionModel(2, None, [0]).fit([shop[0]] * 2, None, [shop[2]] * 2)
    with pytest.raises(ValueError, match="expects the order"):
        as_function(model, 1, shop[0], None, shop[2][["kind", "heat"]])
