"""A fitted Darts torch model as a differentiable function of its inputs."""

import copy
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial

import torch
from darts.models.forecasting.torch_forecasting_model import TorchForecastingModel
from darts.utils.data.torch_datasets.utils import PLModuleInput, PLModuleOutput, TorchInferenceBatch
from torch import Tensor

from darts_ext.adapters.fitted.flat_inputs import TARGET, FlatInputs
from darts_ext.adapters.fitted.gradients import private_copy, true_gradients
from darts_ext.adapters.fitted.model_data import is_own
from darts_ext.adapters.fitted.quantity import Output
from darts_ext.adapters.fitted.transformers import Scaling
from darts_ext.adapters.likelihoods import point_forecast

_BYTES_PER_PASS = 2**27  # of activations kept for a backward pass
_MOST_ROWS = 256
_UNMEASURED_ROWS = 16


class ForecastFunction:
    """The forecast that `predict` makes, from flat inputs, with both in the user's units.

    Parameters
    ----------
    model
        A fitted model. It is left untouched.
    layout
        The order of the inputs.
    horizons
        The steps to return, from 1.
    components
        The names of the target components to return.
    output
        A quantile, a likelihood parameter's name, or ``"interval_width"``.
    reduce
        ``"mean"`` averages over the horizons.
    scaling
        The transformers between the user's data and the model.

    Attributes
    ----------
    module
        A private copy of the model's Lightning module, in eval mode.
    batches_gradients
        Whether its backward pass is known to work for several outputs at once.
    """

    def __init__(
        self,
        model: TorchForecastingModel,
        layout: FlatInputs,
        horizons: Sequence[int],
        components: Sequence[str],
        output: float | str = 0.5,
        reduce: str | None = None,
        scaling: Scaling | None = None,
    ) -> None:
        if reduce not in (None, "mean"):
            raise ValueError(f"`reduce` must be None or 'mean', not {reduce!r}.")
        self.layout, self.horizons, self.components = layout, list(horizons), list(components)
        self.reduce, self.scaling = reduce, scaling or Scaling()
        self.module = private_copy(model.model)
        self.output = Output(self.module.likelihood, output)
        # This package's models scale their own inputs, and do so in float64.
        self.dtype = torch.float64 if is_own(model) else self.module.dtype
        self.batches_gradients = is_own(model)

    @property
    def lags(self) -> list[int]:
        """Each horizon's distance from the origin."""
        return [horizon - 1 + self.layout.shape.shift for horizon in self.horizons]

    @property
    def shape(self) -> tuple[int, int]:
        """The number of horizons and of components in a result."""
        return 1 if self.reduce else len(self.horizons), len(self.components)

    def __call__(self, inputs: Tensor, series: int = 0) -> Tensor:
        """Map ``(rows, inputs)`` to ``(rows, horizons, components)``, in one pass.

        `series` picks the transformers' parameters.
        """
        batch = self._batch(inputs, series)
        passes: list[Tensor] = []

        def forward(step: PLModuleInput) -> PLModuleOutput:
            result = self.module(step)
            passes.append(result.prediction)
            return result.replace(
                prediction=point_forecast(self.module.likelihood, result.prediction)
            )

        def replay(step: PLModuleInput) -> PLModuleOutput:
            return PLModuleOutput(
                self.output.read(passes.pop(0).cpu().double(), to_user).to(device)
            )

        to_user, device = partial(self.scaling.to_user, series=series), self.module.device
        with true_gradients(self.module) if inputs.requires_grad else nullcontext():
            forecast = self._roll(batch, forward)
        if self.output.is_point:
            return self.select(to_user(forecast.cpu().double()))
        # The median was fed back. Rolling again, without the network, stitches another output.
        return self.select(self._roll(batch, replay).cpu().double())

    def select(self, values: Tensor) -> Tensor:
        """Keep the chosen horizons and components of ``(..., steps, every component)``."""
        columns = [self.layout.names[TARGET].index(name) for name in self.components]
        chosen = values[..., [horizon - 1 for horizon in self.horizons], :][..., columns]
        return chosen.mean(-2, keepdim=True) if self.reduce else chosen

    def module_input(self, inputs: Tensor, series: int = 0) -> PLModuleInput:
        """Return what the module reads on its first pass over ``(rows, inputs)``."""
        batch = self._batch(inputs, series)
        future = batch.future_covariates
        return PLModuleInput(
            past_target=batch.past_target,
            past_covariates=batch.past_covariates,
            historic_future_covariates=batch.historic_future_covariates,
            future_covariates=None if future is None else future[:, : self.layout.shape.output],
            static_covariates=batch.static_covariates,
        )

    def rows_per_pass(self, inputs: Tensor, series: int = 0) -> int:
        """Measure, on one ``(inputs,)`` vector, how many rows fit in a pass's memory budget."""
        kept: dict[int, Tensor] = {}

        def keep(saved: Tensor) -> None:
            if saved.requires_grad:
                kept[saved.untyped_storage().data_ptr()] = saved

        try:
            with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(keep, lambda x: x):
                self(inputs[None].clone().requires_grad_(), series)
        except RuntimeError:  # a model that cannot be traced can still be perturbed
            return _UNMEASURED_ROWS
        size = sum(kept.pop(key).untyped_storage().nbytes() for key in list(kept)) + inputs.nbytes
        # A power of two, so that the batches are the same whichever window was measured.
        return min(_MOST_ROWS, 2 ** (max(_BYTES_PER_PASS // size, 1).bit_length() - 1))

    def copy(self) -> "ForecastFunction":
        """Return the same function on a module of its own, for use in another thread."""
        twin = copy.copy(self)
        twin.module = private_copy(self.module)
        return twin

    def _batch(self, inputs: Tensor, series: int) -> TorchInferenceBatch:
        return self.layout.to_batch(
            {
                kind: self.scaling.to_model(kind, part, series).to(self.module.device, self.dtype)
                for kind, part in self.layout.split(inputs).items()
            }
        )

    def _roll(
        self, batch: TorchInferenceBatch, produce: Callable[[PLModuleInput], PLModuleOutput]
    ) -> Tensor:
        """Let the module roll and stitch its passes, as it does in `predict`."""
        self.module._produce_predict_output = lambda x: produce(x)
        try:
            return self.module._get_batch_prediction(
                self.layout.steps, batch, self.layout.shape.output
            )
        finally:
            del self.module._produce_predict_output
