"""The command that starts a server."""

import argparse
from collections.abc import Sequence
from dataclasses import fields

from darts_ext.serving.server import Settings, serve


def main(arguments: Sequence[str] | None = None) -> None:
    """Serve the model that the command line names, with one option for each of `Settings`."""
    parser = argparse.ArgumentParser(
        "darts-ext-serve",
        description="Serve a saved model's forecasts and explanations over HTTP.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("model", help="a file from `save`, or a folder from `save_safetensors`")
    for setting in fields(Settings):
        option, default = f"--{setting.name.replace('_', '-')}", setting.default
        parser.add_argument(option, type=type(default), default=default, **setting.metadata)
    options = vars(parser.parse_args(arguments))
    try:
        serve(options.pop("model"), Settings(**options))
    except (OSError, ValueError) as error:
        parser.exit(1, f"{parser.prog}: {error}\n")
