"""The multi-scale fusion Transformer."""
