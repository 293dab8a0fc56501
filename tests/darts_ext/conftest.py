from functools import cache

import numpy as np
import pandas as pd
import pytest
from darts import TimeSeries

from darts_ext import FusionTransformerModel, InterpretableTFTModel, LongHorizonTransformerModel

MODEL_CLASSES = [FusionTransformerModel, InterpretableTFTModel, LongHorizonTransformerModel]


def _wave(names=("y",), length=100, seed=0, freq="h", static=None, noise=0.1):
    steps = np.arange(length)[:, None] + 2 * np.arange(len(names))
    values = 10 + np.sin(2 * np.pi * steps / 6)
    values += noise * np.random.default_rng(seed).normal(size=values.shape)
    if isinstance(freq, int):
        times = pd.RangeIndex(10, 10 + freq * length, freq)
    else:
        times = pd.date_range("2024-01-01", periods=length, freq=freq)
    static = None if static is None else pd.DataFrame(static)
    return TimeSeries(times, values, components=list(names), static_covariates=static)


def _tiny(model_class=LongHorizonTransformerModel, window=(12, 4), **kwargs):
    trainer = {"enable_progress_bar": False, **kwargs.pop("pl_trainer_kwargs", {})}
    defaults = {"hidden_size": 8, "patch_length": 4, "n_epochs": 1, "random_state": 0}
    return model_class(*window, pl_trainer_kwargs=trainer, **defaults | kwargs)


def _edited(series, steps, value, column=slice(None)):
    values = series.values()
    values[steps, column] = value
    return series.with_values(values)


@pytest.fixture(scope="session")
def wave():
    """Make a noisy sine round 10, with a period of six steps."""
    return _wave


@pytest.fixture(scope="session")
def tiny():
    """Make a small, seeded and silent model: 12 steps in, 4 out, one epoch."""
    return _tiny


@pytest.fixture(scope="session")
def edited():
    """Copy a series with other values at some steps."""
    return _edited


@pytest.fixture(scope="session", params=MODEL_CLASSES, ids=lambda cls: cls.__name__)
def model_class(request):
    return request.param


@pytest.fixture(scope="session")
def inputs():
    """Two targets with every kind of covariate, as arguments for `fit` or `predict`."""
    return {
        "series": _wave(["a", "b"], static={"size": [2.0], "town": ["Zürich"]}),
        "past_covariates": _wave(["flow"], 120, seed=1),
        "future_covariates": _wave(["heat", "wind"], 120, seed=2),
    }


@pytest.fixture(scope="session")
def fit_once(inputs):
    """Return the one model of a class that was fitted on `inputs`. Do not change it."""
    return cache(lambda model_class: _tiny(model_class).fit(**inputs))


@pytest.fixture
def fitted(fit_once, model_class):
    return fit_once(model_class)
