"""This package holds the audit's checks.

`built_in.py` has one function for each check, `registry.py` knows the checks by name, and `site.py`
is what each check is given. Importing this package registers the built-in checks. It loads neither
pandas nor Arrow, because the command line needs the names for its usage text.
"""

from pipeline.results.analysis.checks import built_in
from pipeline.results.analysis.checks.registry import (
    CHECKS,
    ERROR_CHECKS,
    CannotCheck,
    Check,
    check,
)

__all__ = ["CHECKS", "ERROR_CHECKS", "CannotCheck", "Check", "built_in", "check"]
