"""`/explain`: a process of its own, which is replaced if it dies and gives up on heavy requests.

LitServe's workers do not serve here. They look at a request's time-out only when its turn comes,
and the death of one ends the server.
"""

import _thread
import asyncio
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from fastapi import Response

from darts_ext.explain import ForecastExplainer
from darts_ext.serving.replies import collected_warnings, failure, records, refuse, reply
from darts_ext.serving.requests import ExplainRequest
from darts_ext.serving.served import Served

NICENESS = 10


class Explanations:
    """The endpoint. It hands its worker one request at a time, so a death costs only that one.

    Parameters
    ----------
    source
        The arguments of `Served`.
    work, timeout
        The CPU seconds that a request may take, and the seconds until it must have its reply.
    """

    def __init__(self, source: tuple[Path, int, int], work: float, timeout: float) -> None:
        self.source, self.work, self.timeout = source, work, timeout
        self.turn = asyncio.Lock()

    def start(self) -> None:
        """Start a worker, and have it load the model."""
        self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _give_way)
        self.pool.submit(_load, self.source)

    async def explain(self, request: ExplainRequest) -> Response:
        """Say why the model forecasts what it does."""
        deadline = time.time() + self.timeout
        try:
            async with asyncio.timeout(self.timeout), self.turn:
                return await asyncio.wrap_future(self._submit(request, deadline))
        except TimeoutError:
            return _too_late()
        except BrokenProcessPool:
            self.start()
            return refuse("The explanation's process died, perhaps for lack of memory.", 503)

    def _submit(self, request: ExplainRequest, deadline: float) -> Future[Response]:
        job = (answer, self.source, request, self.work, deadline)
        try:
            return self.pool.submit(*job)
        except BrokenProcessPool:  # It died while it was idle.
            self.start()
            return self.pool.submit(*job)


def answer(
    source: tuple[Path, int, int], request: ExplainRequest, work: float, deadline: float
) -> Response:
    """Explain one forecast. This runs in the worker's main thread."""
    served, explainer = _explainer(source)
    try:
        with _limited(work, deadline), collected_warnings() as notes:
            served.check_steps(steps := int(np.max(request.horizons or 1)))
            data = served.read(request)
            served.model.predict(steps, *data, show_warnings=False)  # for its checks of the input
            options = request.model_dump(exclude=set(served.columns))
            attribution = explainer.explain(*data, **options)
            content = {
                "method": attribution.method,
                "baseline": attribution.baseline,
                "forecasts": records(attribution.forecasts().drop(columns="series")),
                "drivers": _rows(attribution.by_variable()),
                "attributions": _rows(attribution.by_variable_and_segment()),
            }
        return reply(content, notes=notes)
    except Exception as error:
        return failure(error)
    except _Interrupted:
        _explainer.cache_clear()  # It may have been stopped halfway through a change.
        if time.time() > deadline:
            return _too_late()
        return refuse(
            f"The explanation takes more than this server's limit of {work:g} CPU seconds. Ask for "
            'fewer `horizons` or for `"reduce": "mean"`, or raise `--max-explain-seconds`.'
        )


def _rows(sums: pd.DataFrame) -> list[dict[str, Any]]:
    long = sums.melt(ignore_index=False, value_name="attribution")
    return records(long.reset_index().drop(columns=["series", "origin"]))


def _too_late() -> Response:
    return refuse("No explanation was ready within `--timeout`. Try again later.", 504)


class _Interrupted(BaseException):
    """Passes every `except Exception` on its way out of the work."""


@contextmanager
def _limited(work: float, deadline: float) -> Iterator[None]:
    """Interrupt the block after some CPU seconds, or at a time of day."""
    done, budget = threading.Event(), time.process_time() + work

    def overdue() -> bool:
        return not done.is_set() and (time.process_time() > budget or time.time() > deadline)

    def interrupt(*_: object) -> None:
        if overdue():
            raise _Interrupted

    def watch() -> None:  # Windows has no timer signals.
        while not done.wait(0.1):
            if overdue():
                _thread.interrupt_main()

    watcher, earlier = threading.Thread(target=watch), signal.signal(signal.SIGINT, interrupt)
    try:
        watcher.start()
        interrupt()
        yield
    finally:
        done.set()
        watcher.join()
        signal.signal(signal.SIGINT, earlier)


@cache
def _explainer(source: tuple[Path, int, int]) -> tuple[Served, ForecastExplainer]:
    served = Served(*source)
    return served, ForecastExplainer(served.model)


def _load(source: tuple[Path, int, int]) -> None:
    _explainer(source)


def _give_way() -> None:
    if sys.platform != "win32":
        os.nice(NICENESS)  # Where cores are short, forecasts go first.
