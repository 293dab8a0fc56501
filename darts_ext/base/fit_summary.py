"""What a `fit` decided, in plain lines."""

from collections.abc import Iterator, Mapping

from darts.utils.data import TorchTrainingDataset

from darts_ext.adapters.data.training_set import TrainingWindows
from darts_ext.base.module import ForecastModule
from darts_ext.base.train.calibration import Measured
from darts_ext.base.train.held_out import Evidence


class FitSummary(Mapping[str, str]):
    """A sentence on each topic of the latest `fit`, and on any `update` since. Print it."""

    def __init__(self, lines: Mapping[str, str]) -> None:
        self._lines = dict(lines)

    def __getitem__(self, topic: str) -> str:
        return self._lines[topic]

    def __iter__(self) -> Iterator[str]:
        return iter(self._lines)

    def __len__(self) -> int:
        return len(self._lines)

    def __repr__(self) -> str:
        lines = [f"{topic + ':':<12}{line}" for topic, line in self.items()]
        return "\n".join(lines) or "This model was saved before fits were summarised."


def summarise(
    module: ForecastModule,
    train: TorchTrainingDataset,
    evidence: Evidence | None,
    measured: Measured | None,
    steps: int,
    changed: bool,
) -> dict[str, str]:
    """Describe a finished `fit` of so many steps, which has or has not `changed` the weights."""
    members = module.spec.members
    networks = "one network" if members == 1 else f"each of {members} networks"
    outcome = "" if changed else " The earlier weights did as well, and were kept."
    outliers = train.outliers if isinstance(train, TrainingWindows) else []
    more = f" Columns with more: {len(outliers) - 1}." if len(outliers) > 1 else ""
    return {
        "Data": _data(train),
        "Validation": _validation(train, evidence),
        "Training": f"{steps:,} steps for {networks}.{outcome}",
        "Parts": _parts(module),
        "Bounds": _bounds(module),
        "Outliers": f"{outliers[0]} Treated as missing.{more}" if outliers else "None.",
        "Error": "Not measured." if measured is None else f"{describe(measured)} on held-out data.",
    }


def describe(measured: Measured) -> str:
    """Put an error and a coverage into words."""
    coverage = "" if measured.coverage is None else f" and {measured.coverage:.0%} coverage"
    return f"MASE {measured.mase:.3g}{coverage}"


def _data(train: TorchTrainingDataset) -> str:
    if not isinstance(train, TrainingWindows):
        return f"{len(train):,} samples."
    series = train.windows.series
    first, last = min(one.start_time() for one in series), max(one.end_time() for one in series)
    return f"{len(series):,} series with {train.lengths.sum():,} steps in all, {first} to {last}."


def _validation(train: TorchTrainingDataset, evidence: Evidence | None) -> str:
    if evidence is None:
        return "None, so the interval is a cautious guess."
    worth = f"as much as {evidence.stretches * evidence.series:,.0f} separate forecasts"
    if isinstance(train, TrainingWindows) and train.folds:
        return f"Stretches from all over the data, other ones for each network: {worth}."
    return f"The validation data that you gave: {worth}."


def _parts(module: ForecastModule) -> str:
    spec, forecaster, schema = module.spec, module.forecaster, module.spec.schema
    parts: dict[str, object] = {"the linear path": forecaster.linear, "a log scale": spec.knee}
    if schema.past or schema.future:
        parts["the covariates' direct effect"] = forecaster.effect
    if len(schema.target) > 1:
        parts["leads between components"] = forecaster.leads
    parts[f"the calendar ({', '.join(schema.calendar)})".removesuffix(" ()")] = schema.calendar
    kept, dropped = ([name for name in parts if bool(parts[name]) is on] for on in (True, False))
    lines = [
        f"{verb} {', '.join(own)}." for verb, own in (("With", kept), ("Without", dropped)) if own
    ]
    if forecaster.share < 0.995:
        lines.append(f"The networks' correction counts {forecaster.share:.0%}, by what it gained.")
    return " ".join(lines)


def _bounds(module: ForecastModule) -> str:
    at_zero = module.preparation.target.never_negative.tolist()
    lines: dict[str, list[str]] = {}
    for name, (low, high), zero in zip(
        module.spec.schema.target, module.spec.bounds, at_zero, strict=False
    ):
        low = (0 if zero else None) if low == "auto" else low
        sides = [
            f"at {side} {x:g}" for side, x in (("least", low), ("most", high)) if x is not None
        ]
        if sides:
            lines.setdefault(" and ".join(sides), []).append(name)
    named = (
        f"{', '.join(names[:5])}{', ...' * (len(names) > 5)}: {x}." for x, names in lines.items()
    )
    return " ".join(named) or "None."
