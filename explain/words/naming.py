"""The reader's own words for the variables: plain names, units, and labels for category codes."""

import re
from collections.abc import Mapping

from darts_ext.explain.cases.request import Request

Units = str | Mapping[str, str] | None
Labels = Mapping[str, Mapping[int, str]] | None
_ENCODED = re.compile(r"darts_enc_[pf]c_(?:(?:cyc|dta)_(?P<field>.+?)(?:_sin|_cos)?|pos_relative)")
_CALENDAR = re.compile(r"(?P<field>time of day|day of week|time of year) \((?:sin|cos)\)")
_FIELDS = {
    "hour": "hour of the day",
    "day": "day of the month",
    **dict.fromkeys(["dayofweek", "day_of_week", "weekday"], "day of the week"),
    **dict.fromkeys(["dayofyear", "day_of_year"], "day of the year"),
    **dict.fromkeys(["week", "weekofyear", "week_of_year"], "week of the year"),
}


def plain_name(name: str) -> str:
    """Name a calendar or encoder column by what it encodes. A sine and its cosine get one name."""
    if not (found := _ENCODED.fullmatch(name) or _CALENDAR.fullmatch(name)):
        return name
    field = (found["field"] or "position in time").replace(" ", "_")
    return f"the {_FIELDS.get(field, field.replace('_', ' '))}"


def is_encoded(name: str) -> bool:
    """Tell whether the model made a column itself, from the time index."""
    return name.startswith("darts_enc_") or plain_name(name) != name


class Naming:
    """The `units` and `labels` of `ForecastExplainer.report`, checked against a request.

    Attributes
    ----------
    units
        The unit of each variable that has one.
    labels
        The text of each code, for each category that has any.
    """

    def __init__(self, request: Request, units: Units = None, labels: Labels = None) -> None:
        layout, labels = request.layout, labels or {}
        units = (
            dict.fromkeys(request.function.components, units) if isinstance(units, str) else units
        )
        for argument, given, which, columns in (
            ("units", units or {}, "variables", layout.column),
            ("labels", labels, "categorical covariates", layout.column[layout.categorical]),
        ):
            known = list(dict.fromkeys(columns.tolist()))
            if unknown := [name for name in given if name not in known]:
                raise ValueError(f"`{argument}` names {unknown}, but the {which} are {known}.")
        if not all(isinstance(own, Mapping) for own in labels.values()):
            raise ValueError("`labels` maps codes to text, such as {'state': {0: 'idle'}}.")
        self.units = {name: str(unit) for name, unit in (units or {}).items()}
        texts = {
            name: {-1: "a new value", **dict(enumerate(t))}
            for name, t in request.history.texts.items()
        }
        self.labels = {**labels, **texts}

    def level(self, column: str, code: float) -> str:
        """Write a value of a category or a flag: by its label, else as its number."""
        if not float(code).is_integer():
            return f"{code:g}"
        return str(self.labels.get(column, {}).get(int(code), int(code)))
