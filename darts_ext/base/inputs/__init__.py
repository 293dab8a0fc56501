"""From raw windows to features."""
