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

_SMALL_PASS = 64  # rows; below it, a backward pass is mostly overhead


class NoGradients(ValueError):
    """A model that cannot be differentiated, for the reason given."""

    def __str__(self) -> str:
        remedy = "Use method='occlusion' or method='shapley', which need none."
        return f"This model's {self.args[0]}. {remedy}"


@dataclass(frozen=True)
class Lines:
    """Straight pieces of the paths to some cases: the case of each, and its two ``(inputs,)``."""

    cases: Tensor
    starts: Tensor
    ends: Tensor

    def __len__(self) -> int:
        return len(self.cases)

    def __getitem__(self, rows: Tensor) -> Lines:
        return Lines(self.cases[rows], self.starts[rows], self.ends[rows])

    def __add__(self, other: Lines) -> Lines:
        return Lines(*map(torch.cat, zip(vars(self).values(), vars(other).values(), strict=True)))

    def between(self, first: Tensor, last: Tensor) -> Lines:
        """Keep a part of each line, from 0 at its start to 1 at its end."""
        moves = self.ends - self.starts
        starts, ends = (self.starts + share[:, None] * moves for share in (first, last))
        return Lines(self.cases, starts, self.ends.where(last[:, None] == 1, ends))


def integrate(batch: Batch, lines: Lines, outputs: Tensor, nodes: int) -> Tensor:
    """Integrate the ``(lines, k)`` outputs along their lines, giving ``(lines, k, inputs)``."""
    passes = torch.arange(len(lines)).split(max(batch.rows // nodes, 1))
    values = torch.cat([_captum(batch, lines[some], outputs[some], nodes) for some in passes])
    values = values.where((lines.ends - lines.starts).nan_to_num()[:, None] != 0, 0)
    if not values.isfinite().all():
        raise NoGradients("gradients are not finite")
    return values


def _captum(batch: Batch, lines: Lines, outputs: Tensor, nodes: int) -> Tensor:
    moves, series = (lines.ends - lines.starts).nan_to_num(), batch.series[lines.cases.numpy()]

    def forecast(opened: Tensor) -> Tensor:
        points = torch.addcmul(lines.starts, opened.view(-1, *moves.shape), moves)
        found = batch.function(points.flatten(0, 1), series[None].repeat(len(points), 0).ravel())
        return found.reshape(*points.shape[:2], -1).sum(0).gather(1, outputs).sum(0)

    at_once = min(nodes, batch.rows)
    # Backward passes for several outputs share their overhead, which pays from four on.
    together = min(_SMALL_PASS, batch.rows) // (len(lines) * at_once)
    pays = batch.function.batches_gradients and together >= 4 and outputs.shape[1] > 1
    method = IntegratedGradients(forecast)
    method.gradient_func = partial(_jacobian, together=together if pays else 0)
    gates = moves.new_ones(1, 1, moves.numel())
    found = method.attribute(gates, n_steps=nodes, internal_batch_size=at_once)[0]
    return found.view(-1, *moves.shape).transpose(0, 1)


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
