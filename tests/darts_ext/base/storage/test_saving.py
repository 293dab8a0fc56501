"""Both file formats: nothing is lost, nothing is run, and damage is noticed."""

import copy
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from darts.dataprocessing.transformers import Scaler
from darts.models.forecasting.torch_forecasting_model import TorchForecastingModel
from darts.utils.likelihood_models import GaussianLikelihood
from darts.utils.serialization import safe_globals
from darts.utils.serialization.base import UnpicklingError

from darts_ext import DamagedFileError
from darts_ext.base.model import BaseModel

both_formats = pytest.mark.parametrize("save", ["save", "save_safetensors"])

NEW_PROCESS = """
import pickle, sys
from pathlib import Path
from darts.models.forecasting.torch_forecasting_model import TorchForecastingModel
from darts_ext.explain import ForecastExplainer

folder = Path(sys.argv[1])
data, expected = pickle.loads((folder / "expected.pkl").read_bytes())
for name, forecast in expected.items():
    model = TorchForecastingModel.load(str(folder / f"{name}.pt"))
    assert model.predict(4) == model.load(folder / name).predict(4, **data) == forecast
    explained = ForecastExplainer(model).explain(horizons=[1]).forecasts()["forecast"]
    assert abs(explained - forecast.values()[0]).max() < 1e-4
print(len(expected))
"""


def weekend(index):
    return index.dayofweek > 4


def reloaded(model, save, path):
    getattr(model, save)(path)
    return BaseModel.load(path)


def quantiles(model, **data):
    return model.predict(4, predict_likelihood_parameters=True, **data)


@pytest.fixture
def model(fit_once, tiny):
    return fit_once(type(tiny()))


