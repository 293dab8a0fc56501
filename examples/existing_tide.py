"""Explain a model that you already have: Darts' own TiDE, behind its scalers.

python examples/existing_tide.py
"""

from darts.dataprocessing.transformers import Scaler
from darts.models import TiDEModel
from darts.utils.likelihood_models import QuantileRegression

from darts_ext.datasets import simulate_load
from darts_ext.explain import ForecastExplainer

data = simulate_load(days=200, regions=1)
load, covariates = data.load[0].astype("float32"), data.covariates[0].astype("float32")

# Plain Darts, as you would have written it anyway.
load_scaler, covariate_scaler = Scaler(), Scaler()
model = TiDEModel(
    72,
    24,
    likelihood=QuantileRegression([0.1, 0.5, 0.9]),
    use_reversible_instance_norm=True,
    n_epochs=10,
    random_state=0,
)
model.fit(
    load_scaler.fit_transform(load), future_covariates=covariate_scaler.fit_transform(covariates)
)

# Told about the scalers, the explainer answers in MW.
scalers = {"series": load_scaler, "future_covariates": covariate_scaler}
explainer = ForecastExplainer(model, data_transformers=scalers)
print(explainer.explain(horizons=[1, 12, 24]).by_variable().round(1).T)
last_week = load.time_index[-7 * 24 :: 24]
print(explainer.faithfulness(origins=last_week, reduce="mean")[["aopc", "vs_random"]].round(1))

report = explainer.report("tide.html", units={"load": "MW", "temperature": "°C", "humidity": "%"})
print(report, "\nThe report is in tide.html", sep="\n")
