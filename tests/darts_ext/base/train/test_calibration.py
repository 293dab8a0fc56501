"""Intervals hold on new data, and only `fit` and `update` change them."""

import numpy as np
import pytest
import pytorch_lightning as pl
from darts import TimeSeries
from torch.testing import assert_close

from darts_ext import FusionTransformerModel
from darts_ext.adapters.data.windows import WindowShape
from darts_ext.base.train.held_out import Evidence


def inside(model, series, start, horizon):
    """Return `(origins, steps)`: whether the truth is in the interval, and the truth."""
    found = model.historical_forecasts(
        series,
        start=start,
        forecast_horizon=horizon,
        retrain=False,
        last_points_only=False,
        predict_likelihood_parameters=True,
    )
    low, _, high = np.stack([one.values() for one in found]).transpose(2, 0, 1)
    truth = np.lib.stride_tricks.sliding_window_view(series.values()[start:, 0], horizon)
    return (low <= truth) & (truth <= high), truth


def test_short_data_gets_an_interval_that_is_no_narrower_than_it_claims(tiny, wave):
    shares = []
    for seed in range(6):
        series = wave(length=500, seed=seed, noise=0.5)
        shares.append(inside(tiny(n_epochs=10).fit(series[:60]), series, 60, 4)[0].mean())
    assert 0.78 < np.mean(shares) < 0.93


def test_little_evidence_never_narrows_the_interval(tiny, wave):
    for seed in range(4):
        head = tiny().fit(wave(length=60, seed=seed, noise=0.5)).model.output
        assert (head.along * head.calibration).min() > 1


def test_recent_errors_count_most(tiny):
    # The window shows the driver's large effect, and not how exact that is.
    rng, widths = np.random.default_rng(0), []
    driver, noise = rng.normal(size=4004), rng.normal(size=4000)
    for sizes in ([0.1, 0.4], [0.4, 0.1]):
        series = TimeSeries.from_values(5 * driver[:4000] + noise * np.repeat(sizes, 2000))
        model = tiny(members=3).fit(series, future_covariates=TimeSeries.from_values(driver))
        widths.append(np.ptp(model.predict(4, predict_likelihood_parameters=True).values(), 1))
    assert widths[0].mean() > 1.4 * widths[1].mean()


def test_coverage_holds_along_the_horizon(tiny):
    walk = TimeSeries.from_values(500 + np.random.default_rng(0).normal(size=9000).cumsum())
    covered, _ = inside(tiny(window=(12, 12), members=3).fit(walk[:6000]), walk, 6000, 12)
    np.testing.assert_allclose(covered.mean(axis=0), 0.8, atol=0.08)


def test_nights_do_not_narrow_the_interval_for_the_days(tiny):
    rng = np.random.default_rng(0)
    sun = np.tile([0, 0, 0, 0, 3, 5], 600) * rng.uniform(0.2, 1, 3600)
    series = TimeSeries.from_values(sun)
    covered, truth = inside(tiny(window=(12, 6), n_epochs=5).fit(series[:2400]), series, 2400, 6)
    assert 0.73 < covered[truth > 0].mean() < 0.88


def test_overlapping_forecasts_count_once(tiny, wave):
    model = tiny().fit(wave())
    dataset = model._build_train_dataset([wave(length=81)] * 4, None, None, None, None)
    assert dataset.windows.shape == WindowShape(12, 4, least=1)
    evidence = Evidence.of(dataset, 4, 100)
    assert (evidence.stretches, evidence.series, evidence.independent) == (20, 4, 40)


def test_scoring_with_a_trainer_changes_nothing(tiny, wave):
    other = tiny().fit(wave(), val_series=wave(noise=5)).trainer.datamodule.val_dataloader()
    model = tiny().fit(wave())
    before = {name: value.clone() for name, value in model.model.state_dict().items()}
    trainer = pl.Trainer(logger=False, enable_progress_bar=False, accelerator="cpu")
    assert trainer.validate(model.model, other, verbose=False)[0]["val_mase"] > 0
    assert_close(model.model.state_dict(), before, rtol=0, atol=0)


def test_the_summary_says_what_was_decided(tiny, wave, edited):
    model = tiny(members=2, calendar=True)
    assert model.fit_summary is None
    with pytest.warns(UserWarning, match="9999"):
        text = str(model.fit(edited(wave(), 40, 9999)).fit_summary)
    for part in (
        "100 steps",
        "2 steps for each of 2",
        "time of day",
        "y: at least 0",
        "9999",
        "MASE",
    ):
        assert part in text


def test_a_short_series_is_not_learnt_by_heart():
    covered = []
    for seed in range(4):
        values = 10 + np.random.default_rng(seed).normal(size=200)
        series = TimeSeries.from_values(values)
        model = FusionTransformerModel(12, 4, members=1, random_state=seed)
        model.fit(series[:40], verbose=False)
        options = {"start": 40, "retrain": False, "predict_likelihood_parameters": True}
        low, _, high = model.historical_forecasts(series, **options).values().T
        covered.append((low < values[40:]) & (values[40:] < high))
    assert np.mean(covered) > 0.76
