"""The interpretable Temporal Fusion Transformer."""
