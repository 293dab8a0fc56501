"""The series to explain, each beside the data that it is compared with."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from darts_ext.adapters.data.schema import Schema
from darts_ext.adapters.fitted import model_data
from darts_ext.adapters.fitted.data_transformers import Scaling
from darts_ext.adapters.fitted.flat_inputs import STATIC
from darts_ext.adapters.fitted.model_data import ModelData
from darts_ext.explain.cases.background import Background, History
from darts_ext.explain.cases.baselines import Query
from darts_ext.explain.cases.sources import Given, Sources


class Panel:
    """The foreground and the background, with the encoders' columns, checked against the model.

    Parameters
    ----------
    sources
        The model, its background and its transformers.
    given
        The foreground's series, past covariates and future covariates.
    steps
        How far to forecast.

    Attributes
    ----------
    foreground, schema, layout, scaling, season_length
        The data to explain, and how the model reads it.
    """

    def __init__(self, sources: Sources, given: Given, steps: int) -> None:
        model, self.scaling = sources.model, Scaling(sources.data_transformers)
        front, behind = sources.data(given)
        self.foreground = background = model_data.prepare(model, front, steps, self.scaling)
        if behind is not front:
            background = model_data.prepare(model, behind, steps, self.scaling)
        self.schema = model_data.schema_of(model, background)
        self.layout = model_data.layout_of(model, self.schema, self.foreground, steps)
        self.season_length = model_data.season_of(model, front)
        _check_background(background, self.foreground, self.schema)
        self._own = self._background = Background(self.foreground, self.layout, self.schema)
        if behind is not front:
            self._background = Background(background, self.layout, self.schema)
        self._matches: dict[int, list[History]] = {}
        self._is_alone = not sources.has_background
        self._typical = model_data.typical_statics(model) if self._is_alone else {}
        if self.scaling.fitted_on > len(front.series):
            self.scaling.places = [self._place(series) for series in range(len(front.series))]

    @property
    def uncompared(self) -> list[str]:
        """The static covariates that may have varied in training, but have one known value."""
        if not self._is_alone or len(self.foreground.series) > 1:
            return []
        coded = {name for name, known in self.schema.categories.items() if known}
        return [name for name in self.schema.static if name not in {*coded, *self._typical}]

    def query(self, inputs: Tensor, origin: pd.Timestamp | int, series: int, seed: int) -> Query:
        """Gather what a baseline may know of one forecast."""
        own, others = self._own.histories[series], self._other_statics(inputs[self.layout.static])
        rng = np.random.default_rng(seed)
        histories = self._histories(series)
        return Query(inputs, origin, series, own, histories, others, self.season_length, rng)

    def observed(self, index: int, before: pd.Timestamp | int | None = None) -> np.ndarray:
        """Return the values of the variable to which an input belongs: all, or before a time."""
        kind, layout = self.layout.kind[index], self.layout
        if kind == STATIC:
            place = int(layout.static[:index].sum())
            pieces = [source.statics[:, place] for source in {self._own, self._background}]
        else:
            place = layout.names[kind].index(layout.column[index])
            histories = {*self._own.histories, *self._background.histories}
            pieces = [one.values(kind, before)[:, place] for one in histories]
        values = np.sort(np.concatenate(pieces, dtype=np.float64))
        return values[np.isfinite(values)]

    def _histories(self, series: int) -> list[History]:
        """The background's histories that stand for a foreground series."""
        own = self._own.histories[series]
        if self._background is self._own:
            return [own]
        if series not in self._matches:
            paired = len(self._background.histories) == len(self._own.histories)
            statics = torch.from_numpy(self._own.statics[series])
            self._matches[series] = self._background.matching(
                own.series, statics, series if paired else None
            )
        return self._matches[series]

    def _other_statics(self, own: Tensor) -> Tensor:
        for source in (self._background, self._own):
            if len(found := source.other_statics(own)):
                return found
        return self._own.remembered_statics(own, self._typical)

    def _place(self, series: int) -> int:
        """Find a series among those that the transformers were fitted on."""
        whole, count = self._background.histories, self.scaling.fitted_on
        if len(whole) != count or len(found := self._histories(series)) > 1:
            raise ValueError(
                f"`data_transformers` were fitted on {count} series, and it is not clear which of "
                f"them series {series} is. Pass all {count}, in that order, as `background_series`."
                " Or pass them as the foreground, with an empty list of `origins` for the others."
            )
        return whole.index(found[0])


def _check_background(background: ModelData, foreground: ModelData, schema: Schema) -> None:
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
