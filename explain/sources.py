"""Choosing the foreground and the background from what was passed and what the model kept."""

from darts import TimeSeries
from darts.typing import TimeSeriesLike

from darts_ext.adapters.layout import FUTURE, PAST, TARGET
from darts_ext.adapters.model_data import ModelData, as_list
from darts_ext.adapters.schema import Schema

Given = tuple[TimeSeriesLike | None, TimeSeriesLike | None, TimeSeriesLike | None]


def choose_data(
    foreground: Given, background: Given, kept: dict[str, TimeSeries]
) -> tuple[ModelData, ModelData]:
    """Fill in what is left out of each ``(series, past, future)``, as `predict` does.

    Returns
    -------
    tuple of ModelData
        The foreground and the background; the same object, where they are the same data.
    """
    behind = _read("background", background, None, kept)
    front = _read("foreground", foreground, behind, kept)
    if front is None:
        raise ValueError(
            "The model did not keep its training series, as happens after a fit on several or a "
            "clean save. Pass `foreground_series`, with its covariates."
        )
    return front, behind or front


def check_background(background: ModelData, foreground: ModelData, schema: Schema) -> None:
    """Refuse a background that the model cannot read, or that is on another clock."""
    try:
        schema.check(background.series, background.past, background.future)
    except ValueError as error:
        raise ValueError(f"In the background: {error}") from None
    steps = {one.freq_str: one.freq for one in (*foreground.series, *background.series)}
    if len(steps) > 1:
        raise ValueError(
            f"The foreground and background series have the frequencies {list(steps)}. Resample "
            "them to one, or pass the foreground as `background_series` too."
        )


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
