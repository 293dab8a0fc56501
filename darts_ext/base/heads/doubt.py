"""Widening an interval for the inputs that are missing, even if none ever was in training."""

from collections.abc import Callable, Iterator

import torch
from darts.utils.data.torch_datasets.utils import PLModuleInput
from torch import Tensor, nn

from darts_ext.base.inputs.gaps import may_hold
from darts_ext.base.inputs.preparation import Preparation

GROWTH = 3  # from one length of gap that is tried to the next
FIELDS = ("past_covariates", "future_covariates", "static_covariates")
ROWS_AT_ONCE = 512
MOST = 1e4  # within float16


class Doubt(nn.Module):
    """What each kind of gap adds to a forecast's variance, as a multiple of that variance.

    It is measured by blanking inputs and seeing how far the median moves, less what the network
    adds to the interval by itself.

    Attributes
    ----------
    late, young
        `(knots, horizon)`: for a gap at the window's end, and at its start. It is the rise in
        the variance's logarithm from one length of gap to the next.
    columns
        `(columns, components)`: for each covariate.
    """

    late_knots: Tensor
    young_knots: Tensor
    late: Tensor
    young: Tensor
    columns: Tensor

    def __init__(self, length: int, horizon: int, columns: int, components: int) -> None:
        super().__init__()
        short = [GROWTH**n for n in range(9) if GROWTH**n <= length / 2]
        young = sorted({max(length - kept, 1) for kept in (2, *short)})
        self.gaps = sorted({*short, *young}), young
        for name, gaps in zip(("late", "young"), self.gaps, strict=True):
            self.register_buffer(f"{name}_knots", torch.tensor([0.0, *gaps]), persistent=False)
            self.register_buffer(name, torch.zeros(len(gaps), horizon))
        self.register_buffer("columns", torch.zeros(columns, components))

    def forward(self, x: PLModuleInput, preparation: Preparation) -> Tensor | None:
        """Return the quantiles' stretch, `(batch, horizon, components, 1)`, if any."""
        horizon, added = self.late.shape[1], []
        if may_hold(gaps := x.past_target.isnan()):
            known = (~gaps).to(self.late.dtype)
            ends = (
                (known.flip(1), self.late_knots, self.late),
                (known, self.young_knots, self.young),
            )
            for steps, knots, table in ends:
                run = (steps.cumsum(dim=1) == 0).to(knots.dtype).sum(dim=1)[..., None]
                passed = ((run - knots[:-1]) / (knots[1:] - knots[:-1])).clamp(0, 1)
                added.append((passed @ table).exp().transpose(1, 2) - 1)
        kinds = preparation.past, preparation.future, preparation.static
        tables = self.columns.split([len(kind.names) for kind in kinds])
        for field, kind, table in zip(FIELDS, kinds, tables, strict=True):
            if (values := getattr(x, field)) is None:
                continue
            if not may_hold(unknown := kind.unknown(values[:, -horizon:])):
                continue
            if kind is preparation.future:
                share = (unknown & preparation.within_reach(horizon)).to(table.dtype)
            else:
                share = unknown.to(table.dtype).mean(dim=1, keepdim=True)
            added.append(share @ table)
        return (1 + sum(added[1:], added[0])).sqrt()[..., None] if added else None

    def measure(self, x: PLModuleInput, forecast: Callable[[PLModuleInput], Tensor]) -> None:
        """Set the tables from some windows, and a function that gives their quantiles."""
        for table in (self.late, self.young, self.columns):
            table.zero_()
        rows = len(x.past_target) * x.past_target.shape[2]
        variants, count = [x, *self._blanked(x)], max(ROWS_AT_ONCE // rows, 1)
        parts = [
            forecast(_joined(variants[at : at + count])) for at in range(0, len(variants), count)
        ]
        quantiles = torch.cat(parts).unflatten(0, (len(variants), -1))
        width, median = quantiles[..., -1] - quantiles[..., 0], quantiles.median(dim=-1).values
        # An 80% interval is 3.2 mean absolute errors wide.
        sizes = width[:1], width[1:], 3.2 * (median[1:] - median[0]).abs()
        # Every window counts alike, also one whose interval a bound has closed.
        unit = (sizes[0] + sizes[1] + sizes[2] / 3.2).mean(dim=2, keepdim=True) + 1e-300

        def added(*axes: int) -> Tensor:
            before, after, shift = ((size / unit).mean(dim=axes) for size in sizes)
            return ((before.square() + shift.square()) / after.square() - 1).nan_to_num(0, 0, 0)

        counts = [len(self.late), len(self.young)]
        by_step = added(1, 3)[: sum(counts)].clamp(0, MOST).log1p().split(counts)
        for table, found in zip((self.late, self.young), by_step, strict=True):
            table.copy_(found.diff(dim=0, prepend=torch.zeros_like(found[:1])))
        self.columns.copy_(added(1, 2)[sum(counts) :].clamp(0, MOST))

    def _blanked(self, x: PLModuleInput) -> Iterator[PLModuleInput]:
        def blank(field: str, steps: slice, column: int | slice = slice(None)) -> PLModuleInput:
            values = getattr(x, field).clone()
            values[:, steps, column] = torch.nan
            return x.replace(**{field: values})

        late, young = self.gaps
        yield from (blank("past_target", slice(-steps, None)) for steps in late)
        yield from (blank("past_target", slice(steps)) for steps in young)
        for field in FIELDS:
            if (values := getattr(x, field)) is not None:
                recent = slice(-self.late.shape[1], None)
                yield from (blank(field, recent, column) for column in range(values.shape[2]))


def _joined(batches: list[PLModuleInput]) -> PLModuleInput:
    names = ("past_target", "historic_future_covariates", *FIELDS)
    return PLModuleInput(
        **{
            name: torch.cat([getattr(one, name) for one in batches])
            for name in names
            if getattr(batches[0], name) is not None
        }
    )
