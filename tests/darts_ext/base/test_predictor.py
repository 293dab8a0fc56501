"""Where a forecast runs, and that calls do not disturb one another."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from darts_ext.base.predictor import _device
from darts_ext.base.train.trainer import trainer_settings


@pytest.mark.parametrize(
    ("settings", "device"),
    [({"devices": [2]}, "cuda:2"), ({}, "cuda"), ({"accelerator": "cpu"}, "cpu")],
)
def test_a_forecast_runs_on_the_device_that_the_user_named(tiny, monkeypatch, settings, device):
    model = tiny(pl_trainer_kwargs=settings)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert _device(trainer_settings(model.trainer_params, None)) == torch.device(device)


def test_an_apple_gpu_is_refused_with_the_reason(tiny, wave):
    with pytest.raises(ValueError, match="no float64"):
        tiny(pl_trainer_kwargs={"accelerator": "mps"}).fit(wave())


def test_calls_from_several_threads_each_get_their_own_result(tiny, wave):
    series = wave()
    model = tiny().fit(series)
    jobs = [
        lambda: model.predict(9),
        lambda: model.predict(2, predict_likelihood_parameters=True),
        lambda: model.predict(6, num_samples=20, random_state=1),
        lambda: model.predict(4, num_samples=5, mc_dropout=True, random_state=2),
        lambda: model.historical_forecasts(series, forecast_horizon=3, retrain=False),
    ]
    expected = [job() for job in jobs]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda job: job(), jobs * 12)) == expected * 12
