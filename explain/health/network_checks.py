"""Parts of the network that have stopped doing their job."""

from collections.abc import Iterator

import torch
from torch import Tensor

from darts_ext.explain.health.evidence import Evidence
from darts_ext.explain.health.verdict import Finding, NotApplicable

_COLLAPSED = 0.95
_DEAD = 0.05  # of an even share
_UNIFORM = 0.03


def selection_collapse(evidence: Evidence) -> Iterator[Finding]:
    """Find a variable-selection network that gives nearly all its weight to one variable."""
    names = evidence.internals[0].selection_variables
    groups = [group for group, variables in names.items() if len(variables) > 1]
    if not groups:
        raise NotApplicable("the model selects among no variables.")
    for group in groups:
        weights = torch.cat([one.selection[group] for one in evidence.internals]).mean((0, 1))
        if (top := float(weights.max())) > _COLLAPSED:
            yield Finding(
                "selection_collapse",
                f"The selection of {group} inputs has collapsed on "
                f"'{names[group][int(weights.argmax())][1]}'.",
                f"It gets {top:.0%} of the weight among {len(weights)} variables, on average.",
                "Check that variable for a leak. If the others should matter, lower the learning "
                "rate or raise `dropout`; if not, drop them.",
                top,
                _COLLAPSED,
            )


def gate_collapse(evidence: Evidence) -> Iterator[Finding]:
    """Find a convolution scale that takes all the gate's weight, or never gets any."""
    kernels = evidence.internals[0].kernel_sizes
    if len(kernels) < 2:
        raise NotApplicable("the model has no gate over scales.")
    gates = torch.cat([one.gates for one in evidence.internals if one.gates is not None])
    remedy = "Raise `gate_entropy_weight`, or keep only the `kernel_sizes` that are used."
    if (top := float(gates.mean(0).max())) > _COLLAPSED:
        kernel = kernels[int(gates.mean(0).argmax())]
        summary = f"The scale gate has collapsed on the convolution of {kernel} steps."
        measured = f"It gets {top:.0%} of the weight, on average."
        yield Finding("gate_collapse", summary, measured, remedy, top, _COLLAPSED)
        return
    limit = _DEAD / len(kernels)
    for kernel, most in zip(kernels, gates.amax(0).tolist(), strict=True):
        if most < limit:
            summary = f"The convolution of {kernel} steps is dead."
            measured = f"Its gate weight never exceeds {most:.2%}."
            yield Finding("gate_collapse", summary, measured, remedy, most, limit)


def uniform_attention(evidence: Evidence) -> Iterator[Finding]:
    """Find attention that is nearly even in every layer and head."""
    if not evidence.internals[0].attention:
        raise NotApplicable("the model shows no attention.")
    layers = zip(*(one.attention for one in evidence.internals), strict=True)
    distance = max(float(_unevenness(torch.cat(layer)).max()) for layer in layers)
    if distance < _UNIFORM:
        yield Finding(
            "uniform_attention",
            "The attention is nearly uniform.",
            f"In the most selective head, moving {distance:.1%} of the weight would make it even.",
            "Do not read the attention as an explanation. Train for longer; if the forecasts are "
            "good already, a smaller model will do.",
            distance,
            _UNIFORM,
        )


def _unevenness(attention: Tensor) -> Tensor:
    """Return each head's total variation distance from even weights on the unmasked tokens."""
    allowed = (attention > 0).any(0).any(0)  # (queries, tokens)
    even = allowed / allowed.sum(-1, keepdim=True)
    return (attention - even).abs().sum(-1).mean((0, 2)) / 2
