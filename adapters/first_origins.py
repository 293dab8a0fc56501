"""Where the backtest of a model that accepts short histories starts by default."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from darts import TimeSeries
from darts.utils.ts_utils import series2seq

_PER_SERIES = ("series", "past_covariates", "future_covariates", "sample_weight")


def from_full_windows(historical_forecasts: Callable[..., Any]) -> Callable[..., Any]:
    """Without `start`, begin after a whole input window in each series that is long enough.

    Darts begins after `min_input_chunk_length` steps, which the model reads from `_least_input`.
    """
    signature = inspect.signature(historical_forecasts)

    @wraps(historical_forecasts)
    def run(self: Any, *args: Any, **kwargs: Any) -> Any:
        given = dict(signature.bind(self, *args, **kwargs).arguments)
        del given["self"]
        if given.get("start") is not None:
            return historical_forecasts(self, **given)
        whole = object.__new__(type(self))
        vars(whole).update(vars(self), _least_input=self.input_chunk_length)
        need = self.input_chunk_length
        if given.get("retrain", True):
            need = (given.get("train_length") or whole.min_train_series_length) + given.get(
                "val_length", 0
            )
        if not given.get("overlap_end"):
            need += self.output_chunk_shift + given.get("forecast_horizon", 1)
        long = [len(one) >= need for one in series2seq(given["series"])]
        if all(long):
            return historical_forecasts(whole, **given)
        # Fitted transformers and a global fit need the series together.
        if not any(long) or given.get("data_transformers") or given.get("apply_globally"):
            return historical_forecasts(self, **given)
        results = {
            kind: iter(historical_forecasts(model, **_chosen(given, [x is kind for x in long])))
            for kind, model in ((True, whole), (False, self))
        }
        return [next(results[kind]) for kind in long]

    return run


def _chosen(given: dict[str, Any], keep: list[bool]) -> dict[str, Any]:
    return given | {
        name: [one for one, kept in zip(given[name], keep, strict=True) if kept]
        for name in _PER_SERIES
        if not isinstance(given.get(name), TimeSeries | str | None)
    }
