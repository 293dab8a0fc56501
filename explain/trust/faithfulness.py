"""Whether the inputs that a method ranks highest are the ones that the forecast depends on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
import pandas as pd
import torch
import xarray as xr
from matplotlib.figure import Figure
from scipy import stats
from torch import Tensor

from darts_ext.explain import methods as attribution_methods
from darts_ext.explain.attribution.values import Attribution
from darts_ext.explain.cases.case import Case
from darts_ext.explain.cases.planned import Cases
from darts_ext.explain.cases.selection import listed
from darts_ext.explain.inside.attention import attention_per_input, has_attention
from darts_ext.explain.methods._groups import blend, differs
from darts_ext.explain.trust.aopc import MEASURES, perturbation_curves
from darts_ext.explain.trust.fillings import FILLINGS
from darts_ext.explain.trust.trust_plots import plot_curves

_RANDOM_ORDERS = 4
Ranking = Callable[[Case], np.ndarray]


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

    def plot(self) -> Figure:  # type: ignore[override]
        """Draw each method's curve against a random order's, in a panel per filling."""
        return plot_curves(self.curves)


def faithfulness(
    cases: Cases,
    attributions: Attribution | Sequence[Attribution] = (),
    methods: str | Sequence[str] | None = None,
    against: str = "forecast",
    fillings: Sequence[str] = ("baseline", "mean"),
    up_to: float = 0.3,
    steps: int = 6,
) -> Faithfulness:
    """Score rankings of the inputs. `ForecastExplainer.faithfulness` has the arguments."""
    _check(cases, against, fillings, up_to, steps)
    attributions = listed(attributions)
    if methods is None:
        methods = () if attributions else ("integrated_gradients", "occlusion")
    rankings: dict[str, Ranking] = {
        name: partial(_computed, attribution_methods.find(name)) for name in listed(methods)
    }
    for attribution in attributions:
        taken = sum(name.split(" ")[0] == attribution.method for name in rankings)
        name = f"{attribution.method} {taken + 1}" if taken else attribution.method
        rankings[name] = partial(_given, _sizes(attribution, cases))
    if has_attention(cases):
        rankings["attention"] = attention_per_input

    shares = up_to * np.arange(1, steps + 1) / steps
    trial = _Trial(list(rankings.values()), fillings, torch.from_numpy(shares), against == "error")
    if not (results := [result for result in cases.stream(trial) if result]):
        raise ValueError(
            "against='error' needs the actual values, but the series holds none after these "
            "origins. Pass earlier `origins`, such as origins='backtest'."
        )
    series, origins, curves, gaps = zip(*results, strict=True)
    dims = ("case", "filling", "method", "share")
    measured = zip(MEASURES, np.moveaxis(np.stack(curves), 2, 0), strict=True)
    coords = {"filling": list(fillings), "method": [*rankings, "random"], "share": shares}
    coords |= {"series": ("case", list(series)), "origin": ("case", pd.Index(origins).to_numpy())}
    arrays = {name: (dims, values) for name, values in measured} | {"gap": ("case", list(gaps))}
    return _summarise(xr.Dataset(arrays, coords, {"against": against}))


@dataclass(frozen=True)
class _Trial:
    """Measure one case: its series, origin, ``(fillings, measures, methods, steps)`` and gap."""

    rankings: list[Ranking]
    fillings: Sequence[str]
    shares: Tensor
    on_error: bool

    def __call__(self, case: Case) -> tuple[int, pd.Timestamp | int, np.ndarray, float] | None:
        truth = case.truth.flatten() if self.on_error else None
        if truth is not None and truth.isnan().all():
            return None
        rng, count = np.random.default_rng(case.seed), len(self.rankings)
        random = rng.random((_RANDOM_ORDERS + 1, len(case.inputs)))
        sizes = [stats.rankdata(rank(case), "dense") + random[-1] for rank in self.rankings]
        scores = torch.from_numpy(np.vstack([*sizes, random[:-1]]))  # ties fall at random

        curves, gaps, whole = [], [], case.forecast(case.inputs)
        for name in self.fillings:
            filling = FILLINGS[name](case)
            removable = differs(filling, case.inputs).any(0)
            forecast = partial(blend, case, filling)
            each = perturbation_curves(forecast, scores, removable, self.shares, truth)
            curves.append(torch.cat([each[:, :count], each[:, count:].mean(1, keepdim=True)], 1))
            gaps.append(float((case.forecast(filling) - whole).abs().mean()))
        return case.series, case.origin, torch.stack(curves).numpy(), float(np.mean(gaps))


def _computed(method: Callable[[Case], Tensor], case: Case) -> np.ndarray:
    return method(case).abs().mean((0, 1)).numpy()


def _given(sizes: pd.DataFrame, case: Case) -> np.ndarray:
    if (case.series, case.origin) not in sizes.index:
        raise ValueError(
            f"One of `attributions` lacks series {case.series} at {case.origin}. Compute them with "
            "the same data and `origins`."
        )
    return sizes.to_numpy()[sizes.index.get_loc((case.series, case.origin))]


def _sizes(attribution: Attribution, cases: Cases) -> pd.DataFrame:
    """The mean absolute attribution, with a row per series and origin and a column per input."""
    data = attribution.data
    if not np.array_equal(data["variable"].values, cases.layout.variable):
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


def _check(cases: Cases, against: str, fillings: Sequence[str], up_to: float, steps: int) -> None:
    if against not in ("forecast", "error"):
        raise ValueError(f"`against` must be 'forecast' or 'error', not {against!r}.")
    if against == "error" and not cases.function.output.is_point:
        raise ValueError("against='error' scores the point forecast, so leave `output` at 0.5.")
    if not fillings or set(fillings) - set(FILLINGS) or len(set(fillings)) < len(fillings):
        raise ValueError(f"`fillings` must be a list of some of {list(FILLINGS)}: {fillings!r}.")
    if not 0 < up_to <= 1 or not 1 <= steps <= 100:
        raise ValueError(f"Use `up_to` in (0, 1] and `steps` in 1..100, not {up_to} and {steps}.")
