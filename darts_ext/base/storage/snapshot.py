"""A trained module as safetensors bytes and JSON types: what both file formats hold."""

import hashlib
from collections.abc import Mapping
from typing import Any

import safetensors.torch
import torch

from darts_ext.base.module import ForecastModule

FORMAT_VERSION = 1


class DamagedFileError(ValueError):
    """A saved model that is incomplete or has been altered."""

    def __init__(self, name: object, cause: object) -> None:
        super().__init__(name, cause)

    def __str__(self) -> str:
        name, cause = self.args
        return f"{name} is damaged or is not a saved model ({cause}). Restore it or save it again."


def check_version(version: object) -> None:
    """Refuse a file in a format that this release cannot read."""
    if version != FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format {version}, but this release of darts-ext reads "
            f"format {FORMAT_VERSION}. Upgrade darts-ext to load it."
        )


def take(module: ForecastModule) -> tuple[bytes, dict[str, Any]]:
    """Return a module's weights, statistics and calibration, and notes on the rest of it."""
    tensors = {
        name: value.to("cpu", copy=True).contiguous() for name, value in module.state_dict().items()
    }
    weights = safetensors.torch.save(tensors)
    return weights, {
        "sha256": hashlib.sha256(weights).hexdigest(),
        "float64": module.dtype is torch.float64,
        "frozen": [name for name, weight in module.named_parameters() if not weight.requires_grad],
        **module.history(),
    }


def restore(module: ForecastModule, weights: bytes, notes: Mapping[str, Any]) -> ForecastModule:
    """Undo `take` on a newly built module."""
    if hashlib.sha256(weights).hexdigest() != notes["sha256"]:
        raise DamagedFileError("The file", "its weights do not match their checksum")
    if notes["float64"]:
        module.double()
    module.load_state_dict(safetensors.torch.load(weights))
    for name in notes["frozen"]:
        module.get_parameter(name).requires_grad_(False)
    module.restore_history(notes)
    return module.eval()
