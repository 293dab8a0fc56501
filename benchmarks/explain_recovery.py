"""How much of a planted effect each baseline recovers, on the simulated load.

Run as ``python -m benchmarks.explain_recovery``. It needs no data files.
"""

import argparse

import numpy as np
import pandas as pd
from darts import TimeSeries
from torch import Tensor

from darts_ext import FusionTransformerModel
from darts_ext.adapters.fitted.flat_inputs import FUTURE
from darts_ext.datasets import SimulatedLoad, simulate_load
from darts_ext.explain import Case, ForecastExplainer
from darts_ext.explain.methods.integrated_gradients import attribute

HELD_BACK = 120 * 24
BASELINES = ["usual", "usual_weekday", "any_time", "window_mean"]


def found_and_true(data: SimulatedLoad, case: Case) -> np.ndarray:
    """Return ``(3, horizons, covariates)``.

    They are the attributions over the forecast period, those over all lags, and the true change.
    """
    layout, names = case.layout, list(data.covariates[0].components)

    def effects(window: np.ndarray) -> np.ndarray:
        covariates = TimeSeries(case.forecast_times, window, components=names)
        return data.true_effects(covariates, case.series)[names].values()

    def ahead(windows: Tensor) -> np.ndarray:
        return layout.split(windows)[FUTURE][..., -layout.steps :, : len(names)].numpy()

    usual = np.mean([effects(window) for window in ahead(case.baselines)], axis=0)
    found = layout.split(attribute(case.batch)[0])[FUTURE][..., : len(names)].numpy()
    period = found[:, -layout.steps :].sum(1)
    return np.stack([period, found.sum(1), effects(ahead(case.inputs)) - usual])


def recovery(model: FusionTransformerModel, data: SimulatedLoad, stride: int) -> pd.DataFrame:
    """Regress the attributions on the true changes, over the held-back days of every region."""
    explainer = ForecastExplainer(model, data.load, None, data.covariates)
    origins, rows = data.load[0].time_index[-HELD_BACK::stride], {}
    for baseline in BASELINES:
        cases = explainer.cases(origins=origins, baseline=baseline)
        *found, true = np.concatenate([found_and_true(data, case) for case in cases], axis=1)
        for lags, effect in zip(("forecast period", "all lags"), found, strict=True):
            rows[lags, baseline, "recovered %"] = 100 * (effect * true).sum(0) / (true**2).sum(0)
            rows[lags, baseline, "error %"] = 100 * abs(effect - true).sum(0) / abs(true).sum(0)
        rows["true", baseline, "mean size"] = abs(true).mean(0)
    return pd.DataFrame(rows, index=data.covariates[0].components).T.sort_index()


def main() -> None:
    """Fit the fusion model with its defaults, and print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stride", type=int, default=212, help="hours between origins")
    args = parser.parse_args()
    data = simulate_load(days=500, regions=3)
    model = FusionTransformerModel(168, 24, random_state=0)
    model.fit([load[:-HELD_BACK] for load in data.load], None, data.covariates, verbose=False)
    print(recovery(model, data, args.stride).round(1).to_string())


if __name__ == "__main__":
    main()
