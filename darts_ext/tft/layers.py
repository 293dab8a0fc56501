"""The Temporal Fusion Transformer's building blocks (Lim et al., arXiv 1912.09363)."""

import math

import torch
from darts.utils.torch import MonteCarloDropout
from torch import Tensor, nn
from torch.nn import functional

from darts_ext.layers.network import Variable
from darts_ext.layers.transformer import attention_scores


class GatedSkip(nn.Module):
    """Add a gated update to what skipped round it, and normalise."""

    def __init__(self, size: int, dropout: float) -> None:
        super().__init__()
        self.dropout = MonteCarloDropout(dropout)
        self.gate = nn.Linear(size, 2 * size)
        self.norm = nn.LayerNorm(size)

    def forward(self, update: Tensor, skipped: Tensor) -> Tensor:
        return self.norm(skipped + functional.glu(self.gate(self.dropout(update))))


class GatedResidual(nn.Module):
    """A gated residual network, optionally steered by a static context `(rows, 1, size)`."""

    def __init__(self, size: int, dropout: float) -> None:
        super().__init__()
        self.hidden = nn.Linear(size, size)
        # The paper's second linear layer is left out: the gate's own follows it directly.
        self.skip = GatedSkip(size, dropout)

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        hidden = self.hidden(x) if context is None else self.hidden(x) + context
        return self.skip(functional.silu(hidden), x)


class VariableSelection(nn.Module):
    """Transform every variable on its own and weigh it at each step, in one batched operation.

    A block mask keeps each variable's features apart inside one matrix product. The weighted sum
    over variables commutes with the linear layer that follows, so it is left to that layer, and
    no tensor is ever as large as variables times hidden size.
    """

    mask: Tensor

    def __init__(self, features: list[Variable], width: int, context_size: int = 0) -> None:
        super().__init__()
        self.variables = list(dict.fromkeys(features))
        count = len(self.variables)
        self.size = count * width
        owner = torch.tensor([self.variables.index(variable) for variable in features])
        mask = torch.arange(count).repeat_interleave(width)[:, None] == owner
        self.register_buffer("mask", mask / mask.sum(1, keepdim=True).sqrt(), persistent=False)
        self.weight = nn.Parameter(torch.randn(self.size, len(features)))
        self.bias = nn.Parameter(0.5 * torch.randn(self.size))
        self.hidden = nn.Linear(len(features), 2 * width)
        self.context = nn.Linear(context_size, 2 * width, bias=False) if context_size else None
        self.score = nn.Linear(2 * width, count)

    def forward(self, features: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the weighted variables, `(rows, steps, size)`, and their weights."""
        own = functional.silu(functional.linear(features, self.weight * self.mask, self.bias))
        hidden = self.hidden(features)
        if self.context:
            hidden = hidden + self.context(context)
        weights = self.score(functional.silu(hidden)).softmax(dim=-1)
        count = len(self.variables)
        weighted = own.unflatten(-1, (count, -1)) * (weights * math.sqrt(count))[..., None]
        return weighted.flatten(-2), weights


class InterpretableAttention(nn.Module):
    """Attention whose heads share their values, so that their weights can be averaged."""

    def __init__(self, size: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value = (nn.Linear(size, size) for _ in range(3))

    def forward(self, queries: Tensor, tokens: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return what `queries` read from `tokens` under an additive mask, and the weights."""
        scores = attention_scores(self.query(queries), self.key(tokens), self.heads)
        weights = (scores + mask).softmax(dim=-1)
        return self.value(weights.mean(dim=1) @ tokens), weights
