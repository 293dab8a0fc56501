"""Time and size of a report: one 672-in, 96-out forecast, and a panel of 350 series.

python -m benchmarks.report --data FOLDER
"""

import argparse
import tempfile
import time
from pathlib import Path

import pandas as pd

from benchmarks.data import load
from darts_ext import FusionTransformerModel, InterpretableTFTModel
from darts_ext.base.model import BaseModel
from darts_ext.explain import ForecastExplainer

JOBS = [
    ("steel", FusionTransformerModel),
    ("openstef", FusionTransformerModel),
    ("openstef", InterpretableTFTModel),
    ("stallion", InterpretableTFTModel),
]


def measure(name: str, model_class: type[BaseModel], folder: Path, steps: int) -> dict[str, object]:
    """Fit briefly, since training barely changes a report's cost, and time the whole call."""
    task = load(name, folder)
    model = model_class(
        input_chunk_length=task.input_length,
        output_chunk_length=task.horizon,
        random_state=0,
        pl_trainer_kwargs={"max_steps": steps},
    )
    model.fit(**task.fit_arguments(), verbose=False)
    explainer = ForecastExplainer(model, task.series, task.past, task.future)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "report.html"
        wall, cpu = time.perf_counter(), time.process_time()
        report = explainer.report(path, origins=task.series[0].time_index[task.val_end])
        return {
            "data": name,
            "model": model_class.__name__,
            "forecasts": len(report.forecasts),
            "seconds": time.perf_counter() - wall,
            "CPU seconds": time.process_time() - cpu,
            "MB": path.stat().st_size / 1e6,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=150, help="of training")
    options = parser.parse_args()
    rows = [measure(*job, options.data, options.steps) for job in JOBS]
    print(pd.DataFrame(rows).to_markdown(index=False, floatfmt=".1f"))


if __name__ == "__main__":
    main()
