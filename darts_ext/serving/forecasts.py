"""`/predict`: LitServe queues the requests, and hands them in batches to a worker process."""

import gc
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from darts import TimeSeries
from fastapi import Response
from litserve import LitAPI

from darts_ext.serving.replies import collected_warnings, failure, refuse, reply
from darts_ext.serving.requests import Data, ForecastRequest
from darts_ext.serving.served import Served


class ForecastAPI(LitAPI):
    """Forecast a batch of requests with one `predict`.

    LitServe fails a whole batch on any exception, so a fault here becomes that request's reply.

    Parameters
    ----------
    source
        The arguments of `Served`.
    **options
        Those of `LitAPI`.
    """

    def __init__(self, source: tuple[Path, int, int], **options: Any) -> None:
        super().__init__(**options)
        self.source = source

    def setup(self, device: str) -> None:
        self.served = Served(*self.source)
        self.model = self.served.model
        gc.freeze()  # Queued requests set off many collections, which can skip what is loaded.

    def encode_response(self, output: Response) -> Response:
        return output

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
                self.served.check_steps(n)
                data = self.served.read(request)
            except Exception as error:
                replies[index] = failure(error)
            else:
                groups[n, request.predict_likelihood_parameters][index] = data
        for options, group in groups.items():
            replies.update(zip(group, self._forecast(list(group.values()), *options), strict=True))
        return [replies[index] for index in range(len(requests))]

    def _forecast(self, group: list[Data], n: int, parameters: bool) -> list[Response]:
        """Forecast the group at once. On an error or a warning, halve it to find whose that is."""
        lists = (None if many[0] is None else list(many) for many in zip(*group, strict=True))
        try:
            with collected_warnings() as notes:
                forecasts = self.model.predict(
                    n, *lists, predict_likelihood_parameters=parameters, show_warnings=False
                )
            if len(group) == 1 or not notes:
                return [_table(forecast, notes) for forecast in forecasts]
        except Exception as error:
            if len(group) == 1:
                return [failure(error)]
        halves = group[: len(group) // 2], group[len(group) // 2 :]
        return [one for half in halves for one in self._forecast(half, n, parameters)]


def _table(forecast: TimeSeries, notes: list[str]) -> Response:
    values, times = forecast.values(copy=False), forecast.time_index
    if not np.isfinite(values).all():
        return refuse("The forecast is not finite. Check the request for absurdly large values.")
    index = np.datetime_as_string(times.values) if forecast.has_datetime_index else times
    columns = forecast.components.tolist()
    return reply(
        {"columns": columns, "index": index.tolist(), "data": values.tolist()}, notes=notes
    )
