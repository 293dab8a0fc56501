"""One offline page on a model's forecasts, for a decision-maker, an engineer and a modeller.

`build` computes a `Report`; `page` draws it, and `findings` turns it into JSON.
"""

from darts_ext.explain.report.document import Report
from darts_ext.explain.report.summary import Summary

__all__ = ["Report", "Summary"]
