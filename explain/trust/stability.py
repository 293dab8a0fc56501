"""Whether models that differ only in their seed give the same explanation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from darts_ext.explain.attribution.drawings import draw_bars
from darts_ext.explain.attribution.values import Attribution
from darts_ext.explain.inside.looks import FORECAST
from darts_ext.support.plotting import label, new_figure

# Spread between models over the size of the effects. Unrelated explanations score above 1.
UNRELIABLE_ABOVE = 0.5
NEGLIGIBLE_SHARE = 0.05
_AVERAGED = ["attribution", "forecast", "baseline_forecast", "completeness_error"]


@dataclass(frozen=True, eq=False)
class Stability:
    """The same forecasts explained for several models.

    Disagreement is the standard deviation between models divided by the mean absolute effect.
    Above 0.5 the verdict is ``"unreliable"``, else ``"reliable"``.

    Attributes
    ----------
    attributions
        One per model.
    """

    attributions: Sequence[Attribution]

    def __post_init__(self) -> None:
        if len(self.attributions) < 2:
            raise ValueError("Stability needs at least two models, trained from different seeds.")
        names = ["series", "origin", "horizon", "component", "label", "lag"]
        first, *others = (attribution.data for attribution in self.attributions)
        if differing := [n for n in names if not all(first[n].equals(o[n]) for o in others)]:
            raise ValueError(
                f"The explanations differ in their {differing[0]!r}. Compare models with the same "
                "chunk lengths and inputs, on the same forecasts."
            )

    @property
    def mean(self) -> Attribution:
        """The mean over models, which explains the mean of their forecasts."""
        means = {
            name: sum(one.data[name] for one in self.attributions) / len(self.attributions)
            for name in _AVERAGED
        }
        return Attribution(self.attributions[0].data.assign(means))

    @property
    def spread(self) -> xr.DataArray:
        """The standard deviation over models of each attribution."""
        each = [one.data["attribution"] for one in self.attributions]
        return each[0].copy(data=np.std(each, axis=0, ddof=1))

    def verdicts(self) -> pd.DataFrame:
        """Return each forecast's ``disagreement`` and ``verdict``.

        Effects are compared per variable and named segment, the detail that people read.

        Returns
        -------
        pandas.DataFrame
            A row per series, origin and component.
        """
        cells = _compare([one.by_variable_and_segment() for one in self.attributions])
        return _judge(cells.groupby(FORECAST, sort=False)[["spread", "size"]].sum())

    def by_variable(self) -> pd.DataFrame:
        """Return each driver's ``mean`` effect, ``spread``, ``disagreement`` and ``verdict``.

        Each is averaged over the horizons. A variable with under 5% of a forecast's effects is
        ``"negligible"``.

        Returns
        -------
        pandas.DataFrame
            A row per series, origin, component and variable.
        """
        cells = _compare([one.by_variable() for one in self.attributions])
        total = cells.groupby(FORECAST)["size"].transform("sum")
        table = cells[["mean", "spread"]].join(_judge(cells))
        table.loc[cells["size"] <= NEGLIGIBLE_SHARE * total, "verdict"] = "negligible"
        return table

    def plot(self, top: int = 10) -> Figure:
        """Draw the first forecast's mean effect per variable, with its spread between models.

        Parameters
        ----------
        top
            How many variables to draw.

        Returns
        -------
        matplotlib.figure.Figure
        """
        table = self.by_variable()
        series, origin, component, _ = table.index[0]
        first = pd.DataFrame(table.xs((series, origin, component), level=tuple(FORECAST)))
        first = first.loc[(first["mean"].abs() + first["spread"]).nlargest(top).index]
        doubtful = first["verdict"] == "unreliable"
        first.index = first.index.where(~doubtful, first.index + " (unreliable)")
        figure, axes = new_figure(size=(8, 1.6 + 0.34 * len(first)))
        draw_bars(axes, first["mean"], signed=True, errors=first["spread"])
        axes.set_xlabel(f"effect: mean and standard deviation of {len(self.attributions)} models")
        title = f"{component} from {origin}: {self.verdicts()['verdict'].iloc[0]}"
        axes.set_title(label(title, width=70), fontsize="medium")
        return figure


def _compare(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Summarise each model's table per forecast and column, averaging over horizons."""
    each, index = np.stack(tables), tables[0].index
    columns = pd.RangeIndex(each.shape[-1]) if tables[0].columns.nlevels > 1 else tables[0].columns
    figures = {"mean": each.mean(0), "spread": each.std(0, ddof=1), "size": np.abs(each).mean(0)}
    return pd.DataFrame(
        {
            name: pd.DataFrame(values, index, columns.rename("variable"))
            .groupby(FORECAST, sort=False)
            .mean()
            .stack()
            for name, values in figures.items()
        }
    )


def _judge(cells: pd.DataFrame) -> pd.DataFrame:
    disagreement = (cells["spread"] / cells["size"]).fillna(0.0)
    verdict = np.where(disagreement > UNRELIABLE_ABOVE, "unreliable", "reliable")
    return pd.DataFrame({"disagreement": disagreement, "verdict": verdict})
