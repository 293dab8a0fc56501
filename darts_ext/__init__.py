"""Forecasts that can say why, for Darts."""

from pkgutil import extend_path

# Run from a checkout, this folder shadows an installed copy that holds `adapters` and `explain`.
__path__ = extend_path(__path__, __name__)

from darts_ext.base.storage.snapshot import DamagedFileError
from darts_ext.fusion.model import FusionTransformerModel
from darts_ext.long_horizon.model import LongHorizonTransformerModel
from darts_ext.tft.model import InterpretableTFTModel

__all__ = [
    "DamagedFileError",
    "FusionTransformerModel",
    "InterpretableTFTModel",
    "LongHorizonTransformerModel",
]
