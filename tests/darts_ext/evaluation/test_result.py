import numpy as np
import pandas as pd
import pytest
from darts import TimeSeries, metrics
from darts.models import NaiveSeasonal
from hypothesis import given
from hypothesis import strategies as st

from darts_ext.evaluation import NAIVE, Backtest, Forecasts, Truth, compare

HORIZON, SEASON, START = 6, 12, 60


def wave(seed=0, length=120, components=2):
    noise = np.random.default_rng(seed).normal(0, 0.1, (length, components))
    values = np.sin(2 * np.pi * np.arange(length) / SEASON)[:, None] + noise
    return TimeSeries.from_times_and_values(pd.date_range("2024", periods=length), values)


def truth_of(*series, horizon=HORIZON, shift=0, stride=1):
    positions = np.arange(START, len(series[0]) - horizon - shift + 1, stride)
    owners = np.repeat(np.arange(len(series)), len(positions))
    return Truth(series, owners, np.tile(positions, len(series)), horizon, SEASON, shift)


def result_of(truth, point):
    return Backtest(truth, {"model": Forecasts(point)})


def test_the_metrics_equal_those_of_darts():
    series, truth = wave(), truth_of(wave(), horizon=60)
    noise = np.random.default_rng(1).normal(0, 1, (*truth.actual.shape, 3))
    quantiles = np.sort(truth.actual[..., None] + noise)
    forecasts = Forecasts(quantiles[..., 1], np.stack([quantiles[..., 0], quantiles[..., 2]]), 0.8)
    ours = Backtest(truth, {"model": forecasts}).metrics().loc["model"]

    times, levels = series.time_index[START:], [0.1, 0.5, 0.9]
    point = TimeSeries(times, forecasts.point[0])
    names = [f"{component}_q{level:.3f}" for component in "01" for level in levels]
    spread = TimeSeries(times, quantiles[0].reshape(60, 6), components=names)
    assert ours["MAE"] == pytest.approx(metrics.mae(series, point))
    assert ours["MSE"] == pytest.approx(metrics.mse(series, point))
    assert ours["MASE"] == pytest.approx(metrics.mase(series, point, series[:START], m=SEASON))
    assert ours["pinball"] == pytest.approx(metrics.mql(series, spread, q=levels).mean())
    assert ours["coverage"] == pytest.approx(metrics.mic(series, spread, q_interval=(0.1, 0.9)))


def test_the_naive_forecast_equals_that_of_darts_beyond_one_season():
    truth = truth_of(wave(), horizon=30, shift=3)
    expected = NaiveSeasonal(SEASON).fit(wave()[:START]).predict(33).values()[3:]
    np.testing.assert_array_equal(truth.seasonal_naive[0], expected)


@given(st.sets(st.integers(0, 119), max_size=80))
def test_nothing_from_the_origin_on_reaches_the_naive_forecast_or_the_scale(gaps):
    values = wave().values()
    values[list(gaps)] = np.nan
    changed = values.copy()
    changed[START:] = 1e6
    before, after = (truth_of(*[wave().with_values(v)] * 2, stride=99) for v in (values, changed))
    np.testing.assert_array_equal(before.seasonal_naive, after.seasonal_naive)
    np.testing.assert_array_equal(before.scale, after.scale)


def test_gaps_in_the_truth_are_not_scored_and_the_naive_forecast_looks_further_back():
    values = wave().values()
    values[START - SEASON] = values[70:90] = np.nan
    truth = truth_of(wave().with_values(values))
    np.testing.assert_array_equal(truth.seasonal_naive[0, 0], values[START - 2 * SEASON])
    table = result_of(truth, np.nan_to_num(truth.actual, nan=1e9) + 2).metrics()
    assert table.loc["model", "MAE"] == pytest.approx(2)
    assert np.isfinite(table.loc[NAIVE, "MASE"])


def test_a_constant_history_is_left_out_of_mase_only():
    truth = truth_of(wave(), wave().with_values(np.ones((120, 2))))
    result = result_of(truth, truth.actual + 1)
    assert result.errors("series")["model"].isna().tolist() == [False, True]
    assert result.errors("series", "MAE")["model"].tolist() == pytest.approx([1, 1])


def test_errors_are_broken_down_by_horizon_and_component():
    truth = truth_of(wave(0), wave(1))
    result = result_of(truth, truth.actual + np.arange(1, 7)[:, None] * [1, 3])
    assert result.errors("horizon", "MAE", "0")["model"].to_dict() == pytest.approx(
        {step: step for step in range(1, 7)}
    )
    assert result.errors("component", "MAE")["model"].tolist() == pytest.approx([3.5, 10.5])


def test_the_worst_forecasts_are_separate_episodes():
    truth = truth_of(wave(0), wave(1))
    point = truth.actual.copy()
    point[[3, 4, 70]] += np.array([9, 8, 5])[:, None, None] * truth.scale[[3, 4, 70]]
    result = result_of(truth, point)
    assert result.worst(2).to_dict("list") == {
        "series": [0, 1],
        "origin": list(wave().time_index[[START + 3, START + 15]]),
        "MASE": pytest.approx([9, 5]),
    }
    assert result.metrics().loc["model", "worst 5% MASE"] == pytest.approx(22 / 6)


@pytest.mark.parametrize("delay", [0, 2])
def test_a_forecast_that_trails_the_truth_shows_its_lag(delay):
    truth = truth_of(wave())
    noise = np.random.default_rng(0).normal(0, 0.1, truth.actual.shape)
    assert result_of(truth, truth.delayed(delay) + noise).metrics().loc["model", "lag"] == delay


