"""What a module learns from the training data without a gradient step."""

from dataclasses import replace

import torch
from darts.utils.data.torch_datasets.utils import TorchTrainingBatch

from darts_ext.adapters.data.training_set import ScaledBatch
from darts_ext.adapters.data.windows import WindowShape
from darts_ext.base.guess.examples import Examples
from darts_ext.base.guess.forecaster import Forecaster
from darts_ext.base.heads.quantiles import QuantileOutput
from darts_ext.base.heads.targets import Targets
from darts_ext.base.inputs.frame import from_rows, to_rows
from darts_ext.base.inputs.preparation import Preparation
from darts_ext.base.inputs.survey import Survey
from darts_ext.base.module import ForecastModule
from darts_ext.base.spec import Spec
from darts_ext.base.train.plan import Plan

KNEE = 0.3
LEAST_SWING = 0.15  # of a window's level; under it, the log scale is nearly straight
WORTHWHILE_LOG = 0.005  # of the error
START_WIDTH = 0.24  # the mean absolute error that a new network's quantiles are right for


@torch.no_grad()
def choose_scale(spec: Spec, shape: WindowShape, survey: Survey) -> Spec:
    """Put a target that is never negative on a log scale, if the first guess is better there."""
    batch, errors = survey.batch(), []
    windows = batch.past_target
    level = windows.nanmean(dim=1, keepdim=True)
    swing = ((windows - level).abs().nanmean(dim=1, keepdim=True) / level).nanmedian()
    if (survey.target < 0).any() or not swing > LEAST_SWING:
        return spec
    options = [spec, replace(spec, knee=KNEE)]
    for option in options:
        with torch.random.fork_rng(devices=[]):
            preparation = Preparation(option, shape.input, shape.output, shape.shift).eval()
        _measure(preparation, survey, batch, again=False)
        sample, targets = _examples(preparation, batch, Plan(), torch.float32)
        guess = Forecaster(None, preparation.layout(1), option).solve_effects(sample)
        frame = sample.inputs.frame
        guess = frame.bound(frame.restore(from_rows(guess, preparation.components)[..., None]))
        errors.append(
            ((guess[..., 0] - targets.truth).abs() * targets.weight / targets.loss_scale).sum()
        )
    return options[bool(errors[1] < (1 - WORTHWHILE_LOG) * errors[0])]


@torch.no_grad()
def solve(module: ForecastModule, survey: Survey) -> None:
    """Set a new module's statistics, its first guess and its networks' fixed parts."""
    preparation, forecaster, batch = module.preparation, module.forecaster, survey.batch()
    module.eval()
    _measure(preparation, survey, batch, again=False)
    sample, _ = _examples(preparation, batch, module.plan, module.dtype)
    for network in forecaster.network:
        network.adapt(sample.inputs.history[sample.weight[:, 0] >= sample.weight.median()])  # type: ignore[operator]
    guess = forecaster.solve_effects(sample)
    forecaster.solve_linear(
        _examples(preparation, one, module.plan, module.dtype)[0] for one in survey.batches()
    )
    if isinstance(module.output, QuantileOutput):
        weight = sample.counts * sample.weight
        errors = (sample.truth - guess if forecaster.linear else sample.truth).abs() * weight
        # Steps that are seldom known take after the others.
        typical, prior = errors.sum() / weight.sum(), 10 * sample.weight.mean()
        size = (errors.sum(dim=0) + prior * typical) / (weight.sum(dim=0) + prior) / START_WIDTH
        module.output.size[:, 0, 0] = size.nan_to_num(1.0).clamp(0.05, 20.0)


@torch.no_grad()
def admit(module: ForecastModule, survey: Survey) -> bool:
    """Widen a trained module's statistics for later data; return whether it holds new inputs."""
    module.eval()
    return _measure(module.preparation, survey, survey.batch(), again=True)


def _measure(
    preparation: Preparation, survey: Survey, batch: TorchTrainingBatch, again: bool
) -> bool:
    preparation.target.adapt(survey.target, survey.error_scales, batch.past_target, again)
    new = [
        getattr(preparation, name).measure(values, again)
        for name in ("past", "future", "static")
        if (values := getattr(survey, name)) is not None
    ]
    for columns, windows in (
        (preparation.past, batch.past_covariates),
        (preparation.future, batch.historic_future_covariates),
    ):
        if len(columns.numeric) and not again:
            columns.filling.adapt(windows[..., columns.numeric])
    return any(new)


def _examples(
    preparation: Preparation, batch: TorchTrainingBatch, plan: Plan, dtype: torch.dtype
) -> tuple[Examples, Targets]:
    batch = plan.guide.swap(batch) if plan.guide else batch
    inputs = preparation(batch.to_module_input(), dtype)
    frame = inputs.frame
    targets = Targets.of(batch, frame, plan.loss_weights, preparation.target.smallest_error)
    counts = targets.weight > 0
    share = targets.weight.sum(dim=1, keepdim=True) / counts.sum(dim=1, keepdim=True).clamp(min=1)
    holders = torch.zeros_like(counts, dtype=torch.int64)
    if isinstance(batch, ScaledBatch):
        share = share * batch.relevance  # type: ignore[operator]
        holders = holders if batch.holders is None else batch.holders.expand_as(counts)
    weight = share.sqrt() * frame.spread / targets.loss_scale
    truth = frame.normalise(targets.truth) * counts
    parts = (to_rows(part).to(dtype) for part in (truth, counts, weight))
    return Examples(inputs, *parts, to_rows(holders)), targets  # type: ignore[call-arg]
