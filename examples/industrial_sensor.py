"""Warn when a plant's energy meter will cross a threshold, given its operating state.

    python examples/industrial_sensor.py Steel_industry_data.csv

The file is the Steel Industry Energy Consumption data set, number 851 at archive.ics.uci.edu.
"""

import argparse

import pandas as pd
from darts import TimeSeries

from darts_ext import FusionTransformerModel
from darts_ext.evaluation import backtest
from darts_ext.explain import ForecastExplainer

THRESHOLD = 60  # kWh in a quarter of an hour
STATES = {"Light_Load": 1, "Medium_Load": 2, "Maximum_Load": 3}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file")
table = pd.read_csv(parser.parse_args().file)
# The rows are in order, but each day's closing 00:00 row carries the date of the day before.
table.index = pd.date_range("2018-01-01 00:15", periods=len(table), freq="15min")
usage = TimeSeries.from_series(table["Usage_kWh"].rename("usage"))
state = TimeSeries.from_series(table["Load_Type"].map(STATES).rename("state"))

model = FusionTransformerModel(
    input_chunk_length=96,
    output_chunk_length=8,
    categorical_covariates=["state"],  # planned ahead, so a future covariate
    add_encoders={"cyclic": {"future": ["hour", "dayofweek"]}},
    random_state=0,
)
model.fit(usage.split_before(0.8)[0], future_covariates=state)

result = backtest(model, usage, future_covariates=state, stride=4)
print(result.metrics(above=THRESHOLD)[["MASE", "recall", "precision", "events"]].round(2))

explainer = ForecastExplainer(model, usage, background_future_covariates=state)
worst = result.worst(1)["origin"]
print("\nThe worst forecast, had the state been another:")
print(explainer.what_if("state", origins=worst).curve().round(1))
labels = {"state": {code: name.replace("_", " ").lower() for name, code in STATES.items()}}
report = explainer.report(
    "sensor.html", origins=worst, units="kWh", labels=labels, controllable="state", backtest=result
)
print(report, "\nThe report is in sensor.html", sep="\n")
