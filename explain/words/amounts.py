"""Values written to a precision that suits them, with their unit."""

import math
from dataclasses import dataclass
from typing import Self

_MOST_DECIMALS = 12


@dataclass(frozen=True)
class Amounts:
    """Writes the values of one variable to one precision, in its unit.

    Examples
    --------
    >>> Amounts.showing(difference=26.4, level=1250.1, unit="MW")(1250.1)
    '1,250 MW'
    """

    decimals: int
    unit: str = ""

    @classmethod
    def showing(cls, difference: float, level: float, unit: str = "") -> Self:
        """Keep two digits of `difference`, and three of `level` where it is the larger.

        Whole numbers keep one more.
        """
        digits = [(2, difference), (3, level if abs(level) > abs(difference) else 0)]
        needed = [count - 1 - math.floor(math.log10(abs(size))) for count, size in digits if size]
        decimals = max(needed, default=0)
        return cls(decimals + (decimals < 0), unit)

    def __call__(self, value: float, signed: bool = False) -> str:
        """Write a value with its unit."""
        space = "" if self.unit in ("", "%") else "\N{NO-BREAK SPACE}"
        return f"{self.number(value, signed)}{space}{self.unit}"

    def number(self, value: float, signed: bool = False) -> str:
        """Write a value without its unit."""
        value = self.rounded(value)
        plain = self.decimals <= _MOST_DECIMALS and abs(value) < 1e15
        sign = "\N{MINUS SIGN}" if value < 0 else "+" if signed and value else ""
        return sign + format(abs(value), f",.{max(self.decimals, 0)}f" if plain else ".4g")

    def gap(self, value: float, other: float) -> float:
        """Subtract two values as they are written, so that the reader's own sum comes out."""
        return self.rounded(value) - self.rounded(other)

    def rounded(self, value: float) -> float:
        """Return a value as it is written."""
        return round(float(value), self.decimals)
