import numpy as np
import pytest
import torch
from darts import TimeSeries
from hypothesis import given
from hypothesis import strategies as st

from darts_ext.adapters.data.schema import Schema
from darts_ext.base.inputs.gaps import Filling
from darts_ext.base.spec import VERSION, Spec

NAN = float("nan")


def filling(season, seasonal=0.0, reach=0.0):
    module = Filling(1, Spec(Schema(["y"]), [], season, {}, False, True, version=VERSION))
    module.habits[0] = torch.tensor([seasonal, reach])
    return module


def filled(values, *habits):
    return filling(*habits)(torch.tensor(values)[None, :, None]).flatten().tolist()


def quantiles(model, **data):
    return model.predict(4, predict_likelihood_parameters=True, **data).values()


def test_a_gap_is_bridged_and_an_edge_takes_its_neighbour():
    assert filled([NAN, 2.0, NAN, NAN, NAN, 6.0, NAN], 2) == [2, 2, 3, 4, 5, 6, 6]


def test_a_seasonal_column_keeps_its_shape_and_its_trend():
    values = torch.arange(16.0) + torch.tensor([0.0, 10.0, -4.0, 2.0]).repeat(4)
    gappy = values.clone()
    gappy[8:12] = NAN
    assert filled(gappy.tolist(), 4, 1.0) == pytest.approx(values.tolist(), abs=1e-4)


def test_habits_follow_the_data():
    noise = torch.randn(200, 24, generator=torch.Generator().manual_seed(0))
    cycle = 0.1 * noise + torch.arange(24) % 6
    habits = []
    for windows in (noise.cumsum(dim=1), noise, cycle):
        (module := filling(6)).adapt(windows[..., None])
        habits.append(module.habits[0].tolist())
    assert habits[0] == [0, 0] and habits[1] == [0, 30] and habits[2][0] == 1


@given(
    st.lists(st.just(NAN) | st.integers(-9, 9), min_size=1, max_size=30),
    st.integers(1, 9),
    st.sampled_from([0.0, 1.0, 30.0]),
)
def test_filling_keeps_known_values_and_gradients_finite(values, season, reach):
    window = torch.tensor(values, dtype=torch.float64)[None, :, None].requires_grad_()
    result, known = filling(season, 1.0, reach)(window), ~window.isnan()
    result.sum().backward()
    assert result[known].equal(window[known])
    assert result.isfinite().all() and window.grad.isfinite().all()
    assert filling(season, 0.0, reach)(window).abs().max() <= 9 + 1e-9


def test_late_data_keeps_the_level_and_widens_the_interval(model_class, tiny, edited):
    walk = TimeSeries.from_values(500 + np.random.default_rng(0).normal(size=900).cumsum())
    model = tiny(model_class, (24, 4)).fit(walk)
    histories = [walk[:end] for end in range(100, 900, 10)]
    fresh, late = (
        np.array(
            [one.values()[0] for one in model.predict(1, many, predict_likelihood_parameters=True)]
        )
        for many in (histories, [edited(one, slice(-9, None), NAN) for one in histories])
    )
    assert np.abs(late[:, 1] - walk.values()[90:890:10, 0]).mean() < 0.6
    # A random walk's interval grows with the root of the steps since the last known value.
    assert np.ptp(late, axis=1).mean() / np.ptp(fresh, axis=1).mean() == pytest.approx(
        10**0.5, rel=0.3
    )


@pytest.mark.parametrize("kind", ["past_covariates", "future_covariates"])
def test_a_covariates_first_outage_widens_the_interval(tiny, edited, kind, recwarn):
    rng = np.random.default_rng(0)
    driver = rng.normal(size=608)
    target = TimeSeries.from_values(3 * driver[:600] + rng.normal(0, 0.3, 600))
    known = TimeSeries.from_values(driver[4:] if kind == "past_covariates" else driver)
    model = tiny().fit(target, **{kind: known})
    outage = edited(known, slice(596, None), NAN)
    assert np.ptp(quantiles(model), axis=1).mean() < 2
    assert np.ptp(quantiles(model, **{kind: outage}), axis=1).mean() == pytest.approx(7.7, rel=0.3)
    said = [str(one.message) for one in recwarn if "missing in the forecast" in str(one.message)]
    assert len(said) == (kind == "future_covariates")


@pytest.mark.filterwarnings("ignore")
def test_an_outage_on_the_log_scale_keeps_the_interval_near_the_data(tiny, edited, monkeypatch):
    monkeypatch.setattr("darts_ext.base.train.closed_form.WORTHWHILE_LOG", -np.inf)
    rng = np.random.default_rng(0)
    rates = rng.lognormal(-1, 1, (40, 1)) * (np.arange(60) < rng.integers(20, 90, (40, 1)))
    sales = [TimeSeries.from_values(row.astype(float)) for row in rng.poisson(rates)]
    model = tiny(window=(24, 6), n_epochs=3).fit(sales)
    late = [edited(one, slice(-14, None), NAN) for one in sales]
    highest = np.max([quantiles(model, series=one) for one in late])
    assert model.model.spec.knee and highest < 5 * max(one.values().max() for one in sales)
