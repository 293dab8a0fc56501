"""Rare spikes become gaps, and everything that could be a pattern stays."""

import warnings

import numpy as np
import pytest
from darts import TimeSeries

from darts_ext.adapters.data.spikes import hide_spikes
from darts_ext.adapters.data.training_set import training_origins
from darts_ext.adapters.data.windows import Windows, WindowShape

NOISE = np.random.default_rng(0).normal(size=200)


def hidden(*columns, covariate=None, season=1):
    """Return the steps of each series that training would no longer see."""
    series = [TimeSeries.from_values(column) for column in columns]
    known = None if covariate is None else [TimeSeries.from_values(covariate)] * len(series)
    shape = WindowShape(1, 1)
    origins = training_origins(series, shape, 1, None)
    windows = Windows(series, None, known, origins=origins, shape=shape)
    hide_spikes(windows, season)
    assert not any(np.isnan(one.values()).any() for one in series)
    return np.flatnonzero(windows.target.values.isnan()).tolist()


def spiked(steps):
    values = NOISE.copy()
    values[steps] = -9999
    return values


def test_a_few_spikes_become_gaps_in_their_own_series():
    with pytest.warns(
        UserWarning, match="Series 1: column '0' is -9999 at 50 and at 2 other times.* as missing"
    ):
        assert hidden(1e4 * NOISE, spiked([50, 51, 120])) == [250, 251, 320]


def test_a_spike_that_an_ordinary_covariate_does_not_mark_is_hidden():
    with pytest.warns(UserWarning, match="at 50, far from"):
        assert hidden(spiked([50]), covariate=NOISE[::-1]) == [50]


@pytest.mark.filterwarnings("error")
def test_what_recurs_lasts_is_shared_or_is_marked_is_kept():
    assert hidden(spiked([20, 90, 160])) == []
    assert hidden(spiked([50, 57]), season=7) == []
    assert hidden(spiked(slice(100, 103))) == hidden(spiked(slice(190, None))) == []
    assert hidden(*[spiked([50])] * 3) == []
    assert hidden(spiked([50, 130]), covariate=np.isin(np.arange(200), [9, 50, 130]) * 1.0) == []


def test_rare_sales_heavy_tails_and_constants_are_left_alone():
    sales = np.where(np.arange(200) % 70 == 5, 1000.0, 0.0)
    with warnings.catch_warnings(action="error"):
        assert hidden(sales, np.exp(NOISE), np.ones(200)) == []
