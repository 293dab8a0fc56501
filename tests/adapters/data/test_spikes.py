"""Rare spikes become gaps, and everything that could be a pattern stays."""

import warnings

import numpy as np
import pytest
from darts import TimeSeries

from darts_ext.adapters.data.spikes import hide_spikes
from darts_ext.adapters.data.training_set import training_origins
from darts_ext.adapters.data.windows import Windows, WindowShape

NOISE = np.random.default_rng(0).normal(size=200)


def hidden(*columns):
    """Return the steps that training would no longer see, counted over all series."""
    series = [TimeSeries.from_values(column) for column in columns]
    shape = WindowShape(12, 4, 1)
    windows = Windows(series, origins=training_origins(series, shape, 1, None), shape=shape)
    hide_spikes(windows)
    assert not any(np.isnan(one.values()).any() for one in series)
    return np.flatnonzero(windows.target.values.isnan()).tolist()


def spiked(steps):
    values = NOISE.copy()
    values[steps] = -9999
    return values


def test_a_few_spikes_become_gaps_in_their_own_series():
    with pytest.warns(UserWarning, match="Series 1: column '0' is -9999 at 50, .* as gaps"):
        assert hidden(1e4 * NOISE, spiked([50, 51, 120])) == [250, 251, 320]


@pytest.mark.parametrize("steps", [slice(10, None, 40), slice(190, None)], ids=["often", "lasting"])
def test_what_may_be_a_pattern_is_kept_and_pointed_out(steps):
    with pytest.warns(UserWarning, match="replace them with NaN"):
        assert hidden(spiked(steps)) == []


def test_rare_sales_heavy_tails_and_constants_are_left_alone():
    sales = np.where(np.arange(200) % 70 == 5, 1000.0, 0.0)
    with warnings.catch_warnings(action="error"):
        assert hidden(sales, np.exp(NOISE), np.ones(200)) == []
