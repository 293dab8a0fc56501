"""The Darts model that all three architectures extend."""

import copy
import inspect
import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pytorch_lightning as pl
import torch
from darts.dataprocessing.encoders import SequentialEncoder
from darts.models.forecasting.pl_forecasting_module import PLForecastingModule
from darts.models.forecasting.torch_forecasting_model import (
    MixedCovariatesTorchModel,
    TorchForecastingModel,
)
from darts.typing import TimeSeriesLike
from darts.utils.data import TorchInferenceDataset, TorchTrainingDataset
from darts.utils.data.torch_datasets.utils import _train_sample_from_shapes
from darts.utils.likelihood_models.torch import QuantileRegression
from darts.utils.serialization import add_safe_globals
from pytorch_lightning.loggers import TensorBoardLogger

from darts_ext.adapters.data.calendar import cycles_of, with_calendar
from darts_ext.adapters.data.inference_set import InferenceWindows
from darts_ext.adapters.data.reading import Reader
from darts_ext.adapters.data.schema import Many, Schema
from darts_ext.adapters.data.training_set import TrainingWindows, collate
from darts_ext.adapters.data.windows import WindowShape
from darts_ext.adapters.encoders import named_encoders
from darts_ext.adapters.first_origins import from_full_windows
from darts_ext.adapters.fitted.model_data import as_list, check_fitted
from darts_ext.adapters.likelihoods import check_support
from darts_ext.base import arguments, predictor
from darts_ext.base.fit_summary import FitSummary, summarise
from darts_ext.base.inputs.notices import warn_of_inputs
from darts_ext.base.inputs.survey import Survey
from darts_ext.base.module import ForecastModule
from darts_ext.base.spec import VERSION, Spec
from darts_ext.base.storage import pickled, portable, snapshot
from darts_ext.base.storage.migration import check_version
from darts_ext.base.train import budget, closed_form, steps
from darts_ext.base.train.guidance import DEFAULT_WEIGHT, Guide, Spurious, read_marks
from darts_ext.base.train.plan import Plan
from darts_ext.base.train.progress import guarded
from darts_ext.base.train.trainer import (
    check_precision,
    new_trainer,
    restart_early_stopping,
    users_best,
    users_limits,
)
from darts_ext.base.update import updated
from darts_ext.encoders import as_custom_encoders
from darts_ext.layers.network import Network

StrPath = str | os.PathLike[str]
_SHARED_ARGUMENTS = "**kwargs\n    The arguments that all the models share.\n"


