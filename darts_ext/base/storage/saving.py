"""Saving that loses nothing. The weights are part of the pickled state, so copies keep them too."""

import copy
import os
import zipfile
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from darts.models.forecasting.torch_forecasting_model import (
    TorchForecastingModel,
)
from darts.utils.data.torch_datasets.utils import _train_sample_from_shapes
from darts.utils.serialization.torch import load_wrapper_safely
from pytorch_lightning.loggers import TensorBoardLogger

from darts_ext.base.reading import WindowedModel
from darts_ext.base.storage import portable, snapshot
from darts_ext.base.storage.snapshot import DamagedFileError
from darts_ext.support.files import atomic_write

StrPath = str | os.PathLike[str]

# Darts' own loader takes a model for unfitted unless it finds a `.ckpt` file beside it.
MARKER = b"darts-ext keeps the weights in the main file.\n"


class SavableModel(WindowedModel):
    """The part of `BaseModel` that saves and loads. It builds a module from `_spec`."""

    _spec: dict[str, Any]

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
        path = path or self._default_save_path() + ".pt"
        with atomic_write(path) as scratch, scratch.open("wb") as file:
            torch.save(self._clean() if clean else self, file, pickle_protocol=4)
        if self.model_created:
            with atomic_write(f"{os.fspath(path)}.ckpt") as scratch:
                scratch.write_bytes(MARKER)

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
        """
        path = Path(path)
        if path.is_dir():
            model = portable.read(path)
        else:
            _check_archive(path)
            location = kwargs.get("map_location") or "cpu"
            model = load_wrapper_safely(path, trusted=trusted, map_location=location)
        if not isinstance(model, SavableModel):
            raise ValueError(
                f"{path} holds a {type(model).__name__}, not a darts-ext model. "
                "Use that class to load it."
            )
        if pl_trainer_kwargs is not None:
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

        `path` is as in `load`, and the rest as in `TorchForecastingModel.load_weights`.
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
        draft.__dict__ = {**vars(self), "model": None, "_spec": source._spec}
        draft.pl_module_params = dict(self.pl_module_params)
        if not skip_checks:
            self._check_ckpt_parameters(source)
        if load_encoders or not skip_checks:
            draft.encoders, draft.add_encoders = self._load_encoders(source, load_encoders)
        draft._take_shapes(source.train_sample.sample_shapes())
        draft.trainer_params = {"precision": "32-true", **self.trainer_params}
        module = draft._init_model().to(source.model.dtype)
        module.load_state_dict(source.model.state_dict(), strict=strict)
        module.restore_history(source.model.history())
        draft.model = module.eval()
        self.__dict__.update(vars(draft))

    def _take_shapes(self, shapes: dict[str, Any]) -> None:
        """Count as fitted on samples of these shapes, without holding any of their values."""
        self.train_sample = _train_sample_from_shapes(shapes, np.float64)
        self.pl_module_params["train_sample_shape"] = self.train_sample.sample_shapes()
        self.output_dim = shapes["future_target"][1]
        self._fit_called = True
        self._update_covariates_use()

    def _restore(self, weights: bytes, notes: dict[str, Any]) -> None:
        # Building a network draws initial weights, which must not move the user's random state.
        with torch.random.fork_rng(devices=[]):
            module = self._create_model(self.train_sample)
        self._module_name, self._module_path = type(module).__name__, type(module).__module__
        self.model = snapshot.restore(module, weights, notes)

    @property
    def _ckpt_skipped_params(self) -> list[str]:
        of_the_loss = ["horizon_weights", "component_weights", "spurious", "spurious_weight"]
        return super()._ckpt_skipped_params + of_the_loss

    def _setup_checkpointing(self, *args: Any, **kwargs: Any) -> list[Any]:
        callbacks = super()._setup_checkpointing(*args, **kwargs)
        # The best checkpoint has to hold the weights that `fit` ends on.
        for best in callbacks[:1]:
            best.monitor, best.filename = "val_mase", "best-{epoch}-{val_mase:.4f}"
        return callbacks

    def _load_from_checkpoint(self, file_path: str, trusted: bool = False, **kwargs: Any) -> Any:
        if Path(file_path).stat().st_size == len(MARKER):
            return self.model
        _check_archive(Path(file_path))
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
        return state | {"format": snapshot.FORMAT_VERSION, "trained": trained}

    def __setstate__(self, state: dict[str, Any]) -> None:
        snapshot.check_version(state.pop("format", None))
        trained = state.pop("trained")
        super().__setstate__(state)
        if self._logs_to_tensorboard:
            folder = Path(self.work_dir, self.model_name)
            self.trainer_params["logger"] = TensorBoardLogger(folder, name="", version="logs")
        if trained:
            self._restore(*trained)

    @property
    def _logs_to_tensorboard(self) -> bool:
        own_logger = "logger" in (self.model_params.get("pl_trainer_kwargs") or {})
        return bool(self.model_params.get("log_tensorboard")) and not own_logger


def _check_archive(path: Path) -> None:
    """Compare a torch file with the checksums inside it, which torch itself does not."""
    with path.open("rb") as file:
        try:
            broken = zipfile.ZipFile(file).testzip()
        except Exception as error:  # Which one depends on the byte that was hit.
            raise DamagedFileError(path, error) from error
    if broken:
        raise DamagedFileError(path, "its contents do not match their checksum")
