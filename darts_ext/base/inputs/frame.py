"""The way between a window's values and the numbers near zero that a network works with."""

import math
from dataclasses import dataclass

from torch import Tensor

LOG_REACH = 10.0  # times the window's size. Beyond it the scale is linear again, so none explodes.


@dataclass
class LogScale:
    """A scale that is logarithmic from `knee` times a window's `size` up, with slope 1 at `size`.

    On it, effects that multiply add up. Quantiles are the same on any rising scale.
    """

    size: Tensor  # (batch, 1, components)
    knee: float

    def apply(self, values: Tensor) -> Tensor:
        """Put values on the scale."""
        ratio, top = values / (self.knee * self.size), LOG_REACH / self.knee
        curved = (1 + ratio.clamp(0, top)).log() + ratio.clamp(max=0)
        return (curved + (ratio - top).clamp(min=0) / (1 + top)) * (1 + self.knee) * self.size

    def undo(self, values: Tensor) -> Tensor:
        """Undo `apply`."""
        curved, top = values / ((1 + self.knee) * self.size), 1 + LOG_REACH / self.knee
        ratio = curved.clamp(0, math.log(top)).exp() - 1 + curved.clamp(max=0)
        return (ratio + (curved - math.log(top)).clamp(min=0) * top) * self.knee * self.size


@dataclass
class Frame:
    """Where each window lies: float64 `(batch, 1, components)`, on the log scale if there is one.

    `low` and `high` are the bounds of its forecast, in the user's units.
    """

    level: Tensor
    spread: Tensor
    log: LogScale | None = None
    low: Tensor | None = None
    high: Tensor | None = None

    def normalise(self, values: Tensor) -> Tensor:
        """Express `(batch, steps, components)` values relative to their window."""
        return ((self.log.apply(values) if self.log else values) - self.level) / self.spread

    def restore(self, normalised: Tensor) -> Tensor:
        """Undo `normalise` for `(batch, steps, components, parameters)`."""
        values = self.level + self.spread * normalised.double().movedim(-1, 0)
        return (self.log.undo(values) if self.log else values).movedim(0, -1)

    def bound(self, values: Tensor) -> Tensor:
        """Keep `(batch, steps, components, parameters)` in the user's units within the bounds."""
        if self.low is not None:
            values = values.maximum(self.low[..., None])
        return values if self.high is None else values.minimum(self.high[..., None])


def to_rows(values: Tensor) -> Tensor:
    """Map `(batch, steps, components, ...)` to `(batch * components, steps, ...)`."""
    return values.transpose(1, 2).flatten(0, 1)


def from_rows(rows: Tensor, components: int) -> Tensor:
    """Undo `to_rows`."""
    return rows.unflatten(0, (-1, components)).transpose(1, 2)
