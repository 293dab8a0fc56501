"""No leak, any units, gaps, categories, and input that has to be refused."""

import warnings

import numpy as np
import pandas as pd
import pytest
from darts import TimeSeries
from darts.metrics import mae
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose


def quantiles(model, **data):
    return model.predict(4, predict_likelihood_parameters=True, **data).values()


@pytest.fixture(scope="module")
def half_sighted(model_class, tiny, inputs):
    return tiny(model_class, known_ahead={"wind": 2}).fit(**inputs)


def forecast_at(model, data, origin):
    options = {"forecast_horizon": 4, "stride": 100, "retrain": False, "last_points_only": False}
    return model.historical_forecasts(**data, start=origin, **options)[0]


@settings(max_examples=15)
@given(
    origin=st.integers(15, 90),
    value=st.floats(-1e9, 1e9) | st.just(np.nan),
    gap=st.integers(0, 8),
)
def test_nothing_from_the_origin_on_or_out_of_reach_changes_a_forecast(
    half_sighted, inputs, edited, origin, value, gap
):
    # A gap just before the origin is where filling would be tempted to look ahead.
    data = {name: edited(one, slice(origin - gap, origin), np.nan) for name, one in inputs.items()}
    future = edited(data["future_covariates"], slice(origin + 2, None), value, column=1)
    changed = {
        "series": edited(data["series"], slice(origin, None), value),
        "past_covariates": edited(data["past_covariates"], slice(origin, None), value),
        "future_covariates": edited(future, slice(origin + 4, None), value),
    }
    assert forecast_at(half_sighted, changed, origin) == forecast_at(half_sighted, data, origin)


def test_a_future_covariate_counts_within_its_reach(half_sighted, inputs, edited):
    changed = edited(inputs["future_covariates"], 101, 15.0, column=1)
    assert half_sighted.predict(4, future_covariates=changed) != half_sighted.predict(4)


def test_training_never_sees_beyond_the_reach_and_the_data_may_end_there(tiny, wave):
    series = wave(length=400, noise=5)
    oracle = series.with_columns_renamed("y", "oracle")
    errors = []
    for known_ahead in (None, {"oracle": 0}):
        model = tiny(known_ahead=known_ahead, n_epochs=10)
        model.fit(series[:300], future_covariates=oracle)
        options = {"start": 300, "retrain": False, "metric": mae}
        errors.append(model.backtest(series, future_covariates=oracle, **options))
    assert errors[0] < 0.8 * errors[1]
    assert model.predict(4, future_covariates=oracle[:300]) == model.predict(4)


def test_a_covariate_may_end_at_its_reach_beside_encoders(tiny, wave):
    model = tiny(known_ahead={"f": 2}, add_encoders={"cyclic": {"future": ["hour"]}})
    future = wave(["f"], 120)
    model.fit(wave(), future_covariates=future[:102])
    assert model.predict(4) == model.predict(4, future_covariates=future)
    with pytest.raises(ValueError, match="must cover"):
        model.predict(4, future_covariates=future[:101])


def test_a_table_is_refused_with_the_way_to_convert_it(tiny, wave):
    with pytest.raises(TypeError, match=r"`past_covariates` must be a TimeSeries.*from_dataframe"):
        tiny().fit(wave(), wave().to_dataframe())


@pytest.mark.parametrize(("factor", "offset"), [(1e6, 0), (1e-6, 0), (1, 1e9)])
def test_other_units_change_nothing_but_the_units(fitted, tiny, inputs, factor, offset):
    data = {name: one * factor + offset for name, one in inputs.items()}
    model = tiny(type(fitted)).fit(**data)
    assert_allclose((quantiles(model) - offset) / factor, quantiles(fitted), atol=1e-2)


@pytest.mark.parametrize("level", [0.0, 7.5, -3e8])
def test_a_constant_series_is_forecast_as_that_constant(model_class, tiny, level):
    series = TimeSeries.from_values(np.full(60, level))
    model = tiny(model_class).fit(series, past_covariates=series)
    assert_allclose(quantiles(model), level, rtol=1e-6, atol=1e-6)


