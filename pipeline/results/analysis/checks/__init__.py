"""This package holds the audit's checks.

`registry.py` knows the checks by name, and `site.py` is what each check is given. The other modules
have one function for each built-in check, and importing this package registers them.

To add a check, write one more function with `@check`. It then shows in `audit`, the report and
the exports, and unless its severity is "info" in `--fail-on`.
"""

from pipeline.results.analysis.checks import links, rankings, resources, search, texts
from pipeline.results.analysis.checks.registry import (
    CHECKS,
    SEVERITIES,
    CannotCheck,
    Check,
    check,
    failing_checks,
)

__all__ = [
    "CHECKS",
    "SEVERITIES",
    "CannotCheck",
    "Check",
    "check",
    "failing_checks",
    "links",
    "rankings",
    "resources",
    "search",
    "texts",
]
