"""Export to ONNX. It needs the `onnx` extra."""

from darts_ext.support.extras import needs_extra

with needs_extra("onnx"):
    from darts_ext.export.file import to_onnx
    from darts_ext.export.inputs import onnx_inputs

__all__ = ["onnx_inputs", "to_onnx"]
