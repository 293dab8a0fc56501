import re

import numpy as np
import pytest
import torch

from darts_ext.explain import ForecastExplainer


@pytest.fixture(scope="module")
def rules_of(formula_model, noise):
    """Fit rules to a formula of the covariates at the one forecast step."""

    def fit(formula, future=None, **request):
        future = noise(["heat", "price"], 340, seed=2) if future is None else future

        def forecast(x):
            return formula(*x.future_covariates.split(1, dim=-1))

        model = formula_model(forecast, 8, 1, data=(noise(["load"]), None, future))
        return ForecastExplainer(model).rules(**request)

    return fit


def numbers(rule):
    plain = rule.text.replace("\N{MINUS SIGN}", "-").replace(",", "")
    return [float(text) for text in re.findall(r"-?\d*\.?\d+", plain)]


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-3, 0), (1e3, 1e9)])
def test_a_linear_driver_gets_its_true_slope_in_any_unit(rules_of, noise, unit, offset):
    future = noise(["heat", "price"], 340, seed=2) * unit + offset
    result = rules_of(lambda heat, price: -3 * (heat - offset) / unit, future)
    (rule,) = result.rules
    assert rule.text.startswith("If heat over the forecast period is ")
    assert "the forecast of load falls by about" in rule.text
    changed, now, _ = numbers(rule)
    assert rule.effect == pytest.approx(-3 * (changed - now) / unit)
    assert result.fidelity == pytest.approx(1)
    assert "near this forecast only" in result.note


def test_a_threshold_is_found(rules_of, noise):
    cut = noise(["heat", "price"], 340, seed=2).values()[300, 0] + 0.2
    result = rules_of(lambda heat, price: 100 + 50 * (heat > cut).double())
    assert "is above" in result.rules[0].text
    assert numbers(result.rules[0]) == pytest.approx([cut, 150], abs=0.02)
    assert result.fidelity > 0.9


def test_a_flag_is_switched_and_never_blended(rules_of, noise):
    future = noise(["holiday"], 340).with_values((np.arange(340) % 50 == 7.0)[:, None] * 1.0)

    def formula(holiday):
        assert torch.isin(holiday, torch.tensor([0.0, 1.0])).all()
        return 100 - 30 * holiday

    assert [rule.text for rule in rules_of(formula, future, units={"load": "%"}).rules] == [
        "If holiday over the forecast period is 1, the forecast of load falls by about 30%."
    ]


def test_controllable_covariates_come_first(rules_of):
    def order(**request):
        result = rules_of(lambda heat, price: 3 * heat + 0.8 * price, **request)
        return [rule.variables[0] for rule in result.rules]

    assert order() == ["heat", "price"]
    assert order(controllable=["price"]) == ["price", "heat"]


def test_rules_that_do_not_describe_the_model_are_withheld(rules_of):
    result = rules_of(lambda heat, price: torch.sin(40 * heat * price))
    assert result.withheld
    assert result.fidelity < 0.3
    assert result.note.startswith("No rules")
    assert result.note in result.plot().get_suptitle()


def test_a_constant_forecast_has_no_rules(rules_of):
    result = rules_of(lambda heat, price: 0 * heat + 7)
    assert result.withheld
    assert "do not move" in result.note


def test_later_target_values_change_no_rule(heat_model):
    series, future = heat_model.training_series, heat_model.future_covariate_series
    values = series.values()
    values[200:] = 1e6
    before, after = (
        ForecastExplainer(heat_model, one, None, future).rules(origins=series.time_index[200])
        for one in (series, series.with_values(values))
    )
    assert 0 < len(before.rules) <= 3
    assert before.rules == after.rules


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"controllable": ["load"]}, r"\['heat', 'rain'\]"),
        ({"origins": "backtest"}, "one origin"),
        ({"n_samples": 5}, "n_samples"),
    ],
)
def test_a_bad_request_says_what_to_do(heat_model, request_, message):
    with pytest.raises(ValueError, match=message):
        ForecastExplainer(heat_model).rules(**request_)


def test_a_past_covariates_later_values_change_no_rule(formula_model, noise):
    load, wind = noise(["load"]), abs(noise(["wind"], seed=1))
    model = formula_model(lambda x: x.past_covariates[:, -1:], 12, 1, data=(load, wind))
    changed = wind.copy()
    changed.all_values(copy=False)[200:] = -5
    first, second = (
        ForecastExplainer(model, load, past).rules(origins=load.time_index[200])
        for past in (wind, changed)
    )
    assert first.rules and first.rules == second.rules and first.fidelity == second.fidelity
