"""Forecasts from blends of a case's inputs with a baseline's, a group of inputs at a time.

A group in which the two do not differ cannot matter, so it is never evaluated and gets zero.
"""

import numpy as np
import torch
from scipy import sparse, stats
from torch import Tensor

from darts_ext.explain.cases.batch import Batch


def occlude(batch: Batch, ids: np.ndarray) -> Tensor:
    """Replace each group in turn by the baselines' values, and return what the forecast loses.

    `ids` numbers the groups from 0. The result is ``(cases, outputs, groups)``.
    """
    moving = sum_groups(batch.changed.double(), ids) > 0
    paths, groups = moving.numpy().nonzero()
    without = batch.mixed(paths, lambda rows: torch.from_numpy(ids != groups[rows, None]))
    effects = without.new_zeros(*moving.shape, batch.outputs)
    effects[moving] = batch.forecasts.flatten(1)[batch.owners[paths]] - without
    return batch.mean(effects).mT


def reveal(batch: Batch, paths: np.ndarray, orders: np.ndarray) -> Tensor:
    """Walk from some baselines to their cases, and credit each input with the jump that it causes.

    Inputs switch in the order of their ``(walks, inputs)`` numbers. Those with equal numbers switch
    together and share the credit. The result is the sum over walks, ``(cases, outputs, inputs)``.
    """
    changed, width = batch.changed[paths].numpy(), len(batch.layout)
    ranks = stats.rankdata(np.where(changed, orders, np.inf), "dense", axis=1).astype(int)
    lengths = (ranks * changed).max(axis=1) + 1  # the baseline itself comes first
    walk, firsts = np.repeat(np.arange(len(paths)), lengths), lengths.cumsum() - lengths
    done = np.arange(len(walk)) - firsts[walk]
    forecasts = batch.mixed(
        paths[walk], lambda rows: torch.from_numpy(ranks[walk[rows]] <= done[rows, None])
    )
    walks, inputs = changed.nonzero()
    jumps = firsts[walks] + ranks[walks, inputs] - 1
    cells = batch.owners[paths[walks]] * width + inputs
    shape = len(batch) * width, len(walk) - 1
    shares = sparse.csr_array((1 / np.bincount(jumps)[jumps], (cells, jumps)), shape)
    return torch.from_numpy(shares @ forecasts.diff(dim=0).numpy()).view(len(batch), width, -1).mT


def sum_groups(values: Tensor, ids: np.ndarray) -> Tensor:
    """Sum ``(..., inputs)`` to ``(..., groups)``."""
    totals = values.new_zeros(*values.shape[:-1], int(ids.max()) + 1)
    return totals.index_add_(-1, torch.from_numpy(ids), values)


def share_out(batch: Batch, values: Tensor, ids: np.ndarray) -> Tensor:
    """Split ``(cases, outputs, groups)`` evenly among the inputs that differ from a baseline."""
    members = (batch.mean(batch.changed) > 0).double()
    return values[..., ids] * (members / sum_groups(members, ids).clamp(min=1)[:, ids])[:, None]
