"""Torch models: Darts' own, the foundation models and this package's."""

import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from darts.models.forecasting.pl_forecasting_module import PLForecastingModule
from darts.models.forecasting.tft_model import _TFTModule
from darts.utils.data.torch_datasets.utils import PLModuleInput, PLModuleOutput, TorchInferenceBatch
from darts.utils.likelihood_models.torch import TorchLikelihood
from torch import Tensor

from darts_ext.adapters.data.schema import Schema
from darts_ext.adapters.data.windows import WindowShape
from darts_ext.adapters.fitted.families.family import Family, Runner
from darts_ext.adapters.fitted.flat_inputs import FUTURE, PAST, STATIC, TARGET, FlatInputs
from darts_ext.adapters.fitted.gradients import TrueGradients, private_copy
from darts_ext.adapters.fitted.in_training import as_fitted
from darts_ext.adapters.fitted.internals import Inspectable, Internals
from darts_ext.adapters.fitted.model_inputs import ModelData
from darts_ext.adapters.fitted.stock_tft import read_tft
from darts_ext.adapters.likelihoods import point_forecast


@runtime_checkable
class ReadsRawData(Protocol):
    """A model that takes float64 data with gaps and scales it itself, as this package's do."""

    @property
    def schema(self) -> Schema:
        """The columns that it was trained on."""

    @property
    def season_length(self) -> int:
        """The steps in a season."""

    @property
    def known_ahead(self) -> Mapping[str, int]:
        """For some future covariates, the steps from the origin that it reads."""


class Neural(Family):
    """Any Darts torch model."""

    @property
    def shape(self) -> WindowShape:
        model = self.model
        return WindowShape(
            model.input_chunk_length,
            model.output_chunk_length,
            model.output_chunk_shift,
            model.min_input_chunk_length,
        )

    @property
    def likelihood(self) -> TorchLikelihood | None:
        return self.model.model.likelihood

    def schema(self, example: ModelData) -> Schema:
        model, sample = self.model, self.model.train_sample
        arrays = {
            TARGET: sample.past_target,
            PAST: sample.past_covariates,
            FUTURE: sample.future_covariates,
            STATIC: sample.static_covariates,
        }
        kept = model.training_series, model.past_covariate_series, model.future_covariate_series
        schema = self._named(
            {kind: 0 if one is None else one.shape[1] for kind, one in arrays.items()},
            example,
            {kind: one.components for kind, one in zip(arrays, kept, strict=False) if one},
        )
        is_tft = isinstance(model.model, _TFTModule)
        coded = model.model.categorical_static_variables if is_tft else ()
        return replace(
            schema,
            static_rows=len(sample.static_covariates) if schema.static else 1,
            categories={
                name: [] for i, name in enumerate(schema.static) if f"static_covariate_{i}" in coded
            },
        )

    def spans(self, n: int) -> dict[str, range]:
        shape = self.shape
        rolled = max(n - shape.output, 0)
        return {
            PAST: range(-shape.input, rolled),
            FUTURE: range(-shape.input, shape.shift + shape.output + rolled),
        }

    def layout(
        self,
        n: int,
        names: Mapping[str, Sequence[str]],
        categorical: Collection[tuple[str, str]] = (),
        static_rows: Sequence[str] = (),
    ) -> FlatInputs:
        return FlatInputs(self.shape, n, names, categorical, static_rows)

    def runner(self, layout: FlatInputs) -> Runner:
        return ModuleRunner(self.model.model, layout, is_own=False)

    def _twin(self) -> Any:
        twin = as_fitted(self.model, private_copy(self.model.model))
        twin.trainer = None
        return twin


class OwnNeural(Neural):
    """A torch model that follows `ReadsRawData`."""

    reads_gaps = joint_samples = True

    @property
    def min_input(self) -> int:
        return self.model.min_input_chunk_length

    @property
    def season_length(self) -> int:
        return self.model.season_length

    def schema(self, example: ModelData) -> Schema:
        return self.model.schema

    def unread(self, layout: FlatInputs) -> np.ndarray:
        unread = super().unread(layout)
        for name, steps in self.model.known_ahead.items():
            column = layout.names[FUTURE][self.model.schema.future.index(name)]
            unread |= (layout.kind == FUTURE) & (layout.variable == column) & (layout.lag >= steps)
        return unread

    def runner(self, layout: FlatInputs) -> Runner:
        return ModuleRunner(self.model.model, layout, is_own=True)


