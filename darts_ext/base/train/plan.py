"""What a module is told about the coming `fit`, and what it remembers of earlier ones."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import pandas as pd
import torch
from torch import Tensor

from darts_ext.adapters.data.folds import Folds
from darts_ext.base.train.guidance import Guide


@dataclass(frozen=True)
class Plan:
    """Everything that is particular to one `fit`. The default is what a module has between fits.

    Attributes
    ----------
    loss_weights
        `(horizon, components)`, if the user gave any.
    guide
        What keeps training off spurious inputs, if any are marked.
    patience
        The built-in early stopping, if it applies.
    pace
        The share of the learning rate to use.
    to_beat
        The validation loss under which new weights replace the present ones.
    conclude
        The `Conclusion` that sets the shrinkage and the calibration for a module's weights.
    """

    loss_weights: Tensor | None = None
    guide: Guide | None = None
    patience: int | None = None
    pace: float = 1.0
    to_beat: float = math.inf
    conclude: Any = None

    def on(self, device: torch.device) -> Self:
        """Return the plan with its weights on a device, which a recorded step cannot copy to."""
        weights = self.loss_weights
        return self if weights is None else replace(self, loss_weights=weights.to(device))


@dataclass(frozen=True)
class Record:
    """What is saved beside the weights.

    Attributes
    ----------
    seen_until
        The latest time in any target that the model has learnt from.
    folds
        What its members hold out.
    windows
        How many windows it has been trained on; 0 if that is not known.
    summary
        The lines of `fit_summary`, by topic.
    """

    seen_until: pd.Timestamp | int | None = None
    folds: Folds | None = None
    windows: int = 0
    summary: dict[str, str] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """Return the record as JSON types."""
        seen = self.seen_until
        return asdict(self) | {
            "seen_until": seen.isoformat() if isinstance(seen, pd.Timestamp) else seen
        }

    @classmethod
    def from_dict(cls, notes: Mapping[str, Any]) -> Self:
        """Undo `to_dict`. Format 1 has only `seen_until`."""
        seen, folds = notes["seen_until"], notes.get("folds")
        seen = pd.Timestamp(seen) if isinstance(seen, str) else seen
        return cls(
            seen, folds and Folds(**folds), notes.get("windows", 0), notes.get("summary", {})
        )
