import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from darts_ext.explain import ForecastExplainer

NAMED = ["usual", "usual_weekday", "any_time", "window_mean", "training_mean"]


def last_value(x):
    return x.past_target[:, -1:]


@pytest.fixture(scope="module")
def hourly(noise):
    return noise(["load"], 24 * 100)


@pytest.fixture(scope="module")
def explainer(formula_model, hourly):
    return ForecastExplainer(formula_model(last_value, 24, 1, data=[hourly]))


@pytest.fixture(scope="module")
def panel(noise, formula_model):
    series = [noise(["load"], seed=i, static={"size": [10.0 * i]}) + 100 * i for i in range(3)]
    return series, formula_model(
        lambda x: last_value(x) + x.static_covariates, 24, 1, data=[series]
    )


def test_usual_windows_are_real_recent_and_at_the_same_hour_of_different_days(explainer, hourly):
    case = explainer.cases()[0]
    origins = pd.DatetimeIndex(case.baseline_origins)
    assert set(origins.hour) == {case.origin.hour}
    assert origins.dayofweek.nunique() == len(origins) > 1
    assert case.origin - pd.Timedelta(weeks=8) <= origins.min() <= origins.max() < case.origin
    for origin, window in zip(origins, case.baselines, strict=True):
        np.testing.assert_array_equal(window, hourly.drop_after(origin).values()[-24:, 0])


def test_usual_weekday_keeps_the_day_and_any_time_varies_the_hour(explainer):
    weekly, anytime = (explainer.cases(baseline=name)[0] for name in ("usual_weekday", "any_time"))
    assert {(t.dayofweek, t.hour) for t in (weekly.origin, *weekly.baseline_origins)} == {(2, 0)}
    assert len({time.hour // 6 for time in anytime.baseline_origins}) == 4


def test_flat_baselines_are_the_means_that_they_name(explainer, hourly):
    values, origin = hourly.values(), hourly.time_index[500]
    for name, mean in (("window_mean", values[476:500]), ("training_mean", values[:500])):
        windows = explainer.cases(origins=origin, baseline=name)[0].baselines
        np.testing.assert_allclose(windows, np.full((1, 24), mean.mean()))


def test_another_origin_is_compared_with_its_own_forecast(quantile_tide, noise_data):
    explainer, monday = ForecastExplainer(quantile_tide), "2024-01-08 00:00"
    result = explainer.explain(baseline=monday)
    earlier = explainer.explain(origins=monday).forecasts()["forecast"]
    np.testing.assert_allclose(result.forecasts()["baseline_forecast"], earlier)
    assert "2024-01-08" in result.baseline


@settings(max_examples=12)
@given(position=st.integers(60, 290), baseline=st.sampled_from(NAMED))
def test_data_from_the_origin_on_changes_nothing(quantile_tide, noise_data, position, baseline):
    changed = [one.copy() for one in noise_data]
    for one, reach in zip(changed, (0, 0, 4), strict=True):
        one.all_values(copy=False)[position + reach :] += 100
    request = {"origins": noise_data[0].time_index[position], "baseline": baseline}
    first, second = (
        ForecastExplainer(quantile_tide, *data).explain(**request).data["attribution"]
        for data in (noise_data, changed)
    )
    np.testing.assert_array_equal(first, second)


def test_the_seed_picks_the_windows(explainer):
    first, again, other = (
        ForecastExplainer(explainer.model, random_state=seed).cases()[0].baseline_origins
        for seed in (1, 1, 2)
    )
    assert first == again != other


def test_windows_with_gaps_are_passed_over(explainer, hourly):
    gappy = hourly.copy()
    gappy.all_values(copy=False)[: 24 * 97 : 5] = np.nan
    assert ForecastExplainer(explainer.model, gappy).cases()[0].baselines.isfinite().all()


def test_a_series_of_one_window_falls_back_on_its_mean_and_says_so(explainer, hourly):
    with pytest.warns(UserWarning, match="no whole window before the origin"):
        assert explainer.explain(hourly[:24]).baseline == "the window's own mean"


def test_the_training_data_is_the_default_background(explainer, hourly, noise):
    later = noise(["load"], 24, start="2024-06-01 05:00")
    origins = pd.DatetimeIndex(explainer.cases(later)[0].baseline_origins)
    assert origins.max() <= hourly.end_time() and set(origins.hour) == {5}


def test_static_covariates_are_compared_with_the_other_series(panel):
    series, model = panel
    effects = ForecastExplainer(model).explain(series).by_variable()["size"]
    np.testing.assert_allclose(effects, [-15, 0, 15], atol=1e-5)


def test_a_series_finds_its_own_history_in_the_background(panel, explainer):
    series, model = panel
    plain = [one.with_static_covariates(None) for one in series]
    for fitted, many in ((model, series), (explainer.model, plain)):
        case = ForecastExplainer(fitted, many).cases(many[2][-30:])[0]
        assert torch.all((case.baselines[:, :24] - 200).abs() < 10)


@pytest.mark.parametrize("freq, season", [("D", 7), ("MS", 12), ("B", 5), ("15min", 96), (5, 1)])
def test_any_frequency_gets_windows_in_phase(freq, season, noise, formula_model):
    series = noise(["load"], 400, freq=freq, start="1990-01-01")
    model = formula_model(last_value, 6, 1, data=[series[:300]])
    result = ForecastExplainer(model).cases(series, origins=series.time_index[-1])[0]
    assert result.timeline.equals(series.time_index[-7:])
    steps = 399 - series.time_index.get_indexer(list(result.baseline_origins))
    assert len(steps) > 1 and not (steps % season).any()
