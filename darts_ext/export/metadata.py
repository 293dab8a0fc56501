"""What an exported file says about its inputs and its output."""

import json
from dataclasses import asdict, dataclass
from typing import Self

import onnx
from darts.utils.onnx.inference import ONNX_SPEC_METADATA_KEY, OnnxModelSpec
from onnxruntime import InferenceSession

from darts_ext.adapters.data.schema import Schema
from darts_ext.base.module import ForecastModule

KEY = "darts_ext"
FORMAT_VERSION = 2


@dataclass(frozen=True)
class Metadata:
    """What Darts' own entry in the file leaves out.

    Attributes
    ----------
    schema
        The columns of each input, and the labels of the categories.
    future_reach
        How many steps from the origin future covariates are read, if not to the horizon's end.
    precision
        The number format of the network.
    format_version
        The version of this entry.
    """

    schema: Schema
    future_reach: int | None
    precision: str
    format_version: int = FORMAT_VERSION

    def write(self, proto: onnx.ModelProto, module: ForecastModule) -> None:
        """Put this entry and Darts' into a module's graph."""
        inputs = [value.name for value in proto.graph.input]
        spec = OnnxModelSpec(
            input_chunk_length=int(module.input_chunk_length),
            output_chunk_length=int(module.output_chunk_length),
            output_chunk_shift=int(module.output_chunk_shift),
            uses_past_covariates=bool(self.schema.past),
            uses_future_covariates=bool(self.schema.future),
            uses_static_covariates=bool(self.schema.static),
            likelihood_parameter_names=module.likelihood and module.likelihood.parameter_names,
            feature_input_names=inputs,
            input_names=inputs,
            output_names=[value.name for value in proto.graph.output],
        )
        entries = {ONNX_SPEC_METADATA_KEY: json.dumps(asdict(spec)), KEY: json.dumps(asdict(self))}
        onnx.helper.set_model_props(proto, entries)

    @classmethod
    def read(cls, session: InferenceSession) -> Self:
        """Return the entry of a loaded file."""
        fields = json.loads(session.get_modelmeta().custom_metadata_map.get(KEY, "{}"))
        if fields.get("format_version") not in range(1, FORMAT_VERSION + 1):
            raise ValueError(
                f"This ONNX file has no darts-ext metadata up to format {FORMAT_VERSION}. Export "
                "it again with `to_onnx`; for Darts' own models, use `darts.utils.onnx`."
            )
        return cls(**{**fields, "schema": Schema(**fields["schema"])})
