"""The interpretable TFT as a plain torch module."""

import math

import torch
from torch import Tensor, nn

from darts_ext.adapters.fitted.internals import Internals
from darts_ext.layers.decoder import StepDecoder
from darts_ext.layers.network import Layout, Network, NetworkInput, NetworkOutput
from darts_ext.layers.patches import Patches
from darts_ext.tft.layers import GatedResidual, GatedSkip, InterpretableAttention, VariableSelection

MAX_HISTORY_TOKENS = 48


class TFTNetwork(Network):
    """Variable selection, an LSTM encoder and decoder, and attention from each forecast step."""

    replayable = True
    spans: Tensor
    mask: Tensor

    def __init__(
        self,
        layout: Layout,
        *,
        hidden_size: int,
        lstm_layers: int,
        num_attention_heads: int,
        dropout: float,
        hidden_continuous_size: int,
        patch_length: int | None,
    ) -> None:
        super().__init__()
        size, width, length = hidden_size, hidden_continuous_size, layout.input_length
        self.input_length, self.lstm_layers = length, lstm_layers
        self.select_static = VariableSelection(layout.static, width)
        self.embed_static = nn.Linear(self.select_static.size, size)
        # For selection, the LSTM's hidden and cell states, and enrichment.
        self.contexts = nn.ModuleList(GatedResidual(size, dropout) for _ in range(4))

        self.select_past = VariableSelection(
            layout.target + layout.past + layout.future, width, size
        )
        self.select_future = VariableSelection(
            [("derived", "linear forecast"), *layout.future], width, size
        )
        patch_length = patch_length or math.ceil(length / MAX_HISTORY_TOKENS)
        self.embed_past = Patches(length, 0, patch_length, self.select_past.size, size)
        self.embed_future = nn.Linear(self.select_future.size, size)
        self.position = nn.Parameter(
            0.1 * torch.randn(self.embed_past.count + layout.horizon, size)
        )

        self.encoder, self.decoder = (_lstm(size, lstm_layers) for _ in range(2))
        self.after_lstm = GatedSkip(size, dropout)
        self.enrich = GatedResidual(size, dropout)
        self.attention = InterpretableAttention(size, num_attention_heads)
        self.after_attention = GatedSkip(size, dropout)
        self.feed_forward = GatedResidual(size, dropout)
        self.before_output = GatedSkip(size, 0.0)
        self.output = StepDecoder(layout, size, size)

        ahead = torch.arange(length, length + layout.horizon)
        spans = torch.cat([self.embed_past.spans, torch.stack([ahead, ahead + 1], dim=1)])
        self.register_buffer("spans", spans, persistent=False)
        mask = torch.where(spans[:, 0] > ahead[:, None], -math.inf, 0.0)  # (horizon, tokens)
        self.register_buffer("mask", mask, persistent=False)

    def forward(self, inputs: NetworkInput, inspect: bool = False) -> NetworkOutput:
        length, past_tokens = self.input_length, self.embed_past.count
        static, static_weights = self.select_static(inputs.static[:, None])
        static = self.embed_static(static)  # (rows, 1, size)
        selection, hidden, cell, enrichment = (context(static) for context in self.contexts)

        history = [inputs.target[:, :length], inputs.past, inputs.future[:, :length]]
        known = [inputs.target[:, length:, :1], inputs.future[:, length:]]
        past, past_weights = self.select_past(torch.cat(history, dim=-1), selection)
        future, future_weights = self.select_future(torch.cat(known, dim=-1), selection)
        past, future = self.embed_past(past), self.embed_future(future)

        state = tuple(x.transpose(0, 1).repeat(self.lstm_layers, 1, 1) for x in (hidden, cell))
        encoded, state = self.encoder(past, state)
        decoded, _ = self.decoder(future, state)
        selected = torch.cat([past, future], dim=1) + self.position
        local = self.after_lstm(torch.cat([encoded, decoded], dim=1), selected)

        tokens = self.enrich(local, enrichment)
        queries = tokens[:, past_tokens:]
        read, attention = self.attention(queries, tokens, self.mask)
        ahead = self.feed_forward(self.after_attention(read, queries))
        ahead = self.before_output(ahead, local[:, past_tokens:])
        internals = Internals(
            [attention],
            self.spans,
            queries_are_horizons=True,
            selection={"static": static_weights, "past": past_weights, "future": future_weights},
            selection_variables={
                "static": self.select_static.variables,
                "past": self.select_past.variables,
                "future": self.select_future.variables,
            },
        )
        return NetworkOutput(self.output(ahead, inputs), internals=internals)


def _lstm(size: int, layers: int) -> nn.LSTM:
    lstm = nn.LSTM(size, size, layers, batch_first=True)
    for name, weights in lstm.named_parameters():
        if name.startswith("weight_hh"):
            for gate in weights.data.chunk(4):
                nn.init.orthogonal_(gate)
    return lstm
