"""Attribution-guided training: a penalty on what the inputs marked as spurious add to a forecast.

The attribution is occlusion against real windows. Unlike a penalty on gradients, it also reaches
categories and gaps, and needs no second derivative, which cuDNN's LSTM does not have.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Self

import numpy as np
import torch
from darts.utils.data import TorchTrainingDataset
from darts.utils.data.torch_datasets.utils import PLModuleInput, TorchTrainingBatch
from torch import Tensor

from darts_ext.adapters.data.schema import Schema
from darts_ext.adapters.data.training_set import TrainingWindows, collate
from darts_ext.adapters.data.windows import WindowShape

Spurious = str | Iterable[str] | Mapping[str, int | Iterable[int] | None]
Marks = dict[str, list[int] | None]

DEFAULT_WEIGHT = 0.1
DONORS = 251  # A prime, so that windows in time order meet every donor at every phase.


def read_marks(spurious: Spurious | None, weight: float) -> Marks:
    """Check the arguments of guided training, and return the marks as JSON types."""
    if not isinstance(weight, Real) or not 0 < weight < math.inf:
        raise ValueError(f"`spurious_weight` must be a number above 0, not {weight!r}.")
    if not isinstance(spurious, Mapping):
        names = [spurious] if isinstance(spurious, str) else spurious
        return dict.fromkeys(() if names is None else map(str, names))
    marks: Marks = {}
    for name, given in spurious.items():
        lags = list(given) if isinstance(given, Iterable) else [given]
        if given is not None and not (lags and all(isinstance(lag, Integral) for lag in lags)):
            raise ValueError(
                f"`spurious` gives {name!r}: {given!r}. Give its lags as whole numbers, where -1 "
                "is the last input step, or None for all of them."
            )
        marks[str(name)] = None if given is None else [int(lag) for lag in lags if lag is not None]
    return marks


@dataclass(frozen=True)
class Guide:
    """Swap the marked inputs for those of other windows, and charge for the change in forecast.

    The loss is taken on the swapped inputs, so neither it nor early stopping ever rewards the
    shortcut, and a small penalty is enough. A large one would slow down all other learning.

    Attributes
    ----------
    masks
        For each field of a batch with marked inputs, which ones: `(steps, columns)`.
    donors
        Training windows in random order.
    weight
        The size of the penalty.
    """

    masks: dict[str, Tensor]
    donors: TorchTrainingBatch
    weight: float

    @classmethod
    def of(
        cls,
        marks: Marks,
        weight: float,
        schema: Schema,
        shape: WindowShape,
        dataset: TorchTrainingDataset,
    ) -> Self | None:
        """Return the guide for a `fit` on `dataset`, or None if nothing is marked."""
        if not marks:
            return None
        dataset = dataset.whole() if isinstance(dataset, TrainingWindows) else dataset
        chosen = np.random.default_rng(0).choice(len(dataset), min(DONORS, len(dataset)), False)
        return cls(_masks(marks, schema, shape), collate([dataset[int(i)] for i in chosen]), weight)

    def swap[Batch: (PLModuleInput, TorchTrainingBatch)](self, batch: Batch) -> Batch:
        """Return a batch whose marked inputs come from other windows."""
        rows = torch.arange(len(batch.past_target)) % len(self.donors.past_target)
        swapped = {}
        for field, mask in self.masks.items():
            own = getattr(batch, field)
            other, mask = getattr(self.donors, field)[rows].to(own), mask.to(own.device)
            if field == "past_target":
                other = _rescale(other, own, mask)
            swapped[field] = torch.where(mask, other, own)
        return replace(batch, **swapped)


def _rescale(donor: Tensor, own: Tensor, marked: Tensor) -> Tensor:
    """Give a donor's target the level and spread of the unmarked steps that it will stand among."""
    kept, donor_kept = (x.masked_fill(marked, torch.nan) for x in (own, donor))
    level = kept.nanmean(dim=1, keepdim=True)
    donor = donor - donor_kept.nanmean(dim=1, keepdim=True)
    spread, donor_spread = (
        x.square().nanmean(1, keepdim=True).sqrt() for x in (kept - level, donor)
    )
    return level + donor * torch.where(donor_spread > 0, spread / donor_spread, 0.0)


def _masks(marks: Marks, schema: Schema, shape: WindowShape) -> dict[str, Tensor]:
    history, ahead = np.arange(-shape.input, 0), shape.shift + np.arange(shape.output)
    fields = {
        "past_target": (schema.target, history),
        "past_covariates": (schema.past, history),
        "historic_future_covariates": (schema.future, history),
        "future_covariates": (schema.future, ahead),
        "static_covariates": (schema.static, np.array([0])),
    }
    for name, lags in marks.items():
        read = {int(lag) for names, own in fields.values() if name in names for lag in own}
        if not read:
            known = [*schema.target, *schema.past, *schema.future, *schema.static]
            raise ValueError(f"`spurious` names {name!r}, but the inputs are {known}. Use those.")
        if unread := sorted(set(lags or ()) - read):
            raise ValueError(
                f"`spurious` marks {name!r} at lag {unread[0]}, which the model does not read. Its "
                f"lags lie between {min(read)} and {max(read)}, and -1 is the last input step."
            )
        if name in schema.target and (lags is None or set(history) <= set(lags)):
            raise ValueError(
                f"`spurious` marks all of the target {name!r}, but a forecast takes its level "
                "from there. Mark only some lags, as in {name: [-2, -1]}."
            )
    masks = {}
    for field, (names, own) in fields.items():
        mask = np.zeros((len(own), len(names)), dtype=bool)
        for column, name in enumerate(names):
            if name in marks:
                mask[:, column] = np.isin(own, marks[name] or own)
        if mask.any():
            masks[field] = torch.from_numpy(mask)
    return masks
