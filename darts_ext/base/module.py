"""The one Lightning module that trains and runs every network."""

import copy
from collections.abc import Mapping
from typing import Any

import pandas as pd
import pytorch_lightning as pl
import torch
from darts.models.forecasting.pl_forecasting_module import PLForecastingModule
from darts.utils.data.torch_datasets.utils import (
    ModuleStage,
    PLModuleInput,
    PLModuleOutput,
    TorchInferenceBatch,
    TorchTrainingBatch,
)
from darts.utils.likelihood_models.torch import QuantileRegression
from torch import Tensor

from darts_ext.adapters.data.rolling import roll_forward
from darts_ext.adapters.data.schema import Many
from darts_ext.adapters.fitted.internals import Internals
from darts_ext.adapters.likelihoods import point_forecast
from darts_ext.base.guess.forecaster import Forecast, Forecaster
from darts_ext.base.heads.parametric import LikelihoodOutput, PointOutput
from darts_ext.base.heads.quantiles import QuantileOutput
from darts_ext.base.inputs.preparation import Frame, Preparation, from_rows, to_rows
from darts_ext.base.spec import Spec
from darts_ext.base.train import averaging
from darts_ext.base.train.cuda_graph import Replay, is_replayable
from darts_ext.base.train.guidance import Guide
from darts_ext.base.train.progress import Progress
from darts_ext.base.train.validation import Validated, conclude
from darts_ext.layers.network import Layout, Network

DRAWS_AT_ONCE = 2**20


