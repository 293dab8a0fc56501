"""The training defaults, the user's say over them, and fits that go wrong."""

import logging
import signal
import warnings

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
import torchmetrics
from darts import TimeSeries
from pytorch_lightning.callbacks import EarlyStopping, LambdaCallback, ModelCheckpoint

from darts_ext import LongHorizonTransformerModel
from darts_ext.base.train import averaging, budget
from darts_ext.base.train import trainer as trainers


@pytest.fixture
def small_budget(monkeypatch):
    """Make the default budget 12 steps: 12 epochs of one batch, validated every third."""
    rounds = {"max_epochs": 12, "limit_train_batches": 1, "check_val_every_n_epoch": 3}
    monkeypatch.setattr(trainers, "default_budget", lambda *_, **__: dict(rounds))


class Failure(pl.Callback):
    def __init__(self, error=None, step=0):
        self.error, self.step = error, step

    def on_train_batch_start(self, trainer, *_):
        if self.error and trainer.global_step == self.step:
            raise self.error


def test_a_quiet_fit_prints_logs_warns_and_writes_nothing(wave, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    records, handler = [], logging.Handler()
    handler.emit = records.append
    logger = logging.getLogger("pytorch_lightning")
    monkeypatch.setattr(logger, "handlers", [handler])
    with warnings.catch_warnings(action="error"):
        model = LongHorizonTransformerModel(12, 4, n_epochs=1)
        model.fit(wave(), verbose=False).predict(4)
    assert capfd.readouterr() == ("", "")
    assert not records
    assert logger.level == logging.INFO
    assert not list(tmp_path.iterdir())


def test_a_fit_shows_one_bar_with_the_validation_error(tiny, wave, capfd):
    tiny(n_epochs=2).fit(wave(), val_series=wave(seed=1), verbose=True)
    shown = capfd.readouterr().err
    assert shown.count("\n") == 1
    assert "100%" in shown
    assert "val_mase" in shown


def test_none_means_the_default(wave, small_budget):
    names = ["n_epochs", "batch_size", "optimizer_cls", "optimizer_kwargs", "loss_fn", "work_dir"]
    names += ["likelihood", "linear_path", "use_static_covariates", "pl_trainer_kwargs"]
    plain, explicit = (
        LongHorizonTransformerModel(12, 4, random_state=0, **kwargs).fit(wave(), verbose=False)
        for kwargs in ({}, dict.fromkeys([*names, "output_chunk_shift", "known_ahead"]))
    )
    assert explicit.predict(4) == plain.predict(4)


def test_the_users_length_of_training_wins(tiny, wave, small_budget):
    def steps(model, **kwargs):
        return model.fit(wave(), **kwargs).trainer.global_step

    later = tiny(n_epochs=None)
    later.n_epochs, later.batch_size = 2, 20
    assert steps(tiny(n_epochs=None)) == 12
    assert steps(later) == steps(tiny(n_epochs=2, batch_size=20)) == 10  # 99 windows
    assert steps(tiny(batch_size=20), epochs=3) == 15
    assert steps(tiny(), dataloader_kwargs={"batch_size": 20}) == 5
    for trainer, expected in [
        ({"max_epochs": 3}, 6),
        ({"max_steps": 7}, 7),
        ({"max_steps": -1, "max_epochs": None}, 12),
        ({"limit_train_batches": 2}, 24),
    ]:
        assert steps(tiny(n_epochs=None, batch_size=64, pl_trainer_kwargs=trainer)) == expected


@pytest.mark.parametrize(("patient_steps", "steps"), [(1, 6), (5, 9), (300, 12)])
def test_stopping_waits_for_enough_rounds_and_steps(
    tiny, wave, small_budget, monkeypatch, patient_steps, steps
):
    monkeypatch.setattr(budget, "PATIENCE", 1)
    monkeypatch.setattr(averaging, "PATIENT_STEPS", patient_steps)
    stuck = tiny(n_epochs=None, optimizer_kwargs={"lr": 0.0})
    assert stuck.fit(wave(), val_series=wave(seed=1)).trainer.global_step == steps


def test_a_step_limit_inside_an_epoch_still_ends_in_validation_and_calibration(tiny, wave, capfd):
    model = tiny(pl_trainer_kwargs={"max_steps": 3}).fit(wave(length=1200), verbose=True)
    assert model.trainer.global_step == 3
    assert "val_mase" in model.trainer.callback_metrics
    assert (model.model.output.calibration != 1).any()
    assert "stopped early" not in capfd.readouterr().err


def test_the_users_optimiser_scheduler_and_metrics_are_used(tiny, wave, small_budget):
    model = tiny(
        n_epochs=None,
        optimizer_cls=torch.optim.SGD,
        optimizer_kwargs={"lr": 1e-3},
        lr_scheduler_cls=torch.optim.lr_scheduler.ReduceLROnPlateau,
        lr_scheduler_kwargs={"patience": 0, "threshold": 0.9},
        torch_metrics=torchmetrics.MeanAbsoluteError(),
    ).fit(wave(length=1200))
    (optimizer,) = model.trainer.optimizers
    assert type(optimizer) is torch.optim.SGD
    assert optimizer.param_groups[0]["lr"] < 1e-4
    assert 0.05 < model.trainer.callback_metrics["val_MeanAbsoluteError"] < 0.2


def test_the_users_trainer_fits_and_predicts(tiny, wave):
    silent = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = pl.Trainer(max_epochs=2, precision="bf16-mixed", accelerator="cpu", **silent)
    model = tiny().fit(wave(), val_series=wave(seed=1), trainer=trainer)
    assert model.epochs_trained == 2
    forecast = model.predict(4, trainer=pl.Trainer(accelerator="cpu", **silent))
    assert forecast == model.predict(4)


def test_a_callback_sees_forecasts(tiny, wave):
    seen = []
    callback = LambdaCallback(on_predict_batch_end=lambda *args: seen.append(args))
    tiny(pl_trainer_kwargs={"callbacks": [callback]}).fit(wave()).predict(4)
    assert len(seen) == 1


def test_early_stopping_reads_the_held_out_data_and_restarts_with_each_fit(tiny, wave):
    stopper = EarlyStopping("val_loss", patience=2, min_delta=100)
    model = tiny(n_epochs=9, pl_trainer_kwargs={"callbacks": [stopper], "limit_train_batches": 1})
    assert [model.fit(wave(length=1200)).epochs_trained for _ in range(2)] == [3, 3]


def test_the_best_weights_are_kept(tiny, wave):
    def spoil(trainer, module, *_):
        if trainer.current_epoch == 1:
            for weight in module.parameters():
                weight.data.add_(1.0)

    spoiler = LambdaCallback(on_train_batch_end=spoil)
    model = tiny(n_epochs=2, pl_trainer_kwargs={"callbacks": [spoiler]})
    forecast = model.fit(wave(), val_series=wave(seed=1)).predict(4)
    assert np.abs(forecast.values() - wave(length=104, noise=0)[100:].values()).max() < 0.3


def test_load_best_follows_the_users_own_checkpoint(tiny, wave, tmp_path):
    first = ModelCheckpoint(tmp_path, monitor="epoch")
    trainer = {"callbacks": [first], "enable_checkpointing": True}
    model = tiny(n_epochs=3, pl_trainer_kwargs=trainer).fit(wave(), load_best=True)
    saved = torch.load(first.best_model_path, weights_only=False)
    assert saved["epoch"] == 0
    assert all(saved["state_dict"][k].equal(v) for k, v in model.model.state_dict().items())


def test_workers_give_the_same_model(tiny, inputs):
    alone, helped = (tiny().fit(**inputs, dataloader_kwargs={"num_workers": n}) for n in (0, 1))
    assert alone.predict(4) == helped.predict(4)


def test_seen_until_covers_validation_many_series_and_earlier_fits(tiny, wave):
    model, series = tiny(), wave()
    assert model.seen_until is None
    assert model.fit([series[:40], series[:50]]).seen_until == series.time_index[49]
    assert model.fit(series[:40], val_series=series[40:]).seen_until == series.end_time()
    assert model.fit(series[:40]).seen_until == series.end_time()


def test_a_refused_fit_changes_nothing(tiny, wave):
    model = tiny()
    with pytest.raises(ValueError, match="must cover"):
        model.fit(wave(freq="D"), future_covariates=wave(freq="D")[:50])
    before = model.fit(wave()).predict(4)
    assert model.season_length == 24
    with pytest.raises(ValueError, match="got 1 components"):
        model.fit(wave(seed=1), past_covariates=wave())
    assert model.predict(4) == before


def test_a_fit_that_fails_before_its_first_step_leaves_the_model_unfitted(tiny, wave):
    model = tiny(pl_trainer_kwargs={"callbacks": [Failure(OSError)]})
    with pytest.raises(OSError):
        model.fit(wave())
    with pytest.raises(ValueError, match="must be fit"):
        model.predict(4, wave())


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_an_interrupted_fit_keeps_what_it_learnt(tiny, wave, error):
    handler, failure = signal.getsignal(signal.SIGINT), Failure(error, step=3)
    model = tiny(n_epochs=5, pl_trainer_kwargs={"callbacks": [failure]})
    with pytest.raises((OSError, SystemExit)):  # Lightning turns Ctrl-C into an exit.
        model.fit(wave(), val_series=wave(seed=1))
    signal.signal(signal.SIGINT, handler)
    assert np.abs(model.predict(4).values() - 10).max() < 1.5
    failure.error = None
    assert model.fit(wave()).epochs_trained == 5


def test_a_fit_that_diverges_says_so_and_is_undone(tiny, wave):
    model = tiny().fit(wave())
    before = model.predict(4)
    model.model.optimizer_kwargs["lr"] = 1e30
    with pytest.raises(FloatingPointError, match="diverged"):
        model.fit(wave(length=200), epochs=2)
    assert model.predict(4) == before


def test_the_default_budget_resumes_an_unfinished_run_and_extends_a_finished_one(
    tiny, wave, tmp_path, small_budget
):
    place = {"model_name": "run", "work_dir": tmp_path}
    model = tiny(n_epochs=None, save_checkpoints=True, **place)
    model.trainer_params["callbacks"].append(Failure(OSError, step=7))
    with pytest.raises(OSError):
        model.fit(wave(), val_series=wave(seed=1))
    for expected in (12, 24):
        model = model.load_from_checkpoint(**place, best=False)
        assert model.fit(wave(), val_series=wave(seed=1)).trainer.global_step == expected


def test_a_stride_out_of_phase_with_the_forecast_is_pointed_out(tiny, wave):
    with pytest.warns(UserWarning, match="shares no factor with 24"):
        tiny().fit(wave(), stride=24)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"window": (0, 4)}, "`input_chunk_length` must be a whole number"),
        ({"window": (12, 5000)}, "limit is 4096"),
        ({"output_chunk_shift": -1}, "`output_chunk_shift` must be"),
        ({"season_length": 2.5}, "`season_length` must be"),
        ({"hidden_size": 9}, "multiple of `num_attention_heads`"),
        ({"known_ahead": {"rain": 1}}, "`known_ahead` gives 'rain'"),
        ({"known_ahead": {"wind": -1}}, "`known_ahead` gives 'wind'"),
        ({"categorical_covariates": ["rain"]}, r"names \['rain'\]"),
        ({"categorical_covariates": ["wind"]}, "'wind' holds .* not a whole number"),
        ({"component_weights": {"c": 1}}, r"names \['c'\]"),
        ({"horizon_weights": [1, 1]}, "each of the 4 steps"),
        ({"horizon_weights": [0, 0, 0, 0]}, "not all 0"),
        ({"pl_trainer_kwargs": {"precision": "bf16-true"}}, "bf16-mixed"),
    ],
)
def test_bad_arguments_are_refused_by_name(tiny, inputs, arguments, message):
    with pytest.raises(ValueError, match=message):
        tiny(**arguments).fit(**inputs)


def test_a_forecast_past_the_size_limit_is_refused(tiny):
    model = tiny().fit(TimeSeries.from_values(np.arange(20.0)))
    for size in ({"n": 10**10}, {"n": 4, "num_samples": 10**9}):
        with pytest.raises(ValueError, match="pass the limit"):
            model.predict(**size)


def test_a_large_batch_does_not_shorten_the_default_training(tiny, wave):
    fits = [tiny(n_epochs=None, members=1, batch_size=size).fit(wave()) for size in (64, 512)]
    assert [model.trainer.global_step for model in fits] == [30, 30]
