from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from darts import TimeSeries
from darts.dataprocessing import Pipeline
from darts.dataprocessing.transformers import Diff, Scaler
from darts.models import (
    ConformalNaiveModel,
    DLinearModel,
    LinearRegressionModel,
    NaiveSeasonal,
    RNNModel,
    TiDEModel,
)
from darts.utils.likelihood_models import GaussianLikelihood, PoissonLikelihood, QuantileRegression

from darts_ext.datasets import simulate_load
from darts_ext.evaluation import NAIVE, backtest
from darts_ext.explain import ForecastExplainer

DATA = simulate_load(days=10, regions=2)
LOAD, WEATHER = DATA.load[0] / 500, DATA.covariates[0] / 50
QUIET = {"enable_progress_bar": False, "enable_model_summary": False, "max_steps": 2}
TINY = {"n_epochs": 1, "random_state": 0, "pl_trainer_kwargs": QUIET}


def fitted(likelihood=None, series=LOAD, **options):
    return DLinearModel(24, 6, likelihood=likelihood, **TINY, **options).fit(series[:200])


def parameters(model, series, position):
    return model.predict(6, series[:position], predict_likelihood_parameters=True).values()


def test_a_quantile_model_is_scored_by_its_parameters_from_the_end_of_training():
    model = fitted(QuantileRegression([0.05, 0.5, 0.95]), output_chunk_shift=2)
    result = backtest(model, LOAD, stride=5)
    forecasts = result.models["DLinearModel"]
    assert result.truth.index[1] == (0, LOAD.time_index[205])
    np.testing.assert_array_equal(result.truth.actual[1], LOAD.values()[207:213])
    lower, median, upper = parameters(model, LOAD, 205).T
    np.testing.assert_allclose(forecasts.point[1, :, 0], median)
    np.testing.assert_allclose(forecasts.bounds[:, 1, :, 0], [lower, upper])
    assert forecasts.interval == 0.9
    with pytest.raises(ValueError, match="`interval` must be among"):
        backtest(model, LOAD, interval=0.8)


@pytest.mark.parametrize("steps", [[Scaler], [Scaler, Diff]])
def test_quantiles_of_several_targets_come_back_through_transformers(steps):
    series, pipeline = (
        LOAD.stack(1000 * WEATHER["temperature"][:240]),
        Pipeline([s() for s in steps]),
    )
    pipeline.fit(series[:200])
    scaled = pipeline.transform(series)
    model = fitted(QuantileRegression([0.1, 0.5, 0.9]), scaled[: series.time_index[199]])
    result = backtest(model, series, name="m", stride=10, data_transformers={"series": pipeline})
    history = scaled[: series.time_index[209]]
    median = model.predict(6, history, predict_likelihood_parameters=True)[
        ["load_q0.500", "temperature_q0.500"]
    ]
    expected = pipeline.inverse_transform(median, insample=history).values()
    np.testing.assert_allclose(result.models["m"].point[1], expected)
    assert (result.models["m"].bounds is None) == (Diff in steps)


def test_a_network_with_dropout_but_no_likelihood_has_no_interval():
    model = TiDEModel(24, 6, hidden_size=4, **TINY).fit(LOAD[:200])
    forecasts = backtest(model, LOAD, name="m", stride=20).models["m"]
    assert forecasts.bounds is None
    np.testing.assert_allclose(forecasts.point[0], model.predict(6).values())


def test_a_gaussian_model_gets_exact_quantiles():
    model = fitted(GaussianLikelihood())
    forecasts = backtest(model, LOAD, name="m", stride=20).models["m"]
    mean, deviation = parameters(model, LOAD, 200).T
    np.testing.assert_allclose(forecasts.point[0, :, 0], mean)
    np.testing.assert_allclose(forecasts.bounds[1, 0, :, 0], mean + 1.281552 * deviation, atol=1e-5)


@pytest.mark.parametrize("likelihood", [QuantileRegression([0.1, 0.5, 0.9]), PoissonLikelihood()])
def test_a_rolled_out_point_forecast_does_not_depend_on_the_seed(likelihood):
    model = RNNModel(12, "LSTM", 4, training_length=16, likelihood=likelihood, **TINY)
    model.fit(LOAD[:200])
    first, second = (
        backtest(model, LOAD, name="m", forecast_horizon=4, stride=20, random_state=seed).models[
            "m"
        ]
        for seed in (0, 1)
    )
    np.testing.assert_array_equal(first.point, second.point)
    assert (first.bounds[0] < first.bounds[1]).all()
    assert model.predict(4, random_state=0) != model.predict(4, random_state=1)


