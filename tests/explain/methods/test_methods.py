from dataclasses import replace

import numpy as np
import pytest
import torch
from captum.attr import FeatureAblation, ShapleyValueSampling

from darts_ext.explain import ForecastExplainer, methods
from darts_ext.explain.methods import integrated_gradients

# (horizon, component, step, variable), over the two targets and the past covariate
WEIGHTS = torch.from_numpy(np.random.default_rng(0).normal(size=(4, 2, 24, 3)))


def linear(x):
    history = torch.cat([x.past_target, x.past_covariates], dim=2)
    return torch.einsum("bsv,hcsv->bhc", history, WEIGHTS) + 3 * x.future_covariates[..., :1]


@pytest.fixture(scope="module")
def explainer(formula_model, noise_data):
    return ForecastExplainer(formula_model(linear, 24, 4, data=noise_data))


def attribute(case, method, **options):
    return methods.find(method, **options)(case.batch).reshape(*case.function.shape, -1)


def analytic(case):
    slopes = torch.zeros(4, 2, len(case.inputs), dtype=torch.float64)
    parts = case.layout.split(slopes)
    parts["target"][:], parts["past_covariate"][:] = WEIGHTS[..., :2], WEIGHTS[..., 2:]
    parts["future_covariate"][range(4), :, range(24, 28), 0] = 3
    return slopes * (case.inputs - case.baselines.mean(0))


@pytest.mark.parametrize("method", methods.names())
def test_a_linear_model_gets_its_analytic_answer(explainer, method):
    case = explainer.cases()[0]
    result = attribute(case, method, by="step")
    torch.testing.assert_close(result, analytic(case), rtol=1e-5, atol=1e-6)
    assert result[..., case.layout.variable == "rain"].abs().max() < 1e-12


@pytest.mark.parametrize("method", methods.names())
@pytest.mark.parametrize("by", ["patch", "variable"])
def test_a_group_is_split_over_its_members_and_not_repeated(explainer, method, by):
    case = explainer.cases()[0]
    result = attribute(case, method, by=by, patch_length=5)
    ids = torch.from_numpy(case.layout.groups(by, 5))
    totals = torch.zeros(4, 2, int(ids[-1]) + 1).double().index_add(-1, ids, analytic(case))
    torch.testing.assert_close(result, (totals / ids.bincount())[..., ids], rtol=1e-5, atol=1e-6)


def test_the_mean_horizon_is_the_mean_of_the_horizons(explainer):
    each, mean = (explainer.explain(horizons=[1, 3], reduce=how).data for how in (None, "mean"))
    np.testing.assert_allclose(
        mean["attribution"][:, 0], each["attribution"].mean("horizon"), atol=1e-9
    )


def test_interpolation_removes_a_spike_and_leaves_a_line(explainer, noise_data):
    series, past, future = noise_data
    line = np.tile(np.arange(300.0)[:, None], 2)
    line[-7, 0] += 10
    result = explainer.explain(
        series.with_values(line), past, future, method="occlusion", by="step", fill="interpolation"
    )
    rows = result.to_dataframe().query("horizon == 1 and component == variable == 'load'")
    effect = rows.set_index("lag")["attribution"]
    assert effect[-7] == pytest.approx(10 * WEIGHTS[0, 0, -7, 0].item(), rel=1e-5)
    assert effect.drop([-24, -8, -7, -6, -1]).abs().max() < 1e-9


@pytest.mark.parametrize("method", ["integrated_gradients", "shapley"])
def test_an_interaction_is_shared_fairly(method, formula_model, noise_data):
    model = formula_model(
        lambda x: x.future_covariates.prod(-1, True).expand(-1, -1, 2), 24, 1, data=noise_data
    )
    case = ForecastExplainer(model).cases(baseline="window_mean")[0]
    heat, rain = case.layout.split(case.inputs)["future_covariate"][-1].tolist()
    old_heat, old_rain = case.layout.split(case.baselines[0])["future_covariate"][-1].tolist()
    credit = attribute(case, method)[0, 0, case.layout.variable == "heat"].sum()
    assert credit.item() == pytest.approx((heat - old_heat) * (rain + old_rain) / 2, rel=1e-5)


