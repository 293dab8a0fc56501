"""The default optimiser, which needs about half the steps that AdamW does."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

PACE = 1.5  # times the learning rate of the other weights
NARROWEST = 8  # A narrower matrix is an input or output layer, which gains nothing.
ADAM_SIZE = 0.2  # the root mean square of a typical AdamW step, over its learning rate
NEWTON_SCHULZ = 3.4445, -4.775, 2.0315  # from Jordan et al., 2024


class Muon(torch.optim.AdamW):
    """AdamW, except that the `hidden` layers' matrices move equally far in every direction.

    torch's own Muon takes one matrix at a time, in bfloat16, which is slow for many small ones.
    """

    def __init__(self, params: Iterable[Tensor], hidden: nn.Module, **kwargs: Any) -> None:
        matrices = {
            weight: None
            for layer in hidden.modules()
            if isinstance(layer, nn.Linear | nn.LSTM)
            for weight in layer.parameters()
            if weight.ndim == 2 and min(weight.shape) >= NARROWEST
        }
        others = [weight for weight in params if weight not in matrices]
        super().__init__([{"params": group} for group in (others, list(matrices))], **kwargs)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Move every weight that has a gradient."""
        loss = closure and closure()
        group, alike = self.param_groups[1], defaultdict(list)
        for weight in group["params"]:
            if weight.grad is not None:
                alike[_wide(weight).shape].append(weight)
        for weights in alike.values():
            self._move(weights, PACE * group["lr"], group["betas"][0], group["weight_decay"])
        super().step()
        return loss

    @torch.no_grad()
    def _move(self, weights: list[Tensor], rate: float, beta: float, decay: float) -> None:
        for weight in weights:
            if not self.state[weight]:  # AdamW expects a count in any state that it loads.
                self.state[weight] = {"step": torch.zeros(()), "mean": torch.zeros_like(weight)}
        means = [_wide(self.state[weight]["mean"]) for weight in weights]
        gradients = [_wide(weight.grad) for weight in weights]  # type: ignore[arg-type]
        torch._foreach_lerp_(means, gradients, 1 - beta)
        steps = _orthogonal(torch.stack(gradients).lerp_(torch.stack(means), beta))
        views = [_wide(weight) for weight in weights]
        torch._foreach_mul_(views, 1 - rate * decay)
        torch._foreach_add_(views, steps.unbind(), alpha=-rate * ADAM_SIZE * steps.shape[2] ** 0.5)
        for weight in weights:
            weight.grad = None  # so that AdamW leaves it alone


def _wide(matrix: Tensor) -> Tensor:
    return matrix if matrix.shape[0] <= matrix.shape[1] else matrix.T


def _orthogonal(matrices: Tensor) -> Tensor:
    """Bring the singular values of `(count, rows, columns)` near 1."""
    a, b, c = NEWTON_SCHULZ
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
