"""`python -m darts_ext.serving`."""

from darts_ext.serving.cli import main

main()
