"""Training that needs no tuning: the optimiser, the members, the steps and their schedule."""

import math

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


def default_steps(batches: int) -> int:
    """Return how long to train on data that makes so many batches."""
    steps = max(round(STEP_GROWTH * math.sqrt(batches)), MIN_STEPS)
    return min(steps, MAX_STEPS, MAX_PASSES * batches)


def default_members(batches: int, window: int) -> int:
    """Return how many members to train: several where they are cheap, which is where they help."""
    # A step's fixed cost is that of a window of about 150 steps.
    return min(max(round(WORK / (default_steps(batches) * (window + 150))), 1), MAX_MEMBERS)


def default_budget(batches: int) -> dict[str, int]:
    """Return Trainer arguments for about a dozen validated rounds."""
    steps = default_steps(batches)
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
