"""What a client gets back: tables as pandas writes them, or one sentence on what was wrong."""

import json
from typing import Any

import pandas as pd
from fastapi import Request, Response, status

MAX_DETAIL = 1000  # characters, since a message may quote the request


def reply(content: dict[str, Any], status_code: int = status.HTTP_200_OK) -> Response:
    """Return JSON, encoded here so that each request of a batch can have a status of its own."""
    return Response(json.dumps(content), status_code, media_type="application/json")


def refuse(reason: object) -> Response:
    """Return status 422 with the reason."""
    return reply({"detail": str(reason)[:MAX_DETAIL]}, 422)


def refuse_malformed(_: Request, error: Any) -> Response:
    """Say where a body breaks the format. FastAPI's own answer would repeat all of the data."""
    faults = (f"`{'.'.join(map(str, e['loc']))}`: {e['msg']}." for e in error.errors()[:5])
    return refuse(" ".join(faults))


def records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """Return the rows of a table as JSON types."""
    return json.loads(frame.to_json(orient="records", date_format="iso", double_precision=15))
