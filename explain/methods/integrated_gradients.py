"""Integrated gradients for every output at once, with as many steps as each needs."""

import warnings
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from darts_ext.adapters.fitted.flat_inputs import TARGET
from darts_ext.explain.cases.batch import Batch
from darts_ext.explain.methods._blends import reveal, share_out, sum_groups
from darts_ext.explain.methods._lines import Lines, NoGradients, integrate

_STEPS = 4
_NODES_PER_PIECE, _MOST_HALVINGS, _MOST_PIECES = 2, 60, 128
_SETTLED = 1 / 256  # of the allowed error: a piece below it is final, and need not be held
_MOST_VALUES = 2**22  # for the lines of a block of outputs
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
        Each path starts with 4 Gauss-Legendre steps, or 8 if there are under three. The pieces
        with the largest error are then halved, while an output's completeness error is above this
        share of its component's mean gap between forecast and baseline forecast.
    n_steps
        A fixed number of steps instead.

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
    """Integrate every output from one forward pass, and then mend those that do not add up."""
    lines, is_cut, result = _switch_halfway(batch)
    if not len(lines):
        return result
    steps = torch.where(batch.counts < 3, 2 * _STEPS, _STEPS) if n_steps is None else n_steps
    nodes = ((steps + is_cut) // (1 + is_cut))[lines.cases]  # two halves share a path's steps
    gaps = batch.forecasts[batch.owners] - batch.baseline_forecasts
    allowed = _allowed_error(batch, gaps, tolerance).flatten(1) * batch.counts[:, None]
    allowed = allowed * torch.inf if n_steps else allowed
    size = max(_MOST_VALUES // lines.starts.numel(), 1)
    ends = [batch.forecast(one, lines.cases.numpy()) for one in (lines.starts, lines.ends)]
    heights = torch.stack(ends, -1).flatten(1, 2)
    for outputs in torch.arange(batch.outputs).split(size):
        values = result.new_empty(len(lines), len(outputs), len(batch.layout))
        for count in nodes.unique().tolist():
            some = nodes == count
            values[some] = integrate(batch, lines[some], outputs.expand(int(some.sum()), -1), count)
        pieces = _Pieces(
            torch.arange(len(lines)).repeat_interleave(len(outputs)),
            (lines.cases[:, None] * batch.outputs + outputs).flatten(),
            values.new_tensor([0, 1]).expand(len(lines) * len(outputs), 2),
            heights[:, outputs].flatten(0, 1),
            values.flatten(0, 1),
        )
        _add_refined(batch, lines, pieces, allowed.flatten(), result)
    return result / batch.counts[:, None, None]


class _Pieces(NamedTuple):
    """Parts of lines, each integrated for one cell: an output of a case."""

    lines: Tensor
    cells: Tensor
    spans: Tensor  # (pieces, 2): from 0 at the line's start to 1 at its end
    heights: Tensor  # (pieces, 2): the output at those two points
    values: Tensor  # (pieces, inputs)

    @property
    def errors(self) -> Tensor:
        return self.values.sum(-1) - self.heights.diff()[:, 0]

    def take(self, rows: Tensor) -> Self:
        return type(self)(*(one[rows] for one in self))

    def halved(self, batch: Batch, lines: Lines) -> Self:
        def cut(ends: Tensor, middles: Tensor) -> Tensor:
            return torch.cat([ends[:, :1], middles, middles, ends[:, 1:]], 1).view(-1, 2)

        numbers, cells = self.lines.repeat_interleave(2), self.cells.repeat_interleave(2)
        spans, outputs = cut(self.spans, self.spans.mean(1, True)), cells[:, None] % batch.outputs
        halves = lines[numbers].between(*spans.T)
        middles = batch.forecast(halves.ends[::2], halves.cases[::2].numpy()).flatten(1)
        values = integrate(batch, halves, outputs, _NODES_PER_PIECE)[:, 0]
        return type(self)(
            numbers, cells, spans, cut(self.heights, middles.gather(1, outputs[::2])), values
        )


def _add_refined(
    batch: Batch, lines: Lines, pieces: _Pieces, allowed: Tensor, result: Tensor
) -> None:
    """Add pieces to `result`, first halving those where the error sits until each cell adds up."""
    sums, size = result.view(-1, result.shape[-1]), len(batch) * batch.outputs
    missed = pieces.errors.new_zeros(size).index_add_(0, pieces.cells, pieces.errors)
    for turn in range(_MOST_HALVINGS + 1):
        failing = missed.abs() > allowed
        going_on = failing & (pieces.cells.bincount(minlength=size) < _MOST_PIECES)
        is_open = pieces.errors.abs() > _SETTLED * allowed[pieces.cells]
        is_open &= going_on[pieces.cells] & (turn < _MOST_HALVINGS)
        done, pieces = pieces.take(~is_open), pieces.take(is_open)
        sums.index_add_(0, done.cells, done.values)
        if not len(pieces.cells):
            break
        sizes = pieces.errors.abs()
        most = torch.zeros_like(missed).scatter_reduce_(0, pieces.cells, sizes, "amax")
        # Near the goal only the worst piece is halved; far from it, all that are nearly as bad.
        is_cut = sizes >= (most * (3 * allowed / missed.abs()).clamp(0.1, 0.9))[pieces.cells]
        old = pieces.take(is_cut)
        new = old.halved(batch, lines)
        missed.index_add_(0, old.cells, -old.errors).index_add_(0, new.cells, new.errors)
        pieces = _Pieces(*map(torch.cat, zip(pieces.take(~is_cut), new, strict=True)))
    if failing.any():
        warnings.warn(_INCOMPLETE, stacklevel=2)


def _switch_halfway(batch: Batch) -> tuple[Lines, Tensor, Tensor]:
    """Cut paths in the middle to switch categories and gaps, which have no in-between.

    Each switch is credited with the jump that it causes, so the whole still adds up. This returns
    the lines that remain, whether a case's are cut, and the sum of its jumps.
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
    whole = Lines(owners, starts, ends)[~cut & batch.changed.any(1)]
    halves = Lines(owners, starts, before)[cut] + Lines(owners, after, ends)[cut]
    return whole + halves, is_cut.long(), jumps


def _allowed_error(batch: Batch, gaps: Tensor, tolerance: float) -> Tensor:
    """``(cases, horizons, components)``, from the gaps between each baseline and its case."""
    # Gaps that cancel between baselines, or are mere rounding, are not worth chasing.
    gap = torch.maximum(batch.mean(gaps).abs().mean(1), 0.02 * batch.mean(gaps.abs()).mean(1))
    history = batch.layout.split(batch.inputs)[TARGET]
    swing = (history - history.nanmean(1, keepdim=True)).abs().nanmean(1, keepdim=True)
    swing = batch.function.select(swing.nan_to_num().expand(-1, batch.layout.steps, -1))
    rounding = 4 * torch.finfo(batch.function.dtype).eps * batch.forecasts.abs() + 1e-5 * swing
    return torch.maximum(tolerance * gap[:, None], rounding).clamp(min=torch.finfo(gap.dtype).tiny)
