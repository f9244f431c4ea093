"""Put messages in Python's terms, for those who call the package and never type a flag."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Collection
from typing import ParamSpec, TypeVar

from pipeline.core.errors import WavecrawlError
from pipeline.core.settings import DECLARATIONS

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

#: A flag, with its value where a message gives one. Within a URL or a path, nothing matches.
_FLAG = re.compile(
    r"(?<![^\s(`])--(?P<name>[a-z]+(?:-[a-z]+)*)"
    r"(?: (?P<value>none|all|auto|off|any|host|prefix|domain|\d+(?:\.\d+)?|DIR|FILE)\b"
    r"| (?=['/~^]))?"
)
_UNSET = re.compile(r"--unset ([a-z_-]+)")
_PHRASES = {"the same command": "the same call", "`run --help` lists": "docs/settings.md lists"}


def in_keywords(message: str, more_keywords: Collection[str] = ()) -> str:
    """Return a message with each flag of a setting, or of `more_keywords`, as its keyword."""

    def keyword(flag: re.Match[str]) -> str:
        name, value = flag["name"].replace("-", "_"), flag["value"]
        rest = flag[0].removeprefix(f"--{flag['name']}")
        known = {*DECLARATIONS, *more_keywords}
        if name.startswith("no_") and name[3:] in known:
            return f"{name[3:]}=False{rest}"
        name = name if name in known else f"{name}s"  # as --ignore-url is ignore_urls
        if name not in known:
            return flag[0]
        if name in DECLARATIONS and DECLARATIONS[name].default is False:
            return f"{name}=True{rest}"
        if not value or value.isupper():
            return f"{name}="
        return f"{name}={value if value[0].isdigit() else repr(value)}"

    for phrase, replacement in _PHRASES.items():
        message = message.replace(phrase, replacement)
    return _FLAG.sub(keyword, _UNSET.sub(r"unset='\1'", message))


def public(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Make a function's expected errors name keywords, and leave out the package's own frames."""

    @functools.wraps(function)
    def wrapper(*arguments: Parameters.args, **options: Parameters.kwargs) -> Result:
        try:
            return function(*arguments, **options)
        except WavecrawlError as error:
            keywords = [*inspect.signature(function).parameters, "config"]
            error.with_keywords = in_keywords(str(error), keywords)
            error.__suppress_context__ = True  # a cause, such as the user's own error, stays
            error.__traceback__ = None
            raise

    return wrapper
