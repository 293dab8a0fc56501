import itertools
import math

import numpy as np
import pytest
import shap
import torch
from darts.dataprocessing.transformers import BoxCox, Scaler
from darts.models import LightGBMModel
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMRegressor

from darts_ext.adapters.fitted.families.trees import read_trees

SMALL = {"n_estimators": 6, "min_child_samples": 3, "verbose": -1, "n_jobs": 1}


def by_definition(predict, row, baselines):
    """Average each feature's contribution over every coalition, as (features, ...)."""
    count = len(row)
    masks = np.array(list(itertools.product([False, True], repeat=count)))
    worth = np.mean([predict(np.where(masks, row, baseline)) for baseline in baselines], axis=0)
    weights = np.array([1 / (count * math.comb(count - 1, size)) for size in range(count)] + [0])
    sizes = masks.sum(1, keepdims=True)
    return np.tensordot(np.where(masks, weights[sizes - 1], -weights[sizes]).T, worth, 1)


@settings(max_examples=25)
@given(st.integers(0, 2**16), st.booleans(), st.booleans())
def test_values_follow_the_definition_with_gaps_zeros_and_categories(seed, gappy, zero_as_missing):
    rng = np.random.default_rng(seed)
    rows = np.column_stack([rng.normal(size=(400, 4)).round(1), rng.integers(40, size=(400, 2))])
    target = rows[:, 0] * rows[:, 1] + (rows[:, 4] % 3) * (rows[:, 2] > 0) + rows[:, 5] % 2
    holed = np.where(rng.random(rows.shape) < 0.2, np.nan, rows)
    estimator = LGBMRegressor(**SMALL, min_data_per_group=3, zero_as_missing=zero_as_missing)
    estimator.fit(holed if gappy else rows, target, categorical_feature=[4, 5])
    holed[1, 4], holed[2, 5] = 500, -1  # codes that were never seen
    found = read_trees([estimator]).shapley(holed[0], holed[1:5])[0]
    np.testing.assert_allclose(
        found, by_definition(estimator.predict, holed[0], holed[1:5]), atol=1e-9
    )


def test_values_equal_those_of_the_shap_package():
    rows = np.random.default_rng(0).normal(size=(500, 30))
    estimator = LGBMRegressor(**SMALL).fit(rows, rows[:, :15].prod(1) + rows.max(1))
    peer = shap.TreeExplainer(estimator, rows[1:9], feature_perturbation="interventional")
    found = read_trees([estimator]).shapley(rows[0], rows[1:9])
    np.testing.assert_allclose(found, peer.shap_values(rows[:1]), atol=1e-6)


@pytest.mark.parametrize(
    ("options", "transformer", "asked", "is_exact"),
    [
        ({}, None, {}, True),
        ({"multi_models": False}, Scaler, {"reduce": "sum"}, True),
        ({"likelihood": "quantile", "quantiles": [0.1, 0.5, 0.9]}, None, {"output": 0.9}, True),
        ({"output_chunk_length": 1}, None, {}, False),
        ({"likelihood": "poisson"}, None, {}, False),
        ({}, BoxCox, {}, False),
        ({}, None, {"reduce": "max"}, False),
    ],
)
def test_a_function_gives_exact_values_or_none(
    options, transformer, asked, is_exact, shop, as_function
):
    series, future = shop[0].with_static_covariates(None) + 9, shop[2]["heat"]
    scalers = {"series": transformer().fit(series)} if transformer else {}
    model = LightGBMModel(2, None, [0], **{"output_chunk_length": 2} | SMALL | options)
    model.fit(scalers["series"].transform(series) if scalers else series, None, future)
    data = [series, series[:-9], series[:-30]], None, [future] * 3
    function, windows = as_function(model, 2, *data, scalers, **asked)
    gap = function(windows)[0] - function(windows)[1:].mean(0)
    found = function.shapley(windows[0], windows[1:], gap, 0)
    assert (found is not None) == is_exact
    if is_exact:
        row, *baselines = windows.numpy()
        expected = by_definition(lambda x: function(torch.from_numpy(x)).numpy(), row, baselines)
        np.testing.assert_allclose(found.permute(2, 0, 1), expected, atol=1e-9)
