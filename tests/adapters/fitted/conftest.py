import numpy as np
import pandas as pd
import pytest
import torch
from darts import TimeSeries

from darts_ext.adapters.fitted import model_data
from darts_ext.adapters.fitted.data_transformers import Scaling
from darts_ext.adapters.fitted.function import ForecastFunction
from darts_ext.adapters.fitted.model_inputs import ModelData


@pytest.fixture(scope="session")
def shop():
    """Two targets with static covariates, two past covariates, a temperature and a day type."""
    rng, times = np.random.default_rng(0), pd.date_range("2024-01-01", periods=140, freq="h")
    past, heat, kind = rng.normal(size=(140, 2)), rng.normal(size=140), rng.integers(3, size=140)
    targets = np.stack([2 * heat + kind, np.roll(past[:, 0], 2)], 1) + rng.normal(size=(140, 2)) / 4
    static = pd.DataFrame({"size": [2.0, 3.0], "floor": [0, 1]})
    return (
        TimeSeries(
            times[:100], targets[:100], components=["load", "price"], static_covariates=static
        ),
        TimeSeries(times, past, components=["wind", "sun"]),
        TimeSeries(times, np.stack([heat, kind], 1), components=["heat", "kind"]),
    )


@pytest.fixture(scope="session")
def as_function():
    """Return a model's function for `n` steps, and the inputs that `predict` reads."""

    def build(model, n, series, past=None, future=None, transformers=None, **options):
        scaling = Scaling(transformers)
        given = ModelData(*(one and model_data.as_list("", one) for one in (series, past, future)))
        data = model_data.prepare(model, given, n, scaling)
        schema = model_data.schema_of(model, data)
        layout = model_data.layout_of(model, schema, data, n)
        unread = model_data.unseen_inputs(model, layout)
        windows = layout.windows(
            data.series,
            data.past,
            data.future,
            origins=[[len(one)] for one in data.series],
            schema=schema,
            future_reach=layout.lag[~unread & ~layout.static].max() + 1,
        )
        names = layout.names["target"]
        function = ForecastFunction(
            model, layout, range(1, n + 1), names, scaling=scaling, **options
        )
        # What the model is said not to read must not matter.
        return function, layout.from_batch(windows.batch()).masked_fill(torch.tensor(unread), 77.0)

    return build
