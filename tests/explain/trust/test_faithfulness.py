import pickle

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from matplotlib.figure import Figure

from darts_ext.explain import Attribution, ForecastExplainer

ORIGINS = pd.date_range("2024-01-09", periods=6, freq="7h")


@pytest.fixture(scope="module")
def explainer(heat_model):
    return ForecastExplainer(heat_model)


@pytest.mark.parametrize("against", ["forecast", "error"])
def test_true_rankings_beat_a_random_order(explainer, against):
    table = explainer.faithfulness(origins=ORIGINS, against=against)
    assert isinstance(table, pd.DataFrame)
    assert list(table.index) == ["integrated_gradients", "occlusion", "random"]
    methods, random = table.drop("random"), table.loc["random"]
    assert (methods["vs_random"] > 3).all()
    assert (methods["low"] > random["high"]).all()
    assert (methods["sufficiency"] < random["sufficiency"] / 3).all()
    np.testing.assert_allclose(table["aopc"], table[["aopc_baseline", "aopc_mean"]].mean(axis=1))
    np.testing.assert_allclose(
        table["aopc"], table.curves["removed"].mean(["case", "filling", "share"])
    )


def test_a_false_explanation_scores_below_random(explainer):
    true = explainer.explain(origins=ORIGINS)
    unused = (true.data["attribution"] == 0).all("horizon").broadcast_like(true.data["attribution"])
    false = Attribution(true.data.assign(attribution=unused.astype(float)))
    table = explainer.faithfulness(origins=ORIGINS, attributions=[true, false])
    assert table.loc["integrated_gradients 2", "aopc"] == 0 < table.loc["random", "aopc"]
    computed = explainer.faithfulness(origins=ORIGINS, methods=["integrated_gradients"])
    pd.testing.assert_frame_equal(table.iloc[[0, 2]], computed.iloc[:])


def test_removing_everything_leaves_the_baseline_forecast(explainer):
    table = explainer.faithfulness(fillings=["baseline"], up_to=1.0, steps=1)
    forecasts = explainer.explain().forecasts()
    gap = (forecasts["forecast"] - forecasts["baseline_forecast"]).abs().mean()
    np.testing.assert_allclose(table["aopc"], gap)
    assert table[["low", "high"]].isna().all(axis=None)


def test_the_normalised_score_has_no_unit(formula_model, noise):
    small, large = (
        ForecastExplainer(
            formula_model(lambda x, k=k: k * x.past_target[:, :2], 8, 2, data=[noise(["load"])])
        ).faithfulness(fillings=["baseline", "mean", "interpolation"])
        for k in (1, 1000)
    )
    np.testing.assert_allclose(large["aopc"], 1000 * small["aopc"])
    np.testing.assert_allclose(large["normalised"], small["normalised"])


def test_attention_is_scored_where_the_model_has_it(fusion, darts_tft):
    for model in (fusion, darts_tft):
        table = ForecastExplainer(model).faithfulness(reduce="mean", methods=[])
        assert list(table.index) == ["attention", "random"]
        assert (table["aopc"] > 0).all()


def test_gaps_and_workers_change_nothing_else(fusion, noise_data):
    series, past, future = noise_data
    values = series.values()
    values[185:195] = np.nan
    request = {"origins": ORIGINS[:2], "against": "error", "methods": [], "steps": 2}
    alone, shared = (
        ForecastExplainer(fusion, series.with_values(values), past, future, n_jobs=jobs)
        for jobs in (1, 2)
    )
    with parallel_config("threading"):
        table = shared.faithfulness(**request)
    assert table["aopc"].notna().all()
    pd.testing.assert_frame_equal(table, alone.faithfulness(**request))


def test_the_table_draws_its_curves_and_survives_pickling(explainer):
    table = pickle.loads(pickle.dumps(explainer.faithfulness(origins=ORIGINS[:2])))
    panels = table.plot().axes
    assert [len(axes.lines) for axes in panels] == [3, 3]
    assert panels[0].lines[0].get_ydata().mean() * 7 / 6 == pytest.approx(
        table.iloc[0]["aopc_baseline"]
    )


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"against": "error"}, "origins='backtest'"),
        ({"against": "truth"}, "'forecast' or 'error'"),
        ({"fillings": ["zero"]}, "baseline"),
        ({"up_to": 30}, "up_to"),
        ({"methods": ["lime"]}, "occlusion"),
    ],
)
def test_a_bad_request_says_what_to_do(explainer, request_, message):
    with pytest.raises(ValueError, match=message):
        explainer.faithfulness(**request_)


def test_attributions_of_other_forecasts_are_refused(explainer):
    with pytest.raises(ValueError, match="same data and `origins`"):
        explainer.faithfulness(attributions=[explainer.explain(origins=ORIGINS[0])])


def test_one_method_or_attribution_needs_no_list(heat_model):
    explainer = ForecastExplainer(heat_model)
    table = explainer.faithfulness(methods="occlusion", attributions=explainer.explain())
    assert table.index.tolist() == ["occlusion", "integrated_gradients", "random"]


def test_the_table_has_pandas_plots_too(explainer):
    table = explainer.faithfulness()
    bars = table.plot.bar(y="aopc", ax=Figure().subplots()).patches
    assert [bar.get_height() for bar in bars] == table["aopc"].tolist()
