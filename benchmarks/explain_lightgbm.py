"""Explaining LightGBM: the time beside Darts' ShapExplainer, and the distance from TreeSHAP.

Run as ``python -m benchmarks.explain_lightgbm FOLDER``.
"""

import argparse
import copy
import logging
import time
import timeit
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import shap
import torch
from darts.explainability import ShapExplainer
from darts.models import LightGBMModel

from benchmarks import data
from darts_ext.adapters.fitted.flat_inputs import FUTURE, TARGET
from darts_ext.explain import ForecastExplainer
from darts_ext.explain.cases.batch import Case

TRAINING_DAYS, FORECASTS, COMPARED = 120, 50, 5


def cpu_seconds(job: Callable[[Any], Any], model: LightGBMModel) -> float:
    """Time a job on copies of a model, so that it finds nothing cached; the median of three."""
    copies = [copy.deepcopy(model) for _ in range(3)]
    times = timeit.repeat(lambda: job(copies.pop()), timer=time.process_time, number=1, repeat=3)
    return float(np.median(times))


def tree_shap(estimators: list[Any], case: Case) -> np.ndarray:
    """Return the shap package's ``(horizons, inputs)`` against the case's baselines."""
    places = torch.cat(
        [case.layout.places(TARGET).flatten(), case.layout.places(FUTURE)[-24:].flatten()]
    )
    values = np.zeros((len(estimators), len(case.layout)))
    for horizon, estimator in enumerate(estimators):
        peer = shap.TreeExplainer(
            estimator, case.baselines[:, places].numpy(), feature_perturbation="interventional"
        )
        row = case.inputs[None, places].numpy()
        values[horizon, places] = peer.shap_values(row, check_additivity=False)[0]
    return values


def measure(task: data.Task) -> dict[str, float]:
    """Fit on the last days before the test period, and explain forecasts within it."""
    [series], [future], start = task.series, task.future, task.val_end
    model = LightGBMModel(168, None, (0, 24), 24, random_state=0, n_jobs=1, verbose=-1)
    model.fit(series[start - 24 * TRAINING_DAYS : start], future_covariates=future)
    figures = {}
    for count in (1, FORECASTS):
        known, origins = series[: start + count - 1], series.time_index[start : start + count]
        last = known[-(167 + count) :]  # ShapExplainer explains every origin that its data allows
        figures[f"{count}: ours, s"] = cpu_seconds(
            lambda one: ForecastExplainer(one).explain(known, None, future, origins=origins),  # noqa: B023
            model,
        )
        figures[f"{count}: ShapExplainer, s"] = cpu_seconds(
            lambda one: ShapExplainer(one).explain(last, None, future),  # noqa: B023
            model,
        )
    explainer = ForecastExplainer(model, series, None, future)
    origins = series.time_index[start::101][:COMPARED]
    exact = np.stack(
        [tree_shap(model.model.estimators_, c) for c in explainer.cases(origins=origins)]
    )
    drivers = pd.get_dummies(explainer.cases(origins=origins).layout.groups("variable")).to_numpy(
        float
    )
    for name, options in (("exact", {}), ("64 orders", {"n_samples": 64})):
        ours = explainer.explain(origins=origins, **options).data["attribution"].values[:, :, 0]
        distance = abs((ours - exact) @ drivers).sum((1, 2)) / abs(exact @ drivers).sum((1, 2))
        figures[f"{name}: worst distance, %"] = 100 * distance.max()
    return figures


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="holds the data files")
    parser.add_argument("--tasks", nargs="+", default=["bike", "DE"])
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    table = {name: measure(data.load(name, args.folder)) for name in args.tasks}
    print(pd.DataFrame(table).round(4).to_string())


if __name__ == "__main__":
    main()
