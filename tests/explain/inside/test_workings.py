import numpy as np
import pytest
from darts.dataprocessing.transformers import Scaler
from darts.explainability import TFTExplainer

from darts_ext import FusionTransformerModel, InterpretableTFTModel
from darts_ext.explain import ForecastExplainer


@pytest.fixture(scope="module")
def wave(noise):
    series = noise(["load"])
    return series * 0.01 + 5 * np.sin(2 * np.pi * np.arange(300) / 12)[:, None, None]


def test_gates_are_given_and_drawn_over_time(fusion, noise_data):
    result = ForecastExplainer(fusion).internals(origins=noise_data[0].time_index[100:104])
    assert result.gates.columns.tolist() == [3, 7, 15]
    np.testing.assert_allclose(result.gates.sum(axis=1), np.ones(8), rtol=1e-5)
    assert len(result.plot_gates().axes[0].collections) == 3
    assert len(result.plot().axes) == 3
    assert result.selection is None
    with pytest.raises(ValueError, match="no such part"):
        result.plot_selection()


@pytest.mark.parametrize("scaled", [False, True])
def test_a_wave_shows_at_its_period_in_the_user_s_units(barely_fit, wave, scaled):
    scaler = Scaler().fit(wave)
    model = barely_fit(
        FusionTransformerModel, 48, 4, data=[scaler.transform(wave) if scaled else wave]
    )
    transformers = {"series": scaler} if scaled else None
    result = ForecastExplainer(model, data_transformers=transformers).internals(wave)
    amplitudes = result.frequencies.iloc[0]
    assert result.period_names[amplitudes.argmax()] == "12 hours"
    assert amplitudes.max() == pytest.approx(5, rel=0.05)


def test_the_linear_share_tells_who_makes_the_forecast(barely_fit, wave):
    shares = [
        ForecastExplainer(barely_fit(FusionTransformerModel, 48, 4, data=[wave], linear_path=path))
        .internals()
        .linear_share.item()
        for path in (True, False)
    ]
    assert shares[0] > 0.6
    assert shares[1] == 0


def test_darts_tft_gives_the_selection_weights_of_its_own_explainer(darts_tft):
    result = ForecastExplainer(darts_tft).internals()
    theirs = TFTExplainer(darts_tft).explain().get_encoder_importance_over_time()
    ours = result.data["past_selection"].isel(case=0, component=0).to_pandas()
    assert ours.columns.tolist() == ["load", "price", "wind", "heat", "rain", "relative index"]
    np.testing.assert_allclose(100 * ours, theirs.values(), atol=1e-3)
    assert result.linear_share is None


def test_selection_is_named_and_checked_against_measured_effects(barely_fit, noise_data):
    explainer = ForecastExplainer(barely_fit(InterpretableTFTModel, 24, 4, data=noise_data))
    result, attribution = explainer.internals(), explainer.explain(reduce="mean")
    assert {("past", "wind"), ("future", "heat"), ("static", "size")} <= set(result.selection)
    np.testing.assert_allclose(result.selection.T.groupby("part").sum(), 1, rtol=1e-5)
    assert "wind" in [tick.get_text() for tick in result.plot_selection().axes[0].get_yticklabels()]

    weights = {"wind": 0.1, "heat": 0.3, "rain": 0.6}
    for part in ("past", "future"):
        names = result.data[f"{part}_variable"].values
        result.data[f"{part}_selection"][:] = [weights.get(name, 0) for name in names]
    effects = {"wind": 100, "heat": 10, "rain": 1}
    attribution.data["attribution"][:] = [
        effects.get(n, 0) for n in attribution.data["label"].values
    ]
    assert result.selection_agreement(attribution).tolist() == pytest.approx([-1, -1])
