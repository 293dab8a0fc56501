"""Which stretches of time each member of a model holds out."""

from dataclasses import dataclass
from typing import Self

import numpy as np

EVERY_MEMBER = -1  # all bits
GOLDEN_RATIO = 0.6180339887  # Its multiples fall into step with no season.


@dataclass(frozen=True)
class Folds:
    """Time in blocks, counted back from `end`. Of every `period` blocks, each member holds one out.

    Times are step numbers, on which all series of a panel line up. A later `fit` keeps the folds,
    so what a member held out once stays unseen by it.
    """

    end: int
    block: int
    period: int
    members: int

    @classmethod
    def of(cls, end: int, steps: int, horizon: int, members: int) -> Self:
        """Return folds for series that typically have `steps` origins."""
        block = max(min(max(2 * horizon, steps // 60), steps // 6), 1)
        # No other member learns what a lone one holds out, so it holds out less.
        return cls(end, block, max(8 if members > 1 else 12, members), members)

    def blocks(self, steps: np.ndarray) -> np.ndarray:
        """Return the block of each step; that just before the newest is 0."""
        return (self.end - steps) // self.block - 1

    def holders(self, steps: np.ndarray, newest: int) -> np.ndarray:
        """Return who holds each step out, as one bit per member. All learn the newest block."""
        group, place = np.divmod(self.blocks(steps), self.period)
        member = (
            place - (group % 2**20 * GOLDEN_RATIO % 1 * self.period).astype(int)
        ) % self.period
        return ((member < self.members) & (steps <= newest - self.block)) << member


@dataclass(frozen=True)
class Tail:
    """Every member holds out the steps after `last`."""

    last: int

    def blocks(self, steps: np.ndarray) -> np.ndarray:
        """Return the block of each step."""
        return steps > self.last

    def holders(self, steps: np.ndarray, newest: int) -> np.ndarray:
        """Return who holds each step out, as one bit per member."""
        return EVERY_MEMBER * (steps > self.last)
