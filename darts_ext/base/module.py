"""The one Lightning module that trains and runs every network."""

import copy
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import pytorch_lightning as pl
import torch
from darts.models.forecasting.pl_forecasting_module import PLForecastingModule
from darts.utils.data.torch_datasets.utils import (
    PLModuleInput,
    PLModuleOutput,
    TorchInferenceBatch,
    TorchTrainingBatch,
)
from darts.utils.likelihood_models.torch import QuantileRegression
from torch import Tensor

from darts_ext.adapters.data.rolling import roll_forward
from darts_ext.adapters.fitted.internals import Internals
from darts_ext.adapters.likelihoods import point_forecast
from darts_ext.base.guess.forecaster import Forecaster
from darts_ext.base.heads.doubt import Doubt
from darts_ext.base.heads.head import Head
from darts_ext.base.heads.joint import Dependence
from darts_ext.base.heads.parametric import LikelihoodOutput, PointOutput
from darts_ext.base.heads.paths import sample_paths
from darts_ext.base.heads.quantiles import QuantileOutput
from darts_ext.base.heads.targets import Targets, holds
from darts_ext.base.inputs.frame import Frame, from_rows, to_rows
from darts_ext.base.inputs.gaps import with_outages
from darts_ext.base.inputs.preparation import Preparation
from darts_ext.base.spec import VERSION, Spec
from darts_ext.base.storage import migration
from darts_ext.base.train import budget
from darts_ext.base.train.averaging import BestAverage
from darts_ext.base.train.cuda_graph import Replay, is_replayable
from darts_ext.base.train.muon import Muon
from darts_ext.base.train.plan import Plan, Record
from darts_ext.base.train.progress import Progress
from darts_ext.layers.network import Network, NetworkOutput


