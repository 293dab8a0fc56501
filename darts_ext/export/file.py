"""Writing a fitted model as one ONNX file."""

import copy
import os
from typing import Any

import onnx
from onnxruntime import InferenceSession

from darts_ext.adapters.data.calendar import Calendar
from darts_ext.adapters.data.reading import future_reach
from darts_ext.base.module import ForecastModule
from darts_ext.export.graph import finish, trace
from darts_ext.export.metadata import Metadata
from darts_ext.export.precision import PRECISIONS
from darts_ext.support.files import atomic_write

DTYPES = ("float32", "float64")


def to_onnx(
    module: ForecastModule,
    path: str | os.PathLike[str],
    precision: str,
    dtype: str | None,
    **options: Any,
) -> None:
    """Export a model. `BaseModel.to_onnx` describes the arguments."""
    dtype = dtype or module.spec.dtype
    for name, given, known in (("precision", precision, PRECISIONS), ("dtype", dtype, DTYPES)):
        if given not in known:
            raise ValueError(f"`{name}` must be one of {list(known)}, not {given!r}.")
    with atomic_write(path) as scratch:
        scratch.write_bytes(package(module, trace(module, **options), precision, dtype))


def package(module: ForecastModule, graph: onnx.ModelProto, precision: str, dtype: str) -> bytes:
    """Return the contents of the file for a model's traced graph."""
    proto = finish(PRECISIONS[precision](copy.deepcopy(graph)), dtype)
    schema = module.spec.schema
    Metadata(
        schema,
        future_reach(schema.future, module.spec.known_ahead, Calendar(schema.calendar).names),
        precision,
    ).write(proto, module)
    contents = proto.SerializeToString()
    # An operator that the runtime lacks should fail here, and not where the file is deployed.
    InferenceSession(contents, providers=["CPUExecutionProvider"])
    return contents
