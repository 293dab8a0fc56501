"""A labelled dataset in a NumPy archive, which cannot hold code."""

import json
import os
import zipfile

import numpy as np
import xarray as xr

from darts_ext.explain.attribution.grouping import HISTORY
from darts_ext.support.files import atomic_write

FORMAT_VERSION = 2


def save_dataset(data: xr.Dataset, path: str | os.PathLike[str]) -> None:
    """Write a dataset, leaving an earlier file whole if that fails."""
    header = {
        "format_version": FORMAT_VERSION,
        "attrs": data.attrs,
        "dims": {name: variable.dims for name, variable in data.variables.items()},
        "coords": list(data.coords),
    }
    arrays = {
        str(name): variable.values.astype(str) if variable.dtype.kind in "OT" else variable.values
        for name, variable in data.variables.items()
    }
    with atomic_write(path) as scratch, scratch.open("wb") as file:
        np.savez(file, allow_pickle=False, header=json.dumps(header, default=float), **arrays)


def load_dataset(path: str | os.PathLike[str]) -> xr.Dataset:
    """Read what `save_dataset` wrote."""
    try:
        with np.load(path, allow_pickle=False) as archive:
            header = json.loads(archive["header"].item())
            if (version := header["format_version"]) in (1, FORMAT_VERSION):
                variables = {name: (dims, archive[name]) for name, dims in header["dims"].items()}
                data = xr.Dataset(variables, attrs=header["attrs"]).set_coords(header["coords"])
                return _from_format_1(data) if version == 1 else data
    except (EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise ValueError(
            f"{path} is damaged or is not a saved Attribution. Explain and save it again."
        ) from error
    raise ValueError(
        f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
        "Upgrade darts-ext to read it."
    )


def _from_format_1(data: xr.Dataset) -> xr.Dataset:
    """Fill in what format 1 did not record."""
    missing = data["baseline_value"].isnull() & data["value"].notnull()
    unknown = "input", np.full(data.sizes["input"], np.nan)
    data = data.assign(baseline_missing=missing).assign_coords(
        comparison=("case", ["usual"] * data.sizes["case"]),
        baseline_series=("case", [""] * data.sizes["case"]),
        categorical=data["variable"].isin(list(data.attrs["categories"])).variable,
        seen_low=unknown,
        seen_high=unknown,
    )
    first = data["horizon"].values[0]
    shift = 0 if isinstance(first, str) else data.attrs["forecast_lags"][0] + 1 - int(first)
    facts = {"history": HISTORY, "seen": "", "intermittent": False}
    return data.assign_attrs(facts, shift=shift)
