import numpy as np
import pytest

from darts_ext.explain import ForecastExplainer


@pytest.fixture(scope="module")
def weighing(formula_model, noise):
    """Make a model that weighs two copies of one covariate."""
    heat = noise(["heat"], 310, seed=1)
    data = noise(["load"]), None, heat.stack(heat.with_columns_renamed("heat", "copy"))

    def make(first, second, length=6):
        def formula(x):
            return first * x.future_covariates[..., :1] + second * x.future_covariates[..., 1:]

        return formula_model(formula, length, 2, data=data)

    return make


def test_models_that_agree_give_their_mean_and_spread(weighing):
    unit = ForecastExplainer(weighing(1, 0)).explain().data["attribution"]
    result = ForecastExplainer(weighing(0.9, 0)).stability([weighing(1, 0), weighing(1.1, 0)])
    np.testing.assert_allclose(result.mean.data["attribution"], unit)
    np.testing.assert_allclose(result.spread, 0.1 * abs(unit))
    assert result.verdicts().values.tolist() == [[pytest.approx(0.1), "reliable"]]
    assert result.by_variable()["verdict"].tolist() == ["negligible", "reliable", "negligible"]


def test_the_same_forecast_for_different_reasons_is_unreliable(weighing):
    result = ForecastExplainer(weighing(1, 0)).stability([weighing(0, 1)])
    assert result.verdicts()["verdict"].tolist() == ["unreliable"]
    assert result.plot().axes[0].get_yticklabels()[0].get_text() == "heat (unreliable)"


def test_one_model_or_unlike_models_are_refused(weighing):
    explainer = ForecastExplainer(weighing(1, 0))
    with pytest.raises(ValueError, match="at least two models"):
        explainer.stability([explainer.model])
    with pytest.raises(ValueError, match="same chunk lengths"):
        explainer.stability([weighing(1, 0, length=8)])
