"""Training that needs no tuning: the optimiser, the members, the steps and their schedule."""

import math
from typing import NamedTuple, Self

MUON_RATE, LEARNING_RATE = 1.2e-2, 6e-3
WEIGHT_DECAY = 0.1
GRADIENT_CLIP = 1.0
WARM_UP_SHARE = 0.05
BATCH_ROWS = 64
MIN_STEPS, MAX_STEPS = 240, 3000
STEP_GROWTH = 20  # times the square root of the batches in one pass
MAX_PASSES = 15  # In more, a network learns one short series by heart.
ROUNDS, PATIENCE = 12, 4
MAX_MEMBERS = 3
WORK = 350_000  # the steps of all members, times the length of a window


def default_batch_size(components: int) -> int:
    """Return a batch size that gives the network a similar number of rows for any target width."""
    return max(BATCH_ROWS // components, 2)


class Budget(NamedTuple):
    """The batches in one pass over the data, and the steps to train for by default."""

    batches: int
    steps: int

    @classmethod
    def of(cls, windows: int, components: int, batch_size: int) -> Self:
        """Return the budget for so many windows. A large batch does not shorten a short run."""
        batches = math.ceil(windows / batch_size)
        steps = max(round(STEP_GROWTH * math.sqrt(batches)), MIN_STEPS)
        usual = math.ceil(windows / default_batch_size(components))
        return cls(batches, min(steps, MAX_STEPS, MAX_PASSES * max(batches, usual)))


def default_members(steps: int, window: int) -> int:
    """Return how many members to train: several where they are cheap, which is where they help."""
    # A step's fixed cost is that of a window of about 150 steps.
    return min(max(round(WORK / (steps * (window + 150))), 1), MAX_MEMBERS)


def default_budget(batches: int, steps: int) -> dict[str, int]:
    """Return Trainer arguments for about a dozen validated rounds."""
    per_epoch = min(batches, steps // ROUNDS)
    return {
        "max_epochs": math.ceil(steps / per_epoch),
        "limit_train_batches": per_epoch,
        "check_val_every_n_epoch": round(steps / ROUNDS / per_epoch),
    }


def warm_up_cosine(step: int, steps: float, peak: float) -> float:
    """Return the share of the learning rate: it rises linearly, then falls along a cosine."""
    steps = max(steps, 1) if math.isfinite(steps) else MAX_STEPS
    warmth = min((step + 1) / max(WARM_UP_SHARE * steps, 1), 1.0)
    cosine = (1 + math.cos(math.pi * min(step / steps, 1.0))) / 2
    return peak * warmth * (0.02 + 0.98 * cosine)
