"""Smaller number formats for a traced graph, through ONNX Runtime's own tools.

Both tools convert float32 only, so centring and the return to the user's units stay in float64.
"""

import math
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.quantization.quant_utils import add_pre_process_metadata
from onnxruntime.transformers.float16 import convert_float_to_float16

MIN_QUANTISED_WEIGHTS = 256  # In a smaller matrix, the added nodes outweigh the saving.


def _int8(proto: onnx.ModelProto) -> onnx.ModelProto:
    # The quantiser transposes some weights, and then trips over their recorded shapes.
    proto.graph.ClearField("value_info")
    add_pre_process_metadata(proto)  # `trace` has folded the constants.
    small = {w.name for w in proto.graph.initializer if math.prod(w.dims) < MIN_QUANTISED_WEIGHTS}
    kept = [n.name for n in proto.graph.node if n.op_type == "MatMul" and n.input[1] in small]
    with TemporaryDirectory() as folder:
        path = Path(folder, "int8.onnx")
        # Signed weights can overflow on x86 processors without VNNI.
        quantize_dynamic(
            proto, path, ["MatMul", "LSTM"], weight_type=QuantType.QUInt8, nodes_to_exclude=kept
        )
        return onnx.load(path)


PRECISIONS: dict[str, Callable[[onnx.ModelProto], onnx.ModelProto]] = {
    "float32": lambda proto: proto,
    "float16": convert_float_to_float16,
    "int8": _int8,
}
