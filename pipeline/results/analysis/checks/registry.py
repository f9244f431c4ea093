"""The registry holds an audit's checks by name, in the order in which they were registered."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, get_args

from pipeline.core.errors import InputError

#: An error harms readers, and a warning is worth mending. What only informs fails no audit.
Severity = Literal["error", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
#: What a check needs of a page, by which the audit counts the pages that it could not look at.
Needs = Literal["response", "html", "render"]

#: `--json`, `--fail-on` and `export` have these names beside those of the checks.
_RESERVED = ("notes", "checks", "errors", "warnings", "facts", "anchors")

#: It takes a `Site`, and returns a DataFrame or one dict for each row.
CheckFunction = Callable[[Any], Any]
_Function = TypeVar("_Function", bound=CheckFunction)


class CannotCheck(Exception):
    """A check raises this when the crawl lacks what the check needs.

    The audit then has no table for that check, and a message becomes one of its notes.
    """


@dataclass(frozen=True)
class Check:
    """A registered check. The arguments of `check` describe its fields."""

    name: str
    title: str
    severity: Severity
    advice: str
    needs: Needs
    function: CheckFunction


CHECKS: dict[str, Check] = {}


def failing_checks(words: Iterable[str]) -> list[str]:
    """Return the checks that the words of --fail-on name. "errors" and "warnings" name several."""
    names = [name for name, each in CHECKS.items() if each.severity != "info"]
    groups = {
        "errors": [name for name in names if CHECKS[name].severity == "error"],
        "warnings": names,
    }
    chosen = []
    for word in words:
        if word not in (*names, *groups):
            raise InputError(
                f"--fail-on {word} is no check for faults; there are {', '.join([*groups, *names])}"
            )
        chosen += groups.get(word, [word])
    return list(dict.fromkeys(chosen))


def check(
    name: str, *, title: str, severity: Severity = "error", advice: str = "", needs: Needs = "html"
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
        "error" if the rows harm readers, "warning" if they are worth mending, and "info" if they
        only inform.
    advice
        A sentence on what to do about the rows, which the report shows above them.
    needs
        "response", "html" or "render". The audit says how many pages lack that.

    Examples
    --------
    >>> @pipeline.check("large_pages", title="Pages over 1 MB", advice="Split them.")
    ... def large_pages(site):
    ...     return site.pages.loc[site.pages["size"] > 1e6, ["url", "size"]]
    """
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise InputError(f"a check's name must look like 'long_titles', not {name!r}")
    if name in _RESERVED or _is_built_in(name):
        raise InputError(f"the audit itself uses the name {name!r}; give the check another")
    if severity not in get_args(Severity):
        raise InputError(
            f"a check's severity must be 'error', 'warning' or 'info', not {severity!r}"
        )
    if needs not in get_args(Needs):
        raise InputError(f"a check needs 'response', 'html' or 'render', not {needs!r}")
    if not (isinstance(title, str) and isinstance(advice, str)):
        raise InputError(f"the title and the advice of the check {name} must be text")

    def register(function: _Function) -> _Function:
        CHECKS[name] = Check(name, title, severity, advice, needs, function)
        return function

    return register


def _is_built_in(name: str) -> bool:
    return name in CHECKS and CHECKS[name].function.__module__.startswith(f"{__package__}.")
