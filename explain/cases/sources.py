"""Choosing the foreground and the background from what was passed and what the model kept."""

from dataclasses import dataclass
from typing import Any

from darts import TimeSeries
from darts.models.forecasting.torch_forecasting_model import TorchForecastingModel
from darts.typing import TimeSeriesLike

from darts_ext.adapters.fitted.data_transformers import Scaling
from darts_ext.adapters.fitted.flat_inputs import FUTURE, PAST, TARGET
from darts_ext.adapters.fitted.model_data import ModelData, as_list, kept_data

Given = tuple[TimeSeriesLike | None, TimeSeriesLike | None, TimeSeriesLike | None]


@dataclass(frozen=True, eq=False)
class Sources:
    """A model, and the `background` and `data_transformers` that its explainer was given."""

    model: TorchForecastingModel
    background: Given
    data_transformers: dict[str, Any] | None

    @property
    def has_background(self) -> bool:
        """Whether there is a background other than the foreground's own history."""
        return self.background[0] is not None or TARGET in self._kept()

    def data(self, foreground: Given) -> tuple[ModelData, ModelData]:
        """Fill in what is left out of each ``(series, past, future)``, as `predict` does.

        Returns
        -------
        tuple of ModelData
            The foreground and the background; the same object, where they are the same data.
        """
        kept = self._kept()
        behind = _read("background", self.background, None, kept)
        front = _read("foreground", foreground, behind, kept)
        if front is None:
            raise ValueError(
                "The model did not keep its training series, as happens after a fit on several or "
                "a clean save. Pass `foreground_series`, with its covariates."
            )
        return front, behind or front

    def training(self) -> ModelData | None:
        """Return the training data, if the model kept it."""
        return _read("training", (None, None, None), None, self._kept())

    def _kept(self) -> dict[str, TimeSeries]:
        return kept_data(self.model, Scaling(self.data_transformers))


def _read(
    role: str, given: Given, default: ModelData | None, kept: dict[str, TimeSeries]
) -> ModelData | None:
    arguments = ("series", "past_covariates", "future_covariates")
    series, past, future = (
        as_list(f"{role}_{name}", one) for name, one in zip(arguments, given, strict=True)
    )
    if default and not (series or past or future):
        return default
    spare = {kind: [one] for kind, one in kept.items()}
    # Another panel's covariates may belong to other series, so only its own targets inherit them.
    if default and (series is None or len(default.series) == 1):
        spare |= default.by_kind()
    listed = not isinstance(given[0], TimeSeries) if series else bool(default and default.listed)
    if not (series := series or spare.get(TARGET)):
        return None
    lent = {kind: many * (len(series) // len(many)) for kind, many in spare.items()}
    return ModelData(series, past or lent.get(PAST), future or lent.get(FUTURE), listed)
