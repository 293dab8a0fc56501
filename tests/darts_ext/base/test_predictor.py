"""Where a forecast runs."""

import pytest
import torch

from darts_ext.base.predictor import runner_for


@pytest.mark.parametrize(
    ("settings", "device"),
    [({"devices": [2]}, "cuda:2"), ({}, "cuda"), ({"accelerator": "cpu"}, "cpu")],
)
def test_a_forecast_runs_on_the_device_that_the_user_named(tiny, monkeypatch, settings, device):
    model = tiny(pl_trainer_kwargs=settings)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert runner_for(model, None, None).device == torch.device(device)
