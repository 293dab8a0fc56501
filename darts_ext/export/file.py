"""Writing a fitted model as one ONNX file."""

import copy
import os
from typing import TYPE_CHECKING, Any

import onnx
from onnxruntime import InferenceSession

from darts_ext.adapters.fitted.model_data import check_fitted
from darts_ext.export.graph import finish, trace
from darts_ext.export.metadata import Metadata
from darts_ext.export.precision import PRECISIONS
from darts_ext.support.files import atomic_write

if TYPE_CHECKING:
    from darts_ext.base.model import BaseModel

DTYPES = ("float32", "float64")


def to_onnx(
    model: "BaseModel",
    path: str | os.PathLike[str],
    precision: str,
    dtype: str | None,
    **options: Any,
) -> None:
    """Export a model. `BaseModel.to_onnx` describes the arguments."""
    check_fitted(model)
    dtype = dtype or model.model.spec.dtype
    for name, given, known in (("precision", precision, PRECISIONS), ("dtype", dtype, DTYPES)):
        if given not in known:
            raise ValueError(f"`{name}` must be one of {list(known)}, not {given!r}.")
    with atomic_write(path) as scratch:
        scratch.write_bytes(package(model, trace(model.model, **options), precision, dtype))


def package(model: "BaseModel", graph: onnx.ModelProto, precision: str, dtype: str) -> bytes:
    """Return the contents of the file for a model's traced graph."""
    proto = finish(PRECISIONS[precision](copy.deepcopy(graph)), dtype)
    schema = model.model.spec.schema
    Metadata(schema, model._reach(schema), precision).write(proto, model.model)
    contents = proto.SerializeToString()
    # An operator that the runtime lacks should fail here, and not where the file is deployed.
    InferenceSession(contents, providers=["CPUExecutionProvider"])
    return contents
