"""The closed-form start: the covariates' direct effect, and the linear path beside it."""

import copy

import numpy as np
import pytest
import torch
from darts import TimeSeries

from darts_ext.base.model import BaseModel

DELAY = 7
DRIVER, NOISE, DECOY = np.random.default_rng(0).normal(size=(3, 320))
TARGET = TimeSeries.from_values(5 + 3 * np.roll(DRIVER, DELAY) + 0.1 * NOISE)
both_kinds = pytest.mark.parametrize("kind", ["past_covariates", "future_covariates"])


def covariates(*columns):
    return TimeSeries.from_values(np.stack(columns, axis=1))


def error(forecast, truth=TARGET):
    return np.abs(forecast.values() - truth.slice_intersect(forecast).values()).mean()


@both_kinds
@pytest.mark.parametrize("shift", [0, 2])
def test_a_delayed_driver_is_found(tiny, kind, shift):
    model = tiny(window=(16, 4, shift)).fit(TARGET[:300], **{kind: covariates(DECOY, DRIVER)})
    assert model.model.forecaster.effect.delays.tolist() == [0, DELAY]
    assert error(model.predict(4)) < 0.4  # The target's own spread is 3.


@pytest.mark.parametrize("precision", ["64-true", "bf16-mixed"])
def test_the_effect_trains_in_other_precisions_and_survives_copying(tiny, precision):
    model = tiny(window=(16, 4), pl_trainer_kwargs={"precision": precision})
    model.fit(TARGET[:300], covariates(DRIVER))
    assert error(model.predict(4)) < 0.4
    assert copy.deepcopy(model).predict(4) == model.predict(4)


@pytest.mark.parametrize("useful", [True, False])
def test_a_kept_or_dropped_effect_survives_every_way_of_loading(tiny, tmp_path, useful):
    own, other = (covariates(x) for x in ((DRIVER, DECOY) if useful else (DECOY, DRIVER)))
    data = {"series": TARGET[:300], "past_covariates": own}
    place = {"model_name": "run", "work_dir": tmp_path}
    model = tiny(window=(16, 4), save_checkpoints=True, **place).fit(**data)
    model.save(tmp_path / "model.pt")
    model.save_safetensors(tmp_path / "folder")
    opposite = tiny(window=(16, 4)).fit(TARGET[:300], other)
    assert (opposite.model.forecaster.effect is None) == useful
    opposite.load_weights(tmp_path / "model.pt")
    resumed = model.load_from_checkpoint("run", str(tmp_path), best=False)
    for loaded in (opposite, resumed, BaseModel.load(tmp_path / "folder")):
        assert (loaded.model.forecaster.effect is not None) == useful
        assert loaded.predict(4, **data) == model.predict(4)
    assert resumed.fit(**data, epochs=2).epochs_trained == 2


def test_noise_is_not_taken_for_an_effect_on_a_few_windows(tiny):
    noise = np.random.default_rng(1).normal(size=(6, 24))
    model = tiny().fit(TARGET[:24], future_covariates=covariates(*noise))
    assert model.model.forecaster.effect is None


def test_one_spike_in_a_driver_does_not_hide_it(tiny, edited):
    with pytest.warns(UserWarning, match="is -9999 at 100, .* as missing"):
        model = tiny(window=(16, 4)).fit(TARGET[:300], edited(covariates(DRIVER), 100, -9999))
    assert error(model.predict(4)) < 0.4


def test_a_spurious_driver_gets_no_effect(tiny):
    leak = covariates(DRIVER).with_columns_renamed("0", "leak")
    model = tiny(window=(16, 4), spurious="leak").fit(TARGET[:300], leak)
    assert model.model.forecaster.effect is None


def test_a_frozen_effect_stays_as_it_was_solved(tiny):
    frozen = {"enable_finetuning": {"freeze": ["forecaster.effect.*"]}}
    model = tiny(window=(16, 4), **frozen).fit(TARGET[:300], covariates(DRIVER))
    solved = model.model.forecaster.effect.weight.clone()
    assert error(model.fit(TARGET[:300], covariates(DRIVER)).predict(4)) < 0.4
    assert torch.equal(model.model.forecaster.effect.weight, solved)


@both_kinds
@pytest.mark.parametrize(("window", "length"), [((1, 1), 60), ((2, 9, 3), 60), ((3, 2), 5)])
def test_tiny_windows_and_a_single_window_train(tiny, kind, window, length):
    model = tiny(window=window).fit(TARGET[:length], **{kind: covariates(DRIVER)})
    assert error(model.predict(window[1])) < 10


@pytest.mark.parametrize("shift", [0, 2])
def test_the_linear_path_is_solved_although_every_horizon_has_a_gap(tiny, wave, edited, shift):
    series = edited(wave(length=300), slice(None, None, 11), np.nan)
    model = tiny(window=(24, 12, shift), season_length=6, optimizer_kwargs={"lr": 0.0})
    assert error(model.fit(series).predict(12), wave(length=320, noise=0)) < 0.2
