"""Filling gaps from the window itself, so that nothing from the origin on is seen."""

from itertools import product

import torch
from torch import Tensor, nn
from torch.nn import functional

from darts_ext.base.inputs.median_fill import fill_by_median
from darts_ext.base.spec import Spec

SEASONAL_SHARES = (0.0, 0.6, 1.0)
REACHES = (0.0, 1.0, 30.0)  # in lengths of the gap
TRIAL_VALUES = 2**16
OUTAGE_SHARE = 0.1  # of the training windows


def is_recorded(values: Tensor) -> bool:
    """Return whether the operations on `values` go into a graph that will meet other values."""
    capturing = values.is_cuda and torch.cuda.is_current_stream_capturing()
    return capturing or torch.compiler.is_exporting()


def may_hold(mask: Tensor) -> bool:
    """Return whether any of `mask` is set. A recorded graph must always assume so."""
    return is_recorded(mask) or bool(mask.any())


def with_outages(target: Tensor, longest: int) -> Tensor:
    """Blank the last steps of some training windows, so that late data is nothing new."""
    length = target.shape[1]
    luck, size = torch.rand(2, len(target), 1, 1, device=target.device)
    steps = (luck < OUTAGE_SHARE) * (min(longest, length // 2) + 1.0) ** size
    age = torch.arange(length, 0, -1, device=target.device)[:, None]
    return target.masked_fill(age <= steps.clamp(max=length // 2), torch.nan)


class Filling(nn.Module):
    """Fill a gap with the window's seasonal shape, at the level of the gap's neighbours.

    Attributes
    ----------
    habits
        `(columns, 2)`: how much of the seasonal shape each column takes, and over how many known
        values, per step of the gap, the level on either side is averaged.
    """

    habits: Tensor

    def __init__(self, columns: int, spec: Spec) -> None:
        super().__init__()
        self.season, self.by_median = spec.season_length, spec.version == 1
        self.register_buffer("habits", torch.zeros(columns, 2))

    def forward(self, values: Tensor) -> Tensor:
        """Fill `(batch, time, columns)`, with finite gradients. An empty column becomes 0."""
        rows = values.transpose(1, 2).flatten(0, 1)
        habits = self.habits.repeat(values.shape[0], 1).to(values.dtype)
        if is_recorded(values):
            rows = self._fill(rows, habits)
        else:
            gappy = rows.isnan().any(dim=1).nonzero()[:, 0]
            rows = rows.index_copy(0, gappy, self._fill(rows[gappy], habits[gappy]))
        return rows.unflatten(0, (-1, values.shape[2])).transpose(1, 2)

    def adapt(self, windows: Tensor) -> None:
        """Give each column the habits that best restore the ends of some training windows."""
        count = max(TRIAL_VALUES // windows[0].numel(), 16)
        rows = windows[:: max(len(windows) // count, 1) | 1].transpose(1, 2).flatten(0, 1)
        rows = (rows - rows.nanmean(dim=1, keepdim=True)).float()
        rows = rows / rows.abs().nanmean(dim=1, keepdim=True).clamp(min=1e-30)
        length = rows.shape[1]
        gap = torch.arange(len(rows))[:, None] % max(min(self.season, length // 3), 1) + 1
        blanked = rows.masked_fill(torch.arange(length, 0, -1) <= gap, torch.nan)
        options = torch.tensor(list(product(SEASONAL_SHARES, REACHES)))
        errors = [(self._fill(blanked, one[None]) - rows).abs().nansum(dim=1) for one in options]
        by_column = torch.stack(errors).unflatten(1, (-1, len(self.habits))).sum(dim=1)
        self.habits.copy_(options[by_column.argmin(dim=0)])

    def _fill(self, rows: Tensor, habits: Tensor) -> Tensor:
        if self.by_median:
            return fill_by_median(rows, self.season)
        known = ~rows.isnan()
        values, weight = torch.where(known, rows, 0.0), known.to(rows.dtype)
        shape = habits[:, :1] * _seasonal_shape(values, weight, self.season)
        level = _bridge((values - shape) * weight, known, habits[:, 1:])
        return torch.where(known, values, shape + level)


def _seasonal_shape(values: Tensor, weight: Tensor, season: int) -> Tensor:
    """Return the mean departure from the trend at each step's point of the season."""
    length = values.shape[1]
    if not 1 < season < length:
        return torch.zeros_like(values)

    def mean(terms: Tensor, weights: Tensor) -> Tensor:
        return (terms * weights).sum(1, keepdim=True) / weights.sum(1, keepdim=True).clamp(min=1)

    rise = mean(values[:, season:] - values[:, :-season], weight[:, season:] * weight[:, :-season])
    flat = values - rise * torch.arange(length, device=values.device, dtype=values.dtype) / season
    cycles, counts = (
        functional.pad(x, (0, -length % season)).unflatten(1, (-1, season))
        for x in (flat - mean(flat, weight), weight)
    )
    return mean(cycles, counts).expand_as(cycles).flatten(1)[:, :length]


def _bridge(values: Tensor, known: Tensor, reach: Tensor) -> Tensor:
    """Return a line across each gap, between the means of the known values on either side."""
    length, counts = values.shape[1], known.long()
    rank = counts.cumsum(dim=1)  # the known values so far
    total, slots = rank[:, -1:], rank * counts
    time = torch.arange(1, length + 1, device=values.device, dtype=values.dtype)
    # Slot n holds the running sum at the nth known value, and its time. Gaps write 0 to slot 0.
    room = functional.pad(torch.zeros_like(values), (1, 1))
    sums, times = (room.scatter(1, slots, x * known) for x in (values.cumsum(dim=1), time))
    left = time - times.gather(1, rank)
    right = torch.where(rank < total, times.gather(1, rank + 1), length + 1.0) - time
    span = (reach * (left + right - 1)).long().clamp(min=1)
    back, on, here = span.minimum(rank), span.minimum(total - rank), sums.gather(1, rank)
    before = (here - sums.gather(1, rank - back)) / back.clamp(min=1)
    after = (sums.gather(1, rank + on) - here) / on.clamp(min=1)
    share = torch.where(back > 0, (on > 0) * left / (left + right), 1.0)
    return before + share * (after - before)
