"""Files, plotting and optional extras: the bottom layer."""
