import warnings

import pytest
from darts.models import DLinearModel

from darts_ext import FusionTransformerModel
from darts_ext.datasets import simulate_load
from darts_ext.explain import HealthCallback

DATA = simulate_load(days=50, regions=1)
LOAD = DATA.load[0] / 500
COPY = LOAD.with_columns_renamed("load", "meter")


def build(model_class):
    trainer = {"enable_progress_bar": False, "enable_model_summary": False}
    return model_class(
        24,
        6,
        n_epochs=2,
        random_state=0,
        add_encoders={"cyclic": {"future": ["hour"]}},
        pl_trainer_kwargs=trainer | {"limit_train_batches": 2},
    )


@pytest.mark.parametrize("model_class", [FusionTransformerModel, DLinearModel])
def test_the_callback_warns_once_and_changes_nothing(model_class, tmp_path):
    data = {"series": LOAD[:1100], "future_covariates": COPY}
    if model_class is DLinearModel:
        data |= {"val_series": LOAD[1100:], "val_future_covariates": COPY}
    model = build(model_class)
    callback = HealthCallback.attach(model, every_n_epochs=1)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(**data)

    assert sum("'meter' may leak" in str(warning.message) for warning in caught) == 1
    assert list(callback.history) == [1, 2]
    assert callback.health.findings[0].check == "leakage"
    if "val_series" in data:
        assert callback.health.forecasts < 110  # only that period has so few origins
    assert model.predict(6) == build(model_class).fit(**data).predict(6)
    model.save(str(tmp_path / "model.pt"))
    assert model_class.load(str(tmp_path / "model.pt")).predict(6) == model.predict(6)
