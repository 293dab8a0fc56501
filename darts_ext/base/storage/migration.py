"""Reading what earlier releases saved.

Format 1 has one network, and none of the later parts. Those start out neutral in a new module,
and the defaults of `Spec` and `Record` describe the rest, so it forecasts as it always did.
"""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from darts_ext.base.spec import VERSION

_RENAMED = {
    "preparation.target.": "preparation.target.statistics.",
    "preparation.errors.": "preparation.target.errors.",
    "forecaster.network.": "forecaster.network.0.",
    "forecaster.linear.": "forecaster.linear.0.",
    "forecaster.shrinkage.": "forecaster.",
}
_OPTIONAL = ("forecaster.effect.", "forecaster.leads.")


def check_version(version: object) -> None:
    """Refuse a file in a format that this release cannot read."""
    if version not in range(1, VERSION + 1):
        raise ValueError(
            f"This model was saved in format {version}, but this release of darts-ext reads "
            f"formats up to {VERSION}. Upgrade darts-ext to load it."
        )


def upgrade_weights(
    saved: Mapping[str, Tensor], version: int, neutral: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    """Return a saved state in today's form. `neutral` is that of a new module."""
    if version == VERSION:
        return dict(saved)
    state = {name: value for name, value in neutral.items() if not name.startswith(_OPTIONAL)}
    for name, value in saved.items():
        old = next((prefix for prefix in _RENAMED if name.startswith(prefix)), "")
        state[_RENAMED.get(old, "") + name.removeprefix(old)] = value
    return state


def upgrade_checkpoint(checkpoint: dict[str, Any], neutral: Mapping[str, Tensor]) -> None:
    """Bring a Lightning checkpoint up to date, in place."""
    check_version(version := checkpoint.get("format", 1))
    checkpoint["state_dict"] = upgrade_weights(checkpoint["state_dict"], version, neutral)
    checkpoint["format"] = VERSION
    for schedule in checkpoint.get("lr_schedulers", ()):
        if version == 1 and schedule.pop("steps", None) is not None:
            schedule["lr_lambdas"] = [None] * len(schedule["base_lrs"])
