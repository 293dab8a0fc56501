import numpy as np
import pytest

from darts_ext import FusionTransformerModel
from darts_ext.explain import ForecastExplainer


@pytest.fixture(scope="module")
def walks(noise, barely_fit):
    series = [noise(["y"], seed=i).cumsum() + 100 for i in range(3)]
    return series, barely_fit(FusionTransformerModel, 12, 4, data=[series], steps=5)


def summaries(model, series, **options):
    return (
        ForecastExplainer(model).report(None, series, health=False, details=1, **options).forecasts
    )


def assert_bounds_of(samples, bounds):
    expected = np.quantile(samples, [0.1, 0.9])
    np.testing.assert_allclose(bounds, expected, atol=0.1 * np.ptp(expected))


@pytest.mark.parametrize("reduce", ["mean", "max"])
def test_the_interval_is_that_of_the_number_beside_it(walks, reduce):
    (series, *_), model = walks
    [summary] = summaries(model, series, reduce=reduce)
    samples = model.predict(4, series, num_samples=2000, random_state=1).all_values()[:, 0]
    assert summary.joint
    assert summary.forecast == pytest.approx(getattr(model.predict(4, series).values(), reduce)())
    assert_bounds_of(getattr(samples, reduce)(axis=0), summary.bounds)


def test_past_the_chunk_the_interval_comes_from_sampled_paths(walks):
    (series, *_), model = walks
    [summary] = summaries(model, series, horizons=12)
    assert_bounds_of(
        model.predict(12, series, num_samples=2000, random_state=1).all_values()[-1], summary.bounds
    )
    assert (len(summary.steps), len(summary.curve)) == (1, 12)


def test_a_panel_starts_with_its_total(walks):
    series, model = walks
    total, *each = summaries(model, series, reduce="sum", total=True)
    assert (total.series, len(each)) == ("total", 3)
    assert total.forecast == pytest.approx(
        sum(one.values().sum() for one in model.predict(4, series))
    )
    assert total.baseline_forecast == pytest.approx(sum(one.baseline_forecast for one in each))
    samples = model.predict(4, series, num_samples=2000, random_state=1)
    assert_bounds_of(sum(one.all_values().sum(axis=0) for one in samples), total.bounds)


def test_the_peak_of_a_total_is_not_the_total_of_the_peaks(walks):
    series, model = walks
    total, *_ = summaries(model, series, reduce="max", total=True)
    assert total.forecast == pytest.approx(
        sum(one.values() for one in model.predict(4, series)).max()
    )
    assert len(total.plot().axes[0].lines[2].get_xdata()) == 4  # the whole curve


def test_samples_that_ignore_how_steps_go_together_are_not_summed(quantile_tide, noise_data):
    report = ForecastExplainer(quantile_tide).report(target_components="load", health=False)
    [summary] = report.forecasts
    assert summary.bounds == pytest.approx(tuple(summary.steps[["lower", "upper"]].mean()))
    assert "if all its parts err together" in report.html