class ForecastModule(PLForecastingModule):
    """Raw windows in, forecasts in the user's units out: preparation, forecaster, output.

    Parameters
    ----------
    network_class, network_params
        The network, and its hyperparameters.
    spec
        A `Spec`, as a dictionary.
    **kwargs
        The arguments of Darts' `PLForecastingModule`.

    Attributes
    ----------
    loss_weights
        `(horizon, components)` weights for the coming `fit`, if any.
    guide
        What keeps the coming `fit` off spurious inputs, if any are marked.
    patience
        The early stopping of the coming `fit`, if any.
    separate_windows
        How many forecasts fit end to end into the validation data of the coming `fit`.
    replay
        The recorded training step of the running `fit`, if any.
    seen_until
        The latest time in any training or validation target.
    resumed_epochs
        The epochs behind the checkpoint that the module was loaded from.
    """

    optimizer_kwargs: dict[str, Any]

    def __init__(
        self,
        network_class: type[Network],
        network_params: dict[str, Any],
        spec: dict[str, Any],
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.spec = Spec.from_dict(spec)
        self.loss_weights: Tensor | None = None
        self.guide: Guide | None = None
        self.patience: int | None = None
        self.separate_windows = 1.0
        self.replay: Replay | None = None
        self.seen_until: pd.Timestamp | int | None = None
        self.resumed_epochs = 0
        self._log_interval, self._replayable = 1, False
        self.preparation = Preparation(self.spec, self.output_chunk_length, self.output_chunk_shift)
        names = self.spec.schema.target
        layout = Layout(
            self.input_chunk_length,
            self.output_chunk_length,
            self.output_chunk_shift,
            self.spec.season_length,
            parameters=self.likelihood.num_parameters if self.likelihood else 1,
            target=[("target", names[0] if len(names) == 1 else "target")] * 2,
            past=self.preparation.past.features,
            future=self.preparation.future.features,
            static=self.preparation.static_features,
        )
        network = network_class(layout, **network_params)
        self.forecaster = Forecaster(network, layout, self.spec.linear_path)
        self.output: QuantileOutput | LikelihoodOutput | PointOutput
        if isinstance(self.likelihood, QuantileRegression):
            self.output = QuantileOutput(self.likelihood.quantiles, len(names))
        elif self.likelihood:
            self.output = LikelihoodOutput(self.likelihood)
        else:
            self.output = PointOutput(copy.deepcopy(self.criterion))
        self._validated: list[Validated] = []

    def forward(self, x_in: PLModuleInput) -> PLModuleOutput:
        """Return float64 `(batch, horizon, components, parameters)` in the user's units."""
        output, frame, _ = self._run(x_in)
        return PLModuleOutput(self.output.to_units(output, frame))

    def internals(self, x_in: PLModuleInput) -> Internals:
        """Run one forward pass and return what the network did."""
        output, frame, result = self._run(x_in, inspect=True)
        internals, spread = result.network.internals, to_rows(frame.spread)
        forecast = point_forecast(self.likelihood, self.output.to_units(output, frame))
        departure = to_rows(forecast - frame.level)
        assert internals.linear is not None
        internals.linear = internals.linear * spread
        internals.rest = departure - internals.linear
        if internals.amplitudes is not None:
            internals.amplitudes = internals.amplitudes * spread
        return internals

    def _run(self, x: PLModuleInput, inspect: bool = False) -> tuple[Tensor, Frame, Forecast]:
        prepared = self.preparation(x, self.dtype)
        result = self.forecaster(prepared, self.output.location, inspect)
        parts = result.guess, result.network.prediction
        guess, correction = (from_rows(part, self.n_targets) for part in parts)
        return self.output(guess, correction), prepared.frame, result

    # Training

    def weigh(self, batch: TorchTrainingBatch, frame: Frame) -> tuple[Tensor, Tensor, Tensor]:
        """Return the truth without NaN, the weight of each value, and the loss's unit."""
        # A component that has had no value yet gives nothing to forecast from.
        known = ~(batch.future_target.isnan() | batch.past_target.isnan().all(dim=1, keepdim=True))
        weight = known.double()
        if batch.sample_weight is not None:
            weight = weight * batch.sample_weight.nan_to_num(0.0)
        if self.loss_weights is not None:
            weight = weight * self.loss_weights.to(weight.device)
        truth = torch.where(known, batch.future_target, frame.level)
        return truth, weight, self._scale(batch, "loss_scale", frame)

    def _scale(self, batch: TorchTrainingBatch, name: str, frame: Frame) -> Tensor:
        # A dataset of the user's own has no scales, and is measured against its windows.
        return torch.maximum(getattr(batch, name, frame.spread), self.preparation.smallest_error)

    def losses(
        self, batch: TorchTrainingBatch, stage: ModuleStage = ModuleStage.TRAIN
    ) -> tuple[Tensor, Tensor | float]:
        """Return a batch's loss and the network's penalty, and update the stage's metrics."""
        metrics = self.train_metrics if stage is ModuleStage.TRAIN else self.val_metrics
        x = batch.to_module_input(stage).replace(future_target=None)
        output, frame, result = self.guide.run(self, x, batch) if self.guide else self._run(x)
        truth, weight, scale = self.weigh(batch, frame)
        if len(metrics) or stage is ModuleStage.VALIDATE:
            forecast = point_forecast(self.likelihood, self.output.to_units(output.detach(), frame))
        if len(metrics):
            complete = ~batch.future_target.isnan().any(dim=-1)
            metrics.update(forecast[complete], truth[complete])
        if stage is ModuleStage.VALIDATE:
            scales = self._scale(batch, "error_scale", frame), scale
            self._validated.append(
                Validated(
                    output.float(),
                    frame.normalise(truth).where(weight > 0, torch.nan).float(),
                    ((forecast - truth) / frame.spread).float(),
                    from_rows(result.departure, self.n_targets).float(),
                    weight.float(),
                    *((frame.spread / one).float() for one in scales),
                )
            )
        return self.output.loss(output, frame, truth, weight, scale), result.network.penalty

    def training_step(self, batch: TorchTrainingBatch, index: int) -> Tensor:
        if self._replayable and not self.replay:
            self.replay = Replay(self, batch)
        replayed = self.replay and self.replay.run(batch)
        loss, penalty = replayed or self.losses(batch)
        if self.global_step % self._log_interval == 0:
            self.log("train_loss", loss, batch_size=len(batch.past_target), prog_bar=True)
        return loss + penalty

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        if self.replay and not loss.requires_grad:
            self.replay.hand_over_gradients()
        else:
            super().backward(loss, *args, **kwargs)

    def validation_step(self, batch: TorchTrainingBatch, index: int) -> Tensor:
        loss, _ = self.losses(batch, ModuleStage.VALIDATE)
        self.log("val_loss", loss, batch_size=len(batch.past_target), prog_bar=True, sync_dist=True)
        return loss

    def on_train_start(self) -> None:
        # Logging takes a tenth of a small step, so it is thinned where only our bar reads it.
        own = all(isinstance(c, averaging.BestAverage | Progress) for c in self.trainer.callbacks)
        self._log_interval = 10 if own and not (self.loggers or self.lr_scheduler_cls) else 1
        self.replay, self._replayable = None, is_replayable(self.trainer, self)
        if self.loss_weights is not None:
            self.loss_weights = self.loss_weights.to(self.device)
        self.forecaster.shrinkage.reset()

    def on_train_end(self) -> None:
        self.replay = None  # It points at weights that are about to leave the GPU.

    def on_validation_epoch_start(self) -> None:
        self._validated = []
        self.forecaster.shrinkage.reset()

    def on_validation_epoch_end(self) -> None:
        super().on_validation_epoch_end()
        parts = [torch.cat(part) for part in zip(*self._validated, strict=True)]
        self._validated.clear()
        if self.trainer.world_size > 1:
            parts = [self.all_gather(part).flatten(0, 1) for part in parts]
        held = Validated(*parts)
        mase, output = conclude(held, self.forecaster.shrinkage, self.separate_windows)
        self.log("val_mase", mase, prog_bar=True, sync_dist=True)
        if isinstance(self.output, QuantileOutput) and not self.trainer.sanity_checking:
            self.output.calibrate(output, held.truth)

    def configure_callbacks(self) -> list[pl.Callback]:
        return [averaging.BestAverage(self.patience)] if self.trainer.state.fn == "fit" else []

    def configure_optimizers(self) -> Any:
        chosen = self.optimizer_kwargs
        if self.optimizer_cls is torch.optim.AdamW and "foreach" not in chosen:
            # Lightning cannot clip the gradients of a fused optimiser under mixed precision.
            self.optimizer_kwargs = {"fused": "mixed" not in self.trainer.precision, **chosen}
        optimizer = super().configure_optimizers()
        self.optimizer_kwargs = chosen
        if self.lr_scheduler_cls is not None:
            return optimizer
        schedule = averaging.WarmUpCosine(optimizer, self.trainer.estimated_stepping_batches)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]

    def configure_gradient_clipping(
        self,
        optimizer: torch.optim.Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        limit = averaging.GRADIENT_CLIP if gradient_clip_val is None else gradient_clip_val
        self.clip_gradients(optimizer, limit, gradient_clip_algorithm)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, index: int) -> Any:
        # Lightning would copy the batch field by field, even to where it already is.
        on_cpu = device.type == "cpu"
        return batch if on_cpu else super().transfer_batch_to_device(batch, device, index)

    # What is saved beside the weights

    def note_seen(self, series: Many) -> None:
        """Move `seen_until` on to the end of some targets, among times of their kind."""
        ends = [*(one.end_time() for one in series), self.seen_until]
        dated = series[0].has_datetime_index
        self.seen_until = max(
            end for end in ends if end is not None and isinstance(end, pd.Timestamp) == dated
        )

    def history(self) -> dict[str, Any]:
        """Return `seen_until` as JSON types."""
        seen = self.seen_until
        if isinstance(seen, pd.Timestamp):
            return {"seen_until": seen.isoformat()}
        return {"seen_until": None if seen is None else int(seen)}

    def restore_history(self, notes: Mapping[str, Any]) -> None:
        """Undo `history`."""
        seen = notes["seen_until"]
        self.seen_until = pd.Timestamp(seen) if isinstance(seen, str) else seen

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint.update(self.history())

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self.train(self.training)  # The loss and the metrics come in the mode they were saved in.
        if isinstance(self.output, PointOutput):
            self.output = PointOutput(copy.deepcopy(self.criterion))
        if self._trainer is None:  # A resumed `fit` has already noted its own data.
            self.restore_history(checkpoint)
        self.resumed_epochs = checkpoint["epoch"] + 1

    # Forecasting

    def predict_step(self, batch: TorchInferenceBatch, *args: Any, **kwargs: Any) -> Any:
        samples, n = self.pred_num_samples, self.pred_n
        if samples == 1 or self.pred_mc_dropout or n > self.pred_roll_size:
            return super().predict_step(batch, *args, **kwargs)
        # All samples come from one distribution, so the network runs once.
        output = roll_forward(lambda x: self(x).prediction, batch, n, self.output_chunk_length)
        at_once = max(DRAWS_AT_ONCE // output.numel(), 1)
        counts = (min(at_once, samples - done) for done in range(0, samples, at_once))
        draws = torch.cat([self._draw(output.repeat(count, 1, 1, 1)) for count in counts])
        return draws.unflatten(0, (samples, -1)), batch.series_schema, batch.pred_time

    def _get_batch_prediction(
        self, n: int, input_batch: TorchInferenceBatch, roll_size: int
    ) -> Tensor:
        if input_batch.future_covariates is not None:
            known = self.preparation.hide_unknown(input_batch.future_covariates)
            input_batch = input_batch.replace(future_covariates=known)
        return roll_forward(
            lambda x: self._produce_predict_output(x).prediction,
            input_batch,
            n,
            self.output_chunk_length,
            roll_size,
        )

    def _produce_predict_output(self, x: PLModuleInput) -> PLModuleOutput:
        output = self(x).prediction
        if self.predict_likelihood_parameters:
            return PLModuleOutput(self.likelihood.predict_likelihood_parameters(output))
        if (self.pred_num_samples or 1) > 1:
            return PLModuleOutput(self._draw(output))
        return PLModuleOutput(point_forecast(self.likelihood, output))

    def _draw(self, output: Tensor) -> Tensor:
        if isinstance(self.output, QuantileOutput):
            return self.output.sample(output)
        return self.likelihood.sample(output) if self.likelihood else output[..., 0]
