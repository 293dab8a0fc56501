"""Where a network looks. Attention has no sign or unit, so it is not an `Attribution`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr
from matplotlib.figure import Figure
from scipy.stats import entropy
from torch import Tensor

from darts_ext.adapters.fitted.internals import Internals
from darts_ext.explain.attribution.values import Attribution
from darts_ext.explain.cases.batch import Batch
from darts_ext.explain.cases.request import Request
from darts_ext.explain.inside import looks
from darts_ext.explain.inside.consistency import consistency
from darts_ext.explain.inside.inside_plots import plot_attention


@dataclass(frozen=True, eq=False)
class Attention:
    """The attention that each part of the window receives, on the model's first pass.

    Attributes
    ----------
    data
        An `xarray.Dataset` whose arrays start with the dimensions ``case`` and ``component``.
        ``weight`` (layer, head, token) is summed over the queries and scaled to add up to one.
        A token covers the lags from ``start`` up to ``stop``; a frequency token covers none.
        ``step_weight`` (layer, lag) is the mean over heads, projected back to single steps.
        ``uniform`` (lag) is each step's share if all patches, short ones too, got the same.
        A TFT also has ``horizon_weight`` (horizon, token).
    """

    data: xr.Dataset

    def by_step(self) -> pd.DataFrame:
        """Average the layers.

        Returns
        -------
        pandas.DataFrame
            A row per series, origin and component, and a column per lag.
        """
        weights = self.data["step_weight"].mean("layer").values
        return self._table(weights.reshape(-1, weights.shape[-1]), self.data["lag"].to_index())

    def consistency(self) -> pd.DataFrame:
        """Compare the top ``k`` patches of the last two layers, or of the heads of a single one.

        Returns
        -------
        pandas.DataFrame
            Per forecast: their ``overlap``, the overlap by ``chance``, ``k`` (10, or a quarter of
            the patches), what was ``compared``, and ``unstable``, which is an overlap under 50%.
        """
        return consistency(self._patches()).set_axis(looks.forecast_index(self.data))

    def evenness(self) -> pd.Series:
        """Measure how evenly the attention is spread over time.

        Returns
        -------
        pandas.Series
            Its entropy per forecast: 1 is uniform, 0 is a single patch.
        """
        weights = self._patches().mean(axis=(1, 2))
        values = entropy(weights, axis=-1, base=max(2, weights.shape[-1]))
        return pd.Series(values, looks.forecast_index(self.data), name="evenness")

    def agreement(self, *attributions: Attribution) -> pd.DataFrame:
        """Rank the patches by attention and by measured effect, and correlate the two.

        Parameters
        ----------
        *attributions
            Of the same forecasts.

        Returns
        -------
        pandas.DataFrame
            Spearman's correlation, with a row per forecast and a column per method. Near zero or
            below, attention does not show what the forecast depends on.
        """
        weights = self._patches().mean(axis=(1, 2))
        start, stop = (self.data[end].values[self._timed] for end in ("start", "stop"))
        columns = []
        for attribution in attributions:
            looks.check_same_forecasts(self.data, attribution.data)
            lags = attribution.data["lag"].values[:, None]
            inside = (lags >= start) & (lags < stop)  # (inputs, patches)
            read = inside.any(axis=0)
            sizes = np.abs(attribution.data["attribution"].values).mean(axis=1)
            effects = sizes.reshape(len(weights), -1) @ inside[:, read]
            columns.append(looks.rank_correlation(weights[:, read], effects))
        methods = pd.Index([attribution.method for attribution in attributions], name="method")
        return self._table(np.transpose(columns), methods)

    def plot(self, case: int = 0, component: str | None = None) -> Figure:
        """Draw each layer's attention over time and, for a TFT, each horizon's.

        Parameters
        ----------
        case
            The position of a forecast among those asked for.
        component
            By default the first.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return plot_attention(looks.one_forecast(self.data, case, component))

    @property
    def _timed(self) -> np.ndarray:
        """The tokens that cover time steps and are not masked."""
        seen = self.data["weight"].any(("case", "component", "layer", "head"))
        return (seen & (self.data["stop"] > self.data["start"])).values

    def _patches(self) -> np.ndarray:
        """``(forecasts, layers, heads, patches)``, without the frequency tokens."""
        weights = self.data["weight"].values[..., self._timed]
        return weights.reshape(-1, *weights.shape[2:])

    def _table(self, values: np.ndarray, columns: pd.Index) -> pd.DataFrame:
        return pd.DataFrame(values, looks.forecast_index(self.data), columns)


