"""Whether the inputs that a method ranks highest are the ones that the forecast depends on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
import xarray as xr
from pandas.plotting import PlotAccessor
from scipy import stats
from torch import Tensor

from darts_ext.explain import methods as attribution_methods
from darts_ext.explain.attribution.collect import Arrays, gather
from darts_ext.explain.attribution.values import Attribution
from darts_ext.explain.cases.batch import Batch
from darts_ext.explain.cases.request import Request
from darts_ext.explain.cases.selection import listed
from darts_ext.explain.inside.attention import attention_per_input, has_attention
from darts_ext.explain.trust.aopc import MEASURES, perturbation_curves
from darts_ext.explain.trust.fillings import FILLINGS
from darts_ext.explain.trust.trust_plots import plot_curves

_RANDOM_ORDERS = 4
Ranking = Callable[[Batch], np.ndarray]


class _Plots(PlotAccessor):
    """Pandas' plots of the table. Called with no arguments, it draws the curves instead."""

    _parent: Faithfulness

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if args or kwargs:
            return pd.DataFrame(self._parent).plot(*args, **kwargs)
        return plot_curves(self._parent.curves)


class Faithfulness(pd.DataFrame):
    """A table with a row per method, ``attention`` where the model has it, and ``random``.

    The columns, averaged over the origins and the fillings, are:

    ``aopc``
        The area over the perturbation curve: the mean effect of removing the highest-ranked
        inputs, in the forecast's units. Higher is better.
    ``low``, ``high``
        Its 95% confidence interval over the origins, NaN for a single one.
    ``vs_random``
        Its ratio to a random order's, NaN if that has no effect to speak of.
    ``normalised``
        Its ratio to the change in the forecast when every input is replaced. It has no unit.
    ``sufficiency``
        The mean effect of keeping only the highest-ranked inputs. Lower is better.
    ``cumulative``
        The sum of each step's absolute change in the forecast, so opposite signs cannot cancel.
    ``aopc_<filling>``
        ``aopc`` under each filling alone.

    Attributes
    ----------
    curves
        An `xarray.Dataset` with ``removed``, ``kept`` and ``cumulative`` over ``case``,
        ``filling``, ``method`` and the ``share`` of the inputs.
    """

    _metadata: ClassVar[list[str]] = ["curves"]
    curves: xr.Dataset

    @property
    def plot(self) -> _Plots:
        """``plot()`` draws the perturbation curves; ``plot.bar()`` and the rest, the table."""
        return _Plots(self)


def faithfulness(
    request: Request,
    attributions: Attribution | Sequence[Attribution] = (),
    methods: str | Sequence[str] | None = None,
    against: str = "forecast",
    fillings: Sequence[str] = ("baseline", "mean"),
    up_to: float = 0.3,
    steps: int = 6,
) -> Faithfulness:
    """Score rankings of the inputs. `ForecastExplainer.faithfulness` has the arguments."""
    _check(request, against, fillings, up_to, steps)
    attributions = listed(attributions)
    if methods is None:
        methods = (
            () if attributions else (attribution_methods.default(request.function), "occlusion")
        )
    rankings: dict[str, Ranking] = {
        name: partial(_computed, attribution_methods.find(name)) for name in listed(methods)
    }
    for attribution in attributions:
        taken = sum(name.split(" ")[0] == attribution.method for name in rankings)
        name = f"{attribution.method} {taken + 1}" if taken else attribution.method
        rankings[name] = partial(_given, _sizes(attribution, request))
    if has_attention(request):
        rankings["attention"] = attention_per_input

    shares = up_to * np.arange(1, steps + 1) / steps
    trial = _Trial(list(rankings.values()), fillings, torch.from_numpy(shares), against == "error")
    curves = gather(request, trial).dropna("case", how="all", subset=["removed"])
    if not curves.sizes["case"]:
        raise ValueError(
            "against='error' needs the actual values, but the series holds none after these "
            "origins. Pass earlier `origins`, such as origins='backtest'."
        )
    coords = {"filling": list(fillings), "method": [*rankings, "random"], "share": shares}
    return _summarise(curves.assign_coords(coords).assign_attrs(against=against))


