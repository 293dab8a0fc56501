"""What stands between Darts' own modules and a true gradient."""

import copy
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from darts.models.forecasting.pl_forecasting_module import PLForecastingModule
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode


def private_copy(module: PLForecastingModule) -> PLForecastingModule:
    """Copy a module for explaining, so that nothing done to the copy shows in the original.

    The copy drops nothing out. It shares the weights' memory, but computes no gradient for them.
    """
    memo: dict[int, Any] = {
        id(weight): nn.Parameter(weight.data, requires_grad=False) for weight in module.parameters()
    }
    for value in (value for layer in module.modules() for value in [*vars(layer).values()]):
        if isinstance(value, Tensor):  # a cache, which may be in a graph or an inference tensor
            memo.setdefault(id(value), value.detach().clone())
        elif type(value) in (OrderedDict, dict, set) and not value:  # most of deepcopy's time
            memo[id(value)] = type(value)()
    twin = copy.deepcopy(module, memo).eval()
    twin.set_mc_dropout(False)
    for layer in twin.modules():
        if isinstance(layer, nn.RNNBase):  # cuDNN has no backward pass for these in eval mode
            layer.train().dropout = 0.0
        if type(layer).__name__ == "_InstanceNorm":
            layer.forward = partial(_chronos_norm, layer)
    return twin


class TrueGradients(TorchFunctionMode):
    """Ignore `detach`, with which instance normalisation and NLinear hide their statistics."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return args[0] if func is Tensor.detach else func(*args, **(kwargs or {}))


def _chronos_norm(
    layer: Any, values: Tensor, loc_scale: tuple[Tensor, Tensor] | None = None
) -> tuple[Tensor, tuple[Tensor, Tensor]]:
    """Chronos-2's normalisation, with its NaN placeholders kept out of the arithmetic."""
    known = ~values.isnan()
    filled = torch.where(known, values, 0.0).float()
    if loc_scale is None:
        count = known.sum(-1, keepdim=True)
        loc = filled.sum(-1, keepdim=True) / count.clamp(min=1)
        variance = ((filled - loc) * known).square().sum(-1, keepdim=True) / count.clamp(min=1)
        flat = variance == 0
        scale = torch.where(flat, 1.0, variance).sqrt()
        loc_scale = loc, torch.where(flat & (count > 0), layer.eps, scale)
    scaled = (filled - loc_scale[0]) / loc_scale[1]
    scaled = scaled.arcsinh() if layer.use_arcsinh else scaled
    return torch.where(known, scaled, torch.nan).to(values.dtype), loc_scale
