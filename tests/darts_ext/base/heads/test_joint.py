"""Samples are joint paths, and each step keeps its own distribution."""

import numpy as np
import pytest
import torch
from darts import TimeSeries
from darts.utils.likelihood_models import GaussianLikelihood
from numpy.testing import assert_allclose

from darts_ext.base.heads.joint import Dependence

RNG = np.random.default_rng(0)
WALK = TimeSeries.from_values(500 + RNG.normal(size=3000).cumsum())
COMMON, OWN = RNG.normal(size=(1500, 1)), RNG.normal(size=(1500, 6))


def draws(model, *args, **kwargs):
    return model.predict(*args, num_samples=4000, random_state=0, **kwargs)


@pytest.mark.parametrize("output", [{}, {"likelihood": GaussianLikelihood()}])
def test_the_steps_of_a_random_walk_hang_together(tiny, output):
    paths = draws(tiny(**output).fit(WALK), 8).all_values()[:, 0]
    steps = np.arange(1, 9)
    expected = np.minimum.outer(steps, steps) / np.sqrt(np.outer(steps, steps))
    assert_allclose(np.corrcoef(paths), expected, atol=0.2)


def test_each_step_keeps_its_quantiles_and_a_seed_repeats(tiny):
    model = tiny().fit(WALK)
    paths = draws(model, 4)
    quantiles = model.predict(4, predict_likelihood_parameters=True).values()
    below = (paths.all_values() < quantiles[..., None]).mean(axis=-1)
    assert_allclose(below, np.tile([0.1, 0.5, 0.9], (4, 1)), atol=0.025)
    assert paths == draws(model, 4)


def test_components_keep_their_correlation_and_its_sign(tiny):
    model = tiny().fit(TimeSeries.from_values(COMMON * [2, -2, 0] + OWN[:, :3]))
    found = np.corrcoef(draws(model, 1).all_values()[0])
    assert_allclose(found[0], [1, -0.8, 0], atol=0.12)


@pytest.mark.parametrize("batch_size", [None, 1])
def test_series_from_the_same_time_share_their_shocks_in_any_batch(tiny, batch_size):
    panel = [TimeSeries.from_values(column) for column in (COMMON + OWN).T]
    found = draws(tiny().fit(panel), 1, [*panel[:2], panel[2][:-1]], batch_size=batch_size)
    correlations = np.corrcoef([one.all_values().ravel() for one in found])
    assert_allclose(correlations[0], [1, 0.5, 0], atol=0.1)


def test_scores_are_standard_normal_whatever_was_measured():
    torch.manual_seed(0)
    dependence, errors = Dependence(40, 2), torch.randn(6, 40, 2).cumsum(dim=1)
    errors[:3, 20:] = errors[3:, :10] = torch.nan
    dependence.measure(errors, torch.ones_like(errors), torch.tensor([0, 0, 0, 1, 1, 1]), 1.0)
    assert_allclose(dependence.draw(5000, [0], 0).std(dim=0), 1, atol=0.05)
