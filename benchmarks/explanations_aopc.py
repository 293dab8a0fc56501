"""Do the inputs that each method ranks highest carry the forecast, on real data?

python -m benchmarks.explanations_aopc --data FOLDER [--cache FOLDER]
"""

import argparse

import numpy as np
import pandas as pd
from joblib import Memory

from benchmarks.data import TASKS, load
from darts_ext import FusionTransformerModel
from darts_ext.explain import Attribution, ForecastExplainer
from darts_ext.explain.rules.local_rules import WITHHELD_BELOW, local_rules
from darts_ext.explain.trust.faithfulness import faithfulness

_METHODS = ("integrated_gradients", "occlusion", "shapley")
_TASKS = ["bike", "NP", "machine_temperature"]


def fit(name: str, folder: str) -> FusionTransformerModel:
    """Fit the fusion model with its defaults."""
    task = load(name, folder)
    model = FusionTransformerModel(task.input_length, task.horizon, random_state=0)
    return model.fit(**task.fit_arguments(), verbose=False)


def measure(model: FusionTransformerModel, name: str, folder: str, origins: int) -> dict:
    """Score each method, and the rules, on forecasts from the test period."""
    task = load(name, folder)
    series, rng = task.series[0], np.random.default_rng(0)
    positions = rng.choice(np.arange(task.val_end, len(series) - task.horizon), origins, False)
    explainer = ForecastExplainer(model, task.series, None, task.future)
    chosen = series.time_index[np.sort(positions)]
    cases = explainer.cases(origins=[chosen, *[[]] * (len(task.series) - 1)])
    attributions = [Attribution.from_cases(cases, method) for method in _METHODS]
    results = {
        against: pd.DataFrame(faithfulness(cases, attributions, against=against))
        for against in ("error", "forecast")
    }
    return results | {"fidelity": [local_rules(cases, row).fidelity for row in range(len(cases))]}


def _rows(error: pd.DataFrame, forecast: pd.DataFrame) -> pd.DataFrame:
    ratio = "{:.1f}x".format
    return pd.DataFrame(
        {
            "Rise in error (95% interval)": error.apply(
                "{0.aopc:.3g} ({0.low:.3g} to {0.high:.3g})".format, axis=1
            ),
            "vs random": error["vs_random"].map(ratio),
            "Baseline filling": error["aopc_baseline"].map("{:.3g}".format),
            "Mean filling": error["aopc_mean"].map("{:.3g}".format),
            "Change in forecast vs random": forecast["vs_random"].map(ratio),
        }
    )


def main() -> None:
    """Print the figures behind docs/trust.md."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="the folder of the downloaded files")
    parser.add_argument("--cache", help="a folder for models and results, to resume from")
    parser.add_argument("--tasks", nargs="+", choices=list(TASKS), default=_TASKS)
    parser.add_argument("--origins", type=int, default=30)
    given = parser.parse_args()
    memory, tables, notes = Memory(given.cache, verbose=0), {}, []
    for name in given.tasks:
        model = memory.cache(fit)(name, given.data)
        result = memory.cache(measure, ignore=["model"])(model, name, given.data, given.origins)
        tables[name] = _rows(result["error"], result["forecast"])
        fidelity = pd.Series(result["fidelity"])
        notes.append(
            f"{name}: rules for {fidelity.ge(WITHHELD_BELOW).mean():.0%} of the forecasts, "
            f"median fidelity {fidelity.median():.2f}"
        )
    table = pd.concat(tables, names=["Data", "Method"]).reset_index()
    print(table.to_markdown(index=False, disable_numparse=True), "", *notes, sep="\n")


if __name__ == "__main__":
    main()
