"""Give a model a holiday calendar, and ask why a holiday's forecast differs from a week before.

python examples/load_with_holidays.py
"""

from darts_ext import InterpretableTFTModel
from darts_ext.datasets import simulate_load
from darts_ext.explain import ForecastExplainer

data = simulate_load(regions=1)
load, weather = data.load[0], data.covariates[0][["temperature", "humidity"]]

calendar = {"holidays": {"future": ["US"]}, "cyclic": {"future": ["hour", "dayofweek"]}}
model = InterpretableTFTModel(72, 24, add_encoders=calendar, random_state=0)
model.fit(load[: -30 * 24], future_covariates=weather)

explainer = ForecastExplainer(model, load, background_future_covariates=weather)
report = explainer.report(
    "holiday.html",
    origins="2024-07-04",
    baseline="2024-06-27",  # the Thursday before
    units={"load": "MW", "temperature": "°C", "humidity": "%"},
)
print(report, "\nThe report is in holiday.html", sep="\n")
