"""Integrated gradients for every output at once, with as many steps as each needs."""

import warnings

import torch
from torch import Tensor

from darts_ext.adapters.fitted.flat_inputs import TARGET
from darts_ext.explain.cases.case import Case
from darts_ext.explain.methods._groups import Groups, differs
from darts_ext.explain.methods._lines import errors, integrate
from darts_ext.explain.methods._switches import switch_halfway

_STEPS = (8, 16, 32)
_NODES_PER_PIECE = 4
_FIRST_HALVINGS, _MOST_HALVINGS = 3, 30
_MOST_PIECES = 512
_SCOUTS = 3
_INCOMPLETE = (
    "Integrated gradients did not add up to the forecast; see `completeness_error`. The model may "
    "have jumps, or hide part of its gradient. method='shapley' needs none and always adds up."
)


def attribute(
    case: Case,
    by: str = "step",
    patch_length: int | None = None,
    tolerance: float = 0.009,
    n_steps: int | None = None,
) -> Tensor:
    """Integrate the gradient along straight paths from the baselines to the inputs.

    The results add up to the forecast, but for the error of the integration. They are never
    rescaled to hide it.

    Parameters
    ----------
    case
        The forecast.
    by, patch_length
        Pool the results by ``"patch"`` or ``"variable"``, to compare with the other methods.
    tolerance
        An output gets more steps while its completeness error is above this share of its
        component's mean gap between forecast and baseline forecast.
    n_steps
        A fixed number of Gauss-Legendre steps instead.

    Returns
    -------
    torch.Tensor
        ``(horizons, components, inputs)``.
    """
    ids = case.layout.groups(by, patch_length)
    if n_steps is not None and n_steps < 2:
        raise ValueError(f"`n_steps` must be at least 2, not {n_steps}.")
    if not tolerance > 0:
        raise ValueError(f"`tolerance` must be above 0, not {tolerance}.")
    changed = differs(case.baselines, case.inputs).any(0)
    if not changed.any():
        return case.inputs.new_zeros(*case.function.shape, len(changed))
    result = _integrated(case, tolerance, n_steps)
    if by != "step":
        groups = Groups(ids, changed)
        result = groups.split(groups.merge(result))
    return result.unflatten(0, case.function.shape)


def _integrated(case: Case, tolerance: float, n_steps: int | None) -> Tensor:
    """Return ``(outputs, inputs)``, integrating again and more finely what does not add up."""
    starts, ends, jumps = switch_halfway(case)
    count, gaps = len(case.baselines), case.forecasts[0] - case.forecasts[1:]
    allowed = _allowed_error(case, gaps, tolerance).flatten()
    result = torch.zeros_like(jumps)

    def update(outputs: Tensor, starts: Tensor, ends: Tensor, nodes: int) -> Tensor:
        """Integrate some outputs anew, and return those that do not add up, worst first."""
        result[outputs] = jumps[outputs] + integrate(case, starts, ends, outputs, nodes) / count
        missed = (result.sum(-1) - gaps.mean(0).flatten()).abs() / allowed
        return missed.argsort(descending=True, stable=True)[: int((missed > 1).sum())]

    failing = torch.arange(len(result))
    for steps in [n_steps] if n_steps else _STEPS:
        # A path in two halves shares its steps.
        failing = update(failing, starts, ends, -(-steps * count // len(starts)))
        if n_steps or not len(failing):
            return result
    for _ in range(_FIRST_HALVINGS):
        starts, ends = _halves(starts, ends)
    # Outputs tend to be steep in the same places, so the worst few find them for all.
    for scouts in (_SCOUTS, len(result)):
        if len(outputs := failing[:scouts]):
            starts, ends = _refined(case, starts, ends, outputs, 0.9 * count * allowed[outputs])
            failing = update(failing, starts, ends, _NODES_PER_PIECE)
    if len(failing):
        warnings.warn(_INCOMPLETE, stacklevel=2)
    return result


def _allowed_error(case: Case, gaps: Tensor, tolerance: float) -> Tensor:
    """``(horizons, components)``, from the ``(baselines, horizons, components)`` gaps."""
    # Gaps that cancel between baselines, or are mere rounding, are not worth chasing.
    gap = torch.maximum(gaps.mean(0).abs().mean(0), 0.02 * gaps.abs().mean((0, 1)))
    history = case.layout.split(case.inputs)[TARGET]
    swing = (history - history.nanmean(0)).abs().nanmean(0).nan_to_num()
    swing = case.function.select(swing.expand(case.layout.steps, -1))
    rounding = 4 * torch.finfo(case.function.dtype).eps * case.forecasts[0].abs() + 1e-5 * swing
    return torch.maximum(tolerance * gap, rounding).clamp(min=torch.finfo(gap.dtype).tiny)


def _refined(
    case: Case, starts: Tensor, ends: Tensor, outputs: Tensor, allowed: Tensor
) -> tuple[Tensor, Tensor]:
    """Cut lines into pieces, ever shorter where the error sits, until the outputs add up."""
    missed = errors(case, starts, ends, outputs, _NODES_PER_PIECE) / allowed
    for _ in range(_MOST_HALVINGS):
        failing = missed.sum(0).abs() > 1
        if not failing.any() or len(starts) > _MOST_PIECES:
            break
        blame = missed[:, failing].abs().amax(1)
        cut = blame >= min(float(blame.max()) / 8, 0.5)
        new_starts, new_ends = _halves(starts[cut], ends[cut])
        new_missed = errors(case, new_starts, new_ends, outputs, _NODES_PER_PIECE) / allowed
        starts, ends, missed = (
            torch.cat([old[~cut], new])
            for old, new in ((starts, new_starts), (ends, new_ends), (missed, new_missed))
        )
    return starts, ends


def _halves(starts: Tensor, ends: Tensor) -> tuple[Tensor, Tensor]:
    middles = starts + (ends - starts) / 2
    return torch.cat([starts, middles]), torch.cat([middles, ends])
