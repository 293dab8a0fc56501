"""The fusion Transformer as a plain torch module."""

import math
from collections.abc import Sequence

import torch
from darts.utils.torch import MonteCarloDropout
from torch import Tensor, nn
from torch.nn import functional

from darts_ext.adapters.fitted.internals import Internals
from darts_ext.fusion.convolutions import MultiScaleConvolution
from darts_ext.fusion.frequencies import FrequencyTokens
from darts_ext.layers.decoder import StepDecoder
from darts_ext.layers.network import Layout, Network, NetworkInput, NetworkOutput
from darts_ext.layers.patches import Patches, Unpatch
from darts_ext.layers.transformer import Transformer, feed_forward

CONV_CHANNELS = 8
TOKEN_SUMMARY = 8  # features that each token passes to the layer that joins the branches
RECENT_STEPS = 8


class FusionNetwork(Network):
    """Convolutions over steps, then a Transformer over patch tokens and frequency tokens."""

    replayable = True

    def __init__(
        self,
        layout: Layout,
        *,
        hidden_size: int,
        num_layers: int,
        num_attention_heads: int,
        dropout: float,
        patch_length: int,
        conv_channels: int | None,
        kernel_sizes: Sequence[int],
        num_frequencies: int,
        gate_entropy_weight: float,
        use_gate: bool,
        use_channel_attention: bool,
    ) -> None:
        super().__init__()
        self.input_length = length = layout.input_length
        self.kernel_sizes = tuple(kernel_sizes)
        self.gate_entropy_weight = gate_entropy_weight
        # A lone target needs, and is given, half the width that covariates get.
        width = 2 if layout.has_covariates else 1
        conv_channels = conv_channels or width * CONV_CHANNELS
        self.embed = nn.Linear(layout.step_features, conv_channels)
        self.scales = self.frequencies = None
        if kernel_sizes:
            self.scales = MultiScaleConvolution(
                conv_channels, kernel_sizes, use_gate, use_channel_attention
            )
        self.patches = Patches(length, layout.horizon, patch_length, conv_channels, hidden_size)
        self.position = nn.Parameter(0.1 * torch.randn(self.patches.count, hidden_size))
        self.context = nn.Linear(len(layout.static), hidden_size)
        tokens = self.patches.count
        if num_frequencies and length > 1:
            self.frequencies = FrequencyTokens(layout, num_frequencies, hidden_size)
            self.embed_wave = nn.Parameter(torch.randn(conv_channels))
            tokens += self.frequencies.count
        self.transformer = Transformer(hidden_size, num_attention_heads, num_layers, dropout)

        ahead = self.patches.count - self.patches.past
        self.summarise = nn.Linear(hidden_size, TOKEN_SUMMARY)
        self.dropout = MonteCarloDropout(dropout)
        self.join = feed_forward(tokens * TOKEN_SUMMARY, 2 * hidden_size, ahead * hidden_size)
        self.unpatch = Unpatch(layout.horizon, patch_length, hidden_size, conv_channels)
        self.overview = nn.Linear(2 * conv_channels, conv_channels) if layout.version > 1 else None
        self.decoder = StepDecoder(layout, conv_channels, width * hidden_size)

    def adapt(self, history: Tensor) -> None:
        if self.frequencies:
            self.frequencies.adapt(history)

    def forward(self, inputs: NetworkInput, inspect: bool = False) -> NetworkOutput:
        internals = Internals(kernel_sizes=self.kernel_sizes)
        penalty: Tensor | float = 0.0
        steps = self.embed(inputs.timeline())  # (rows, steps, channels)
        if self.scales:
            steps, gates = self.scales(steps)
            entropy = -(gates * (gates + 1e-8).log()).sum(dim=-1).mean()
            penalty = self.gate_entropy_weight * (math.log(gates.shape[1]) - entropy)
            internals.gates = gates

        tokens = self.patches(steps) + self.position + self.context(inputs.static)[:, None]
        if self.frequencies:
            spectrum, cycles = self.frequencies(inputs.target[:, : self.input_length, 0])
            tokens = torch.cat([tokens, spectrum], dim=1)
            if inspect:
                internals.periods = self.frequencies.periods
                internals.amplitudes = cycles[:, :, 0].norm(dim=-1)
        tokens, internals.attention = self.transformer(tokens)
        if inspect:
            internals.step_salience = steps.norm(dim=-1)
            spectral = tokens.shape[1] - self.patches.count
            internals.token_spans = functional.pad(self.patches.spans, (0, 0, 0, spectral))

        ahead = tokens[:, self.patches.past : self.patches.count]
        joined = self.join(self.dropout(self.summarise(tokens).flatten(1))).view_as(ahead)
        past, features = steps[:, : self.input_length], steps[:, self.input_length :]
        found = self.unpatch(ahead + joined)
        if self.overview:
            # A channel is dropped for the whole horizon, so that the decoder cannot lean on it.
            kept = self.dropout(torch.ones_like(steps[:, :1]))
            # What the convolutions find, such as noise, matters wherever it lies.
            means = torch.cat([past.mean(dim=1), past[:, -RECENT_STEPS:].mean(dim=1)], dim=-1)
            found = torch.addcmul(self.overview(means)[:, None], found, kept)
        features = features + found
        if self.frequencies:
            wave = self.frequencies.extrapolate(tokens[:, self.patches.count :], cycles)
            features = torch.addcmul(features, wave[..., None], self.embed_wave)
        return NetworkOutput(self.decoder(features, inputs), penalty, internals)
