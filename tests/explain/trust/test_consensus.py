import numpy as np
import pytest

from darts_ext.explain import Attribution, ForecastExplainer
from darts_ext.explain.trust.consensus import consensus


def test_planted_drivers_are_key_under_their_names_with_signed_shares(heat_model):
    explainer = ForecastExplainer(heat_model)
    table = explainer.consensus().table.set_index(["variable", "segment"])
    assert set(table.index) == {("heat", "the forecast period"), ("load", "same time yesterday")}
    assert (table["status"] == "key").all()
    assert table["attention_agrees"].isna().all()
    forecast = explainer.explain(reduce="mean").forecasts().iloc[0]
    assert table["effect"].sum() == pytest.approx(forecast.forecast - forecast.baseline_forecast)
    np.testing.assert_allclose(table["share"], table["effect"] / table["effect"].abs().sum())


@pytest.mark.parametrize("factor", [0, -1])
def test_a_segment_that_one_method_misses_or_reverses_is_tentative(heat_model, factor):
    first = ForecastExplainer(heat_model).explain()
    changed = first.data["attribution"] * np.where(first.data["label"] == "heat", factor, 1)
    result = consensus(first, Attribution(first.data.assign(attribution=changed)))
    assert dict(result.table[["variable", "status"]].values) == {"heat": "tentative", "load": "key"}
    assert sorted(bool(bar.get_hatch()) for bar in result.plot().axes[0].patches) == [False, True]


def test_short_inputs_have_fewer_leading_segments(formula_model, noise, fusion):
    short = formula_model(lambda x: x.past_target.sum(1, keepdim=True), 4, 1, data=[noise(["y"])])
    assert ForecastExplainer(short).consensus().top == 1
    assert ForecastExplainer(fusion).consensus().top == 5


def test_attention_agrees_only_where_it_looks(fusion):
    explainer = ForecastExplainer(fusion)
    attribution, attention = explainer.explain(reduce="mean"), explainer.attention()
    attention.data["step_weight"][:] = 1.0 + 100 * (attention.data["lag"].values >= -4)
    attribution.data["attribution"][:] = np.isin(attribution.data["lag"], [-24, -1]) * (
        attribution.data["label"].values == "load"
    )
    table = consensus(attribution, attribution, attention).table
    found = dict(table[["segment", "attention_agrees"]].values)
    assert found == {"same time yesterday": False, "the last 4 hours": True}


def test_a_forecast_that_nothing_moves_has_no_segments(formula_model, noise):
    flat = formula_model(lambda x: 0 * x.past_target[:, :1], 8, 1, data=[noise(["y"])])
    result = ForecastExplainer(flat).consensus()
    assert result.table.empty
    assert "No segment" in result.plot().axes[0].get_title()


def test_results_for_different_forecasts_are_refused(heat_model):
    explainer = ForecastExplainer(heat_model)
    with pytest.raises(ValueError, match="different forecasts"):
        consensus(explainer.explain(), explainer.explain(origins="2024-01-09"))
