"""What Darts users do with a torch model. Every model class passes all of it."""

import copy
import itertools

import numpy as np
import pytest
import torch
from darts.dataprocessing.transformers import Scaler
from darts.metrics import mae
from darts.models import (
    ConformalNaiveModel,
    ConformalQRModel,
    NaiveEnsembleModel,
    RegressionEnsembleModel,
)
from darts.utils.data import SequentialTorchInferenceDataset, SequentialTorchTrainingDataset
from numpy.testing import assert_allclose

from darts_ext.explain import ForecastExplainer


def weights_of(model):
    return {name: weight.detach().clone() for name, weight in model.model.named_parameters()}


@pytest.mark.parametrize(("past", "future", "static"), list(itertools.product([0, 1], repeat=3)))
def test_every_combination_of_covariates_fits_predicts_and_is_explained(
    model_class, tiny, wave, past, future, static
):
    series = wave(length=60, static={"size": [1.0]} if static else None)
    covariates = (wave(["p"], seed=1) if past else None, wave(["f"], seed=2) if future else None)
    model = tiny(model_class).fit(series, *covariates)
    forecast = model.predict(4)
    assert forecast.start_time() == series.end_time() + series.freq
    attribution = ForecastExplainer(model).explain(horizons=[1])
    assert attribution.forecasts()["forecast"].item() == pytest.approx(forecast.values()[0, 0])
    assert attribution.to_dataframe()["kind"].nunique() == 1 + past + future + static


def test_a_forecast_keeps_the_names_and_static_covariates_and_repeats_exactly(fitted, inputs):
    forecast = fitted.predict(4)
    assert forecast == fitted.predict(4, **inputs)
    assert list(forecast.components) == ["a", "b"]
    assert forecast.static_covariates.equals(inputs["series"].static_covariates)


def test_quantiles_are_in_order_after_one_epoch_and_the_forecast_is_their_median(fitted):
    quantiles = fitted.predict(4, predict_likelihood_parameters=True)
    assert list(quantiles.components[:3]) == ["a_q0.100", "a_q0.500", "a_q0.900"]
    values = quantiles.values().reshape(4, 2, 3)
    assert (np.diff(values) > 0).all()
    assert_allclose(values[..., 1], fitted.predict(4).values())


@pytest.mark.parametrize("n", [3, 9])
def test_samples_follow_their_seed(fitted, n):
    first, again, other = (fitted.predict(n, num_samples=5, random_state=s) for s in (1, 1, 2))
    assert first.shape == (n, 2, 5)
    assert first == again != other


def test_monte_carlo_dropout_varies_only_the_call_that_asks_for_it(model_class, tiny, wave):
    model = tiny(model_class, loss_fn=torch.nn.L1Loss(), dropout=0.5).fit(wave())
    before = model.predict(4)
    assert model.predict(4, num_samples=8, mc_dropout=True).all_values().std(axis=-1).min() > 0
    assert model.predict(4) == before


def test_a_longer_forecast_is_the_first_chunk_fed_back(fitted, inputs):
    first, whole = fitted.predict(4), fitted.predict(8)
    second = fitted.predict(4, inputs["series"].append(first))
    assert_allclose(whole.values(), first.append(second).values())
    assert len(fitted.predict(7, roll_size=2)) == 7


def test_more_series_than_a_batch_come_back_in_order(fitted, inputs):
    many = [inputs["series"][: 40 + 7 * index] for index in range(5)]
    for together, one in zip(fitted.predict(4, many, batch_size=2), many, strict=True):
        alone = fitted.predict(4, one)
        assert together.time_index.equals(alone.time_index)
        assert_allclose(together.values(), alone.values(), rtol=1e-6)


