"""The sum of a result over its series."""

import warnings

import numpy as np
import xarray as xr

from darts_ext.adapters.fitted.flat_inputs import TARGET

TOTAL = "total"


def total_over_series(data: xr.Dataset) -> xr.Dataset:
    """Add up the cases at each origin. The targets' values are summed, a covariate's averaged."""
    output, horizon = data.attrs["output"], data["horizon"].values[0]
    if horizon in ("max", "min") or output not in (0.5, "mean", "q0.500", "mu", "lambda"):
        what = f"reduce={str(horizon)!r}" if horizon in ("max", "min") else f"output={output!r}"
        raise ValueError(
            f"With {what}, the series do not add up to their total. Explain each step of the point "
            "forecast and take its `total`, or use `report(total=True)`."
        )
    if output == 0.5 and data.attrs["intermittent"]:
        warnings.warn(
            "These series are often zero, so their medians add up to less than their total is "
            "expected to be. Explain them with output='mean'.",
            stacklevel=3,
        )
    totals = []
    for origin, cases in data.groupby("origin").groups.items():
        own = data.isel(case=cases)
        if absent := set(data["series"].values) - set(own["series"].values):
            raise ValueError(
                f"Series {min(absent)} has no forecast from {origin}, so there is no total. Pass "
                "the same `origins` for all series."
            )
        sums = own.reset_coords()[list(data)].sum("case", skipna=False, keepdims=True)
        sums["baseline_missing"] = sums["baseline_missing"] > own.sizes["case"] / 2
        for name in ("value", "baseline_value"):
            # Codes have no mean, unless they are all the same.
            same = (own[name] == own[name][0].variable).all("case").values
            mean = own[name].mean("case").values
            mean = np.where(data["categorical"].values & ~same, np.nan, mean)
            sums[name].values = np.where(data["kind"].values == TARGET, sums[name], mean)
        first = own.isel(case=[0])
        shared = (own["baseline_origins"] == first["baseline_origins"].item()).all()
        totals.append(
            first.assign({name: one.variable for name, one in sums.items()}).assign_coords(
                series=("case", [TOTAL]),
                baseline_origins=("case", [first["baseline_origins"].item() if shared else ""]),
                baseline_series=("case", [""]),
            )
        )
    total = xr.concat(totals, "case", coords="minimal", compat="override")
    # The range of one series says nothing of their sum.
    unknown = {
        name: total[name].where(total["kind"] != TARGET) for name in ("seen_low", "seen_high")
    }
    return total.assign_coords({name: one.variable for name, one in unknown.items()})
