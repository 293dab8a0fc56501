"""The fusion Transformer's frequency branch: it measures cycles, and carries them on."""

import math

import torch
from torch import Tensor, nn

from darts_ext.layers.network import Layout, quiet_linear

RECENT_CYCLES = 2.0  # over which the recent view's weights fall by a factor of e


class FrequencyTokens(nn.Module):
    """One token for each of the training data's strongest frequencies.

    A token has two views of its cycle, over the whole window and over the last few periods, so it
    can tell a lasting rhythm from a burst. The frequencies are fixed before training and phase
    enters as real and imaginary parts, since a top-k choice per window and a raw angle both jump.
    """

    periods: Tensor
    basis: Tensor
    waves: Tensor
    lags: Tensor

    def __init__(self, layout: Layout, count: int, size: int) -> None:
        super().__init__()
        self.count = count = min(count, layout.input_length // 2)
        self.register_buffer("periods", torch.ones(count))
        self.register_buffer("basis", torch.zeros(layout.input_length, count * 4))
        self.register_buffer("waves", torch.zeros(count, 2, layout.horizon))
        self.register_buffer("lags", layout.shift + torch.arange(layout.horizon), persistent=False)
        self.identity = nn.Parameter(0.1 * torch.randn(count, size))
        self.embed = nn.Linear(7, size)
        self.gains = quiet_linear(size, 8)
        self.fading = nn.Parameter(torch.zeros(count, 1))

    def adapt(self, history: Tensor) -> None:
        """Choose the frequencies that stand out most in `(rows, input)` training windows."""
        length = history.shape[1]
        self.periods.copy_(length / _strongest_cycles(history, self.count))
        past = torch.arange(-length, 0)[:, None] / self.periods  # (input, count), in periods
        views = torch.stack([torch.ones_like(past), (past / RECENT_CYCLES).exp()], dim=-1)
        views = 2 * views / views.sum(dim=0)
        self.basis.copy_((views[..., None] * _wave(past)[:, :, None]).flatten(1))
        self.waves.copy_(_wave(self.lags / self.periods[:, None]).transpose(1, 2))

    def forward(self, history: Tensor) -> tuple[Tensor, Tensor]:
        """Return tokens `(rows, count, size)` and the cycles, `(rows, count, view, part)`."""
        cycles = (history @ self.basis).unflatten(1, (self.count, 2, 2))
        amplitude = (cycles.square().sum(dim=-1) + 0.01).sqrt()
        frequency = (1 / self.periods)[:, None].expand_as(amplitude[..., :1])
        features = torch.cat([4 * cycles.flatten(2), 4 * amplitude, frequency], dim=-1)
        return self.embed(features) + self.identity, cycles

    def extrapolate(self, tokens: Tensor, cycles: Tensor) -> Tensor:
        """Sum the cycles over the horizon, `(rows, horizon)`, as their tokens see fit.

        Each view gets one complex gain for a wave that lasts, and one for a wave that fades.
        """
        # On a strided input, a linear layer rounds differently once its weights are frozen.
        gain, turn = self.gains(tokens.contiguous()).unflatten(-1, (2, 2, 2, 1)).unbind(dim=2)
        turned = torch.stack([-cycles[..., 1], cycles[..., 0]], dim=-1)
        parts = (gain * cycles[:, :, None] + turn * turned[:, :, None]).sum(dim=3)
        lifetime = RECENT_CYCLES * self.periods[:, None] * self.fading.exp()
        fading = self.waves * (-self.lags / lifetime).exp()[:, None]
        return parts.flatten(1) @ torch.stack([self.waves, fading], dim=1).flatten(0, 2)


def _wave(turns: Tensor) -> Tensor:
    return torch.stack([(2 * math.pi * turns).cos(), (2 * math.pi * turns).sin()], dim=-1)


def _strongest_cycles(history: Tensor, count: int) -> Tensor:
    """Return `count` frequencies, in cycles per window and in rising order."""
    amplitude = torch.fft.rfft(history).abs().mean(dim=0)[1:]
    cycles = torch.arange(1, len(amplitude) + 1)
    # Slow drift would otherwise take every token.
    return (amplitude * cycles.sqrt()).topk(count).indices.sort().values + 1
