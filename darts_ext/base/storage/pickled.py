"""A model as one torch file, whose pickled state holds the weights, so copies keep them too."""

import datetime
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from darts.utils.serialization import add_safe_globals
from darts.utils.serialization.torch import load_wrapper_safely
from dateutil.relativedelta import relativedelta, weekday
from numpy._core.numeric import _frombuffer  # type: ignore[attr-defined]

from darts_ext.base.storage.snapshot import DamagedFileError
from darts_ext.base.train.muon import Muon
from darts_ext.support.files import atomic_write

# Darts' own loader takes a model for unfitted unless it finds a `.ckpt` file beside it.
MARKER = b"darts-ext keeps the weights in the main file.\n"

# Business hours, custom business days and `DateOffset`s hold these.
# Building them runs no code.
add_safe_globals([datetime.time, np.busdaycalendar, relativedelta, weekday])
add_safe_globals([Muon])
# Darts pickles ensembles and conformal wrappers with protocol 5, where this rebuilds an array.
# It only views bytes as numbers, and refuses a dtype that holds objects.
add_safe_globals([_frombuffer])


def write(model: Any, path: str | os.PathLike[str]) -> None:
    """Save a model, and the marker if it is fitted."""
    with atomic_write(path) as scratch, scratch.open("wb") as file:
        torch.save(model, file, pickle_protocol=4)
    if model.model_created:
        with atomic_write(f"{os.fspath(path)}.ckpt") as scratch:
            scratch.write_bytes(MARKER)


def read(path: Path, trusted: bool, map_location: Any) -> Any:
    """Undo `write`."""
    check_archive(path)
    return load_wrapper_safely(path, trusted=trusted, map_location=map_location or "cpu")


def check_archive(path: Path) -> None:
    """Compare a torch file with the checksums inside it, which torch itself does not."""
    with path.open("rb") as file:
        try:
            broken = zipfile.ZipFile(file).testzip()
        except Exception as error:  # Which one depends on the byte that was hit.
            raise DamagedFileError(path, error) from error
    if broken:
        raise DamagedFileError(path, "its contents do not match their checksum")
