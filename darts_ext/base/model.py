"""The Darts model that all three architectures extend."""

import inspect
import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pytorch_lightning as pl
import torch
from darts.models.forecasting.torch_forecasting_model import MixedCovariatesTorchModel
from darts.utils.data import TorchInferenceDataset, TorchTrainingDataset
from darts.utils.likelihood_models.torch import QuantileRegression
from darts.utils.serialization import add_safe_globals

from darts_ext.adapters.datasets import (
    InferenceWindows,
    TrainingWindows,
    already_collated,
    training_origins,
)
from darts_ext.adapters.schema import Many, Schema
from darts_ext.adapters.season import season_length as infer_season_length
from darts_ext.adapters.windows import Windows, WindowShape
from darts_ext.base import training
from darts_ext.base.adaptation import Survey, adapt
from darts_ext.base.module import ForecastModule
from darts_ext.base.predictor import Predictor
from darts_ext.base.spec import Spec
from darts_ext.layers.network import Network

DEFAULT_QUANTILES = [0.1, 0.5, 0.9]
MAX_VALIDATION_ROWS = 2048
PREDICT_ROWS = 256


def check_sizes(**sizes: int) -> None:
    """Refuse, by name, any argument that is not a positive whole number."""
    for name, size in sizes.items():
        if not isinstance(size, int | np.integer) or size < 1:
            raise ValueError(f"`{name}` must be a whole number of at least 1, not {size!r}.")


