"""Checking a model's arguments, and filling in what they leave open."""

import os
from collections.abc import Mapping, Sequence, Set
from typing import Any

import numpy as np
import pandas as pd
import torch
from darts.utils.likelihood_models.torch import QuantileRegression

from darts_ext.base.train import averaging

DEFAULT_QUANTILES = [0.1, 0.5, 0.9]
# The linear path's closed form takes time in the cube of the input length.
MAX_CHUNK_LENGTH = 4096
MAX_FORECAST_VALUES = 2**29  # 4 GB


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
    if params.get("season_length") is not None:
        check_sizes(season_length=params["season_length"])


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
    arguments = {"output_chunk_shift": 0, "optimizer_cls": torch.optim.AdamW, **given}
    arguments.pop("use_reversible_instance_norm", None)
    if not {"loss_fn", "likelihood"} & given.keys():
        arguments["likelihood"] = QuantileRegression(DEFAULT_QUANTILES)
    optimizer = {"lr": averaging.LEARNING_RATE}
    if arguments["optimizer_cls"] is torch.optim.AdamW:
        optimizer["weight_decay"] = averaging.WEIGHT_DECAY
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


def check_known_ahead(known_ahead: Mapping[str, int], future: list[str]) -> None:
    """Refuse a reach that is not a number of steps, or is not that of a future covariate."""
    for name, steps in known_ahead.items():
        if name not in future or not isinstance(steps, int | np.integer) or steps < 0:
            raise ValueError(
                f"`known_ahead` gives {name!r}: {steps!r}. Name one of the future covariates "
                f"{future}, with a whole number of steps from 0 up."
            )


def check_forecast_size(forecasts: int, steps: int, components: int, samples: int) -> None:
    """Refuse a result that would not fit in a few gigabytes."""
    if forecasts * steps * components * samples > MAX_FORECAST_VALUES:
        raise ValueError(
            f"{forecasts:,} forecasts of {steps:,} steps, {components} components and {samples:,} "
            f"samples pass the limit of {MAX_FORECAST_VALUES:,} values. Ask for fewer at a time."
        )
