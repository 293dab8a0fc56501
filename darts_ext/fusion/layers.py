"""The fusion Transformer's two branches: convolutions at several scales, and frequencies."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from darts_ext.layers.transformer import feed_forward

SQUEEZE_RATIO = 4


class MultiScaleConvolution(nn.Module):
    """Parallel depthwise-separable convolutions, with channel attention, mixed by a gate."""

    def __init__(
        self, channels: int, kernel_sizes: Sequence[int], gate: bool, channel_attention: bool
    ) -> None:
        super().__init__()
        self.depthwise = nn.ModuleList(
            # An even kernel takes its extra step from the past.
            nn.Conv2d(channels, channels, (1, k), padding=(0, k // 2), groups=channels, bias=False)
            for k in kernel_sizes
        )
        self.pointwise = nn.ModuleList(nn.Linear(channels, channels) for _ in kernel_sizes)
        squeezed = max(channels // SQUEEZE_RATIO, 1)
        self.excite = nn.ModuleList(
            feed_forward(channels, squeezed, channels) for _ in kernel_sizes if channel_attention
        )
        self.gate = nn.Linear(channels * len(kernel_sizes), len(kernel_sizes)) if gate else None

    def forward(self, steps: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mixed `(rows, steps, channels)` and the gate weights, `(rows, scales)`."""
        # Seen as a channels-last image, the steps need no copy and take the fast kernels.
        image = steps[:, None].permute(0, 3, 1, 2)
        branches = [
            functional.gelu(mix(filters(image).permute(0, 2, 3, 1)[:, 0, : steps.shape[1]]))
            for filters, mix in zip(self.depthwise, self.pointwise, strict=True)
        ]
        summaries = [branch.mean(dim=1) for branch in branches]
        if self.gate:
            gates = self.gate(torch.cat(summaries, dim=-1)).softmax(dim=-1)
        else:
            gates = torch.ones_like(steps[:, 0, :1]).expand(-1, len(branches)) / len(branches)
        for scale, branch in enumerate(branches):
            weight = gates[:, scale, None]
            if self.excite:
                weight = weight * 2 * self.excite[scale](summaries[scale]).sigmoid()
            steps = torch.addcmul(steps, branch, weight[:, None])
        return steps, gates


class FrequencyTokens(nn.Module):
    """One token for each of the training data's strongest frequencies.

    The frequencies are fixed before training and phase enters as real and imaginary parts, since
    a top-k choice per window and a raw angle both jump.
    """

    periods: Tensor
    basis: Tensor

    def __init__(self, input_length: int, count: int, size: int) -> None:
        super().__init__()
        self.count = min(count, input_length // 2)
        self.register_buffer("periods", torch.zeros(self.count))
        self.register_buffer("basis", torch.zeros(input_length, 2 * self.count))
        self.identity = nn.Parameter(0.1 * torch.randn(self.count, size))
        self.embed = nn.Linear(4, size)

    def adapt(self, history: Tensor) -> None:
        """Choose the frequencies that stand out most in `(rows, input)` training windows."""
        length = history.shape[1]
        amplitude = torch.fft.rfft(history).abs().mean(dim=0)[1:]
        cycles = torch.arange(1, len(amplitude) + 1)
        # Slow drift would otherwise take every token.
        cycles = cycles[(amplitude * cycles.sqrt()).topk(self.count).indices.sort().values]
        angles = 2 * math.pi * torch.arange(-length, 0)[:, None] * cycles / length
        self.periods.copy_(length / cycles)
        self.basis.copy_(torch.stack([angles.cos(), angles.sin()], dim=-1).flatten(1) * 2 / length)

    def forward(self, history: Tensor) -> tuple[Tensor, Tensor]:
        """Return tokens `(rows, count, size)` and real and imaginary parts `(rows, count, 2)`."""
        parts = (history @ self.basis).unflatten(1, (self.count, 2))
        amplitude = (parts.square().sum(dim=-1, keepdim=True) + 0.01).sqrt()
        frequency = (1 / self.periods)[:, None].expand_as(amplitude)
        features = torch.cat([4 * parts, 4 * amplitude, frequency], dim=-1)
        return self.embed(features) + self.identity, parts
