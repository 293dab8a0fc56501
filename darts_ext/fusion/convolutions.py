"""The fusion Transformer's convolutions at several scales."""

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
        for layer in (*self.depthwise, *self.pointwise):
            # From torch's smaller start, a branch stays nearly linear and detects nothing.
            nn.init.kaiming_uniform_(layer.get_parameter("weight"))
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
