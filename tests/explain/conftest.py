import numpy as np
import pandas as pd
import pytest
import torch
from darts import TimeSeries
from darts.models import TFTModel, TiDEModel
from darts.models.forecasting.pl_forecasting_module import PLForecastingModule
from darts.models.forecasting.torch_forecasting_model import MixedCovariatesTorchModel
from darts.utils.data.torch_datasets.utils import PLModuleOutput
from darts.utils.likelihood_models import QuantileRegression

from darts_ext import FusionTransformerModel


class FormulaModule(PLForecastingModule):
    def __init__(self, formula, **kwargs):
        super().__init__(**kwargs)
        self.formula = formula
        self.unused = torch.nn.Parameter(torch.zeros(()))

    def forward(self, x_in):
        values = self.formula(x_in) + 0 * self.unused
        return PLModuleOutput(values if self.likelihood else values[..., None])


class FormulaModel(MixedCovariatesTorchModel):
    """A Darts model whose forecast, (batch, horizon, components), is a known formula."""

    def __init__(
        self, formula, input_chunk_length, output_chunk_length, output_chunk_shift=0, **kwargs
    ):
        params = {name: value for name, value in self.model_params.items() if name != "formula"}
        super().__init__(**self._extract_torch_model_params(**params))
        self.pl_module_params = self._extract_pl_module_params(**params)
        self.formula = formula
        self._considers_static_covariates = True

    def _create_model(self, train_sample):
        return FormulaModule(self.formula, **self.pl_module_params)

    @property
    def supports_static_covariates(self):
        return True


def _noise(names, length=300, seed=0, freq="h", start="2024-01-01", static=None):
    values = np.random.default_rng(seed).normal(size=(length, len(names)))
    if isinstance(freq, int):
        times = pd.RangeIndex(10, 10 + freq * length, freq)
    else:
        times = pd.date_range(start, periods=length, freq=freq)
    static = None if static is None else pd.DataFrame(static)
    return TimeSeries(times, values, components=names, static_covariates=static)


def _barely_fit(model_class, *args, data, steps=1, **kwargs):
    trainer = {"max_steps": steps, "enable_model_summary": False, "enable_progress_bar": False}
    kwargs = {"random_state": 0, "pl_trainer_kwargs": trainer | {"accelerator": "cpu"}} | kwargs
    return model_class(*args, **kwargs).fit(*data, dataloader_kwargs={"pin_memory": False})


@pytest.fixture(scope="session")
def noise():
    """Make a TimeSeries of seeded white noise."""
    return _noise


@pytest.fixture(scope="session")
def barely_fit():
    """Build a model and train it for a few steps on `data`, a (series, past, future)."""
    return _barely_fit


@pytest.fixture(scope="session")
def formula_model():
    """Make a fitted model that forecasts `formula(PLModuleInput)`."""
    return lambda formula, *args, **kwargs: _barely_fit(FormulaModel, formula, *args, **kwargs)


@pytest.fixture(scope="session")
def noise_data():
    """Two targets with a static covariate, a past covariate and two future covariates."""
    return (
        _noise(["load", "price"], static={"size": [2.0]}),
        _noise(["wind"], 340, seed=1),
        _noise(["heat", "rain"], 340, seed=2),
    )


@pytest.fixture(scope="session")
def quantile_tide(noise_data):
    """A TiDE with instance normalisation, 24 in and 4 out, that kept `noise_data`."""
    return _barely_fit(
        TiDEModel,
        24,
        4,
        data=noise_data,
        hidden_size=16,
        use_reversible_instance_norm=True,
        likelihood=QuantileRegression([0.1, 0.5, 0.9]),
    )


@pytest.fixture(scope="session")
def assert_adds_up():
    """Check that baseline forecast plus attributions gives `expected`, within 1% of the gap."""

    def check(attribution, expected):
        data = attribution.data
        expected = np.reshape(expected, data["forecast"].shape)
        np.testing.assert_allclose(data["forecast"], expected, rtol=1e-4, atol=1e-5)
        gap = abs(data["forecast"] - data["baseline_forecast"]).mean("horizon").values[:, None]
        total = data["baseline_forecast"] + data["attribution"].sum("input", skipna=False)
        assert (np.abs(total.values - expected) < 0.01 * gap).all()

    return check


@pytest.fixture(scope="session")
def heat_model(formula_model, noise):
    """24 in, 4 out: three times `heat`, less the load a day before. `rain` is unused."""

    def formula(x):
        return 3 * x.future_covariates[..., :1] - x.past_target[:, :4]

    future = noise(["heat", "rain"], 340, seed=2)
    heat, load = future.values()[:300, :1], np.zeros((300, 1))
    for step in range(300):
        load[step] = 3 * heat[step] - (load[step - 24] if step >= 24 else 0)
    return formula_model(formula, 24, 4, data=(noise(["load"]).with_values(load), None, future))


@pytest.fixture(scope="session")
def fusion(noise_data):
    """A barely trained fusion model, 48 in and 4 out, with two layers and patches of 4 steps."""
    sizes = {"num_layers": 2, "patch_length": 4, "kernel_sizes": (3, 7, 15)}
    return _barely_fit(FusionTransformerModel, 48, 4, data=noise_data, steps=2, **sizes)


@pytest.fixture(scope="session")
def darts_tft(noise_data):
    """A barely trained Darts `TFTModel`, 24 in and 4 out."""
    return _barely_fit(TFTModel, 24, 4, data=noise_data, hidden_size=8, add_relative_index=True)
