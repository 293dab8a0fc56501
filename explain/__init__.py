"""Explanations for any Darts torch model, and measures of whether they are true."""
