"""The three sentences for the decision-maker. They say what the model used, never what causes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from darts_ext.explain.report.confidence import Confidence
from darts_ext.explain.report.drivers import Contrast, Driver
from darts_ext.explain.words.amounts import Amounts

_OPENINGS = {
    "narrow": "The model expects {name} to {be} {forecast}, {comparison}.",
    "moderate": "The model suggests that {name} will {be} roughly {forecast}, {comparison}.",
    "wide": "The forecast is uncertain: {name} might {be} around {forecast}, {comparison}.",
    "unknown": "The model puts {name} at {an_amount}{forecast}, {comparison}, with no interval to "
    "say how sure it is.",
}
# For each `reduce`: a verb, a noun before an amount, and the heading of that amount.
REDUCED = {
    None: ("be", "", "Forecast"),
    "mean": ("average", "an average of ", "Average forecast"),
    "sum": ("total", "a total of ", "Total forecast"),
    "max": ("peak at", "a peak of ", "Forecast peak"),
    "min": ("fall to", "a low of ", "Forecast low"),
}


@dataclass(frozen=True)
class Reference:
    """The baseline in words: as a `label`, as a `forecast`, and the `template` for a value."""

    label: str
    forecast: str
    template: str


USUAL = Reference("usual forecast", "its usual forecast", "usually {}")
BASELINE = Reference("baseline forecast", "its baseline forecast", "{} in the baseline")
# By the kind of comparison. `{when}` is the other origin.
REFERENCES = {
    "usual": USUAL,
    "flat": BASELINE,
    "origin": Reference(BASELINE.label, "its forecast from {when}", "{} then"),
    "other_series": Reference("other series", "its forecast for other series", "{} for others"),
    "scenario": Reference("scenario", "its forecast in the scenario", "{} in the scenario"),
    "what_if": Reference("real inputs", "its forecast from the real inputs", "really {}"),
    "revision": Reference("earlier forecast", "its earlier forecast", "{} in the earlier forecast"),
    "miss": Reference("actual", "what happened", "{} as it turned out"),
}


def reference_to(kind: str, origins: Sequence[str], reduce: str | None) -> Reference:
    """Choose the words for a kind of comparison with the forecasts from some origins."""
    if kind == "usual" and len(origins) == 1:  # one earlier window is too few to call usual
        kind = "origin"
    found = REFERENCES[kind]
    if kind == "usual" and reduce in ("max", "min"):
        return replace(found, forecast=f"its usual {'peak' if reduce == 'max' else 'low'}")
    return replace(found, forecast=found.forecast.format(when="".join(origins[:1])))


def what(
    name: str,
    forecast: float,
    baseline: float,
    reduce: str | None,
    amounts: Amounts,
    reference: Reference,
    confidence: Confidence,
) -> str:
    """Say what is forecast, less firmly the wider its interval."""
    gap = amounts.gap(forecast, baseline)
    side = f"{amounts(abs(gap))} {'above' if gap > 0 else 'below'}" if gap else "the same as"
    opening = _OPENINGS[confidence.interval]
    if reference == REFERENCES["miss"]:
        opening = "The model put {name} at {an_amount}{forecast}, {comparison}."
    return opening.format(
        name=name,
        be=REDUCED[reduce][0],
        an_amount=REDUCED[reduce][1],
        forecast=amounts(forecast),
        comparison=f"which is {side} {reference.forecast}",
    )


def why(
    named: Sequence[tuple[Driver, Contrast | None]],
    amounts: Amounts,
    reference: Reference,
    confidence: Confidence,
) -> list[str]:
    """Name the main driver in one sentence and the next ones in another, or decline to."""
    if confidence.explanation == "unreliable":
        return [f"No reason is given, because the explanation is unreliable: {confidence.reason}."]
    if not named:
        return [f"No input moved it noticeably from {reference.forecast}."]
    agreed = confidence.explanation == "confirmed"
    first, *others = (
        _move(driver, contrast, amounts, reference, agreed and driver.confirmed, place)
        for place, (driver, contrast) in enumerate(named)
    )
    doubt = "" if agreed else f", though {confidence.reason}"
    return [f"It {first}{doubt}."] + [f"It {', and '.join(others)}."] * bool(others)


def remainder(error: float, amounts: Amounts) -> str:
    """Say how wrong a forecast would have been with the inputs as they turned out."""
    side = "high" if error > 0 else "low"
    size = f"still have been {amounts(abs(error))} too {side}" if amounts.rounded(error) else ""
    return f"With the inputs as they turned out, it would {size or 'have been right'}."


def _move(
    driver: Driver,
    contrast: Contrast | None,
    amounts: Amounts,
    reference: Reference,
    firm: bool,
    place: int,
) -> str:
    verb = ("raised" if driver.effect > 0 else "lowered") + (" it" if place else " the forecast")
    size = amounts(abs(driver.effect))
    also = "also " if place == 1 else ""
    action = f"{also}{verb} by {size}" if firm else f"may {also}have {verb} by about {size}"
    if contrast is None:
        return f"{action} for {driver.name}"
    subject = "" if contrast.variable == driver.name else f"{contrast.variable} was "
    usually = reference.template.format(contrast.baseline)
    when = contrast.when or "here"
    return f"{action} for {driver.name} ({subject}{contrast.value} {when}, {usually})"
