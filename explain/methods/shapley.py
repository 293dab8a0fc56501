"""Shapley values of groups of inputs, estimated from random orders of revealing them."""

from collections.abc import Iterator

import numpy as np
import torch
from captum.attr import ShapleyValueSampling
from torch import Tensor

from darts_ext.explain.cases.case import Case
from darts_ext.explain.methods._groups import Groups, blend, differs

_MOST_GROUPS = 2048  # Captum's time is quadratic in their number
_GROUPS_PER_PASS = 64


def attribute(
    case: Case, by: str = "patch", patch_length: int | None = None, n_samples: int = 16
) -> Tensor:
    """Average each group's contribution over orders. The results add up to the forecast.

    Parameters
    ----------
    case
        The forecast.
    by
        ``"step"``, ``"patch"`` or ``"variable"``.
    patch_length
        Steps in a patch. The default suits the input's length.
    n_samples
        Orders, shared among the baselines. Each costs one forecast per group.

    Returns
    -------
    torch.Tensor
        ``(horizons, components, inputs)``.
    """
    if n_samples < 1:
        raise ValueError(f"`n_samples` must be at least 1, not {n_samples}.")
    ids = case.layout.groups(by, patch_length)
    if ids[-1] >= _MOST_GROUPS:
        raise ValueError(
            f"Shapley sampling takes at most {_MOST_GROUPS:,} groups, and by={by!r} makes "
            f"{ids[-1] + 1:,}. Use a larger `patch_length`, by='variable' or integrated gradients."
        )
    rng = np.random.default_rng(case.seed)
    pairs = -(-n_samples // (2 * len(case.baselines)))
    total = torch.zeros(case.outputs, len(ids), dtype=torch.float64)
    for baseline in case.baselines:
        total += _sample(case, baseline, ids, pairs, rng)
    return (total / len(case.baselines)).unflatten(0, case.function.shape)


def _sample(
    case: Case, baseline: Tensor, ids: np.ndarray, pairs: int, rng: np.random.Generator
) -> Tensor:
    """Estimate ``(outputs, inputs)`` against one baseline."""
    groups = Groups(ids, differs(baseline, case.inputs))
    if not len(groups):
        return groups.split(torch.zeros(case.outputs, 0))

    def orders(count: int, _: int) -> Iterator[list[int]]:
        # An order and its reverse are together exact for interactions between two groups.
        for _ in range(pairs):
            order = rng.permutation(count).tolist()
            yield from (order, order[::-1])

    sampler = ShapleyValueSampling(lambda own: blend(case, baseline[None], groups.mask(own > 0)))
    sampler.permutation_generator = orders
    values = sampler.attribute(torch.ones(1, len(groups)), perturbations_per_eval=_GROUPS_PER_PASS)
    return groups.split(values[0])
