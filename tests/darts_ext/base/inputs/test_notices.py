"""Input that is not what the model was trained on is refused, or warned of."""

import numpy as np
import pandas as pd
import pytest
from darts import TimeSeries
from darts.metrics import mae
from darts.utils.data import SequentialTorchInferenceDataset
from numpy.testing import assert_allclose


@pytest.fixture(scope="module")
def model(tiny, wave):
    return tiny(calendar=True).fit(wave(), future_covariates=wave(["heat", "wind"], 120, seed=1))


def test_another_frequency_is_refused_by_name(model, tiny, wave):
    future = wave(["heat", "wind"], 120, freq="15min")
    with pytest.raises(ValueError, match="frequency '15min', but the model is for 'h'"):
        model.predict(4, wave(freq="15min"), future_covariates=future)
    weekly = tiny().fit(wave(freq="W-MON", length=40))
    assert len(weekly.predict(4, wave(freq="W-FRI"))) == len(weekly.predict(4, wave(freq="7D")))


@pytest.mark.parametrize(
    ("names", "message"),
    [(["Wind", "Heat"], "expects the order"), (["heat", "rain"], "'rain' where .* 'wind'")],
)
def test_a_column_whose_name_says_that_it_is_another_is_refused(model, wave, names, message):
    with pytest.raises(ValueError, match=message):
        model.predict(4, future_covariates=wave(names, 120))


def test_names_that_say_nothing_else_are_accepted(model, tiny, wave):
    expected = model.predict(4).values()
    for names in (["Heat ", "WIND"], ["0", "1"]):
        found = model.predict(4, wave(["shop 9"]), future_covariates=wave(names, 120, seed=1))
        assert_allclose(found.values(), expected)
    own = tiny().fit([wave(["a"]), wave(["b"])], [wave(["heat a"]), wave(["heat b"])])
    assert len(own.predict(4, wave(["c"]), wave(["heat c"]))) == 4


def test_a_covariate_in_another_unit_is_warned_of(model, wave):
    with pytest.warns(UserWarning, match="'heat' is 48.* far outside its training range"):
        model.predict(4, future_covariates=wave(["heat", "wind"], 120, seed=1) * 1.8 + 32)


def test_a_new_category_is_named_and_gets_an_interval_as_wide_as_the_known_ones(tiny, edited):
    rng = np.random.default_rng(0)
    codes = TimeSeries.from_values(rng.integers(0, 3, 404).astype(float), columns=["event"])
    target = TimeSeries.from_values(10 * codes.values()[:400] + rng.normal(0, 0.5, (400, 1)))
    model = tiny(categorical_covariates="event").fit(target, future_covariates=codes)
    with pytest.warns(UserWarning, match="'event' is 7 at 402, a category that training never"):
        found = model.predict(
            4, future_covariates=edited(codes, 402, 7), predict_likelihood_parameters=True
        )
    widths = np.ptp(found.values(), axis=1)
    assert widths[2] > 10 > 3 > widths[0]


def test_a_new_static_category_is_named(tiny, wave):
    model = tiny().fit([wave(static={"town": [name]}) for name in ("Bern", "Genf")])
    with pytest.warns(UserWarning, match="'town' of series 0 is 東京, a category"):
        model.predict(4, wave(static={"town": ["東京"]}))


@pytest.mark.parametrize(
    ("freq", "length", "cycles"),
    [
        ("h", 47, []),
        ("h", 400, ["time of day", "day of week"]),
        ("D", 400, ["day of week"]),
        ("MS", 24, ["time of year"]),
        ("YS", 40, []),
        (1, 400, []),
    ],
)
def test_the_calendar_has_the_cycles_that_the_data_goes_through(tiny, wave, freq, length, cycles):
    assert tiny(calendar=True).fit(wave(length=length, freq=freq)).schema.calendar == cycles


def test_the_calendar_tells_what_the_window_cannot_and_can_be_switched_off(tiny):
    times = pd.date_range("2024-01-01", periods=24 * 20, freq="h")
    noise = np.random.default_rng(0).normal(0, 0.3, len(times))
    series = TimeSeries(times, 5 * np.maximum(np.sin(times.hour / 24 * 2 * np.pi), 0) + noise)
    errors = [
        tiny(window=(2, 6), calendar=on)
        .fit(series)
        .backtest(series, forecast_horizon=6, retrain=False, metric=mae)
        for on in (True, False)
    ]
    assert errors[0] < 0.6 * errors[1]


def test_a_dataset_of_the_users_own_gets_the_calendar(model, wave):
    future = wave(["heat", "wind"], 120, seed=1)
    shape = {"input_chunk_length": 12, "output_chunk_length": 4}
    dataset = SequentialTorchInferenceDataset(wave(), future_covariates=future, n=6, **shape)
    assert_allclose(model.predict_from_dataset(6, dataset)[0].values(), model.predict(6).values())
