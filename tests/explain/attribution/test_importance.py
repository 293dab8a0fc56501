import numpy as np
import pytest
import torch
from darts.models import TiDEModel
from darts.utils.likelihood_models import QuantileRegression

from darts_ext.evaluation import backtest
from darts_ext.explain import ForecastExplainer, Scenario

WORTH = torch.tensor([[30.0], [-1.0]]).double()


def test_importance_is_the_mean_size_of_the_attributions(quantile_tide):
    explainer = ForecastExplainer(quantile_tide)
    importance = explainer.importance(tolerance=0.009)
    each = explainer.explain(origins="backtest", baseline="any_time").select(component="price")
    assert importance.forecasts == each.data.sizes["case"] > 20
    by_horizon = each.by_variable().abs().groupby("horizon").mean()
    np.testing.assert_allclose(importance.by_horizon("price")[by_horizon.columns], by_horizon)
    heat = each.to_dataframe().query("variable == 'heat' and lag == 2")["attribution"]
    assert importance.by_lag("price").loc[2, "heat"] == pytest.approx(heat.abs().mean())
    shares = importance.by_variable()["share"].groupby("component").sum()
    assert shares.to_dict() == pytest.approx({"load": 1, "price": 1})
    names = [text.get_text() for text in importance.plot().axes[0].get_yticklabels()]
    assert names == importance.by_variable("load").index.tolist()


@pytest.mark.parametrize("seed", range(3))
def test_a_driver_planted_at_lag_7_outranks_noise_and_peaks_there(seed, noise, barely_fit):
    past = noise(["decoy", "driver", "other"], 600, seed)
    series = noise(["load"], 600, 10) * 0.2 + np.roll(past.values()[:, 1], 7)[:, None, None]
    options = {"steps": 80, "random_state": seed, "optimizer_kwargs": {"lr": 0.01}}
    model = barely_fit(TiDEModel, 12, 1, data=(series, past), hidden_size=16, **options)
    assert ForecastExplainer(model).importance().by_lag().stack().idxmax() == (-7, "driver")


def test_two_regimes_have_different_top_drivers(formula_model, noise):
    def regimes(x):
        first, second, regime = x.future_covariates.split(1, dim=2)
        return torch.where(regime > 0, first, second) + 0 * regime

    series, future = noise(["load"], 600), noise(["sun", "wind", "regime"], 601, seed=1)
    future.all_values(copy=False)[:, 2, 0] = np.where(np.arange(601) < 250, 1.0, -1.0)
    explainer = ForecastExplainer(formula_model(regimes, 6, 1, data=(series, None, future)))
    for origins, driver in ((slice(200, 220), "sun"), (slice(580, 600), "wind")):
        request = {"origins": series.time_index[origins], "method": "shapley", "by": "variable"}
        request["baseline"] = "usual"
        assert explainer.importance(**request).by_variable().index[0] == driver


def test_a_driver_of_the_variance_shows_in_the_width_and_not_in_the_median(noise, barely_fit):
    future = noise(["storm"], 3001, seed=1).map(lambda values: 1.0 * (values > 0))
    series = noise(["load"], 3000) * (0.2 + 2 * future[:3000])
    options = {"steps": 200, "batch_size": 128, "optimizer_kwargs": {"lr": 0.005}, "dropout": 0}
    options |= {"likelihood": QuantileRegression([0.1, 0.5, 0.9]), "hidden_size": 8}
    explainer = ForecastExplainer(
        barely_fit(TiDEModel, 2, 1, data=(series, None, future), **options)
    )
    median, upper, width = (
        explainer.importance(output=output).by_variable().loc["storm", "importance"]
        for output in (0.5, 0.9, "interval_width")
    )
    assert 5 * median < upper < width


def test_a_backtest_stands_for_its_forecasts_and_a_method_takes_its_options(heat_model, noise):
    load, future = noise(["load"], 330), heat_model.future_covariate_series
    result = backtest(heat_model, load, future_covariates=future, stride=8)
    explainer, options = ForecastExplainer(heat_model), {"method": "occlusion", "patch_length": 3}
    importance = explainer.importance(result, **options)
    each = explainer.explain(
        load, origins=load.time_index[300:327:8], baseline="any_time", **options
    )
    assert importance.forecasts == 4
    sizes = abs(each.data["attribution"]).mean("case")
    np.testing.assert_allclose(importance.inputs, sizes)


def test_what_repeats_with_the_season_is_important(formula_model, noise):
    future = noise(["weekend", "price"], 207, freq="D")
    future.all_values(copy=False)[:, 0, 0] = future.time_index.dayofweek >= 5
    data = noise(["sales"], 200, freq="D"), None, future
    model = formula_model(lambda x: x.future_covariates @ WORTH, 3, 7, data=data)
    share = ForecastExplainer(model).importance().by_variable()["share"]
    assert share["weekend"] > 5 * share["price"] > 0


def test_against_the_error_inputs_help_harm_or_do_nothing(formula_model, noise):
    future = noise(["heat", "decoy", "unused"], 900, seed=1)
    load = noise(["load"], 900) * 0.1 + 3 * future["heat"]
    weights = torch.tensor([[3.0], [2.0], [0.0]]).double()
    model = formula_model(
        lambda x: x.future_covariates @ weights, 4, 2, data=(load[:400], None, future)
    )
    explainer = ForecastExplainer(model)
    result = explainer.importance(load, against="error")
    table = result.by_variable()
    assert table["verdict"].to_dict() == {
        "heat": "helps",
        "load": "no clear effect",
        "unused": "no clear effect",
        "decoy": "harms",
    }
    assert (
        0 < table.loc["heat", "low"] < table.loc["heat", "importance"] < table.loc["heat", "high"]
    )
    assert result.plot(top=1).axes[0].get_yticklabels()[-1].get_text() == "decoy (harms)"

    origin, zero = load.time_index[500], Scenario(set={"decoy": 0})
    one = explainer.importance(load, against="error", origins=origin, baseline=zero)
    errors = [
        abs(model.predict(2, load[:500], None, given).values() - load.values()[500:502]).mean()
        for given in (future.with_values(future.values() * [1, 0, 1]), future)
    ]
    assert one.by_variable().loc["decoy", "importance"] == pytest.approx(errors[0] - errors[1])
    with pytest.warns(UserWarning, match="may have been trained on"):
        explainer.importance(against="error")


def test_series_that_err_together_are_not_counted_as_separate_evidence(formula_model, noise):
    future = noise(["heat"], 400, seed=1)
    panel = [noise(["load"], 400) + 0.01 * noise(["load"], 400, seed) for seed in range(2, 62)]
    data = panel, None, [future] * 60
    model = formula_model(lambda x: 0.1 * x.future_covariates, 4, 1, data=data)
    explainer = ForecastExplainer(model)
    assert explainer.explain(*data, origins="backtest").data["origin"].to_index().nunique() > 30

    def margin(count):
        origins = future.time_index[[100, 200, 300]]
        with pytest.warns(UserWarning, match="may have been trained on"):
            found = explainer.importance(
                panel[:count], None, [future] * count, origins=origins, against="error"
            )
        return found.margin.sel(label="heat").item()

    assert margin(60) == pytest.approx(margin(1), rel=0.3)
