"""The wording of local rules."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from darts_ext.explain.rules.neighbourhood import Feature
from darts_ext.explain.words.amounts import Amounts


@dataclass(frozen=True)
class RuleTexts:
    """Writes sentences about a `subject`, such as "the forecast of load", in the data's `units`."""

    subject: str
    component: str
    units: Mapping[str, str]

    def slope(self, feature: Feature, effect: float) -> str:
        """Say how far one feature's step moves the forecast."""
        write = self._amounts(feature.variable, feature.step)
        moved = f"{write(feature.now + feature.step)} instead of {write(feature.now)}"
        change = moved if feature.level is None else feature.level
        verb = "rises" if effect > 0 else "falls"
        size = self._amounts(self.component, effect)(abs(effect))
        return f"If {_name(feature)} is {change}, {self.subject} {verb} by about {size}."

    def leaf(
        self, conditions: Sequence[tuple[Feature, float, float]], forecast: float, spread: float
    ) -> str:
        """Say what the forecast is while each feature lies between two bounds."""
        joined = " and ".join(self._condition(*condition) for condition in conditions)
        write = self._amounts(self.component, spread)
        return f"If {joined}, {self.subject} is about {write(forecast)}."

    def _condition(self, feature: Feature, low: float, high: float) -> str:
        if feature.level is None:
            write = self._amounts(feature.variable, feature.spread)
            return f"{_name(feature)} is {_between(low, high, write)}"
        if feature.now > 0:
            share = _between(100 * low, 100 * high, Amounts(0, "%"))
            return f"{_name(feature)} is {feature.level} for {share} of the time"
        return f"{_name(feature)} is {'' if math.isfinite(low) else 'not '}{feature.level}"

    def _amounts(self, variable: str, size: float) -> Amounts:
        return Amounts.showing(size, 0, self.units.get(variable, ""))


def _between(low: float, high: float, write: Amounts) -> str:
    limits = {"above": low, "at most": high}.items()
    return " and ".join(f"{word} {write(limit)}" for word, limit in limits if math.isfinite(limit))


def _name(feature: Feature) -> str:
    """Such as "load at the same time yesterday"."""
    lead = {"same": "at the ", "the": "over "}.get(feature.segment.split(" ")[0], "")
    return f"{feature.variable} {lead}{feature.segment}".rstrip()
