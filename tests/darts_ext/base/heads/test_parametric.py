"""Likelihoods, losses and samples, in the user's units."""

import numpy as np
import pytest
import torch
from darts import TimeSeries
from darts.utils import likelihood_models as likelihoods
from darts.utils.losses import MapeLoss, SmapeLoss
from numpy.testing import assert_allclose

N = 400
DRAWS = {
    "Gaussian": lambda rng: rng.normal(5000, 40, N),
    "Laplace": lambda rng: rng.laplace(-0.002, 1e-4, N),
    "Cauchy": lambda rng: 5000 + 40 * rng.standard_t(2, N),
    "Gumbel": lambda rng: rng.gumbel(5000, 40, N),
    "Poisson": lambda rng: rng.poisson(300, N),
    "NegativeBinomial": lambda rng: rng.negative_binomial(8, 0.02, N),
    "Geometric": lambda rng: rng.geometric(0.02, N) - 1,
    "Exponential": lambda rng: rng.exponential(5000, N),
    "HalfNormal": lambda rng: np.abs(rng.normal(0, 5000, N)),
    "Weibull": lambda rng: 5000 * rng.weibull(3, N),
    "LogNormal": lambda rng: rng.lognormal(8, 0.4, N),
    "Gamma": lambda rng: rng.gamma(9, 500, N),
    "Beta": lambda rng: rng.beta(2, 5, N),
    "Bernoulli": lambda rng: rng.random(N) < 0.9,
    "ContinuousBernoulli": lambda rng: np.log1p(8 * rng.random(N)) / np.log(9),
    "Dirichlet": lambda rng: rng.dirichlet([0.8, 0.2], N).clip(1e-9),
}


@pytest.mark.parametrize("name", DRAWS)
def test_every_likelihood_samples_in_the_units_of_the_data(tiny, edited, name):
    values = DRAWS[name](np.random.default_rng(0)).astype(float)
    series = edited(TimeSeries.from_values(values), [50, 51, 200], np.nan, column=0)
    likelihood = getattr(likelihoods, f"{name}Likelihood")()
    model = tiny(window=(24, 2), likelihood=likelihood, n_epochs=8, optimizer_kwargs={"lr": 0.02})
    ends = [series[:end] for end in range(100, N, 20)]
    samples = model.fit(series).predict(2, ends, num_samples=200, random_state=0)
    drawn = np.concatenate([one.all_values()[:, 0] for one in samples])
    actual = values.reshape(N, -1)[:, 0]
    tolerance = 0.3 * (np.quantile(actual, 0.95) - np.quantile(actual, 0.05))
    levels = [0.25, 0.5, 0.75]
    assert_allclose(np.quantile(drawn, levels), np.quantile(actual, levels), atol=tolerance / 2)
    assert actual.min() <= model.predict(2).values()[0, 0] <= actual.max()


@pytest.mark.parametrize("name", ["Beta", "Bernoulli", "ContinuousBernoulli", "Dirichlet"])
def test_a_bounded_likelihood_follows_the_level_of_its_window(tiny, name):
    shares = 0.5 + 0.4 * np.sin(np.arange(N) / 30)
    values = {"Bernoulli": shares.round(), "Dirichlet": np.stack([shares, 1 - shares], axis=1)}
    series = TimeSeries.from_values(values.get(name, shares))
    model = tiny(likelihood=getattr(likelihoods, f"{name}Likelihood")()).fit(series)
    ends = [47, 141]  # a peak and a trough
    forecasts = [one.values()[0, 0] for one in model.predict(1, [series[:end] for end in ends])]
    assert_allclose(forecasts, series.values()[ends, 0], atol=0.1)


def test_a_value_that_the_likelihood_rules_out_is_refused_by_name(tiny, wave, edited):
    with pytest.raises(ValueError, match=r"'y' is 0.0 at 2024-01-01 05:00:00.* only values above"):
        tiny(likelihood=likelihoods.GammaLikelihood()).fit(edited(wave(), 5, 0.0))


