"""Load a server on 127.0.0.1 with a fixed number of requests, with batching and without.

Run as `python -m benchmarks.serving`. The data is simulated, and every reply is checked against
`predict` on that request's own data.
"""

import argparse
import json
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import Any

import numpy as np
from darts import TimeSeries

from darts_ext import FusionTransformerModel
from darts_ext.datasets import simulate_load

HOST, CLIENTS, DISTINCT, PATIENCE = "127.0.0.1", 64, 128, 90

Job = tuple[bytes, np.ndarray]  # a request, and the forecast that belongs to it


def prepare(path: Path, length: int, horizon: int) -> list[Job]:
    """Save a model, and return requests from as many different origins."""
    data = simulate_load(days=20 + (length + horizon) // 24, regions=1)
    load, weather = data.load[0].with_static_covariates(None), data.covariates[0]
    model = FusionTransformerModel(length, horizon, n_epochs=1, random_state=0)
    model.fit(load, future_covariates=weather, verbose=False).save(path)

    def table(series: TimeSeries) -> Any:
        return json.loads(series.to_dataframe().to_json(orient="split", date_format="iso"))

    jobs = []
    for origin in range(length, length + DISTINCT):
        past, known = load[origin - length : origin], weather[origin - length : origin + horizon]
        body = json.dumps({"series": table(past), "future_covariates": table(known)}).encode()
        jobs.append((body, model.predict(horizon, past, None, known).values()))
    return jobs


def call(connection: HTTPConnection, path: str, body: bytes | None = None) -> bytes:
    """Return the body of a successful reply."""
    connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"})
    response = connection.getresponse()
    content = response.read()
    if response.status != 200:
        raise ConnectionError(f"{path} answered {response.status}: {content!r}")
    return content


def connect(port: int) -> closing[HTTPConnection]:
    return closing(HTTPConnection(HOST, port, timeout=PATIENCE))


@contextmanager
def server(path: Path, *options: str) -> Iterator[int]:
    """Run the command on a free port, and yield that port once it forecasts."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "darts_ext.serving", str(path), "--port", str(port)]
    with subprocess.Popen([*command, "--log-level", "warning", *options]) as process:
        try:
            deadline = time.monotonic() + PATIENCE
            while True:
                with suppress(ConnectionError), connect(port) as connection:
                    call(connection, "/health")
                    break
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError("The server did not start.")
                time.sleep(0.2)
            yield port
        finally:
            process.terminate()


@contextmanager
def explaining(port: int, body: bytes) -> Iterator[None]:
    """Keep the explanation worker busy."""
    done = Event()

    def ask() -> None:
        with connect(port) as connection:
            while not done.is_set():
                call(connection, "/explain", body)

    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(ask)
        try:
            yield
        finally:
            done.set()
        asking.result()


def measure(name: str, port: int, jobs: list[Job], clients: int, requests: int) -> None:
    """Print a row of the table. Each client sends its next request when it has a reply."""

    def client(first: int) -> list[tuple[int, float, bytes]]:
        seen = []
        with connect(port) as connection:
            for index in range(first, requests, clients):
                sent = time.perf_counter()
                reply = call(connection, "/predict", jobs[index % DISTINCT][0])
                seen.append((index % DISTINCT, time.perf_counter() - sent, reply))
        return seen

    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        seen = [one for own in pool.map(client, range(clients)) for one in own]
    rate = requests / (time.perf_counter() - start)
    median, tail = 1000 * np.quantile([wait for _, wait, _ in seen], [0.5, 0.99])
    right = sum(np.allclose(json.loads(r)["data"], jobs[i][1], rtol=1e-5) for i, _, r in seen)
    print(f"| {name} | {clients} | {rate:.0f} | {median:.0f} | {tail:.0f} | {right}/{requests} |")


def main() -> None:
    """Print the table of docs/serving.md."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=2048, help="for a row with many clients")
    parser.add_argument("--window", type=int, nargs=2, default=[168, 24], metavar=("IN", "OUT"))
    args = parser.parse_args()
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.pt")
        jobs = prepare(path, *args.window)
        print("| Server | Clients | Requests/s | Median, ms | 99%, ms | Right replies |")
        print("|---|--:|--:|--:|--:|--:|")
        for name, options in (("batching off", ["--max-batch-size", "1"]), ("default", [])):
            with server(path, *options) as port:
                measure(name, port, jobs, 1, max(args.requests // 16, 1))
                measure(name, port, jobs, CLIENTS, args.requests)
                if not options:
                    with explaining(port, jobs[-1][0]):
                        measure("default, while explaining", port, jobs, CLIENTS, args.requests)


if __name__ == "__main__":
    main()
