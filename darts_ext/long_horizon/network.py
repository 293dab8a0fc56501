"""The long-horizon Transformer as a plain torch module."""

from darts.utils.torch import MonteCarloDropout
from torch import Tensor, nn

from darts_ext.adapters.fitted.internals import Internals
from darts_ext.layers.decoder import StepDecoder
from darts_ext.layers.network import Layout, Network, NetworkInput, NetworkOutput
from darts_ext.layers.patches import Patches, Unpatch
from darts_ext.layers.transformer import Transformer, feed_forward, sinusoids

STEP_FEATURES = 8


class DirectHead(nn.Module):
    """Map the flattened encoder output to every patch of the horizon."""

    def __init__(self, patches: Patches, size: int, dropout: float) -> None:
        super().__init__()
        self.past = patches.past
        self.dropout = MonteCarloDropout(dropout)
        self.project = feed_forward(self.past * size, 2 * size, (patches.count - self.past) * size)

    def forward(self, memory: Tensor, tokens: Tensor) -> Tensor:
        """Return the horizon's tokens, given the encoded history and all embedded patches."""
        ahead = tokens[:, self.past :]
        return ahead + self.project(self.dropout(memory.flatten(1))).view_as(ahead)


class DecoderHead(nn.Module):
    """Decode in one pass, from the tail of the history followed by placeholders.

    A placeholder holds the future covariates and the linear path's forecast, never a true value.
    """

    def __init__(self, patches: Patches, size: int, heads: int, layers: int, dropout: float):
        super().__init__()
        self.past, self.tail = patches.past, max(patches.past // 4, 1)
        self.transformer = Transformer(size, heads, layers, dropout)

    def forward(self, memory: Tensor, tokens: Tensor) -> Tensor:
        """Return the horizon's tokens, given the encoded history and all embedded patches."""
        decoded, _ = self.transformer(tokens[:, self.past - self.tail :], memory)
        return decoded[:, self.tail :]


class LongHorizonNetwork(Network):
    """A pre-norm encoder over patches of the history, and a head for the whole horizon."""

    replayable = True
    position: Tensor

    def __init__(
        self,
        layout: Layout,
        *,
        hidden_size: int,
        num_encoder_layers: int,
        num_decoder_layers: int,
        num_attention_heads: int,
        dropout: float,
        patch_length: int,
        head: str,
    ) -> None:
        super().__init__()
        size, heads = hidden_size, num_attention_heads
        self.patches = Patches(
            layout.input_length, layout.horizon, patch_length, layout.step_features, size
        )
        self.register_buffer("position", sinusoids(self.patches.count, size), persistent=False)
        self.context = nn.Linear(len(layout.static), size)
        self.encoder = Transformer(size, heads, num_encoder_layers, dropout)
        self.head = (
            DirectHead(self.patches, size, dropout)
            if head == "direct"
            else DecoderHead(self.patches, size, heads, num_decoder_layers, dropout)
        )
        self.unpatch = Unpatch(layout.horizon, patch_length, size, STEP_FEATURES)
        self.decoder = StepDecoder(layout, STEP_FEATURES, 2 * STEP_FEATURES)

    def forward(self, inputs: NetworkInput, inspect: bool = False) -> NetworkOutput:
        tokens = self.patches(inputs.timeline()) + self.position
        tokens = tokens + self.context(inputs.static)[:, None]
        memory, attention = self.encoder(tokens[:, : self.patches.past])
        prediction = self.decoder(self.unpatch(self.head(memory, tokens)), inputs)
        spans = self.patches.spans[: self.patches.past]
        return NetworkOutput(prediction, internals=Internals(attention, spans))