def test_a_new_process_loads_and_explains_under_safe_loading(fit_once, inputs, tmp_path):
    expected = {}
    for model_class in (c for c in BaseModel.__subclasses__() if "darts_ext" in c.__module__):
        model, name = fit_once(model_class), model_class.__name__
        model.save(tmp_path / f"{name}.pt")
        model.save_safetensors(tmp_path / name)
        expected[name] = model.predict(4)
    (tmp_path / "expected.pkl").write_bytes(pickle.dumps((inputs, expected)))
    command = [sys.executable, "-c", NEW_PROCESS, tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.stdout == "3\n", result.stderr


@both_formats
def test_calibration_and_statistics_survive_saving_twice(model_class, tiny, inputs, tmp_path, save):
    model = tiny(model_class, n_epochs=2)
    validation = {f"val_{name}": [one] * 4 for name, one in inputs.items()}  # enough to calibrate
    model.fit(**inputs, **validation, load_best=True)
    twice = reloaded(reloaded(model, save, tmp_path / "first"), save, tmp_path / "second")
    assert quantiles(twice, **inputs) == quantiles(model)
    assert (twice.schema, twice.seen_until) == (model.schema, model.seen_until)
    assert (twice.model.output.calibration != 1).any()


@both_formats
@pytest.mark.parametrize(
    "arguments",
    [
        {"loss_fn": torch.nn.HuberLoss(delta=0.3), "horizon_weights": np.array([4, 3, 2, 1])},
        {"likelihood": GaussianLikelihood(beta_nll=0.5), "optimizer_cls": torch.optim.RMSprop},
        {"enable_finetuning": {"freeze": ["*.network.*"]}, "difference": True},
        {"add_encoders": {"position": {"past": ["relative"]}, "holidays": {"future": ["DE"]}}},
    ],
    ids=["loss", "likelihood", "frozen", "encoders"],
)
def test_a_loaded_model_forecasts_and_trains_on_as_the_original_does(
    tiny, wave, tmp_path, save, arguments
):
    model = tiny(**arguments).fit(wave())
    loaded = reloaded(model, save, tmp_path / "model")
    assert loaded.predict(4, wave()) == model.predict(4)
    for one in (model, loaded):
        one._random_instance = np.random.RandomState(0)
        one.fit(wave(seed=1), verbose=False)
    assert loaded.predict(4) == model.predict(4)


def test_a_checkpoint_keeps_the_loss_and_the_frozen_layers(tiny, wave, tmp_path):
    place = {"model_name": "run", "work_dir": tmp_path}
    frozen = {"freeze": ["*.network.*"]}
    model = tiny(
        loss_fn=torch.nn.L1Loss(), enable_finetuning=frozen, save_checkpoints=True, **place
    )
    module = model.fit(wave()).load_from_checkpoint(**place, best=False).model
    assert type(module.output.criterion) is torch.nn.L1Loss
    assert not any(weight.requires_grad for weight in module.forecaster.network.parameters())


def test_tensorboard_and_numpy_arguments_load_safely(tiny, wave, tmp_path):
    place = {"model_name": "run", "work_dir": tmp_path}
    model = tiny(window=np.array([12, 4]), log_tensorboard=True, save_checkpoints=True, **place)
    model.fit(wave(), val_series=wave(seed=1))
    loaded = model.load_from_checkpoint(**place)
    assert loaded.predict(4) == model.predict(4)
    assert loaded.trainer_params["logger"].log_dir == model.trainer.logger.log_dir


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_has_its_own_network_and_leaves_the_random_state(model, clone):
    state = torch.get_rng_state()
    twin = clone(model)
    assert twin.model is not model.model
    assert twin.predict(4) == model.predict(4)
    assert torch.get_rng_state().equal(state)


def test_clean_and_safetensors_files_hold_no_training_value(model, inputs, tmp_path):
    model.save(tmp_path / "whole.pt")
    model.save(tmp_path / "clean.pt", clean=True)
    model.save_safetensors(tmp_path)
    value = inputs["series"].values()[5, 0].tobytes()
    assert [file.name for file in tmp_path.iterdir() if value in file.read_bytes()] == ["whole.pt"]
    clean = TorchForecastingModel.load(str(tmp_path / "clean.pt"))
    assert clean.predict(4, **inputs) == model.predict(4)


def test_a_clean_model_trains_on_without_writing_files(model, inputs, tmp_path, monkeypatch):
    model.save(tmp_path / "clean.pt", clean=True)
    monkeypatch.chdir(tmp_path)
    assert BaseModel.load("clean.pt").fit(**inputs, verbose=False).epochs_trained == 1
    assert len(list(tmp_path.iterdir())) == 2


def test_an_unfitted_model_saves_its_settings_but_has_no_weights(tiny, wave, tmp_path):
    assert len(reloaded(tiny(), "save", tmp_path / "new.pt").fit(wave()).predict(4)) == 4
    with pytest.raises(ValueError, match="no weights"):
        tiny().save_safetensors(tmp_path)
    with pytest.raises(ValueError, match="no weights"):
        tiny().load_weights(tmp_path / "new.pt")


def test_weights_that_do_not_fit_are_refused_and_change_nothing(model, tiny, wave, tmp_path):
    model.save_safetensors(tmp_path)
    other = tiny(hidden_size=4).fit(wave())
    before = other.predict(4)
    with pytest.raises(ValueError, match="hidden_size=4, should be hidden_size=8"):
        other.load_weights(tmp_path)
    with pytest.raises(RuntimeError, match="size mismatch"):
        other.load_weights(tmp_path, load_encoders=False, skip_checks=True)
    assert other.predict(4) == before


@pytest.mark.parametrize(("save", "renames"), [("save", 0), ("save_safetensors", 1)])
def test_an_interrupted_save_leaves_the_earlier_model(
    model, inputs, tiny, wave, tmp_path, monkeypatch, save, renames
):
    getattr(model, save)(tmp_path / "model")
    other, replace, allowed = tiny().fit(wave()), Path.replace, [True] * renames

    def interrupted(source, target):
        if not allowed:
            raise KeyboardInterrupt
        return allowed.pop() and replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", interrupted)
        getattr(other, save)(tmp_path / "model")
    assert BaseModel.load(tmp_path / "model").predict(4, **inputs) == model.predict(4)
    assert reloaded(other, save, tmp_path / "model").predict(4, wave()) == other.predict(4)
    assert len([file for file in tmp_path.rglob("*") if file.is_file()]) == 2


def flipped(content, share):
    at = int(share * len(content))
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


@both_formats
def test_damage_is_noticed(model, tmp_path, save):
    getattr(model, save)(path := tmp_path / "model")
    for file in list(path.iterdir()) if path.is_dir() else [path]:
        whole = file.read_bytes()
        versions = [b"", whole[: len(whole) // 2], b"something else"]
        if file.suffix != ".json":
            versions += [flipped(whole, share) for share in (0.02, 0.5, 0.9)]
        for content in versions:
            file.write_bytes(content)
            with pytest.raises(DamagedFileError, match="is damaged"):
                BaseModel.load(path)
        file.write_bytes(whole)


@both_formats
def test_a_newer_format_is_refused(model, tmp_path, monkeypatch, save):
    with monkeypatch.context() as patch:
        for module in ("model", "storage.portable"):
            patch.setattr(f"darts_ext.base.{module}.VERSION", 99)
        getattr(model, save)(tmp_path / "model")
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        BaseModel.load(tmp_path / "model")


def test_a_function_of_the_users_loads_only_once_registered(tiny, wave, tmp_path):
    model = tiny(add_encoders={"custom": {"future": [weekend]}}).fit(wave())
    model.save(tmp_path / "model.pt")
    with safe_globals([weekend]):
        for loaded in (
            reloaded(model, "save_safetensors", tmp_path),
            model.load(tmp_path / "model.pt"),
        ):
            assert loaded.predict(4, wave()) == model.predict(4)
    with pytest.raises(UnpicklingError, match="add_safe_globals"):
        BaseModel.load(tmp_path / "model.pt")
    with pytest.raises(ValueError, match="add_safe_globals"):
        BaseModel.load(tmp_path)


def test_what_json_cannot_describe_is_refused_but_can_be_pickled(tiny, wave, tmp_path):
    encoders = {"datetime_attribute": {"future": ["hour"]}, "transformer": Scaler()}
    model = tiny(add_encoders=encoders).fit(wave())
    with pytest.raises(ValueError, match="`add_encoders` holds a Scaler"):
        model.save_safetensors(tmp_path)
    assert reloaded(model, "save", tmp_path / "model.pt").predict(4) == model.predict(4)


def test_names_and_weights_may_come_as_an_index_or_an_array(tiny, inputs, tmp_path):
    names, weights = pd.Index(["size", "town"]), np.linspace(2, 1, 4)
    model = tiny(categorical_covariates=names, horizon_weights=weights).fit(**inputs)
    loaded = reloaded(model, "save_safetensors", tmp_path)
    assert loaded.categorical_covariates == ["size", "town"]
    assert loaded.horizon_weights == weights.tolist()


def test_the_config_of_another_program_is_not_overwritten(model, tmp_path):
    (config := tmp_path / "config.json").write_text('{"port": 80}')
    with pytest.raises(FileExistsError, match="a folder of its own"):
        model.save_safetensors(tmp_path)
    assert list(tmp_path.iterdir()) == [config]
    assert config.read_text() == '{"port": 80}'


def test_a_config_cannot_reset_a_checkpoint_folder(model, tmp_path):
    model.save_safetensors(tmp_path)
    (kept := tmp_path / "run" / "checkpoints").mkdir(parents=True)
    (kept / "last.ckpt").touch()
    config = json.loads((tmp_path / "config.json").read_text())
    config["arguments"] |= {"save_checkpoints": True, "force_reset": True}
    config["arguments"] |= {"work_dir": str(tmp_path), "model_name": "run"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    BaseModel.load(tmp_path)
    assert (kept / "last.ckpt").exists()


@pytest.mark.parametrize(
    "freq",
    [
        *("ns", "ms", "15min", "bh", "cbh", "B", "C", "W-WED", "SME", "SMS", "CBME", "CBMS"),
        *("BME", "BQS", "BYE", "HYS", "WOM-2TUE", "LWOM-FRI", "RE-L-DEC-FRI", "REQ-L-DEC-FRI-1"),
        pd.offsets.CustomBusinessDay(holidays=["2024-01-15"], weekmask="Mon Tue Sat"),
        pd.DateOffset(months=2),
        pd.offsets.Easter(),
    ],
    ids=str,
)
def test_a_model_of_any_frequency_loads_safely(tiny, wave, tmp_path, freq):
    model = tiny(window=(4, 2)).fit(wave(length=30, freq=freq))
    assert reloaded(model, "save", tmp_path / "model.pt").predict(2) == model.predict(2)
