"""How a model reads its data: settled at the first `fit`, and saved with the weights."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from darts_ext.adapters.data.schema import Schema

VERSION = 2


@dataclass(frozen=True)
class Spec:
    """Everything but the network's own hyperparameters that is needed to rebuild a module.

    The defaults describe a model from a file of format 1. Fields that are not listed here are the
    arguments of `BaseModel` with the same names.

    Attributes
    ----------
    gappy
        The covariates that get a gap indicator.
    dtype
        That of the training target.
    version
        The format of the release that first trained it, which decides how it reads a window.
    knee
        The share of a window's size above which the target is read on a log scale, if it is.
    bounds
        The lowest and highest forecast of each component. A low of ``"auto"`` is 0 until a
        negative value is met.
    first_categories
        How many values each category had at the first `fit`, if it has gained some since.
    """

    schema: Schema
    gappy: list[str]
    season_length: int
    known_ahead: dict[str, int]
    difference: bool
    linear_path: bool
    dtype: str = "float64"
    version: int = 1
    members: int = 1
    knee: float | None = None
    bounds: list[list[Any]] = field(default_factory=list)
    first_categories: dict[str, int] = field(default_factory=dict)

    def grown(self, schema: Schema) -> Self:
        """Return the spec for a schema with more categories."""
        counts = {name: len(known) for name, known in self.schema.categories.items()}
        return replace(self, schema=schema, first_categories=counts | self.first_categories)

    def to_dict(self) -> dict[str, Any]:
        """Return the spec as JSON types."""
        return asdict(self)

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """Undo `to_dict`."""
        return cls(**{**fields, "schema": Schema(**fields["schema"])})
