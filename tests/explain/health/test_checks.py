import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
import torch
from darts import TimeSeries
from darts.models import LinearRegressionModel

from darts_ext import FusionTransformerModel, InterpretableTFTModel
from darts_ext.datasets import simulate_load
from darts_ext.explain import ForecastExplainer, methods
from darts_ext.explain.health.checkup import CHECKS
from darts_ext.explain.health.evidence import Evidence

DATA = simulate_load(days=105, regions=1)
LOAD, WEATHER = DATA.load[0], DATA.covariates[0][: len(DATA.load[0])]
TRAIN = LOAD[:2300]


def findings(model, check, series=None, future=None):
    """Run one check by itself; it raises if it does not apply."""
    explainer = ForecastExplainer(model)
    front, behind = explainer.sources.data((series, None, future))
    [function] = [function for function in CHECKS if function.__name__ == check]
    return list(function(Evidence(explainer.sources, front, training=behind)))


def column(values, name="extra"):
    return TimeSeries(LOAD.time_index, np.asarray(values, dtype=float), components=[name])


def average(x):
    return x.past_target.mean(1, keepdim=True).expand(-1, 6, -1)


@pytest.fixture(scope="module")
def trained(barely_fit):
    return {
        cls: barely_fit(cls, 48, 6, data=(TRAIN, None, WEATHER), steps=120)
        for cls in (FusionTransformerModel, InterpretableTFTModel)
    }


@pytest.mark.parametrize(
    ("model_class", "lacks"),
    [(FusionTransformerModel, "selection_collapse"), (InterpretableTFTModel, "gate_collapse")],
)
def test_a_healthy_model_passes_every_check_that_applies(trained, model_class, lacks):
    health = ForecastExplainer(trained[model_class]).health(LOAD)
    assert health.findings == []
    assert list(health.skipped) == [lacks]
    assert len(health.passed) == 9


@pytest.mark.parametrize(
    ("model_class", "parameter", "value", "check", "words"),
    [
        (FusionTransformerModel, "gate.bias", [0, 50, 0], "gate_collapse", "collapsed on the"),
        (FusionTransformerModel, "gate.bias", [-50, 0, 0], "gate_collapse", "3 steps is dead"),
        (
            InterpretableTFTModel,
            "select_past.score.bias",
            [0, 0, 50, 0, 0],
            "selection_collapse",
            "'humidity'",
        ),
        (InterpretableTFTModel, "attention.key.weight", 0, "uniform_attention", "nearly uniform"),
    ],
)
def test_a_broken_part_of_a_network_is_found(
    trained, monkeypatch, model_class, parameter, value, check, words
):
    model = trained[model_class]
    [weight] = [w for name, w in model.model.named_parameters() if name.endswith(parameter)]
    broken = torch.zeros_like(weight)
    broken[: np.size(value)] = torch.tensor(value)  # Any calendar columns come last.
    monkeypatch.setattr(weight, "data", broken)
    [finding] = findings(model, check, LOAD)
    assert words in finding.summary


@pytest.mark.parametrize(
    ("kind", "lead", "leaks"),
    [(2, 0, True), (2, -5, True), (2, -6, False), (1, 0, False), (1, -3, False), (1, 1, True)],
)
def test_a_copy_of_the_target_leaks_only_where_it_shows_the_horizon(
    formula_model, kind, lead, leaks
):
    disguised = -np.log(np.roll(LOAD.values()[:, 0], -lead))
    disguised += np.random.default_rng(0).normal(0, 0.003, len(LOAD))
    disguised[100:130] = np.nan
    data = [TRAIN, None, None]
    data[kind] = WEATHER.stack(column(disguised))
    found = findings(formula_model(average, 24, 6, data=data), "leakage")
    assert ["'extra'" in finding.summary for finding in found] == [True] * leaks


def test_a_calendar_or_a_trend_that_the_target_follows_is_no_leak(formula_model):
    steps = np.arange(len(LOAD))
    calendar, trend = np.sin(2 * np.pi * steps / 24), steps / 100
    target = column(calendar + trend + np.random.default_rng(0).normal(0, 0.01, len(steps)), "y")
    future = column(calendar, "calendar").stack(column(trend, "trend"))
    assert not findings(formula_model(average, 24, 6, data=(target, None, future)), "leakage")


def test_a_covariate_that_was_constant_in_training_is_named(formula_model):
    late = column(np.arange(len(LOAD)) > 2400, "$tariff$")
    model = formula_model(average, 24, 6, data=(TRAIN, None, WEATHER.stack(late)))
    [finding] = findings(model, "constant_covariate", LOAD)
    assert "'$tariff$'" in finding.summary


def test_a_covariate_that_is_constant_only_in_the_background_is_no_fault(formula_model):
    early = column(np.arange(len(LOAD)) < 100, "strike")
    model = formula_model(average, 24, 6, data=(TRAIN, None, early))
    assert "constant_covariate" in ForecastExplainer(model, LOAD[2000:]).health().passed


