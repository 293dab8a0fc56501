"""How fast and how large explanations are, beside plain Captum and Darts' ShapExplainer.

Run as ``python -m benchmarks.explain_speed``. It needs no data files.
"""

import argparse
import logging
import multiprocessing
import resource
import time
import warnings
from functools import cache
from typing import Any

import pandas as pd
import torch
from captum.attr import IntegratedGradients
from darts import TimeSeries
from darts.explainability import ShapExplainer
from darts.models import TiDEModel
from darts.models.forecasting.torch_forecasting_model import TorchForecastingModel
from torch import Tensor

from benchmarks.timing import cpu_timed
from darts_ext import FusionTransformerModel, InterpretableTFTModel, LongHorizonTransformerModel
from darts_ext.datasets import simulate_load
from darts_ext.explain import Case, ForecastExplainer

MODELS = {
    "TiDE": (TiDEModel, {"use_reversible_instance_norm": True}),
    "fusion": (FusionTransformerModel, {}),
    "TFT": (InterpretableTFTModel, {}),
    "long horizon": (LongHorizonTransformerModel, {}),
}


@cache
def data() -> tuple[TimeSeries, TimeSeries]:
    """Return a standardised hourly load and its four covariates."""
    simulated = simulate_load(days=200, regions=1)
    tables = simulated.load[0].to_dataframe(), simulated.covariates[0].to_dataframe()
    load, covariates = (
        TimeSeries.from_dataframe(((table - table.mean()) / table.std()).astype("float32"))
        for table in tables
    )
    return load, covariates


@cache
def fitted(name: str, steps: int, length: int = 168, horizon: int = 24) -> TorchForecastingModel:
    """Train a model of width 64 on ten covariates, six of them from the calendar."""
    model_class, options = MODELS[name]
    model = model_class(
        length,
        horizon,
        hidden_size=64,
        batch_size=64,
        add_encoders={"cyclic": {"future": ["hour", "dayofweek", "month"]}},
        random_state=0,
        pl_trainer_kwargs={"max_steps": steps, "enable_model_summary": False, "accelerator": "cpu"},
        **options,
    )
    return model.fit(data()[0], future_covariates=data()[1], verbose=False)


def captum_per_horizon(case: Case) -> Tensor:
    """One Captum call per horizon at 50 steps, on the same function and baselines."""
    method = IntegratedGradients(lambda inputs: case.function(inputs)[..., 0])
    inputs = case.inputs.expand_as(case.baselines)
    horizons = range(case.function.shape[0])
    return torch.stack([method.attribute(inputs, case.baselines, h).mean(0) for h in horizons])


def against_captum(model: TorchForecastingModel, baseline: Any, origins: pd.Index) -> pd.Series:
    """Time both on each origin, and compare ours with a 256-step run."""
    explainer, rows = ForecastExplainer(model), []
    explainer.explain(reduce="mean")  # the first call imports and allocates
    for origin in origins:
        request = {"origins": origin, "baseline": baseline}
        seconds, result = cpu_timed(explainer.explain, **request)
        ours, exact = result.data, explainer.explain(**request, n_steps=256).data["attribution"]
        gap = abs(ours["forecast"] - ours["baseline_forecast"]).mean()
        distance = abs(ours["attribution"] - exact).sum("input") / abs(exact).sum("input")
        rows.append(
            {
                "seconds": seconds,
                "Captum seconds": cpu_timed(captum_per_horizon, explainer.cases(**request)[0])[0],
                "worst completeness %": 100 * float(abs(ours["completeness_error"]).max() / gap),
                "worst distance from 256 steps %": 100 * float(distance.max()),
            }
        )
    table = pd.DataFrame(rows)
    summary = table.agg({name: "max" if "worst" in name else "mean" for name in table})
    summary["speed-up"] = summary["Captum seconds"] / summary["seconds"]
    return summary


def against_shap(model: TorchForecastingModel) -> pd.Series:
    """Time one forecast, every horizon, from building the explainer on."""
    load, covariates = data()
    last = load[-model.input_chunk_length :]
    ours, result = cpu_timed(lambda: ForecastExplainer(model).explain(last, None, covariates))
    fewest = 2 * result.data.sizes["input"] + 1  # shap's default is too few for so many inputs
    peer, _ = cpu_timed(
        lambda: ShapExplainer(model, batch_size=1024).explain_single(
            last, None, covariates, max_evals=fewest
        )
    )
    return pd.Series({"seconds": ours, "ShapExplainer seconds": peer, "speed-up": peer / ours})


def at_scale(steps: int, origins: int) -> pd.Series:
    """Measure the reference task, 672 in and 96 out. It needs a process of its own."""
    quieten()
    explainer, times = ForecastExplainer(fitted("fusion", steps, 672, 96)), data()[0].time_index
    figures = {"one forecast, every horizon, seconds": cpu_timed(explainer.explain)[0]}
    for method in ("occlusion", "shapley"):
        figures[f"the same by {method}, seconds"] = cpu_timed(explainer.explain, method=method)[0]
    figures["its AOPC, seconds"] = cpu_timed(explainer.faithfulness)[0]
    figures["its rules, seconds"] = cpu_timed(explainer.rules)[0]
    for count in (origins // 10, origins):
        seconds, _ = cpu_timed(explainer.explain, origins=times[-count:], reduce="mean")
        figures[f"{count:,} origins at the mean horizon, seconds"] = seconds
    figures["peak memory, GB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    start = time.perf_counter()
    try:
        explainer.explain(origins=times[-4000:])
    except ValueError:
        figures["refusing 4,000 origins at every horizon, seconds"] = time.perf_counter() - start
    return pd.Series(figures)


def quieten() -> None:
    """Keep Lightning's notices out of the tables."""
    logging.disable(logging.WARNING)
    warnings.filterwarnings("ignore", module="pytorch_lightning|torch")


def main() -> None:
    """Print the tables."""
    tables = ["captum", "shap", "scale"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=tables, default=tables)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--steps", type=int, default=400, help="training steps")
    parser.add_argument("--repeats", type=int, default=3, help="origins that are timed")
    parser.add_argument("--origins", type=int, default=1000, help="origins for the memory check")
    args = parser.parse_args()
    quieten()

    # First, because a child process starts from the peak memory of its parent.
    if "scale" in args.tables:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(pool.apply(at_scale, (args.steps, args.origins)).round(3).to_string(), end="\n\n")
    if "captum" in args.tables:
        times = data()[0].time_index
        origins = times[-1::-101][: args.repeats]
        rows = {
            (name, label): against_captum(fitted(name, args.steps), baseline, origins)
            for name in args.models
            for label, baseline in (("usual", "usual"), ("one window", times[-1000]))
        }
        print(pd.DataFrame(rows).T.round(3).to_string(), end="\n\n", flush=True)
    if "shap" in args.tables:
        print(against_shap(fitted("TiDE", args.steps)).round(3).to_string(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