def test_zeros_stay_near_zero_beside_a_spike_or_rare_counts(model_class, tiny):
    spike = np.zeros(200)
    spike[90] = 1000
    counts = np.random.default_rng(0).poisson(0.15, 200)
    for values in (spike, counts):
        series = TimeSeries.from_values(values)
        model = tiny(model_class, n_epochs=3).fit(series)
        assert np.abs(model.predict(4, series * 0).values()).max() < 0.05 * values.max()
        forecasts = model.historical_forecasts(series, retrain=False).values()
        assert np.abs(forecasts).max() < values.max()


@pytest.mark.parametrize("step", [90, -1])
def test_one_spike_in_training_does_not_spoil_other_forecasts(tiny, wave, edited, step):
    series = wave(length=200)
    with pytest.warns(
        UserWarning, match=r"Series 0: column 'y' is 1e\+06 at 2024-01-.* as missing"
    ):
        model = tiny().fit(edited(series, step, 1e6))
    assert mae(wave(length=204, noise=0), model.predict(4, series)) < 0.2


@pytest.mark.parametrize("factor", [1e-6, 0.05, 20, 1e6])
def test_a_series_on_another_scale_is_forecast_as_well(tiny, wave, factor):
    driver = wave(["driver"], 304, seed=1, noise=1)
    truth = wave(length=304) + driver
    model = tiny().fit(truth[:300], future_covariates=driver)
    with warnings.catch_warnings(action="error"):
        scaled = quantiles(model, series=truth[:300] * factor) / factor
    assert_allclose(scaled, quantiles(model), atol=0.4)


def test_a_sine_is_forecast_in_phase_to_the_end_of_the_horizon(model_class, tiny, wave):
    series, clean = wave(length=400), wave(length=430, noise=0)
    model = tiny(model_class, (24, 24)).fit(series)
    for end in (397, 398, 400):
        forecast = model.predict(24, series[:end]).values()
        assert_allclose(forecast, clean[end : end + 24].values(), atol=0.25)


def test_dtypes_may_be_mixed_and_the_forecast_has_the_targets(tiny, wave):
    whole = TimeSeries(wave().time_index, np.arange(100) % 7)
    model = tiny().fit(wave().astype("float32"), whole, wave(["f"], 120))
    assert model.predict(4).dtype == np.float32
    assert model.predict(4, wave()).dtype == np.float64
    assert model.historical_forecasts(model.training_series, retrain=False).dtype == np.float32


def test_gaps_anywhere_train_and_forecast(model_class, tiny, inputs, edited, wave):
    holes = np.r_[0:3, 20:40, 60, 93:95, 99]
    model = tiny(model_class, season_length=6)
    model.fit(**{name: edited(one, holes, np.nan, column=0) for name, one in inputs.items()})
    assert model.trainer.callback_metrics["train_loss"].isfinite()
    assert mae(wave(["a", "b"], 104, noise=0), model.predict(4)) < 0.4


def test_a_wholly_missing_window_keeps_the_series_own_level_and_warns(tiny, wave, edited):
    model = tiny().fit([wave(), wave() + 1000])
    blind = edited(wave(), slice(80, None), np.nan)
    with pytest.warns(UserWarning, match="'y' has no values from 2024-01-04 16:00:00 to"):
        assert_allclose(model.predict(4, blind).values(), 10, atol=0.5)


def test_a_forecast_without_any_earlier_value_is_refused(tiny, wave, edited):
    late = edited(wave(), slice(20), np.nan)
    with pytest.raises(ValueError, match=r"'y' has no values from .* or earlier"):
        tiny().fit(late).historical_forecasts(late, retrain=False)


@pytest.mark.parametrize("argument", ["series", "past_covariates", "future_covariates"])
def test_infinite_values_are_refused_by_name(tiny, fit_once, inputs, edited, argument):
    data = inputs | {argument: edited(inputs[argument], 95, np.inf, column=0)}
    name = inputs[argument].components[0]
    expected = f"`{argument}` .series 0.: column '{name}' is infinite at 2024-01-04 23:00"
    with pytest.raises(ValueError, match=expected):
        tiny().fit(**data)
    with pytest.raises(ValueError, match=expected):
        fit_once(type(tiny())).predict(4, **data)