class BaseModel(MixedCovariatesTorchModel):
    """A `TorchForecastingModel` that takes raw data and trains without tuning.

    A subclass names its `network_class`, and takes that network's keyword arguments in `__init__`.

    Parameters
    ----------
    bounds
        The lowest and highest forecast: ``(low, high)`` with None for an open side, None for no
        bounds, or a mapping from component names to those. With ``"auto"``, a component that was
        never negative in training gets no negative forecast unless its input window is negative.
    calendar
        Whether to add the time of day, the day of the week and the time of year as future
        covariates. Each is added if the training data goes through it twice. By default they are,
        unless you set the length of training or encode times yourself with `add_encoders`.
    members
        How many networks to train and average, each holding out other stretches of time. By
        default up to three, fewer for large data, and one if you set the length of training.
    season_length
        The steps in a season. By default it follows from the frequency: a day for sub-daily data,
        a week for daily data, else a year.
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
    """

    network_class: ClassVar[type[Network]]
    model: Any
    training_series: Any
    trainer: pl.Trainer | None
    load_ckpt_path: str | None
    _preset: Mapping[str, Any] = {}  # the arguments that a subclass passed on of its own
    _cycles: Sequence[str] = ()
    _least_input = 1

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        add_safe_globals([cls, cls.network_class])
        if "__init__" in vars(cls):
            cls.__init__ = arguments.recording(cls.__init__)  # type: ignore[method-assign]
        if cls.__doc__ and BaseModel.__doc__:
            shared = BaseModel.__doc__.partition("----------\n")[2].rstrip() + "\n"
            cls.__doc__ = cls.__doc__.replace(_SHARED_ARGUMENTS, shared)

    def __init__(
        self,
        *,
        bounds: arguments.Bounds = "auto",
        calendar: bool | None = None,
        members: int | None = None,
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
        outer = self.model_params
        self._preset = {
            n: v for n, v in self._preset.items() if n not in outer or v is not outer[n]
        }
        arguments.check_window(self._arguments)
        outer.update(arguments.plain_values(outer))
        self._preset |= arguments.plain_values(self._preset)
        given = {name: value for name, value in self._arguments.items() if value is not None}
        constructors = [base.__init__ for base in (*type(self).__mro__, PLForecastingModule)]  # type: ignore[misc]
        known = {name for one in constructors for name in inspect.signature(one).parameters}
        arguments.check_names(type(self).__name__, given, known)
        super().__init__(**self._extract_torch_model_params(**given))
        self.pl_module_params = arguments.module_arguments(self._extract_pl_module_params(**given))
        names = () if categorical_covariates is None else categorical_covariates
        self.categorical_covariates = [names] if isinstance(names, str) else list(names)
        self.horizon_weights, self.component_weights = horizon_weights, component_weights
        self.spurious_weight = given.get("spurious_weight", DEFAULT_WEIGHT)
        self.spurious = read_marks(spurious, self.spurious_weight)
        for noted in (self.model_params, self._preset):
            if noted.get("spurious") is not None:  # Safe loading refuses a range.
                noted["spurious"] = self.spurious
        self.difference, self.linear_path = bool(difference), bool(given.get("linear_path", True))
        self._considers_static_covariates = given.get("use_static_covariates", True)
        self._spec: dict[str, Any] = {}  # for the next module that is built
        self._automatic = {
            n: getattr(self, n) for n in ("n_epochs", "batch_size") if n not in given
        }

    @property
    def schema(self) -> Schema | None:
        """The columns that the model was trained on; None before `fit`."""
        return self.model.spec.schema if self.model_created else None

    @property
    def seen_until(self) -> pd.Timestamp | int | None:
        """The latest time in any target that it has learnt from; None before `fit`."""
        return self.model.record.seen_until if self.model_created else None

    @property
    def fit_summary(self) -> FitSummary | None:
        """What the latest `fit` decided and measured, in a few lines; None before `fit`."""
        return FitSummary(self.model.record.summary) if self.model_created else None

    @property
    def season_length(self) -> int | None:
        """The steps in a season. Unless it was given, it is None before `fit`."""
        if self.model_created:
            return self.model.spec.season_length
        return self._arguments.get("season_length")

    @property
    def known_ahead(self) -> dict[str, int]:
        """For some future covariates, the steps from the origin that the model reads."""
        if self.model_created:
            return dict(self.model.spec.known_ahead)
        return dict(self._arguments.get("known_ahead") or {})

    @property
    def min_input_chunk_length(self) -> int:
        """The shortest history that it forecasts from. `input_chunk_length` is the longest."""
        return self._least_input

    @property
    def supports_static_covariates(self) -> bool:
        return True

    @property
    def _arguments(self) -> dict[str, Any]:
        return {**self.model_params, **self._preset}

    def _was_set(self, name: str) -> bool:
        """Return whether the user chose `n_epochs` or `batch_size`, at creation or since."""
        return getattr(self, name) != self._automatic.get(name)

    # Reading TimeSeries

    @property
    def _reader(self) -> Reader:
        shape = self.input_chunk_length, self.output_chunk_length, self.output_chunk_shift
        return Reader(
            WindowShape(*shape, least=1),
            self.schema,
            self.known_ahead,
            self.categorical_covariates,
            self.uses_static_covariates,
            self._cycles,
        )

    def initialize_encoders(self, default: bool = False) -> SequentialEncoder:
        """Build the encoders of `add_encoders`, which here also takes ``"holidays"``."""
        if default:
            return super().initialize_encoders(default)
        return named_encoders(self, as_custom_encoders(self.add_encoders), self._cycles)

    def generate_predict_encodings(
        self, n: int, series: Any, past_covariates: Any = None, future_covariates: Any = None
    ) -> Any:
        """Return the covariates for `predict` with the encoders' columns, as Darts does."""
        future = self._reader.padded(n, future_covariates, self.encoders.future_components)
        return super().generate_predict_encodings(n, series, past_covariates, future)

    def generate_fit_predict_encodings(
        self, n: int, series: Any, past_covariates: Any = None, future_covariates: Any = None
    ) -> Any:
        """Return the covariates for many origins with the encoders' columns, as Darts does."""
        future = self._reader.padded(n, future_covariates, self.encoders.future_components)
        return super().generate_fit_predict_encodings(n, series, past_covariates, future)

    def _build_train_dataset(
        self,
        series: Many,
        past_covariates: Many | None,
        future_covariates: Many | None,
        sample_weight: Many | str | None,
        max_samples_per_ts: int | None,
        stride: int = 1,
    ) -> TrainingWindows:
        check_support(self.likelihood, series)
        data = series, past_covariates, future_covariates
        return self._reader.training_set(
            data, sample_weight, self.season_length, stride, max_samples_per_ts
        )

    def _build_inference_dataset(
        self,
        n: int,
        series: Many,
        past_covariates: Many | None,
        future_covariates: Many | None,
        stride: int = 0,
        bounds: np.ndarray | None = None,
    ) -> InferenceWindows:
        arguments.check_sizes(n=n)
        origins = (
            [np.array([len(one)]) for one in series]
            if bounds is None
            else [np.arange(first, last + 1, stride) for first, last in bounds]
        )
        arguments.check_forecast_size(sum(map(len, origins)), n, self.output_dim, 1)
        dataset = self._reader.inference_set(
            (series, past_covariates, future_covariates), origins, n
        )
        encoded = (
            [name for names in self.encoders.components for name in names] if self.encoders else []
        )
        warn_of_inputs(dataset.windows, self.model.preparation, encoded)
        return dataset

    def _verify_static_covariates(self, static_covariates: Any) -> None:
        """Accept text, which `Schema` turns into categories."""

    def _verify_dtypes(self, ds_output: Any) -> None:
        """Accept any dtypes, since windows are read as float64."""

    # Training. Darts calls the next three methods in turn.

    fit = guarded(MixedCovariatesTorchModel.fit)
    fit_from_dataset = guarded(MixedCovariatesTorchModel.fit_from_dataset)
    lr_find = guarded(MixedCovariatesTorchModel.lr_find)

    def _setup_for_fit_from_dataset(self, **kwargs: Any) -> Any:
        """Choose the calendar, and let Darts add the encoders' columns and build the datasets."""
        data: dict[str, Any] = {
            k: as_list(k, v) for k, v in kwargs.items() if k.endswith(("series", "covariates"))
        }
        if not self.model_created:
            own = {"cyclic", "datetime_attribute", "transformer"} & set(self.add_encoders or ())
            if (wanted := self._arguments.get("calendar")) is None:
                wanted = not (own or kwargs.get("trainer") or self._epochs(kwargs.get("epochs", 0)))
            self._cycles = cycles_of(data["series"]) if wanted else []
        return super()._setup_for_fit_from_dataset(**kwargs | data)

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
        """Hold data out, build the module and its Trainer, and hand the module its plan."""
        self._verify_train_dataset_type(train_dataset)
        first, train, validation = not self.model_created, train_dataset, val_dataset
        loader = {"pin_memory": False, "collate_fn": collate, **(dataloader_kwargs or {})}
        length = self._epochs(epochs) if trainer is None else -1
        components = train[0].past_target.shape[1]
        size = self._batch_size(components, loader)
        own = budget.Budget.of(len(train), components, size)

        members = self._members(own.steps if length is None else None)
        if "sampler" not in loader:  # A sampler counts on every sample being there.
            folds = None if first else self.model.record.folds
            train, validation = steps.hold_out(train, validation, members, folds)
        survey = Survey.of(train)
        if first:
            self._spec = self._new_spec(survey, members).to_dict()
        elif isinstance(train, TrainingWindows):
            self.model = self._grown(survey.schema)

        rounds = steps.in_each_round(validation)
        trainer = trainer or new_trainer(self, self._arguments, length, own, bool(rounds), verbose)
        check_precision(trainer)
        pool = train if length or "sampler" in loader else steps.sampling_pool(train, size)
        params = super()._setup_for_train(pool, rounds, trainer, dataloader_kwargs=loader)

        module, stops = params["model"], restart_early_stopping(trainer)
        module.plan = replace(
            self._plan(module, train),
            patience=budget.PATIENCE if length is None and not stops else None,
            conclude=steps.conclusion(train, validation, self.output_chunk_length, first),
        )
        if first:
            closed_form.solve(module, survey)
        module.train()
        own_budget = length is None and not self.load_ckpt_path
        return params | {
            "load_best": load_best,
            "setup": steps.Setup(train, survey, first, own_budget),
        }

    def _train(
        self,
        trainer: pl.Trainer,
        model: ForecastModule,
        datamodule: Any,
        load_best: bool,
        setup: steps.Setup,
    ) -> None:
        """Train, conclude from the held-out data, and keep the module if that was worth it."""
        checkpoint, self.load_ckpt_path = self.load_ckpt_path, None
        self._fit_called, validation, conclude = True, datamodule.val_dataset, model.plan.conclude
        assert conclude is not None

        def keep() -> None:
            self.model, self.trainer = model, trainer

        model.cpu()  # `predict` may have left it on a GPU, and the survey is not there.
        with steps.keeping_progress(model, trainer, setup.survey, keep) as changed:
            outgrown = not setup.first and closed_form.admit(model, setup.survey)
            if setup.own_budget and not setup.first:
                model.plan = steps.defended(model, len(setup.train), validation, outgrown)
            model.record = steps.noted(model.record, setup.train, validation)
            if self._requires_training:
                trainer.fit(model.train(), datamodule=datamodule, ckpt_path=checkpoint)
            if load_best and (path := users_best(trainer)):
                best = self._load_from_checkpoint(path, trusted=True)
                model.load_state_dict(model.state_dict() | dict(best.named_parameters()))
            learnt = changed()
            measured = conclude(model) if learnt else None
            lines = summarise(
                model, setup.train, conclude.evidence, measured, trainer.global_step, learnt
            )
            model.record = replace(model.record, summary=lines)

    def _epochs(self, epochs: int) -> int | None:
        """Return the epochs that the user set: -1 for `max_steps` alone, None for no limit."""
        limits = users_limits(self._arguments)
        if epochs or self._was_set("n_epochs"):
            return epochs or self.n_epochs
        return limits.get("max_epochs", -1 if "max_steps" in limits else None)

    def _batch_size(self, components: int, loader: Mapping[str, Any]) -> int:
        if not self._was_set("batch_size"):
            size = budget.default_batch_size(components)
            self.batch_size, self._automatic = size, self._automatic | {"batch_size": size}
        return loader.get("batch_size", self.batch_size)

    def _members(self, n_steps: int | None) -> int:
        """Return how many networks to train. `n_steps` is None if the user set the budget."""
        if self.model_created:
            return self.model.spec.members
        window = self.input_chunk_length + self.output_chunk_length
        default = 1 if n_steps is None else budget.default_members(n_steps, window)
        return self._arguments.get("members") or default

    def _new_spec(self, survey: Survey, members: int) -> Spec:
        schema = survey.schema
        survey.check(self.categorical_covariates)
        known_ahead = self._reader.checked_reach(schema)
        spec = Spec(
            schema,
            gappy=sorted({*survey.gappy(), *known_ahead}),
            season_length=int(self.season_length or getattr(survey.sample, "season", 1)),
            known_ahead=known_ahead,
            difference=self.difference,
            linear_path=self.linear_path,
            dtype=survey.dtype,
            version=VERSION,
            members=members,
            bounds=arguments.read_bounds(self._arguments.get("bounds", "auto"), schema.target),
        )
        if not isinstance(self.likelihood, QuantileRegression):
            return spec
        return closed_form.choose_scale(spec, self._reader.shape, survey)

    def _grown(self, schema: Schema) -> ForecastModule:
        """Return the module, or a copy with room for the categories that `schema` adds."""
        old = self.model
        if schema == old.spec.schema:
            return old
        return snapshot.transplant(old, self._create_model(None, old.spec.grown(schema).to_dict()))

    def _plan(self, module: ForecastModule, train: TorchTrainingDataset) -> Plan:
        """Return the plan for the loss that the user asked for."""
        schema, shape = module.spec.schema, self._reader.shape
        weights = self.horizon_weights, self.component_weights, shape.output, schema.target
        guide = Guide.of(self.spurious, self.spurious_weight, schema, shape, train)
        return Plan(arguments.loss_weights(*weights), guide)

    def _create_model(
        self, train_sample: Any, spec: dict[str, Any] | None = None
    ) -> ForecastModule:
        names = inspect.signature(self.network_class.__init__).parameters
        network_params = {name: self._arguments[name] for name in list(names)[2:]}
        return ForecastModule(
            network_class=self.network_class,
            network_params=network_params,
            spec=spec or self._spec,
            **self.pl_module_params,
        )

    def update(
        self,
        series: TimeSeriesLike,
        past_covariates: TimeSeriesLike | None = None,
        future_covariates: TimeSeriesLike | None = None,
    ) -> Self:
        """Take in the data that has arrived since `seen_until`. This is the daily routine.

        The forecasts of the new values are scored, and the intervals recalibrated on them, the
        newest counting most. Then a copy is trained a little more, and its weights are taken only
        if they forecast the newest values better, which neither has been trained on. Data with
        nothing new changes nothing, and nor does a call that fails.

        Parameters
        ----------
        series
            The target or targets up to now, with their history. With under ten output chunks of
            it, only the intervals change.
        past_covariates, future_covariates
            As for `fit`.

        Returns
        -------
        BaseModel
            The model itself.
        """
        check_fitted(self)
        given = {
            "series": series,
            "past_covariates": past_covariates,
            "future_covariates": future_covariates,
        }
        targets, past, future = (as_list(name, value) for name, value in given.items())
        assert targets is not None
        if not steps.has_news(self.model.record, targets):
            return self
        if self.encoders and self.encoders.encoding_available:
            past, future = self.generate_fit_encodings(targets, past, future)
        data = self._build_train_dataset(targets, past, future, None, None)
        with predictor.SHARED_STATE, torch.random.fork_rng():
            torch.manual_seed(data.newest % 2**32)
            grown = self._grown(data.windows.schema)
            module = updated(grown, data, self._plan(grown, data))
        self.model, self.trainer, self.load_ckpt_path = module, None, None
        if (
            self.training_series is not None and len(targets) == 1
        ):  # `predict(n)` goes on from here.
            self.training_series = targets[0]
            self.past_covariate_series = past and past[0]
            self.future_covariate_series = future and future[0]
        return self

    # Forecasting

    # Seeding torch takes a fifth of a forecast's time, so it is done once, and only for a draw.
    predict = MixedCovariatesTorchModel.predict.__wrapped__
    historical_forecasts = from_full_windows(MixedCovariatesTorchModel.historical_forecasts)

    @wraps(MixedCovariatesTorchModel.predict_from_dataset)
    def predict_from_dataset(
        self, n: int, dataset: TorchInferenceDataset, trainer: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        run = MixedCovariatesTorchModel.predict_from_dataset
        options = (
            inspect.signature(run).bind(self, n, dataset, trainer, *args, **kwargs).arguments
            if args
            else kwargs
        )
        dropout = options.get("mc_dropout", False)
        draws = dropout or options.get("num_samples", 1) != 1
        if (
            self._cycles
            and self.schema
            and isinstance(dataset, TorchInferenceDataset)
            and not isinstance(dataset, InferenceWindows)
        ):
            ahead = max(n, self.output_chunk_length)
            dataset = with_calendar(dataset, self.schema, self.output_chunk_shift, ahead)
        with (
            predictor.SHARED_STATE if draws else nullcontext(),
            predictor.forecasting(self, trainer, options.get("verbose"), dropout) as (twin, runner),
        ):
            return (run if draws else run.__wrapped__)(twin, n, dataset, runner, *args, **kwargs)

    def _setup_for_predict(self, dataset: TorchInferenceDataset, **kwargs: Any) -> dict[str, Any]:
        loader = {"pin_memory": False, "collate_fn": collate}
        kwargs["dataloader_kwargs"] = loader | (kwargs.get("dataloader_kwargs") or {})
        if self.model_created:
            width, n, samples = self.output_dim, kwargs["n"], kwargs.get("num_samples", 1)
            arguments.check_forecast_size(len(dataset), n, width, samples)
            if not (kwargs.get("batch_size") or self._was_set("batch_size")):
                drawn = max(samples, 1) * (
                    self.input_chunk_length + max(n, self.output_chunk_length)
                )
                rows = min(predictor.PREDICT_ROWS, predictor.DRAWN_VALUES // drawn)
                kwargs["batch_size"] = max(rows // width, 1)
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

        check_fitted(self)
        to_onnx(self.model, path or f"{self._default_save_path()}.onnx", precision, dtype, **kwargs)

    # Saving and loading

    def save(self, path: StrPath | None = None, clean: bool = False) -> None:
        """Save the whole model in one file. If that fails, an earlier file stays as it was.

        Parameters
        ----------
        path
            The file, by default named after the class and the time. A small marker,
            ``path + ".ckpt"``, goes beside it for `TorchForecastingModel.load`.
        clean
            Whether to leave out the training data and the Trainer's settings.
        """
        pickled.write(self._clean() if clean else self, path or self._default_save_path() + ".pt")

    def save_safetensors(self, folder: StrPath) -> None:
        """Save safetensors weights and a JSON config: no pickle, and no training data.

        Parameters
        ----------
        folder
            Where to put both files. It is created if need be, and `load` reads it.
        """
        portable.write(self, Path(folder))

    @staticmethod
    def load(
        path: StrPath,
        pl_trainer_kwargs: dict[str, Any] | None = None,
        trusted: bool = False,
        **kwargs: Any,
    ) -> Any:
        """Load a model onto the CPU, whichever of this package's classes it has.

        Parameters
        ----------
        path
            A file from `save`, or a folder from `save_safetensors`.
        pl_trainer_kwargs
            Settings for the Trainer, in place of the saved ones.
        trusted
            Whether the file may run code, as it must if it holds unregistered classes of your own.
        **kwargs
            Darts' `map_location`.

        Returns
        -------
        BaseModel
            A model of the class that was saved.
        """
        path = Path(path)
        location = kwargs.get("map_location")
        model = portable.read(path) if path.is_dir() else pickled.read(path, trusted, location)
        if not isinstance(model, BaseModel):
            raise ValueError(
                f"{path} holds a {type(model).__name__}, not a darts-ext model. "
                "Use that class to load it."
            )
        if pl_trainer_kwargs is not None:
            model._preset = {n: v for n, v in model._preset.items() if n != "pl_trainer_kwargs"}
            model.trainer_params = dict(pl_trainer_kwargs)
            model.n_epochs = pl_trainer_kwargs.get("max_epochs") or model.n_epochs
            model.model_params["pl_trainer_kwargs"] = copy.deepcopy(pl_trainer_kwargs)
        return model

    def load_weights(
        self,
        path: StrPath,
        load_encoders: bool = True,
        skip_checks: bool = False,
        trusted: bool = False,
        **kwargs: Any,
    ) -> None:
        """Take a saved model's weights, statistics and calibration, and keep this one's settings.

        Parameters
        ----------
        path, trusted
            As in `load`.
        load_encoders, skip_checks, **kwargs
            As in `TorchForecastingModel.load_weights`.
        """
        strict = kwargs.pop("strict", True)
        self._adopt(self.load(path, trusted=trusted, **kwargs), strict, load_encoders, skip_checks)

    def load_weights_from_checkpoint(
        self,
        model_name: str | None = None,
        work_dir: StrPath | None = None,
        file_name: str | None = None,
        best: bool = True,
        strict: bool = True,
        load_encoders: bool = True,
        skip_checks: bool = False,
        trusted: bool = False,
        **kwargs: Any,
    ) -> None:
        """Do as `load_weights` with a checkpoint; the arguments are `TorchForecastingModel`'s."""
        if file_name is None or file_name.startswith(("best-", "last-")):
            source = TorchForecastingModel.load_from_checkpoint(
                model_name or self.model_name, work_dir, file_name, best, trusted, **kwargs
            )
        else:
            source = self.load(file_name.removesuffix(".ckpt"), trusted=trusted, **kwargs)
        self._adopt(source, strict, load_encoders, skip_checks)

    def _adopt(self, source: Self, strict: bool, load_encoders: bool, skip_checks: bool) -> None:
        if not source.model_created:
            raise ValueError("That model was saved before `fit`, so it has no weights to load.")
        # Changes go to a stand-in first, so that weights which do not fit harm nothing.
        draft = object.__new__(type(self))
        draft.__dict__ = {**vars(self), "model": None}
        draft.pl_module_params = dict(self.pl_module_params)
        draft._take_spec(source.model.spec.to_dict(), source.train_sample.sample_shapes())
        if not skip_checks:
            self._check_ckpt_parameters(source)
        if load_encoders or not skip_checks:
            draft.encoders, draft.add_encoders = draft._load_encoders(source, load_encoders)
        elif draft._cycles:
            draft.encoders = draft.initialize_encoders()
        draft.trainer_params = {"precision": "32-true", **self.trainer_params}
        module = draft._init_model().to(source.model.dtype)
        module.load_state_dict(source.model.state_dict(), strict=strict)
        module.record = source.model.record
        draft.model = module.eval()
        self.__dict__.update(vars(draft))

    def _take_spec(self, spec: dict[str, Any], shapes: dict[str, Any]) -> None:
        """Count as fitted on samples of these shapes, without holding any of their values."""
        self._spec, self._cycles = spec, spec["schema"].get("calendar", [])
        self.train_sample = _train_sample_from_shapes(shapes, np.float64)
        self.pl_module_params["train_sample_shape"] = self.train_sample.sample_shapes()
        self.output_dim = shapes["future_target"][1]
        self._fit_called = True
        self._update_covariates_use()

    def _restore(self, weights: bytes, notes: dict[str, Any], version: int) -> None:
        # Building a network draws initial weights, which must not move the user's random state.
        with torch.random.fork_rng(devices=[]):
            module = self._create_model(self.train_sample)
        self._module_name, self._module_path = type(module).__name__, type(module).__module__
        self.model = snapshot.restore(module, weights, notes, version)

    @property
    def _ckpt_skipped_params(self) -> list[str]:
        of_the_loss = ["horizon_weights", "component_weights", "spurious", "spurious_weight"]
        return super()._ckpt_skipped_params + of_the_loss

    def _load_from_checkpoint(self, file_path: str, trusted: bool = False, **kwargs: Any) -> Any:
        if Path(file_path).stat().st_size == len(pickled.MARKER):
            return self.model
        pickled.check_archive(Path(file_path))
        kwargs = {"map_location": "cpu", **kwargs}
        module = super()._load_from_checkpoint(file_path, trusted=trusted, **kwargs)
        self._setup_finetuning(module)
        return module.eval()

    def _clean(self) -> Self:
        model = super()._clean()
        if model.train_sample is not None:
            # Darts keeps one real window.
            shapes = model.train_sample.sample_shapes()
            model.train_sample = _train_sample_from_shapes(shapes, np.float64)
        return model

    def __getstate__(self) -> dict[str, Any]:
        trained = snapshot.take(self.model) if self.model_created else None
        state = super().__getstate__()
        if self._logs_to_tensorboard:  # Safe loading refuses a logger.
            state["trainer_params"].pop("logger", None)
        spec = self.model.spec.to_dict() if self.model_created else self._spec
        return state | {"format": VERSION, "_spec": spec, "trained": trained}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_version(version := state.pop("format", None))
        state.pop("known_ahead", None)  # Format 1 has it here as well as in the spec.
        trained = state.pop("trained")
        super().__setstate__(state)
        if self._logs_to_tensorboard:
            folder = Path(self.work_dir, self.model_name)
            self.trainer_params["logger"] = TensorBoardLogger(folder, name="", version="logs")
        if trained:
            weights, notes = trained
            self._restore(weights, notes, version)

    @property
    def _logs_to_tensorboard(self) -> bool:
        own_logger = "logger" in (self._arguments.get("pl_trainer_kwargs") or {})
        return bool(self._arguments.get("log_tensorboard")) and not own_logger
