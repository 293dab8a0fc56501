"""Error at long horizons on the ETT data, beside the peers.

python -m benchmarks.accuracy --data FOLDER [--models NAME ...] [--seeds 2] [--split val]

Each finished run is kept under --results, so the command resumes where it stopped.
"""

import argparse
import json
import logging
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.contestants import CONTESTANTS, Origins
from benchmarks.data import TASKS, Task, load
from darts_ext.evaluation import NAIVE, Truth
from darts_ext.support.files import atomic_write

UNSEEDED = {NAIVE, "ridge"}


def measure(task: Task, model: str, seed: int, split: str) -> float:
    """Fit one model, and return its standardised MSE over every origin of a split."""
    (series,) = task.series
    start, end = (task.train_end, task.val_end) if split == "val" else (task.val_end, len(series))
    origins = Origins(start, end - task.horizon + 1)
    owners = np.zeros_like(origins.positions)
    truth = Truth(task.series, owners, origins.positions, task.horizon, task.season)
    found = (
        truth.seasonal_naive if model == NAIVE else CONTESTANTS[model](task, origins, seed).point
    )
    std = series.values()[: task.train_end].std(axis=0)
    return float(np.square((found - truth.actual) / std).mean())


def main() -> None:
    """Run what is missing, and print the table of docs/benchmarks.md."""
    tasks, models = [name for name in TASKS if name.startswith("ETT")], [*CONTESTANTS, NAIVE]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--data", required=True, help="the folder of the downloaded files")
    parser.add_argument("--results", type=Path, default=Path("results"))
    parser.add_argument("--models", nargs="+", choices=models, default=models)
    parser.add_argument("--tasks", nargs="+", choices=tasks, default=tasks)
    parser.add_argument("--seeds", type=int, default=2, help="0 only prints what has been run")
    parser.add_argument("--split", choices=["val", "test"], default="test")
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    folder = given.results / f"ett-{given.split}"
    folder.mkdir(parents=True, exist_ok=True)
    for seed, task, model in product(range(given.seeds), given.tasks, given.models):
        path = folder / f"{task},{model},{0 if model in UNSEEDED else seed}.json"
        if not path.exists():
            error = measure(load(task, given.data), model, seed, given.split)
            with atomic_write(path) as scratch:
                scratch.write_text(json.dumps({"task": task, "model": model, "MSE": error}))
            print(f"{path.stem}: {error:.3f}", flush=True)
    rows = pd.DataFrame(json.loads(path.read_text()) for path in folder.glob("*.json"))
    table = rows.pivot_table("MSE", "model", "task").reindex(columns=tasks)
    for name in ("ETTh1", "ETTh2"):
        own = table.filter(like=name)
        print("", own.assign(mean=own.mean(axis=1, skipna=False)).round(3).to_markdown(), sep="\n")


if __name__ == "__main__":
    main()
