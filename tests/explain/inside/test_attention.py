import numpy as np
import pytest
from darts.explainability import TFTExplainer

from darts_ext import InterpretableTFTModel, LongHorizonTransformerModel
from darts_ext.explain import Attention, ForecastExplainer


def test_darts_tft_gives_the_attention_of_its_own_explainer(darts_tft):
    data = ForecastExplainer(darts_tft).attention().data.isel(case=0, component=1)
    summed = TFTExplainer(darts_tft).explain().get_attention().values().T
    np.testing.assert_allclose(data["horizon_weight"], summed / data.sizes["head"], atol=1e-6)
    assert data["lag"].values.tolist() == list(range(-24, 4))


def test_steps_share_out_exactly_their_patch_s_attention(fusion):
    data = ForecastExplainer(fusion).attention().data
    np.testing.assert_allclose(data["weight"].sum("token"), 1, rtol=1e-5)
    timed = data["stop"] > data["start"]
    patches = data["weight"].mean("head").isel(token=timed)
    np.testing.assert_allclose(data["step_weight"].coarsen(lag=4).sum(), patches, rtol=1e-4)
    assert data["step_weight"][..., :4].std("lag").min() > 0


@pytest.mark.parametrize("model_class", [InterpretableTFTModel, LongHorizonTransformerModel])
def test_lags_allow_for_the_output_shift(model_class, barely_fit, noise_data):
    model = barely_fit(model_class, 21, 4, output_chunk_shift=3, data=noise_data)
    attention = ForecastExplainer(model).attention()
    steps = attention.by_step()
    ahead = [3, 4, 5, 6] if model_class is InterpretableTFTModel else []
    assert steps.columns.tolist() == [*range(-21, 0), *ahead]
    np.testing.assert_allclose(steps.sum(axis=1), 1, rtol=1e-5)
    assert attention.plot().axes[0].lines


def test_a_tft_horizon_attends_to_nothing_after_it(barely_fit, noise_data):
    model = barely_fit(InterpretableTFTModel, 24, 4, data=noise_data)
    steps = ForecastExplainer(model).attention(horizons=2).by_step()
    assert (steps[[2, 3]] == 0).all(axis=None)
    assert (steps[0] > 0).all()


def test_each_row_belongs_to_its_origin_and_component(fusion, noise_data):
    explainer, origins = ForecastExplainer(fusion), noise_data[0].time_index[[100, 200]]
    alone = explainer.attention(origins=origins[1], target_components="price").by_step()
    together = explainer.attention(origins=origins)
    np.testing.assert_allclose(together.by_step().loc[alone.index], alone, rtol=1e-5)
    assert not together.by_step().duplicated().any()
    assert together.consistency().index.equals(together.by_step().index)


def test_attention_that_contradicts_the_measured_effects_is_shown_to(fusion):
    explainer = ForecastExplainer(fusion)
    attribution, data = explainer.explain(reduce="mean"), explainer.attention().data
    sizes = abs(attribution.data["attribution"]).mean("horizon").groupby("lag").sum()
    patches = sizes.coarsen(lag=4).sum().values[:, :, None, None]

    def agreement(weights):
        data["weight"][..., : weights.shape[-1]] = weights
        return Attention(data).agreement(attribution)["integrated_gradients"].tolist()

    assert agreement(patches) == pytest.approx([1, 1])
    assert agreement(1 / patches) == pytest.approx([-1, -1])


def test_evenness_runs_from_one_patch_to_uniform(fusion):
    attention = ForecastExplainer(fusion).attention()
    attention.data["weight"][:] = 1
    attention.data["weight"][:, 0, ..., 1:] = 0
    assert attention.evenness().tolist() == pytest.approx([0, 1], abs=1e-6)


def test_a_model_without_attention_is_pointed_to_explain(quantile_tide):
    with pytest.raises(ValueError, match="`explain` works for any model"):
        ForecastExplainer(quantile_tide).attention()