@pytest.mark.parametrize(("sign", "side"), [(1, "above"), (-1, "below")])
def test_only_crossings_count_as_events(sign, side):
    values = np.zeros(80)
    values[[62, 63, 70]] = sign
    truth = truth_of(TimeSeries.from_values(values), horizon=1)
    warned = np.isin(truth.positions, [62, 63, 66, 67, 75])
    table = result_of(truth, sign * warned[:, None, None] * 1.0).metrics(**{side: sign / 2})
    assert table.loc["model", ["recall", "precision", "events"]].tolist() == [0.5, 0.25, 2]


def test_models_are_compared_on_the_values_that_all_forecast():
    dense, sparse = truth_of(wave()), truth_of(wave(), stride=2)
    first, second = dense.actual + 1, sparse.actual + 2
    first[0], first[1], second[0] = 100, 100, np.nan
    table = compare(result_of(dense, first), result_of(sparse, second)).metrics()
    assert list(table.index) == ["model", "model (2)", NAIVE]
    assert table["MAE"].tolist()[:2] == pytest.approx([1, 2])


def test_backtests_of_different_data_are_not_compared():
    results = [result_of(truth, truth.actual) for truth in (truth_of(wave(0)), truth_of(wave(1)))]
    with pytest.raises(ValueError, match="different values"):
        compare(*results)


def test_the_plot_puts_history_truth_and_forecast_on_one_time_axis():
    truth = truth_of(wave(), shift=2)
    origin = wave().time_index[START]
    lines = result_of(truth, truth.actual).plot(str(origin), component="1").axes[0].lines
    actual, forecast = (pd.Series(line.get_ydata(), line.get_xdata()) for line in lines[:3:2])
    assert actual.index[0] < origin == forecast.index[0] - pd.Timedelta(days=2)
    pd.testing.assert_series_equal(actual[forecast.index], forecast)


@pytest.mark.parametrize("by", ["horizon", "origin", "series", "component"])
def test_every_breakdown_is_drawn_for_every_model(by):
    truth = truth_of(*map(wave, range(14)))
    legend = result_of(truth, truth.actual).plot_errors(by).legends[0]
    assert [text.get_text() for text in legend.texts] == ["model", NAIVE]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda result: result.metrics("load"), "`component` must be one of"),
        (lambda result: result.metrics(above=1), "the `component` it applies to"),
        (lambda result: result.errors(metric="R2"), "`metric` must be one of"),
        (lambda result: result.plot("1999-01-01"), "no forecast from 1999"),
        (lambda result: result.plot(series=4), "`series` must be from 0 to 0"),
    ],
)
def test_unknown_choices_are_refused(call, message):
    truth = truth_of(wave())
    with pytest.raises(ValueError, match=message):
        call(result_of(truth, truth.actual))


@pytest.fixture(scope="module")
def failing_when_hot():
    """The error is the heat at the forecast time, which counts the days; the interval is ±100."""
    series = wave().with_static_covariates(pd.DataFrame({"town": ["東京"]}))
    truth = truth_of(
        series, series.with_static_covariates(pd.DataFrame({"town": ["Bern"]})), shift=2
    )
    days = np.arange(-5.0, 120)
    times = pd.date_range(end=series.end_time(), periods=len(days))
    weather = TimeSeries(times, np.c_[days, days >= 100], components=["heat", "hot"])
    point = truth.actual + (truth.positions[:, None] + 2 + np.arange(HORIZON))[..., None]
    forecasts = Forecasts(point, np.stack([point - 99.5, point + 99.5]), 0.8)
    return Backtest(truth, {"model": forecasts}, None, [weather] * 2)


def test_error_and_coverage_are_broken_down_by_a_covariate(failing_when_hot):
    errors = failing_when_hot.errors
    assert errors("hot", "coverage")["model"].to_dict() == {0: 1, 1: 0}
    assert errors("heat", "MAE", bins=[79, 89, 99])["model"].tolist() == pytest.approx([84, 94.5])
    ranges = errors("heat", "MAE")["model"]
    assert len(ranges) == 5
    assert all(error in bounds for bounds, error in ranges.items())
    other = failing_when_hot.future_covariates[0]["hot"].with_columns_renamed("hot", "horizon")
    assert errors(other, "coverage")["model"].tolist() == [1, 0]
    assert errors("town").index.tolist() == ["Bern", "東京"]


def test_errors_are_broken_down_by_the_period_of_the_forecast_time(failing_when_hot):
    days = failing_when_hot.errors("day", "MAE")["model"]
    assert days.to_numpy() == pytest.approx(days.index.day_of_year - 1)
    assert failing_when_hot.errors("month").index.astype(str).tolist() == ["2024-03", "2024-04"]
    assert failing_when_hot.errors("weekday").index.tolist()[:2] == ["Mon", "Tue"]
    with pytest.raises(ValueError, match=r"`by` must be one of .*'heat'"):
        failing_when_hot.errors("temperature")


@pytest.mark.parametrize("by", ["heat", "hot", "town", "week", "weekday", "hour"])
def test_coverage_is_drawn_beside_the_stated_share(by, failing_when_hot):
    legend = failing_when_hot.plot_errors(by, "coverage").legends[0]
    assert {text.get_text() for text in legend.texts} == {"model", "stated 80%"}
