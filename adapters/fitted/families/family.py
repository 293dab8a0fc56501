"""What the explainer has to know of a family of models, and what most families share."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from darts import TimeSeries
from darts.models.forecasting.conformal_models import ConformalModel
from darts.utils.likelihood_models.torch import TorchLikelihood
from torch import Tensor

from darts_ext.adapters.data.schema import Schema
from darts_ext.adapters.data.windows import WindowShape
from darts_ext.adapters.fitted.flat_inputs import FUTURE, KINDS, PAST, STATIC, TARGET, FlatInputs
from darts_ext.adapters.fitted.internals import Internals
from darts_ext.adapters.fitted.model_inputs import ModelData


class Runner(ABC):
    """Runs a model on ``(rows, inputs)`` in the model's units. Any thread may call it.

    Attributes
    ----------
    has_gradients
        Whether the forecast can be differentiated with respect to the inputs.
    batches_gradients
        Whether the backward pass is known to work for several outputs at once.
    has_internals
        Whether `internals` works.
    dtype
        The precision of the model's arithmetic.
    most_rows
        The rows in a pass beyond which nothing is gained.
    """

    has_gradients: bool
    batches_gradients: bool
    has_internals = False
    dtype = torch.float64
    most_rows: int

    @abstractmethod
    def point(self, inputs: Tensor) -> Tensor:
        """Return the point forecast, ``(rows, steps, components)``, in float64."""

    @abstractmethod
    def raw(self, inputs: Tensor) -> Tensor:
        """Return ``(rows, steps, components, parameters)``, for the family's likelihood to read.

        Past the output chunk, the point forecast is fed back.
        """

    def ignored(self, inputs: Tensor) -> Tensor:
        """Mark the inputs that the model takes for glitches, and reads as missing."""
        return torch.zeros_like(inputs, dtype=torch.bool)

    def shapley(self, inputs: Tensor, baselines: Tensor, point: bool) -> Tensor | None:
        """Return the exact Shapley values of `point` or `raw`, if the model's form gives them.

        ``(inputs,)`` and ``(baselines, inputs)`` give ``(inputs, steps, components, parameters)``.
        """
        return None

    def internals(self, inputs: Tensor) -> Internals:
        """Return what the network does on its first pass."""
        raise TypeError("This model does not show its inner workings.")

    def copy(self) -> Runner:
        """Return a runner for which another thread need not wait."""
        return self


class Family(ABC):
    """A read-only view of a fitted model.

    Attributes
    ----------
    reads_gaps
        Whether the model is made for data with missing values.
    joint_samples
        Whether the samples of `predict` keep the dependence between steps.
    conformal
        The conformal wrapper round the model, if any. Its interval replaces the `likelihood`'s.
    """

    reads_gaps = joint_samples = False
    conformal: ConformalModel | None = None

    def __init__(self, model: Any) -> None:
        self.model = model

    @property
    @abstractmethod
    def shape(self) -> WindowShape:
        """The longest history that the model reads, its output chunk and its shift."""

    @property
    @abstractmethod
    def likelihood(self) -> TorchLikelihood | None:
        """What reads `Runner.raw`. None for a model that gives only a point forecast."""

    @property
    def is_probabilistic(self) -> bool:
        """Whether `predict` draws from a distribution. For Darts, mere dropout counts too."""
        return bool(self.conformal or self.model.likelihood)

    @property
    def min_input(self) -> int:
        """The fewest steps of history from which the model forecasts."""
        return self.shape.input

    @property
    def season_length(self) -> int | None:
        """The steps in a season, if the model knows them."""
        return None

    @property
    def encoded(self) -> dict[str, list[str]]:
        """The columns that the model's encoders add to each kind of covariate."""
        encoders = self.model.encoders
        if encoders is None or not encoders.encoding_available:
            return {PAST: [], FUTURE: []}
        return {PAST: list(encoders.past_components), FUTURE: list(encoders.future_components)}

    @abstractmethod
    def schema(self, example: ModelData) -> Schema:
        """Return the columns that the model expects. `example` lends the names that it forgot."""

    @abstractmethod
    def spans(self, n: int) -> dict[str, range]:
        """Return the lags that each kind of covariate must cover for a forecast of `n` steps."""

    @abstractmethod
    def runner(self, layout: FlatInputs) -> Runner:
        """Return the model as a function of inputs in that order."""

    def layout(
        self,
        n: int,
        names: Mapping[str, Sequence[str]],
        categorical: Collection[tuple[str, str]] = (),
        static_rows: Sequence[str] = (),
    ) -> FlatInputs:
        """Lay out the inputs of a forecast of `n` steps, under the given column names."""
        reach = {kind: span.stop for kind, span in self.spans(n).items()}
        return FlatInputs(self.shape, n, names, categorical, static_rows, reach)

    def unread(self, layout: FlatInputs) -> np.ndarray:
        """Mark the inputs that the model never reads."""
        return np.zeros(len(layout), dtype=bool)

    def kept(self) -> dict[str, TimeSeries]:
        """Return the training data that the model kept, without the encoders' columns."""
        kept = {
            TARGET: self.model.training_series,
            PAST: self.model.past_covariate_series,
            FUTURE: self.model.future_covariate_series,
        }
        own = {kind: self.without_encodings(kind, one) for kind, one in kept.items() if one}
        return {kind: one for kind, one in own.items() if one is not None}

    def without_encodings(self, kind: str, series: TimeSeries) -> TimeSeries | None:
        """Return the user's own columns of a series, if it has any."""
        own = [name for name in series.components if name not in self.encoded.get(kind, ())]
        return series if len(own) == series.width else series[own] if own else None

    def encode(self, data: ModelData, n: int) -> ModelData:
        """Add the encoders' columns, at every time from which `n` steps can be forecast."""
        if not any(self.encoded.values()):
            return data
        for index, one in enumerate(data.series):
            if len(one) < self.min_input:  # on which Darts' encoders would crash
                raise ValueError(
                    f"Series {index} is too short: it has {len(one)} steps, and the model needs "
                    f"{self.min_input}. Pass more history."
                )
        encode = self.model.generate_fit_predict_encodings
        past, future = encode(n, data.series, data.past, data.future)
        return replace(data, past=past, future=future)

    def twin(self) -> Any:
        """Return the model, in any wrapper, as a copy whose `predict` changes nothing here."""
        if self.conformal is None:
            return self._twin()
        wrapper = copy.copy(self.conformal)
        wrapper.model = self._twin()
        return wrapper

    def _twin(self) -> Any:
        return copy.copy(self.model)

    def _named(
        self, widths: Mapping[str, int], example: ModelData, known: Mapping[str, Sequence[str]]
    ) -> Schema:
        """Name each kind's columns: as the model remembers them, else as `example` does."""
        lent = {kind: many[0].components for kind, many in example.by_kind().items()}
        table = self.model.static_covariates
        known = {STATIC: [] if table is None else list(map(str, table)), **known}

        def names(kind: str, width: int) -> list[str]:
            choices = known.get(kind, ()), lent.get(kind, ()), [f"{kind} {i}" for i in range(width)]
            return next(list(choice) for choice in choices if len(choice) == width)

        target, past, future, static = (names(kind, widths[kind]) for kind in KINDS)
        return Schema(target, past, future, static)
