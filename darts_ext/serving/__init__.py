"""Forecasts and explanations over HTTP. It needs the `serve` extra."""

from darts_ext.support.extras import needs_extra

with needs_extra("serve"):
    from darts_ext.serving.server import Settings, serve

__all__ = ["Settings", "serve"]
