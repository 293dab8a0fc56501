"""Running the checks. To add one, write a function from `Evidence` to findings and list it."""

import warnings
from collections.abc import Callable, Iterator, Sequence

from darts_ext.explain.cases.baselines import NoHistoryWarning
from darts_ext.explain.health.data_checks import constant_covariate, leakage
from darts_ext.explain.health.evidence import Evidence
from darts_ext.explain.health.forecast_checks import (
    clock_times,
    no_skill,
    recency,
    unused_covariate,
)
from darts_ext.explain.health.interval_checks import narrow_interval
from darts_ext.explain.health.network_checks import (
    gate_collapse,
    selection_collapse,
    uniform_attention,
)
from darts_ext.explain.health.verdict import Finding, Health, NotApplicable

Check = Callable[[Evidence], Iterator[Finding]]

# Gravest first.
CHECKS: tuple[Check, ...] = (
    leakage,
    no_skill,
    narrow_interval,
    constant_covariate,
    unused_covariate,
    clock_times,
    recency,
    selection_collapse,
    gate_collapse,
    uniform_attention,
)
DATA_CHECKS: tuple[Check, ...] = (leakage, constant_covariate)
TRAINING_CHECKS = tuple(check for check in CHECKS if check is not narrow_interval)


def run_checks(evidence: Evidence, checks: Sequence[Check] = CHECKS) -> Health:
    """Apply some checks, by default all, and sort them by their outcome."""
    health = Health([], [], {}, len(evidence.rows))
    for check in checks:
        try:
            # The checks choose their own origins, so a warning would be taken for the user's.
            with warnings.catch_warnings(action="ignore", category=NoHistoryWarning):
                found = list(check(evidence))
        except NotApplicable as reason:
            health.skipped[check.__name__] = str(reason)
            continue
        health.findings.extend(found)
        if not found:
            health.passed.append(check.__name__)
    return health
