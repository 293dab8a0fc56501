"""The linear path from history to horizon, which starts from a ridge regression."""

import torch
from torch import Tensor, nn

PENALTIES = torch.logspace(-6, 1, 15, dtype=torch.float64)  # relative to the inputs' variance
FOLDS = 4
STEP_SCALE = 0.1


class LinearPath(nn.Module):
    """A linear map: the closed-form solution, plus a change that is learnt in small steps."""

    start: Tensor

    def __init__(self, input_length: int, horizon: int) -> None:
        super().__init__()
        self.register_buffer("start", torch.zeros(input_length, horizon))
        self.change = nn.Parameter(torch.zeros(input_length, horizon))

    def adapt(self, history: Tensor, truth: Tensor) -> None:
        """Solve the regression of `(rows, horizon)` on `(rows, input)`, rows being in time order.

        The penalty is the one with the least absolute error over blocked folds of these rows.
        """
        folds = list(zip(history.chunk(FOLDS), truth.chunk(FOLDS), strict=True))
        grams = torch.stack([(x.T @ x).double() for x, _ in folds])
        moments = torch.stack([(x.T @ y).double() for x, y in folds])
        gram, moment = grams.sum(dim=0), moments.sum(dim=0)
        penalties = PENALTIES * gram.diagonal().mean().clamp(min=1e-12)
        errors = torch.zeros_like(penalties)
        for (x, y), own_gram, own_moment in zip(folds, grams, moments, strict=True):
            strengths, axes = torch.linalg.eigh(gram - own_gram)
            every = max(len(x) // 512, 1) | 1
            rotated, projected = x[::every].double() @ axes, axes.T @ (moment - own_moment)
            for index, penalty in enumerate(penalties):
                forecast = rotated / (strengths.clamp(min=0) + penalty) @ projected
                errors[index] += (forecast - y[::every]).abs().mean()
        identity = torch.eye(len(gram), dtype=gram.dtype)
        self.start.copy_(torch.linalg.solve(gram + penalties[errors.argmin()] * identity, moment))

    def forward(self, history: Tensor) -> Tensor:
        """Map `(rows, input)` to `(rows, horizon)`."""
        return history @ self.start.add(self.change, alpha=STEP_SCALE)
