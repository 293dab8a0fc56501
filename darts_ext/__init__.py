"""Forecasts that can say why, for Darts."""

from pkgutil import extend_path

# Run from a checkout, this folder shadows an installed copy that holds `adapters` and `explain`.
__path__ = extend_path(__path__, __name__)
