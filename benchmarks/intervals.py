"""How often the 80% interval holds: under weekly updates, for sums, and for totals over series.

python -m benchmarks.intervals --data FOLDER --suite FOLDER [--tasks NAME ...] [--earlier]
"""

import argparse
import logging
import warnings
from pathlib import Path

import pandas as pd
from darts import TimeSeries

from benchmarks.data import load
from benchmarks.suite.tasks import Task
from darts_ext import FusionTransformerModel
from darts_ext.evaluation import backtest

UPDATED = ["NP", "PJM", "DE"]
# The steps at the end that are scored, and those between origins.
FROM_THE_SUITE = {"gefcom_load": (8736, 48), "hospital": (36, 1), "orange_juice": (40, 1)}


def measure(
    series: list[TimeSeries],
    future: list[TimeSeries] | None,
    lengths: tuple[int, int],
    scored: int,
    stride: int,
    updated: bool,
) -> dict[str, float]:
    """Fit with the defaults on all but the last `scored` steps, and backtest on those."""
    model = FusionTransformerModel(*lengths, random_state=0)
    model.fit([one[:-scored] for one in series], future_covariates=future, verbose=False)
    options = {"future_covariates": future, "stride": stride, "sums": True, "num_samples": 200}

    def scores(**routine: int) -> pd.Series:
        result = backtest(model, series, **options, **routine)
        sums, steps = result.sums().droplevel("model")["coverage"], result.metrics().iloc[0]
        return pd.Series({"steps": steps["coverage"], **sums, "MAE": steps["MAE"]})

    row = {"origins": (scored - lengths[1]) // stride + 1, **scores()}
    if updated:
        row |= scores(update_every=7).add_suffix(", updated").to_dict()
    return row


def main() -> None:
    """Print the table of docs/benchmarks.md."""
    names = [*UPDATED, "bike", *FROM_THE_SUITE]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="the folder of the downloaded files")
    parser.add_argument("--suite", required=True, type=Path, help="the folder of the suite")
    parser.add_argument("--tasks", nargs="+", choices=names, default=names)
    parser.add_argument("--earlier", action="store_true", help="leave the test period out")
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    rows = {}
    for name in given.tasks:
        if name in FROM_THE_SUITE:
            task, (scored, stride) = Task.read(given.suite, name), FROM_THE_SUITE[name]
            series, future, lengths = task.series, task.future, (task.input, task.horizon)
        else:
            table = load(name, given.data)
            series, future, lengths = table.series, table.future, (168, 24)
            scored, stride = len(series[0]) - table.val_end, 24
        if given.earlier:
            series, scored = [one[:-scored] for one in series], scored // 2
        rows[name] = measure(series, future, lengths, scored, stride, name in UPDATED)
        print(name, {key: round(float(value), 3) for key, value in rows[name].items()}, flush=True)
    print(pd.DataFrame.from_dict(rows, orient="index").round(3).to_markdown())


if __name__ == "__main__":
    main()
