"""Errors for a misspelt or misplaced keyword that name the right one."""

import difflib
import inspect
from collections.abc import Callable, Iterable, Sequence
from functools import wraps

_ELSEWHERE = {"n": "horizons", "forecast_horizon": "horizons", "start": "origins"}  # in Darts


def refuse_unknown(caller: str, given: Iterable[str], known: Sequence[str]) -> None:
    """Raise a TypeError for the first of the `given` keywords that is not `known`."""
    for name in (name for name in given if name not in known):
        bare = name.removeprefix("foreground_").removeprefix("background_")
        near = [one for one in known if one.endswith(f"_{bare}") or one == _ELSEWHERE.get(name)]
        near = near or difflib.get_close_matches(name, known, 1)
        hint = f"Did you mean `{near[0]}`?" if near else f"It takes {list(known)}."
        if name.startswith("background_") and "foreground_series" in known:
            hint = "Pass the background to `ForecastExplainer` itself."
        raise TypeError(f"{caller} has no argument `{name}`. {hint}")


def checked[**Arguments, Result](
    *options: str,
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Make a method refuse any keyword that is neither in its signature nor among `options`."""

    def decorate(method: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        _, *parameters = inspect.signature(method).parameters.values()
        known = [one.name for one in parameters if one.kind != one.VAR_KEYWORD] + list(options)

        @wraps(method)
        def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            refuse_unknown(f"`{method.__qualname__.removesuffix('.__init__')}`", kwargs, known)
            return method(*args, **kwargs)

        return call

    return decorate
