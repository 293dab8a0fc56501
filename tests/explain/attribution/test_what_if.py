import numpy as np
import pytest

from darts_ext import FusionTransformerModel
from darts_ext.explain import ForecastExplainer


@pytest.fixture(scope="module")
def explainer(formula_model, noise_data):
    def square(x):
        return x.future_covariates[..., :1].square() + x.past_target[:, -1:]

    return ForecastExplainer(formula_model(square, 6, 2, data=noise_data))


def test_the_curve_follows_the_models_response(explainer, noise_data):
    result = explainer.what_if("heat")
    curve = result.curve()["load"]
    np.testing.assert_allclose(curve, curve.index**2 + noise_data[0].values()[-1, 0])
    heat = noise_data[2].values()[:, 0]
    assert heat.min() < curve.index[0] < -1 and 1 < curve.index[-1] < heat.max()
    np.testing.assert_allclose(result.plot().axes[0].lines[0].get_ydata(), curve)


def test_a_value_can_be_added_at_chosen_lags(explainer, noise_data):
    result = explainer.what_if("heat", values=[2], mode="add", lags=[1], target_components="load")
    change = result.to_dataframe().eval("forecast - unchanged")
    np.testing.assert_allclose(change, [0, 4 * noise_data[2].values()[301, 0] + 4])


def test_a_text_category_takes_each_of_its_names(noise, barely_fit):
    series = [noise(["load"], static={"shop": [name]}) for name in ("north", "south")]
    model = barely_fit(FusionTransformerModel, 12, 2, data=[series], steps=5)
    result = ForecastExplainer(model).what_if("shop", series[0])
    expected = [forecast.values().mean() for forecast in model.predict(2, series)]
    np.testing.assert_allclose(result.curve()["load"][["north", "south"]], expected, atol=1e-6)
    assert result.plot().axes[0].get_xticklabels()[1].get_text() == "south"
    with pytest.raises(ValueError, match=r"must be \['north', 'south'\]"):
        ForecastExplainer(model).what_if("shop", series[0], values=["west"])


@pytest.mark.parametrize(
    "variable, options, message",
    [
        ("load", {}, r"Choose one of \['wind', 'heat', 'rain', 'size'\]"),
        ("heat", {"lags": [5]}, "from -6 to 1"),
        ("heat", {"mode": "times"}, "must be one of"),
        ("heat", {"values": [np.inf]}, "finite numbers"),
    ],
)
def test_a_bad_request_says_what_to_do(explainer, variable, options, message):
    with pytest.raises(ValueError, match=message):
        explainer.what_if(variable, **options)
