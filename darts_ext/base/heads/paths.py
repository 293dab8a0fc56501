"""Whole sample paths, which keep the errors' dependence and are fed back past the output chunk."""

from collections.abc import Callable
from dataclasses import fields
from itertools import count

import torch
from darts.utils.data.torch_datasets.utils import PLModuleInput, TorchInferenceBatch
from torch import Tensor

from darts_ext.adapters.data.rolling import roll_forward
from darts_ext.base.heads.head import Head
from darts_ext.base.heads.joint import Dependence
from darts_ext.base.inputs.frame import Frame

ROWS_AT_ONCE = 512


def sample_paths(
    forecast: Callable[[PLModuleInput], tuple[Tensor, Frame]],
    head: Head,
    dependence: Dependence,
    batch: TorchInferenceBatch,
    *,
    samples: int,
    n: int,
    roll_size: int,
    varies: bool,
    seed: int,
) -> Tensor:
    """Return `(samples, batch, n, components)`. With `varies`, no two forward passes are alike."""
    chunk, passes = len(dependence.steps), count(seed)
    times = batch.pred_time or range(len(batch.past_target))

    def draw(x: PLModuleInput, scores: Tensor) -> Tensor:
        """Return `(draws, rows, chunk, components)` for scores of that shape."""
        parameters, frame = forecast(x)
        drawn = head.sample(parameters.repeat(len(scores), 1, 1, 1), scores.flatten(0, 1))
        return frame.bound(drawn.view_as(scores).movedim(0, -1)).movedim(-1, 0)

    def from_shared_history(x: PLModuleInput) -> Tensor:
        return draw(x, dependence.draw(samples, times, next(passes))).movedim(0, -1)

    def from_own_history(x: PLModuleInput) -> Tensor:
        scores = dependence.draw(samples, times, next(passes)).flatten(0, 1)
        size = max(ROWS_AT_ONCE // scores.shape[2], 1)
        parts = [slice(at, at + size) for at in range(0, len(scores), size)]
        return torch.cat([draw(_rows(x, part), scores[None, part])[0] for part in parts])

    if n <= chunk and not varies:  # The network runs once, and its forecast is not fed back.
        return roll_forward(from_shared_history, batch, n, chunk).movedim(-1, 0)
    paths = roll_forward(from_own_history, batch.tile_tensors(samples), n, chunk, roll_size)
    return paths.unflatten(0, (samples, -1))


def _rows(x: PLModuleInput, part: slice) -> PLModuleInput:
    given = {field.name: getattr(x, field.name) for field in fields(x)}
    return x.replace(**{name: v[part] for name, v in given.items() if isinstance(v, Tensor)})
