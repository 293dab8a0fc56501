"""Size, error and speed of each model's ONNX files, beside `predict`.

Run as `python -m benchmarks.export --data FOLDER`. Everything runs on one thread.
"""

import argparse
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from onnxruntime import InferenceSession, SessionOptions

from benchmarks.data import TASKS, Task, load
from benchmarks.guided import MODELS
from benchmarks.timing import median_seconds
from darts_ext.base.model import BaseModel
from darts_ext.evaluation import Backtest, Forecasts, backtest
from darts_ext.export import onnx_inputs
from darts_ext.export.file import package
from darts_ext.export.graph import trace
from darts_ext.export.precision import PRECISIONS

BATCH, STRIDE = 256, 5


def medians(session: InferenceSession, inputs: dict[str, np.ndarray]) -> np.ndarray:
    """Return the median forecast of every window, in batches."""
    starts = range(0, len(inputs["past_target"]), BATCH)
    batches = ({name: x[start : start + BATCH] for name, x in inputs.items()} for start in starts)
    return np.concatenate([session.run(None, batch)[0][..., 1] for batch in batches])


def rows(model: BaseModel, task: Task) -> Iterator[list[str]]:
    """Yield the cells for `predict`, and then for each precision."""
    data = (task.series, None, task.future)
    result = backtest(model, *data, start=task.series[0].time_index[task.val_end], stride=STRIDE)
    truth, mase = result.truth, result.metrics()["MASE"].iloc[0]
    origins = [truth.positions[truth.owners == index] for index in range(len(task.series))]
    one = (task.series[0][: task.val_end], *(many and many[0] for many in data[1:]))
    reference = 1000 * median_seconds(partial(model.predict, task.horizon, *one), repeats=200)
    yield ["`predict`", "", "", f"{mase:.4f}", "", f"{reference:.2f}", "", ""]

    options = SessionOptions()
    options.intra_op_num_threads = 1
    graph = trace(model.model)  # What `to_onnx` does, but traced once for all precisions.
    files = {
        precision: package(model.model, graph, precision, "float64") for precision in PRECISIONS
    }
    for precision, file in files.items():
        session = InferenceSession(file, options)
        forecasts = Forecasts(medians(session, onnx_inputs(session, *data, origins=origins)))
        own = Backtest(truth, {precision: forecasts}).metrics()["MASE"].iloc[0]
        running = 1000 * median_seconds(
            partial(session.run, None, onnx_inputs(session, *one)), repeats=200
        )
        preparing = 1000 * median_seconds(partial(onnx_inputs, session, *one), repeats=200)
        yield [
            precision,
            f"{len(file) / 1000:.0f}",
            f"{len(file) / len(files['float32']):.0%}",
            f"{own:.4f}",
            f"{own / mase - 1:+.2%}",
            f"{running:.2f}",
            f"{reference / running:.1f}x",
            f"{reference / (running + preparing):.1f}x",
        ]


def main() -> None:
    """Print the table of docs/export.md."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="the folder of downloaded data sets")
    parser.add_argument("--task", choices=TASKS, default="NP")
    parser.add_argument("--steps", type=int, default=400, help="training steps")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["Fusion"])
    args = parser.parse_args()
    torch.set_num_threads(1)
    task = load(args.task, args.data)
    print("| Model | Run as | kB | Size | MASE | Change | ms | Speed | From TimeSeries |")
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|")
    for name in args.models:
        trainer = {"max_steps": args.steps, "accelerator": "cpu"}
        model = MODELS[name](
            task.input_length, task.horizon, random_state=0, pl_trainer_kwargs=trainer
        )
        for cells in rows(model.fit(**task.fit_arguments(), verbose=False), task):
            print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