def test_only_the_outputs_that_need_it_get_more_steps(formula_model, noise_data, monkeypatch):
    def smooth_and_sharp(x):
        last = x.past_target[:, -1:, :1]
        return torch.cat([last, (20 * last).sin()], dim=2)

    calls, integrate = [], integrated_gradients.integrate
    monkeypatch.setattr(
        integrated_gradients,
        "integrate",
        lambda *a: calls.append(a[2].unique().tolist()) or integrate(*a),
    )
    explainer = ForecastExplainer(formula_model(smooth_and_sharp, 24, 1, data=noise_data))
    table = explainer.explain().forecasts().set_index("component")
    assert calls[0] == [0, 1] and calls[1] == calls[-1] == [1]
    gaps = (table["forecast"] - table["baseline_forecast"]).abs()
    assert (table["completeness_error"].abs() < 0.01 * gaps).all()
    assert abs(explainer.explain(n_steps=2).forecasts()["completeness_error"][1]) > gaps["price"]


def test_a_steep_step_is_found_and_integrated(formula_model, noise_data, assert_adds_up):
    model = formula_model(lambda x: (1e4 * x.past_target[:, -4:]).tanh(), 24, 4, data=noise_data)
    assert_adds_up(ForecastExplainer(model).explain(), model.predict(4).values())


def test_a_jump_is_reported_and_not_rescaled_away(formula_model, noise_data):
    model = formula_model(lambda x: (5 * x.past_target[:, -1:]).round(), 24, 1, data=noise_data)
    with pytest.warns(UserWarning, match="method='shapley'"):
        table = ForecastExplainer(model).explain().forecasts()
    gap = table["forecast"] - table["baseline_forecast"]
    np.testing.assert_allclose(table["completeness_error"], -gap)


def through_numpy(x):
    return torch.from_numpy(x.past_target[:, -1:].detach().numpy())


@pytest.mark.parametrize(
    "formula", [through_numpy, torch.inference_mode()(lambda x: x.past_target[:, -1:] + 1)]
)
def test_a_model_without_gradients_gets_a_method_that_works(
    formula, formula_model, noise_data, assert_adds_up
):
    model = formula_model(formula, 24, 1, data=noise_data)
    with pytest.raises(ValueError, match="method='occlusion' or method='shapley'"):
        ForecastExplainer(model).explain(method="integrated_gradients")
    assert_adds_up(ForecastExplainer(model).explain(), model.predict(1).values())


@pytest.mark.parametrize("method", methods.names())
def test_results_do_not_depend_on_the_batching(fusion, noise_data, method):
    series = noise_data[0].copy()
    series.all_values(copy=False)[[195, 196, 230]] = np.nan
    cases = ForecastExplainer(fusion, series).cases(origins=series.time_index[[80, 200, 250]])
    explain = methods.find(method, by="variable")
    together = explain(cases.batch(range(3)))
    alone = torch.cat([explain(replace(case.batch, rows=50)) for case in cases])
    torch.testing.assert_close(alone, together, rtol=0, atol=1e-4 * together.abs().max())


def test_occlusion_and_shapley_values_are_captums(quantile_tide):
    case = ForecastExplainer(quantile_tide).cases(horizons=1, baseline="2024-01-10")[0]
    ids = torch.from_numpy(case.layout.groups("variable"))
    for method, reference in (("occlusion", FeatureAblation), ("shapley", ShapleyValueSampling)):
        torch.manual_seed(0)
        expected = reference(lambda x: case.forecast(x)[:, 0, 0]).attribute(
            case.inputs[None], case.baselines, feature_mask=ids[None], perturbations_per_eval=8
        )
        found = attribute(case, method, by="variable")[0, 0] * ids.bincount()[ids]
        margin = 0.1 * expected.abs().max() if method == "shapley" else 1e-6
        torch.testing.assert_close(found, expected[0].double(), rtol=0, atol=margin)


@pytest.mark.parametrize("method", methods.names())
def test_a_window_compared_with_itself_gets_zero(explainer, noise_data, method):
    origin = noise_data[0].time_index[100]
    result = explainer.explain(origins=origin, baseline=origin, method=method)
    assert not result.data["attribution"].any()


def test_a_network_gets_more_orders_only_when_asked(formula_model, noise_data):
    def product(x):
        last = torch.cat([x.past_target, x.past_covariates], dim=2)[:, -2:]
        return last.prod(1, True).prod(2, True).expand(-1, -1, 2)

    model = formula_model(product, 24, 1, data=noise_data)
    case = ForecastExplainer(model).cases(baseline="2024-01-10")[0]
    default, few, many = (
        attribute(case, "shapley", by="step", tolerance=value) for value in (None, np.inf, 0.02)
    )
    assert torch.equal(default, few) and not torch.allclose(default, many)
