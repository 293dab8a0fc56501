"""Pre-norm Transformer layers that return their attention, which torch's own layers do not."""

import math

import torch
from darts.utils.torch import MonteCarloDropout
from torch import Tensor, nn


def check_heads(hidden_size: int, num_attention_heads: int) -> None:
    """Refuse a width that the heads cannot share evenly."""
    if num_attention_heads < 1 or hidden_size % num_attention_heads:
        raise ValueError(
            f"`hidden_size` ({hidden_size}) must be a multiple of `num_attention_heads` "
            f"({num_attention_heads}). Change one of them."
        )


def attention_scores(queries: Tensor, keys: Tensor, heads: int) -> Tensor:
    """Return scaled dot products, `(rows, heads, queries, keys)`."""
    queries, keys = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in (queries, keys))
    return (queries / math.sqrt(queries.shape[-1])) @ keys.transpose(2, 3)


def sinusoids(count: int, size: int) -> Tensor:
    """Return sinusoidal position codes, `(count, size)`."""
    angles = torch.arange(count)[:, None] * 10_000 ** -(torch.arange(0, size, 2) / size)
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)[:, :size]


def feed_forward(in_size: int, hidden_size: int, out_size: int) -> nn.Sequential:
    """Return two linear layers round a GELU."""
    return nn.Sequential(
        nn.Linear(in_size, hidden_size), nn.GELU(), nn.Linear(hidden_size, out_size)
    )


class MultiHeadAttention(nn.Module):
    """Multi-head attention."""

    def __init__(self, size: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Linear(size, size)
        self.key_value = nn.Linear(size, 2 * size)
        self.out = nn.Linear(size, size)

    def forward(self, tokens: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Return what `tokens` read from `memory`, and the weights."""
        keys, values = self.key_value(memory).chunk(2, dim=-1)
        weights = attention_scores(self.query(tokens), keys, self.heads).softmax(dim=-1)
        read = weights @ values.unflatten(-1, (self.heads, -1)).transpose(1, 2)
        return self.out(read.transpose(1, 2).flatten(2)), weights


class Layer(nn.Module):
    """MultiHeadAttention, then a feed-forward layer, each normalised before and skipped round."""

    def __init__(self, size: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.attention_norm, self.feed_forward_norm = nn.LayerNorm(size), nn.LayerNorm(size)
        self.attention = MultiHeadAttention(size, heads)
        self.feed_forward = feed_forward(size, 2 * size, size)
        self.dropout = MonteCarloDropout(dropout)

    def forward(self, tokens: Tensor, memory: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Let `tokens` attend to one another and to any `memory`; also return the weights."""
        normed = self.attention_norm(tokens)
        keys = normed if memory is None else torch.cat([memory, normed], dim=1)
        read, weights = self.attention(normed, keys)
        tokens = tokens + read
        return tokens + self.dropout(self.feed_forward(self.feed_forward_norm(tokens))), weights


class Transformer(nn.Module):
    """A stack of layers: an encoder, or a decoder when it is given an encoder's output."""

    def __init__(self, size: int, heads: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Layer(size, heads, dropout) for _ in range(layers))
        self.norm = nn.LayerNorm(size)

    def forward(self, tokens: Tensor, memory: Tensor | None = None) -> tuple[Tensor, list[Tensor]]:
        """Return the new `(rows, tokens, size)` and each layer's attention."""
        attention = []
        for layer in self.layers:
            tokens, weights = layer(tokens, memory)
            attention.append(weights)
        return self.norm(tokens), attention