def has_attention(request: Request) -> bool:
    """Return whether `attention` has anything to show for a request."""
    return looks.has_internals(request) and bool(looks.look_inside(request.read([0])).attention)


def attention(request: Request) -> Attention:
    """Read the attention of each case. `ForecastExplainer.attention` has the arguments."""
    return Attention(looks.probe(request, _read, _label))


def attention_per_input(batch: Batch) -> np.ndarray:
    """Give each input the attention that its time step receives, ``(cases, inputs)``."""
    first, (_, weights) = batch.take(np.arange(1)), looks.read_inside(_read, batch)["step_weight"]
    by_lag = pd.DataFrame(
        weights.mean((1, 2)), columns=_label(first, looks.look_inside(first))["lag"]
    )
    return by_lag.reindex(columns=batch.layout.lag, fill_value=0).to_numpy() * ~batch.layout.static


def _read(batch: Batch, inside: Internals) -> looks.Readings:
    layers = torch.stack(inside.attention, dim=1)  # (rows, layers, heads, queries, tokens)
    readings: looks.Readings = {}
    if inside.queries_are_horizons:
        layers = layers[..., looks.first_pass_steps(batch), :]
        readings["horizon_weight"] = ("horizon", "token"), layers[:, -1].mean(1)
    weights = layers.mean(-2)
    return readings | {
        "weight": (("layer", "head", "token"), weights),
        "step_weight": (("layer", "lag"), _project(weights.mean(2), inside)),
    }


def _project(weights: Tensor, inside: Internals) -> Tensor:
    """Divide ``(rows, layers, tokens)`` among each token's steps, by their salience."""
    start, stop = _spans(inside).to(weights.device).T
    steps = torch.arange(int(stop.max()), device=weights.device)
    covers = ((steps >= start[:, None]) & (steps < stop[:, None])).to(weights.dtype)
    salience = torch.ones_like(covers[:1])
    if inside.step_salience is not None:
        salience = inside.step_salience[:, : len(steps)] + 1e-12
    totals = salience @ covers.T  # (rows, tokens), zero for a frequency token
    return (weights / totals.where(totals > 0, 1)[:, None]) @ covers * salience[:, None]


def _label(batch: Batch, inside: Internals) -> dict[str, Any]:
    start, stop = _spans(inside).cpu().T
    first = looks.lags_of(batch, start)
    coords = {
        "layer": 1 + np.arange(len(inside.attention)),
        "start": ("token", first),
        "stop": ("token", first + (stop - start).numpy()),
        "lag": looks.lags_of(batch, torch.arange(int(stop.max()))),
        "uniform": ("lag", _uniform(batch, inside)),
    }
    horizons = {"horizon": np.add(looks.first_pass_steps(batch), 1)}
    return coords | horizons if inside.queries_are_horizons else coords


def _uniform(batch: Batch, inside: Internals) -> np.ndarray:
    """Each step's share if every query attended evenly to the tokens that it may see."""
    start = _spans(inside).cpu()[:, 0]
    visible = torch.ones(1, len(start))
    if inside.queries_are_horizons:
        queries = batch.layout.shape.input + torch.tensor(looks.first_pass_steps(batch))
        visible = (start <= queries[:, None]).float()
    tokens = (visible / visible.sum(-1, keepdim=True)).mean(0)
    steps = _project(tokens[None, None], replace(inside, step_salience=None))[0, 0]
    return (steps / steps.sum()).numpy()


def _spans(inside: Internals) -> Tensor:
    assert inside.token_spans is not None, "A network with attention gives its tokens' spans."
    return inside.token_spans
