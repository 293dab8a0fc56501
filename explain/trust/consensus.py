"""The stretches of the input on which two unlike methods agree."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from darts_ext.explain.attribution.values import Attribution
from darts_ext.explain.inside.attention import Attention
from darts_ext.explain.inside.looks import FORECAST, check_same_forecasts, forecast_index
from darts_ext.explain.trust.trust_plots import plot_segments
from darts_ext.explain.words.naming import plain_name

_TOP = 5
_NEGLIGIBLE = 0.01  # of all effects: being fifth among nothing is no finding


@dataclass(frozen=True, eq=False)
class Consensus:
    """The leading segments of each forecast. A segment is one variable over one stretch of time.

    Attributes
    ----------
    table
        A row per segment that either method ranks among its `top`, largest first:

        - ``series, origin, component, variable, segment``, and its lags ``start`` up to ``stop``;
        - ``effect``: by the model's default method, averaged over the horizons, in its units;
        - ``share``: that effect, with its sign, over the absolute effects of all segments;
        - ``occlusion``: the effect by occlusion;
        - ``status``: ``"key"`` if both rank it there with the same sign, else ``"tentative"``;
        - ``attention_agrees``: whether those steps get more than an even share of the attention.
    top
        Five, or a third of the segments where that is fewer.
    """

    table: pd.DataFrame
    top: int

    def plot(self) -> Figure:
        """Draw the first forecast's segments with their signed shares.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return plot_segments(self.table[self.table.groupby(FORECAST, sort=False).ngroup() == 0])


def consensus(
    gradients: Attribution, occlusion: Attribution, attention: Attention | None = None
) -> Consensus:
    """Compare two attributions of the same forecasts, segment by segment.

    Parameters
    ----------
    gradients, occlusion
        By a method that adds up, and by occlusion.
    attention
        The model's attention for those forecasts, if it has any.
    """
    check_same_forecasts(gradients.data, occlusion.data)
    effects, occluded = _effects(gradients), _effects(occlusion)
    if not effects.columns.equals(occluded.columns):
        raise ValueError("The attributions have different segments. Use the same `horizons`.")
    top = min(_TOP, math.ceil(effects.shape[1] / 3))
    first, second = _leading(effects, top), _leading(occluded, top)
    agreed = first & second & (effects.to_numpy() * occluded.to_numpy() > 0)

    rows, columns = (first | second).nonzero()
    forecasts, names = effects.index[rows], effects.columns[columns]
    table = forecasts.to_frame(index=False).join(names.to_frame(index=False))
    spans = pd.DataFrame(gradients.segments).set_index("name").astype("Int64")
    table = table.join(spans, on="segment").assign(
        effect=effects.to_numpy()[rows, columns],
        share=_shares(effects).to_numpy()[rows, columns],
        occlusion=occluded.to_numpy()[rows, columns],
        status=np.where(agreed[rows, columns], "key", "tentative"),
        attention_agrees=pd.Series(pd.NA, table.index, "boolean"),
    )
    if attention is not None:
        check_same_forecasts(gradients.data, attention.data)
        table["attention_agrees"] = _attended(attention, rows, table)
    order = np.lexsort((-table["effect"].abs(), rows))
    return Consensus(table.iloc[order].reset_index(drop=True), top)


def _effects(attribution: Attribution) -> pd.DataFrame:
    """A row per forecast and a column per variable and stretch of time."""
    sums = attribution.by_variable_and_segment()
    # The parts of a calendar cancel each other at will, so it is one segment.
    keys = [
        (name, segment) if plain_name(name) == name else (plain_name(name), "at any step")
        for name, segment in sums.columns.to_numpy()
    ]
    sums.columns = pd.MultiIndex.from_tuples(keys, names=sums.columns.names)
    sums = sums.T.groupby(level=[0, 1], sort=False).sum().T
    return sums.groupby(FORECAST, sort=False).mean().set_axis(forecast_index(attribution.data))


def _shares(effects: pd.DataFrame) -> pd.DataFrame:
    return effects.div(effects.abs().sum(axis=1), axis=0).fillna(0.0)


def _leading(effects: pd.DataFrame, top: int) -> np.ndarray:
    sizes = _shares(effects).abs()
    ranks = sizes.rank(axis=1, ascending=False, method="first")
    return ((ranks <= top) & (sizes >= _NEGLIGIBLE)).to_numpy()


def _attended(attention: Attention, rows: np.ndarray, table: pd.DataFrame) -> pd.Series:
    """Whether each segment gets more than uniform attention would give it; NA where it has none."""
    spans = table[["start", "stop"]].to_numpy(float, na_value=np.nan)
    lags, weights = attention.data["lag"].values, attention.by_step().to_numpy()[rows]
    inside = (lags >= spans[:, :1]) & (lags < spans[:, 1:])
    excess = weights / weights.sum(axis=1, keepdims=True) - attention.data["uniform"].values
    return pd.Series((excess * inside).sum(axis=1) > 0, dtype="boolean").where(
        pd.Series(inside.any(axis=1))
    )
