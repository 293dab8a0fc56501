"""The three networks and their layers, as plain torch modules."""

import inspect
import math

import pytest
import torch
from darts.utils.data.torch_datasets.utils import ModuleStage
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from darts_ext import FusionTransformerModel, InterpretableTFTModel, LongHorizonTransformerModel
from darts_ext.fusion.convolutions import MultiScaleConvolution
from darts_ext.fusion.frequencies import FrequencyTokens
from darts_ext.layers.linear import aged_ridge
from darts_ext.layers.network import Layout, NetworkInput
from darts_ext.layers.patches import Patches

every_network = pytest.mark.parametrize(
    ("model_class", "options"),
    [
        (FusionTransformerModel, {}),
        (FusionTransformerModel, {"kernel_sizes": (2, 4), "use_gate": False}),
        (FusionTransformerModel, {"kernel_sizes": (), "num_frequencies": 0}),
        (InterpretableTFTModel, {"lstm_layers": 2}),
        (LongHorizonTransformerModel, {"head": "direct"}),
        (LongHorizonTransformerModel, {"head": "decoder"}),
    ],
)


def build(model_class, length=12, horizon=4, **options):
    """Return a network with the model's defaults, and five rows of input for it."""
    torch.manual_seed(0)
    defaults = model_class(length, horizon, hidden_size=8, **options).model_params
    names = inspect.signature(model_class.network_class).parameters
    kinds = ("target", "past_covariate", "future_covariate", "static_covariate")
    layout = Layout(length, horizon, 0, 4, 3, *([(kind, "a"), (kind, "b")] for kind in kinds))
    network = model_class.network_class(layout, **{n: defaults[n] for n in names if n in defaults})
    whole = length + horizon
    inputs = NetworkInput(*(torch.randn(5, *s, 2) for s in ([whole], [length], [whole], [])))
    network.adapt(inputs.target[:, :length, 0])
    return network.eval(), inputs


@every_network
@settings(max_examples=10)
@given(length=st.integers(1, 40), horizon=st.integers(1, 20), patch_length=st.integers(1, 20))
def test_any_lengths_work_and_attention_sums_to_one(
    model_class, options, length, horizon, patch_length
):
    network, inputs = build(model_class, length, horizon, patch_length=patch_length, **options)
    output = network(inputs, inspect=True)
    assert output.prediction.shape == (5, horizon, 3)
    assert output.prediction.isfinite().all()
    for weights in [*output.internals.attention, *output.internals.selection.values()]:
        assert_close(weights.sum(dim=-1), torch.ones(weights.shape[:-1]))
    assert output.internals.attention[0].shape[-1] == len(output.internals.token_spans)


@every_network
def test_rows_are_independent_and_every_input_and_weight_is_used(model_class, options):
    network, inputs = build(model_class, **options)
    tensors = [tensor.requires_grad_() for tensor in vars(inputs).values()]
    network(inputs).prediction[0].sum().backward()
    assert all(x.grad[0].any() and not x.grad[1:].any() for x in tensors)
    # DDP refuses a weight that gets no gradient.
    assert all(weight.grad is not None for weight in network.parameters())


def test_the_decoder_never_sees_the_truth_in_training(tiny, wave):
    model = tiny(head="decoder", dropout=0.0).fit(wave())
    batch = model.trainer.datamodule.train_dataset.__getitems__([0, 1])
    honest = batch.to_module_input(ModuleStage.TRAIN)
    forged = honest.replace(future_target=honest.future_target + 100)

    def forecast(inputs):
        torch.manual_seed(0)  # Training adds noise to the window's level.
        return model.model.train()(inputs).prediction

    assert forecast(honest).equal(forecast(forged))


def test_the_tft_attends_to_no_later_step():
    network, inputs = build(InterpretableTFTModel, patch_length=1)
    (attention,) = network(inputs, inspect=True).internals.attention
    assert not attention[..., 12:].triu(diagonal=1).any()


def test_the_gate_is_penalised_for_favouring_one_scale():
    network, inputs = build(FusionTransformerModel, gate_entropy_weight=0.5)
    gate = network.scales.gate.requires_grad_(False)
    gate.weight.zero_()
    gate.bias.zero_()
    assert network(inputs).penalty.item() == pytest.approx(0, abs=1e-6)
    gate.bias[0] = 50
    assert network(inputs).penalty.item() == pytest.approx(0.5 * math.log(len(gate.bias)))


@pytest.mark.parametrize(("kernel", "reach"), [(3, [4, 5, 6]), (4, [3, 4, 5, 6])])
def test_a_kernel_is_centred_and_an_even_one_leans_on_the_past(kernel, reach):
    steps = torch.randn(1, 10, 4, generator=torch.Generator().manual_seed(0), requires_grad=True)
    mixed, _ = MultiScaleConvolution(4, [kernel], gate=False, channel_attention=False)(steps)
    mixed[0, 5].sum().backward()
    assert mixed.shape == steps.shape
    assert steps.grad[0].any(dim=1).nonzero().flatten().tolist() == reach


def sine_and_its_token(shift=0):
    """Return one adapted token, and five windows of a sine: 48 steps, and 6 after the shift."""
    sine = 3 * torch.sin(2 * math.pi * (torch.arange(54 + shift) + torch.arange(5)[:, None]) / 12)
    tokens = FrequencyTokens(Layout(48, 6, shift, 1, 1, [], [], [], []), 1, 8)
    tokens.adapt(sine[:, :48])
    return tokens, sine[:, :48], sine[:, -6:]


def test_frequency_tokens_find_a_period_and_its_amplitude():
    tokens, history, _ = sine_and_its_token()
    assert tokens.periods.item() == 12
    assert_close(tokens(history)[1][:, :, 0].norm(dim=-1), torch.full((5, 1), 3.0))


@pytest.mark.parametrize("shift", [0, 5])
def test_a_frequency_token_with_a_gain_of_one_carries_its_cycle_on(shift):
    tokens, history, future = sine_and_its_token(shift)
    with torch.no_grad():
        tokens.gains.weight.zero_()
        tokens.gains.bias[0] = 1.0
    assert_close(tokens.extrapolate(*tokens(history)), future, atol=1e-4, rtol=0)


def test_a_frequency_token_tells_a_fresh_burst_from_an_old_one():
    tokens, history, _ = sine_and_its_token()
    fresh = history * (torch.arange(48) >= 36)
    whole, recent = (tokens(fresh)[1] / tokens(fresh.roll(12, 1))[1]).unbind(dim=2)
    assert_close(whole[1], torch.ones(1, 2), atol=1e-3, rtol=0)
    assert (recent[1] > 4).all()


def test_a_patch_boundary_falls_on_the_origin():
    assert Patches(10, 5, 4, 1, 8).spans.tolist() == [[0, 2], [2, 6], [6, 10], [10, 14], [14, 15]]


def test_ridge_finds_the_least_squares_solution():
    torch.manual_seed(0)
    history, coefficients = torch.randn(400, 6), torch.randn(6, 2)
    assert_close(aged_ridge(history, history @ coefficients), coefficients, atol=1e-2, rtol=0)
