"""Target series with their covariates."""

from collections.abc import Sequence
from dataclasses import dataclass

from darts import TimeSeries

from darts_ext.adapters.fitted.flat_inputs import FUTURE, PAST, TARGET


@dataclass(frozen=True)
class ModelData:
    """Target series and their covariates, each as a list with one entry per series.

    `listed` says whether the user passed a list, and so expects lists back.
    """

    series: list[TimeSeries]
    past: list[TimeSeries] | None = None
    future: list[TimeSeries] | None = None
    listed: bool = False

    def by_kind(self) -> dict[str, list[TimeSeries]]:
        """Return the inputs that are present."""
        kinds = {TARGET: self.series, PAST: self.past, FUTURE: self.future}
        return {kind: many for kind, many in kinds.items() if many}

    def names(self) -> dict[str, list[str]]:
        """Return each input's columns. One that the series name differently goes by its kind."""
        return {kind: _shared_names(kind, many) for kind, many in self.by_kind().items()}

    def take(self, positions: Sequence[int]) -> ModelData:
        """Return the data of some of the series."""
        past, future = (many and [many[i] for i in positions] for many in (self.past, self.future))
        return ModelData([self.series[i] for i in positions], past, future)


def _shared_names(kind: str, many: list[TimeSeries]) -> list[str]:
    columns = list(zip(*(one.components for one in many), strict=False))
    stand_in = kind.replace("_", " ") + " {}" * (len(columns) > 1)
    return [
        names[0] if len(set(names)) == 1 else stand_in.format(position)
        for position, names in enumerate(columns)
    ]
