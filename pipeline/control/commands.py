"""The commands that a running crawl takes, and their arguments.

Every front end has its arguments checked here, so the driver sees only usable ones.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pipeline.control.command_queue import CommandQueue, Request
from pipeline.core import limits, urls
from pipeline.core.errors import FieldError, InputError
from pipeline.core.parsers import Parser, choice, number, switch, text
from pipeline.core.seeds import parse_seed
from pipeline.core.settings import DECLARATIONS
from pipeline.core.steering import STEERED

_BOOLEANS = {"true": True, "on": True, "yes": True, "false": False, "off": False, "no": False}
_FILE_NAME = re.compile(r"(?i)\*[^/]*\$|[^/]*\.(?:pdf|zip|jpe?g|png|gif|mp[34]|css|js|html?|php)")
_STAR = "wavecrawlstar"  # stands for * while a host is parsed


class Pattern(NamedTuple):
    """A rule's pattern, with what the driver needs to tell whether it can be meant."""

    text: str  # with its host and path normalised as those of stored URLs are
    typed: str  # without its scheme
    has_scheme: bool


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("must be text")
    return value


def _url(text: str) -> str:
    try:
        seed = parse_seed(text)
    except InputError as error:
        raise ValueError(str(error)) from None
    if seed.authorization:
        raise ValueError("must have no password, since it is stored")
    return seed.url


def _urls(value: Any) -> list[str]:
    return list(dict.fromkeys(map(_url, _texts(value))))


def _texts(value: Any) -> list[str]:
    values = value if isinstance(value, list | tuple) else [value]
    if not 0 < len(values) <= limits.URLS_ADDED:
        raise ValueError(f"must be a URL, or a list of 1 to {limits.URLS_ADDED:,} of them")
    return [_text(each).strip() for each in values]


def _host(value: Any) -> str:
    return urls.host_of(_url(_text(value)))


def _pattern(value: Any) -> Pattern:
    text, schemes = re.subn("(?i)^https?://", "", _text(value).strip())
    if not text or len(text) > limits.PATTERN_LENGTH or not text.isprintable() or "#" in text:
        wanted = f"must be one line of 1 to {limits.PATTERN_LENGTH} characters without #"
        raise ValueError(f"{wanted}, such as /private/ or *.example.org")
    if re.search(r"^\^|\\[.dw/?]", text):
        raise ValueError("is no regular expression; * stands for anything, and $ for the end")
    if not schemes and _FILE_NAME.fullmatch(text):
        raise ValueError(f"{text!r} would be a host; for a path, begin with a slash: /{text}")
    host, slash, path = text.partition("/")
    if host:
        try:
            host = _host(host.replace("*", _STAR)).replace(_STAR, "*")
        except ValueError:
            raise ValueError(f"must begin with a host or a slash, not {text!r}") from None
        if not (slash or schemes or re.search(r"[.:*]|^localhost$", host)):
            raise ValueError(f"{text!r} may be a path or a host; write /{text} or https://{text}/")
    path = str(urls.absolute(f"http://host/{path}"))[len("http://host") :]
    return Pattern(path if host in ("", "*") else host + path, text, bool(schemes))


def _boolean(value: Any) -> bool:
    if isinstance(value, str):
        value = _BOOLEANS.get(value.strip().lower(), value)
    return switch(value)


def _or_none(parse: Parser) -> Parser:
    return lambda value: None if str(value).strip().lower() in ("", "none") else parse(value)


def _setting(name: str) -> Parser:
    """Return the parser of a setting's new value. It takes "none" if that is the default."""
    declaration = DECLARATIONS[name]
    if declaration.default is None:
        return _or_none(declaration.parse)
    return lambda value: declaration.parse("" if value is None else value)


@dataclass(frozen=True)
class Signature:
    """The arguments of one command, each with its parser."""

    required: dict[str, Parser] = field(default_factory=dict)
    optional: dict[str, Parser] = field(default_factory=dict)
    #: Whether the command would do nothing without one of its optional arguments.
    needs_an_option: bool = False
    only_reads: bool = False


COMMANDS = {
    "pause": Signature(),
    "resume": Signature(),
    "stop": Signature(),
    "add": Signature(required={"url": _urls}, optional={"force": _boolean}),
    "set": Signature(
        optional={name: _setting(name) for name in STEERED} | {"follow": _boolean},
        needs_an_option=True,
    ),
    "host": Signature(
        required={"host": _host},
        optional={
            "action": choice("allow", "disable", "purge", "restore", "reset"),
            "delay": _or_none(_setting("delay")),
        },
        needs_an_option=True,
    ),
    "retry": Signature(optional={"url": _texts}),
    "match": Signature(required={"pattern": _pattern}, only_reads=True),
    "release": Signature(required={"pattern": text}),
    "rule": Signature(
        required={"action": choice("allow", "deny", "remove"), "pattern": _pattern},
        optional={"at": number(int, 1)},
    ),
}


def check(command: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return a command's arguments, checked and converted, or raise `FieldError`."""
    signature = COMMANDS[command]
    parsers = signature.required | signature.optional
    arguments = {}
    for written, value in given.items():
        name = written.strip().lower().replace("-", "_")
        if name not in parsers:
            near = difflib.get_close_matches(name, parsers, n=1)
            known = ", ".join(parsers) or "none"
            hint = f"did you mean {near[0]}?" if near else f"it takes {known}"
            raise FieldError(written[:100], f"is not an argument of {command}; {hint}")
        try:
            arguments[name] = parsers[name](value)
        except ValueError as error:
            raise FieldError(name, str(error)[:300]) from None
    for name in signature.required:
        if name not in arguments:
            raise FieldError(name, "is missing")
    if signature.needs_an_option and arguments.keys().isdisjoint(signature.optional):
        first, *others = signature.optional
        raise FieldError(first, f"or {' or '.join(others)} must be given")
    return arguments


def send(command_queue: CommandQueue, name: str, given: Mapping[str, Any]) -> Future[str]:
    """Check a command and queue it for the driver. The future gives the driver's answer."""
    return command_queue.ask(Request(name, check(name, given)))
