"""The steps that `BaseModel.fit` is made of, in their order."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytorch_lightning as pl
import torch
from darts.utils.data import TorchTrainingDataset

from darts_ext.adapters.data.folds import Folds
from darts_ext.adapters.data.schema import Many
from darts_ext.adapters.data.training_set import TrainingWindows, collate
from darts_ext.base.inputs.survey import Survey
from darts_ext.base.module import ForecastModule
from darts_ext.base.train import budget
from darts_ext.base.train.calibration import Conclusion
from darts_ext.base.train.held_out import Evidence
from darts_ext.base.train.plan import Plan, Record

VALIDATION_ROWS = 1024  # in each round
CONCLUSION_ROWS = 4096
DOUBT_ROWS = 48
POOL_FACTOR = 4  # samples kept per sample that the default budget can draw
UNKNOWN_PAST = 50  # forecasts end to end, taken as what a model of format 1 was trained on
CHANCE_GAIN = 0.03  # what luck gives new weights on one forecast


class Setup(NamedTuple):
    """What setting a `fit` up has found, for the rest of it."""

    train: TorchTrainingDataset
    survey: Survey
    first: bool
    own_budget: bool


def hold_out(
    train: TorchTrainingDataset,
    validation: TorchTrainingDataset | None,
    members: int,
    folds: Folds | None,
) -> tuple[TorchTrainingDataset, TorchTrainingDataset | None]:
    """Return the samples to train on and to validate on. `folds` are those of an earlier `fit`."""
    if not isinstance(train, TrainingWindows):
        return train, validation
    if isinstance(validation, TrainingWindows):
        validation.windows.adopt(train.windows.schema)
        return train, validation.whole()
    if validation is None and folds:
        train, validation = train.holding_out(folds)
    if validation is None:
        steps = int(np.median(np.diff(train.windows.spans).ravel())) + 1 - train.windows.shape.input
        return train.holding_out(Folds.of(train.newest, steps, train.windows.steps, members))
    return train, validation


def in_each_round(samples: TorchTrainingDataset | None) -> TorchTrainingDataset | None:
    """Thin validation samples out to those that every round of validation scores."""
    if not isinstance(samples, TrainingWindows):
        return samples
    return samples.thinned(max(VALIDATION_ROWS // len(samples.windows.schema.target), 128))


def sampling_pool(train: TorchTrainingDataset, batch_size: int) -> TorchTrainingDataset:
    """Thin millions of samples out, since every short round would shuffle them all."""
    if not isinstance(train, TrainingWindows):
        return train
    return train.thinned(POOL_FACTOR * budget.MAX_STEPS * batch_size)


def conclusion(
    train: TorchTrainingDataset, validation: TorchTrainingDataset | None, horizon: int, first: bool
) -> Conclusion:
    """Return the last step of a `fit` on these samples."""
    if isinstance(train, TrainingWindows):
        train = train.whole()
    count = min(len(train), max(DOUBT_ROWS // train[0].past_target.shape[1], 4))
    chosen = np.random.default_rng(0).choice(len(train), count, replace=False)
    windows = collate([train[int(index)] for index in chosen]).to_module_input()
    evidence = None if validation is None else Evidence.of(validation, horizon, CONCLUSION_ROWS)
    return Conclusion(evidence, windows.replace(future_target=None), first)


def defended(
    module: ForecastModule, samples: int, validation: TorchTrainingDataset | None, outgrown: bool
) -> Plan:
    """Return a later fit's plan, under which little data cannot spoil what much data has taught.

    `outgrown` says that the data has new categories, or covariates that used to be constant.
    """
    horizon = module.output_chunk_length
    share = min(samples / (module.record.windows or UNKNOWN_PAST * horizon), 1.0)
    if validation is None:
        return replace(module.plan, pace=share**2)
    evidence = Evidence.of(validation, horizon, VALIDATION_ROWS)
    loss = evidence.loss(module.eval())
    to_beat = loss - abs(loss) * CHANCE_GAIN / math.sqrt(evidence.independent)
    return replace(module.plan, pace=share**0.25 if outgrown else share, to_beat=to_beat)


def has_news(record: Record, series: Many) -> bool:
    """Return whether some targets go on past `seen_until`."""
    seen = record.seen_until
    if seen is None or isinstance(seen, pd.Timestamp) != series[0].has_datetime_index:
        raise ValueError(
            f"The model has seen data until {seen}, which cannot be compared with these times. "
            "Call `fit` on the series instead."
        )
    return any(one.end_time() > seen for one in series)


def having_seen(record: Record, series: Many) -> Record:
    """Move `seen_until` on to the end of some targets, among times of their kind."""
    ends, dated = (
        [*(one.end_time() for one in series), record.seen_until],
        series[0].has_datetime_index,
    )
    last = max(end for end in ends if end is not None and isinstance(end, pd.Timestamp) == dated)
    return replace(record, seen_until=last if dated else int(last))


def noted(
    record: Record, train: TorchTrainingDataset, validation: TorchTrainingDataset | None
) -> Record:
    """Add a fit's data to a module's record."""
    for dataset in (train, validation):
        if isinstance(dataset, TrainingWindows):
            record = having_seen(record, dataset.windows.series)
    folds = train.folds if isinstance(train, TrainingWindows) else None
    folds = record.folds or (folds if isinstance(folds, Folds) else None)
    return replace(record, folds=folds, windows=max(record.windows, len(train)))


@contextmanager
def keeping_progress(
    module: ForecastModule, trainer: pl.Trainer, survey: Survey, keep: Callable[[], None]
) -> Iterator[Callable[[], bool]]:
    """Leave a module usable however training ends: with what was learnt, or else as it was.

    It calls `keep` in the first case, and yields a test of whether the weights have changed.
    """
    state = {name: value.clone() for name, value in module.state_dict().items()}
    record, finished = module.record, False

    def finite() -> bool:
        return all(weight.isfinite().all() for weight in module.parameters())

    def changed() -> bool:
        weights = module.named_parameters()
        return finite() and not all(torch.equal(now, state[name].to(now)) for name, now in weights)

    try:
        yield changed
        finished = True
    finally:
        module.eval()
        module.replay, module.plan = None, Plan()
        if (sound := finite()) and (finished or trainer.global_step > 0):
            keep()
        else:
            module.load_state_dict(state)
            module.record = record
    if not sound:
        raise _why_diverged(module, survey)


@torch.no_grad()
def _why_diverged(module: ForecastModule, survey: Survey) -> Exception:
    batches = (module.transfer_batch_to_device(one, module.device) for one in survey.batches())
    if all(module.losses(batch)[0].isfinite() for batch in batches):
        return FloatingPointError(
            "Training diverged, so the model is as it was before. Lower `lr` in "
            "`optimizer_kwargs`, and check that the likelihood allows every target value."
        )
    name = type(module.likelihood or module.criterion).__name__
    zeros = [survey.schema.target[i] for i in (survey.target == 0).any(dim=0).nonzero()[:, 0]]
    hint = f" The target's {zeros} has zeros, by which a percentage error divides." if zeros else ""
    return ValueError(
        f"{name} is not defined on this data, so the model is as it was before.{hint} Use another "
        "loss, or mark the values that it cannot take as NaN."
    )
