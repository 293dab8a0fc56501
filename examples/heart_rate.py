"""Find which single readings of a physiological signal a forecast rests on.

    python examples/heart_rate.py heart_rate.csv

The file is in datasets/ at github.com/unit8co/darts. It has no timestamps, so steps are counted.
"""

import argparse

import pandas as pd
from darts import TimeSeries

from darts_ext import FusionTransformerModel
from darts_ext.explain import ForecastExplainer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file")
pulse = TimeSeries.from_dataframe(pd.read_csv(parser.parse_args().file))

model = FusionTransformerModel(60, 10, patch_length=4, difference=True, random_state=0)
explainer = ForecastExplainer(model.fit(pulse))

steps = {
    method: explainer.explain(method=method, by="step", reduce="mean").to_dataframe()
    for method in ("integrated_gradients", "occlusion")
}
table = pd.DataFrame({name: one.set_index("lag")["attribution"] for name, one in steps.items()})
table["attention"] = explainer.attention().by_step().iloc[0]  # projected back from its patches
print(table.sort_values("integrated_gradients", key=abs, ascending=False).head().round(3))

report = explainer.report("heart_rate.html", units="bpm")
print(report, "\nThe report is in heart_rate.html", sep="\n")
