"""The Darts model that all three architectures extend."""

import inspect
import math
import os
from collections.abc import Mapping, Sequence
from functools import wraps
from typing import Any, ClassVar

import pytorch_lightning as pl
from darts.utils.data import TorchInferenceDataset, TorchTrainingDataset
from darts.utils.serialization import add_safe_globals

from darts_ext.adapters.data.inference_set import InferenceWindows
from darts_ext.adapters.data.training_set import TrainingWindows, collate
from darts_ext.base.arguments import (
    check_forecast_size,
    check_known_ahead,
    check_window,
    loss_weights,
    module_arguments,
    plain_values,
)
from darts_ext.base.guess.closed_form import Survey, adapt
from darts_ext.base.module import ForecastModule
from darts_ext.base.predictor import PREDICT_ROWS, runner_for
from darts_ext.base.spec import Spec
from darts_ext.base.storage.saving import SavableModel
from darts_ext.base.train import averaging, plan
from darts_ext.base.train.guidance import DEFAULT_WEIGHT, Guide, Spurious, read_marks
from darts_ext.layers.network import Network


class BaseModel(SavableModel):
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
    spurious
        Inputs that the model must not rely on: covariates by name, or a mapping from a name to its
        lags, where -1 is the last input step. Training then penalises their effect on the forecast.
    spurious_weight
        The size of that penalty, relative to the loss.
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
        The columns that the model was trained on; None before `fit`.
    seen_until
        The latest time in any target that it was trained or validated on; None before `fit`.
    """

    network_class: ClassVar[type[Network]]
    trainer: pl.Trainer | None
    load_ckpt_path: str | None

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        add_safe_globals([cls, cls.network_class])

    def __init__(
        self,
        *,
        season_length: int | None = None,
        categorical_covariates: str | Sequence[str] | None = None,
        known_ahead: Mapping[str, int] | None = None,
        horizon_weights: Sequence[float] | None = None,
        component_weights: Mapping[str, float] | None = None,
        spurious: Spurious | None = None,
        spurious_weight: float = DEFAULT_WEIGHT,
        difference: bool = False,
        linear_path: bool = True,
        use_static_covariates: bool = True,
        **kwargs: Any,
    ) -> None:
        check_window(self.model_params)
        self.model_params.update(plain_values(self.model_params))
        given = {name: value for name, value in self.model_params.items() if value is not None}
        super().__init__(**self._extract_torch_model_params(**given))
        self.pl_module_params = module_arguments(self._extract_pl_module_params(**given))
        names = () if categorical_covariates is None else categorical_covariates
        self.categorical_covariates = [names] if isinstance(names, str) else list(names)
        self.known_ahead = dict(known_ahead or {})
        self.horizon_weights, self.component_weights = horizon_weights, component_weights
        self.spurious_weight = given.get("spurious_weight", DEFAULT_WEIGHT)
        self.spurious = read_marks(spurious, self.spurious_weight)
        if "spurious" in given:  # Safe loading refuses a range.
            self.model_params["spurious"] = self.spurious
        self.difference, self.linear_path = bool(difference), bool(given.get("linear_path", True))
        self._considers_static_covariates = given.get("use_static_covariates", True)
        self._spec = {}
        self._automatic = {
            n: getattr(self, n) for n in ("n_epochs", "batch_size") if n not in given
        }

    def _was_set(self, name: str) -> bool:
        """Return whether the user chose `n_epochs` or `batch_size`, at creation or since."""
        return getattr(self, name) != self._automatic.get(name)

    # Training

    fit = plan.guarded(SavableModel.fit)
    fit_from_dataset = plan.guarded(SavableModel.fit_from_dataset)
    lr_find = plan.guarded(SavableModel.lr_find)

    def _setup_for_train(
        self,
        train_dataset: TorchTrainingDataset,
        val_dataset: TorchTrainingDataset | None = None,
        trainer: pl.Trainer | None = None,
        verbose: bool | None = None,
        epochs: int = 0,
        dataloader_kwargs: dict[str, Any] | None = None,
        load_best: bool = False,
    ) -> dict[str, Any]:
        self._verify_train_dataset_type(train_dataset)
        loader = {"pin_memory": False, "collate_fn": collate, **(dataloader_kwargs or {})}
        whole = "sampler" in loader  # A sampler counts on every sample being there.
        train, validation = plan.choose_samples(train_dataset, val_dataset, not whole)
        if not self._was_set("batch_size"):
            size = averaging.default_batch_size(train[0].past_target.shape[1])
            self.batch_size, self._automatic = size, self._automatic | {"batch_size": size}
        survey = None if self.model_created else Survey.of(train)
        if survey:
            self._spec = self._new_spec(survey).to_dict()

        own_budget = trainer is None and plan.has_own_budget(self, epochs)
        size = loader.get("batch_size", self.batch_size)
        batches = math.ceil(len(train) / size)
        trainer = trainer or plan.new_trainer(self, epochs, batches, bool(validation), verbose)
        plan.check_precision(trainer)
        if own_budget and not whole:
            train = plan.sampling_pool(train, size)
        params = super()._setup_for_train(train, validation, trainer, dataloader_kwargs=loader)

        module, steps = params["model"], self.output_chunk_length
        module.loss_weights = loss_weights(
            self.horizon_weights, self.component_weights, steps, module.spec.schema.target
        )
        module.guide = Guide.of(self.spurious, self.spurious_weight, module, train)
        module.separate_windows = plan.separate_windows(validation, steps)
        stops = plan.restart_early_stopping(trainer)
        module.patience = averaging.PATIENCE if own_budget and not stops else None
        if survey:
            adapt(module, survey)
        module.train()
        return params | {"load_best": load_best}

    def _train(
        self, trainer: pl.Trainer, model: ForecastModule, datamodule: Any, load_best: bool = False
    ) -> None:
        checkpoint, self.load_ckpt_path = self.load_ckpt_path, None
        self._fit_called = True
        with plan.keeping_progress(self, model, trainer):
            for dataset in (datamodule.train_dataset, datamodule.val_dataset):
                if isinstance(dataset, TrainingWindows):
                    model.note_seen(dataset.windows.series)
            if self._requires_training:
                if isinstance(datamodule.train_dataset, TrainingWindows):
                    model.preparation.admit(datamodule.train_dataset.error_scales)
                trainer.fit(model, datamodule=datamodule, ckpt_path=checkpoint)
            if load_best:
                plan.load_users_best(self, model, trainer)

    def _new_spec(self, survey: Survey) -> Spec:
        schema = survey.schema
        check_known_ahead(self.known_ahead, schema.future)
        if unknown := set(self.categorical_covariates) - schema.categories.keys():
            raise ValueError(
                f"`categorical_covariates` names {sorted(unknown)}, but a dataset's samples have "
                "no names. Call `fit` with TimeSeries instead."
            )
        known_ahead = {name: int(steps) for name, steps in self.known_ahead.items()}
        season = int(self.season_length or getattr(survey.sample, "season", 1))
        gappy = sorted({*survey.gappy(), *known_ahead})
        options = (self.difference, self.linear_path, survey.dtype)
        return Spec(schema, gappy, season, known_ahead, *options)

    def _create_model(self, train_sample: Any) -> ForecastModule:
        names = inspect.signature(self.network_class.__init__).parameters
        network_params = {name: self.model_params[name] for name in list(names)[2:]}
        return ForecastModule(
            network_class=self.network_class,
            network_params=network_params,
            spec=self._spec,
            **self.pl_module_params,
        )

    def to_onnx(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        precision: str = "float32",
        dtype: str | None = None,
        **kwargs: Any,
    ) -> None:
        """Write one ONNX file that maps raw windows, in any number, to forecasts in their units.

        It needs the `onnx` extra.

        Parameters
        ----------
        path
            The file to create or replace. By default one named after the model and the time.
        precision
            The number format of the network: ``"float32"``, ``"float16"`` or ``"int8"``.
        dtype
            That of the inputs and the output: ``"float32"`` or ``"float64"``. By default the
            training target's, as in Darts.
        **kwargs
            Further arguments of `torch.onnx.export`.
        """
        from darts_ext.export.file import to_onnx

        to_onnx(self, path or f"{self._default_save_path()}.onnx", precision, dtype, **kwargs)

    # Forecasting

    # Seeding torch takes a fifth of a forecast's time, so it is done once, and only for a draw.
    predict = SavableModel.predict.__wrapped__

    @wraps(SavableModel.predict_from_dataset)
    def predict_from_dataset(
        self, n: int, dataset: TorchInferenceDataset, trainer: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        runner, kept = runner_for(self, trainer, kwargs.get("verbose")), self.trainer
        draws = args or kwargs.get("num_samples", 1) != 1 or kwargs.get("mc_dropout")
        run = SavableModel.predict_from_dataset
        try:
            return (run if draws else run.__wrapped__)(self, n, dataset, runner, *args, **kwargs)
        finally:
            self.trainer = kept

    def _setup_for_predict(self, dataset: TorchInferenceDataset, **kwargs: Any) -> dict[str, Any]:
        loader = {"pin_memory": False, "collate_fn": collate}
        kwargs["dataloader_kwargs"] = loader | (kwargs.get("dataloader_kwargs") or {})
        if self.model_created:
            width = self.output_dim
            check_forecast_size(len(dataset), kwargs["n"], width, kwargs.get("num_samples", 1))
            if not (kwargs.get("batch_size") or self._was_set("batch_size")):
                kwargs["batch_size"] = max(PREDICT_ROWS // width, 1)
        return super()._setup_for_predict(dataset=dataset, **kwargs)

    def _predict(self, values_only: bool = False, **kwargs: Any) -> Any:
        dataset = kwargs["datamodule"].predict_dataset
        if not isinstance(dataset, InferenceWindows):
            return super()._predict(values_only=values_only, **kwargs)
        values, schemas, starts = super()._predict(values_only=True, **kwargs)
        if values_only:
            return values.astype(dataset.windows.dtype, copy=False), schemas, starts
        parameters = kwargs["predict_likelihood_parameters"]
        return dataset.forecast_series(
            values, self.likelihood.component_names if parameters else None
        )
