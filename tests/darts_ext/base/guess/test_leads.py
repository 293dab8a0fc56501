"""Components that move before others."""

import numpy as np
import pytest
from darts import TimeSeries

from darts_ext.explain import ForecastExplainer


def pair(walk=False, delay=4, steps=700):
    rng = np.random.default_rng(0)
    orders = rng.normal(size=steps + delay)
    orders = orders.cumsum() if walk else orders
    revenue = 2000 * (orders[:-delay] + rng.normal(0, 0.1, steps))
    values = np.c_[orders[delay:], rng.normal(size=steps), revenue]
    return TimeSeries.from_values(values, columns=["orders", "other", "revenue"])


def error(model, series, horizon):
    options = {"start": 600, "retrain": False, "forecast_horizon": horizon}
    found = model.historical_forecasts(series, **options)["revenue"]
    return np.abs(found.values() - series["revenue"].slice_intersect(found).values()).mean() / 2000


@pytest.mark.parametrize("walk", [False, True])
def test_a_follower_is_forecast_from_its_leader(model_class, tiny, walk):
    series = pair(walk)
    assert error(tiny(model_class).fit(series[:600]), series, 4) < 0.25


def test_a_lead_reaches_past_the_output_chunk(tiny):
    series = pair(delay=6)
    assert error(tiny(window=(12, 2)).fit(series[:600]), series, 6) < 0.2


def test_the_leader_gets_the_credit(tiny):
    model = tiny().fit(pair())
    result = ForecastExplainer(model).explain(horizons=[1, 2, 3, 4], target_components=["revenue"])
    sizes = result.by_variable().abs().mean()
    assert sizes["orders"] > 3 * sizes.drop("orders").max()


def test_unrelated_components_read_nothing_of_one_another(tiny):
    walks = np.random.default_rng(0).normal(size=(500, 12)).cumsum(axis=0)
    assert tiny().fit(TimeSeries.from_values(walks)).model.forecaster.leads is None
