"""The interpretable TFT as a Darts model."""

from typing import Any

from darts_ext.base.arguments import check_sizes
from darts_ext.base.model import BaseModel
from darts_ext.layers.transformer import check_heads
from darts_ext.tft.network import TFTNetwork


class InterpretableTFTModel(BaseModel):
    """A Temporal Fusion Transformer (Lim et al., arXiv 1912.09363) with a linear path.

    It shows a selection weight for each variable at each step, and attention for each forecast
    step. Unlike Darts' `TFTModel`, it needs no future covariates.

    Parameters
    ----------
    input_chunk_length, output_chunk_length, output_chunk_shift
        The steps to look back, to forecast at once, and to skip between the two.
    hidden_size
        The width of the LSTMs and of attention.
    lstm_layers
        The depth of the LSTM encoder and decoder.
    num_attention_heads
        The number of heads. It must divide `hidden_size`.
    dropout
        The dropout rate.
    hidden_continuous_size
        The features that each variable has in variable selection.
    patch_length
        The input steps per LSTM step. By default the fewest that give at most 48 LSTM steps.
        With 1, attention points at single steps.
    **kwargs
        The arguments that all the models share.

    Examples
    --------
    >>> from darts.utils.timeseries_generation import sine_timeseries
    >>> model = InterpretableTFTModel(24, 6, n_epochs=1)
    >>> len(model.fit(sine_timeseries(length=200), verbose=False).predict(6))
    6
    """

    network_class = TFTNetwork

    def __init__(
        self,
        input_chunk_length: int,
        output_chunk_length: int,
        output_chunk_shift: int = 0,
        hidden_size: int = 32,
        lstm_layers: int = 1,
        num_attention_heads: int = 2,
        dropout: float = 0.1,
        hidden_continuous_size: int = 8,
        patch_length: int | None = None,
        **kwargs: Any,
    ) -> None:
        check_heads(hidden_size, num_attention_heads)
        check_sizes(
            lstm_layers=lstm_layers,
            hidden_continuous_size=hidden_continuous_size,
            patch_length=1 if patch_length is None else patch_length,
        )
        super().__init__(**kwargs)
