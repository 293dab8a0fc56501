import numpy as np
import pandas as pd
import pytest
from darts import TimeSeries
from darts.models import DLinearModel

from darts_ext import FusionTransformerModel, InterpretableTFTModel
from darts_ext.explain import DriftMonitor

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
    assert titles == {"attribution share", "gate weight", "amplitude of sensor"}


def test_steady_data_stays_quiet(monitor):
    drift = monitor.check(STEADY[SPLIT:])
    assert drift.scores()["alarm"].mean() < 0.1
    assert f"of {len(drift.signals)} checks" in repr(drift)


def test_a_check_depends_only_on_the_windows_before_it(monitor):
    whole = monitor.check(VIBRATING[SPLIT:]).deviations
    part = monitor.check(STEADY[SPLIT + 101 : CHANGE]).deviations
    assert part.index[-1][1] == STEADY.time_index[CHANGE]
    pd.testing.assert_frame_equal(part, whole.loc[part.index])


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
