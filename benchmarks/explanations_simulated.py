"""Do explainers find planted drivers, and how large they are?

python -m benchmarks.explanations_simulated [--cache FOLDER]
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from captum.attr import IntegratedGradients
from darts.explainability import ShapExplainer, TFTExplainer
from darts.models import TFTModel
from joblib import Memory
from sklearn.metrics import average_precision_score

from benchmarks.drivers import HORIZON, INPUT, NOISE, SIMULATIONS, TRAIN_END, Simulation
from darts_ext import FusionTransformerModel
from darts_ext.explain import Case, ForecastExplainer, methods

_SUFFIXES = {"target": "target", "past_covariate": "pastcov", "future_covariate": "futcov"}
_SHAP_BACKGROUND, _TFT_EPOCHS = 20, 12
# A case's (horizons, inputs) scores, and the (baselines, inputs) that they compare it with.
Explainer = Callable[[Case], tuple[np.ndarray, np.ndarray]]


def ours(case: Case) -> tuple[np.ndarray, np.ndarray]:
    """The default method and baseline."""
    return methods.find("integrated_gradients")(case.batch)[0].numpy(), case.baselines.numpy()


def plain_captum(case: Case) -> tuple[np.ndarray, np.ndarray]:
    """Captum's defaults: a zero baseline and 50 steps, one call per horizon."""
    method = IntegratedGradients(lambda inputs: case.function(inputs)[..., 0])
    each = [method.attribute(case.inputs[None], target=step)[0] for step in range(HORIZON)]
    return torch.stack(each).detach().numpy(), np.zeros((1, len(case.inputs)))


def shap_explainer(model: Any, data: dict[str, Any]) -> Explainer:
    """Darts' `ShapExplainer`, with its default permutation method."""
    explainer = ShapExplainer(model, background_num_samples=_SHAP_BACKGROUND, batch_size=1024)
    names = pd.Index(explainer.explainer.feature_names)

    def explain(case: Case) -> tuple[np.ndarray, np.ndarray]:
        inputs = zip(case.layout.variable, case.layout.kind, case.layout.lag, strict=True)
        own = [f"{name}_{_SUFFIXES[kind]}_lag{lag}" for name, kind, lag in inputs]
        budget = max(500, 2 * len(case.inputs) + 1)  # shap's default, or the least that it accepts
        result = explainer.explain_single(
            *_until(data, case), target_components=["y_q0.500"], max_evals=budget
        )
        background = pd.DataFrame(explainer.explainer.background_arr, columns=names)
        return result.get_explanation("y_q0.500")[own].values(), background[own].to_numpy()

    return explain


def tft_explainer(model: TFTModel, data: dict[str, Any]) -> Explainer:
    """Darts' `TFTExplainer`: an input's selection weight times its step's attention.

    The step being forecast counts in full, as it reaches the output through a skip connection.
    """
    explainer = TFTExplainer(model)

    def explain(case: Case) -> tuple[np.ndarray, np.ndarray]:
        result, layout = explainer.explain(*_until(data, case)), case.layout
        parts = (f"{part}coder_importance_over_time" for part in ("en", "de"))
        selection = pd.concat([result.get_explanation(part).to_dataframe() for part in parts])
        own = [f"{n}_{_SUFFIXES[k]}" for n, k in zip(layout.variable, layout.kind, strict=True)]
        steps = layout.lag + INPUT
        weights = selection.to_numpy()[steps, selection.columns.get_indexer(own)]
        attention = result.get_attention().values().T + np.eye(HORIZON, INPUT + HORIZON, INPUT)
        return weights * attention[:, steps], case.baselines.numpy()

    return explain


def score(simulation: Simulation, cases: list[Case], explain: Explainer) -> dict[str, float]:
    """Compare an explainer with the true function's change from that explainer's own baselines.

    The AUPRC ranks the covariates' steps for each horizon: by their mean absolute attribution,
    and within each forecast, where a driver's step with a true effect under the noise counts
    neither way. An effect size is the slope of the attributions against the true effects, for the
    driver that is furthest off.
    """
    layout = cases[0].layout
    cells, (found, baselines) = simulation.cells(layout), zip(*map(explain, cases), strict=True)
    pairs = zip(cases, baselines, strict=True)
    truths = np.stack([simulation.true_effects(layout, c.inputs.numpy(), b) for c, b in pairs])
    values, active = np.stack(found), np.abs(truths) > NOISE

    def precision(sizes: np.ndarray, counts: np.ndarray | bool) -> float:
        labels = np.tile(np.where(layout.kind == "target", np.nan, 0.0), (HORIZON, 1))
        np.put_along_axis(labels, cells, np.where(counts, 1.0, np.nan), axis=1)
        judged = ~np.isnan(labels)
        return average_precision_score(labels[judged], sizes[judged])

    def size(effects: np.ndarray) -> float:
        slopes = (effects * truths).sum((0, 1)) / np.square(truths).sum((0, 1))
        return float(slopes[np.abs(slopes - 1).argmax()])

    each = zip(np.abs(values), active, strict=True)
    return {
        "overall": precision(np.abs(values).mean(0), True),
        "each": float(np.mean([precision(one, counts) for one, counts in each if counts.any()])),
        "at lag": size(np.take_along_axis(values, cells[None], axis=-1)),
        "all lags": size(values @ (layout.variable[:, None] == np.array(simulation.drivers))),
    }