class Member(NamedTuple):
    """One member's normalised forecast, `(batch, horizon, components, ...)`."""

    output: Tensor
    guess: Tensor
    solved: Tensor | None  # the first guess before training, if the output may be shrunk to it
    network: NetworkOutput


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
    plan, record
        What it has been told of the coming `fit`, and what it remembers of earlier ones.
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
        self.plan, self.record, self.resumed_epochs = Plan(), Record(), 0
        self.replay: Replay | None = None
        self.pred_seed, self._log_interval, self._replayable = 0, 1, False
        length, horizon = self.input_chunk_length, self.output_chunk_length
        schema = self.spec.schema
        self.preparation = Preparation(self.spec, length, horizon, self.output_chunk_shift)
        layout = self.preparation.layout(self.likelihood.num_parameters if self.likelihood else 1)
        build = partial(network_class, layout, **network_params)
        self.forecaster = Forecaster(build, layout, self.spec)
        self.output: Head
        if isinstance(self.likelihood, QuantileRegression):
            self.output = QuantileOutput(self.likelihood.quantiles, horizon, self.n_targets)
        elif self.likelihood:
            self.output = LikelihoodOutput(self.likelihood)
        else:
            self.output = PointOutput(copy.deepcopy(self.criterion))
        covariates = len(schema.past + schema.future + schema.static)
        self.doubt = Doubt(length, horizon, covariates, self.n_targets)
        self.dependence = Dependence(horizon, self.n_targets)

    def forward(self, x_in: PLModuleInput) -> PLModuleOutput:
        """Return float64 `(batch, horizon, components, parameters)` in the user's units."""
        return PLModuleOutput(self.forecast(x_in)[0])

    def forecast(
        self, x: PLModuleInput, members: Sequence[int] | None = None
    ) -> tuple[Tensor, Frame]:
        """Return the mean of the members' forecasts in the user's units, and its frame."""
        frame, found = self.run(x, members)
        output = _mean([self.shrunk(one.output, one.solved) for one in found])
        head, output = self.output, self.output.to_units(output, frame)
        if isinstance(head, QuantileOutput):
            # In the user's units, since a stretch on the log scale would be a power.
            factor = self.doubt(x, self.preparation)
            output = output if factor is None else frame.bound(head.stretched(output, factor))
        return output, frame

    def run(
        self, x: PLModuleInput, members: Sequence[int] | None = None, inspect: bool = False
    ) -> tuple[Frame, list[Member]]:
        """Return the windows' frame and some members' forecasts; by default those of all."""
        prepared, found = self.preparation(x, self.dtype), []
        members = range(self.spec.members) if members is None else members
        for guess, network, solved in self.forecaster(prepared, members, inspect):
            guess, correction = (from_rows(v, self.n_targets) for v in (guess, network.prediction))
            central = solved is not None and self.output.location is not None
            solved = from_rows(solved, self.n_targets) if central else None
            found.append(Member(self.output(guess, correction), guess, solved, network))
        return prepared.frame, found

    def shrunk(self, output: Tensor, solved: Tensor | None) -> Tensor:
        """Take back part of an output's departure from the closed form."""
        if solved is None:
            return output
        doubted = self.forecaster.doubted
        departure = (output[..., self.output.location] - solved).clamp(-doubted, doubted)
        return self.output.shifted(output, departure * (self.forecaster.share - 1))

    def hide_outliers(self, past_target: Tensor) -> Tensor:
        """Return `(batch, steps, components)` with NaN for what `forward` takes as missing."""
        return past_target.masked_fill(
            self.preparation.target.wild(past_target.double()), torch.nan
        )

    def internals(self, x_in: PLModuleInput) -> Internals:
        """Run one forward pass and return what the networks did, as their mean."""
        frame, members = self.run(x_in, inspect=True)
        internals = Internals.mean([one.network.internals for one in members])
        share = self.forecaster.share
        guess = _mean(
            [m.guess if m.solved is None else m.solved.lerp(m.guess, share) for m in members]
        )
        output = _mean([self.shrunk(one.output, one.solved) for one in members])
        forecast = point_forecast(self.likelihood, self.output.to_units(output, frame))
        level, guess = frame.restore(torch.stack([torch.zeros_like(guess), guess], -1)).unbind(-1)
        internals.linear, internals.rest = to_rows(guess - level), to_rows(forecast - guess)
        if internals.amplitudes is not None:
            internals.amplitudes = internals.amplitudes * to_rows(frame.spread)
        return internals

    # Training

    def targets(self, batch: TorchTrainingBatch, frame: Frame) -> Targets:
        """Return what a batch's forecasts are scored against."""
        floor = self.preparation.target.smallest_error
        return Targets.of(batch, frame, self.plan.loss_weights, floor)

    def losses(self, batch: TorchTrainingBatch) -> tuple[Tensor, Tensor]:
        """Return a training batch's loss, and that plus the penalties."""
        x, guide = batch.to_module_input().replace(future_target=None), self.plan.guide
        x = x.replace(past_target=with_outages(x.past_target, self.output_chunk_length))
        if guide:
            # Both passes drop the same units, so that only the swap tells them apart.
            with torch.random.fork_rng([self.device] * self.on_gpu):
                real_frame, real = self.run(x)
            x = guide.swap(x)
        frame, members = self.run(x)
        truth, weight, _, scale = self.targets(batch, frame)
        losses, penalties = [], [one.network.penalty for one in members]
        for index, one in enumerate(members):
            own = weight * ~holds(batch, index)
            losses.append(self.output.loss(one.output, frame, truth, own, scale))
            if guide:
                change = self._unitless(real[index].output, real_frame, scale)
                change = change - self._unitless(one.output, frame, scale)
                penalties.append(guide.weight * change.abs().sum(dim=-1).mean())
        self._update(self.train_metrics, batch, members[0].output, frame, weight)
        loss = _mean(losses)
        return loss, loss + sum(penalties) / len(members)

    def held_out(self, batch: TorchTrainingBatch) -> tuple[Frame, Targets, Tensor, Tensor | None]:
        """Forecast a validation batch with the members that never learnt it.

        Returns its frame and targets, the output before shrinking, and the closed form.
        """
        x = batch.to_module_input().replace(future_target=None)
        held = torch.stack([holds(batch, index, True) for index in range(self.spec.members)])
        rows = held.any(dim=2, keepdim=True)  # (members, batch, 1, 1)
        present = rows.flatten(1).any(dim=1).nonzero()[:, 0].tolist()
        frame, members = self.run(self.plan.guide.swap(x) if self.plan.guide else x, present)
        shares = (rows / rows.sum(dim=0))[present].to(self.dtype)
        output = (torch.stack([one.output for one in members]) * shares[..., None]).sum(dim=0)
        solved = [one.solved for one in members if one.solved is not None]
        targets = self.targets(batch, frame)
        targets = targets._replace(weight=targets.weight * held.any(dim=0))
        return frame, targets, output, (torch.stack(solved) * shares).sum(0) if solved else None

    def scores(self, batch: TorchTrainingBatch) -> tuple[Tensor, Tensor, int]:
        """Return a validation batch's loss and MASE, and how many values they are means of."""
        frame, (truth, weight, error_scale, scale), output, solved = self.held_out(batch)
        output, count = self.shrunk(output, solved), max(int(weight.count_nonzero()), 1)
        loss = self.output.loss(output, frame, truth, weight, scale) * weight.numel() / count
        forecast = point_forecast(self.likelihood, self.output.to_units(output, frame))
        mase = ((forecast - truth).abs() / error_scale * weight).sum() / weight.sum().clamp(1e-12)
        if self._trainer and self._trainer.evaluating | self._trainer.sanity_checking:
            self._update(self.val_metrics, batch, output, frame, weight)
        return loss, mase, count

    def _update(
        self, metrics: Any, batch: TorchTrainingBatch, output: Tensor, frame: Frame, weight: Tensor
    ) -> None:
        if len(metrics):
            forecast = point_forecast(self.likelihood, self.output.to_units(output.detach(), frame))
            complete = (weight > 0).any(dim=-1) & ~batch.future_target.isnan().any(dim=-1)
            metrics.update(forecast[complete], batch.future_target[complete].double())

    def _unitless(self, output: Tensor, frame: Frame, scale: Tensor) -> Tensor:
        """Return every parameter of a forecast in typical errors, as the loss is."""
        in_units = self.output.to_units(output, frame)
        if not isinstance(self.output, LikelihoodOutput):
            return in_units / scale[..., None]
        point = point_forecast(self.likelihood, in_units) / scale
        return torch.cat([point[..., None], output[..., 1:]], dim=-1)

    def training_step(self, batch: TorchTrainingBatch, index: int) -> Tensor:
        if self._replayable and not self.replay:
            self.replay = Replay(self, self.losses, batch)
        loss, total = (self.replay and self.replay.run(batch)) or self.losses(batch)
        if self.global_step % self._log_interval == 0:
            self.log("train_loss", loss, batch_size=len(batch.past_target), prog_bar=True)
        return total

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        if self.replay and not loss.requires_grad:
            self.replay.hand_over_gradients()
        else:
            super().backward(loss, *args, **kwargs)

    def validation_step(self, batch: TorchTrainingBatch, index: int) -> Tensor:
        loss, mase, count = self.scores(batch)
        found = {"val_loss": loss, "val_mase": mase}
        self.log_dict(found, batch_size=count, prog_bar=True, sync_dist=True)
        return loss

    def on_train_start(self) -> None:
        # Logging takes a tenth of a small step, so it is thinned where only our bar reads it.
        own = all(isinstance(c, BestAverage | Progress) for c in self.trainer.callbacks)
        self._log_interval = 10 if own and not (self.loggers or self.lr_scheduler_cls) else 1
        self.plan, self.replay = self.plan.on(self.device), None
        self._replayable = (
            bool(self.forecaster.network[0].replayable)
            and isinstance(self.output, QuantileOutput)
            and not (self.plan.guide or len(self.train_metrics))
            and is_replayable(self.trainer, self)
        )

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"replay": None}

    def on_train_end(self) -> None:
        self.replay = None  # It points at weights that are about to leave the GPU.

    def configure_callbacks(self) -> list[pl.Callback]:
        fitting = self.trainer.state.fn == "fit"
        return [BestAverage(self.plan.patience, self.plan.to_beat)] if fitting else []

    def configure_optimizers(self) -> Any:
        chosen, own = self.optimizer_kwargs, dict[str, Any]()
        if self.optimizer_cls in (Muon, torch.optim.AdamW) and "foreach" not in chosen:
            # Lightning cannot clip the gradients of a fused optimiser under mixed precision.
            own["fused"] = "mixed" not in self.trainer.precision
        if self.optimizer_cls is Muon:
            own["hidden"] = self.forecaster.network
        self.optimizer_kwargs = own | chosen
        optimizer = super().configure_optimizers()
        self.optimizer_kwargs = chosen
        if self.lr_scheduler_cls is not None:
            return optimizer
        steps, pace = self.trainer.estimated_stepping_batches, self.plan.pace
        # A function is left out of checkpoints, so a resumed run may be given more epochs.
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: budget.warm_up_cosine(step, steps, pace)
        )
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]

    def configure_gradient_clipping(
        self,
        optimizer: torch.optim.Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        if gradient_clip_val is not None or gradient_clip_algorithm is not None:
            limit = budget.GRADIENT_CLIP if gradient_clip_val is None else gradient_clip_val
            self.clip_gradients(optimizer, limit, gradient_clip_algorithm)
        else:  # On the CPU, torch's default takes one tensor at a time.
            weights = [weight for group in optimizer.param_groups for weight in group["params"]]
            torch.nn.utils.clip_grad_norm_(weights, budget.GRADIENT_CLIP, foreach=True)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, index: int = 0) -> Any:
        # Lightning would copy the batch field by field, even to where it already is.
        on_cpu = device.type == "cpu"
        return batch if on_cpu else super().transfer_batch_to_device(batch, device, index)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        if self.plan.conclude:  # so that a checkpoint forecasts as the finished model would
            before = copy.deepcopy(self.state_dict())
            self.plan.conclude(self)
            checkpoint["state_dict"] = copy.deepcopy(self.state_dict())
            self.load_state_dict(before)
        checkpoint.update(self.record.to_dict(), format=VERSION)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        migration.upgrade_checkpoint(checkpoint, self.state_dict())
        self.train(self.training)  # The loss and the metrics come in the mode they were saved in.
        if isinstance(self.output, PointOutput):
            self.output = PointOutput(copy.deepcopy(self.criterion))
        if self._trainer is None:  # A resumed `fit` has already noted its own data.
            self.record = Record.from_dict(checkpoint)
        self.resumed_epochs = checkpoint["epoch"] + 1

    # Forecasting

    def set_predict_parameters(self, n: int, num_samples: int, **kwargs: Any) -> None:
        super().set_predict_parameters(n=n, num_samples=num_samples, **kwargs)
        self.pred_seed = int(torch.randint(2**62, ())) if num_samples > 1 else 0

    def predict_step(self, batch: TorchInferenceBatch, *args: Any, **kwargs: Any) -> Any:
        if self.pred_num_samples == 1:
            return super().predict_step(batch, *args, **kwargs)
        paths = sample_paths(
            self.forecast,
            self.output,
            self.dependence,
            self._within_reach(batch),
            samples=self.pred_num_samples,
            n=self.pred_n,
            roll_size=self.pred_roll_size,
            varies=self.pred_mc_dropout,
            seed=self.pred_seed,
        )
        return paths, batch.series_schema, batch.pred_time

    def _get_batch_prediction(
        self, n: int, input_batch: TorchInferenceBatch, roll_size: int
    ) -> Tensor:
        return roll_forward(
            lambda x: self._produce_predict_output(x).prediction,
            self._within_reach(input_batch),
            n,
            self.output_chunk_length,
            roll_size,
        )

    def _within_reach(self, batch: TorchInferenceBatch) -> TorchInferenceBatch:
        if batch.future_covariates is None:
            return batch
        return batch.replace(
            future_covariates=self.preparation.hide_unknown(batch.future_covariates)
        )

    def _produce_predict_output(self, x: PLModuleInput) -> PLModuleOutput:
        output = self(x).prediction
        if self.predict_likelihood_parameters:
            return PLModuleOutput(self.likelihood.predict_likelihood_parameters(output))
        return PLModuleOutput(point_forecast(self.likelihood, output))


def _mean(values: list[Tensor]) -> Tensor:
    return values[0] if len(values) == 1 else torch.stack(values).mean(dim=0)
