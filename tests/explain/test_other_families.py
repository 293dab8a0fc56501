"""The explainer's verbs on models that are not a single network."""

import numpy as np
import pytest
from darts import models

from darts_ext import FusionTransformerModel
from darts_ext.evaluation import backtest
from darts_ext.explain import DriftMonitor, ForecastExplainer, Scenario

LAGS = {
    "lags": [-24, -2, -1],
    "lags_future_covariates": [-1, 0, 1, 2, 3, 6],
    "output_chunk_length": 4,
}
TREES = {
    "n_estimators": 20,
    "learning_rate": 0.3,
    "min_child_samples": 5,
    "verbose": -1,
    "n_jobs": 1,
}
BRIEF = {"max_steps": 1, "enable_model_summary": False, "enable_progress_bar": False}


@pytest.fixture(scope="module")
def data(noise):
    """A load that is three times `heat`, plus `kind`, a category."""
    future = noise(["heat", "kind"], 420, seed=2).astype("float32")
    future.all_values(copy=False)[:, 1] = np.abs(future.all_values()[:, 1]).round()
    load = noise(["load"], 400).values() / 9 + future.values()[:400] @ [[3], [1]]
    return noise(["load"], 400).with_values(load).astype("float32"), None, future


@pytest.fixture(scope="module", params=["linear", "lightgbm", "rolled", "conformal", "ensemble"])
def model(request, data, tiny_chronos):
    training = data[0][:300], *data[1:]
    if request.param == "ensemble":
        members = [FusionTransformerModel(16, 4, pl_trainer_kwargs=BRIEF), tiny_chronos()]
        members.append(models.LinearRegressionModel(**LAGS))
        return models.NaiveEnsembleModel(members).fit(*training)
    if request.param == "lightgbm":
        return models.LightGBMModel(**LAGS, **TREES, categorical_future_covariates="kind").fit(
            *training
        )
    if request.param == "rolled":
        return models.RandomForestModel(2, None, [0], n_estimators=3, random_state=0).fit(*training)
    linear = models.LinearRegressionModel(**LAGS).fit(*training)
    return (
        linear if request.param == "linear" else models.ConformalNaiveModel(linear, [0.1, 0.5, 0.9])
    )


def point(model, n, *data):
    if isinstance(model, models.ConformalNaiveModel):
        model = model.model
    return model.predict(n, *data, show_warnings=False).values()


def test_attributions_add_up_to_predict_and_a_scenario_is_two_calls(model, data, assert_adds_up):
    explainer, horizons = ForecastExplainer(model), range(1, 7)
    assert_adds_up(explainer.explain(*data, horizons), point(model, 6, *data))
    warmer = data[2].with_values(data[2].values() + np.float32([1, 0]))
    result = explainer.explain(*data, horizons, baseline=Scenario(future_covariates=warmer))
    expected = point(model, 6, data[0], None, warmer)[:, 0]
    np.testing.assert_allclose(result.forecasts()["baseline_forecast"], expected, atol=1e-4)


def test_the_trust_checks_and_the_report_name_the_true_driver(model, data, tmp_path):
    explainer, horizons = ForecastExplainer(model), range(1, 4)
    past = data[0].time_index[-20::4]
    assert explainer.importance(*data, horizons, origins=past).by_variable().index[0] == "heat"
    errors = explainer.importance(*data, horizons, against="error").by_variable()
    assert errors.index[0] == "heat"
    assert len(explainer.faithfulness(*data, horizons, origins=past))
    result = backtest(model, data[0], future_covariates=data[2], start=data[0].time_index[380])
    report = explainer.report(
        tmp_path / "report.html", *data, horizons, reduce="sum", backtest=result
    )
    assert "heat" in str(report)


def test_drift_is_watched(model, data):
    monitor = DriftMonitor(model, data[0][:360], None, data[2], stride=2, window=4)
    assert len(monitor.check(*data).scores())


def test_a_linear_model_gets_its_coefficients_times_the_change(data):
    model = models.LinearRegressionModel(**LAGS).fit(*data)
    explainer = ForecastExplainer(model)
    case, table = explainer.cases()[0], explainer.explain().to_dataframe()
    table["change"] = np.tile(case.inputs - case.baselines.mean(0), 4)
    tags = table["kind"].map({"target": "target", "future_covariate": "futcov"})
    table["feature"] = (
        table["variable"].astype(str) + "_" + tags.astype(str) + "_lag" + table["lag"].astype(str)
    )
    for horizon, rows in table.groupby("horizon"):
        weights = dict(zip(model.lagged_feature_names, model.model.coef_[horizon - 1], strict=True))
        expected = rows["feature"].map(weights).fillna(0) * rows["change"]
        np.testing.assert_allclose(rows["attribution"], expected, atol=1e-6)
