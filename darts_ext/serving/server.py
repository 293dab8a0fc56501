"""Starting and stopping a LitServe server for one saved model."""

import gc
import multiprocessing
import os
import signal
import threading
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from multiprocessing.connection import wait
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import litserve
import uvicorn
from fastapi import Depends
from fastapi.exceptions import RequestValidationError

from darts_ext.adapters.fitted.model_data import check_fitted
from darts_ext.base.model import BaseModel
from darts_ext.serving.explanations import Explanations
from darts_ext.serving.forecasts import ForecastAPI
from darts_ext.serving.replies import refuse_malformed
from darts_ext.serving.requests import input_columns

LOOPBACK = "127.0.0.1"


def _setting(default: Any, text: str) -> Any:
    return field(default=default, metadata={"help": text})


@dataclass(frozen=True)
class Settings:
    """How a server listens and batches, and what it refuses. Each is an option of the command.

    Parameters
    ----------
    host, port
        Where to listen. Any host but 127.0.0.1 needs the variable ``LIT_SERVER_API_KEY``.
    batch_window_ms, max_batch_size
        The longest that a forecast waits for others, and the most that share one `predict`.
    max_request_mb, max_steps, max_explain_seconds
        The largest body, the furthest horizon, and the CPU time that one explanation may take.
    threads
        Torch threads in each of the two workers.
    timeout
        The seconds of waiting after which a request gets status 504.
    log_level
        ``"debug"``, ``"info"``, ``"warning"`` or ``"error"``.
    """

    host: str = _setting(LOOPBACK, "127.0.0.1; or, with LIT_SERVER_API_KEY set, 0.0.0.0 or ::")
    port: int = _setting(8000, "from 1024 to 65535")
    batch_window_ms: float = _setting(50.0, "the longest that a forecast waits for others")
    max_batch_size: int = _setting(32, "a full batch leaves at once; 1 turns batching off")
    max_request_mb: float = _setting(4.0, "a larger request gets status 413")
    max_steps: int = _setting(1000, "the furthest horizon, unless the output chunk is longer")
    threads: int = _setting(1, "torch threads in each of the two workers")
    timeout: float = _setting(30.0, "the seconds of waiting after which a request gets status 504")
    log_level: str = _setting("info", "debug, info, warning or error")
    max_explain_seconds: float = _setting(10.0, "the CPU time that one explanation may take")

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
    gc.freeze()  # Each collection would otherwise walk all of torch.
    try:
        # Without `generate_client_file=False`, LitServe writes client.py into the current folder.
        server.run(settings.host, settings.port, 1, settings.log_level, generate_client_file=False)
    except KeyboardInterrupt:
        pass
    finally:
        # LitServe stops only its own worker, and only if it had finished starting it.
        for child in set(multiprocessing.active_children()) - earlier:
            child.kill()
        signal.signal(signal.SIGTERM, handler)


class Server(litserve.LitServer):
    """LitServe, listening in a thread that can be stopped, in the same way on every system."""

    explanations: Explanations

    def run(self, *args: Any, **kwargs: Any) -> None:
        self.explanations.start()
        super().run(*args, **kwargs)

    def _start_server(self, port: int, count: int, level: str, sockets: Any, *_: Any) -> Any:
        self.app.response_queue_id = 0
        # Wherever `mcp` is installed, LitServe would start a server for it, which needs `fastmcp`.
        self.mcp_server = SimpleNamespace(lifespan=nullcontext)
        config = uvicorn.Config(self.app, log_level=level, timeout_graceful_shutdown=5)
        listener = _Listener(uvicorn.Server(config), sockets)
        listener.start()
        return {0: listener}

    def _start_worker_monitoring(self, *_: Any) -> None:
        """Wait here, since LitServe's own watcher would race with the shutdown."""
        wait([worker.sentinel for worker in self.inference_workers])
        raise ChildProcessError("The process that makes the forecasts died.")


class _Listener(threading.Thread):
    """A thread with the two methods by which LitServe stops a process."""

    def __init__(self, server: uvicorn.Server, sockets: Any) -> None:
        super().__init__(target=server.run, args=(sockets,), daemon=True)
        self.server = server

    def terminate(self) -> None:
        self.server.should_exit = True

    def kill(self) -> None:
        self.server.force_exit = True


def build_server(path: Path, settings: Settings) -> Server:
    """Return a server that has not started yet. A model that cannot be served fails here."""
    model = BaseModel.load(path)
    check_fitted(model)
    max_steps = max(settings.max_steps, model.output_chunk_length)
    source = (path.resolve(), settings.threads, max_steps)
    forecasts = ForecastAPI(
        source,
        api_path="/predict",
        max_batch_size=settings.max_batch_size,
        batch_timeout=settings.batch_window_ms / 1000,
    )
    server = Server(
        forecasts,
        accelerator="cpu",
        timeout=settings.timeout,
        max_payload_size=int(settings.max_request_mb * 1e6),
        # No key guards the pages that describe the API.
        disable_openapi_url=bool(litserve.server.LIT_SERVER_API_KEY),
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
    server.explanations = Explanations(source, settings.max_explain_seconds, settings.timeout)
    server.app.post("/explain", dependencies=[Depends(server.setup_auth())])(
        server.explanations.explain
    )
    server.app.add_exception_handler(RequestValidationError, refuse_malformed)
    return server


def _stop(*_: object) -> None:
    """Treat SIGTERM as Ctrl-C, the only signal on which LitServe takes its workers with it."""
    raise SystemExit if multiprocessing.parent_process() else KeyboardInterrupt
