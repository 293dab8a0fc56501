"""Training under Lightning's DDP, with two CPU processes on loopback."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

SCRIPT = """
import pickle, sys
from pathlib import Path

import numpy as np
from darts import TimeSeries

import darts_ext
from darts_ext.base.train import averaging


def main(strategy):
    averaging.default_budget = lambda *_, **__: {
        "max_epochs": 30, "limit_train_batches": 2, "check_val_every_n_epoch": 1
    }
    averaging.PATIENCE = averaging.PATIENT_STEPS = 1
    rng = np.random.default_rng(0)
    panel = [TimeSeries.from_values(100 * size + rng.normal(size=300)) for size in range(5)]
    future = [TimeSeries.from_values(rng.normal(size=310))] * 5
    names = [name for name in darts_ext.__all__ if name.endswith("Model")]
    for name in names if strategy == "ddp" else names[:1]:
        trainer = {"accelerator": "cpu", "devices": 2, "strategy": strategy}
        # Unseeded, so that each rank starts from weights of its own.
        model = getattr(darts_ext, name)(
            12, 4, hidden_size=8, optimizer_kwargs={"lr": 0.1}, pl_trainer_kwargs=trainer
        )
        model.fit(panel, future_covariates=future, verbose=False)
        model.save(f"{name}.pt")
        state = {key: value.numpy() for key, value in model.model.state_dict().items()}
        forecasts = [one.values() for one in model.predict(4, panel, future_covariates=future)]
        result = state, forecasts, model.epochs_trained
        Path(f"{name}.{model.trainer.global_rank}.pkl").write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    main(sys.argv[1])
"""


def run(strategy, folder):
    (folder / "train.py").write_text(SCRIPT)
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    settings = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "train.py", strategy]
    result = subprocess.run(
        command, cwd=folder, env=os.environ | settings, capture_output=True, text=True, timeout=600
    )
    assert result.returncode == 0, result.stderr
    return folder


def check_complete(state, forecasts):
    np.testing.assert_allclose(np.mean(forecasts, axis=(1, 2)), 100 * np.arange(5), atol=5)
    assert (state["output.calibration"] != 1).any()


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    return run("ddp", tmp_path_factory.mktemp("ddp"))


def test_every_rank_ends_with_the_same_model_and_every_forecast(ranks, model_class):
    name = model_class.__name__
    first, second = (pickle.loads((ranks / f"{name}.{rank}.pkl").read_bytes()) for rank in (0, 1))
    np.testing.assert_equal(first, second)
    state, forecasts, epochs = first
    check_complete(state, forecasts)
    assert 1 < epochs < 30
    saved = model_class.load(ranks / f"{name}.pt").model.state_dict()
    np.testing.assert_equal({key: value.numpy() for key, value in saved.items()}, state)


def test_a_notebook_gets_the_trained_model_back_from_its_workers(tmp_path):
    (result,) = run("ddp_notebook", tmp_path).glob("*.pkl")
    check_complete(*pickle.loads(result.read_bytes())[:2])
