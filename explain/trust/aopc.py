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
        Maps ``(rows, inputs)`` booleans, true for an input left as it is, to ``(rows, outputs)``.
    scores
        ``(orders, inputs)``. Equal scores are taken in their order here.
    removable
        ``(inputs,)``: false where removal changes nothing. Those inputs are not counted, since a
        random order would waste its picks on them and flatter every other order.
    shares
        ``(steps,)``: the share of the removable inputs that is gone after each step.
    truth
        ``(outputs,)``, NaN where unknown. With it, the effect is the rise in mean absolute error
        instead of the mean absolute change in the forecast.

    Returns
    -------
    torch.Tensor
        ``(measures, orders, steps)``. The `MEASURES` are the effect with the top inputs removed,
        the effect with only them kept, and the running sum of each step's absolute change.
    """
    order = scores.where(removable, -torch.inf).argsort(dim=-1, descending=True, stable=True)
    counts = (shares * removable.sum()).round().clamp(min=1)
    top = order.argsort(dim=-1)[:, None] < counts[:, None]  # (orders, steps, inputs)
    masks = torch.stack([~top, top]) | ~removable
    results = forecast(torch.cat([torch.ones_like(removable)[None], masks.flatten(0, 2)]))
    whole, perturbed = results[0], results[1:].unflatten(0, masks.shape[:3])

    reference = whole if truth is None else truth
    effects = (perturbed - reference).abs().nanmean(-1) - (whole - reference).abs().nanmean()
    moves = perturbed[0].diff(dim=1, prepend=whole.expand(len(scores), 1, -1))
    return torch.cat([effects, moves.abs().mean(-1).cumsum(-1)[None]])
