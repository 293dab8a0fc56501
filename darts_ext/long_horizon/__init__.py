"""The long-horizon Transformer."""