class ModuleRunner(Runner):
    """Runs a private copy of a Lightning module, on the device that the module is on."""

    most_rows = 1024

    def __init__(self, module: PLForecastingModule, layout: FlatInputs, is_own: bool) -> None:
        self.module, self.layout, self.is_own = private_copy(module), layout, is_own
        self.dtype = torch.float64 if is_own else self.module.dtype
        self.batches_gradients = is_own
        self.has_internals = isinstance(module, Inspectable | _TFTModule)
        self._lock = threading.RLock()  # modules keep caches during a pass

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.module, self.layout, self.is_own)  # a lock cannot be pickled

    @cached_property
    @torch.inference_mode(False)
    @torch.enable_grad()
    def has_gradients(self) -> bool:  # type: ignore[override]
        """Found by trying, since some foundation models run in inference mode or give NaN."""
        if self.is_own:
            return True
        wave = 2 + torch.arange(len(self.layout), dtype=torch.float64).sin()
        inputs = (wave * torch.from_numpy(~self.layout.categorical))[None].requires_grad_()
        try:
            [gradient] = torch.autograd.grad(self.point(inputs).sum(), inputs)
        except RuntimeError:
            return False
        return bool(gradient.isfinite().all())

    def point(self, inputs: Tensor) -> Tensor:
        return self._forward(inputs)[0].cpu().double()

    def raw(self, inputs: Tensor) -> Tensor:
        passes = self._forward(inputs)[1]
        # Rolling again, over step numbers, shows which pass each step of the forecast comes from.
        lengths = [one.shape[1] for one in passes]
        numbers = iter(torch.arange(sum(lengths), device=self.module.device).split(lengths))
        with torch.no_grad():
            steps = self._roll(
                inputs[:1],
                lambda _: PLModuleOutput(
                    next(numbers).double()[None, :, None].repeat(1, 1, passes[0].shape[2])
                ),
            )
        return torch.cat(passes, dim=1)[:, steps[0, :, 0].long()].cpu().double()

    def ignored(self, inputs: Tensor) -> Tensor:
        marks = super().ignored(inputs)
        if self.is_own:
            target = self.layout.split(inputs)[TARGET].to(self.module.device)
            self.layout.split(marks)[TARGET][:] = self.module.hide_outliers(target).isnan().cpu()
        return marks

    @torch.no_grad()
    def internals(self, inputs: Tensor) -> Internals:
        batch = self._batch(inputs)
        future = batch.future_covariates
        first_pass = PLModuleInput(
            past_target=batch.past_target,
            past_covariates=batch.past_covariates,
            historic_future_covariates=batch.historic_future_covariates,
            future_covariates=None if future is None else future[:, : self.layout.shape.output],
            static_covariates=batch.static_covariates,
        )
        with self._lock:
            if isinstance(self.module, Inspectable):
                return self.module.internals(first_pass)
            return read_tft(self.module, first_pass, self.layout.names)

    def copy(self) -> Runner:
        with self._lock:
            return ModuleRunner(self.module, self.layout, self.is_own)

    def _forward(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return the point forecast, and the module's output in each pass."""
        passes: list[Tensor] = []

        def produce(step: PLModuleInput) -> PLModuleOutput:
            result = self.module(step)
            passes.append(result.prediction)
            return result.replace(
                prediction=point_forecast(self.module.likelihood, result.prediction)
            )

        return self._roll(inputs, produce), passes

    def _batch(self, inputs: Tensor) -> TorchInferenceBatch:
        return self.layout.to_batch(self.layout.split(inputs.to(self.module.device, self.dtype)))

    def _roll(self, inputs: Tensor, produce: Callable[[PLModuleInput], PLModuleOutput]) -> Tensor:
        """Let the module roll and stitch its passes, as it does in `predict`."""
        batch, layout = self._batch(inputs), self.layout
        with self._lock, TrueGradients() if inputs.requires_grad else nullcontext():
            self.module._produce_predict_output = lambda x: produce(x)
            try:
                return self.module._get_batch_prediction(layout.steps, batch, layout.shape.output)
            finally:
                del self.module._produce_predict_output
