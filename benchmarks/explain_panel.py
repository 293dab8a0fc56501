"""CPU seconds to explain a panel: the suite's orange_juice, 286 weekly series, 26 in and 8 out.

python -m benchmarks.explain_panel --suite FOLDER
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import pandas as pd
import torch
from darts import TimeSeries

from benchmarks.timing import cpu_timed
from darts_ext import FusionTransformerModel
from darts_ext.explain import ForecastExplainer

_COVARIATES = ["price", "mean_price", "deal", "feat"]
_STEPS, _ROWS = 8, 1024


def main() -> None:
    """Fit the fusion model briefly, and print the times."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=400, help="of training")
    parser.add_argument("--members", type=int, default=3, help="a default fit has 3 here")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    table = pd.read_parquet(options.suite / "orange_juice.parquet")
    sales = TimeSeries.from_group_dataframe(table, ["store", "brand"], "time", "y")
    plans = TimeSeries.from_group_dataframe(table, ["store", "brand"], "time", _COVARIATES)
    data = [one[:-16] for one in sales], None, plans
    trainer = {"max_steps": options.steps}
    model = FusionTransformerModel(
        26, 8, members=options.members, random_state=0, pl_trainer_kwargs=trainer
    )
    explainer = ForecastExplainer(model.fit(*data, verbose=False))
    case = explainer.cases(*data, reduce="mean")[0]

    def bare_passes() -> None:
        """As many rows, forwards and backwards, as the explanation at fixed steps needs."""
        windows = case.baselines.repeat(_STEPS * len(sales), 1)
        for rows in windows.split(_ROWS):
            torch.autograd.grad(case.function(rows := rows.clone().requires_grad_()).sum(), rows)

    with tempfile.TemporaryDirectory() as folder:
        jobs = {
            "bare passes": bare_passes,
            f"the mean at {_STEPS} steps": lambda: explainer.explain(
                *data, reduce="mean", n_steps=_STEPS
            ),
            "the mean": lambda: explainer.explain(*data, reduce="mean"),
            "explain": lambda: explainer.explain(*data),
            "importance": lambda: explainer.importance(*data),
            "report": lambda: explainer.report(Path(folder) / "report.html", *data),
        }
        bare_passes()  # the first pass allocates
        print(
            pd.Series({name: cpu_timed(job)[0] for name, job in jobs.items()}).round(2).to_string()
        )


if __name__ == "__main__":
    main()