@pytest.mark.parametrize(("shift", "horizon"), [(0, 3), (0, 6), (2, 4)])
def test_historical_forecasts_take_the_fast_path_and_equal_a_loop(
    model_class, tiny, inputs, monkeypatch, shift, horizon
):
    encoders = {"cyclic": {"future": ["hour"]}, "datetime_attribute": {"past": ["dayofweek"]}}
    model = tiny(model_class, output_chunk_shift=shift, add_encoders=encoders).fit(**inputs)
    series = inputs["series"]
    options = {"forecast_horizon": horizon, "start": 80, "stride": 5, "retrain": False}
    with monkeypatch.context() as patch:
        patch.setattr(model, "predict", None)
        forecasts = model.historical_forecasts(**inputs, **options, last_points_only=False)
        last_points = model.historical_forecasts(**inputs, **options)
    assert len(forecasts) >= 3
    for forecast in forecasts:
        origin = series.get_index_at_point(forecast.start_time()) - shift
        looped = model.predict(horizon, **inputs | {"series": series[:origin]})
        assert forecast.time_index.equals(looped.time_index)
        assert_allclose(forecast.values(), looped.values(), rtol=1e-6)
        assert_allclose(last_points[looped.end_time()].values(), looped[-1].values(), rtol=1e-6)


@pytest.mark.parametrize("retrain", [False, True])
def test_historical_forecasts_undo_data_transformers(model_class, tiny, wave, retrain):
    series, scaler = wave() * 100, Scaler()
    model = tiny(model_class).fit(scaler.fit_transform(series))
    forecasts = model.historical_forecasts(
        series, start=90, stride=5, retrain=retrain, data_transformers={"series": scaler}
    )
    assert len(forecasts) == 2
    assert mae(series, forecasts) < 30


def test_backtest_and_residuals_agree(fitted, inputs):
    options = {"start": 80, "forecast_horizon": 2, "retrain": False, "last_points_only": True}
    residuals = fitted.residuals(**inputs, **options)
    error = fitted.backtest(**inputs, **options, metric=mae)
    assert error == pytest.approx(np.abs(residuals.values()).mean())


def test_gridsearch_picks_the_better_setting(model_class, wave):
    series = wave()
    grid = {"input_chunk_length": [1, 12], "output_chunk_length": [4], "n_epochs": [1]}
    grid |= {"random_state": [0], "pl_trainer_kwargs": [{"enable_progress_bar": False}]}
    _, best, _ = model_class.gridsearch(grid, series[:90], val_series=series[90:], metric=mae)
    assert best["input_chunk_length"] == 12


