"""Writing a file so that a failure leaves the earlier one whole."""

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block has succeeded.

    Parameters
    ----------
    path
        The file to create or replace. Its folder must exist.

    Raises
    ------
    OSError
        If the disk is full, whatever error the writer made of that.
    """
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {target}: create the folder {target.parent} first.")
    scratch = target.with_name(f".{uuid.uuid4().hex}{target.suffix}")
    try:
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.replace(target)
    except Exception as error:
        if (cause := _lack_of_room(error)) is None:
            raise
        raise OSError(
            cause.errno,
            f"There is no room to write {target} ({cause.strerror}). Any earlier file there is "
            "unchanged. Free some space, or save to another disk.",
        ) from None
    finally:
        scratch.unlink(missing_ok=True)


def _lack_of_room(error: BaseException | None) -> OSError | None:
    """Look behind an error too: torch fails an internal assertion while it handles the real one."""
    if error is None or (isinstance(error, OSError) and error.errno in _NO_ROOM):
        return error
    return _lack_of_room(error.__context__)
