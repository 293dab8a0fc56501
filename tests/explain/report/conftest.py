import pytest
from darts import TimeSeries

from darts_ext import FusionTransformerModel, InterpretableTFTModel
from darts_ext.datasets import simulate_load
from darts_ext.evaluation import backtest
from darts_ext.explain import ForecastExplainer


@pytest.fixture(scope="session")
def demo(barely_fit):
    """The simulated load, and the report on a public holiday that the model has not seen."""
    data = simulate_load(regions=1)
    load, covariates = data.load[0], data.covariates[0]
    training = load[: -30 * 24], None, covariates
    model = barely_fit(FusionTransformerModel, 48, 24, data=training, steps=300)
    report = ForecastExplainer(model, load, None, covariates).report(
        origins="2024-07-04",
        units={"load": "MW", "temperature": "°C"},
        backtest=backtest(model, load, future_covariates=covariates, stride=24),
    )
    return data, model, report


@pytest.fixture(scope="session")
def awkward_names():
    return [
        "<script>alert(1)</script>",
        r"price in $ per $\frac{a}",
        "室外温度",
        "_hidden & {{ 7 * 7 }} {name}",
        "plant.north.line_7.compressor_3." * 5,
    ]


@pytest.fixture(scope="session")
def awkward(awkward_names, noise, barely_fit):
    """A report on twelve series with fifty variables, and names that invite trouble."""
    target, *names = awkward_names
    covariates = noise([*names, *(f"sensor {i}" for i in range(45))], 110)
    values = covariates.values()[:100, :4].sum(axis=1, keepdims=True)
    panel = [
        TimeSeries(covariates.time_index[:100], values * i, components=[target])
        for i in range(1, 13)
    ]
    data = panel, None, [covariates] * 12
    model = barely_fit(InterpretableTFTModel, 8, 4, data=data, hidden_size=8)
    return ForecastExplainer(model, *data).report(
        title="</title><img src=x>",
        units="<b>$</b>",
        series_names=[f"<i>{i}</i>" for i in range(12)],
        details=1,
    )


@pytest.fixture(scope="session")
def weather(noise):
    """A target, and covariates that are zero but for the four steps after its end."""
    covariates = noise(["heat", "rain", "strike"], 204)
    values = 0 * covariates.values()
    values[200:] = 3, 2, 1
    return noise(["load"], 200), None, covariates.with_values(values)


@pytest.fixture(scope="session")
def explainer_of(formula_model, weather):
    """Explain a model that forecasts `formula(heat, rain, strike)` at each step."""

    def make(formula):
        def forward(x):
            return formula(*x.future_covariates.split(1, dim=-1))

        return ForecastExplainer(formula_model(forward, 12, 4, data=weather))

    return make


@pytest.fixture(scope="session")
def linear(explainer_of):
    return explainer_of(lambda heat, rain, strike: 500 + 20 * heat - 15 * rain - 40 * strike)
