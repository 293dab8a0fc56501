"""A first look at the training data: its columns, and a sample of its windows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from darts.utils.data import TorchTrainingDataset
from darts.utils.data.torch_datasets.utils import TorchTrainingBatch
from torch import Tensor

from darts_ext.adapters.data.schema import Schema
from darts_ext.adapters.data.season import typical_error
from darts_ext.adapters.data.training_set import TrainingWindows, collate

MAX_REGRESSION_VALUES = 2**23
MAX_REGRESSION_ROWS = 2**16
MAX_FOREIGN_SAMPLES = 2048
BATCH_VALUES = 2**23


@dataclass
class Survey:
    """The training data as plain columns, `(steps, columns)`, each None where there are none."""

    schema: Schema
    target: Tensor
    past: Tensor | None
    future: Tensor | None
    static: Tensor | None
    error_scales: Tensor  # (series, components)
    sample: TrainingWindows | TorchTrainingBatch

    @classmethod
    def of(cls, dataset: TorchTrainingDataset) -> Self:
        """Read all of one of our datasets, or a sample of any other."""
        if not isinstance(dataset, TrainingWindows):
            return cls._of_samples(dataset)
        windows = dataset.windows
        target = torch.cat(dataset.steps("target"))
        past, future = (
            torch.cat(steps) if (steps := dataset.steps(name)) else None
            for name in ("past", "future")
        )
        static = None if windows.static is None else windows.static.flatten(0, 1)
        width = len(windows.schema.target)
        rows = MAX_REGRESSION_VALUES // (windows.shape.input + windows.shape.output)
        sample = dataset.thinned(max(min(rows, MAX_REGRESSION_ROWS) // width, 64))
        return cls(windows.schema, target, past, future, static, dataset.scales[:, 0], sample)

    @classmethod
    def _of_samples(cls, dataset: TorchTrainingDataset) -> Self:
        # Evenly spaced samples could all fall on one phase of the season.
        count = min(len(dataset), MAX_FOREIGN_SAMPLES)
        chosen = np.sort(np.random.default_rng(0).choice(len(dataset), count, replace=False))
        batch = collate([dataset[int(index)] for index in chosen])
        tensors = (batch.past_target, batch.past_covariates, batch.future_covariates)
        columns = [x if x is None else x.flatten(0, 1) for x in (*tensors, batch.static_covariates)]
        _, past, future, static = columns
        # Samples carry no names, so the columns get those that Darts gives unnamed components.
        names = [[] if x is None else [str(i) for i in range(x.shape[1])] for x in columns]
        rows = 1 if batch.static_covariates is None else batch.static_covariates.shape[1]
        errors = [typical_error(window.double().numpy(), 1) for window in batch.past_target]
        scales = torch.from_numpy(np.mean(errors, axis=0, keepdims=True))
        schema = Schema(names[0], names[1], names[2], names[3], rows)
        return cls(schema, batch.past_target.flatten(0, 1), past, future, static, scales, batch)

    @property
    def dtype(self) -> str:
        """The name of the dtype in which the target was given."""
        if isinstance(self.sample, TrainingWindows):
            return self.sample.windows.dtype.name
        return self.target.numpy().dtype.name

    def gappy(self) -> list[str]:
        """Return the names of the covariates that have gaps."""
        schema = self.schema
        kinds = (
            (schema.past, self.past),
            (schema.future, self.future),
            (schema.static, self.static),
        )
        return [
            names[index]
            for names, values in kinds
            if values is not None
            for index in values.isnan().any(dim=0).nonzero()[:, 0]
        ]

    def check(self, categorical: Sequence[str]) -> None:
        """Refuse a column that has no value in any series, and categories that have no column."""
        schema = self.schema
        if unknown := set(categorical) - schema.categories.keys():
            raise ValueError(
                f"`categorical_covariates` names {sorted(unknown)}, but a dataset's samples have "
                "no names. Call `fit` with TimeSeries instead."
            )
        for argument, names, values in (
            ("series", schema.target, self.target),
            ("past_covariates", schema.past, self.past),
            ("future_covariates", schema.future, self.future),
        ):
            for index in () if values is None else values.isnan().all(dim=0).nonzero()[:1, 0]:
                raise ValueError(
                    f"`{argument}`: column {names[index]!r} has no values in the training period "
                    "of any series. Fill it or drop it."
                )

    def batch(self) -> TorchTrainingBatch:
        """Return one batch from all over the sample, in time order."""
        if not isinstance(self.sample, TrainingWindows):
            return self.sample
        part = self.sample.thinned(self._batch_size(self.sample))
        return part.__getitems__(np.argsort(part.starts(), kind="stable"))

    def batches(self) -> Iterator[TorchTrainingBatch]:
        """Yield the whole sample, in time order."""
        if not isinstance(self.sample, TrainingWindows):
            yield self.sample
            return
        order, size = np.argsort(self.sample.starts(), kind="stable"), self._batch_size(self.sample)
        for start in range(0, len(order), size):
            yield self.sample.__getitems__(order[start : start + size])

    def _batch_size(self, sample: TrainingWindows) -> int:
        schema, shape = self.schema, sample.windows.shape
        features = 2 * len(schema.past) + 4 * len(schema.future) + 16
        values = (shape.input + shape.output) * features * len(schema.target)
        return min(max(BATCH_VALUES // values, 64), 4096)
