"""A report's findings in JSON's types."""

import math
from dataclasses import asdict, is_dataclass
from typing import Any

import numpy as np
import pandas as pd

from darts_ext.explain.inside.looks import FORECAST
from darts_ext.explain.report.details import Details
from darts_ext.explain.report.summary import Summary

_FIELDS = (
    *("series", "series_name", "origin", "component", "period"),
    *("sentences", "confidence", "missing"),
    *("forecast", "baseline_forecast", "baseline", "baseline_origins", "interval", "drivers"),
    *("comparison", "reduce", "bounds", "joint", "outside", "missing_in_baseline"),
)


def of_forecast(summary: Summary) -> dict[str, Any]:
    """Gather what the page says of one forecast."""
    return {name: getattr(summary, name) for name in _FIELDS} | {
        "unit": summary.amounts.unit,
        "named": [driver.name for driver in summary.named],
        "steps": summary.steps.rename_axis("time").reset_index(),
        "details": summary.details and _of_details(summary.details),
    }


def _of_details(details: Details) -> dict[str, Any]:
    found = {
        "segments": details.consensus.table.drop(columns=FORECAST),
        "rules": {name: getattr(details.rules, name) for name in ("rules", "fidelity", "note")},
        "faithfulness": details.faithfulness.reset_index(),
        "agreements": details.agreements,
        "misleading": details.misleading,
    }
    if details.attention:
        found["consistency"] = details.attention.consistency().iloc[0]
    for name in ("gates", "frequencies", "selection", "linear_share"):
        if (table := getattr(details.internals, name, None)) is not None:
            own = table.iloc[0]
            found[name] = own.reset_index(name="value") if isinstance(own, pd.Series) else own
    return found


def plain(value: Any) -> Any:
    """Convert tables to lists of rows, times to ISO 8601, and NaN to None, at any depth."""
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    elif isinstance(value, pd.DataFrame):
        value = value.to_dict("records")
    elif isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, dict | pd.Series):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, pd.Timestamp):
        return value.isoformat()
    missing = value is pd.NA or (isinstance(value, float) and not math.isfinite(value))
    return None if missing else value
