"""Turning raw columns into features: scaled numbers, gap indicators and embedded categories."""

from collections.abc import Callable
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from darts_ext.base.inputs.gaps import fill_gaps, may_hold
from darts_ext.base.spec import Spec
from darts_ext.layers.network import fixed_noise

MAX_EMBEDDING_SIZE = 8
STATIC_CATEGORY_DROPOUT = 0.2
OUTLIER_LIMIT = 10.0  # standard deviations beyond the training range


class Statistics(nn.Module):
    """Training statistics of some columns. They stay in float64 whatever the network's dtype."""

    mean: Tensor
    std: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, count: int) -> None:
        super().__init__()
        for name in ("mean", "std", "low", "high"):
            self.register_buffer(name, torch.zeros(count, dtype=torch.float64))

    def measure(self, values: Tensor) -> None:
        """Keep the statistics of `(steps, columns)`, ignoring NaN."""
        for index, column in enumerate(values.double().numpy().T):
            if (known := column[~np.isnan(column)]).size:
                self.low[index], self.high[index] = known.min(), known.max()
                self.mean[index] = known.mean()
                self.std[index] = known.std() if known.max() > known.min() else 0.0

    def standardise(self, values: Tensor) -> Tensor:
        """Centre and scale. A column that never varied in training gives 0."""
        return (values - self.mean).mul_(torch.where(self.std > 0, 1 / self.std, 0.0))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        return super()._apply(lambda tensor: tensor.to(fn(tensor).device), recurse)


class Category(nn.Module):
    """An embedding of raw codes. Row 0, all zeros, stands for a missing or unseen value."""

    codes: Tensor

    def __init__(self, codes: list[int], dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.size = min(max(len(codes) - 1, 1), MAX_EMBEDDING_SIZE)
        self.register_buffer("codes", torch.tensor(codes, dtype=torch.int64), persistent=False)
        self.embedding = nn.Embedding(len(codes) + 1, self.size, padding_idx=0)
        self.embedding.weight.data[1:] = 0.5 * fixed_noise(len(codes), self.size)

    def measure(self, values: Tensor) -> None:
        """Treat as unseen the codes that the covariates hold only outside the training windows."""
        self.embedding.weight.data[1:][~torch.isin(self.codes.to(values.dtype), values)] = 0.0

    def forward(self, values: Tensor) -> Tensor:
        """Map `(batch, steps)` to `(batch, steps, size)`."""
        matches = functional.pad((values[..., None] == self.codes).to(torch.uint8), (1, 0))
        index = matches.argmax(dim=-1)
        if self.training and self.dropout:
            index = index * (torch.rand_like(values, dtype=torch.float32) >= self.dropout)
        return self.embedding(index)


class Columns(nn.Module):
    """The features of one kind of covariate.

    Attributes
    ----------
    features
        The `(kind, name)` behind each output feature.
    """

    numeric: Tensor
    flagged: Tensor

    def __init__(self, kind: str, names: list[str], spec: Spec) -> None:
        super().__init__()
        schema, self.season = spec.schema, spec.season_length
        numeric = [i for i, name in enumerate(names) if name not in schema.categories]
        self.categorical = [i for i, name in enumerate(names) if name in schema.categories]
        flagged = [at for at, i in enumerate(numeric) if names[i] in spec.gappy]
        # As buffers, since indexing with a list copies it to the GPU each time.
        for name, places in (("numeric", numeric), ("flagged", flagged)):
            self.register_buffer(name, torch.tensor(places, dtype=torch.int64), persistent=False)
        self.statistics = Statistics(len(numeric))
        self.categories = nn.ModuleList()
        owners = numeric + [numeric[at] for at in flagged]
        for index in self.categorical:
            known = schema.categories[names[index]]
            codes = range(len(known)) if schema.is_text(names[index]) else map(int, known)
            dropout = STATIC_CATEGORY_DROPOUT if kind == "static_covariate" else 0.0
            self.categories.append(category := Category(list(codes), dropout))
            owners += [index] * category.size
        self.features = [(kind, names[index]) for index in owners]

    def measure(self, values: Tensor) -> None:
        """Keep the statistics of `(steps, columns)` training values."""
        self.statistics.measure(values[:, self.numeric])
        for index, category in zip(self.categorical, self.categories, strict=True):
            category.measure(values[:, index])  # type: ignore[operator]

    def forward(self, values: Tensor, dtype: torch.dtype) -> Tensor:
        """Map raw `(batch, steps, columns)` to `(batch, steps, features)`."""
        features = [
            category(values[..., index]).to(dtype)
            for index, category in zip(self.categorical, self.categories, strict=True)
        ]
        if len(self.numeric):
            numbers = values[..., self.numeric] if self.categorical else values
            features = [*self._numbers(numbers, dtype), *features]
        return torch.cat(features, dim=-1) if len(features) > 1 else features[0]

    def _numbers(self, values: Tensor, dtype: torch.dtype) -> list[Tensor]:
        statistics = self.statistics
        low, high = (statistics.standardise(x).to(dtype) for x in (statistics.low, statistics.high))
        scaled = statistics.standardise(values).to(dtype)
        missing = scaled.isnan()
        if may_hold(missing):
            scaled = fill_gaps(scaled, self.season)
        scaled = scaled.clamp(low - OUTLIER_LIMIT, high + OUTLIER_LIMIT)
        return [scaled, missing[..., self.flagged].to(dtype)] if len(self.flagged) else [scaled]
