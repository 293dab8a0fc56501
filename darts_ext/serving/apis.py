"""The two endpoints. LitServe gives each a queue and a worker process of its own."""

import gc
import logging
import os
import sys
import threading
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from darts import TimeSeries
from fastapi import Response
from litserve import LitAPI
from tqdm import tqdm

from darts_ext.base.model import BaseModel
from darts_ext.explain import ForecastExplainer
from darts_ext.serving.replies import records, refuse, reply
from darts_ext.serving.requests import Data, ExplainRequest, ForecastRequest, input_columns

logger = logging.getLogger(__name__)

# What Darts, pandas and this package raise on data that they cannot use.
BAD_INPUT = (ValueError, OverflowError)
EXPLAINER_NICENESS = 10


class ModelAPI(LitAPI):
    """An endpoint whose worker holds the saved model."""

    def __init__(self, path: Path, threads: int, max_steps: int, **options: Any) -> None:
        super().__init__(**options)
        self.path, self.threads, self.max_steps = path, threads, max_steps

    def setup(self, device: str) -> None:
        torch.set_num_threads(self.threads)
        tqdm.set_lock(threading.RLock())  # Its own is a semaphore, which a stopped worker leaks.
        self.model = BaseModel.load(self.path, pl_trainer_kwargs={"accelerator": device})
        self.columns = input_columns(self.model)
        gc.freeze()  # Queued requests set off many collections, which can skip what is loaded.

    def encode_response(self, output: Response) -> Response:
        return output

    def check_steps(self, steps: int) -> None:
        """Refuse a horizon that would keep the worker from other requests."""
        if steps > self.max_steps:
            raise ValueError(
                f"The request reaches {steps} steps ahead, but this server's limit is "
                f"{self.max_steps}. Ask for fewer, or start it with a larger `--max-steps`."
            )


class ForecastAPI(ModelAPI):
    """Forecast a batch of requests with one `predict`.

    LitServe fails a whole batch on any exception, so a fault here becomes that request's reply.
    """

    def decode_request(self, request: ForecastRequest) -> ForecastRequest:
        return request

    def predict(self, x: Any) -> Any:
        return self.answer(x) if self.max_batch_size > 1 else self.answer([x])[0]

    def answer(self, requests: list[ForecastRequest]) -> list[Response]:
        """Return one reply for each request, in order."""
        replies: dict[int, Response] = {}
        groups: dict[tuple[int, bool], dict[int, Data]] = defaultdict(dict)
        for index, request in enumerate(requests):
            n = request.n or self.model.output_chunk_length
            try:
                self.check_steps(n)
                data = request.to_data(self.columns)
            except Exception as error:
                replies[index] = _failure(error)
            else:
                groups[n, request.predict_likelihood_parameters][index] = data
        for options, group in groups.items():
            replies.update(zip(group, self._forecast(list(group.values()), *options), strict=True))
        return [replies[index] for index in range(len(requests))]

    def _forecast(self, group: list[Data], n: int, parameters: bool) -> list[Response]:
        """Forecast the group at once. If that fails, halve it until the fault stands alone."""
        lists = (None if many[0] is None else list(many) for many in zip(*group, strict=True))
        try:
            forecasts = self.model.predict(
                n, *lists, predict_likelihood_parameters=parameters, show_warnings=False
            )
            return [_table(forecast) for forecast in forecasts]
        except Exception as error:
            if len(group) == 1:
                return [_failure(error)]
        halves = group[: len(group) // 2], group[len(group) // 2 :]
        return [one for half in halves for one in self._forecast(half, n, parameters)]


class ExplainAPI(ModelAPI):
    """Explain one forecast at a time."""

    def setup(self, device: str) -> None:
        super().setup(device)
        self.explainer = ForecastExplainer(self.model)
        if sys.platform != "win32":
            os.nice(EXPLAINER_NICENESS)  # Where cores are short, forecasts go first.

    def decode_request(self, request: ExplainRequest) -> ExplainRequest:
        return request

    def predict(self, x: ExplainRequest) -> Response:
        options = x.model_dump(exclude=set(self.columns))
        try:
            self.check_steps(max(np.atleast_1d(x.horizons or 1)))
            attribution = self.explainer.explain(*x.to_data(self.columns), **options)
        except Exception as error:
            return _failure(error)
        sums = attribution.by_variable_and_segment().melt(
            ignore_index=False, value_name="attribution"
        )
        return reply(
            {
                "method": attribution.method,
                "baseline": attribution.baseline,
                "forecasts": records(attribution.forecasts().drop(columns="series")),
                "attributions": records(sums.reset_index().drop(columns=["series", "origin"])),
            }
        )


def _table(forecast: TimeSeries) -> Response:
    values, times = forecast.values(copy=False), forecast.time_index
    if not np.isfinite(values).all():
        return refuse("The forecast is not finite. Check the request for absurdly large values.")
    index = np.datetime_as_string(times.values) if forecast.has_datetime_index else times
    columns = forecast.components.tolist()
    return reply({"columns": columns, "index": index.tolist(), "data": values.tolist()})


def _failure(error: Exception) -> Response:
    if isinstance(error, BAD_INPUT):
        return refuse(error)
    logger.error("A request failed.", exc_info=error)
    return reply({"detail": "Internal server error"}, 500)
