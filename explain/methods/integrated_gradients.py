"""Integrated gradients for every output at once, with as many steps as each needs."""

import warnings
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from darts_ext.adapters.fitted.flat_inputs import TARGET
from darts_ext.explain.cases.batch import Batch
from darts_ext.explain.methods._blends import reveal, share_out, sum_groups
from darts_ext.explain.methods._lines import Lines, NoGradients, errors, integrate

_STEPS = (8, 16, 32)
_NODES_PER_PIECE = 4
_FIRST_HALVINGS, _MOST_HALVINGS = 3, 30
_MOST_PIECES = 512
_SCOUTS = 3
_REFINED_TOGETHER = 2**14  # inputs, over the cases whose pieces are held at once
_INCOMPLETE = (
    "Integrated gradients did not add up to the forecast; see `completeness_error`. The model may "
    "have jumps, or hide part of its gradient. method='shapley' needs none and always adds up."
)


def attribute(
    batch: Batch,
    by: str = "step",
    patch_length: int | None = None,
    tolerance: float = 0.009,
    n_steps: int | None = None,
) -> Tensor:
    """Integrate the gradient along straight paths from the baselines to the inputs.

    The results add up to the forecast, but for the error of the integration. They are never
    rescaled to hide it.

    Parameters
    ----------
    batch
        The forecasts.
    by, patch_length
        Pool the results by ``"patch"`` or ``"variable"``, to compare with the other methods.
    tolerance
        An output gets more steps while its completeness error is above this share of its
        component's mean gap between forecast and baseline forecast.
    n_steps
        A fixed number of Gauss-Legendre steps instead.

    Returns
    -------
    torch.Tensor
        ``(cases, outputs, inputs)``.
    """
    ids = batch.layout.groups(by, patch_length)
    if n_steps is not None and n_steps < 2:
        raise ValueError(f"`n_steps` must be at least 2, not {n_steps}.")
    if not tolerance > 0:
        raise ValueError(f"`tolerance` must be above 0, not {tolerance}.")
    if not batch.function.has_gradients:
        raise NoGradients("forecast has no gradient")
    result = _integrated(batch, tolerance, n_steps)
    return result if by == "step" else share_out(batch, sum_groups(result, ids), ids)


