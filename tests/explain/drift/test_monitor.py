import numpy as np
import pandas as pd
import pytest
import torch
from darts import TimeSeries
from darts.models import DLinearModel, LinearRegressionModel
from darts.utils.likelihood_models import QuantileRegression

from darts_ext import FusionTransformerModel, InterpretableTFTModel
from darts_ext.explain import DriftMonitor, ForecastExplainer
from darts_ext.explain.drift.signals import flattery

SPLIT, CHANGE, END = 1500, 1800, 2000
STEPS = np.arange(END)
VALUES = np.sin(2 * np.pi * STEPS / 24) + np.random.default_rng(0).normal(0, 0.2, END)


def series(values, name="sensor"):
    return TimeSeries(pd.date_range("2024", periods=END, freq="h"), values, components=[name])


STEADY = series(VALUES)
VIBRATING = series(VALUES + (STEPS >= CHANGE) * np.sin(2 * np.pi * STEPS / 3))


@pytest.fixture(scope="module")
def monitor(barely_fit):
    return DriftMonitor(
        barely_fit(FusionTransformerModel, 24, 4, data=(STEADY[:SPLIT],)), stride=12
    )


def test_a_new_vibration_raises_an_alarm_and_shows_at_its_period(monitor):
    drift = monitor.check(VIBRATING[SPLIT:])
    alarm = drift.alarms().iloc[-1]
    assert STEADY.time_index[CHANGE] < alarm["start"] <= STEADY.time_index[CHANGE + 24]
    assert alarm["end"] == drift.signals.index[-1][1]
    amplitudes = drift.deviations["amplitude of sensor"].iloc[-1]
    assert amplitudes.idxmax() == "3 hours" and amplitudes.max() > drift.thresholds[0].level
    titles = {axes.get_title("left") for axes in drift.plot().axes[1:]}
    assert titles == {"attribution share", "gate weight", "amplitude of sensor", "forecast error"}


def test_steady_data_stays_quiet(monitor):
    drift = monitor.check(STEADY[SPLIT:])
    assert drift.scores()["alarm"].mean() < 0.1
    assert f"of {len(drift.signals)} checks" in repr(drift)


def test_a_check_depends_only_on_the_windows_before_it(monitor):
    whole = monitor.check(VIBRATING[SPLIT:]).deviations
    part = monitor.check(STEADY[SPLIT + 101 : CHANGE]).deviations
    assert part.index[-1][1] == STEADY.time_index[CHANGE]
    assert part["forecast error"].isna().sum().item() == 1
    pd.testing.assert_frame_equal(part[1:], whole.loc[part.index[1:]])


def test_a_stuck_covariate_shows_in_the_attribution_of_its_own_series(formula_model, noise):
    def formula(x):
        return x.past_target[:, -4:] + x.future_covariates

    wind = noise(["wind"], END, seed=1)
    stuck = wind.with_values(wind.values() * (STEPS < CHANGE)[:, None])
    reference = [STEADY[:SPLIT]] * 2, None, [wind] * 2
    monitor = DriftMonitor(formula_model(formula, 8, 4, data=reference), *reference, stride=8)
    scores = monitor.check([STEADY[CHANGE:]] * 2, None, [wind, stuck]).scores()
    assert scores.loc[0, "alarm"].mean() < 0.2
    assert scores.loc[1, "alarm"].all()
    assert set(scores.loc[1, "signal"]) == {"wind"}


def test_selection_weights_are_watched_on_an_integer_index(barely_fit, noise):
    target, past = noise(["y"], 600, freq=2), noise(["x"], 600, seed=1, freq=2)
    model = barely_fit(InterpretableTFTModel, 12, 2, data=(target, past))
    signals = DriftMonitor(model, stride=12).check(target[:100]).signals
    assert signals["past selection weight"][["y", "x"]].sum(axis=1).to_numpy() == (pytest.approx(1))


def test_checks_pause_over_a_gap_that_the_model_cannot_read(barely_fit):
    model = barely_fit(DLinearModel, 24, 4, data=(STEADY[:SPLIT],))
    gappy = series(np.where(STEPS == CHANGE, np.nan, VALUES))
    origins = DriftMonitor(model, stride=24).check(gappy[SPLIT:]).signals.loc[0].index
    assert origins.diff().max() == pd.Timedelta(days=2)


def test_unusable_data_is_refused(monitor):
    with pytest.raises(ValueError, match="allows no check, which takes 48 steps"):
        monitor.check(STEADY[:30])
    with pytest.raises(ValueError, match="same series, in the same order"):
        monitor.check([STEADY, STEADY])
    with pytest.raises(ValueError, match=r"Series 0: The reference.*longer"):
        DriftMonitor(monitor.explainer, STEADY[:100], stride=12)


@pytest.mark.parametrize("shift", [0, 7])
def test_a_reversed_effect_shows_in_the_error_once_its_truth_is_known(shift, noise):
    driver = noise(["driver"], END + 20, seed=1)
    effect = np.where(STEPS < CHANGE, 1, -1) * driver.values()[:END, 0]
    target = series(effect + 0.1 * np.random.default_rng(2).normal(size=END))
    model = LinearRegressionModel(8, None, [0], 1, shift).fit(target[:200], None, driver)
    monitor = DriftMonitor(model, target[200:SPLIT], None, driver, stride=4, window=12)
    drift = monitor.check(target[SPLIT:], None, driver)
    scores = drift.scores().loc[0, ["alarm", "family"]][target.time_index[CHANGE + 16] :]
    assert scores["alarm"].all() and set(scores["family"]) == {"forecast error"}

    errors = drift.signals.loc[0, ("forecast error", "sensor")]
    origins = 1600 - (8 if shift else 4) - np.array([0, 4, 8])
    misses = [
        model.predict(1, target[:at], None, driver).values().item() - target.values()[at + shift, 0]
        for at in map(int, origins)
    ]
    assert errors[target.time_index[1600]] == pytest.approx(np.abs(misses).mean(), rel=1e-4)
    assert errors[: target.time_index[CHANGE]].max() < 0.3


def test_errors_on_the_training_data_of_an_uncalibrated_model_are_no_reference():
    model = LinearRegressionModel(24).fit(STEADY[:SPLIT])
    drift = DriftMonitor(model, stride=12).check(VIBRATING[SPLIT:])
    assert "error is not watched" in repr(drift)
    assert "forecast error" not in set(drift.scores()["family"])
    assert "forecast error" not in {axes.get_title("left") for axes in drift.plot().axes}


def test_an_interval_tells_how_much_too_small_the_errors_are(formula_model, noise):
    def twice_too_wide(x):
        return 0 * x.past_target[:, :4, :, None] + 2 * torch.tensor([-1.2816, 0, 1.2816])

    quantiles, target = QuantileRegression([0.1, 0.5, 0.9]), noise(["y"], END)
    model = formula_model(twice_too_wide, 8, 4, data=(target,), likelihood=quantiles)
    request = ForecastExplainer(model).cases(origins=target.time_index[100::4])
    assert flattery(request) == pytest.approx(2, rel=0.05)
