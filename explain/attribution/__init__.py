"""Attributions, and the results that are made from them."""
