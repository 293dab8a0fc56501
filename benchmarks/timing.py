"""The clocks that the benchmarks share."""

import statistics
import time
import timeit
from collections.abc import Callable
from typing import Any


def timed(job: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[float, Any]:
    """Return one call's wall time in seconds, and its result."""
    start = time.perf_counter()
    result = job(*args, **kwargs)
    return time.perf_counter() - start, result


def cpu_timed(job: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[float, Any]:
    """Return one call's processor time, which other work on the machine disturbs less."""
    start = time.process_time()
    result = job(*args, **kwargs)
    return time.process_time() - start, result


def median_seconds(job: Callable[[], Any], repeats: int = 1) -> float:
    """Return the median wall time of a job, with garbage collection off as in `timeit`."""
    return statistics.median(timeit.repeat(job, number=1, repeat=repeats))
