import warnings

import numpy as np
import pytest
from darts.dataprocessing.transformers import Scaler

from darts_ext.explain import ForecastExplainer


def squared(x):
    return x.past_target[:, -1:] ** 2


@pytest.fixture(scope="module")
def regions(noise):
    """Three series of different sizes, each with a name of its own."""
    names = ["north", "south", "east"]
    return [(noise([name], 100, seed=i) + 9) * 10**i for i, name in enumerate(names)]


@pytest.fixture(scope="module")
def scaled(regions, formula_model):
    scaler = Scaler()
    return formula_model(squared, 12, 1, data=[scaler.fit_transform(regions)]), {"series": scaler}


@pytest.fixture(scope="module")
def shops(noise):
    return [noise(["load"], 200, seed=i, static={"size": [10.0 * i]}) for i in range(3)]


def test_one_series_of_a_panel_gets_its_own_scaler(regions, scaled):
    model, transformers = scaled
    scaler = transformers["series"]
    expected = scaler.inverse_transform(model.predict(1, scaler.transform(regions)))[2]
    result = ForecastExplainer(model, regions, data_transformers=transformers).explain(regions[2])
    assert result.forecasts()["forecast"].item() == pytest.approx(expected.values().item())


def test_a_series_whose_scaler_is_in_doubt_is_refused(regions, scaled):
    model, transformers = scaled
    with pytest.raises(ValueError, match=r"fitted on 3 series.*`background_series`"):
        ForecastExplainer(model, data_transformers=transformers).explain(regions[2])


def test_a_scaler_fitted_on_one_shared_covariate_serves_every_series(shops, noise, formula_model):
    heat, scaler = noise(["heat"], 210) * 10, Scaler()
    unit = scaler.fit_transform(heat)
    model = formula_model(lambda x: x.future_covariates, 12, 1, data=(shops, None, [unit] * 3))
    explainer = ForecastExplainer(model, data_transformers={"future_covariates": scaler})
    forecasts = explainer.explain(shops, None, [heat] * 3).forecasts()["forecast"]
    np.testing.assert_allclose(forecasts, unit.values()[200, 0])


def test_no_series_is_given_the_name_of_another(regions, formula_model):
    explainer = ForecastExplainer(formula_model(squared, 12, 1, data=[regions]))
    table = explainer.explain(regions).to_dataframe()
    assert set(table["component"]) == set(table["variable"]) == {"target"}
    assert set(explainer.explain(regions[1]).to_dataframe()["component"]) == {"south"}
    report = explainer.report(None, regions, details=1)
    named = {one.series: one.series_name for one in report.forecasts}
    assert named == {0: "north", 1: "south", 2: "east"}


def test_a_static_covariate_with_nothing_to_compare_is_not_a_silent_zero(shops, formula_model):
    model = formula_model(lambda x: squared(x) + x.static_covariates, 12, 1, data=[shops])
    with pytest.warns(UserWarning, match=r"\['size'\].*`background_series`"):
        ForecastExplainer(model).importance(shops[2])
    with warnings.catch_warnings(action="error"):
        table = ForecastExplainer(model, shops).importance(shops[2]).by_variable()
    assert table.loc["size", "importance"] == pytest.approx(10)


def test_series_in_one_batch_each_get_their_own_scaler(regions, scaled):
    model, transformers = scaled
    explainer, scaler = (
        ForecastExplainer(model, data_transformers=transformers),
        transformers["series"],
    )
    expected = scaler.inverse_transform(model.predict(1, scaler.transform(regions)))
    table = explainer.explain(regions).forecasts()
    np.testing.assert_allclose(table["forecast"], [one.values().item() for one in expected])
    assert (table["completeness_error"].abs() < 1e-4 * table["forecast"]).all()
    with pytest.raises(ValueError, match="global_fit"):
        explainer.explain(regions, baseline="other_series")
