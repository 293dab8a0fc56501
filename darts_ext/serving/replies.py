"""What a client gets back: tables as pandas writes them, or one sentence on what was wrong."""

import json
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd
from fastapi import Request, Response

logger = logging.getLogger(__name__)

MAX_DETAIL = 1000  # characters, since a message may quote the request
MAX_HEADER = 3000  # bytes; common proxies refuse a reply with over 4 KB of headers
# What Darts, pandas and this package raise on data that they cannot use.
BAD_INPUT = (ValueError, OverflowError)


def reply(content: dict[str, Any], status: int = 200, notes: Sequence[str] = ()) -> Response:
    """Return JSON, encoded here so that each request of a batch can have a status of its own.

    Warnings go in a header, which leaves a forecast's body just the arguments of a DataFrame.
    """
    notes, length = list(dict.fromkeys(notes))[:20], MAX_DETAIL
    while len(header := json.dumps([note[:length] for note in notes])) > MAX_HEADER:
        length = length * 3 // 4
    headers = {"X-Warnings": header} if notes else None
    return Response(json.dumps(content), status, headers, "application/json")


def refuse(reason: object, status: int = 422) -> Response:
    """Return a status with its reason."""
    return reply({"detail": str(reason)[:MAX_DETAIL]}, status)


def failure(error: Exception) -> Response:
    """Tell the client of its own mistake, and the log of the server's."""
    if isinstance(error, BAD_INPUT):
        return refuse(error)
    logger.error("A request failed.", exc_info=error)
    return refuse("Internal server error", 500)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Yield a list that, after the block, holds the warnings that were meant for the user."""
    notes: list[str] = []
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        yield notes
    notes += [str(one.message) for one in caught if issubclass(one.category, UserWarning)]


def refuse_malformed(_: Request, error: Any) -> Response:
    """Say where a body breaks the format. FastAPI's own answer would repeat all of the data."""
    faults = (f"`{'.'.join(map(str, e['loc']))}`: {e['msg']}." for e in error.errors()[:5])
    return refuse(" ".join(faults))


def records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """Return the rows of a table as JSON types."""
    return json.loads(frame.to_json(orient="records", date_format="iso", double_precision=15))