@dataclass(frozen=True)
class _Trial:
    """Measure a batch: each of `MEASURES` over ``(filling, method, share)``, and its ``gap``."""

    rankings: list[Ranking]
    fillings: Sequence[str]
    shares: Tensor
    on_error: bool

    def __call__(self, batch: Batch) -> Arrays:
        truth, count = batch.truth.flatten(1) if self.on_error else None, len(self.rankings)
        shape = _RANDOM_ORDERS + 1, len(batch.layout)
        random = np.stack([batch.rng(case).random(shape) for case in range(len(batch))], 1)
        sizes = [
            stats.rankdata(rank(batch), "dense", axis=1) + random[-1] for rank in self.rankings
        ]
        scores = torch.from_numpy(np.stack([*sizes, *random[:-1]], 1))  # ties fall at random

        curves, gaps = [], []
        for filled in (FILLINGS[name](batch) for name in self.fillings):
            removable, forecast = filled.mean(filled.changed) > 0, partial(_blend, filled)
            each = perturbation_curves(forecast, scores, removable, self.shares, truth)
            curves.append(torch.cat([each[:, :, :count], each[:, :, count:].mean(2, True)], 2))
            away = (filled.baseline_forecasts - batch.forecasts[filled.owners]).abs()
            gaps.append(filled.mean(away).mean((1, 2)))
        measured = zip(MEASURES, torch.stack(curves, 2).unbind(1), strict=True)
        arrays: Arrays = {name: (("filling", "method", "share"), one) for name, one in measured}
        return arrays | {"gap": ((), torch.stack(gaps).mean(0))}


def _blend(batch: Batch, kept: Tensor) -> Tensor:
    """Map ``(cases, rows, inputs)`` booleans to the mean forecast over the baselines."""
    paths, masks = np.indices((len(batch.owners), kept.shape[1])).reshape(2, -1)
    forecasts = batch.mixed(paths, lambda rows: kept[batch.owners[paths[rows]], masks[rows]])
    return batch.mean(forecasts.unflatten(0, (-1, kept.shape[1])))


def _computed(method: Callable[[Batch], Tensor], batch: Batch) -> np.ndarray:
    return method(batch).abs().mean(1).numpy()


def _given(sizes: pd.DataFrame, batch: Batch) -> np.ndarray:
    wanted = pd.MultiIndex.from_arrays([batch.series, batch.origins])
    for series, origin in wanted[~wanted.isin(sizes.index)][:1]:
        raise ValueError(
            f"One of `attributions` lacks series {series} at {origin}. Compute them with the same "
            "data and `origins`."
        )
    return sizes.loc[wanted].to_numpy()


def _sizes(attribution: Attribution, request: Request) -> pd.DataFrame:
    """The mean absolute attribution, with a row per series and origin and a column per input."""
    data = attribution.data
    if not np.array_equal(data["variable"].values, request.layout.variable):
        raise ValueError(
            "One of `attributions` has other inputs than this model reads. Compute them with the "
            "same model and `horizons`."
        )
    index = pd.MultiIndex.from_arrays([data[name].to_index() for name in ("series", "origin")])
    return pd.DataFrame(np.abs(data["attribution"].values).mean(axis=(1, 2)), index)


def _summarise(curves: xr.Dataset) -> Faithfulness:
    areas = curves["removed"].mean("share")
    each = pd.DataFrame(areas.mean("filling").values, columns=curves["method"].to_index())
    aopc, gap = each.mean(), float(curves["gap"].mean())
    margin = each.sem() * stats.t.ppf(0.975, len(each) - 1)
    columns = {
        "aopc": aopc,
        "low": aopc - margin,
        "high": aopc + margin,
        "vs_random": aopc / (aopc["random"] if aopc["random"] > 1e-9 * gap else np.nan),
        "normalised": aopc / (gap or np.nan),
        "sufficiency": curves["kept"].mean(("case", "filling", "share")).to_series(),
        "cumulative": curves["cumulative"][..., -1].mean(("case", "filling")).to_series(),
    }
    alone = areas.mean("case").to_series().unstack("filling", sort=False).add_prefix("aopc_")
    table = Faithfulness(pd.DataFrame(columns).join(alone))
    table.curves = curves
    return table


def _check(
    request: Request, against: str, fillings: Sequence[str], up_to: float, steps: int
) -> None:
    if against not in ("forecast", "error"):
        raise ValueError(f"`against` must be 'forecast' or 'error', not {against!r}.")
    if against == "error" and not request.function.output.is_point:
        raise ValueError("against='error' scores the point forecast, so leave `output` at 0.5.")
    if not fillings or set(fillings) - set(FILLINGS) or len(set(fillings)) < len(fillings):
        raise ValueError(f"`fillings` must be a list of some of {list(FILLINGS)}: {fillings!r}.")
    if not 0 < up_to <= 1 or not 1 <= steps <= 100:
        raise ValueError(f"Use `up_to` in (0, 1] and `steps` in 1..100, not {up_to} and {steps}.")
