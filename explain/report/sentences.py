"""The three sentences for the decision-maker. They say what the model used, never what causes."""

from collections.abc import Sequence
from dataclasses import dataclass

from darts_ext.explain.report.confidence import Confidence
from darts_ext.explain.report.drivers import Contrast, Driver
from darts_ext.explain.words.amounts import Amounts

_OPENINGS = {
    "narrow": "The model expects {name} to {be} {forecast}, {comparison}.",
    "moderate": "The model suggests that {name} will {be} roughly {forecast}, {comparison}.",
    "wide": "The forecast is uncertain: {name} might {be} around {forecast}, {comparison}.",
    "unknown": "The model puts {name} at {average}{forecast}, {comparison}, with no interval to "
    "say how sure it is.",
}


@dataclass(frozen=True)
class Reference:
    """The baseline in words: as a `label`, as a `forecast`, and the `template` for a value."""

    label: str
    forecast: str
    template: str


USUAL = Reference("usual forecast", "its usual forecast", "usually {}")
BASELINE = Reference("baseline forecast", "its baseline forecast", "{} in the baseline")


def what(
    name: str,
    forecast: float,
    baseline: float,
    steps: int,
    amounts: Amounts,
    reference: Reference,
    confidence: Confidence,
) -> str:
    """Say what is forecast, less firmly the wider its interval."""
    gap = amounts.gap(forecast, baseline)
    side = f"{amounts(abs(gap))} {'above' if gap > 0 else 'below'}" if gap else "the same as"
    return _OPENINGS[confidence.interval].format(
        name=name,
        be="average" if steps > 1 else "be",
        average="an average of " if steps > 1 else "",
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
    if not contrast.when:
        return f"{action} for {driver.name} ({contrast.value} here, unlike other series)"
    subject = "" if contrast.variable == driver.name else f"{contrast.variable} was "
    usually = reference.template.format(contrast.baseline)
    return f"{action} for {driver.name} ({subject}{contrast.value} {contrast.when}, {usually})"
