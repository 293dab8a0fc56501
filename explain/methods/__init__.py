"""Attribution methods, one to a file.

A module here whose name has no leading underscore is a method of that name. It defines
``attribute(case, **options)``, which returns ``(horizons, components, inputs)``: each input's part
in the difference between the forecast and the mean forecast from the case's baselines.
"""

import inspect
import pkgutil
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from torch import Tensor

from darts_ext.explain.cases.case import Case


def names() -> list[str]:
    """Return the names of the methods."""
    return [found.name for found in pkgutil.iter_modules(__path__) if found.name[0] != "_"]


def find(method: str, **options: Any) -> Callable[[Case], Tensor]:
    """Return a method with its options set.

    Parameters
    ----------
    method
        One of `names`.
    **options
        The method's own options. Those that are None keep their default.
    """
    if method not in names():
        raise ValueError(f"Unknown `method` {method!r}. Choose one of {names()}.")
    function = import_module(f"{__name__}.{method}").attribute
    options = {name: value for name, value in options.items() if value is not None}
    known = list(inspect.signature(function).parameters)[1:]
    if unknown := sorted(set(options) - set(known)):
        raise TypeError(f"The method {method!r} has no option {unknown[0]!r}. It has {known}.")
    return partial(function, **options)


def attribute(case: Case, method: str = "integrated_gradients", **options: Any) -> Tensor:
    """Attribute one forecast to its inputs.

    Parameters
    ----------
    case
        The forecast.
    method, **options
        As in `find`.

    Returns
    -------
    torch.Tensor
        ``(horizons, components, inputs)``, in the forecast's units.
    """
    return find(method, **options)(case)
