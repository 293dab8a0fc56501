"""Measures of whether an explanation is true."""
