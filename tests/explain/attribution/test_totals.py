import numpy as np
import pytest
from darts.models import DLinearModel
from darts.utils.likelihood_models import QuantileRegression

from darts_ext.explain import ForecastExplainer


@pytest.fixture(scope="module")
def panel(noise, heat_model):
    series, future = [noise(["load"], seed=i) for i in range(3)], heat_model.future_covariate_series
    return ForecastExplainer(heat_model, series, None, [future] * 3), series, future


def test_a_total_is_the_sum_over_the_series_at_each_origin(panel, heat_model):
    explainer, series, future = panel
    result = explainer.explain(origins=series[0].time_index[[200, 250]])
    total = result.total()
    np.testing.assert_allclose(
        total.by_variable(), result.by_variable().groupby(["origin", "horizon"]).sum()
    )
    expected = sum(heat_model.predict(4, one[:250], None, future).values() for one in series)
    np.testing.assert_allclose(total.data["forecast"][1], expected)
    bars = total.select(origin=series[0].time_index[250]).plot_steps().axes[1].patches
    gap = (total.data["forecast"] - total.data["baseline_forecast"])[1].sum()
    assert sum(bar.get_height() for bar in bars) == pytest.approx(gap)


@pytest.mark.parametrize(
    "request_, message",
    [
        ({"reduce": "max"}, "do not add up"),
        ({"origins": [["2024-01-10"], ["2024-01-10"], ["2024-01-11"]]}, "Series 2 has no forecast"),
    ],
)
def test_what_does_not_add_up_has_no_total(panel, request_, message):
    with pytest.raises(ValueError, match=message):
        panel[0].explain(**request_).total()


def test_a_peak_is_that_of_predict(panel, heat_model, assert_adds_up):
    explainer, series, future = panel
    expected = [heat_model.predict(4, one, None, future).values().max() for one in series]
    assert_adds_up(explainer.explain(reduce="max"), expected)


def test_sums_of_intermittent_sales_use_the_mean_and_nights_without_sun_do_not(noise, barely_fit):
    sales = noise(["y"]).map(lambda values: 1.0 * (values > 0.8))
    likelihood = QuantileRegression([0.1, 0.5, 0.9])
    model = barely_fit(DLinearModel, 12, 3, data=[sales], likelihood=likelihood)
    explainer = ForecastExplainer(model)
    quantiles = model.predict(3, predict_likelihood_parameters=True).values()
    found = explainer.explain(reduce="sum").forecasts()["forecast"].item()
    assert found == pytest.approx((quantiles @ [0.3, 0.4, 0.3]).sum())
    with pytest.warns(UserWarning, match="output='mean'"):
        explainer.explain().total()
    sun = sales.with_values(np.arange(300)[:, None] % 24 // 12 * 1.0)
    assert explainer.explain(sun, reduce="sum").data.attrs["output"] == 0.5
