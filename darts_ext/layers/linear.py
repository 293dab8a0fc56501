"""The linear path from history to horizon, which starts from a closed-form solution."""

import math

import torch
from torch import Tensor, nn

FOLDS = 4
SCORED_ROWS = 512  # per fold
FULL_STEP_LENGTH = 24
YOUNGEST_AGE = 0.02  # of the input length


def ridge(inputs: Tensor, outputs: Tensor, smallest_penalty: float = 1e-6) -> Tensor:
    """Regress `(rows, outputs)` on `(rows, inputs)`, the rows being in time order.

    The penalty, relative to the inputs' variance, is the one with the least absolute error over
    blocked folds of these rows.
    """
    folds = list(zip(inputs.chunk(FOLDS), outputs.chunk(FOLDS), strict=True))
    grams = torch.stack([(x.T @ x).double() for x, _ in folds])
    moments = torch.stack([(x.T @ y).double() for x, y in folds])
    gram, moment = grams.sum(dim=0), moments.sum(dim=0)
    penalties = torch.logspace(math.log10(smallest_penalty), 3, 15, dtype=gram.dtype)
    penalties *= gram.diagonal().mean().clamp(min=1e-12)
    errors = torch.zeros_like(penalties)
    generator = torch.Generator().manual_seed(0)
    scored_rows = max(SCORED_ROWS, SCORED_ROWS * 24 // outputs.shape[1])
    for (x, y), own_gram, own_moment in zip(folds, grams, moments, strict=True):
        strengths, axes = torch.linalg.eigh(gram - own_gram)
        scored = torch.randperm(len(x), generator=generator)[:scored_rows]
        rotated, projected = (x[scored] @ axes.to(x)).float(), axes.T @ (moment - own_moment)
        for index, penalty in enumerate(penalties):
            weights = (projected / (strengths.clamp(min=0) + penalty)[:, None]).float()
            errors[index] += (rotated @ weights - y[scored]).abs().mean()
    identity = torch.eye(len(gram), dtype=gram.dtype)
    return torch.linalg.solve(gram + penalties[errors.argmin()] * identity, moment).to(inputs.dtype)


def aged_ridge(history: Tensor, truth: Tensor) -> Tensor:
    """Return a ridge regression on `(rows, input)` whose penalty on a step grows with its age."""
    length = history.shape[1]
    freedom = (torch.arange(length, 0, -1).to(history) / length + YOUNGEST_AGE).rsqrt()
    return freedom[:, None] * ridge(history * freedom, truth)


class LinearPath(nn.Module):
    """A linear map: the closed-form solution, plus a change that is learnt in small steps."""

    start: Tensor

    def __init__(self, input_length: int, horizon: int) -> None:
        super().__init__()
        self.register_buffer("start", torch.zeros(input_length, horizon))
        self.change = nn.Parameter(torch.zeros(input_length, horizon))
        # Adam moves every weight alike, so the noise in a forecast would grow with the input.
        self.step_size = min(FULL_STEP_LENGTH / input_length, 1.0)

    def forward(self, history: Tensor) -> Tensor:
        """Map `(..., input)` to `(..., horizon)`."""
        return history @ self.start.add(self.change, alpha=self.step_size)