class BaseModel(MixedCovariatesTorchModel):
    """A `TorchForecastingModel` that takes raw data and trains without tuning.

    A subclass names its `network_class`, and takes that network's keyword arguments in `__init__`.

    Parameters
    ----------
    season_length
        The steps in a season, for filling long gaps and for MASE. By default it follows from the
        frequency: a day for sub-daily data, a week for daily data, else a year.
    categorical_covariates
        The names of static or time-varying covariates that hold category codes. Static covariates
        that hold text need not be listed.
    known_ahead
        For future covariates, by name, how many steps from the origin they are known. Later steps
        are hidden, in training and in backtests too.
    horizon_weights
        The loss weight of each of the `output_chunk_length` steps.
    component_weights
        The loss weight of target components, by name. The others weigh 1.
    difference
        Whether to forecast the change from the last value, rather than from the window's mean.
    linear_path
        Whether a linear map from history to horizon runs beside the network.
    use_static_covariates
        Whether to use the static covariates that the series have.
    **kwargs
        The arguments of Darts' `TorchForecastingModel`. Without `likelihood` or `loss_fn`, the
        model forecasts the quantiles 0.1, 0.5 and 0.9. Without `n_epochs`, it sizes its own budget
        and stops early. Windows are always normalised, whatever `use_reversible_instance_norm` is.

    Attributes
    ----------
    schema
        The columns that the model was trained on.
    """

    network_class: ClassVar[type[Network]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        add_safe_globals([cls, cls.network_class])

    def __init__(
        self,
        *,
        season_length: int | None = None,
        categorical_covariates: Sequence[str] = (),
        known_ahead: Mapping[str, int] | None = None,
        horizon_weights: Sequence[float] | None = None,
        component_weights: Mapping[str, float] | None = None,
        difference: bool = False,
        linear_path: bool = True,
        use_static_covariates: bool = True,
        **kwargs: Any,
    ) -> None:
        params = self.model_params
        super().__init__(**self._extract_torch_model_params(**params))
        check_sizes(
            input_chunk_length=params["input_chunk_length"],
            output_chunk_length=params["output_chunk_length"],
            season_length=1 if season_length is None else season_length,
        )
        self.season_length = season_length
        self.categorical_covariates = list(categorical_covariates or ())
        self.known_ahead = dict(known_ahead or {})
        self.horizon_weights, self.component_weights = horizon_weights, component_weights
        self.difference, self.linear_path = difference, linear_path
        self._considers_static_covariates = use_static_covariates
        self._spec: dict[str, Any] | None = None

        module_params = self._extract_pl_module_params(**params)
        module_params.pop("use_reversible_instance_norm", None)
        if module_params.get("loss_fn") is None:
            module_params.pop("loss_fn", None)
            if module_params.get("likelihood") is None:
                module_params["likelihood"] = QuantileRegression(DEFAULT_QUANTILES)
        optimizer = {"lr": training.LEARNING_RATE}
        if module_params.setdefault("optimizer_cls", torch.optim.AdamW) is torch.optim.AdamW:
            optimizer["weight_decay"] = training.WEIGHT_DECAY
            # Lightning cannot clip the gradients of a fused optimiser under mixed precision.
            optimizer["fused"] = "precision" not in self.trainer_params
        module_params["optimizer_kwargs"] = optimizer | (params.get("optimizer_kwargs") or {})
        self.pl_module_params = module_params

    @property
    def schema(self) -> Schema | None:
        return self._spec and Spec.from_dict(self._spec).schema

    @property
    def supports_static_covariates(self) -> bool:
        return True

    @property
    def _shape(self) -> WindowShape:
        return WindowShape(
            self.input_chunk_length, self.output_chunk_length, self.output_chunk_shift
        )

    def _verify_static_covariates(self, static_covariates: Any) -> None:
        """Accept text, which `Schema` turns into categories."""

    def _verify_dtypes(self, ds_output: Any) -> None:
        """Accept any dtypes, since windows are read as float64."""

    # Training

    def _setup_for_fit_from_dataset(self, *args: Any, **kwargs: Any) -> Any:
        # The first dataset that Darts builds sets the schema, and validation data must follow it.
        self._pending_schema = self.schema if self.model_created else None
        try:
            return super()._setup_for_fit_from_dataset(*args, **kwargs)
        finally:
            del self._pending_schema

    def _build_train_dataset(
        self,
        series: Many,
        past_covariates: Many | None,
        future_covariates: Many | None,
        sample_weight: Many | str | None,
        max_samples_per_ts: int | None,
        stride: int = 1,
    ) -> TrainingWindows:
        data = (series, past_covariates, future_covariates)
        self._pending_schema = schema = getattr(self, "_pending_schema", None) or Schema.of(
            *data, use_static=self.uses_static_covariates, categorical=self.categorical_covariates
        )
        self.season_length = self.season_length or infer_season_length(series[0].freq)
        origins = training_origins(series, self._shape, stride, max_samples_per_ts)
        windows = Windows(
            *data,
            origins=origins,
            shape=self._shape,
            schema=schema,
            future_reach=self._reach(schema),
        )
        return TrainingWindows(windows, sample_weight, self.season_length)

    def _setup_for_train(
        self,
        train_dataset: TorchTrainingDataset,
        val_dataset: TorchTrainingDataset | None = None,
        trainer: pl.Trainer | None = None,
        epochs: int = 0,
        dataloader_kwargs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> dict[str, Any]:
        self._verify_train_dataset_type(train_dataset)
        loader = {"pin_memory": False}
        width = train_dataset[0].past_target.shape[1]
        if isinstance(train_dataset, TrainingWindows):
            loader["collate_fn"] = already_collated
            if val_dataset is None:
                train_dataset, val_dataset = train_dataset.split_tail()
        if isinstance(val_dataset, TrainingWindows):
            val_dataset = val_dataset.thinned(max(MAX_VALIDATION_ROWS // width, 64))
        if "batch_size" not in self.model_params:
            self.batch_size = training.default_batch_size(width)
        survey = None if self.model_created else Survey.of(train_dataset)
        if survey:
            self._spec = self._new_spec(survey).to_dict()

        chosen = self.trainer_params
        user = self.model_params.get("pl_trainer_kwargs") or {}
        limits = {"max_epochs", "max_steps", "limit_train_batches"} & user.keys()
        own_budget = not (trainer or epochs or limits or "n_epochs" in self.model_params)
        self.trainer_params = self._trainer_defaults() | chosen
        if own_budget:
            budget = training.default_budget(math.ceil(len(train_dataset) / self.batch_size))
            if "nr_epochs_val_period" in self.model_params or "check_val_every_n_epoch" in user:
                del budget["check_val_every_n_epoch"]
            epochs = budget["max_epochs"]
            self.trainer_params |= budget
        try:
            params = super()._setup_for_train(
                train_dataset,
                val_dataset,
                trainer=trainer,
                epochs=epochs,
                dataloader_kwargs=loader | (dataloader_kwargs or {}),
                **kwargs,
            )
        finally:
            self.trainer_params = chosen
        module = params["model"]
        module.loss_weights = self._loss_weights(module.spec.schema)
        stops = any(isinstance(c, pl.callbacks.EarlyStopping) for c in params["trainer"].callbacks)
        module.patience = training.PATIENCE if own_budget and not stops else None
        if survey:
            adapt(module, survey)
        module.train()
        return params

    def _train(self, *args: Any, **kwargs: Any) -> None:
        # The best weights are always kept, in memory, so no checkpoint has to be read back.
        super()._train(*args, **kwargs | {"load_best": False})
        self.model.eval()

    def _trainer_defaults(self) -> dict[str, Any]:
        # Apple's GPUs have no float64, in which windows are centred.
        return {
            "accelerator": "cuda" if torch.cuda.is_available() else "cpu",
            "precision": "32-true",
            "num_sanity_val_steps": 0,
            "enable_model_summary": False,
        }

    def _new_spec(self, survey: Survey) -> Spec:
        schema = survey.schema
        for name, steps in self.known_ahead.items():
            if name not in schema.future or not isinstance(steps, int) or steps < 0:
                raise ValueError(
                    f"`known_ahead` gives {name!r}: {steps!r}. Name one of the future covariates "
                    f"{schema.future}, with a whole number of steps from 0 up."
                )
        if unknown := set(self.categorical_covariates) - schema.categories.keys():
            raise ValueError(
                f"`categorical_covariates` names {sorted(unknown)}, but a dataset's samples have "
                "no names. Call `fit` with TimeSeries instead."
            )
        self.season_length = self.season_length or 1
        gappy = sorted({*survey.gappy(), *self.known_ahead})
        return Spec(
            schema, gappy, self.season_length, self.known_ahead, self.difference, self.linear_path
        )

    def _loss_weights(self, schema: Schema) -> torch.Tensor | None:
        if self.horizon_weights is None and not self.component_weights:
            return None
        named = self.component_weights or {}
        if unknown := [name for name in named if name not in schema.target]:
            raise ValueError(
                f"`component_weights` names {unknown}, but the target's components are "
                f"{schema.target}. Use those names."
            )
        steps = self.output_chunk_length
        by_step = np.ones(steps) if self.horizon_weights is None else np.array(self.horizon_weights)
        by_component = np.array([named.get(name, 1.0) for name in schema.target])
        if by_step.shape != (steps,):
            raise ValueError(f"`horizon_weights` needs one weight for each of the {steps} steps.")
        if not all((w >= 0).all() and 0 < w.sum() < np.inf for w in (by_step, by_component)):
            raise ValueError(
                "`horizon_weights` and `component_weights` must be 0 or more, and not all 0."
            )
        weights = np.outer(by_step, by_component)
        return torch.from_numpy(weights / weights.mean())

    def _create_model(self, train_sample: Any) -> ForecastModule:
        names = inspect.signature(self.network_class.__init__).parameters
        network_params = {name: self.model_params[name] for name in list(names)[2:]}
        return ForecastModule(
            network_class=self.network_class,
            network_params=network_params,
            spec=self._spec,
            **self.pl_module_params,
        )

    # Forecasting

    def _reach(self, schema: Schema) -> int | None:
        """Return how far ahead future covariates are read, if none is read to the end."""
        reaches = [self.known_ahead.get(name) for name in schema.future]
        return None if None in reaches else max(reaches, default=None)

    def _build_inference_dataset(
        self,
        n: int,
        series: Many,
        past_covariates: Many | None,
        future_covariates: Many | None,
        stride: int = 0,
        bounds: np.ndarray | None = None,
    ) -> InferenceWindows:
        check_sizes(n=n)
        origins = (
            [np.array([len(one)]) for one in series]
            if bounds is None
            else [np.arange(first, last + 1, stride) for first, last in bounds]
        )
        schema = self.model.spec.schema
        windows = Windows(
            series,
            past_covariates,
            future_covariates,
            origins=origins,
            shape=self._shape,
            schema=schema,
            n=n,
            future_reach=self._reach(schema),
        )
        return InferenceWindows(windows)

    def predict_from_dataset(
        self, n: int, dataset: TorchInferenceDataset, trainer: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        """Forecast each sample of a dataset, as `TorchForecastingModel` does."""
        hooks = (name for c in self.trainer_params.get("callbacks", ()) for name in vars(type(c)))
        if trainer is None and not any(name.startswith("on_predict") for name in hooks):
            settings = self._trainer_defaults() | self.trainer_params
            on_gpu = (
                settings["accelerator"] in ("auto", "gpu", "cuda") and torch.cuda.is_available()
            )
            shown = kwargs.get("verbose") if settings.get("enable_progress_bar", True) else False
            trainer = Predictor(torch.device("cuda" if on_gpu else "cpu"), shown)
        kept = self.trainer
        try:
            return super().predict_from_dataset(n, dataset, trainer, *args, **kwargs)
        finally:
            self.trainer = kept

    def _setup_for_predict(self, dataset: TorchInferenceDataset, **kwargs: Any) -> dict[str, Any]:
        loader = {"pin_memory": False}
        if isinstance(dataset, InferenceWindows):
            loader["collate_fn"] = already_collated
        kwargs["dataloader_kwargs"] = loader | (kwargs.get("dataloader_kwargs") or {})
        if self.model_created and "batch_size" not in self.model_params:
            kwargs["batch_size"] = kwargs.get("batch_size") or max(
                PREDICT_ROWS // self.output_dim, 1
            )
        return super()._setup_for_predict(dataset=dataset, **kwargs)

    def _predict(self, values_only: bool = False, **kwargs: Any) -> Any:
        dataset = kwargs["datamodule"].predict_dataset
        if not isinstance(dataset, InferenceWindows):
            return super()._predict(values_only=values_only, **kwargs)
        values, schemas, starts = super()._predict(values_only=True, **kwargs)
        if values_only:
            dtype = np.result_type(*{one.dtype for one in dataset.windows.series})
            return values.astype(dtype, copy=False), schemas, starts
        parameters = kwargs["predict_likelihood_parameters"]
        return dataset.forecast_series(
            values, self.likelihood.component_names if parameters else None
        )
