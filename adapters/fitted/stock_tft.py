"""The inner workings of Darts' own TFT."""

from collections.abc import Mapping, Sequence

import torch
from darts.models.forecasting.tft_model import _TFTModule
from darts.utils.data.torch_datasets.utils import PLModuleInput

from darts_ext.adapters.fitted.internals import Internals


def read_tft(
    module: _TFTModule, x_in: PLModuleInput, names: Mapping[str, Sequence[str]]
) -> Internals:
    """Run one forward pass and return its weights. `names` is as in `FlatInputs`."""
    module(x_in)  # leaves its weights in attributes

    def rows(weights: torch.Tensor) -> torch.Tensor:
        """Darts forecasts all components in one row, so they share its weights."""
        return weights.repeat_interleave(module.n_targets, dim=0)

    def variable(key: str) -> tuple[str, str]:
        kind, position = key.rsplit("_", 1)  # such as "past_covariate_0"
        known = names.get(kind, ())
        is_given = int(position) < len(known)
        return (kind, known[int(position)]) if is_given else ("derived", "relative index")

    steps = torch.arange(module.input_chunk_length + module.output_chunk_length)
    internals = Internals(
        attention=[rows(module._attn_out_weights.transpose(1, 2))],
        token_spans=torch.stack([steps, steps + 1], dim=1),
        queries_are_horizons=True,
    )
    for part, weights, keys in (
        ("past", module._encoder_sparse_weights, module.encoder_variables),
        ("future", module._decoder_sparse_weights, module.decoder_variables),
        ("static", module._static_covariate_var, module.static_variables),
    ):
        if keys:
            internals.selection[part] = rows(weights.reshape(len(weights), -1, len(keys)))
            internals.selection_variables[part] = [variable(key) for key in keys]
    return internals
