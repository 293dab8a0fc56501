"""The daily routine, and later fits."""

import copy

import numpy as np
import pytest
import torch
from darts import TimeSeries
from darts.metrics import mae
from torch.testing import assert_close

from darts_ext.base import update
from darts_ext.base.train import budget


@pytest.fixture(scope="module")
def trained(tiny, wave):
    return tiny(n_epochs=4).fit(wave(length=600))


@pytest.fixture
def model(trained):
    return copy.deepcopy(trained)


@pytest.fixture
def short_budget(monkeypatch):
    monkeypatch.setattr(budget, "MIN_STEPS", 60)
    monkeypatch.setattr(budget, "STEP_GROWTH", 1)


def width(model, **data):
    return np.ptp(
        model.predict(4, predict_likelihood_parameters=True, **data).values(), axis=1
    ).mean()


def state(model):
    return copy.deepcopy(model.model.state_dict())


def test_an_update_moves_on_and_the_same_data_again_changes_nothing(model, wave):
    series = wave(length=620)
    assert model.update(series) is model
    assert model.seen_until == series.end_time()
    assert model.predict(4).start_time() == series.end_time() + series.freq
    assert "coverage on the new data" in model.fit_summary["Update"]
    before = state(model)
    assert_close(state(model.update(series).update(series[:610])), before, rtol=0, atol=0)


def test_intervals_follow_errors_that_the_window_does_not_show(tiny, wave):
    # The target answers a driver less and less exactly, which its own history barely shows.
    rng = np.random.default_rng(0)
    driver, noise = rng.normal(size=1204), rng.normal(size=1200) * np.repeat([0.1, 0.4], 600)
    series, known = (TimeSeries.from_values(x) for x in (5 * driver[:1200] + noise, driver))
    model = tiny().fit(series[:600], future_covariates=known)
    before = width(model, series=series)
    for end in range(700, 1201, 100):
        model.update(series[end - 130 : end][-130:], future_covariates=known)
    assert before < 0.7
    after = [width(model, series=series[:end]) for end in range(1000, 1200, 5)]
    assert np.mean(after) == pytest.approx(2.56 * 0.4, rel=0.2)


def test_new_weights_are_taken_only_if_they_do_better(model, wave, monkeypatch):
    faster = TimeSeries(wave(length=1200).time_index, 10 + np.sin(np.arange(1200.0) * 1.3))
    changed = wave(length=600).append(faster[600:].with_columns_renamed("0", "y"))
    learnt = copy.deepcopy(model).update(changed)
    assert "were taken" in learnt.fit_summary["Update"]
    options = {"start": 1100, "retrain": False, "metric": mae}
    assert learnt.backtest(changed, **options) < model.backtest(changed, **options)
    monkeypatch.setattr(update, "PACE", 1000.0)
    before = [weight.clone() for weight in model.model.parameters()]
    assert_close(list(model.update(wave(length=640)).model.parameters()), before, rtol=0, atol=0)


def test_an_update_that_fails_changes_nothing(model, wave, monkeypatch):
    before, seen = state(model), model.seen_until
    monkeypatch.setattr(update, "_trained", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        model.update(wave(length=640))
    with pytest.raises(ValueError, match="frequency"):
        model.update(wave(length=640, freq="D"))
    assert_close(state(model), before, rtol=0, atol=0)
    assert model.seen_until == seen


@pytest.mark.parametrize("save", ["save", "save_safetensors"])
def test_updates_go_on_alike_after_saving(model, wave, tmp_path, save):
    getattr(model.update(wave(length=620)), save)(tmp_path / "model")
    loaded, series = model.load(tmp_path / "model"), wave(length=640)
    assert loaded.fit_summary == model.fit_summary
    assert_close(state(loaded.update(series)), state(model.update(series)), rtol=0, atol=0)


def test_an_unfitted_model_cannot_be_updated(tiny, wave):
    with pytest.raises(ValueError, match="not fitted"):
        tiny().update(wave())


def test_a_default_fit_on_a_few_odd_steps_does_not_spoil_a_model(tiny, wave, short_budget):
    series = wave(length=900)
    model = tiny(n_epochs=None, members=1).fit(series[:600])
    options = {"start": 600, "retrain": False, "metric": mae}
    error, before = model.backtest(series, **options), width(model, series=series)
    model.fit(series[600:630] + np.arange(30.0)[:, None, None] / 3)
    assert model.backtest(series, **options) < 1.1 * error
    assert width(model, series=series) == pytest.approx(before, rel=0.35)


def test_a_later_fit_learns_new_categories_and_what_used_to_be_constant(tiny, tmp_path):
    rng = np.random.default_rng(0)

    def data(codes, rate):
        code, promo = rng.integers(0, codes, 404), rng.random(404) < rate
        values = np.array([20, 0, 10, -10])[code] + 15 * promo + rng.normal(0, 0.5, 404)
        known = TimeSeries.from_values(np.c_[code, promo].astype(float), columns=["event", "promo"])
        return TimeSeries.from_values(values), known

    (first, known), (later, later_known) = data(3, 0), data(4, 0.3)
    model = tiny(categorical_covariates="event", hidden_size=16).fit(
        first[:400], future_covariates=known
    )
    model.fit(later[:300], future_covariates=later_known, epochs=50).save(tmp_path / "model.pt")
    assert model.schema.categories == {"event": [0, 1, 2, 3]}
    options = {"future_covariates": later_known, "start": 300, "retrain": False, "metric": mae}
    assert model.load(tmp_path / "model.pt").backtest(later, **options) < 2.5


def test_a_loss_that_is_undefined_on_the_data_is_named(tiny, wave, edited):
    class Percentage(torch.nn.L1Loss):
        def forward(self, forecast, truth):
            return ((forecast - truth) / truth).abs()

    with pytest.raises(ValueError, match=r"Percentage is not defined .*\['y'\] has zeros"):
        tiny(loss_fn=Percentage()).fit(edited(wave(), slice(None, None, 3), 0.0))
