"""Turning raw columns into features: scaled numbers, gap indicators and embedded categories."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from darts_ext.adapters.data.spikes import WILD_COVARIATE
from darts_ext.base.inputs.gaps import Filling, may_hold
from darts_ext.base.inputs.statistics import Statistics
from darts_ext.base.spec import Spec
from darts_ext.layers.network import fixed_noise

MAX_EMBEDDING_SIZE = 8
STATIC_CATEGORY_DROPOUT = 0.2
OUTLIER_LIMIT = 10.0  # standard deviations beyond the training range


class Category(nn.Module):
    """An embedding of raw codes. Row 0, all zeros, stands for a missing or unseen value."""

    codes: Tensor

    def __init__(self, codes: list[int], first_count: int, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.size = min(max(first_count - 1, 1), MAX_EMBEDDING_SIZE)
        self.register_buffer("codes", torch.tensor(codes, dtype=torch.int64), persistent=False)
        self.embedding = nn.Embedding(len(codes) + 1, self.size, padding_idx=0)
        self.embedding.weight.data.zero_()

    def measure(self, values: Tensor) -> bool:
        """Give a vector to each code that training meets for the first time; return if any."""
        vectors = self.embedding.weight.data[1:]
        new = torch.isin(self.codes.to(values.dtype), values) & ~vectors.any(dim=1)
        vectors[new] = 0.5 * fixed_noise(*vectors.shape).to(vectors)[new]
        return bool(new.any())

    def forward(self, values: Tensor) -> Tensor:
        """Map `(batch, steps)` to `(batch, steps, size)`."""
        matches = functional.pad((values[..., None] == self.codes).to(torch.uint8), (1, 0))
        index = matches.argmax(dim=-1)
        if self.training and self.dropout:
            index = index * (torch.rand_like(values, dtype=torch.float32) >= self.dropout)
        return self.embedding(index)

    def is_new(self, values: Tensor) -> Tensor:
        """Return which values are missing, or were not met in training."""
        return self(values).abs().sum(dim=-1) == 0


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
        schema, self.names = spec.schema, names
        numeric = [i for i, name in enumerate(names) if name not in schema.categories]
        self.categorical = [i for i, name in enumerate(names) if name in schema.categories]
        flagged = [at for at, i in enumerate(numeric) if names[i] in spec.gappy]
        # As buffers, since indexing with a list copies it to the GPU each time.
        for name, places in (("numeric", numeric), ("flagged", flagged)):
            self.register_buffer(name, torch.tensor(places, dtype=torch.int64), persistent=False)
        self.statistics, self.filling = Statistics(len(numeric)), Filling(len(numeric), spec)
        self.timed = kind != "static_covariate" and spec.version > 1
        self.categories = nn.ModuleList()
        owners = numeric + [numeric[at] for at in flagged]
        for index in self.categorical:
            known = schema.categories[names[index]]
            codes = range(len(known)) if schema.is_text(names[index]) else map(int, known)
            dropout = STATIC_CATEGORY_DROPOUT if kind == "static_covariate" else 0.0
            count = spec.first_categories.get(names[index], len(known))
            self.categories.append(category := Category(list(codes), count, dropout))
            owners += [index] * category.size
        self.features = [(kind, names[index]) for index in owners]

    def coded(self) -> list[tuple[int, Category]]:
        """Return each categorical column's position and embedding."""
        return list(zip(self.categorical, self.categories, strict=True))  # type: ignore[arg-type]

    def measure(self, values: Tensor, again: bool) -> bool:
        """Keep the statistics of `(steps, columns)`; return whether they hold anything new."""
        new = [category.measure(values[:, index]) for index, category in self.coded()]
        return self.statistics.measure(values[:, self.numeric], again) or any(new)

    def forward(self, values: Tensor, dtype: torch.dtype) -> Tensor:
        """Map raw `(batch, steps, columns)` to `(batch, steps, features)`."""
        features = [category(values[..., index]).to(dtype) for index, category in self.coded()]
        if len(self.numeric):
            numbers = values[..., self.numeric] if self.categorical else values
            features = [*self._numbers(numbers, dtype), *features]
        return torch.cat(features, dim=-1) if len(features) > 1 else features[0]

    def unknown(self, values: Tensor) -> Tensor:
        """Return which of raw `(batch, steps, columns)` are missing, or are new categories."""
        if not self.categorical:
            return values.isnan()
        columns = list(values.isnan().unbind(dim=-1))
        for index, category in self.coded():
            columns[index] = category.is_new(values[..., index])
        return torch.stack(columns, dim=-1)

    def _numbers(self, values: Tensor, dtype: torch.dtype) -> list[Tensor]:
        statistics = self.statistics
        low, high = (statistics.standardise(x).to(dtype) for x in (statistics.low, statistics.high))
        scaled = statistics.standardise(values).to(dtype)
        if self.timed and not self.training:
            wild = (2 * scaled - low - high).abs() > (1 + 2 * WILD_COVARIATE) * (high - low)
            if may_hold(wild):
                beside = functional.pad(wild.to(dtype), (0, 0, 1, 1))
                scaled = scaled.masked_fill(wild & (beside[:, 2:] + beside[:, :-2] == 0), torch.nan)
        missing = scaled.isnan()
        if may_hold(missing):
            filled = self.filling(scaled)
            scaled = torch.where(missing, filled.clamp(low, high), scaled) if self.timed else filled
        scaled = scaled.clamp(low - OUTLIER_LIMIT, high + OUTLIER_LIMIT)
        return [scaled, missing[..., self.flagged].to(dtype)] if len(self.flagged) else [scaled]
