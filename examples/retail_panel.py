"""Fit one model on 350 monthly sales series, and report which forecasts stand out and why.

    python examples/retail_panel.py stallion.parquet

The file is in examples/data at github.com/sktime/pytorch-forecasting. Reading it needs pyarrow.
"""

import argparse

import pandas as pd
from darts import TimeSeries

from darts_ext import InterpretableTFTModel
from darts_ext.evaluation import backtest
from darts_ext.explain import ForecastExplainer

SHOP_AND_PRODUCT = ["agency", "sku"]
PLANNED = ["price_regular", "discount_in_percent", "easter_day", "christmas"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file")
table = pd.read_parquet(parser.parse_args().file).astype(dict.fromkeys(SHOP_AND_PRODUCT, str))
table = table.sort_values([*SHOP_AND_PRODUCT, "date"])
# Shop and product become static covariates. The model embeds text as categories.
sales = TimeSeries.from_group_dataframe(table, SHOP_AND_PRODUCT, "date", "volume")
plans = TimeSeries.from_group_dataframe(
    table, SHOP_AND_PRODUCT, "date", PLANNED, drop_group_cols=SHOP_AND_PRODUCT
)

model = InterpretableTFTModel(24, 6, random_state=0)
model.fit([one[:-6] for one in sales], future_covariates=plans)
result = backtest(model, sales, future_covariates=plans)
print(result.metrics()[["MASE", "MAE", "coverage"]].round(2))

explainer = ForecastExplainer(model, sales, background_future_covariates=plans)
report = explainer.report("retail.html", origins=sales[0].time_index[-6], backtest=result)
print(report, "\nThe report is in retail.html", sep="\n")
