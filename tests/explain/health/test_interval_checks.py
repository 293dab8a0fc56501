import numpy as np
import pytest
import torch
from darts.utils.likelihood_models import QuantileRegression

from darts_ext.explain import ForecastExplainer
from darts_ext.explain.health.evidence import Evidence
from darts_ext.explain.health.interval_checks import narrow_interval
from darts_ext.explain.health.verdict import NotApplicable


@pytest.fixture(scope="module")
def check(formula_model, noise):
    """Check a model that forecasts zero, with the 80% interval of a given standard deviation."""
    zero = formula_model(
        lambda x: (
            x.future_covariates.expand(-1, -1, 3)[:, :, None] * torch.tensor([-1.28, 0, 1.28])
        ),
        *(8, 6),
        data=(noise(["y"], 100), None, noise(["sd"], 100)),
        likelihood=QuantileRegression([0.1, 0.5, 0.9]),
    )

    def check(values, deviations):
        series, future = (noise([name], len(values)) for name in ("y", "sd"))
        future = future.with_values(np.broadcast_to(deviations, len(values))[:, None].copy())
        sources = ForecastExplainer(zero).sources
        data, _ = sources.data((series.with_values(values[:, None]), None, future))
        return list(narrow_interval(Evidence(sources, data)))

    return check


def normal(count, seed=0):
    return np.random.default_rng(seed).normal(size=count)


def test_an_interval_that_is_too_narrow_is_reported_with_its_coverage(check):
    [finding] = check(normal(2000), 0.65)
    assert finding.summary == "The 80% interval does not hold."
    assert finding.value == pytest.approx(0.595, abs=0.04)


def test_a_true_interval_passes_although_its_misses_come_in_long_runs(check):
    accused = [bool(check(normal(12, seed).repeat(50), 1.0)) for seed in range(20)]
    assert sum(accused) <= 2


def test_easy_nights_do_not_hide_a_narrow_interval_by_day(check):
    day = np.arange(2000) % 24 >= 12
    [finding] = check(normal(2000) * day, 0.65 * day)
    assert "unsure" in finding.evidence
    assert not check(normal(2000) * day, 1.0 * day)


def test_training_data_cannot_vouch_for_an_interval(check):
    with pytest.raises(NotApplicable, match="after the training period"):
        check(normal(100), 2.0)
