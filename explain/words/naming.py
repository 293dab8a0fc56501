"""The reader's own words for the variables' values: units, and labels for category codes."""

from collections.abc import Mapping

from darts_ext.explain.cases.planned import Cases

Units = str | Mapping[str, str] | None
Labels = Mapping[str, Mapping[int, str]] | None


class Naming:
    """The `units` and `labels` of `ForecastExplainer.report`, checked against some cases.

    Attributes
    ----------
    units
        The unit of each variable that has one.
    labels
        The text of each code, for each category that has any.
    """

    def __init__(self, cases: Cases, units: Units = None, labels: Labels = None) -> None:
        layout, labels = cases.layout, labels or {}
        units = dict.fromkeys(cases.function.components, units) if isinstance(units, str) else units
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
        texts = {name: {-1: "a new value", **dict(enumerate(t))} for name, t in cases.texts.items()}
        self.labels = {**labels, **texts}

    def level(self, column: str, code: float) -> str:
        """Write a value of a category or a flag: by its label, else as its number."""
        if not float(code).is_integer():
            return f"{code:g}"
        return str(self.labels.get(column, {}).get(int(code), int(code)))
