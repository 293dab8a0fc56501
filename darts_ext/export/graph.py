"""Tracing a fitted module, from raw windows to forecasts in the user's units."""

import copy
import sys
import warnings
from typing import Any

import onnx
import onnx_ir as ir
import torch
from darts.utils.data.torch_datasets.utils import PLModuleInput
from onnx_ir.passes import common as passes
from onnxscript import opset20 as op
from onnxscript.optimizer import fold_constants
from torch import Tensor, nn

from darts_ext.base.module import ForecastModule

OUTPUT = "prediction"


class Graph(nn.Module):
    """A module as a function of plain tensors, which returns what `predict` does."""

    def __init__(self, module: ForecastModule) -> None:
        super().__init__()
        self.module = module

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        """Return `(batch, horizon, components, parameters)`."""
        output = self.module(PLModuleInput(**inputs)).prediction
        if likelihood := self.module.likelihood:
            return likelihood.predict_likelihood_parameters(output).reshape(output.shape)
        return output


def trace(module: ForecastModule, **options: Any) -> onnx.ModelProto:
    """Return a module's graph, for float64 inputs and any batch size.

    Parameters
    ----------
    module
        A fitted module. It is left as it is, and its weights are exported as float32.
    **options
        Further arguments of `torch.onnx.export`.
    """
    # A batch of 0 or 1 would be taken for a constant.
    example = {name: torch.zeros(3, *shape).double() for name, shape in _shapes(module).items()}
    batch = torch.export.Dim("batch")
    options.setdefault("verbose", False)
    with warnings.catch_warnings(action="ignore"):  # They concern the exporter's own internals.
        program = torch.onnx.export(
            Graph(copy.deepcopy(module).float().cpu()).eval(),
            kwargs={"inputs": example},
            input_names=list(example),
            output_names=[OUTPUT],
            dynamic_shapes={"inputs": {name: {0: batch} for name in example}},
            dynamo=True,
            custom_translation_table={torch.ops.aten.softplus.default: _softplus},
            # The optimiser drops an added constant under 1e-8, which matters in small units.
            optimize=False,
            **options,
        )
    assert program is not None
    model = program.model
    passes.InlinePass()(model)
    # Weights that are computed from others become plain ones, which can then be quantised.
    fold_constants(model, input_size_limit=sys.maxsize, output_size_limit=sys.maxsize)
    ir.passes.Sequential(
        passes.RemoveUnusedNodesPass(),
        passes.RemoveUnusedOpsetsPass(),
        passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        passes.DeduplicateInitializersPass(),
        passes.CommonSubexpressionEliminationPass(),
        passes.ClearMetadataAndDocStringPass(),  # stack traces, with this machine's paths
    )(model)
    return ir.to_proto(model)


def finish(proto: onnx.ModelProto, dtype: str) -> onnx.ModelProto:
    """Give a graph's inputs and output their `dtype`, and drop what running it does not need."""
    model = ir.from_proto(proto)
    graph = model.graph
    if dtype == "float32":
        _cast_ends(graph, ir.DataType.FLOAT)
    graph.sort()
    # In a small model, the inner names and shapes weigh as much as 8-bit weights do.
    inner = [*graph.initializers.values(), *(value for node in graph for value in node.outputs)]
    for index, value in enumerate(inner):
        if not value.is_graph_output():
            value.name = f"_{index:x}"
    for node in graph:
        node.name = None
    proto = ir.to_proto(model)
    proto.graph.ClearField("value_info")
    return proto


def _softplus(x: Any, beta: float = 1.0, threshold: float = 20.0) -> Any:
    """Spell softplus out, since ONNX Runtime has none for the float64 that likelihoods read."""
    numbers: list[Any] = [op.Constant(value_float=float(c)) for c in (0, 1, -15, beta)]
    zero, one, far, scale = (op.CastLike(number, x) for number in numbers)
    x = op.Mul(x, scale)
    small = op.Exp(op.Neg(op.Abs(x)))
    plain = op.Add(op.Max(x, zero), op.Log(op.Add(one, small)))
    return op.Div(op.Where(op.Less(x, far), small, plain), scale)


def _cast_ends(graph: ir.Graph, dtype: ir.DataType) -> None:
    for index, inner in enumerate(list(graph.inputs)):
        graph.inputs[index] = outer = ir.val(inner.name, dtype, inner.shape)
        graph.append(cast := ir.node("Cast", [outer], {"to": ir.DataType.DOUBLE}))
        inner.replace_all_uses_with(cast.outputs[0])
    inner = graph.outputs[0]
    graph.outputs[0] = outer = ir.val(OUTPUT, dtype, inner.shape)
    graph.append(ir.node("Cast", [inner], {"to": dtype}, outputs=[outer]))


def _shapes(module: ForecastModule) -> dict[str, tuple[int, int]]:
    """Return the rows and columns of each input that a module reads, under Darts' names."""
    schema, length = module.spec.schema, module.input_chunk_length
    shapes = {
        "past_target": (length, len(schema.target)),
        "past_covariates": (length, len(schema.past)),
        "historic_future_covariates": (length, len(schema.future)),
        "future_covariates": (module.output_chunk_length, len(schema.future)),
        "static_covariates": (schema.static_rows, len(schema.static)),
    }
    return {name: shape for name, shape in shapes.items() if shape[1]}
