"""The protocol through which a network shows its inner workings."""

from dataclasses import dataclass, field
from typing import Any, Protocol, Self, runtime_checkable

import torch
from darts.utils.data.torch_datasets.utils import PLModuleInput
from torch import Tensor


@dataclass
class Internals:
    """What a network did for a batch of windows. What it does not have stays empty.

    Each target component passes through the network as a row of its own, so the first axis,
    `rows`, is `batch * components` with the component varying fastest. The *timeline* is the input
    window followed by the forecast steps: step 0 is the oldest input.

    Attributes
    ----------
    attention
        One `(rows, heads, queries, tokens)` tensor per layer. Each query sums to one.
    token_spans
        `(tokens, 2)`: the timeline steps `[start, stop)` behind each token. A frequency token has
        an empty span.
    queries_are_horizons
        Whether query `i` is forecast step `i`. Otherwise the queries are the tokens.
    step_salience
        `(rows, timeline)`, positive: how a token's attention divides among its steps. Without it,
        the division is even.
    gates
        `(rows, scales)`: the weight of each convolution branch. Each row sums to one.
    kernel_sizes
        The width of each branch, in steps.
    periods
        `(bins,)`: the period of each frequency token, in steps.
    amplitudes
        `(rows, bins)`: the amplitude at each period, in the target's units.
    selection
        Variable-selection weights `(rows, steps, variables)` that sum to one over the variables,
        under `"past"` (the input steps), `"future"` (the forecast steps) and `"static"` (one step).
    selection_variables
        Under the same keys, the `(kind, name)` of each variable. The kinds are those of
        `Attribution`, and `"derived"` for what the model adds itself.
    linear, rest
        `(rows, horizon)`, in the target's units: the point forecast's departure from the window's
        level, split into what bypasses the network (the linear path and the covariates' direct
        effect) and the network's correction.
    """

    attention: list[Tensor] = field(default_factory=list)
    token_spans: Tensor | None = None
    queries_are_horizons: bool = False
    step_salience: Tensor | None = None
    gates: Tensor | None = None
    kernel_sizes: tuple[int, ...] = ()
    periods: Tensor | None = None
    amplitudes: Tensor | None = None
    selection: dict[str, Tensor] = field(default_factory=dict)
    selection_variables: dict[str, list[tuple[str, str]]] = field(default_factory=dict)
    linear: Tensor | None = None
    rest: Tensor | None = None

    @classmethod
    def mean(cls, many: list[Self]) -> Self:
        """Return the mean of what several networks of one kind did."""
        return cls(**_mean([vars(one) for one in many]))


def _mean(many: list[Any]) -> Any:
    match first := many[0]:
        case Tensor() if first.is_floating_point():
            return torch.stack(many).mean(dim=0)
        case dict():
            return {key: _mean([one[key] for one in many]) for key in first}
        case list():
            return [_mean(list(items)) for items in zip(*many, strict=True)]
    return first


@runtime_checkable
class Inspectable(Protocol):
    """A Lightning module that can show its inner workings."""

    def internals(self, x_in: PLModuleInput) -> Internals:
        """Run one forward pass and return what the network did."""
        ...
