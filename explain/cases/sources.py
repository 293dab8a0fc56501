"""Choosing the foreground and the background from what was passed and what the model kept."""

from dataclasses import dataclass
from typing import Any

from darts import TimeSeries
from darts.models.forecasting.forecasting_model import GlobalForecastingModel
from darts.typing import TimeSeriesLike

from darts_ext.adapters.fitted.data_transformers import Scaling
from darts_ext.adapters.fitted.flat_inputs import FUTURE, PAST, TARGET
from darts_ext.adapters.fitted.model_data import as_list, kept_data
from darts_ext.adapters.fitted.model_inputs import ModelData
from darts_ext.explain.cases.history import continues

Given = tuple[TimeSeriesLike | None, TimeSeriesLike | None, TimeSeriesLike | None]


@dataclass(frozen=True, eq=False)
class Sources:
    """The arguments that a `ForecastExplainer` was made with."""

    model: GlobalForecastingModel
    background: Given
    data_transformers: dict[str, Any] | None
    random_state: int
    n_jobs: int

    def data(self, foreground: Given) -> tuple[ModelData, ModelData | None]:
        """Fill in what is left out of each ``(series, past, future)``, as `predict` does.

        Returns
        -------
        tuple
            The foreground, and the background where that is other data. The training series is
            one only if the foreground is a piece cut from it.
        """
        kept = self._kept()
        behind = _read("background", self.background, None, kept)
        front = _read("foreground", foreground, behind, kept)
        if front is None:
            raise ValueError(
                "The model did not keep its training series, as happens after a fit on several or "
                "a clean save. Pass `foreground_series`, with its covariates."
            )
        if behind is front or behind is None:
            return front, None
        named = self.background[0] is not None
        return front, behind if named or _is_cut_from(front, behind.series[0]) else None

    def training(self) -> ModelData | None:
        """Return the training data, if the model kept it."""
        return _read("training", (None, None, None), None, self._kept())

    def _kept(self) -> dict[str, TimeSeries]:
        return kept_data(self.model, Scaling(self.data_transformers))


def _is_cut_from(data: ModelData, whole: TimeSeries) -> bool:
    one, *others = data.series
    if others or not continues(whole, one):
        return False
    return whole.start_time() < one.start_time() and one.end_time() <= whole.end_time()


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
