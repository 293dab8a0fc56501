import json
import subprocess
import sys
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnx
import pandas as pd
import pytest
import torch
from darts.utils.likelihood_models import GaussianLikelihood, QuantileRegression
from darts.utils.onnx import run_onnx_prediction
from onnxruntime import InferenceSession

from darts_ext import LongHorizonTransformerModel
from darts_ext.export import graph, onnx_inputs

trace_once = cache(graph.trace)


@pytest.fixture
def export(tmp_path):
    """Call `to_onnx` and load the file. Tracing is slow, so each model is traced once."""

    def run(model, **options):
        with patch("darts_ext.export.file.trace", trace_once):
            model.to_onnx(tmp_path / "model.onnx", **options)
        return InferenceSession(tmp_path / "model.onnx")

    return run


@pytest.fixture(scope="module")
def data(inputs, edited):
    """Every kind of input, with gaps, categories, tiny units and a large offset."""
    series = inputs["series"].with_values(inputs["series"].values() * [1e-9, 1] + [0, 1e9])
    future = edited(inputs["future_covariates"], slice(None), np.arange(120) % 3 * 5, column=1)
    return {
        "series": edited(series, [*range(60, 66), 90, 99], np.nan),
        "past_covariates": edited(inputs["past_covariates"], slice(70, 77), np.nan),
        "future_covariates": edited(future, [80, 101], np.nan),
    }


@pytest.fixture(scope="module")
def model(tiny, model_class, data):
    options = {"categorical_covariates": ["wind"], "known_ahead": {"heat": 2}, "season_length": 6}
    options |= {"calendar": True, "members": 2 if model_class is LongHorizonTransformerModel else 1}
    if model_class is LongHorizonTransformerModel:
        options["likelihood"] = QuantileRegression([0.05, 0.25, 0.5, 0.75, 0.95])
        options["pl_trainer_kwargs"] = {"precision": "64-true"}
    return tiny(model_class, (18, 4), hidden_size=32, **options).fit(**data)


def windows(data, count):
    """Return `count` cuts of the data. Every other one has a label that training never saw."""
    unseen = data["series"].with_static_covariates(pd.DataFrame({"size": [2.0], "town": ["Bern"]}))
    series = [(data["series"], unseen)[cut % 2][: 100 - cut] for cut in range(count)]
    return {name: [one] * count for name, one in data.items()} | {"series": series}


def error_in_spreads(session, model, many):
    [prediction] = session.run(None, onnx_inputs(session, **many))
    forecasts = model.predict(4, **many, predict_likelihood_parameters=True)
    expected = np.stack([one.values() for one in forecasts]).reshape(prediction.shape)
    return np.abs(prediction - expected) / np.nanstd(many["series"][0].values(), axis=0)[:, None]


@pytest.mark.parametrize("count", [1, 2, 40])
def test_the_runtime_matches_predict_at_any_batch_size(count, model, data, export):
    assert error_in_spreads(export(model), model, windows(data, count)).max() < 1e-4


@pytest.mark.parametrize(("precision", "tolerance"), [("float16", 0.02), ("int8", 0.1)])
def test_a_lower_precision_is_smaller_and_close(
    precision, tolerance, model, data, export, tmp_path
):
    export(model)
    full = (tmp_path / "model.onnx").stat().st_size
    session = export(model, precision=precision)
    assert (tmp_path / "model.onnx").stat().st_size < 0.8 * full
    assert 1e-4 < error_in_spreads(session, model, windows(data, 40)).max() < tolerance
    assert (np.diff(session.run(None, onnx_inputs(session, **data))[0]) >= 0).all()


def test_the_file_is_valid_and_names_its_inputs_but_not_this_machine(model, export, tmp_path):
    entry = json.loads(export(model).get_modelmeta().custom_metadata_map["darts_ext"])
    assert entry["format_version"] == 2
    assert entry["schema"]["future"] == ["heat", "wind", "time of day (sin)", "time of day (cos)"]
    assert entry["schema"]["categories"] == {"wind": [0, 5, 10], "town": ["Zürich"]}
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    assert str(Path(graph.__file__).parent).encode() not in (tmp_path / "model.onnx").read_bytes()


def test_inputs_in_the_wrong_order_are_refused(model, data, export):
    with pytest.raises(ValueError, match="order"):
        onnx_inputs(export(model), **data | {"series": data["series"][["b", "a"]]})


@pytest.mark.parametrize(
    ("options", "n"),
    [
        ({"likelihood": GaussianLikelihood(), "output_chunk_shift": 2}, 4),
        ({"loss_fn": torch.nn.L1Loss()}, 8),
    ],
    ids=["gaussian", "point"],
)
def test_darts_own_helper_runs_a_reloaded_float32_model(options, n, tiny, wave, export, tmp_path):
    series = (wave() * 1e5).astype("float32")
    tiny(**options).fit(series).save(tmp_path / "model.pt")
    model = LongHorizonTransformerModel.load(tmp_path / "model.pt")
    expected = model.predict(n, predict_likelihood_parameters=model.likelihood is not None)
    for precision, tolerance in (("float32", 1e-5), ("float16", 5e-3)):
        forecast = run_onnx_prediction(n, export(model, precision=precision), series, verbose=False)
        assert forecast.time_index.equals(expected.time_index)
        assert forecast.components.equals(expected.components)
        assert forecast.values() == pytest.approx(expected.values(), rel=tolerance)
    assert export(model, dtype="float64").get_inputs()[0].type == "tensor(double)"


def test_a_failed_export_keeps_the_earlier_file(tiny, fit_once, tmp_path):
    path, model = tmp_path / "model.onnx", fit_once(LongHorizonTransformerModel)
    path.write_text("earlier")
    with pytest.raises(ValueError, match="not fitted"):
        tiny().to_onnx(path)
    with pytest.raises(ValueError, match="int8"):
        model.to_onnx(path, precision="int4")
    with pytest.raises(TypeError, match="no_such_option"):
        model.to_onnx(path, no_such_option=1)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_the_extras_are_optional_and_named_when_missing():
    script = """
import sys, pytest
sys.modules.update(dict.fromkeys(["onnx", "onnxruntime", "onnxscript", "litserve", "fastapi"]))
import darts_ext, darts_ext.explain
with pytest.raises(ImportError, match="the `onnx` extra"):
    darts_ext.FusionTransformerModel(4, 2).to_onnx()
with pytest.raises(ImportError, match="the `serve` extra"):
    import darts_ext.serving
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
