import numpy as np
import pytest
from darts import TimeSeries
from darts.models import LinearRegressionModel

from darts_ext.evaluation import backtest, compare

HORIZON, SHOPS = 4, 3
RNG = np.random.default_rng(0)
# The shops share all their noise, which is independent from step to step.
NOISE = RNG.normal(size=1300)
PANEL = [TimeSeries.from_values(NOISE + shop) for shop in range(SHOPS)]


class Oracle(LinearRegressionModel):
    """Its samples follow the true law, and are joint over the series of one call if `joint`."""

    joint = True

    def predict(self, n, series, *covariates, num_samples=1, random_state=0, **options):
        if num_samples == 1:
            return super().predict(n, series, *covariates, **options)
        rngs = (
            np.random.default_rng([random_state, len(one), 0 if self.joint else index])
            for index, one in enumerate(series)
        )
        return [
            TimeSeries.from_values(
                one.values()[0] - NOISE[0] + rng.normal(size=(n, 1, num_samples))
            )
            for one, rng in zip(series, rngs, strict=True)
        ]


def run(series=PANEL, joint=True, **options):
    model = Oracle(1, output_chunk_length=HORIZON, likelihood="quantile", quantiles=[0.1, 0.5, 0.9])
    model.fit(PANEL[0][:100]).joint = joint
    return backtest(model, series, **{"stride": HORIZON, "sums": True, "name": "m"} | options)


def test_paths_of_the_true_law_cover_every_quantity_as_stated():
    table = run().sums().loc["m"]
    assert table["count"].to_dict() == {
        **{"sum": 900, "peak": 900},
        **{"total": 1200, "sum of total": 300, "peak of total": 300},
    }
    assert table["coverage"].to_numpy() == pytest.approx(0.8, abs=0.06)
    spreads = table.loc[["sum", "total", "sum of total"], "width"] / (2 * 1.2816)
    assert spreads.to_numpy() == pytest.approx([2, SHOPS, 2 * SHOPS], rel=0.04)


def test_series_that_are_drawn_apart_fail_on_their_total_alone():
    coverage = run(joint=False).sums().loc["m", "coverage"]
    assert coverage["sum"] == pytest.approx(0.8, abs=0.06)
    assert coverage["total"] == pytest.approx(0.54, abs=0.05)


def test_a_missing_value_is_left_out_of_the_truth_and_the_paths_alike():
    values = PANEL[2].values()[:108] + 1000
    values[[101, 104, 105, 106, 107]] = np.nan
    result = run([PANEL[0][:108], TimeSeries.from_values(values)])
    actual, lower, _, upper = result.models["m"].sums["sum"][2, 0, 0]
    assert actual == pytest.approx(np.nansum(values[100:104]))
    assert 3000 < lower < 3006 < upper < 3012
    assert result.sums().loc[("m", "sum"), "count"] == 3


def test_sums_follow_their_origins_into_a_comparison():
    series = [one[:140] for one in PANEL]
    table = compare(run(series), run(series, stride=2 * HORIZON, name="n")).sums()
    assert table.xs("sum of total", level="quantity")["count"].tolist() == [5, 5]


def test_a_model_that_is_refitted_has_sums_but_no_totals():
    model = LinearRegressionModel(1, likelihood="quantile", quantiles=[0.1, 0.5, 0.9])
    result = backtest(model, [one[:40] for one in PANEL], start=38, retrain=True, sums=True)
    assert result.sums()["count"].droplevel("model").to_dict() == {"sum": 6, "peak": 6}


def test_sums_need_paths():
    with pytest.raises(ValueError, match="gives none"):
        backtest(LinearRegressionModel(1).fit(PANEL[0][:1290]), PANEL[0], sums=True)
    with pytest.raises(ValueError, match="`sums=True`"):
        run(PANEL[0][:110], sums=False).sums()
