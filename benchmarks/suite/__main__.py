"""Quantile loss on the suite, as a ratio to Chronos-2's.

python -m benchmarks.suite FOLDER [--models NAME ...] [--tasks NAME ...] [--seeds 2] [--earlier]

Forecasts are kept under --results, so the command resumes where it stopped. Choose between designs
with --earlier, which never sees the test windows.
"""

import argparse
import json
import logging
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from benchmarks.suite.entrants import ENTRANTS, VARIANTS
from benchmarks.suite.tasks import Task

PEER = "Chronos-2"
UNSEEDED = {PEER, "seasonal naive"}


def run(task: Task, model: str, seed: int, path: Path) -> None:
    """Keep a model's forecasts, and the CPU time that fitting and forecasting took."""
    began = time.process_time()
    forecasts = ENTRANTS[model](task, seed)
    seconds = time.process_time() - began
    np.savez_compressed(path, forecasts=forecasts, seconds=seconds)
    print(path.stem, {name: round(x, 3) for name, x in task.score(forecasts).items()}, flush=True)


def scores(task: Task, name: str, folder: Path) -> list[dict[str, object]]:
    """Score all that has been kept of a task, and the mean of the fusion model and the peer."""
    runs = [(path.stem.split(",")[1], dict(np.load(path))) for path in folder.glob(f"{name},*.npz")]
    for peer in [kept for model, kept in runs if model == PEER]:
        for own in [kept for model, kept in runs if model == "fusion"]:
            mean, seconds = (own[key] + peer[key] for key in ("forecasts", "seconds"))
            runs.append((f"fusion with {PEER}", {"forecasts": mean / 2, "seconds": seconds}))
    return [
        {"task": name, "model": model, "seconds": float(kept["seconds"])}
        | task.score(kept["forecasts"])
        for model, kept in runs
    ]


def summarise(rows: pd.DataFrame) -> None:
    """Print the tables of docs/benchmarks.md."""
    means = rows.groupby(["task", "model"]).mean().unstack()
    peer = PEER if PEER in means["SQL"] else means["SQL"].columns[0]
    sql, mase = (means[name].div(means[name][peer], axis=0) for name in ("SQL", "MASE"))
    summary = {
        "tasks": sql.count(),
        "runs": rows.groupby("model").size(),
        "SQL": np.exp(np.log(sql).mean()),
        "MASE": np.exp(np.log(mase).mean()),
        "won": (sql < 1).sum(),
        "worst": sql.max(),
        "coverage error": (means["coverage"] - 0.8).abs().mean(),
        "lowest coverage": means["coverage"].min(),
        "negative": means["negative"].max(),
        "CPU seconds": means["seconds"].sum().round(),
    }
    for table in (pd.DataFrame(summary), sql, means["coverage"], costs(rows)):
        print("", table.round(3).to_markdown(), sep="\n")


def costs(rows: pd.DataFrame) -> pd.DataFrame:
    """Return what each variant adds to the SQL of the model that it varies, as a share."""
    logs = np.log(rows.set_index(["model", "task"])["SQL"]).groupby(["model", "task"]).mean()
    found = {}
    for model, base in VARIANTS.items():
        if model in logs and base in logs:
            change = (logs[model] - logs[base]).dropna()
            found[model] = {
                "tasks": len(change),
                "cost": np.expm1(change.mean()),
                "standard error": change.sem(),
                "most": np.expm1(change.max()),
                "where": change.idxmax(),
            }
    return pd.DataFrame(found).T.infer_objects()


def main() -> None:
    """Run what is missing, and print the tables."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="tasks.json and a long table for each task")
    parser.add_argument("--results", type=Path, default=Path("results"))
    parser.add_argument("--models", nargs="*", choices=ENTRANTS, default=list(ENTRANTS))
    parser.add_argument("--tasks", nargs="+")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--earlier", action="store_true")
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    folder = given.results / ("suite-earlier" if given.earlier else "suite")
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for name in given.tasks or json.loads((given.folder / "tasks.json").read_text()):
        task = Task.read(given.folder, name)
        task = task.earlier() if given.earlier else task
        for model in given.models:
            for seed in range(1 if model in UNSEEDED else given.seeds):
                if not (path := folder / f"{name},{model},{seed}.npz").exists():
                    run(task, model, seed, path)
        rows += scores(task, name, folder)
    summarise(pd.DataFrame(rows))


if __name__ == "__main__":
    main()
