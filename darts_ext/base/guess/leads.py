"""What a target component learns from the components that move before it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from darts_ext.base.guess.examples import Examples
from darts_ext.base.inputs.preparation import Prepared
from darts_ext.layers.linear import FOLDS
from darts_ext.layers.network import Layout

LEADERS = 3  # per component, so that the cost is linear in their number
WORTHWHILE_LEAD = 0.03  # of a component's error, on every stretch that it was not solved on
MAX_SEARCH = 2**34  # multiplications


class Leads(nn.Module):
    """Each component's share in a few others, each at one delay.

    Attributes
    ----------
    source, delay, weight
        `(components, LEADERS)`. A weight is in typical spreads, so it does not depend on units.
    log_spread
        The logarithm of each component's typical spread.
    ahead
        The linear map that carries a leader on, for steps further ahead than its delay.
    """

    source: Tensor
    delay: Tensor
    weight: Tensor
    log_spread: Tensor
    ahead: Tensor
    times: Tensor

    def __init__(self, layout: Layout, components: int) -> None:
        super().__init__()
        self.layout, self.components = layout, components
        for name in ("source", "delay"):
            self.register_buffer(name, torch.zeros(components, LEADERS, dtype=torch.int64))
        self.register_buffer("weight", torch.zeros(components, LEADERS))
        self.register_buffer("log_spread", torch.zeros(components))
        self.register_buffer("ahead", torch.zeros(layout.input_length, layout.horizon))
        self.register_buffer("times", layout.times(), persistent=False)

    def forward(self, inputs: Prepared) -> Tensor:
        """Return `(rows, input + horizon)`, relative to its mean over the input."""
        return (self._terms(inputs) * self.weight[..., None]).sum(dim=2).flatten(0, 1)

    def adapt(self, examples: Examples, truth: Tensor, history: Tensor, carried: Tensor) -> bool:
        """Find leaders for what the map `carried` misses of `truth`; return whether any helps."""
        length, shape = self.layout.input_length, (-1, self.components)
        self.ahead.copy_(carried)
        self.log_spread.copy_(examples.inputs.frame.spread[:, 0].log().mean(dim=0))
        weight = (examples.counts * examples.weight).unflatten(0, shape)
        missed = (truth - history @ carried).unflatten(0, shape) * weight
        for slot in range(LEADERS):
            self._find(
                slot, (examples.inputs.history * examples.weight).unflatten(0, shape), missed
            )
            term = self._terms(examples.inputs, slice(slot, slot + 1))[:, :, 0]
            news = (term[..., length:] - term[..., :length] @ carried) * weight
            folds = list(zip(news.chunk(FOLDS), missed.chunk(FOLDS), strict=True))
            products = torch.stack([(x * y).sum(dim=(0, 2)) for x, y in folds])
            squares = torch.stack([x.square().sum(dim=(0, 2)) for x, _ in folds])
            elsewhere = (products.sum(0) - products) / (squares.sum(0) - squares + 1e-12)
            # A short delay helps only the first steps, so those are scored too.
            gains = torch.stack(
                [_gain(y, x * own[:, None]) for (x, y), own in zip(folds, elsewhere, strict=True)]
            )
            keep = (gains > WORTHWHILE_LEAD).all(dim=0) & (len(news) >= 8 * FOLDS)
            self.weight[:, slot] = keep * products.sum(0) / (squares.sum(0) + 1e-12)
            missed = missed - news * self.weight[:, slot, None]
            if not keep.any():
                break
        return bool(self.weight.any())

    def _find(self, slot: int, history: Tensor, missed: Tensor) -> None:
        """Find the other component's step, or change, that best tells the first step's error."""
        reach = max(2 * history.shape[2] // 3, 1)
        reach = max(min(reach, MAX_SEARCH // (2 * len(history) * self.components**2)), 1)
        changes = history.diff(dim=2, prepend=history[..., :1])
        recent = torch.stack([history, changes], dim=2)[..., -reach:].flip(-1).flatten(1)
        recent, error = (
            functional.normalize(x - x.mean(0), dim=0) for x in (recent, missed[..., 0])
        )
        for start in range(0, self.components, 64):
            own = torch.arange(start, min(start + 64, self.components))
            strength = (error[:, own].T @ recent).abs().view(len(own), self.components, -1)
            strength[torch.arange(len(own)), own] = -1.0
            best = strength.flatten(1).argmax(dim=1)
            self.source[own, slot] = best // (2 * reach)
            self.delay[own, slot] = best % reach + 1 + self.layout.shift

    def _terms(self, inputs: Prepared, slots: slice = slice(None)) -> Tensor:
        """Return the delayed leaders in their followers' units: `(batch, components, n, steps)`."""
        length, shift = self.layout.input_length, self.layout.shift
        timeline = torch.cat([inputs.history, inputs.history @ self.ahead], dim=1)
        time = (self.times - self.delay[:, slots, None]).clamp(min=0)
        place = torch.where(time < length, time, (time - shift).clamp(min=length - 1))
        place = place + self.source[:, slots, None] * timeline.shape[1]
        timeline = timeline.unflatten(0, (-1, self.components)).flatten(1)
        terms = timeline.index_select(1, place.flatten()).unflatten(1, place.shape)
        spread = (inputs.frame.spread[:, 0].log() - self.log_spread).exp().to(terms.dtype)
        terms = terms * (spread[:, self.source[:, slots]] / spread[..., None])[..., None]
        return terms - terms[..., :length].mean(dim=-1, keepdim=True)


def _gain(missed: Tensor, mended: Tensor) -> Tensor:
    """Return the share of the error that is removed, per component, where that is most."""
    before, after = (x.abs().sum(dim=0).cumsum(dim=1) for x in (missed, missed - mended))
    gain = 1 - after / before.clamp(min=1e-12)
    return torch.maximum(gain[:, -1], gain[:, 0] / 4) * (gain[:, -1] > 0) * (before[:, -1] > 0)
