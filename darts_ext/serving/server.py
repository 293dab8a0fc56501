"""Starting and stopping a LitServe server for one saved model."""

import gc
import multiprocessing
import os
import signal
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import litserve
from fastapi.exceptions import RequestValidationError

from darts_ext.adapters.fitted.model_data import check_fitted
from darts_ext.base.model import BaseModel
from darts_ext.serving.apis import ExplainAPI, ForecastAPI
from darts_ext.serving.replies import refuse_malformed
from darts_ext.serving.requests import input_columns

LOOPBACK = "127.0.0.1"


def _setting(default: Any, text: str) -> Any:
    return field(default=default, metadata={"help": text})


@dataclass(frozen=True)
class Settings:
    """How a server listens and batches, and what it refuses. Each is an option of the command."""

    host: str = _setting(LOOPBACK, "127.0.0.1; or, with LIT_SERVER_API_KEY set, 0.0.0.0 or ::")
    port: int = _setting(8000, "from 1024 to 65535")
    batch_window_ms: float = _setting(50.0, "the longest that a forecast waits for others")
    max_batch_size: int = _setting(32, "a full batch leaves at once; 1 turns batching off")
    max_request_mb: float = _setting(4.0, "a larger request gets status 413")
    max_steps: int = _setting(1000, "the furthest horizon, unless the output chunk is longer")
    threads: int = _setting(1, "torch threads in each of the two workers")
    timeout: float = _setting(30.0, "the seconds in a queue after which a request gets status 504")
    log_level: str = _setting("info", "debug, info, warning or error")

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not isinstance(value, str) and not 0 < value < float("inf"):
                raise ValueError(f"`{name}` must be a number above 0, not {value!r}.")
        if self.log_level not in ("debug", "info", "warning", "error"):
            raise ValueError(f"`log_level` is debug, info, warning or error: not {self.log_level}.")
        # LitServe enforces the key that it read on import, so that is the one that counts.
        if self.host != LOOPBACK and not litserve.server.LIT_SERVER_API_KEY:
            raise ValueError(
                f"Any host but {LOOPBACK} needs an API key, and the host is {self.host!r}. Set "
                "LIT_SERVER_API_KEY before starting, and send it in the header X-API-Key."
            )


def serve(path: str | os.PathLike[str], settings: Settings | None = None) -> None:
    """Answer `/predict` and `/explain` until Ctrl-C or SIGTERM.

    Workers are new Python processes, so a script must call this under
    ``if __name__ == "__main__":``.

    Parameters
    ----------
    path
        One of this package's models, from `save` or `save_safetensors`.
    settings
        By default a server on 127.0.0.1:8000.
    """
    settings = settings or Settings()
    server = build_server(Path(path), settings)
    earlier, handler = set(multiprocessing.active_children()), signal.signal(signal.SIGTERM, _stop)
    gc.freeze()  # Each collection in the forked processes would otherwise walk all of torch.
    try:
        # Without `generate_client_file=False`, LitServe writes client.py into the current folder.
        server.run(settings.host, settings.port, 1, settings.log_level, generate_client_file=False)
    except KeyboardInterrupt:
        pass
    finally:
        # LitServe stops its workers only if it had finished starting them.
        for child in set(multiprocessing.active_children()) - earlier:
            child.kill()
        signal.signal(signal.SIGTERM, handler)


def build_server(path: Path, settings: Settings) -> litserve.LitServer:
    """Return a server that has not started yet. A model that cannot be served fails here."""
    model = BaseModel.load(path)
    check_fitted(model)
    max_steps = max(settings.max_steps, model.output_chunk_length)
    shared = (path.resolve(), settings.threads, max_steps)
    forecasts = ForecastAPI(
        *shared,
        api_path="/predict",
        max_batch_size=settings.max_batch_size,
        batch_timeout=settings.batch_window_ms / 1000,
    )
    server = litserve.LitServer(
        [forecasts, ExplainAPI(*shared, api_path="/explain")],
        accelerator="cpu",
        timeout=settings.timeout,
        max_payload_size=int(settings.max_request_mb * 1e6),
        model_metadata={
            "class": type(model).__name__,
            "input_chunk_length": int(model.input_chunk_length),
            "output_chunk_length": int(model.output_chunk_length),
            "output_chunk_shift": int(model.output_chunk_shift),
            "max_steps": int(max_steps),
            "columns": input_columns(model),
            "categories": model.model.spec.schema.categories,
        },
    )
    server.app.add_exception_handler(RequestValidationError, refuse_malformed)
    return server


def _stop(*_: object) -> None:
    """Treat SIGTERM as Ctrl-C, the only signal on which LitServe takes its workers with it."""
    raise SystemExit if multiprocessing.parent_process() else KeyboardInterrupt
