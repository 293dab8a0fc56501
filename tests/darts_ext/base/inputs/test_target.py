"""Short histories, outliers, bounds and the log scale."""

import numpy as np
import pytest
import torch
from darts import TimeSeries
from darts.utils.likelihood_models import GaussianLikelihood
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from darts_ext.base.inputs.frame import LogScale
from darts_ext.explain import ForecastExplainer

OUTPUTS = [{}, {"likelihood": GaussianLikelihood()}, {"loss_fn": torch.nn.L1Loss()}]


@pytest.fixture(scope="module")
def model(tiny, wave):
    return tiny(window=(24, 4), season_length=6).fit(wave(length=300))


@pytest.fixture(scope="module")
def sales():
    rates = np.tile([0.2, 0.2, 0.3, 1.5, 0.05], 80)
    return TimeSeries.from_values(np.random.default_rng(0).poisson(rates).astype(float))


@pytest.mark.parametrize("length", [1, 2, 3, 7])
def test_a_series_of_any_length_joins_a_panel_and_is_forecast(model_class, tiny, wave, length):
    panel = [wave(), wave(length=length) + 100]
    covariates = {"past_covariates": [wave(["p"])] * 2, "future_covariates": [wave(["f"], 110)] * 2}
    forecast = tiny(model_class).fit(panel, **covariates).predict(4, panel, **covariates)[1]
    assert forecast.start_time() == wave().time_index[length]
    assert_allclose(forecast.values(), 110, atol=3)


def test_a_few_points_alone_are_enough_to_fit(tiny, wave):
    model = tiny(n_epochs=None, members=1).fit(wave(length=5))
    low, median, high = model.predict(4, predict_likelihood_parameters=True).values().T
    assert_allclose(median, 10, atol=3)
    assert (high - low > 0.5).all()


def test_a_backtest_starts_after_a_whole_window_unless_the_series_is_short(model, wave):
    old, young = model.historical_forecasts([wave(), wave(length=9)], retrain=False)
    assert (len(old), len(young)) == (100 - 24, 8)
    assert_allclose(young[-1].values(), model.predict(1, wave(length=8)).values(), rtol=1e-5)
    assert len(model.historical_forecasts(wave(), start=5, retrain=False)) == 95


@pytest.mark.parametrize("steps", [[-1], [-3], [-24], [-10, -9], [-2, -15]])
@pytest.mark.parametrize("value", [9999, -999, 50])
def test_a_glitch_is_named_and_taken_as_missing(model, wave, edited, steps, value):
    with pytest.warns(UserWarning, match=f"column 'y' is {value} at 2024-01-0"):
        forecast = model.predict(4, edited(wave(), steps, value))
    assert forecast == model.predict(4, edited(wave(), steps, np.nan))


@pytest.mark.filterwarnings("error")
def test_a_move_that_lasts_or_recurs_is_kept(model, wave, edited):
    for steps in (slice(-3, None), [-5, -11]):
        forecast = model.predict(4, edited(wave(), steps, 100))
        assert forecast.values().max() > 20


def test_a_glitch_in_a_covariate_is_named_and_taken_as_missing(fitted, inputs, edited):
    glitched, missing = (edited(inputs["future_covariates"], 101, x, 0) for x in (9999, np.nan))
    with pytest.warns(UserWarning, match="'heat' is 9999 at .* far outside its training range"):
        forecast = fitted.predict(4, future_covariates=glitched)
    with pytest.warns(UserWarning, match="'heat' is missing in the forecast period"):
        assert forecast == fitted.predict(4, future_covariates=missing)


@pytest.mark.parametrize("output", OUTPUTS)
def test_what_was_never_negative_is_not_forecast_to_be(tiny, sales, output):
    samples = 1 if "loss_fn" in output else 50
    options = {"forecast_horizon": 6, "retrain": False, "num_samples": samples, "stride": 7}
    lowest = [
        tiny(bounds=bounds, **output)
        .fit(sales)
        .historical_forecasts(sales, **options)
        .all_values()
        .min()
        for bounds in ("auto", None)
    ]
    assert lowest[0] >= 0 > lowest[1]


def test_a_negative_value_in_the_window_or_a_later_fit_lifts_the_bound(tiny, sales):
    model = tiny().fit(sales)
    assert model.predict(4, sales - 5).values().max() < 0
    assert "at least 0" in model.fit_summary["Bounds"]
    assert model.fit(sales - 0.5).fit_summary["Bounds"] == "None."


def test_the_users_bounds_hold_by_name_and_attributions_add_up(tiny, wave):
    model = tiny(bounds={"a": (9.5, 10.5)}).fit(wave(["a", "b"]))
    drawn = model.predict(8, num_samples=100).all_values()
    assert (drawn[:, 0].min(), drawn[:, 0].max()) == (9.5, 10.5)
    assert drawn[:, 1].max() > 10.6
    result = ForecastExplainer(model).explain(baseline=wave().time_index[51])
    change = result.forecasts().eval("forecast - baseline_forecast")
    assert_allclose(result.by_variable().sum(axis=1), change, atol=0.03)


@pytest.mark.parametrize("bounds", [(1, 1), "positive", (0,), {"z": None}, {"y": (2, 1)}])
def test_bad_bounds_are_refused(tiny, wave, bounds):
    with pytest.raises(ValueError, match="`bounds`"):
        tiny(bounds=bounds).fit(wave())


@given(st.floats(-1e4, 1e4), st.floats(0.01, 100))
def test_the_log_scale_can_be_undone(value, size):
    scale = LogScale(torch.tensor(size, dtype=torch.float64), 0.3)
    given = torch.tensor(value, dtype=torch.float64)
    assert scale.undo(scale.apply(given)).item() == pytest.approx(value, abs=1e-9)


def test_effects_that_multiply_are_read_on_a_log_scale_and_others_are_not(tiny):
    rng = np.random.default_rng(0)
    drivers, noise = rng.normal(size=(604, 2)), rng.normal(0, 0.1, 600)
    effect = drivers[:600].sum(axis=1) / 2 + noise
    known = TimeSeries.from_values(drivers)
    knees = [
        tiny().fit(TimeSeries.from_values(values), future_covariates=known).model.spec.knee
        for values in (np.exp(effect), 4 + effect)
    ]
    assert knees[0] and not knees[1]
