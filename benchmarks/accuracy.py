"""Forecast error beside the peers, on public data.

python -m benchmarks.accuracy --data FOLDER [--tables NAME ...] [--seeds 3] [--split val]

Each finished run is kept under --results, so the command resumes where it stopped, and several
copies with different --models can share the work.
"""

import argparse
import json
import logging
import time
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.contestants import CONTESTANTS, Origins
from benchmarks.data import Task, load
from darts_ext.evaluation import NAIVE, Backtest, Forecasts, Truth
from darts_ext.support.files import atomic_write

SAMPLED_ORIGINS = 150
UNSEEDED = {NAIVE, "ridge", "Chronos-2"}


@dataclass(frozen=True)
class Table:
    """Which models meet on which tasks, and what is shown."""

    tasks: list[str]
    models: list[str]
    metrics: list[str]


_HORIZONS = (96, 192, 336, 720)
_MARKETS = ["NP", "PJM", "DE", "bike"]
_PARTS = ["convolutions", "gate", "channel attention", "frequency tokens", "linear path"]
TABLES = {
    **{
        name: Table(
            [f"{name}-{horizon}" for horizon in _HORIZONS],
            ["fusion", "long horizon", "Darts TiDE", "ridge", NAIVE],
            ["standardised MSE"],
        )
        for name in ("ETTh1", "ETTh2")
    },
    "covariates": Table(
        _MARKETS,
        ["fusion", "TFT", "linear path alone", "Darts TiDE", "Darts TFT", "ridge", NAIVE],
        ["standardised MAE", "coverage"],
    ),
    "pretrained": Table(_MARKETS, ["fusion", "TFT", "Chronos-2"], ["sampled MAE"]),
    "messy": Table(
        ["steel", "openstef", "stallion", "illness"],
        ["fusion", "TFT", "Darts TiDE, quantiles", "Darts TFT, quantiles", "ridge", NAIVE],
        ["MASE", "pinball"],
    ),
    "small": Table(
        ["air_passengers", "machine_temperature", "heart_rate"], ["fusion", "TFT", NAIVE], ["MASE"]
    ),
    "ablation": Table(
        ["steel", "openstef", "ringing", "humming", "flickering"],
        ["fusion", *(f"no {part}" for part in _PARTS)],
        ["MASE"],
    ),
}


def measure(task: Task, model: str, seed: int, split: str) -> dict[str, float]:
    """Fit one model, and score its forecasts from every origin of a split."""
    start, end = (
        (task.train_end, task.val_end) if split == "val" else (task.val_end, len(task.series[0]))
    )
    stop = end - task.horizon + 1
    # A stride that shares no factor with the season visits every time of day.
    stride = max((stop - start) // SAMPLED_ORIGINS, 1)
    while np.gcd(stride, 7 * task.season) > 1:
        stride += 1
    origins = Origins(start, stop, stride if model == "Chronos-2" else 1)
    count = len(task.series)
    owners, positions = (
        np.arange(count).repeat(len(origins.positions)),
        np.tile(origins.positions, count),
    )
    truth = Truth(task.series, owners, positions, task.horizon, task.season)
    began = time.process_time()
    found = (
        Forecasts(truth.seasonal_naive)
        if model == NAIVE
        else CONTESTANTS[model](task, origins, seed)
    )
    seconds = time.process_time() - began

    std = np.array([np.nanstd(one.values()[: task.train_end], axis=0) for one in task.series])
    error = (found.point - truth.actual) / np.where(std > 0, std, np.nan)[owners, None]
    scores = Backtest(truth, {"model": found}).metrics().loc["model"]
    return {
        **scores[["MASE", "pinball", "coverage"]].to_dict(),
        "standardised MAE": float(np.nanmean(np.abs(error))),
        "standardised MSE": float(np.nanmean(np.square(error))),
        "sampled MAE": float(np.nanmean(np.abs(error[(positions - start) % stride == 0]))),
        "CPU seconds": seconds,
    }


def _path(folder: Path, task: str, model: str, seed: int) -> Path:
    return folder / f"{task} {model} {seed}.json"


def _markdown(table: Table, metric: str, folder: Path) -> str:
    """Return the mean over all the seeds that have been run."""
    rows = {}
    for model in table.models:
        runs = {
            task: [
                json.loads(path.read_text())[metric]
                for path in folder.glob(f"{task} {model} [0-9]*")
            ]
            for task in table.tasks
        }
        means = pd.Series({task: np.mean(own) if own else np.nan for task, own in runs.items()})
        if means.notna().any():
            if metric != "pinball":  # Its units differ between tasks.
                means["mean"] = means.mean(skipna=False)
            seeds = min(len(own) for own in runs.values() if own)
            cells = means.map(lambda x: f"{x:.3f}" if x < 100 else f"{x:,.0f}", na_action="ignore")
            rows[model] = {**cells.fillna("not run"), "seeds": "" if model in UNSEEDED else seeds}
    frame = pd.DataFrame.from_dict(rows, orient="index").rename_axis(metric)
    return frame.to_markdown(disable_numparse=True)


def main() -> None:
    """Run what is missing, and print the tables of docs/benchmarks.md."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--data", required=True, help="the folder of the downloaded files")
    parser.add_argument("--results", type=Path, default=Path("results"))
    parser.add_argument("--tables", nargs="+", choices=list(TABLES), default=list(TABLES))
    parser.add_argument("--models", nargs="+", choices=[NAIVE, *CONTESTANTS], help="run only these")
    parser.add_argument("--tasks", nargs="+", help="run only these")
    parser.add_argument("--seeds", type=int, default=3, help="0 only prints what has been run")
    parser.add_argument("--split", choices=["val", "test"], default="test")
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    folder = given.results / given.split
    folder.mkdir(parents=True, exist_ok=True)
    tables = [TABLES[name] for name in given.tables]
    for seed, table in product(range(given.seeds), tables):
        for task, model in product(table.tasks, table.models):
            wanted = model in (given.models or [model]) and task in (given.tasks or [task])
            path = _path(folder, task, model, 0 if model in UNSEEDED else seed)
            if wanted and not path.exists():
                scores = measure(load(task, given.data), model, seed, given.split)
                with atomic_write(path) as scratch:
                    scratch.write_text(json.dumps(scores))
                print(f"{path.stem}: MASE {scores['MASE']:.3f}", flush=True)
    for table in tables:
        for metric in table.metrics:
            print("", _markdown(table, metric, folder), sep="\n")


if __name__ == "__main__":
    main()
