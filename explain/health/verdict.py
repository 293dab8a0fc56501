"""What a health check found."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """One suspected fault. The texts are plain, and may hold the user's own names.

    Attributes
    ----------
    check
        The name of the check that found it.
    summary, evidence, remedy
        What is wrong, what was measured, and what to do.
    value, limit
        The measurement, and the limit that it passed.
    """

    check: str
    summary: str
    evidence: str
    remedy: str
    value: float
    limit: float

    def __str__(self) -> str:
        return f"{self.summary}\n  Evidence: {self.evidence}\n  Remedy: {self.remedy}"


@dataclass(frozen=True, repr=False)
class Health:
    """The outcome of every check.

    Attributes
    ----------
    findings
        The suspected faults, gravest first. Empty for a healthy model.
    passed
        The checks that found nothing.
    skipped
        The checks that could not run, each with the reason.
    forecasts
        The number of forecasts examined.
    """

    findings: list[Finding]
    passed: list[str]
    skipped: dict[str, str]
    forecasts: int

    def __repr__(self) -> str:
        lines = [str(finding) for finding in self.findings] or ["No faults found."]
        lines.append(f"Passed: {', '.join(self.passed) or 'none'}.")
        lines += [f"Skipped {check}: {reason}" for check, reason in self.skipped.items()]
        return "\n".join(lines)


class NotApplicable(Exception):
    """Raised by a check that the model or the data gives nothing to work on."""