def measure(task: str, origins: int, seed: int, on_tft: bool, peers: bool) -> pd.DataFrame:
    """Fit the fusion model or Darts' TFT on one task, and score the explainers on it."""
    simulation = SIMULATIONS[task]
    data = simulation.data(seed)
    fusion = partial(FusionTransformerModel, categorical_covariates=simulation.categorical)
    model = _darts_tft(seed) if on_tft else fusion(INPUT, HORIZON, random_state=seed)
    model.fit(**data | {"series": data["series"][:TRAIN_END]}, verbose=False)
    given = data["series"], data.get("past_covariates"), data["future_covariates"]
    chosen = simulation.origins(data, origins, seed)
    cases = list(ForecastExplainer(model).cases(*given, origins=chosen))

    np.random.seed(seed)  # noqa: NPY002 (ShapExplainer draws from the global state)
    explainers: dict[str, Explainer] = {"darts-ext": ours}
    if peers and on_tft:
        explainers["TFTExplainer"] = tft_explainer(model, data)
    elif peers:
        explainers |= {"ShapExplainer": shap_explainer(model, data), "Captum": plain_captum}
    table = pd.DataFrame({name: score(simulation, cases, one) for name, one in explainers.items()})
    errors = [(case.forecast(case.inputs) - case.truth).abs().mean() for case in cases]
    return table.T.assign(MAE=np.mean(errors))


def _darts_tft(seed: int) -> TFTModel:
    return TFTModel(
        INPUT,
        HORIZON,
        n_epochs=_TFT_EPOCHS,
        batch_size=128,
        dropout=0.0,
        skip_interpolation=True,
        loss_fn=torch.nn.L1Loss(),
        optimizer_kwargs={"lr": 2e-2},
        lr_scheduler_cls=torch.optim.lr_scheduler.CosineAnnealingLR,
        lr_scheduler_kwargs={"T_max": _TFT_EPOCHS},
        pl_trainer_kwargs={"enable_progress_bar": False},
        random_state=seed,
    )


def _until(data: dict[str, Any], case: Case) -> tuple[Any, Any, Any]:
    series = data["series"].drop_after(case.origin)[-INPUT:]
    return series, data.get("past_covariates"), data["future_covariates"]


def _table(results: pd.DataFrame) -> str:
    """A row per task: the model's error, then each explainer's AUPRC and effect size."""
    auprc = results.apply(lambda row: f"{row['overall']:.2f} ({row['each']:.2f})", axis=1)
    size = results.apply(lambda row: f"{row['at lag']:.0%} ({row['all lags']:.0%})", axis=1)
    sizes = size.unstack(sort=False).drop(columns="TFTExplainer", errors="ignore")  # it has no unit
    errors = results["MAE"].groupby(level=0, sort=False).first()
    parts = [errors, auprc.unstack(sort=False).add_prefix("AUPRC, "), sizes.add_prefix("Effect, ")]
    return pd.concat(parts, axis=1).rename_axis("Task").to_markdown(floatfmt=".3f")


def main() -> None:
    """Print the tables of docs/trust.md: the fusion model's, then that of Darts' TFT."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", help="a folder for finished tasks, to resume from")
    parser.add_argument("--tasks", nargs="+", choices=list(SIMULATIONS), default=list(SIMULATIONS))
    parser.add_argument("--models", nargs="+", choices=["fusion", "tft"], default=["fusion", "tft"])
    parser.add_argument("--peers", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--origins", type=int, default=24)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    run = Memory(given.cache, verbose=0).cache(measure)
    for model in given.models:
        settings = given.origins, given.seed, model == "tft", given.peers
        results = pd.concat({task: run(task, *settings) for task in given.tasks})
        print(_table(results), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
