"""Naming the optional extra that a failed import needs."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a missing module inside the block into an error that says what to install.

    Parameters
    ----------
    extra
        The extra of this package that provides the block's imports.
    """
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error}. This needs the `{extra}` extra. In the folder of darts-ext, run: "
            f"pip install '.[{extra}]'",
            name=error.name,
        ) from error
