"""Integrated gradients for every output at once, with as many steps as each needs."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from captum.attr import IntegratedGradients
from torch import Tensor

from darts_ext.adapters.layout import TARGET
from darts_ext.explain.case import Case
from darts_ext.explain.methods._groups import Groups, differs
from darts_ext.explain.methods._switches import switch_halfway

_STEPS = (8, 16, 32, 64, 128, 256, 512)
_MOST_GRADIENTS = 2**22  # numbers held at once


def attribute(
    case: Case,
    by: str = "step",
    patch_length: int | None = None,
    tolerance: float = 0.008,
    n_steps: int | None = None,
) -> Tensor:
    """Integrate the gradient along straight paths from the baselines to the inputs.

    The results add up to the forecast, but for the error of the integration. They are never
    rescaled to hide it.

    Parameters
    ----------
    case
        The forecast.
    by, patch_length
        Pool the results by ``"patch"`` or ``"variable"``, to compare with the other methods.
    tolerance
        The steps are doubled for each output whose completeness error is above this share of the
        mean gap between forecast and baseline forecast.
    n_steps
        A fixed number of Gauss-Legendre steps instead.

    Returns
    -------
    torch.Tensor
        ``(horizons, components, inputs)``.
    """
    groups = Groups(
        case.layout.groups(by, patch_length), differs(case.baselines, case.inputs).any(0)
    )
    if n_steps is not None and n_steps < 2:
        raise ValueError(f"`n_steps` must be at least 2, not {n_steps}.")
    starts, ends, jumps = switch_halfway(case)
    count = len(case.baselines)
    forecasts = case.forecast(torch.cat([case.inputs[None], case.baselines]))
    gaps = forecasts[0] - forecasts[1:]
    allowed = _allowed_error(case, forecasts[0], gaps, tolerance).flatten()
    smooth_gap = gaps.mean(0).flatten() - jumps.sum(-1)

    result = torch.zeros_like(jumps)
    outputs = torch.arange(len(result))
    for steps in [n_steps] if n_steps else _STEPS:
        nodes = -(-steps * count // len(starts))  # a path in two halves shares its steps
        for block in outputs.split(max(1, _MOST_GRADIENTS // (len(case.inputs) * 4))):
            result[block] = _integrate(case, starts, ends, block, nodes) / count
        outputs = ((result.sum(-1) - smooth_gap).abs() > allowed).nonzero()[:, 0]
        if not len(outputs):
            break
    if len(outputs) and not n_steps:
        warnings.warn(
            f"Integrated gradients did not add up to the forecast in {_STEPS[-1]} steps; see "
            "`completeness_error`. The model may have jumps, or hide part of its gradient. "
            "method='shapley' needs no gradient and always adds up.",
            stacklevel=2,
        )
    result += jumps
    pooled = result if by == "step" else groups.split(groups.merge(result))
    return pooled.unflatten(0, case.function.shape)


def _allowed_error(case: Case, forecast: Tensor, gaps: Tensor, tolerance: float) -> Tensor:
    """``(horizons, components)``, from the ``(baselines, horizons, components)`` gaps."""
    # Gaps that cancel between baselines, or are mere rounding, are not worth chasing.
    gap = torch.maximum(gaps.mean(0).abs().mean(0), 0.02 * gaps.abs().mean((0, 1)))
    history = case.layout.split(case.inputs)[TARGET]
    swing = (history - history.nanmean(0)).abs().nanmean(0).nan_to_num()
    swing = case.function.select(swing.expand(case.layout.steps, -1))
    rounding = 4 * torch.finfo(case.function.dtype).eps * forecast.abs() + 1e-5 * swing
    return torch.maximum(tolerance * gap, rounding)


def _integrate(case: Case, starts: Tensor, ends: Tensor, outputs: Tensor, nodes: int) -> Tensor:
    """Sum the integrals along ``(paths, inputs)`` lines, giving ``(outputs, inputs)``.

    Captum moves one gate per input from 0 to 1, shared by all paths, and so never meets a gap.
    """
    moves = (ends - starts).nan_to_num()
    total = moves.new_zeros(len(outputs), moves.shape[1])
    for start, move in zip(starts.split(case.rows), moves.split(case.rows), strict=True):

        def forecast(gates: Tensor, start: Tensor = start, move: Tensor = move) -> Tensor:
            points = torch.addcmul(start, gates, move)  # (nodes, paths, inputs)
            return case.function(points.flatten(0, 1), case.series).sum(0).flatten()[outputs]

        method = IntegratedGradients(forecast)
        method.gradient_func = _jacobian
        at_once = min(case.rows // len(start), _MOST_GRADIENTS // total.numel())
        total += method.attribute(
            moves.new_ones(1, 1, moves.shape[1]), n_steps=nodes, internal_batch_size=max(1, at_once)
        )[0]
    total[:, (moves == 0).all(0)] = 0
    if not total.isfinite().all():
        raise ValueError(_no_gradients("gradients are not finite"))
    return total


@torch.enable_grad()
def _jacobian(
    forward_fn: Callable[[Tensor], Tensor], inputs: tuple[Tensor], **_: Any
) -> tuple[Tensor]:
    """Captum's gradient step, all outputs from one forward pass: ``(nodes, outputs, inputs)``."""
    try:
        outputs = forward_fn(*inputs)
    except RuntimeError as error:  # the same pass has already run without gradients
        raise ValueError(_no_gradients("forecast cannot be traced")) from error
    if not outputs.requires_grad:
        raise ValueError(_no_gradients("forecast has no gradient"))
    rows = [
        torch.autograd.grad(outputs, inputs, one, retain_graph=True)[0]
        for one in torch.eye(len(outputs), dtype=outputs.dtype)
    ]
    return (torch.cat(rows, dim=1),)


def _no_gradients(reason: str) -> str:
    return f"This model's {reason}. Use method='occlusion' or method='shapley', which need none."
