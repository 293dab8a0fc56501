"""Fit a model on simulated electricity load, backtest it, and report why a forecast is what it is.

python examples/quickstart.py
"""

from pathlib import Path

from darts_ext import FusionTransformerModel
from darts_ext.datasets import simulate_load
from darts_ext.evaluation import backtest
from darts_ext.explain import ForecastExplainer

data = simulate_load(days=500, regions=3)  # hourly MW, with weather and a calendar

print("1/3 Fitting on three regions: a week in, a day out. The last 60 days are held back.")
# Two epochs keep this short. Without `n_epochs`, the model sets its own, longer budget.
model = FusionTransformerModel(168, 24, n_epochs=2, random_state=0)
model.fit([load[: -60 * 24] for load in data.load], future_covariates=data.covariates)

print("\n2/3 Forecasting each of those 60 days from the midnight before.")
result = backtest(model, data.load, future_covariates=data.covariates, stride=24)
print(result.metrics()[["MASE", "MAE", "coverage"]].round(2))

print("\n3/3 Explaining the forecast for a public holiday.")
explainer = ForecastExplainer(model, data.load[0], background_future_covariates=data.covariates[0])
report = explainer.report(
    "report.html",
    origins="2024-07-04",
    units={"load": "MW", "temperature": "°C", "humidity": "%"},
    backtest=result,
)
print(report)
print(f"\nThe report is in {Path('report.html').resolve()}")
