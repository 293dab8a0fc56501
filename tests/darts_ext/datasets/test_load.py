import numpy as np
import pytest
from darts import TimeSeries

from darts_ext.datasets import simulate_load


@pytest.fixture(scope="module")
def data():
    return simulate_load(days=120, regions=2)


def test_the_effects_add_up_to_the_load(data):
    for load, effects in zip(data.load, data.effects, strict=True):
        np.testing.assert_allclose(effects.values().sum(axis=1), load.values()[:, 0])
        assert effects.values().std(axis=0).min() > 1


def test_the_seed_decides_the_data(data):
    assert simulate_load(days=120, regions=2).load == data.load
    assert simulate_load(days=120, regions=2, random_state=1).load[0] != data.load[0]
    assert data.load[0] != data.load[1]


def test_the_covariates_reach_a_week_past_the_load(data):
    assert len(data.covariates[0]) == len(data.load[0]) + 168


def test_the_true_function_moves_only_the_effect_of_the_changed_covariate(data):
    frame = data.covariates[1][:48].to_dataframe().assign(temperature=35.0)
    hot = data.true_effects(TimeSeries.from_dataframe(frame), region=1).to_dataframe()
    change = hot - data.effects[1][:48].to_dataframe().drop(columns="noise")
    assert (change.pop("temperature") > 50).all()
    np.testing.assert_allclose(change, 0, atol=1e-9)


def test_bad_arguments_are_refused(data):
    with pytest.raises(ValueError, match="at least 1"):
        simulate_load(regions=0)
    with pytest.raises(ValueError, match="humidity"):
        data.true_effects(data.covariates[0]["temperature"])
