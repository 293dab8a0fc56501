"""Drivers: the groups of inputs that every table and report speaks of."""

import numpy as np
import pandas as pd
import xarray as xr

from darts_ext.adapters.fitted.flat_inputs import FUTURE, TARGET
from darts_ext.explain.words.naming import plain_name

HISTORY = "recent history"
REST = "rest"  # the kind of the entry that holds what no input accounts for


def drivers_of(data: xr.Dataset) -> tuple[np.ndarray, list[str]]:
    """Return each input's driver for each component, ``(components, inputs)``, and their names.

    A model reads a future covariate's past to discount what the target's history already holds:
    after a hot week, "high load" and "it was hot" cancel. Counted with the covariate, that half
    would distort its effect, so it goes with the component's own history. The calendar stays
    whole: its past and its future say the same thing, so a model splits their effect at will.
    """
    kind, variable = data["kind"].values, data["variable"].values
    history, (codes, labels) = data.attrs["history"], pd.factorize(data["label"].values)
    plain = np.array([plain_name(label) for label in labels])
    own = (kind == TARGET) & (variable == np.atleast_1d(data["component"].values)[:, None])
    past = own | ((kind == FUTURE) & (data["lag"].values < 0) & (plain == labels)[codes])
    numbers, names = pd.factorize(np.append(history, plain))
    used, ids = np.unique(np.where(past, 0, numbers[1:][codes]), return_inverse=True)
    return ids.reshape(past.shape), names[used].tolist()


def by_driver(data: xr.Dataset, values: np.ndarray) -> xr.DataArray:
    """Sum ``(cases, horizons, components, inputs)`` values to ``(..., drivers)``."""
    ids, names = drivers_of(data)
    sums = np.zeros((*values.shape[:-1], len(names)))
    for column, own in enumerate(ids):
        order = own.argsort(kind="stable")
        present, starts = np.unique(own[order], return_index=True)
        sums[:, :, column, present] = np.add.reduceat(values[:, :, column, order], starts, axis=-1)
    return xr.DataArray(sums, {"driver": names}, ("case", "horizon", "component", "driver"))
