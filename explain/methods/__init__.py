"""Attribution methods, one to a file.

A module here whose name has no leading underscore is a method of that name. It defines
``attribute(batch, **options)``, which returns ``(cases, outputs, inputs)``: each input's part in
the difference between a forecast and the mean forecast from its baselines.
"""

import inspect
import pkgutil
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from torch import Tensor

from darts_ext.adapters.fitted.function import ForecastFunction
from darts_ext.explain.cases.batch import Batch
from darts_ext.explain.words.keywords import refuse_unknown


def names() -> list[str]:
    """Return the names of the methods."""
    return [found.name for found in pkgutil.iter_modules(__path__) if found.name[0] != "_"]


def default(function: ForecastFunction) -> str:
    """Return the fastest method that adds up for a model."""
    return "integrated_gradients" if function.has_gradients else "shapley"


def options_of(method: str) -> list[str]:
    """Return the names of a method's own options."""
    return list(inspect.signature(import_module(f"{__name__}.{method}").attribute).parameters)[1:]


def find(method: str, **options: Any) -> Callable[[Batch], Tensor]:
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
    options = {name: value for name, value in options.items() if value is not None}
    refuse_unknown(f"The method {method!r}", options, options_of(method))
    return partial(import_module(f"{__name__}.{method}").attribute, **options)
