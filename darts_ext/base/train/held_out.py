"""Forecasts of data that their members never learnt, from which a `fit` draws its conclusions."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from darts.utils.data import TorchTrainingDataset
from darts.utils.data.torch_datasets.utils import TorchTrainingBatch
from torch import Tensor
from torch.utils.data import DataLoader

from darts_ext.adapters.data.training_set import ScaledBatch, TrainingWindows, collate
from darts_ext.base.heads.targets import Targets
from darts_ext.base.inputs.frame import Frame, LogScale
from darts_ext.base.module import ForecastModule

ROWS_AT_ONCE = 256
MAX_FADING = 8.0  # Long data is thinned, so more would leave only a few forecasts that count.


class Scored(NamedTuple):
    """The result of `ForecastModule.held_out` for many batches."""

    frame: Frame
    targets: Targets
    output: Tensor
    solved: Tensor | None
    times: Tensor | None  # the step number of each window's first step

    def faded(self, fading: float) -> Scored:
        """Lower the weights with age, by a factor of `exp(fading)` from newest to oldest."""
        if self.times is None:
            return self
        age = (self.times.max() - self.times)[:, None, None].double()
        weight = self.targets.weight * (-min(fading, MAX_FADING) * age / (age.max() + 1)).exp()
        return self._replace(targets=self.targets._replace(weight=weight))


@dataclass(frozen=True)
class Evidence:
    """Validation samples, and how much they can show. Overlapping forecasts count as one.

    Attributes
    ----------
    stretches
        How many forecasts of one series would fit end to end into the times that they cover.
    series
        How many series there are at a typical one of those times.
    """

    samples: TorchTrainingDataset
    stretches: float
    series: float

    @classmethod
    def of(cls, samples: TorchTrainingDataset, horizon: int, rows: int) -> Self:
        """Weigh some samples, and keep as many as make about `rows` rows."""
        if not isinstance(samples, TrainingWindows):
            return cls(samples, max(len(samples) / horizon, 1.0), 1.0)
        starts = np.unique(samples.starts())
        covered = np.minimum(np.diff(starts, prepend=starts[0] - 1), horizon).sum()
        kept = samples.thinned(max(rows // len(samples.windows.schema.target), 128))
        return cls(kept, max(covered / horizon, 0.5), len(samples) / len(starts))

    @property
    def independent(self) -> float:
        """How many unrelated forecasts they are worth. Series share much of what befalls them."""
        return self.stretches * math.sqrt(self.series)

    def batches(self, module: ForecastModule) -> Iterator[TorchTrainingBatch]:
        """Yield the samples on a module's device."""
        size = max(ROWS_AT_ONCE // module.n_targets, 1)
        # With its own generator, a loader leaves the seed of training alone.
        for batch in DataLoader(
            self.samples, size, collate_fn=collate, generator=torch.Generator()
        ):
            yield module.transfer_batch_to_device(batch, module.device)

    @torch.no_grad()
    def loss(self, module: ForecastModule) -> float:
        """Return the `val_loss` of a module in eval mode."""
        scores = [module.scores(batch) for batch in self.batches(module)]
        return sum(float(loss) * n for loss, _, n in scores) / sum(n for _, _, n in scores)

    @torch.no_grad()
    def score(self, module: ForecastModule) -> Scored:
        """Forecast every sample with a module in eval mode."""
        parts, times = [], []
        for batch in self.batches(module):
            parts.append(module.held_out(batch))
            times.append(batch.step if isinstance(batch, ScaledBatch) else None)
        frames, targets, outputs, solved = zip(*parts, strict=True)
        log = frames[0].log and LogScale(_cat([f.log.size for f in frames]), frames[0].log.knee)
        level, spread, low = (
            _cat([getattr(f, n) for f in frames]) for n in ("level", "spread", "low")
        )
        joined = Targets(*map(_cat, zip(*targets, strict=True)))
        frame = Frame(level, spread, log, low, frames[0].high)
        return Scored(frame, joined, _cat(outputs), _cat(solved), _cat(times))


def _cat(parts: Sequence[Any]) -> Any:
    return None if parts[0] is None else torch.cat(list(parts))
