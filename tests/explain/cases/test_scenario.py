import numpy as np
import pandas as pd
import pytest

from darts_ext import FusionTransformerModel
from darts_ext.explain import ForecastExplainer, Scenario


def edited(series, column, rows, edit):
    values = series.values()
    values[rows, column] = edit(values[rows, column])
    return series.with_values(values)


# The origin is row 300, at noon on 13 January.
@pytest.mark.parametrize(
    "scenario, rows, edit",
    [
        (Scenario(set={"heat": 0}), slice(300, 304), np.zeros_like),
        (Scenario(add={"heat": [1, 2, 3]}), slice(300, 303), lambda x: x + np.arange(1, 4)),
        (Scenario(add={"heat": 3}, between=("13:00", "14:00")), slice(301, 303), lambda x: x + 3),
        (
            Scenario(add={"heat": 3}, between=("2024-01-13 10:00", "2024-01-13 12:00")),
            slice(298, 301),
            lambda x: x + 3,
        ),
        (
            Scenario(
                set={"heat": pd.Series(7, pd.date_range("2024-01-13 14:00", periods=9, freq="h"))}
            ),
            slice(302, 304),
            lambda x: 0 * x + 7,
        ),
    ],
)
def test_a_scenario_is_the_difference_of_two_predict_calls(
    fusion, noise_data, scenario, rows, edit
):
    series, past, future = noise_data
    real, other = (
        fusion.predict(4, series, past, one).values()
        for one in (future, edited(future, 0, rows, edit))
    )
    explainer = ForecastExplainer(fusion)
    effects = explainer.explain(baseline=scenario, reduce="sum").by_variable()
    np.testing.assert_allclose(effects.sum(axis=1), (real - other).sum(0), rtol=0.01, atol=1e-5)
    assert not effects[["wind", "rain", "size"]].any(axis=None)
    curve = explainer.what_if(scenario, target_components="price").curve()
    assert curve.index.equals(future.time_index[300:304])
    np.testing.assert_allclose(curve, np.c_[other, real, other - real][:, 1::2], atol=1e-5)


def test_replacements_act_where_they_have_values_and_nowhere_else(fusion, noise_data):
    series, past, future = noise_data
    new = [edited(one, -1, slice(290, 302), lambda x: x + 2) for one in noise_data]
    pieces = new[0]["price"][290:], new[1], new[2]["rain"][280:302]
    scenario = Scenario(series=pieces[0], past_covariates=pieces[1], future_covariates=pieces[2])
    result = ForecastExplainer(fusion).what_if(scenario)
    np.testing.assert_allclose(
        result.data["forecast"][0, 0], fusion.predict(4, *new).values(), atol=1e-5
    )
    drawn = result.plot().axes[0].lines[1].get_ydata()
    np.testing.assert_allclose(
        drawn, fusion.predict(4, series, past, future).values()[:, 0], atol=1e-5
    )


def test_a_static_category_is_set_by_its_text(noise, barely_fit):
    series = [noise(["load"], static={"shop": [name]}) for name in ("north", "south")]
    model = barely_fit(FusionTransformerModel, 12, 2, data=[series], steps=5)
    curve = ForecastExplainer(model).what_if(Scenario(set={"shop": "south"}), series[0]).curve()
    np.testing.assert_allclose(
        curve["forecast"], model.predict(2, series[1]).values()[:, 0], atol=1e-6
    )


@pytest.mark.parametrize(
    "arguments, message",
    [
        (lambda _: {"set": {"het": 0}}, "names 'het'. Choose among"),
        (lambda _: {"set": {"wind": 0}}, "'wind' meets none.*give `between`"),
        (lambda _: {"add": {"heat": 1}, "between": ("2025-01-01", "2025-01-02")}, "meets none"),
        (lambda _: {"set": {"heat": "hot"}}, "finite numbers"),
        (lambda _: {"set": {"heat": range(9)}}, "one for each forecast step"),
        (lambda _: {"between": ("13:00", "14:00")}, "needs `set` or `add`"),
        (lambda future: {"past_covariates": future}, "has the column 'heat'"),
        (lambda future: {"future_covariates": future[:99]}, "meets none"),
        (lambda future: {"future_covariates": future[::2]}, "Resample"),
        (lambda future: {"future_covariates": [future] * 2}, "2 `future_covariates` for 1 series"),
    ],
)
def test_a_scenario_that_cannot_act_is_refused(fusion, noise_data, arguments, message):
    with pytest.raises(ValueError, match=message):
        ForecastExplainer(fusion).what_if(Scenario(**arguments(noise_data[2])))