def test_a_local_model_is_refitted_at_each_origin():
    result = backtest(NaiveSeasonal(24), DATA.load, start=0.8, forecast_horizon=6, stride=12)
    np.testing.assert_array_equal(
        result.models["NaiveSeasonal"].point, result.forecasts[NAIVE].point
    )


def test_a_conformal_model_brings_its_interval():
    inner = LinearRegressionModel(24, output_chunk_length=6).fit(LOAD[:120])
    model = ConformalNaiveModel(inner, quantiles=[0.1, 0.5, 0.9])
    assert 0.3 < backtest(model, LOAD, start=200).metrics()["coverage"].iloc[0] <= 1


def test_series_with_integer_steps_and_different_lengths_keep_their_origins():
    times = np.arange(10, 490, 2)
    whole = TimeSeries.from_times_and_values(pd.RangeIndex(10, 490, 2), times * 1.0)
    model = LinearRegressionModel(2, output_chunk_length=3).fit(whole[:100])
    result = backtest(model, [whole, whole[30:200]], stride=7)
    assert result.truth.index.get_level_values("origin").min() == 210
    assert result.metrics()["MAE"].iloc[0] < 1e-6


def test_forecasts_lost_to_a_gap_are_reported_and_the_rest_scored():
    values = LOAD.values()
    values[230] = np.nan
    with pytest.warns(UserWarning, match="4 of 35 forecasts hold NaN"):
        result = backtest(fitted(), LOAD.with_values(values))
    assert np.isfinite(result.metrics()["MASE"]).all()


def test_origins_in_the_training_period_are_refused_unless_allowed():
    model = LinearRegressionModel(24).fit(LOAD[:200])
    with pytest.raises(ValueError, match="would flatter it"):
        backtest(model, LOAD, start=199)
    assert len(backtest(model, LOAD, start=199, allow_in_sample=True).truth.index) == 41
    with pytest.raises(ValueError, match="Fit it on an earlier part"):
        backtest(model, LOAD[:200])
    with pytest.raises(ValueError, match="Pass the first origin"):
        backtest(LinearRegressionModel(24).fit(DATA.load), DATA.load)


def test_a_roll_out_over_past_covariates_is_refused():
    model = LinearRegressionModel(24, lags_past_covariates=[-3]).fit(LOAD[:200], WEATHER)
    assert backtest(model, LOAD, WEATHER, forecast_horizon=3).truth.horizon == 3
    for covariates in (WEATHER, None):
        with pytest.raises(ValueError, match=r"leaks the future.*up to 3"):
            backtest(model, LOAD, covariates, forecast_horizon=4)


def test_one_call_explains_the_worst_forecasts():
    model = fitted(QuantileRegression([0.1, 0.5, 0.9]))
    values = LOAD.values()
    values[[205, 235]] += 9
    result = backtest(model, [LOAD, LOAD.with_values(values)], name="m")
    explained = ForecastExplainer(model).explain_worst(result, n=2, method="occlusion").data
    keys = list(zip(explained["series"].values, explained["origin"].values, strict=True))
    assert keys == sorted(result.worst(2)[["series", "origin"]].itertuples(index=False))
    assert set(explained["series"].values) == {1}
    scored = result.models["m"].point[result.truth.index.get_indexer(keys)]
    np.testing.assert_allclose(explained["forecast"], scored)


def test_a_model_fitted_on_dates_is_backtested_on_step_numbers():
    numbered = TimeSeries.from_values(LOAD.values(), static_covariates=LOAD.static_covariates)
    result = backtest(fitted(), numbered, start=100, stride=50)
    assert result.truth.positions.tolist() == [100, 150, 200]


def test_backtests_in_several_threads_each_get_their_own_result():
    model = fitted(QuantileRegression([0.1, 0.5, 0.9]))

    def run(horizon):
        [forecasts] = backtest(model, LOAD, forecast_horizon=horizon, stride=9).models.values()
        return forecasts.bounds

    expected = {horizon: run(horizon) for horizon in (3, 6, 9, 14)}
    with ThreadPoolExecutor(4) as pool:
        for horizon, bounds in zip([*expected] * 4, pool.map(run, [*expected] * 4), strict=True):
            np.testing.assert_array_equal(bounds, expected[horizon])


def test_a_misspelt_argument_is_given_its_right_name():
    with pytest.raises(TypeError, match="Did you mean `forecast_horizon`"):
        backtest(LinearRegressionModel(2), LOAD, horizon=3)
