"""Finding the isolated wild values in a window of the target."""

import torch
from torch import Tensor
from torch.nn import functional

from darts_ext.adapters.data.spikes import LASTING, WILD
from darts_ext.base.inputs.gaps import may_hold
from darts_ext.base.inputs.statistics import Exact

MIN_VALUES = 6
MARGIN = 2.0  # over the wildest value that training kept


class Outliers(Exact):
    """Tell wild values by how many ranges they lie outside the range of the window's other values.

    Attributes
    ----------
    limit
        Per component, what counts as wild: more where the training data has real spikes.
    """

    limit: Tensor

    def __init__(self, components: int, season: int) -> None:
        super().__init__()
        self.season = season
        self.register_buffer("limit", torch.full((components,), torch.inf, dtype=torch.float64))

    def adapt(self, windows: Tensor, floor: Tensor, again: bool) -> None:
        """Set the limit above all that some training windows hold."""
        if windows.shape[1] >= MIN_VALUES:
            wildest = _excess(windows, floor).amax(dim=(0, 1))
            self.limit.copy_((MARGIN * wildest).clamp(min=self.limit if again else WILD))

    def forward(self, windows: Tensor, floor: Tensor) -> Tensor:
        """Return which of `(batch, steps, components)` are wild, and neither last nor recur."""
        if windows.shape[1] < MIN_VALUES:
            return torch.zeros_like(windows, dtype=torch.bool)
        excess = _excess(windows.detach(), floor)
        wild = excess > self.limit
        if not may_hold(wild):
            return wild
        raised = (excess > 1).float()
        run = torch.stack([_shifted(raised, steps) for steps in range(LASTING)]).amin(dim=0)
        kept = torch.stack([_shifted(run, -steps) for steps in range(LASTING)]).sum(dim=0)
        if self.season > 2:
            kept = kept + _shifted(raised, self.season) + _shifted(raised, -self.season)
        return wild & (kept == 0)


def _excess(windows: Tensor, floor: Tensor) -> Tensor:
    """Return how far outside the ordinary range each value is. `floor` is the least such range."""
    known = ~windows.isnan()
    count = known.long().sum(dim=1, keepdim=True)
    most = max(windows.shape[1] // 16, 2) + 1
    rank = (count // 16).clamp(min=2).minimum(count // MIN_VALUES)
    high, low = (
        sign * (sign * windows).where(known, -1e300).topk(most, dim=1).values.gather(1, rank)
        for sign in (1, -1)
    )
    excess = torch.maximum(windows - high, low - windows) / (high - low + floor)
    return excess.where(known, 0.0)


def _shifted(marks: Tensor, steps: int) -> Tensor:
    """Return the marks of `steps` steps earlier."""
    reach = abs(steps)
    return functional.pad(marks, (0, 0, reach, reach)).narrow(1, reach - steps, marks.shape[1])
