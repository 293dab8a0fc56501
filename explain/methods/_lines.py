"""Integrals of a forecast's gradient along straight lines, for many cases and outputs at once.

Captum moves gates from 0 to 1 instead of moving the inputs, and so never meets a gap.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from captum.attr import IntegratedGradients
from torch import Tensor

from darts_ext.explain.cases.batch import Batch

_MOST_GRADIENTS = 2**22  # numbers held at once
_SMALL_PASS = 64  # rows; below it, a backward pass is mostly overhead


@dataclass(frozen=True)
class Lines:
    """Straight pieces of the paths to some cases: the case of each, and its two ``(inputs,)``."""

    cases: Tensor
    starts: Tensor
    ends: Tensor

    def __len__(self) -> int:
        return len(self.cases)

    def __getitem__(self, rows: Tensor) -> "Lines":
        return Lines(self.cases[rows], self.starts[rows], self.ends[rows])

    def __add__(self, other: "Lines") -> "Lines":
        return Lines(*map(torch.cat, zip(vars(self).values(), vars(other).values(), strict=True)))

    def halves(self) -> "Lines":
        """Cut each line in two."""
        middles = self.starts + (self.ends - self.starts) / 2
        return Lines(self.cases, self.starts, middles) + Lines(self.cases, middles, self.ends)


def integrate(batch: Batch, lines: Lines, wanted: Tensor, nodes: int) -> Tensor:
    """Sum each case's integrals, giving ``(cases, outputs, inputs)``.

    Only the ``(cases, outputs)`` that are `wanted` are sure to be computed.
    """
    width = len(batch.layout)
    total = batch.inputs.new_zeros(*wanted.shape, width)
    for some in _passes(batch, lines, wanted):
        cases, slots = lines.cases[some].unique(return_inverse=True)
        size = max(1, _MOST_GRADIENTS // (4 * len(cases) * width))
        for outputs in _outputs(wanted[cases]).split(size, dim=1):
            found = _captum(batch, lines[some], slots, width, outputs[slots], nodes)
            total[cases[:, None], outputs] += found.view(-1, len(cases), width).transpose(0, 1)
    moves = (lines.ends - lines.starts).nan_to_num().abs()
    moving = torch.zeros_like(batch.inputs).index_add_(0, lines.cases, moves) > 0
    if not (total := total.where(moving[:, None], 0)).isfinite().all():
        raise NoGradients("gradients are not finite")
    return total


def errors(batch: Batch, lines: Lines, wanted: Tensor, nodes: int) -> Tensor:
    """Return how far each line's integral misses its true change in the `wanted` outputs."""
    cases = lines.cases.numpy()
    missed = (batch.forecast(lines.starts, cases) - batch.forecast(lines.ends, cases)).flatten(1)
    for some in _passes(batch, lines, wanted):
        outputs, slots = _outputs(wanted[lines.cases[some]]), torch.arange(len(some))
        missed[some[:, None], outputs] += _captum(batch, lines[some], slots, 1, outputs, nodes).T
    return missed * wanted[lines.cases]


class NoGradients(ValueError):
    """A model that cannot be differentiated, for the reason given."""

    def __str__(self) -> str:
        remedy = "Use method='occlusion' or method='shapley', which need none."
        return f"This model's {self.args[0]}. {remedy}"


def _passes(batch: Batch, lines: Lines, wanted: Tensor) -> list[Tensor]:
    """Group the lines that have work. A pass costs as much as its case with the most outputs."""
    work = wanted.sum(1)[lines.cases]
    order = (work * len(batch) + lines.cases).argsort(stable=True)
    order = order[work[order] > 0]
    return list(order.split(max(batch.rows // 4, 1))) if len(order) else []


def _outputs(wanted: Tensor) -> Tensor:
    """List each row's wanted outputs, filled up with others to the length of the longest."""
    return wanted.byte().argsort(dim=1, descending=True, stable=True)[:, : int(wanted.sum(1).max())]


def _captum(
    batch: Batch, lines: Lines, slots: Tensor, width: int, outputs: Tensor, nodes: int
) -> Tensor:
    """Integrate the ``(lines, k)`` `outputs`, giving ``(k, slots * width)``.

    Lines in one slot share their gates, so autograd adds them up. So do inputs, if `width` is 1.
    """
    moves, count = (lines.ends - lines.starts).nan_to_num(), int(slots.max()) + 1
    series = batch.series[lines.cases.numpy()]

    def forecast(opened: Tensor) -> Tensor:
        points = torch.addcmul(lines.starts, opened.view(-1, count, width)[:, slots], moves)
        found = batch.function(points.flatten(0, 1), series[None].repeat(len(points), 0).ravel())
        return found.reshape(*points.shape[:2], -1).sum(0).gather(1, outputs).sum(0)

    held = outputs.shape[1] * count * width
    at_once = max(1, min(nodes, batch.rows // len(lines), _MOST_GRADIENTS // held))
    # Backward passes for several outputs share their overhead, which pays from four on.
    together = min(_SMALL_PASS, batch.rows) // (len(lines) * at_once)
    pays = batch.function.batches_gradients and together >= 4 and outputs.shape[1] > 1
    method = IntegratedGradients(forecast)
    method.gradient_func = partial(_jacobian, together=together if pays else 0)
    gates = moves.new_ones(1, 1, count * width)
    return method.attribute(gates, n_steps=nodes, internal_batch_size=at_once)[0]


@torch.enable_grad()
def _jacobian(
    forward_fn: Callable[[Tensor], Tensor], inputs: tuple[Tensor], together: int, **_: Any
) -> tuple[Tensor]:
    """Captum's gradient step, all outputs from one forward pass: ``(nodes, outputs, gates)``."""
    try:
        outputs = forward_fn(*inputs)
    except RuntimeError as error:  # the same pass has already run without gradients
        raise NoGradients("forecast cannot be traced") from error
    if not outputs.requires_grad:
        raise NoGradients("forecast has no gradient")
    gradient = partial(torch.autograd.grad, outputs, inputs, retain_graph=True)
    each = torch.eye(len(outputs), dtype=outputs.dtype)
    if not together:
        return (torch.cat([gradient(one)[0] for one in each], dim=1),)
    parts = [gradient(some, is_grads_batched=True)[0] for some in each.split(together)]
    return (torch.cat(parts)[:, :, 0].transpose(0, 1),)
