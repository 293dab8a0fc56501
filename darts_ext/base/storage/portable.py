"""A model as a folder without pickle: `config.json`, and the safetensors file that it names."""

import inspect
import json
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from darts.models.forecasting.torch_forecasting_model import TorchForecastingModel
from darts.utils.likelihood_models.torch import TorchLikelihood
from darts.utils.serialization.base import is_allowed_global
from darts.utils.serialization.registry import _get_user_safe_globals, _resolve_allowed_global
from torch import nn

from darts_ext.base.spec import VERSION
from darts_ext.base.storage import snapshot
from darts_ext.base.storage.migration import check_version
from darts_ext.base.storage.snapshot import DamagedFileError
from darts_ext.support.files import atomic_write

CONFIG = "config.json"
# These belong to one run on one machine. Read from a file, some could also delete a folder.
RUN_SETTINGS = {
    *("pl_trainer_kwargs", "torch_metrics", "log_tensorboard"),
    *("work_dir", "model_name", "save_checkpoints", "force_reset"),
}


def write(model: TorchForecastingModel, folder: Path) -> None:
    """Save a fitted model. The weights get a new name, so replacing the config is the commit."""
    if not model.model_created:
        raise ValueError(f"This {type(model).__name__} has no weights yet. Call `fit` first.")
    weights, notes = snapshot.take(model.model)
    arguments = {k: v for k, v in model.model_params.items() if k not in RUN_SETTINGS}
    config = {
        "format": VERSION,
        "class": _name_of("the model", type(model)),
        "arguments": {name: _encode(name, value) for name, value in arguments.items()},
        "spec": model.model.spec.to_dict(),
        "shapes": model.train_sample.sample_shapes(),
        "encoded_columns": [list(names) for names in model.encoders.components],
        "weights": f"weights-{notes['sha256'][:12]}.safetensors",
        "notes": notes,
    }
    text = json.dumps(config, indent=1, ensure_ascii=False) + "\n"
    _check_replaceable(folder / CONFIG)
    folder.mkdir(parents=True, exist_ok=True)
    with atomic_write(folder / config["weights"]) as scratch:
        scratch.write_bytes(weights)
    with atomic_write(folder / CONFIG) as scratch:
        scratch.write_text(text, encoding="utf-8")
    for file in folder.glob(f"weights-{'[0-9a-f]' * 12}.safetensors"):
        if file.name != config["weights"]:
            file.unlink(missing_ok=True)


def _check_replaceable(path: Path) -> None:
    """Refuse to overwrite another program's config. A damaged one may be ours."""
    try:
        found = json.loads(path.read_bytes())
    except FileNotFoundError, ValueError:
        return
    if not (isinstance(found, dict) and {"format", "spec"} <= found.keys()):
        raise FileExistsError(f"{path} is not that of a saved model. Save to a folder of its own.")


def read(folder: Path) -> TorchForecastingModel:
    """Undo `write`. Only what Darts' safe loading allows is ever built."""
    try:
        config = json.loads((folder / CONFIG).read_text(encoding="utf-8"))
        check_version(config["format"])
        arguments = {k: _decode(v) for k, v in config["arguments"].items() if k not in RUN_SETTINGS}
        model_class = _resolve(config["class"])
        if not issubclass(model_class, TorchForecastingModel):
            raise TypeError(f"{config['class']} is not a model")
        model = model_class(**arguments)
        model._take_spec(config["spec"], config["shapes"])
        _restore_encoders(model, *config["encoded_columns"])
        weights = (folder / Path(config["weights"]).name).read_bytes()
        model._restore(weights, config["notes"], config["format"])
    except (json.JSONDecodeError, UnicodeError, FileNotFoundError) as error:
        raise DamagedFileError(folder, error) from error
    except (AttributeError, KeyError, RuntimeError, TypeError) as error:
        raise DamagedFileError(folder, f"its config does not fit: {error!r}") from error
    return model


def _restore_encoders(model: TorchForecastingModel, past: list[str], future: list[str]) -> None:
    # Without a transformer, the names of their columns are all that encoders learn.
    model.encoders = encoders = model.initialize_encoders()
    encoders._past_components, encoders._future_components = pd.Index(past), pd.Index(future)
    for encoder in (encoders, *encoders.past_encoders, *encoders.future_encoders):
        encoder._fit_called = True


def _is_setting(kind: type) -> bool:
    """Return whether objects of a class are fully described by their constructor's arguments."""
    is_loss = issubclass(kind, nn.Module) and kind.__name__.endswith("Loss")
    return is_loss or is_dataclass(kind) or issubclass(kind, TorchLikelihood)


def _encode(argument: str, value: Any) -> Any:
    """Return JSON types. A key that starts with `$` marks what JSON has no type for."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, dict):
        return {key: _encode(argument, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_encode(argument, item) for item in value]
        return items if isinstance(value, list) else {"$tuple": items}
    if inspect.isclass(value) or inspect.isfunction(value):
        return {"$name": _name_of(f"`{argument}`", value)}
    if not _is_setting(type(value)):
        raise ValueError(
            f"`{argument}` holds a {type(value).__name__}, which JSON cannot describe. Use `save`, "
            "or train without it: the model scales its covariates by itself."
        )
    names = [name for name in inspect.signature(type(value)).parameters if hasattr(value, name)]
    own = {name: _encode(argument, getattr(value, name)) for name in names}
    return {"$object": _name_of(f"`{argument}`", type(value)), "arguments": own}


def _decode(value: Any) -> Any:
    match value:
        case {"$tuple": items}:
            return tuple(_decode(items))
        case {"$name": name}:
            return _resolve(name)
        case {"$object": name, "arguments": arguments}:
            if not _is_setting(kind := _resolve(name)):
                raise TypeError(f"{name} is not a loss, a likelihood or a dataclass")
            return kind(**_decode(arguments))
        case dict():
            return {key: _decode(item) for key, item in value.items()}
        case list():
            return [_decode(item) for item in value]
    return value


def _name_of(owner: str, value: Any) -> str:
    name = f"{value.__module__}.{value.__qualname__}"
    _check_allowed(owner, name)
    return name


def _resolve(name: str) -> Any:
    _check_allowed("the saved model", name)
    return _resolve_allowed_global(name, _get_user_safe_globals())


def _check_allowed(owner: str, name: str) -> None:
    if not is_allowed_global(name, _get_user_safe_globals()):
        raise ValueError(
            f"{name}, which {owner} needs, is not known to be safe. If you trust it, pass it to "
            "`darts.utils.serialization.add_safe_globals`, before saving and before loading."
        )
