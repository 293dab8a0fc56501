"""Checking a model's arguments, and filling in what they leave open."""

import difflib
import inspect
import os
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from functools import wraps
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import torch
from darts.utils.likelihood_models.torch import QuantileRegression

from darts_ext.base.train import budget
from darts_ext.base.train.muon import Muon

Bounds = str | Sequence[float | None] | Mapping[str, Any] | None

DEFAULT_QUANTILES = [0.1, 0.5, 0.9]
# The linear path's closed form takes time in the cube of the input length.
MAX_CHUNK_LENGTH = 4096
MAX_MEMBERS = 32
MAX_FORECAST_VALUES = 2**29  # 4 GB


def recording(init: Callable[..., None]) -> Callable[..., None]:
    """Make a constructor note its arguments, since Darts notes only those of the outermost one."""
    signature = inspect.signature(init)

    @wraps(init)
    def record(self: Any, *args: Any, **kwargs: Any) -> None:
        bound = signature.bind(self, *args, **kwargs)
        bound.apply_defaults()
        named = {
            name: value
            for name, value in list(bound.arguments.items())[1:]
            if signature.parameters[name].kind < inspect.Parameter.VAR_POSITIONAL
            or signature.parameters[name].kind is inspect.Parameter.KEYWORD_ONLY
        }
        vars(self).setdefault("_preset", {}).update(named | kwargs)
        init(self, *args, **kwargs)

    return record


def check_names(owner: str, given: Collection[str], known: Collection[str]) -> None:
    """Refuse an argument that `owner` does not have, and name the nearest one that it does."""
    for name in (name for name in given if name not in known):
        nearest = difflib.get_close_matches(name, list(known), n=1)
        hint = f"Did you mean `{nearest[0]}`?" if nearest else f"`help({owner})` lists them."
        raise ValueError(f"{owner} has no argument `{name}`. {hint}")


def read_bounds(bounds: Bounds, components: list[str] | None) -> list[list[Any]]:
    """Check `bounds`, and return the low and the high of each component, if those are known."""
    if isinstance(bounds, Mapping):
        if unknown := [name for name in bounds if components and name not in components]:
            raise ValueError(
                f"`bounds` names {unknown}, but the target's components are {components}. "
                "Use those names."
            )
        names = components or bounds
        return [read_bounds(bounds.get(name, "auto"), [name])[0] for name in names]
    match bounds:
        case None | "auto":
            pair: list[Any] = [bounds, None]
        case [Real() | None as low, Real() | None as high] if (-np.inf if low is None else low) < (
            np.inf if high is None else high
        ):
            pair = [None if x is None or np.isinf(x) else float(x) for x in (low, high)]
        case _:
            raise ValueError(
                f'`bounds` must be "auto", None, (low, high) with low below high, or a mapping '
                f"from component names to those, not {bounds!r}."
            )
    return [pair] * len(components or ())


def check_sizes(minimum: int = 1, /, **sizes: int) -> None:
    """Refuse, by name, any argument that is not a whole number of at least `minimum`."""
    for name, size in sizes.items():
        if not isinstance(size, int | np.integer) or size < minimum:
            raise ValueError(
                f"`{name}` must be a whole number of at least {minimum}, not {size!r}."
            )


def check_window(params: Mapping[str, Any]) -> None:
    """Refuse window sizes that make no sense or are too large."""
    for name in ("input_chunk_length", "output_chunk_length"):
        check_sizes(**{name: params[name]})
        if params[name] > MAX_CHUNK_LENGTH:
            raise ValueError(
                f"`{name}` is {params[name]}, but the limit is {MAX_CHUNK_LENGTH} steps. "
                "Shorten it, or resample the series to a coarser frequency."
            )
    check_sizes(0, output_chunk_shift=params.get("output_chunk_shift") or 0)
    check_sizes(**{n: params[n] for n in ("season_length", "members") if params.get(n) is not None})
    if (params.get("members") or 1) > MAX_MEMBERS:
        raise ValueError(f"`members` is {params['members']}, but the limit is {MAX_MEMBERS}.")
    read_bounds(params.get("bounds"), None)


def plain_values(params: Mapping[str, Any]) -> dict[str, Any]:
    """Return the paths, NumPy numbers and collections among some arguments in JSON's types."""
    plain: dict[str, Any] = {}
    for name, value in params.items():
        if isinstance(value, os.PathLike):
            plain[name] = os.fspath(value)
        elif isinstance(value, np.generic | np.ndarray | pd.Index):
            plain[name] = value.tolist()
        elif isinstance(value, range | Set):
            plain[name] = sorted(value)
    return plain


def module_arguments(given: Mapping[str, Any]) -> dict[str, Any]:
    """Complete the arguments for Darts' Lightning module: the loss and the optimiser."""
    # Settings that a user has tuned were tuned for AdamW.
    default = torch.optim.AdamW if given.get("optimizer_kwargs") else Muon
    arguments = {"output_chunk_shift": 0, "optimizer_cls": default, **given}
    arguments.pop("use_reversible_instance_norm", None)
    if not {"loss_fn", "likelihood"} & given.keys():
        arguments["likelihood"] = QuantileRegression(DEFAULT_QUANTILES)
    chosen = arguments["optimizer_cls"]
    optimizer = {"lr": budget.MUON_RATE if chosen is Muon else budget.LEARNING_RATE}
    if chosen in (Muon, torch.optim.AdamW):
        optimizer["weight_decay"] = budget.WEIGHT_DECAY
    return arguments | {"optimizer_kwargs": optimizer | given.get("optimizer_kwargs", {})}


def loss_weights(
    by_step: Sequence[float] | None,
    by_component: Mapping[str, float] | None,
    steps: int,
    components: list[str],
) -> torch.Tensor | None:
    """Return `(steps, components)` weights with a mean of 1, or None if none were given."""
    if by_step is None and not by_component:
        return None
    named = by_component or {}
    if unknown := [name for name in named if name not in components]:
        raise ValueError(
            f"`component_weights` names {unknown}, but the target's components are "
            f"{components}. Use those names."
        )
    rows = np.ones(steps) if by_step is None else np.array(by_step, dtype=float)
    columns = np.array([named.get(name, 1.0) for name in components])
    if rows.shape != (steps,):
        raise ValueError(f"`horizon_weights` needs one weight for each of the {steps} steps.")
    if not all((w >= 0).all() and 0 < w.sum() < np.inf for w in (rows, columns)):
        raise ValueError(
            "`horizon_weights` and `component_weights` must be 0 or more, and not all 0."
        )
    weights = np.outer(rows, columns)
    return torch.from_numpy(weights / weights.mean())


def check_forecast_size(forecasts: int, steps: int, components: int, samples: int) -> None:
    """Refuse a result that would not fit in a few gigabytes."""
    if forecasts * steps * components * samples > MAX_FORECAST_VALUES:
        raise ValueError(
            f"{forecasts:,} forecasts of {steps:,} steps, {components} components and {samples:,} "
            f"samples pass the limit of {MAX_FORECAST_VALUES:,} values. Ask for fewer at a time."
        )
