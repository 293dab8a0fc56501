"""How a model reads its data: fixed at the first `fit`, and saved with the weights."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from darts_ext.adapters.data.schema import Schema


@dataclass(frozen=True)
class Spec:
    """Everything but the network's own hyperparameters that is needed to rebuild a module.

    `gappy` names the covariates that get a gap indicator, and `dtype` is the training target's.
    The other fields are the arguments of `BaseModel` with the same names.
    """

    schema: Schema
    gappy: list[str]
    season_length: int
    known_ahead: dict[str, int]
    difference: bool
    linear_path: bool
    dtype: str = "float64"

    def to_dict(self) -> dict[str, Any]:
        """Return the spec as JSON types."""
        return asdict(self)

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """Undo `to_dict`."""
        return cls(**{**fields, "schema": Schema(**fields["schema"])})