def test_covariates_are_not_vouched_for_without_any_training_data(formula_model):
    model = formula_model(average, 24, 6, data=([TRAIN, TRAIN], None, [WEATHER] * 2))
    model.seen_until = TRAIN.end_time()
    health = ForecastExplainer(model).health(LOAD[2300:], None, WEATHER)
    assert "none of the training period" in health.skipped["constant_covariate"]


@pytest.mark.filterwarnings("error::darts_ext.explain.cases.baselines.NoHistoryWarning")
def test_the_checks_do_not_warn_of_origins_that_they_chose_themselves(formula_model):
    model = formula_model(average, 24, 6, data=(LOAD[:50],))
    assert "recency" in ForecastExplainer(model).health().passed


def test_a_covariate_is_constant_only_if_it_is_so_across_series(formula_model):
    series = [LOAD.with_static_covariates(pd.DataFrame({"size": [s], "zone": [1]})) for s in (1, 2)]
    future = [column(np.full(len(LOAD), level)) for level in (1, 2)]
    model = formula_model(average, 24, 6, data=(series, None, future))
    [finding] = findings(model, "constant_covariate", series, future)
    assert "static covariate 'zone'" in finding.summary


def test_a_model_that_repeats_the_last_value_rests_on_the_last_steps(formula_model):
    model = formula_model(lambda x: x.past_target[:, -1:].expand(-1, 6, -1), 48, 6, data=(TRAIN,))
    found = {finding.check: finding for finding in ForecastExplainer(model).health(LOAD).findings}
    assert found["recency"].value == pytest.approx(1)
    assert "clock_times" not in found


def test_a_model_that_reads_one_hour_is_tied_to_the_clock(formula_model):
    def at_three(x):
        reading = (x.past_target * x.historic_future_covariates).sum(1, keepdim=True) / 2
        return reading.expand(-1, 6, -1)

    model = formula_model(at_three, 48, 6, data=(TRAIN, None, column(LOAD.time_index.hour == 3)))
    [finding] = findings(model, "clock_times", LOAD)
    assert "above all 03:00" in finding.evidence


def test_a_series_that_only_moves_at_one_hour_is_not_tied_to_the_clock(formula_model):
    nightly = column(LOAD.values()[:, 0] * (LOAD.time_index.hour == 3))
    assert not findings(formula_model(average, 48, 6, data=(nightly,)), "clock_times")


def test_a_flat_forecast_is_no_better_than_naive_and_the_result_is_json(formula_model):
    health = ForecastExplainer(formula_model(average, 48, 6, data=(TRAIN,))).health(LOAD)
    [finding] = json.loads(json.dumps(dataclasses.asdict(health)))["findings"]
    assert finding["check"] == "no_skill"
    assert finding["value"] > finding["limit"]
    assert "held-out" in finding["evidence"] and finding["remedy"] in repr(health)


def test_a_diverged_model_gets_a_finding_and_no_exception(formula_model):
    model = formula_model(lambda x: average(x) * torch.nan, 48, 6, data=(TRAIN,))
    health = ForecastExplainer(model).health(LOAD)
    assert [finding.summary for finding in health.findings] == [
        "The model's forecasts are not finite."
    ]
    assert "recency" in health.skipped


def test_a_short_series_skips_the_checks_that_need_forecasts(formula_model):
    health = ForecastExplainer(formula_model(average, 24, 6, data=(LOAD[:33],))).health()
    assert "allows 4 forecasts" in health.skipped["no_skill"]
    assert not health.findings and not health.passed


def test_a_fault_in_the_explainer_is_raised_and_not_called_a_skip(formula_model, monkeypatch):
    def broken(*_, **__):
        raise ValueError("a fault")

    monkeypatch.setattr(methods, "find", broken)
    with pytest.raises(ValueError, match="a fault"):
        ForecastExplainer(formula_model(average, 48, 6, data=(TRAIN,))).health(LOAD)


def test_a_model_whose_gradients_are_not_finite_is_still_checked(formula_model):
    def last(x):
        return (x.past_target[:, -1:] + (0 * x.past_target[:, -1:]).sqrt()).expand(-1, 6, -1)

    [finding] = findings(formula_model(last, 48, 6, data=(TRAIN,)), "recency", LOAD)
    assert finding.value == pytest.approx(1)


def test_a_covariate_without_effect_is_named_and_a_rare_one_that_matters_is_not(formula_model):
    def formula(x):
        return average(x) + 100 * x.future_covariates[..., :1]

    rare = column(np.arange(len(LOAD)) % 200 == 0, "strike")
    future = rare.stack(WEATHER["humidity"]).stack(column(np.ones(len(LOAD))))
    encoders = {"cyclic": {"future": ["hour"]}}
    model = formula_model(formula, 24, 6, data=(TRAIN, None, future), add_encoders=encoders)
    [finding] = findings(model, "unused_covariate", LOAD, future)
    assert ("'humidity'" in finding.summary, finding.value) == (True, 0)


def test_a_regression_model_leaks_only_at_the_lags_that_it_reads():
    future = column(LOAD.values()[:, 0])
    for lags, leaks in (([0], True), ([-7], False)):
        model = LinearRegressionModel(24, None, lags, 6).fit(TRAIN, None, future)
        assert ("leakage" not in ForecastExplainer(model).health(LOAD).passed) == leaks
