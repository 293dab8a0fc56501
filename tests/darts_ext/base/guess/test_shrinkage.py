"""Falling back towards the ridge regression where training gains little."""

import numpy as np
import pytest
import torch
import torchmetrics
from darts import TimeSeries
from darts.utils.likelihood_models import GaussianLikelihood, PoissonLikelihood

from darts_ext.base.guess.shrinkage import kept_share


@pytest.fixture(scope="module")
def walk():
    """A random walk, on which no network can beat a linear map."""
    return TimeSeries.from_values(np.random.default_rng(0).normal(size=1200).cumsum())


def share(model):
    return model.model.forecaster.share


@pytest.mark.parametrize(
    ("own", "plain", "kept"),
    [(1, 0.9, 0.25), (1, 1, 0.5), (1, 1.12, 0.8), (1, 5, 0.99), (0, 1, 1), (0, 0, 0.5)],
)
def test_the_share_grows_with_the_gain(own, plain, kept):
    errors = torch.tensor([1.0, -3.0])
    assert kept_share(own * errors, plain * errors, 1e9) == pytest.approx(kept, abs=1e-3)


def test_a_gain_on_few_forecasts_counts_for_less():
    errors = torch.ones(3)
    assert kept_share(errors, 1.05 * errors, 9) == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize(
    "output", [{}, {"loss_fn": torch.nn.L1Loss()}, {"likelihood": GaussianLikelihood()}]
)
def test_a_useless_network_is_partly_taken_back(tiny, model_class, walk, output):
    model = tiny(model_class, **output).fit(walk)
    regression = tiny(model_class, optimizer_kwargs={"lr": 0.0}, **output).fit(walk)
    kept = float(share(model))
    assert kept < 0.6
    assert 0.1 < model.model.forecaster.doubted < 10
    model.model.forecaster.doubted.fill_(np.inf)
    shrunk = model.predict(4).values()
    share(model).fill_(1.0)
    whole = model.predict(4).values()
    share(regression).fill_(0.0)
    start = regression.predict(4).values()
    assert np.abs(whole - start).max() > 1e-2
    np.testing.assert_allclose(shrunk - start, kept * (whole - start), atol=1e-4)


def test_a_network_that_sees_more_than_a_linear_map_is_kept(tiny):
    values = [0.3]
    for _ in range(1200):
        values.append(3.9 * values[-1] * (1 - values[-1]))
    model = tiny(window=(8, 1), n_epochs=15).fit(TimeSeries.from_values(np.array(values)))
    assert share(model) > 0.95


def test_a_rare_event_that_only_the_network_sees_keeps_its_size(tiny):
    rng = np.random.default_rng(0)
    # The effect is a product of two covariates, so no direct effect can hold it.
    event, sign = rng.random(3000) < 0.05, rng.choice([-1.0, 1.0], size=3000)
    series = TimeSeries.from_values(8 * event * sign + rng.normal(size=3000))
    known = TimeSeries.from_values(np.stack([event, sign], axis=1))
    model = tiny(window=(12, 1), n_epochs=10).fit(series, future_covariates=known)
    share(model).fill_(0.5)
    found = model.historical_forecasts(
        series, future_covariates=known, retrain=False, predict_likelihood_parameters=True
    ).values()[:, 1]
    assert (found * sign[12:])[event[12:]].mean() > 6


def test_calibration_is_that_of_the_shrunk_forecast(tiny, walk, monkeypatch):
    for name, value in (("LUCK", 0.0), ("MEMORY", 0.1), ("RECENT", np.inf)):  # so that it is exact
        monkeypatch.setattr(f"darts_ext.base.train.calibration.{name}", value)
    train, held = walk[:800], walk[800:]
    model = tiny(window=(12, 1), optimizer_kwargs={"lr": 0.1}).fit(train, val_series=held)
    assert share(model) < 1
    options = {"retrain": False, "predict_likelihood_parameters": True}
    low, _, high = model.historical_forecasts(held, **options).values().T
    truth = held.values()[12:, 0]
    assert [np.mean(truth < low), np.mean(truth > high)] == pytest.approx([0.1, 0.1], abs=0.015)


def test_a_short_fine_tuning_keeps_the_shrinkage(tiny, walk):
    model = tiny().fit(walk)
    before = float(share(model))
    assert before < 0.6
    assert share(model.fit(walk[:60])) < before + 0.15


def test_a_loss_that_aims_high_is_not_pulled_back_to_the_centre(tiny, walk):
    class AimHigh(torch.nn.L1Loss):
        def forward(self, forecast, truth):
            return (truth - forecast) * (0.9 - (truth < forecast).double())

    model = tiny(window=(12, 1), loss_fn=AimHigh(), n_epochs=4).fit(walk)
    assert share(model) == 1


def test_counts_are_never_shrunk(tiny, walk):
    counts = tiny(likelihood=PoissonLikelihood()).fit(walk.map(lambda x: abs(x).round()))
    assert share(counts) == 1


def test_weights_load_into_a_model_with_another_loss(tiny, walk, tmp_path):
    saved = tiny(loss_fn=torch.nn.L1Loss()).fit(walk)
    saved.save(tmp_path / "model.pt")
    model = tiny(loss_fn=torchmetrics.MeanAbsolutePercentageError())
    model.load_weights(tmp_path / "model.pt")
    assert share(model) == share(saved) < 1