@pytest.mark.parametrize("argument", ["series", "past_covariates", "future_covariates"])
def test_an_empty_column_is_refused_only_if_no_series_has_it(tiny, inputs, edited, argument):
    empty = inputs | {argument: edited(inputs[argument], slice(None), np.nan, column=0)}
    name = inputs[argument].components[0]
    with pytest.raises(ValueError, match=f"`{argument}`: column '{name}' has no values"):
        tiny().fit(**empty)
    model = tiny().fit(**{key: [empty[key], inputs[key]] for key in inputs})
    assert_allclose(model.predict(4, **inputs).values(), 10, atol=1.5)


def test_data_that_does_not_match_the_training_data_is_refused(fitted, inputs):
    series, future = inputs["series"], inputs["future_covariates"]
    texts = pd.DataFrame({"size": ["big"], "town": ["Bern"]})
    for change, message in [
        ({"series": series[["b", "a"]]}, "expects the order"),
        ({"series": series["a"]}, "got 1 components"),
        ({"series": series.with_static_covariates(texts)}, "'size' of series 0 is 'big'"),
        ({"future_covariates": future[:102]}, "must cover .* 07:00:00.* covers .* 05:00:00"),
        ({"future_covariates": future[90:]}, "must cover 2024-01-04 16:00:00"),
        ({"future_covariates": future[::2]}, "has frequency 2h"),
    ]:
        with pytest.raises(ValueError, match=message):
            fitted.predict(4, **inputs | change)


def test_a_category_is_learnt_and_unseen_codes_share_one_place(tiny, wave):
    codes = np.random.default_rng(0).choice([3, 70, 500], 420)
    kind = wave(["kind"], 420).with_values(codes[:, None])
    series = wave(length=400) + kind[:400].with_values(5.0 * (codes[:400, None] == 70))
    model = tiny(categorical_covariates="kind", n_epochs=15).fit(series, future_covariates=kind)
    assert model.schema.categories == {"kind": [3, 70, 500]}

    def given_code(code):
        ahead = kind[:400].append_values(np.full((4, 1), code))
        return model.predict(4, future_covariates=ahead).values()

    assert (given_code(70) > np.maximum(given_code(3), given_code(500)) + 2).all()
    assert_allclose(given_code(71), given_code(-8))


def test_a_code_that_first_comes_after_the_target_ends_is_unseen(tiny, wave, edited):
    codes = wave(["mode"], 104).with_values(np.arange(104.0)[:, None] % 2)
    late, never = (edited(codes, slice(100, None), code) for code in (5, 6))
    model = tiny(categorical_covariates="mode").fit(wave(), future_covariates=late)
    assert model.predict(4) == model.predict(4, future_covariates=never)
    assert model.predict(4) != model.predict(4, future_covariates=codes)


def test_text_categories_mean_the_same_in_validation_and_may_be_new(tiny, wave):
    north, south, east, west = (wave(static={"side": [side]}) for side in ("北", "南", "e", "w"))
    model = tiny().fit([north, south], val_series=[south])
    assert model.trainer.datamodule.val_dataset[0].static_covariates.item() == 1
    known, other, new, also_new = (f.values() for f in model.predict(4, [north, south, east, west]))
    assert not np.array_equal(known, other)
    assert_allclose(new, also_new, rtol=1e-6)


def test_static_covariates_can_be_ignored(tiny, wave):
    model = tiny(use_static_covariates=False).fit(wave(static={"size": [np.inf]}))
    assert model.schema.static == []
    assert_allclose(model.predict(4, wave()).values(), model.predict(4).values())


def test_static_covariates_may_be_given_per_component(tiny, wave):
    panel = [wave(["a", "b"], static={"size": [1.0, size]}) for size in (2.0, 3.0)]
    first, second = (forecast.values() for forecast in tiny().fit(panel).predict(4, panel))
    assert_allclose(first[:, 0], second[:, 0], rtol=1e-6)
    assert not np.array_equal(first[:, 1], second[:, 1])
