"""What release 0.1.0 saved must load, forecast the same, be explained and train on."""

import hashlib
import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from darts.utils.ts_utils import series2seq

from darts_ext import FusionTransformerModel
from darts_ext.explain import Attribution, ForecastExplainer

FILES = Path(__file__).parents[2] / "fixtures" / "format_1_files"
DATA = runpy.run_path(FILES.parent / "format_1.py")
CHECKSUM = "c0b921a661d27f22437e6ae1905be1b07265a6bd12c74d06a26cbce280471b38"
FIRST = json.loads((FILES / "forecasts.json").read_text())
MORE = json.loads((FILES / "more_forecasts.json").read_text())
SAVED = dict.fromkeys(FIRST, "hours") | {
    "shops": "shops",
    "shrunk": "pair",
    "gaussian": "pair",
    "point": "pair",
}


def check_whole_job(model, data, expected, folder):
    for found, wanted in zip(DATA["forecasts"](model, data), expected, strict=False):
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5)
    given = {f"foreground_{name}": value for name, value in data.items()}
    explained = ForecastExplainer(model).explain(**given, reduce="mean").forecasts()["forecast"]
    before = model.predict(4, **data)
    means = [one.values().mean(axis=0) for one in series2seq(before)]
    np.testing.assert_allclose(explained, np.ravel(means), rtol=1e-4, atol=1e-5)
    model.save(folder / "again.pt")
    assert model.load(folder / "again.pt").predict(4, **data) == before
    after = model.fit(**data, epochs=3, verbose=False).predict(4, **data)
    assert after != before
    assert all(np.isfinite(one.values()).all() for one in series2seq(after))


def test_the_files_are_as_they_were_released():
    contents = (file.read_bytes() for file in sorted(FILES.rglob("*")) if file.is_file())
    assert hashlib.sha256(b"".join(contents)).hexdigest() == CHECKSUM


@pytest.mark.parametrize("suffix", [".pt", ""])
@pytest.mark.parametrize("name", SAVED)
def test_a_saved_model_does_its_whole_job(name, suffix, tmp_path):
    model = FusionTransformerModel.load(FILES / f"{name}{suffix}")
    check_whole_job(model, DATA[SAVED[name]](), MORE.get(name) or [[FIRST[name]]], tmp_path)


@pytest.mark.parametrize("best", [True, False])
def test_a_checkpoint_does_its_whole_job(best, tmp_path, monkeypatch):
    shutil.copytree(FILES / "runs", tmp_path / "runs")
    monkeypatch.chdir(tmp_path)
    model = FusionTransformerModel.load_from_checkpoint("checkpoint", "runs", best=best)
    check_whole_job(model, DATA["pair"](), MORE[f"checkpoint best={best}"], tmp_path)


def test_a_saved_model_drops_out_only_where_it_did():
    model, dropped = FusionTransformerModel.load(FILES / "FusionTransformerModel.pt"), []
    dropout = model.model.forecaster.network[0].dropout
    dropout.register_forward_hook(lambda _, given, __: dropped.append(given[0].ndim))
    model.predict(4, **DATA["hours"](), mc_dropout=True)
    assert set(dropped) == {2}  # the tokens' summary, and no channels


def test_a_saved_attribution_keeps_its_numbers():
    result, expected = Attribution.load(FILES / "attribution.npz"), MORE["attribution"]
    assert result.forecasts()["forecast"].tolist() == expected["forecast"]
    assert result.to_dataframe()["attribution"].tolist() == expected["attribution"]
    change = result.forecasts().eval("forecast - baseline_forecast")
    np.testing.assert_allclose(result.by_variable().sum(axis=1), change, atol=0.02)
