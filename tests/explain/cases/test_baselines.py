import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from darts_ext import FusionTransformerModel
from darts_ext.explain import ForecastExplainer, MissingBaselineWarning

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


def test_usual_windows_are_real_recent_and_at_the_same_hour(explainer, hourly):
    case = explainer.cases()[0]
    origins = pd.DatetimeIndex(case.baseline_origins)
    assert set(origins.hour) == {case.origin.hour}
    assert origins.nunique() == 4
    assert case.origin - pd.Timedelta(weeks=4) <= origins.min() <= origins.max() < case.origin
    for origin, window in zip(origins, case.baselines, strict=True):
        np.testing.assert_array_equal(window, hourly.drop_after(origin).values()[-24:, 0])


def test_usual_weekday_keeps_the_day_and_any_time_varies_the_hour(explainer):
    weekly, anytime = (explainer.cases(baseline=name)[0] for name in ("usual_weekday", "any_time"))
    assert {(t.dayofweek, t.hour) for t in (weekly.origin, *weekly.baseline_origins)} == {(2, 0)}
    assert len({time.hour for time in anytime.baseline_origins}) > 2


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


def test_usual_does_not_depend_on_the_seed_and_stands_for_the_recent_past(explainer, hourly):
    days = np.random.default_rng(0).normal(size=100)
    days[-3] = 8  # a holiday
    series = 0.1 * hourly + np.repeat(days, 24)[:, None, None]
    first, other = (
        ForecastExplainer(explainer.model, random_state=seed).cases(series)[0] for seed in (1, 2)
    )
    assert first.baseline_origins == other.baseline_origins
    assert first.baselines.mean().item() == pytest.approx(days[-29:-1].mean(), abs=0.05)


def test_windows_with_gaps_are_passed_over(explainer, hourly):
    gappy = hourly.copy()
    gappy.all_values(copy=False)[: 24 * 97 : 5] = np.nan
    assert ForecastExplainer(explainer.model, gappy).cases()[0].baselines.isfinite().all()


def test_a_series_of_one_window_falls_back_on_its_mean_and_says_so(explainer, hourly):
    with pytest.warns(UserWarning, match="no whole window before the origin"):
        assert explainer.explain(hourly[:24]).baseline == "the window's own mean"


def test_usual_is_a_series_own_past_unless_a_background_is_named(explainer, hourly, noise):
    later = noise(["load"], 24 * 9, start="2024-06-01 05:00") + 50
    assert explainer.cases(later)[0].baselines.min() > 40
    named = ForecastExplainer(explainer.model, hourly).cases(later)[0]
    assert max(named.baseline_origins) <= hourly.end_time() and named.baselines.max() < 10
    assert (
        explainer.cases(hourly[-24:])[0].baseline_origins == explainer.cases()[0].baseline_origins
    )


def test_only_other_series_as_the_baseline_changes_the_static_covariates(panel):
    series, model = panel
    explainer = ForecastExplainer(model)
    assert not explainer.explain(series).by_variable()["size"].any()
    effects = explainer.explain(series, baseline="other_series").by_variable()["size"]
    np.testing.assert_allclose(effects, [-15, 0, 15], atol=1e-5)
    with pytest.raises(ValueError, match="No other series"):
        explainer.explain(series[0], baseline="other_series")


@pytest.fixture(scope="module")
def shops(noise, barely_fit):
    series = [noise(["load"], 200, i, "D", static={"shop": [str(i)]}) * (1 + i) for i in range(6)]
    series[1].all_values(copy=False)[::9] = np.nan
    data = series, None, [noise(["heat"], 210, 10 + i, "D") for i in range(6)]
    return data, barely_fit(FusionTransformerModel, 14, 3, data=data, steps=3)


@settings(max_examples=10)
@given(
    position=st.integers(60, 199),
    baseline=st.sampled_from(["usual", "usual_weekday", "any_time", "other_series", "2024-02-01"]),
    reduce=st.sampled_from(["mean", "sum", "max", "min"]),
)
def test_a_baseline_forecast_is_predict_on_the_windows_that_it_names(
    shops, position, baseline, reduce
):
    (series, _, future), model = shops
    request = {"origins": series[0].time_index[position], "baseline": baseline, "reduce": reduce}
    data = (
        ForecastExplainer(model).explain(series, None, future, method="occlusion", **request).data
    )
    for own in (0, 1):
        origins = pd.to_datetime(data["baseline_origins"].values[own].split(", "))
        owners = [int(i or own) for i in data["baseline_series"].values[own].split(", ")]
        owners *= len(origins) // len(owners)
        histories = [series[i].drop_after(time) for i, time in zip(owners, origins, strict=True)]
        forecasts = model.predict(3, histories, None, [future[i] for i in owners])
        expected = np.mean([getattr(one.values(), reduce)() for one in forecasts])
        assert data["baseline_forecast"][own].item() == pytest.approx(expected, abs=1e-5)


def test_a_comparison_with_missing_values_is_called_that(formula_model, noise):
    price = noise(["price"], 204)
    price.all_values(copy=False)[1:200] = np.nan
    data = noise(["load"], 200), None, noise(["price"], 204)
    model = formula_model(lambda x: x.future_covariates.nan_to_num(-900), 6, 4, data=data)
    with pytest.warns(MissingBaselineWarning, match="'price' is missing in the baseline"):
        result = ForecastExplainer(model).explain(data[0], None, price, reduce="mean")
    effect = result.missing_in_baseline()["effect"].item()
    assert effect == pytest.approx(result.by_variable()["price"].item())
    report = ForecastExplainer(model).report(None, data[0], None, price, health=False)
    assert "(known in the forecast period, usually missing)" in report.forecasts[0].sentences[1]
    assert "The baseline lacks values of price" in report.html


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
    assert (result.batch.timelines[0] == series.time_index[-7:]).all()
    steps = 399 - series.time_index.get_indexer(list(result.baseline_origins))
    assert len(steps) > 1 and not (steps % season).any()