def test_an_offset_moves_a_gaussians_mean_and_not_its_sigma(tiny, wave):
    plain, moved = (
        tiny(likelihood=likelihoods.GaussianLikelihood())
        .fit(wave() + offset)
        .predict(4, predict_likelihood_parameters=True)
        .values()
        for offset in (0, 1000)
    )
    assert_allclose(moved, plain + np.array([1000, 0]), atol=1e-4)


def test_a_prior_is_read_in_the_users_units(tiny, wave):
    likelihood = likelihoods.GaussianLikelihood(prior_sigma=300.0, prior_strength=20.0)
    model = tiny(likelihood=likelihood, n_epochs=30, optimizer_kwargs={"lr": 0.03})
    parameters = model.fit(wave() * 100).predict(4, predict_likelihood_parameters=True)
    assert_allclose(parameters["y_sigma"].values(), 300, rtol=0.25)


@pytest.mark.parametrize("loss", [torch.nn.MSELoss, torch.nn.HuberLoss, MapeLoss, SmapeLoss])
def test_a_loss_function_gives_point_forecasts_despite_gaps(tiny, wave, edited, loss):
    model = tiny(loss_fn=loss(), n_epochs=3).fit(edited(wave(), [40, 41], np.nan))
    assert model.likelihood is None
    assert_allclose(model.predict(4).values(), wave(length=104, noise=0)[100:].values(), atol=0.3)


def test_the_interval_is_calibrated_and_samples_reach_beyond_it(tiny, wave):
    series = wave(length=8000, noise=0.5)
    model = tiny(window=(24, 4)).fit(series[:2000], val_series=series[2000:4000])
    options = {"start": 4000, "retrain": False}
    truth = series[4000:].values()[:, 0]
    low, _, high = (
        model.historical_forecasts(series, predict_likelihood_parameters=True, **options).values().T
    )
    assert 0.76 <= ((low < truth) & (truth < high)).mean() <= 0.84
    samples = model.historical_forecasts(series, num_samples=300, random_state=0, **options)
    low, high = np.quantile(samples.all_values()[:, 0], [0.05, 0.95], axis=-1)
    assert 0.87 <= ((low < truth) & (truth < high)).mean() <= 0.93


@pytest.mark.parametrize("levels", [[0.5], [0.01, 0.2, 0.5, 0.8, 0.99]])
def test_any_quantiles_stay_in_order(tiny, wave, levels):
    model = tiny(likelihood=likelihoods.QuantileRegression(levels))
    values = model.fit(wave(), val_series=wave(seed=1)).predict(
        4, predict_likelihood_parameters=True
    )
    assert values.width == len(levels)
    assert (np.diff(values.values()) >= 0).all()
    assert np.isfinite(model.predict(4, num_samples=3).all_values()).all()


def loss_of(model, batch):
    model.model.plan = model._plan(model.model, None)
    return model.model.scores(batch)[0].item()


def test_steps_and_components_without_weight_carry_no_loss(tiny, wave):
    model = tiny(horizon_weights=[1, 1, 1, 0], component_weights={"b": 0}).fit(wave(["a", "b"]))
    batch = model.trainer.datamodule.val_dataset.__getitems__([0, 1, 2])
    before = loss_of(model, batch)
    batch.future_target[:, 3] += 100
    batch.future_target[..., 1] += 100
    assert loss_of(model, batch) == before
    batch.future_target[:, 0, 0] += 100
    assert loss_of(model, batch) > 10 * before


def test_differencing_starts_from_the_last_value(tiny):
    walk = TimeSeries.from_values(np.arange(100.0) ** 1.5)
    still = {"linear_path": False, "optimizer_kwargs": {"lr": 0.0}}
    changes, levels = (tiny(difference=on, **still).fit(walk).predict(1) for on in (True, False))
    assert changes.first_value() == pytest.approx(walk.last_value(), abs=10)
    assert levels.first_value() == pytest.approx(walk[-12:].values().mean(), abs=10)
