"""Integrals of a forecast's gradient along straight lines, for many outputs at once.

Captum moves gates from 0 to 1 instead of moving the inputs, and so never meets a gap.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from captum.attr import IntegratedGradients
from torch import Tensor

from darts_ext.explain.cases.case import Case

_MOST_GRADIENTS = 2**22  # numbers held at once
_SMALL_PASS = 64  # rows; below it, a backward pass is mostly overhead


def integrate(case: Case, starts: Tensor, ends: Tensor, outputs: Tensor, nodes: int) -> Tensor:
    """Sum the integrals along ``(lines, inputs)``, giving ``(outputs, inputs)``."""
    moves, width = (ends - starts).nan_to_num(), starts.shape[1]
    total = moves.new_zeros(len(outputs), width)
    size = max(1, _MOST_GRADIENTS // (4 * width))
    for block in (slice(first, first + size) for first in range(0, len(outputs), size)):
        for lines in torch.arange(len(starts)).split(case.rows):
            at_once = min(case.rows // len(lines), _MOST_GRADIENTS // total[block].numel())
            gates = moves.new_ones(1, 1, width)  # one per input, shared by the lines
            total[block] += _captum(
                case, starts[lines], moves[lines], gates, outputs[block], nodes, max(1, at_once)
            )
    total[:, (moves == 0).all(0)] = 0
    if not total.isfinite().all():
        raise ValueError(_no_gradients("gradients are not finite"))
    return total


def errors(case: Case, starts: Tensor, ends: Tensor, outputs: Tensor, nodes: int) -> Tensor:
    """Return how far each line's integral misses its true change, ``(lines, outputs)``."""
    moves, found = (ends - starts).nan_to_num(), []
    for lines in torch.arange(len(starts)).split(case.rows):
        gates = moves.new_ones(1, len(lines), 1)  # one per line, shared by the inputs
        at_once = case.rows // len(lines)
        found.append(_captum(case, starts[lines], moves[lines], gates, outputs, nodes, at_once).T)
    changes = case.forecast(torch.stack([starts, ends])).diff(dim=0)[0].flatten(1)
    return torch.cat(found) - changes[:, outputs]


def _captum(
    case: Case,
    starts: Tensor,
    moves: Tensor,
    gates: Tensor,
    outputs: Tensor,
    nodes: int,
    nodes_at_once: int,
) -> Tensor:
    """Return ``(outputs, gates)`` for gates that broadcast to ``(1, lines, inputs)``."""

    def forecast(opened: Tensor) -> Tensor:
        points = torch.addcmul(starts, opened.view(-1, *gates.shape[1:]), moves)
        return case.function(points.flatten(0, 1), case.series).sum(0).flatten()[outputs]

    method = IntegratedGradients(forecast)
    rows = len(starts) * min(nodes, nodes_at_once)
    together = min(_SMALL_PASS, case.rows) // rows if case.function.batches_gradients else 1
    method.gradient_func = partial(_jacobian, together=together)
    return method.attribute(gates.view(1, 1, -1), n_steps=nodes, internal_batch_size=nodes_at_once)[
        0
    ]


@torch.enable_grad()
def _jacobian(
    forward_fn: Callable[[Tensor], Tensor], inputs: tuple[Tensor], together: int, **_: Any
) -> tuple[Tensor]:
    """Captum's gradient step, all outputs from one forward pass: ``(nodes, outputs, gates)``."""
    try:
        outputs = forward_fn(*inputs)
    except RuntimeError as error:  # the same pass has already run without gradients
        raise ValueError(_no_gradients("forecast cannot be traced")) from error
    if not outputs.requires_grad:
        raise ValueError(_no_gradients("forecast has no gradient"))
    gradient = partial(torch.autograd.grad, outputs, inputs, retain_graph=True)
    each = torch.eye(len(outputs), dtype=outputs.dtype)
    if together < 4 or len(outputs) == 1:
        return (torch.cat([gradient(one)[0] for one in each], dim=1),)
    parts = [gradient(some, is_grads_batched=True)[0] for some in each.split(together)]
    return (torch.cat(parts)[:, :, 0].transpose(0, 1),)


def _no_gradients(reason: str) -> str:
    return f"This model's {reason}. Use method='occlusion' or method='shapley', which need none."
