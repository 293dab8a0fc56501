"""The linear path's closed form: a blend of moving averages, and a ridge regression on the rest.

The blend has a few dozen weights for the whole horizon, so a handful of seasons settle it. The
regression has one for every pair of steps, and its penalty switches it off where data is scarce.
"""

import torch
from torch import Tensor
from torch.nn import functional

from darts_ext.layers.decoder import LONG_SEASON
from darts_ext.layers.linear import aged_ridge, ridge
from darts_ext.layers.network import Layout

CYCLE_DECAYS = (0.0, 0.6, 0.9)  # of a season's weight against the next newer one's
MAX_PAIRS = 2**14  # of a window and a step, to solve the blend on
ROBUST_ROUNDS = 2


class Anchor:
    """The averages that a forecaster would try by hand, as weights on the input steps.

    `gaps` is `(rows, input)`, from the training windows. Past one season, steps that most of them
    do not reach get no weight. One fitted to what fills those steps would go wrong once a longer
    history has real values there.
    """

    def __init__(self, layout: Layout, gaps: Tensor) -> None:
        reaches = layout.input_length - gaps.argmin(dim=1)
        length = int(max(reaches.median(), reaches.max().clamp(max=layout.season)))
        self.unseen, horizon = layout.input_length - length, layout.horizon
        age, lead = (
            torch.arange(length - 1.0, -1, -1),
            layout.shift + torch.arange(1.0, horizon + 1),
        )
        spans = [3.0**n for n in range(8) if 3**n <= length]
        levels = [(1 - 1 / span) ** age for span in spans]
        phases = []  # each (input, horizon)
        for period in {layout.season, LONG_SEASON * layout.season} if layout.season > 1 else ():
            for decay in CYCLE_DECAYS[: length // period]:
                weight = decay ** (age // period)
                phases.append(weight[:, None] * ((age[:, None] + lead) % period == 0))
                # What these would have said of the level, and of the newest steps.
                levels += [weight, weight * (age % period == 0) * (age > 0) + 1e-9 * (age == 0)]
                levels.append(decay ** (age // period - 1).clamp(min=0) * (age >= period) + 1e-9)
        self.levels = torch.stack([one / one.sum() for one in levels], dim=1)  # (input, count)
        self.phases = [one / one.sum(dim=0) for one in phases]
        self.leads = torch.stack(
            [torch.ones(horizon), (-lead / 2).exp(), (-4 * lead / lead[-1]).exp(), lead / lead[-1]]
        )[: min(horizon, 4)].T  # how a weight may vary along the horizon

    def solve(self, history: Tensor, truth: Tensor, counts: Tensor, whole: bool = True) -> Tensor:
        """Return the `(input, horizon)` map from weighted rows. `whole` adds the regression."""
        used = counts.any(dim=1)
        if not used.any():
            return history.new_zeros(history.shape[1], truth.shape[1])
        history = history[used, self.unseen :].float()
        truth, counts = truth[used].float(), counts[used]
        weights = self._blend(history, truth, counts)
        if whole:
            rest = (truth - history @ weights) * counts
            weights = weights + aged_ridge(history, rest) / counts.mean(dim=0).clamp(min=0.25)
        return functional.pad(weights, (0, 0, self.unseen, 0))

    def _blend(self, history: Tensor, truth: Tensor, counts: Tensor) -> Tensor:
        """Return the blend with the least absolute error, by reweighted least squares."""
        generator = torch.Generator().manual_seed(0)
        rows = torch.randperm(len(history), generator=generator)[:4096].sort().values
        history, truth, pairs = history[rows], truth[rows], counts[rows].nonzero()
        chosen = torch.randperm(len(pairs), generator=generator)[:MAX_PAIRS].sort().values
        row, step = pairs[chosen].T
        by_phase = [(history @ one)[row, step, None] for one in self.phases]
        averages = torch.cat([(history @ self.levels)[row], *by_phase], dim=1)
        terms, wanted = (averages[..., None] * self.leads[step, None]).flatten(1), truth[row, step]
        error = wanted
        for _ in range(ROBUST_ROUNDS + 1):
            trust = (error.abs() + 0.5 * error.abs().mean() + 1e-12).rsqrt()[:, None]
            weights = ridge(terms * trust, wanted[:, None] * trust, 1e-5)
            error = wanted - terms @ weights[:, 0]
        weights = weights.view(averages.shape[1], -1) @ self.leads.T  # (averages, horizon)
        count = self.levels.shape[1]
        seasonal = sum(one * own for one, own in zip(self.phases, weights[count:], strict=True))
        return self.levels @ weights[:count] + seasonal