def _integrated(batch: Batch, tolerance: float, n_steps: int | None) -> Tensor:
    """Integrate every output, and again more finely those that do not add up."""
    lines, is_cut, jumps = _switch_halfway(batch)
    gaps = batch.forecasts[batch.owners] - batch.baseline_forecasts
    allowed, counts = _allowed_error(batch, gaps, tolerance).flatten(1), batch.counts[:, None]
    result, gap = torch.zeros_like(jumps), batch.mean(gaps).flatten(1)

    def update(lines: Lines, wanted: Tensor, nodes: int) -> None:
        if wanted.any():
            found = (jumps + integrate(batch, lines, wanted, nodes)) / counts[..., None]
            result[wanted] = found[wanted]

    def missed() -> Tensor:
        return (result.sum(-1) - gap).abs() / allowed

    failing = (batch.mean(batch.changed.any(1)) > 0)[:, None].expand_as(gap)
    for steps in [n_steps] if n_steps else _STEPS:
        update(lines, failing & ~is_cut, steps)
        update(lines, failing & is_cut, -(-steps // 2))  # a path in two halves shares its steps
        failing = failing & (missed() > 1)
    if n_steps or not failing.any():
        return result
    for cases in failing.any(1).nonzero().split(max(_REFINED_TOGETHER // len(batch.layout), 1)):
        pieces, among = lines[torch.isin(lines.cases, cases)], torch.zeros_like(failing)
        among[cases] = True
        for _ in range(_FIRST_HALVINGS):
            pieces = pieces.halves()
        # Outputs tend to be steep in the same places, so the worst few find them for all.
        for scouts in (_SCOUTS, batch.outputs):
            wanted = among & (missed() > 1)
            worst = missed().argsort(descending=True, stable=True).argsort() < scouts
            pieces = _refined(batch, pieces, wanted & worst, 0.9 * counts * allowed)
            update(pieces, wanted, _NODES_PER_PIECE)
    if (missed() > 1).any():
        warnings.warn(_INCOMPLETE, stacklevel=2)
    return result


def _switch_halfway(batch: Batch) -> tuple[Lines, Tensor, Tensor]:
    """Cut paths in the middle to switch categories and gaps, which have no in-between.

    Each switch is credited with the jump that it causes, so the whole still adds up. This returns
    the lines that remain, ``(cases, 1)`` for whether a case's are cut, and the sum of its jumps.
    """
    layout, owners = batch.layout, torch.from_numpy(batch.owners)
    starts, ends = batch.baselines, batch.inputs[owners]
    gaps = starts.isnan() != ends.isnan()
    discrete = gaps | (batch.changed & torch.from_numpy(layout.categorical))
    is_cut = batch.mean(discrete.any(1)) > 0
    jumps = starts.new_zeros(len(batch), batch.outputs, len(layout))
    middle, cut = starts + (ends - starts) / 2, is_cut[owners]
    before, after = starts.where(discrete, middle), ends.where(discrete, middle)
    # A run of gaps switches as one. Paths take turns in their order, so that no switch always gets
    # the interactions.
    joined = (gaps[:, 1:] & gaps[:, :-1]).numpy() & (np.diff(layout.groups("variable")) == 0)
    turns = np.arange(len(owners)) - batch.owners.searchsorted(batch.owners)
    orders = np.pad((~joined).cumsum(1), [(0, 0), (1, 0)]) * np.where(turns % 2, -1, 1)[:, None]
    for turn in range(int(batch.counts.max())):
        if len(paths := np.flatnonzero((turns == turn) & discrete.any(1).numpy())):
            cases = batch.owners[paths]
            halfway = replace(batch, inputs=batch.inputs.index_copy(0, owners[paths], after[paths]))
            walks = halfway.against(before[paths], cases)
            jumps += reveal(walks, np.arange(len(paths)), orders[paths])
    whole = Lines(owners, starts, ends)[~cut]
    halves = Lines(owners, starts, before)[cut] + Lines(owners, after, ends)[cut]
    return whole + halves, is_cut[:, None], jumps


def _allowed_error(batch: Batch, gaps: Tensor, tolerance: float) -> Tensor:
    """``(cases, horizons, components)``, from the gaps between each baseline and its case."""
    # Gaps that cancel between baselines, or are mere rounding, are not worth chasing.
    gap = torch.maximum(batch.mean(gaps).abs().mean(1), 0.02 * batch.mean(gaps.abs()).mean(1))
    history = batch.layout.split(batch.inputs)[TARGET]
    swing = (history - history.nanmean(1, keepdim=True)).abs().nanmean(1, keepdim=True)
    swing = batch.function.select(swing.nan_to_num().expand(-1, batch.layout.steps, -1))
    rounding = 4 * torch.finfo(batch.function.dtype).eps * batch.forecasts.abs() + 1e-5 * swing
    return torch.maximum(tolerance * gap[:, None], rounding).clamp(min=torch.finfo(gap.dtype).tiny)


def _refined(batch: Batch, lines: Lines, wanted: Tensor, allowed: Tensor) -> Lines:
    """Cut lines into pieces, ever shorter where the error sits, until the outputs add up."""
    if not wanted.any():
        return lines
    missed = errors(batch, lines, wanted, _NODES_PER_PIECE) / allowed[lines.cases]
    for _ in range(_MOST_HALVINGS):
        failing = torch.zeros_like(allowed).index_add_(0, lines.cases, missed).abs() > 1
        failing &= lines.cases.bincount(minlength=len(batch))[:, None] <= _MOST_PIECES
        if not failing.any():
            break
        blame = (missed.abs() * failing[lines.cases]).amax(1)
        most = blame.new_zeros(len(batch)).scatter_reduce_(0, lines.cases, blame, "amax")
        cut = (blame > 0) & (blame >= (most[lines.cases] / 8).clamp(max=0.5))
        new = lines[cut].halves()
        found = errors(batch, new, wanted, _NODES_PER_PIECE) / allowed[new.cases]
        lines, missed = lines[~cut] + new, torch.cat([missed[~cut], found])
    return lines
