"""Shapley values of groups of inputs, estimated from random orders of revealing them."""

import numpy as np
import torch
from torch import Tensor

from darts_ext.explain.cases.batch import Batch
from darts_ext.explain.methods._blends import reveal, share_out, sum_groups

_MOST_GROUPS = 2048  # each order costs a forecast per group
_ROUNDS = (8, 8, 16, 32, 64, 128)  # orders; each round doubles their number
_TOLERANCE = 0.02
_MOST_RANKS = 2**21  # numbers held at once


def attribute(
    batch: Batch,
    by: str | None = None,
    patch_length: int | None = None,
    tolerance: float | None = None,
    n_samples: int | None = None,
) -> Tensor:
    """Average each group's contribution over orders. The results add up to the forecast.

    Parameters
    ----------
    batch
        The forecasts.
    by
        ``"step"``, ``"patch"`` or ``"variable"``. By default a step for LightGBM, whose values
        are computed exactly from its trees, and else a patch.
    patch_length
        Steps in a patch. The default suits the input's length.
    tolerance
        The orders are doubled, from 16 up to 256, while that moves the variables' effects by more
        than this share of their size. The default is 0.02. A model with gradients stops at 16
        orders unless this is set, since its passes are slow and it has a faster method.
    n_samples
        A fixed number of orders instead, shared among the baselines.

    Returns
    -------
    torch.Tensor
        ``(cases, outputs, inputs)``.
    """
    if n_samples is not None and n_samples < 1:
        raise ValueError(f"`n_samples` must be at least 1, not {n_samples}.")
    ids, variables = (
        batch.layout.groups(by or "patch", patch_length),
        batch.layout.groups("variable"),
    )
    if n_samples is None and (exact := _exact(batch)) is not None:
        return share_out(batch, sum_groups(exact, ids), ids) if by else exact
    if (most := int((sum_groups(batch.changed.long(), ids) > 0).sum(1).max())) > _MOST_GROUPS:
        raise ValueError(
            f"Shapley sampling takes at most {_MOST_GROUPS:,} groups, and by={by!r} makes "
            f"{most:,}. Use a larger `patch_length`, by='variable' or integrated gradients."
        )
    if tolerance is None:
        tolerance = np.inf if batch.function.has_gradients else _TOLERANCE
    first, *rounds = [n_samples] if n_samples else _ROUNDS
    result, cases = _sample(batch, ids, first, 0), np.arange(len(batch))
    for turn, orders in enumerate(rounds, 1):
        move = (_sample(batch.take(cases), ids, orders, turn) - result[cases]) / 2
        result[cases] += move
        moved, size = (
            sum_groups(one, variables).abs().sum((1, 2)) for one in (move, result[cases])
        )
        if not len(cases := cases[(moved > tolerance * size).numpy()]):
            break
    return result


def _exact(batch: Batch) -> Tensor | None:
    """Ask the model for its own values, where it can compute them."""
    gaps, found = batch.forecasts - batch.mean(batch.baseline_forecasts), []
    for case, baselines in enumerate(batch.baselines.split(batch.counts.tolist())):
        series = int(batch.series[case])
        if (
            own := batch.function.shapley(batch.inputs[case], baselines, gaps[case], series)
        ) is None:
            return None
        found.append(own.flatten(0, 1))
    return torch.stack(found)


def _sample(batch: Batch, ids: np.ndarray, orders: int, turn: int) -> Tensor:
    """Estimate the values from some new orders."""
    # An order and its reverse are together exact for interactions between two groups.
    pairs = -(-orders // (2 * batch.counts.numpy()))
    paths = np.repeat(np.arange(len(batch.owners)), pairs[batch.owners])
    counts, size = pairs * batch.counts.numpy(), max(_MOST_RANKS // (orders * len(ids)), 1)
    total = batch.inputs.new_zeros(len(batch), batch.outputs, len(ids))
    for first in range(0, len(batch), size):
        cases = np.arange(len(batch))[first : first + size]
        draws = [
            batch.rng(case, turn).random((counts[case], ids[-1] + 1)) for case in cases.tolist()
        ]
        keys, own = np.concatenate(draws)[:, ids], paths[np.isin(batch.owners[paths], cases)]
        total += reveal(batch, np.tile(own, 2), np.concatenate([keys, -keys]))
    return total / torch.from_numpy(2 * counts)[:, None, None]
