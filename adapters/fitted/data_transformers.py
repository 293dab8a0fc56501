"""The data transformers in front of a model, as differentiable functions."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from darts import TimeSeries
from torch import Tensor

from darts_ext.adapters.fitted.flat_inputs import FUTURE, PAST, TARGET

# The keys of `data_transformers`, as in Darts' `historical_forecasts`.
ARGUMENTS = {TARGET: "series", PAST: "past_covariates", FUTURE: "future_covariates"}
Owners = int | np.ndarray | Tensor  # the series behind a batch: one for all rows, or one for each
_PROBE_STEPS = 64
_STEP = 1e-6  # of a central difference, relative to the value


class Scaling:
    """Fitted Darts transformers that map each value on its own, such as `Scaler` or `BoxCox`.

    Parameters
    ----------
    transformers
        A transformer or `Pipeline` under any of ``"series"``, ``"past_covariates"`` and
        ``"future_covariates"``. One that was fitted on a single series serves them all.

    Attributes
    ----------
    fitted_on
        The most series for which a transformer holds parameters of their own.
    places
        Which of those each series gets. Without it, as in Darts, the i-th series gets the i-th.
    """

    def __init__(self, transformers: Mapping[str, Any] | None = None) -> None:
        transformers = {} if transformers is None else transformers
        if not isinstance(transformers, Mapping) or set(transformers) - set(ARGUMENTS.values()):
            raise ValueError(
                f"`data_transformers` must be a dict with keys among {list(ARGUMENTS.values())}, "
                "such as {'series': fitted_scaler}."
            )
        self.transformers = {
            kind: transformers[key] for kind, key in ARGUMENTS.items() if key in transformers
        }
        self._counts = {kind: _fitted_on(one) for kind, one in self.transformers.items()}
        self.fitted_on = max(self._counts.values(), default=0)
        self.places: list[int] | None = None
        # By kind and method: a series with the columns and static covariates that it expects.
        self._examples: dict[tuple[str, str], TimeSeries] = {}

    def bind(self, kind: str, series: TimeSeries) -> None:
        """Note the columns to transform, and check that each value is mapped on its own."""
        if kind not in self.transformers:
            return
        head = self._examples[kind, "transform"] = series[:_PROBE_STEPS]
        values = head.values().astype(np.float64)
        with _explained(kind):
            scaled = self.transformers[kind].transform(head, series_idx=0)
            self._examples[kind, "inverse_transform"] = scaled
            if scaled.shape[:2] != values.shape or not np.allclose(
                self._call(kind, "transform", values, 0),
                self._call(kind, "transform", values[::-1], 0)[::-1],
                equal_nan=True,
            ):
                raise ValueError("It mixes time steps or columns.")

    def restore(self, kind: str, series: TimeSeries) -> TimeSeries:
        """Bring a series that the model kept from training back to the user's units."""
        if kind not in self.transformers:
            return series
        with _explained(kind):
            return self.transformers[kind].inverse_transform(series)

    def with_model_statics(self, series: list[TimeSeries]) -> list[TimeSeries]:
        """Swap in the static covariates that the model sees, such as codes for text."""
        if TARGET not in self.transformers:
            return series
        heads = [self.transformers[TARGET].transform(one[:2], series_idx=0) for one in series]
        return [
            one.with_static_covariates(head.static_covariates)
            for one, head in zip(series, heads, strict=True)
        ]

    def apply(self, kind: str, many: list[TimeSeries], series: Sequence[int]) -> list[TimeSeries]:
        """Transform whole TimeSeries, each with the parameters of its `series`."""
        if kind not in self.transformers:
            return many
        pairs = zip(many, self._places(kind, np.asarray(series)).tolist(), strict=True)
        return [self.transformers[kind].transform(one, series_idx=place) for one, place in pairs]

    def to_model(self, kind: str, values: Tensor, series: Owners, rounded: bool = False) -> Tensor:
        """Transform ``(..., variables)``. Encoders' columns, which come last, stay as they are.

        `rounded` works in the dtype of the user's data, as a tree may split exactly on a value.
        """
        if (kind, "transform") not in self._examples:
            return values
        like = self._examples[kind, "transform"]
        own, encoded = values[..., : like.width], values[..., like.width :]
        own = own.float() if rounded and like.dtype == np.float32 else own
        own = _traced(lambda x: self._call(kind, "transform", x, series), own)
        return torch.cat([own.to(values.dtype), encoded], dim=-1)

    def to_user(self, forecast: Tensor, series: Owners) -> Tensor:
        """Bring ``(..., components)`` back to the target's units."""
        if TARGET not in self.transformers:
            return forecast
        return _traced(lambda x: self._call(TARGET, "inverse_transform", x, series), forecast)

    def _places(self, kind: str, series: Owners) -> np.ndarray:
        owners = np.atleast_1d(np.asarray(series))
        places = np.asarray(self.places)[owners] if self.places else owners
        return places * (self._counts[kind] > 1)

    def _call(self, kind: str, method: str, values: np.ndarray, series: Owners) -> np.ndarray:
        """Map ``(rows * steps, columns)``, each row with the parameters of its series."""
        like, transform = self._examples[kind, method], getattr(self.transformers[kind], method)
        places = self._places(kind, series)
        places = np.repeat(places, len(values) // len(places))
        result = np.empty_like(values)
        for place in np.unique(places).tolist():
            table = TimeSeries.from_values(
                values[places == place], like.components, static_covariates=like.static_covariates
            )
            result[places == place] = transform(table, series_idx=place).values()
        return result


def _fitted_on(transformer: Any) -> int:
    """Count the sets of fitted parameters in a transformer or a `Pipeline`."""
    steps = transformer if np.iterable(transformer) else [transformer]
    return max((len(getattr(step, "_fitted_params", None) or ()) for step in steps), default=0)


@contextmanager
def _explained(kind: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(
            f"`data_transformers[{ARGUMENTS[kind]!r}]` cannot be used. {error} Pass fitted, "
            "invertible transformers that map each value on its own, such as Scaler or BoxCox, and "
            "apply any other step, such as Diff, to the data yourself."
        ) from error


def _traced(transform: Callable[[np.ndarray], np.ndarray], values: Tensor) -> Tensor:
    """Apply a NumPy map exactly, and give the result the map's slope as its gradient."""
    rows = values.detach().reshape(-1, values.shape[-1]).numpy()
    exact = torch.from_numpy(transform(rows)).view(values.shape)
    if not values.requires_grad:
        return exact
    size = np.nan_to_num(np.abs(rows))
    typical = size.mean(axis=0)
    step = _STEP * (size + 1e-3 * np.where(typical > 0, typical, 1.0))
    slope = np.nan_to_num((transform(rows + step) - transform(rows - step)) / (2 * step))
    return exact + torch.from_numpy(slope).view(values.shape) * (values - values.detach())
