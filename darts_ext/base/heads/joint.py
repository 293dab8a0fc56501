"""How errors hang together across steps, components and series: a Gaussian copula."""

import zlib
from collections.abc import Sequence

import torch
from torch import Tensor, nn

MAX_FACTORS = 32
PRIOR_PAIRS = 5.0  # observations' worth of the mean correlation, for pairs that are seldom seen
LARGEST_SCORE = 3.0


class Dependence(nn.Module):
    """Draw standard normal scores that are correlated as held-out errors were.

    Attributes
    ----------
    steps, components
        Loadings on common factors, `(count, factors)`. Each has a factor of its own for the rest.
    shared
        The correlation between series that are forecast from the same time.
    """

    steps: Tensor
    components: Tensor
    shared: Tensor

    def __init__(self, horizon: int, components: int) -> None:
        super().__init__()
        for name, count in (("steps", horizon), ("components", components)):
            self.register_buffer(name, torch.zeros(count, min(count, MAX_FACTORS)))
        self.register_buffer("shared", torch.zeros(()))

    def measure(self, errors: Tensor, sizes: Tensor, times: Tensor | None, trust: float) -> None:
        """Learn from `(windows, horizon, components)` errors in units of `sizes`; NaN if unknown.

        `times` tells which windows start together, and `trust` is the share of what is known
        already that these errors replace.
        """
        known = errors.isfinite()
        typical = errors.abs().where(known, torch.nan).nanmean(dim=0) * 1.25
        scores = (errors / typical).nan_to_num(0.0, 0.0, 0.0).clamp(-LARGEST_SCORE, LARGEST_SCORE)
        for loadings, axis in ((self.steps, 1), (self.components, 2)):
            found = _correlations(*(x.movedim(axis, 2).flatten(0, 1) for x in (scores, known)))
            before = (loadings @ loadings.T).to(found).fill_diagonal_(1.0)
            loadings.copy_(_loadings(before.lerp(found, trust), loadings.shape[1]))
        if times is not None and (shared := _shared(scores, sizes * known, times)) is not None:
            self.shared.lerp_(shared.to(self.shared), trust)

    def draw(self, samples: int, times: Sequence[object], seed: int) -> Tensor:
        """Return `(samples, forecasts, horizon, components)` for forecasts that start at `times`.

        What series share follows from `seed` and the time, so it is the same in every batch.
        """
        scores = self._scores(samples * len(times)).unflatten(0, (samples, -1))
        if not self.shared:
            return scores
        common = {}
        for time in set(times):
            generator = torch.Generator(self.shared.device)
            generator.manual_seed(zlib.crc32(f"{seed} {time}".encode()))
            common[time] = self._scores(samples, generator)
        together = torch.stack([common[time] for time in times], dim=1)
        return (1 - self.shared).sqrt() * scores + self.shared.sqrt() * together

    def _scores(self, count: int, generator: torch.Generator | None = None) -> Tensor:
        maps = [self.steps, self.components]
        shape = [count, *(sum(loadings.shape) for loadings in maps)]
        scores = torch.randn(shape, generator=generator, device=self.shared.device)
        for loadings in maps:  # Each round correlates the second axis and moves it to the end.
            own, common = scores.movedim(1, 2).to(loadings).split(loadings.shape, dim=-1)
            rest = (1 - loadings.square().sum(dim=1)).clamp(min=0).sqrt()
            scores = own * rest + common @ loadings.T
        return scores


def _correlations(scores: Tensor, known: Tensor) -> Tensor:
    """Return those between the columns, each pair from the rows that have both."""
    squares = scores.square().T @ known.to(scores)
    counts = (known.T.to(scores) @ known.to(scores)).fill_diagonal_(0.0)
    found = (scores.T @ scores / (squares * squares.T).sqrt()).nan_to_num(0.0, 0.0, 0.0)
    mean = (found * counts).sum() / counts.sum().clamp(min=1)
    return ((found * counts + mean * PRIOR_PAIRS) / (counts + PRIOR_PAIRS)).fill_diagonal_(1.0)


def _loadings(correlations: Tensor, factors: int) -> Tensor:
    strengths, axes = torch.linalg.eigh(correlations.double())
    loadings = axes[:, -factors:] * strengths[-factors:].clamp(min=0).sqrt()
    return loadings / loadings.norm(dim=1, keepdim=True).clamp(min=1.0)


def _shared(scores: Tensor, sizes: Tensor, times: Tensor) -> Tensor | None:
    """Return the mean correlation of simultaneous errors. Large series count most."""
    _, group = times.unique(return_inverse=True)
    sizes = (sizes / sizes.mean(dim=(0, 1))).nan_to_num(0.0).double()

    def over_pairs(values: Tensor) -> Tensor:
        sums = values.new_zeros(int(group.max()) + 1, *values.shape[1:]).index_add(0, group, values)
        return sums.square().sum() - values.square().sum()

    if len(group) == group.max() + 1:
        return None
    variance = (scores * sizes).square().sum() / sizes.square().sum()
    return (over_pairs(scores * sizes) / over_pairs(sizes) / variance).nan_to_num(0.0).clamp(0, 1)
