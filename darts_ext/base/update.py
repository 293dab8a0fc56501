"""The daily routine: recalibrating on new truth, and trying a little more training."""

import copy
from dataclasses import replace

import numpy as np
import torch

from darts_ext.adapters.data.folds import Tail
from darts_ext.adapters.data.season import step_numbers
from darts_ext.adapters.data.training_set import TrainingWindows
from darts_ext.base.fit_summary import describe
from darts_ext.base.inputs.survey import Survey
from darts_ext.base.module import ForecastModule
from darts_ext.base.train import budget, closed_form
from darts_ext.base.train.calibration import MEMORY, measure, recalibrate
from darts_ext.base.train.held_out import Evidence
from darts_ext.base.train.plan import Plan
from darts_ext.base.train.steps import VALIDATION_ROWS, having_seen

STEPS = 30
PACE = 0.015  # of the learning rate
REACH = 60  # horizons, over which a window's chance to be trained on falls by a factor of e
LEAST_HISTORY = 10  # horizons; on fewer, training would only learn them by heart


def updated(module: ForecastModule, data: TrainingWindows, plan: Plan) -> ForecastModule:
    """Return a copy of a module that has taken in what `data` holds after its `seen_until`."""
    module = copy.deepcopy(module).cpu().eval()
    module.plan, horizon, series = plan, module.output_chunk_length, data.windows.series
    seen = int(step_numbers([module.record.seen_until], series[0].freq)[0])
    _, arrived = data.holding_out(Tail(seen))
    if arrived is None:
        line = "No new value could be scored."
    else:
        line = f"{_recalibrate(module, arrived, seen)} on the new data."
        # The newest half of the new data is the test, since neither set of weights has met it.
        cut = max(seen, data.newest - max(horizon, (data.newest - seen) // 2))
        train, test = data.holding_out(Tail(cut))
        train = train.subset(train.starts() <= cut)
        if test and len(train) and cut - train.starts().min() >= LEAST_HISTORY * horizon:
            evidence = Evidence.of(test, horizon, VALIDATION_ROWS // 2)
            rival = _trained(copy.deepcopy(module), train, cut)
            better = evidence.loss(rival) < evidence.loss(module)
            module = rival if better else module
            line += f" New weights did {'better, and were taken' if better else 'no better'}."
    record = having_seen(module.record, series)
    summary = record.summary | {"Update": f"To {record.seen_until}. {line}"}
    module.record, module.plan = replace(record, summary=summary), Plan()
    return module


@torch.no_grad()
def _recalibrate(module: ForecastModule, arrived: TrainingWindows, seen: int) -> str:
    """Recalibrate on the forecasts of new values, and say how they had done."""
    horizon = module.output_chunk_length
    scored = Evidence.of(arrived, horizon, VALIDATION_ROWS).score(module)
    before = describe(measure(module, scored))
    # Weights fall with age as they would have over daily updates.
    fading = (arrived.newest - seen) / (MEMORY * horizon)
    worth = MEMORY * np.expm1(min(fading, 3.0))
    # Dependence changes slowly, and one day shows little of it.
    recalibrate(module, scored, worth, worth / (worth + 10 * MEMORY), fading)
    return before


def _trained(module: ForecastModule, train: TrainingWindows, cut: int) -> ForecastModule:
    """Take a few small steps, half on recent windows. The other half keeps the past in mind."""
    closed_form.admit(module, Survey.of(train.thinned(VALIDATION_ROWS)))
    chance = np.exp((train.starts() - cut) / (REACH * module.output_chunk_length))
    chance += chance.mean()
    size = STEPS, budget.default_batch_size(module.n_targets)
    batches = np.random.default_rng(abs(cut)).choice(len(train), size, p=chance / chance.sum())
    weights = [weight for weight in module.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, module.optimizer_kwargs["lr"], fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: budget.warm_up_cosine(step, STEPS, PACE)
    )
    module.train()
    with torch.enable_grad():
        for rows in batches:
            optimizer.zero_grad()
            batch = module.transfer_batch_to_device(train.__getitems__(rows), module.device)
            module.losses(batch)[1].backward()
            module.configure_gradient_clipping(optimizer)
            optimizer.step()
            schedule.step()
    module.zero_grad()
    return module.eval()
