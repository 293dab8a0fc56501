"""A trained module as safetensors bytes and JSON types: what both file formats hold."""

import hashlib
from collections.abc import Mapping
from typing import Any

import safetensors.torch
import torch

from darts_ext.base.module import ForecastModule
from darts_ext.base.storage.migration import upgrade_weights
from darts_ext.base.train.plan import Record


class DamagedFileError(ValueError):
    """A saved model that is incomplete or has been altered."""

    def __init__(self, name: object, cause: object) -> None:
        super().__init__(name, cause)

    def __str__(self) -> str:
        name, cause = self.args
        return f"{name} is damaged or is not a saved model ({cause}). Restore it or save it again."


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
        **module.record.to_dict(),
    }


def restore(
    module: ForecastModule, weights: bytes, notes: Mapping[str, Any], version: int
) -> ForecastModule:
    """Undo `take` on a newly built module."""
    if hashlib.sha256(weights).hexdigest() != notes["sha256"]:
        raise DamagedFileError("The file", "its weights do not match their checksum")
    if notes["float64"]:
        module.double()
    saved = safetensors.torch.load(weights)
    module.load_state_dict(upgrade_weights(saved, version, module.state_dict()))
    for name in upgrade_weights({name: saved[name] for name in notes["frozen"]}, version, {}):
        module.get_parameter(name).requires_grad_(False)
    module.record = Record.from_dict(notes)
    return module.eval()


def transplant(old: ForecastModule, new: ForecastModule) -> ForecastModule:
    """Give a new module all that `old` has learnt. Its further categories start out unseen."""
    state, room = old.state_dict(), new.to(old.dtype).state_dict()
    for name, value in state.items():
        if value.shape != room[name].shape:
            state[name] = torch.cat([value, value.new_zeros(room[name][len(value) :].shape)])
    new.load_state_dict(state)
    for name, weight in old.named_parameters():
        new.get_parameter(name).requires_grad_(weight.requires_grad)
    new.record = old.record
    return new.to(old.device).eval()
