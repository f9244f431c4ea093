"""The registry holds an audit's checks by name, in the order in which they were registered."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, get_args

from pipeline.core.errors import InputError

#: The rows of an "error" check are things to mend. Those of an "info" check fail no audit.
Severity = Literal["error", "info"]

#: It takes a `Site`, and returns a DataFrame or one dict for each row.
CheckFunction = Callable[[Any], Any]
_Function = TypeVar("_Function", bound=CheckFunction)


class CannotCheck(Exception):
    """A check raises this when the crawl lacks what the check needs.

    The audit then has no table for that check, and the message becomes one of its notes.
    """


@dataclass(frozen=True)
class Check:
    """A registered check. The arguments of `check` describe its fields."""

    name: str
    title: str
    severity: Severity
    advice: str
    function: CheckFunction


CHECKS: dict[str, Check] = {}
#: The checks whose severity is "error", which are those that `--fail-on` takes.
ERROR_CHECKS: dict[str, Check] = {}


def check(
    name: str, *, title: str, severity: Severity = "error", advice: str = ""
) -> Callable[[_Function], _Function]:
    """Register the decorated function as a check of every later audit in this process.

    The function takes a `Site`. It returns its rows, as a DataFrame or as dicts, or it raises
    `CannotCheck`. Registering a name again replaces the earlier check, so a notebook's cell can
    run twice. A built-in check cannot be replaced.

    Parameters
    ----------
    name
        The key of its table in the findings, in lower-case letters, digits and underscores.
    title
        The heading of its table.
    severity
        "error" if the rows are things to mend, and "info" if they only inform.
    advice
        A sentence on what to do about the rows, which the report shows above them.

    Examples
    --------
    >>> @pipeline.check("large_pages", title="Pages over 1 MB", advice="Split them.")
    ... def large_pages(site):
    ...     return site.pages.loc[site.pages["size"] > 1e6, ["url", "size"]]
    """
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise InputError(f"a check's name must look like 'long_titles', not {name!r}")
    if name == "notes" or _is_built_in(name):  # `--json` has the notes beside the tables
        raise InputError(f"the audit itself uses the name {name!r}; give the check another")
    if severity not in get_args(Severity):
        raise InputError(f"a check's severity must be 'error' or 'info', not {severity!r}")
    if not (isinstance(title, str) and isinstance(advice, str)):
        raise InputError(f"the title and the advice of the check {name} must be text")

    def register(function: _Function) -> _Function:
        CHECKS[name] = Check(name, title, severity, advice, function)
        if severity == "error":
            ERROR_CHECKS[name] = CHECKS[name]
        else:
            ERROR_CHECKS.pop(name, None)
        return function

    return register


def _is_built_in(name: str) -> bool:
    return name in CHECKS and CHECKS[name].function.__module__ == f"{__package__}.built_in"
