"""The fusion Transformer as a Darts model."""

from collections.abc import Sequence
from typing import Any

from darts_ext.base.arguments import check_sizes
from darts_ext.base.model import BaseModel
from darts_ext.fusion.network import FusionNetwork
from darts_ext.layers.transformer import check_heads


class FusionTransformerModel(BaseModel):
    """A Transformer that fuses several time scales with the frequency content of its input.

    Convolutions of several widths, each with channel attention, are mixed by a gate. Their output
    is cut into patches, which attend to one another and to tokens for the strongest frequencies.
    Each of those tokens decides how its cycle goes on over the horizon. The decoder also reads the
    convolutions' mean output over the whole input, and over its last steps.

    Parameters
    ----------
    input_chunk_length
        The steps that the model looks back.
    output_chunk_length
        The steps that it forecasts at once.
    output_chunk_shift
        The steps between the end of the input and the first forecast step.
    hidden_size
        The width of a token.
    num_layers
        The number of Transformer layers.
    num_attention_heads
        The heads per layer. It must divide `hidden_size`.
    dropout
        The dropout rate.
    patch_length
        The steps per token.
    conv_channels
        The features per step in the convolutions. By default 8, or 16 with covariates.
    kernel_sizes
        The width of each convolution, odd or even. Empty leaves the convolutions out.
    num_frequencies
        The number of frequency tokens, at most half the input length. 0 leaves them out.
    gate_entropy_weight
        The penalty on a gate that favours one scale.
    use_gate
        Whether to weigh the scales for each window. Otherwise they are averaged.
    use_channel_attention
        Whether each scale has squeeze-and-excitation.
    **kwargs
        The arguments that all the models share.

    Examples
    --------
    >>> from darts.utils.timeseries_generation import sine_timeseries
    >>> model = FusionTransformerModel(48, 12, n_epochs=1)
    >>> len(model.fit(sine_timeseries(length=200), verbose=False).predict(12))
    12
    """

    network_class = FusionNetwork

    def __init__(
        self,
        input_chunk_length: int,
        output_chunk_length: int,
        output_chunk_shift: int = 0,
        hidden_size: int = 32,
        num_layers: int = 2,
        num_attention_heads: int = 2,
        dropout: float = 0.3,
        patch_length: int = 16,
        conv_channels: int | None = None,
        kernel_sizes: Sequence[int] = (3, 7, 15),
        num_frequencies: int = 16,
        gate_entropy_weight: float = 0.05,
        use_gate: bool = True,
        use_channel_attention: bool = True,
        **kwargs: Any,
    ) -> None:
        check_heads(hidden_size, num_attention_heads)
        check_sizes(
            num_layers=num_layers,
            patch_length=patch_length,
            conv_channels=1 if conv_channels is None else conv_channels,
        )
        check_sizes(kernel_sizes=min(kernel_sizes, default=1))
        super().__init__(**kwargs)
