"""The covariates' direct effect on the target, which starts from a closed-form solution."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from darts_ext.base.guess.examples import Examples
from darts_ext.base.inputs.preparation import Prepared
from darts_ext.layers.linear import ridge
from darts_ext.layers.network import Layout, fixed_noise

EFFECT_SIZE = 16
SMALLEST_PENALTY = 1e-4  # Larger weights would magnify each training step of the hidden layer.
DELAY_CORRELATION = 0.2
MIN_ROWS = 32  # On fewer, any noise would seem to explain the target.
RARE_FLAG = 2.0  # standard deviations; a flag that is set on under a fifth of the steps


class Clock(nn.Module):
    """Tell the point of the season at each step, from the phase of the history's own cycle."""

    waves: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.length = length = layout.input_length
        self.span = length - length % layout.season  # whole seasons
        angle = 2 * math.pi * layout.times() / layout.season
        self.register_buffer("waves", torch.stack([angle.cos(), angle.sin()]), persistent=False)

    def forward(self, history: Tensor) -> Tensor:
        """Map `(rows, input)` to a cosine and a sine, `(rows, steps, 2)`; near 0 with no cycle."""
        seasons = slice(self.length - self.span, self.length)
        phase = history[:, seasons] @ self.waves[:, seasons].T * (2 / self.span)
        phase = phase / (phase.square().sum(dim=1, keepdim=True) + 0.01).sqrt()
        later = torch.stack([-phase[:, 1], phase[:, 0]], dim=1)
        return torch.stack([phase @ self.waves, later @ self.waves], dim=-1)


class CovariateEffect(nn.Module):
    """What the covariates add to the target at each step.

    It is a smooth function of that step's future covariates, which may vary over the season, plus
    each covariate at the one delay where it shows most. One part grows with the window's spread,
    and one is fixed in the data's units.
    """

    delays: Tensor
    curved: Tensor
    times: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.length, self.horizon, self.shift = layout.input_length, layout.horizon, layout.shift
        future, count = len(layout.future), len(layout.past) + len(layout.future)
        self.hidden = nn.Parameter(fixed_noise(future + 1, EFFECT_SIZE) / (future + 1) ** 0.5)
        self.clock = Clock(layout) if future and 2 < layout.season <= self.length else None
        terms = EFFECT_SIZE + (3 if self.clock else 1) * future + count
        self.weight = nn.Parameter(torch.zeros(2, terms))
        self.register_buffer("delays", torch.zeros(count, dtype=torch.int64))  # 0: none
        self.register_buffer("curved", torch.ones(future, 1))
        self.register_buffer("times", layout.times(), persistent=False)

    def forward(self, inputs: Prepared) -> Tensor:
        """Return `(rows, input + horizon)`, relative to its mean over the input."""
        weight = self.weight[0] + self.weight[1] * inputs.unit
        effect = (weight[:, None] @ self._terms(inputs).transpose(1, 2))[:, 0]
        return effect - effect[:, : self.length].mean(dim=1, keepdim=True)

    def adapt(self, examples: Examples, carried: Tensor) -> float:
        """Regress what the history misses of the target on what it misses of each term.

        `carried` is the linear map from history to horizon.

        Returns the share of the history's absolute error that this removes.
        """
        inputs, truth, counts, weight, _ = examples
        if weight.count_nonzero() < MIN_ROWS:
            return 0.0
        # Data says nothing of a curve between a rare flag's two values, so its effect is linear.
        future = inputs.future[:, self.length - 1]  # Earlier steps may be padding.
        at_ends = (future == future.amin(dim=0)) | (future == future.amax(dim=0))
        flag = at_ends.float().mean(dim=0) > 0.99
        self.curved[:, 0] = ~(flag & (future.abs().amax(dim=0) > RARE_FLAG))
        weight = weight * counts
        missed = (truth - inputs.history @ carried) * weight
        self._find_delays(inputs, missed[:, 0])
        terms = self._terms(inputs).transpose(1, 2)
        terms = terms - terms[..., : self.length].mean(dim=-1, keepdim=True)
        news = (terms[..., self.length :] - terms[..., : self.length] @ carried).transpose(1, 2)
        news = torch.cat([news, news * inputs.unit[..., None]], dim=-1) * weight[..., None]
        news, missed = news.flatten(0, 1), missed.reshape(-1, 1)
        solution = ridge(news, missed, SMALLEST_PENALTY)
        self.weight.copy_(solution.view(2, -1))
        return float(1 - (missed - news @ solution).abs().sum() / missed.abs().sum())

    def _find_delays(self, inputs: Prepared, missed: Tensor) -> None:
        """Find each covariate's recent step that best tells the first forecast step's error."""
        history = torch.cat([inputs.past, inputs.future[:, : self.length]], dim=-1)
        recent = history[:, self.length // 2 :].flip(1)
        recent, missed = (functional.normalize(x - x.mean(dim=0), dim=0) for x in (recent, missed))
        strength, back = torch.einsum("r,rsf->sf", missed, recent).abs().max(dim=0)
        self.delays.copy_(torch.where(strength > DELAY_CORRELATION, back + 1 + self.shift, 0))

    def _terms(self, inputs: Prepared) -> Tensor:
        """Return the terms that the effect is linear in, `(rows, steps, terms)`."""
        smooth = functional.silu(inputs.future @ (self.hidden[1:] * self.curved) + self.hidden[0])
        past = functional.pad(inputs.past, (0, 0, 0, self.horizon))
        covariates = torch.cat([past, inputs.future], dim=-1)
        time = self.times[:, None] - self.delays
        ahead = time >= self.length
        held = (self.delays > 0) & (time >= 0) & (~ahead | (time >= self.length + self.shift))
        source = ((time - self.shift * ahead) * held).expand_as(covariates)
        terms = [smooth, inputs.future, covariates.gather(1, source) * held]
        if self.clock:
            terms += [inputs.future * wave for wave in self.clock(inputs.history).split(1, dim=-1)]
        return torch.cat(terms, dim=-1)
