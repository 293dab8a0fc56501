"""A labelled dataset in a NumPy archive, which cannot hold code."""

import json
import os
import zipfile

import numpy as np
import xarray as xr

from darts_ext.support.files import atomic_write

FORMAT_VERSION = 1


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
            if (version := header["format_version"]) == FORMAT_VERSION:
                variables = {name: (dims, archive[name]) for name, dims in header["dims"].items()}
                return xr.Dataset(variables, attrs=header["attrs"]).set_coords(header["coords"])
    except (EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise ValueError(
            f"{path} is damaged or is not a saved Attribution. Explain and save it again."
        ) from error
    raise ValueError(
        f"{path} has format version {version}, and this release reads {FORMAT_VERSION}. "
        "Upgrade darts-ext to read it."
    )
