import io
import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from darts_ext.explain import Attribution, ForecastExplainer


@pytest.fixture(scope="module")
def result(quantile_tide, noise_data):
    return ForecastExplainer(quantile_tide).explain(origins=noise_data[0].time_index[[200, 224]])


def test_the_tables_have_their_documented_columns_and_agree(result):
    long, forecasts = result.to_dataframe(), result.forecasts()
    keys = ["series", "origin", "horizon", "component"]
    assert list(long) == [*keys, "kind", "variable", "lag", "time", "value", "attribution"]
    assert list(forecasts) == [*keys, "forecast", "baseline_forecast", "completeness_error"]
    assert long.query("kind == 'static_covariate'")[["lag", "time"]].isna().all(axis=None)
    gap = forecasts.set_index(keys).eval("forecast - baseline_forecast + completeness_error")
    sums = [long.groupby(keys)["attribution"].sum(), result.by_variable().sum(axis=1)]
    for total in [*sums, result.by_segment().sum(axis=1)]:
        np.testing.assert_allclose(total, gap, atol=1e-12)
    assert list(result.by_segment())[-2:] == ["the forecast period", "static covariates"]


def test_get_explanation_follows_darts_convention(result):
    explanation = result.get_explanation(2, "price")
    rows = result.to_dataframe().query("horizon == 2 and component == 'price'")
    assert explanation.time_index.tolist() == rows["origin"].unique().tolist()
    expected = rows.query("variable == 'heat' and lag == 1")["attribution"]
    np.testing.assert_array_equal(explanation["heat_futcov_lag1"].values()[:, 0], expected)
    names = {"load_target_lag-1", "wind_pastcov_lag-24", "size_statcov_target_global_components"}
    assert names < set(explanation.components)
    with pytest.raises(ValueError, match="Pass a `component`"):
        result.get_explanation(1)
    with pytest.raises(ValueError, match="Unknown horizon 9"):
        result.get_explanation(9, "load")


def test_a_list_of_one_series_gives_a_list(quantile_tide, noise_data):
    result = ForecastExplainer(quantile_tide).explain([noise_data[0]], reduce="mean")
    assert [len(one) for one in result.get_explanation("mean", "load")] == [1]


def test_an_integer_index_and_shared_names_stay_apart(formula_model, noise):
    data = noise(["0"], freq=5), noise(["0"], seed=1, freq=5)
    model = formula_model(lambda x: x.past_covariates[:, -1:], 3, 1, data=data)
    result = ForecastExplainer(model).explain(origins=[500, 510, 525])
    assert list(result.by_variable()) == ["recent history", "0 (past covariate)"]
    assert result.to_dataframe()["time"].tolist()[:3] == [485, 490, 495]
    assert result.get_explanation(1).time_index.equals(pd.RangeIndex(500, 530, 5))


def test_saving_loses_nothing(result, tmp_path):
    result.save(tmp_path / "why.npz")
    assert Attribution.load(tmp_path / "why.npz").data.identical(result.data)


def test_damaged_pickled_and_newer_files_are_refused(result, tmp_path):
    path = tmp_path / "why.npz"
    result.save(path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ValueError, match="damaged"):
        Attribution.load(path)
    np.savez(path, header=np.array({"format_version": 1}, dtype=object))
    with pytest.raises(ValueError, match="not a saved Attribution"):
        Attribution.load(path)
    np.savez(path, header=json.dumps({"format_version": 3}))
    with pytest.raises(ValueError, match="Upgrade"):
        Attribution.load(path)


def test_a_plot_of_fifty_variables_names_the_driver_first_and_pools_the_rest(formula_model, noise):
    data = noise(["load"]), noise([f"$x_{i}" for i in range(50)], seed=1)
    model = formula_model(lambda x: x.past_covariates[:, -7:-6, 31:32], 12, 1, data=data)
    result = ForecastExplainer(model).explain()
    figure = result.plot()
    figure.savefig(io.BytesIO())
    names = [text.get_text() for text in figure.axes[0].get_yticklabels()]
    assert (names[0], names[-1], len(names)) == (r"\$x_31", "41 other variables", 11)
    assert result.to_dataframe().query("attribution != 0")["lag"].tolist() == [-7]


def test_plots_of_several_forecasts_return_their_figure(result):
    assert isinstance(result.plot(component="price"), Figure)
    assert result.plot_horizons("heat").axes[0].images[0].get_array().shape == (4, 28)
    with pytest.raises(ValueError, match="Unknown variable"):
        result.plot_horizons("size")


def test_another_target_is_a_driver_of_its_own(formula_model, noise):
    series = noise(["orders", "revenue"])
    model = formula_model(lambda x: x.past_target[:, -1:, [0, 0]], 3, 1, data=[series])
    effects = ForecastExplainer(model).explain().by_variable().droplevel([0, 1, 2])
    assert effects.loc["revenue", "orders"] == effects.loc["orders", "recent history"] != 0
    assert effects.loc["revenue", "recent history"] == effects.loc["orders", "orders"] == 0


def test_a_calendar_whose_past_cancels_its_future_is_no_driver(formula_model, noise):
    def formula(x):  # a week ago it was the same day
        calendar = x.future_covariates[..., 1:] - x.historic_future_covariates[:, :1, 1:]
        return x.future_covariates[..., :1] + 100 * calendar.sum(-1, keepdim=True)

    data = noise(["load"], 100, freq="D"), None, noise(["heat"], 110, seed=1, freq="D")
    encoders = {"cyclic": {"future": ["dayofweek"]}}
    explainer = ForecastExplainer(formula_model(formula, 7, 1, data=data, add_encoders=encoders))
    monday = data[0].time_index[70]
    effects = explainer.explain(baseline=monday).by_variable().iloc[0]
    assert effects[["recent history", "the day of the week"]].abs().max() < 1e-6
    assert explainer.consensus(baseline=monday).table["variable"].tolist() == ["heat"]
