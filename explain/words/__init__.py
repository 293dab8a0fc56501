"""Amounts, durations and names in a reader's words."""