def test_lr_find_leaves_no_trace(model_class, tiny, wave, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = tiny(model_class, n_epochs=None)
    assert len(model.lr_find(wave(), num_training=5).results["loss"]) == 5
    assert not model.model_created
    before = model.fit(wave(), epochs=1).predict(4)
    model.lr_find(wave(), num_training=5, min_lr=0.01)
    assert model.predict(4) == before
    assert not list(tmp_path.iterdir())


def test_a_second_fit_trains_on_and_keeps_the_scaling(fitted, inputs):
    model = copy.deepcopy(fitted).fit(**inputs | {"series": inputs["series"] + 1})
    before, after = weights_of(fitted), weights_of(model)
    assert 0 < max((after[name] - before[name]).abs().max() for name in before) < 0.05
    assert model.model.preparation.target.statistics.mean.equal(
        fitted.model.preparation.target.statistics.mean
    )


def test_fine_tuning_changes_only_the_unfrozen_layers(fitted, tiny, inputs, tmp_path):
    fitted.save(tmp_path / "model.pt")
    model = tiny(type(fitted), enable_finetuning={"unfreeze": ["forecaster.linear.*"]})
    model.load_weights(tmp_path / "model.pt")
    assert model.predict(4, **inputs) == fitted.predict(4)
    before, after = weights_of(fitted), weights_of(model.fit(**inputs))
    changed = [name for name in before if not before[name].equal(after[name])]
    assert changed
    assert all(name.startswith("forecaster.linear.") for name in changed)


def test_training_resumes_from_a_checkpoint(model_class, tiny, wave, tmp_path):
    place = {"model_name": "run", "work_dir": tmp_path}
    model = tiny(model_class, n_epochs=2, save_checkpoints=True, **place)
    model.fit(wave(), val_series=wave(seed=1), load_best=True)
    best = model_class.load_from_checkpoint(**place)
    assert best.predict(4) == model.predict(4)
    assert best.seen_until == model.seen_until

    fresh = tiny(model_class)
    fresh.load_weights_from_checkpoint(**place)
    assert fresh.predict(4, wave()) == model.predict(4)

    resumed = model_class.load_from_checkpoint(**place, best=False)
    resumed.fit(wave(), val_series=wave(seed=1), epochs=3)
    assert resumed.epochs_trained == 3
    assert resumed.trainer.global_step == model.trainer.global_step * 3 // 2


def test_sample_weights_decide_what_is_learnt(model_class, tiny, wave):
    # After the same history, one series jumps up and the other down.
    base = wave(length=16, noise=0)
    jump = np.r_[np.zeros(12), np.ones(4)][:, None]
    both = [base.with_values(base.values() + sign * jump) for sign in (5, -5)] * 4
    ones = base.with_values(np.ones((16, 1)))
    up, down = (
        tiny(model_class)
        .fit(both, sample_weight=[ones * a, ones * b] * 4, max_samples_per_ts=1)
        .predict(4, base[:12])
        for a, b in ((1, 0.01), (0.01, 1))
    )
    assert (up.values() > down.values() + 2).all()


def test_darts_own_datasets_train_and_predict(model_class, tiny, wave):
    series, future = wave().astype("float32"), wave(["f"], 120, seed=1).astype("float32")
    shape = {"future_covariates": future, "input_chunk_length": 12, "output_chunk_length": 4}
    dataset = SequentialTorchTrainingDataset(series, **shape)
    model = tiny(model_class).fit_from_dataset(dataset, dataset)
    (forecast,) = model.predict_from_dataset(
        6, SequentialTorchInferenceDataset(series, n=6, **shape)
    )
    own = model.predict(6, series, future_covariates=future)
    assert_allclose(forecast.values(), own.values(), rtol=1e-6)
    assert mae(wave(length=106, noise=0), own) < 0.3


def test_ensembles_fit_predict_and_survive_saving(model_class, tiny, wave, tmp_path):
    members = [tiny(model_class, random_state=seed) for seed in (0, 1)]
    naive = NaiveEnsembleModel(members).fit(wave())
    mean = np.mean([member.predict(4).values() for member in naive.forecasting_models], axis=0)
    assert_allclose(naive.predict(4).values(), mean)
    learnt = RegressionEnsembleModel([tiny(model_class)], regression_train_n_points=8).fit(wave())
    for ensemble in (naive, learnt):
        ensemble.save(tmp_path / "ensemble.pkl")
        assert ensemble.load(tmp_path / "ensemble.pkl").predict(4) == ensemble.predict(4)


@pytest.mark.parametrize("wrapper", [ConformalNaiveModel, ConformalQRModel])
def test_conformal_wrappers_give_intervals_and_survive_saving(fitted, inputs, wrapper, tmp_path):
    model = wrapper(fitted, [0.1, 0.5, 0.9], cal_num_samples=20, random_state=0)
    options = {"predict_likelihood_parameters": True, "random_state": 0, **inputs}
    interval = model.predict(2, **options)
    assert (np.diff(interval.values().reshape(2, 2, 3)) > 0).all()
    model.save(tmp_path / "conformal.pkl")
    assert wrapper.load(tmp_path / "conformal.pkl").predict(2, **options) == interval


@pytest.mark.parametrize("precision", ["bf16-mixed", "16-mixed", "64-true"])
@pytest.mark.filterwarnings("ignore:.*AMP with fp16")
def test_other_precisions_train_and_survive_copying(model_class, tiny, inputs, precision):
    model = tiny(model_class, pl_trainer_kwargs={"precision": precision})
    model.fit(**inputs, **{f"val_{name}": value for name, value in inputs.items()})
    assert all(value.isfinite() for value in model.trainer.callback_metrics.values())
    assert np.abs(model.predict(4).values() - 10).max() < 2
    assert copy.deepcopy(model).predict(4) == model.predict(4)


@pytest.mark.parametrize(("freq", "season"), [(3, 1), ("D", 7), ("MS", 12), ("B", 5), ("W", 52)])
def test_any_time_index_works(model_class, tiny, wave, freq, season):
    series, future = wave(length=60, freq=freq), wave(["f"], 70, freq=freq)
    model = tiny(model_class).fit(series, future_covariates=future)
    assert (model.season_length, model.seen_until) == (season, series.end_time())
    assert model.predict(6).time_index.equals(future.time_index[60:66])
    forecasts = model.historical_forecasts(
        series, future_covariates=future, start=series.time_index[55], retrain=False
    )
    assert forecasts.time_index.equals(series.time_index[55:])
