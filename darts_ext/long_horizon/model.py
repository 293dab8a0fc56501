"""The long-horizon Transformer as a Darts model."""

from typing import Any, Literal

from darts_ext.base.arguments import check_sizes
from darts_ext.base.model import BaseModel
from darts_ext.layers.transformer import check_heads
from darts_ext.long_horizon.network import LongHorizonNetwork


class LongHorizonTransformerModel(BaseModel):
    """A plain Transformer that forecasts 96 to 720 steps in one pass.

    Parameters
    ----------
    input_chunk_length, output_chunk_length, output_chunk_shift
        The steps to look back, to forecast at once, and to skip between the two.
    hidden_size
        The width of a token.
    num_encoder_layers
        The depth of the encoder.
    num_decoder_layers
        The depth of the decoder, if there is one.
    num_attention_heads
        The heads per layer. It must divide `hidden_size`.
    dropout
        The dropout rate.
    patch_length
        The steps per token.
    head
        `"direct"` maps the encoder's output to the horizon. `"decoder"` runs a decoder once over
        the history's last quarter and placeholders for the horizon.
    **kwargs
        The arguments that all the models share.

    Examples
    --------
    >>> from darts.utils.timeseries_generation import sine_timeseries
    >>> model = LongHorizonTransformerModel(96, 96, head="decoder", n_epochs=1)
    >>> len(model.fit(sine_timeseries(length=300), verbose=False).predict(96))
    96
    """

    network_class = LongHorizonNetwork

    def __init__(
        self,
        input_chunk_length: int,
        output_chunk_length: int,
        output_chunk_shift: int = 0,
        hidden_size: int = 32,
        num_encoder_layers: int = 2,
        num_decoder_layers: int = 1,
        num_attention_heads: int = 2,
        dropout: float = 0.3,
        patch_length: int = 16,
        head: Literal["direct", "decoder"] = "direct",
        **kwargs: Any,
    ) -> None:
        if head not in ("direct", "decoder"):
            raise ValueError(f'`head` must be "direct" or "decoder", not {head!r}.')
        check_heads(hidden_size, num_attention_heads)
        check_sizes(
            num_encoder_layers=num_encoder_layers,
            num_decoder_layers=num_decoder_layers,
            patch_length=patch_length,
        )
        super().__init__(**kwargs)
