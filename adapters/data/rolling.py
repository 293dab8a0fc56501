"""Forecasting past the output chunk by feeding forecasts back."""

from collections.abc import Callable

import torch
from darts.utils.data.torch_datasets.utils import PLModuleInput, TorchInferenceBatch
from torch import Tensor


def roll_forward(
    forecast: Callable[[PLModuleInput], Tensor],
    batch: TorchInferenceBatch,
    n: int,
    chunk: int,
    roll_size: int | None = None,
) -> Tensor:
    """Return `n` steps from a function that forecasts `chunk` steps, `roll_size` at a time.

    As in Darts, the last pass ends on step `n`, so it needs no further covariates. Unlike in
    Darts, it only adds steps: asking for more steps never changes the first ones, and lets no later
    covariate into them.
    """
    length = batch.past_target.shape[1]
    target, past, future = batch.past_target, batch.past_covariates, batch.future_covariates
    if batch.future_past_covariates is not None:
        past = torch.cat([past, batch.future_past_covariates], dim=1)
    historic = batch.historic_future_covariates
    if future is not None and n > chunk:
        historic = torch.cat([historic, future], dim=1)

    pieces, done = [], 0
    while done < n:
        start = min(done, max(n - chunk, 0))
        window = slice(start, start + length)
        steps = forecast(
            PLModuleInput(
                past_target=target[:, window],
                past_covariates=None if past is None else past[:, window],
                historic_future_covariates=None if future is None else historic[:, window],
                future_covariates=None if future is None else future[:, start : start + chunk],
                static_covariates=batch.static_covariates,
            )
        )
        stop = n if start + chunk >= n else start + (roll_size or chunk)
        pieces.append(steps[:, done - start : stop - start])
        done = stop
        if done < n:
            target = torch.cat([target, pieces[-1]], dim=1)
    return torch.cat(pieces, dim=1)
