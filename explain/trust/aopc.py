"""Perturbation curves: what removing the highest-ranked inputs does to a plain function."""

from collections.abc import Callable

import torch
from torch import Tensor

MEASURES = ("removed", "kept", "cumulative")


def perturbation_curves(
    forecast: Callable[[Tensor], Tensor],
    scores: Tensor,
    removable: Tensor,
    shares: Tensor,
    truth: Tensor | None = None,
) -> Tensor:
    """Remove inputs from the highest score down, and measure the effect.

    Parameters
    ----------
    forecast
        Maps ``(cases, rows, inputs)`` booleans, true for an input left as it is, to
        ``(cases, rows, outputs)``.
    scores
        ``(cases, orders, inputs)``. Equal scores are taken in their order here.
    removable
        ``(cases, inputs)``: false where removal changes nothing. Those are not counted, since a
        random order would waste its picks on them and flatter every other order.
    shares
        ``(steps,)``: the share of the removable inputs that is gone after each step.
    truth
        ``(cases, outputs)``, NaN where unknown. With it, the effect is the rise in mean absolute
        error instead of the mean absolute change in the forecast.

    Returns
    -------
    torch.Tensor
        ``(cases, measures, orders, steps)``. The `MEASURES` are the effect with the top inputs
        removed, that with only them kept, and the running sum of each step's absolute change.
    """
    order = scores.where(removable[:, None], -torch.inf).argsort(descending=True, stable=True)
    counts = (shares * removable.sum(1, keepdim=True)).round().clamp(min=1)
    top = order.argsort()[:, :, None] < counts[:, None, :, None]  # (cases, orders, steps, inputs)
    masks = torch.stack([~top, top], dim=1).flatten(1, 3) | ~removable[:, None]
    results = forecast(torch.cat([torch.ones_like(masks[:, :1]), masks], dim=1))
    whole, shape = results[:, :1], (2, *top.shape[1:3])

    errors = (results - (whole if truth is None else truth[:, None])).abs().nanmean(-1)
    effects = (errors[:, 1:] - errors[:, :1]).unflatten(1, shape)
    removed = (results[:, 1:] - whole).unflatten(1, shape)[:, :1]
    moves = removed.diff(dim=3, prepend=torch.zeros_like(removed[:, :, :, :1]))
    return torch.cat([effects, moves.abs().mean(-1).cumsum(-1)], dim=1)
