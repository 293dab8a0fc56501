"""What a new module learns from the training data in closed form, before its first step."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from darts.utils.data import TorchTrainingDataset
from darts.utils.data.torch_datasets.utils import TorchTrainingBatch
from torch import Tensor
from torch.nn import functional

from darts_ext.adapters.data.schema import Schema
from darts_ext.adapters.data.season import typical_error
from darts_ext.adapters.data.training_set import TrainingWindows, collate
from darts_ext.base.guess.effect import EFFECT_SIZE
from darts_ext.base.inputs.gaps import fill_gaps
from darts_ext.base.inputs.preparation import Examples, to_rows
from darts_ext.base.module import ForecastModule

MAX_REGRESSION_VALUES = 2**26
MAX_REGRESSION_ROWS = 2**16
MAX_FOREIGN_SAMPLES = 2048
BATCH_VALUES = 2**23
MIN_WHOLE_SHARE = 0.25  # of the rows; with fewer free of gaps, the regressions fill the gaps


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
        sample = dataset.thinned(max(min(rows, MAX_REGRESSION_ROWS) // width, 1))
        return cls(windows.schema, target, past, future, static, dataset.error_scales, sample)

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


@torch.no_grad()
def adapt(module: ForecastModule, survey: Survey) -> None:
    """Set a new module's scaling statistics, its linear path and its network's fixed parts."""
    preparation = module.preparation
    preparation.target.measure(survey.target)
    preparation.errors.measure(survey.error_scales.where(survey.error_scales > 0, torch.nan))
    for name in ("past", "future", "static"):
        if (values := getattr(survey, name)) is not None:
            getattr(preparation, name).measure(values)

    module.eval()
    sample, batches = _batches(survey, module.n_targets)
    examples = _examples(module, sample, fill=False)
    if fill := bool((examples.weight > 0).float().mean() < MIN_WHOLE_SHARE):
        examples = _examples(module, sample, fill)
    module.forecaster.adapt(examples, (_examples(module, batch, fill) for batch in batches))


def _batches(survey: Survey, width: int) -> tuple[TorchTrainingBatch, Iterable[TorchTrainingBatch]]:
    """Return one batch from all over the survey's sample, and the whole of it in batches."""
    schema, sample = survey.schema, survey.sample
    if not isinstance(sample, TrainingWindows):
        return sample, [sample]
    steps = sample.windows.shape.input + sample.windows.shape.output
    features = 2 * len(schema.past) + 4 * len(schema.future) + EFFECT_SIZE
    size = max(BATCH_VALUES // (steps * features * width), 8)
    parts = (slice(start, start + size) for start in range(0, len(sample), size))
    return sample.thinned(2 * size).__getitems__(slice(None)), map(sample.__getitems__, parts)


def _examples(module: ForecastModule, batch: TorchTrainingBatch, fill: bool) -> Examples:
    """Return regression rows. Without `fill`, one with a gap in its horizon does not count."""
    if module.guide:
        batch = module.guide.swap(batch)
    inputs = module.preparation(batch.to_module_input(), module.dtype)
    truth, weight, scale = module.weigh(batch, inputs.frame)
    used = weight if module.loss_weights is None else weight[:, module.loss_weights.any(dim=1)]
    share = used.mean(dim=1, keepdim=True) if fill else used.amin(dim=1, keepdim=True)
    if fill:
        history = functional.pad(
            batch.past_target, (0, 0, 0, module.output_chunk_shift), value=torch.nan
        )
        timeline = torch.cat([history, truth.where(weight > 0, torch.nan)], dim=1)
        truth = fill_gaps(timeline, module.spec.season_length)[:, history.shape[1] :]
    importance = share.sqrt() * inputs.frame.spread / scale
    truth = inputs.frame.normalise(truth)
    return Examples(inputs, to_rows(truth).to(module.dtype), to_rows(importance).to(module.dtype))
