"""Forecast a transformer's seven readings 30 days ahead, and explain its oil temperature.

    python examples/long_horizon.py ETTh1.csv

The file is in ETT-small/ at github.com/zhouhaoyi/ETDataset (Zhou et al., CC BY-ND 4.0).
"""

import argparse

from darts import TimeSeries

from darts_ext import LongHorizonTransformerModel
from darts_ext.evaluation import backtest, chronological_split
from darts_ext.explain import ForecastExplainer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file")
readings = TimeSeries.from_csv(parser.parse_args().file, time_col="date")

model = LongHorizonTransformerModel(512, 720, random_state=0)
split = chronological_split(readings, model, validation=0.2, gap=0)
model.fit(split.train, val_series=split.validation)

result = backtest(model, readings, start=split.test_start, stride=24)
print(result.errors(by="horizon", metric="MAE").loc[[96, 192, 336, 720]].round(2))

explainer = ForecastExplainer(model, readings)
report = explainer.report("long_horizon.html", target_components="OT", units="°C", backtest=result)
print(report, "\nThe report is in long_horizon.html", sep="\n")
