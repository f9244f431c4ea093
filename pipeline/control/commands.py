"""The commands of a running crawl. Every front end has its arguments checked here."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any

from pipeline.control.command_queue import CommandQueue, Request
from pipeline.core import limits, urls
from pipeline.core.errors import FieldError, InputError
from pipeline.core.seeds import parse_seed
from pipeline.core.settings import Parser, choice, number, parse_values, switch

_WORDS = {"true": True, "on": True, "yes": True, "false": False, "off": False, "no": False}
_STAR = "wavecrawlstar"  # stands for * while a host is parsed


def _url(value: Any) -> str:
    try:
        seed = parse_seed(value)
    except InputError as error:
        raise ValueError(str(error)) from None
    if seed.authorization:
        raise ValueError("must have no password, since it is stored")
    return seed.url


def _urls(value: Any) -> list[str]:
    values = value if isinstance(value, list | tuple) else [value]
    if not 0 < len(values) <= limits.URLS_ADDED:
        raise ValueError(f"must be a URL, or a list of 1 to {limits.URLS_ADDED:,} of them")
    return list(dict.fromkeys(map(_url, _texts(values))))


def _texts(values: Any) -> Any:
    if not all(isinstance(value, str) for value in values):
        raise ValueError("must be text")
    return values


def _host(value: Any) -> str:
    return urls.host_of(_url(*_texts([value])))


def _pattern(value: Any) -> str:
    """In the form in which URLs are stored."""
    text = re.sub("(?i)^https?://", "", _texts([value])[0].strip())
    if not text or len(text) > limits.PATTERN_LENGTH or not text.isprintable() or "#" in text:
        wanted = f"must be one line of 1 to {limits.PATTERN_LENGTH} characters without #"
        raise ValueError(f"{wanted}, such as /private/ or *.example.org")
    if re.match(r"\*[^/]*\$$|\*\.(?:pdf|zip|jpe?g|png|gif|mp[34]|css|js|html?|php)$", text, re.I):
        raise ValueError(f"{text!r} would be a host; for a path, begin with a slash: /{text}")
    host, slash, path = text.partition("/")
    if host:
        try:
            host = _host(host.replace("*", _STAR)).replace(_STAR, "*")
        except ValueError:
            raise ValueError(f"must begin with a host or a slash, not {text!r}") from None
        if not (slash or re.search(r"[.:*]|^localhost$", host)):
            raise ValueError(f"{text!r} may be a path or a host; write /{text} or {text}/")
    path = str(urls.absolute(f"http://host/{path}"))[len("http://host") :]
    return path if host in ("", "*") else host + path


def _flag(value: Any) -> bool:
    return bool(
        switch(_WORDS.get(value.strip().lower(), value) if isinstance(value, str) else value)
    )


def _setting(name: str) -> Parser:
    def parse(value: Any) -> Any:
        try:
            return parse_values({name: "" if value is None else value}, lambda _: "")[name]
        except InputError as error:
            raise ValueError(str(error).strip()) from None

    return parse


def _or_none(parse: Parser) -> Parser:
    return lambda value: None if str(value).strip().lower() in ("", "none") else parse(value)


#: Each command's required and optional arguments.
COMMANDS: dict[str, tuple[dict[str, Parser], dict[str, Parser]]] = {
    "pause": ({}, {}),
    "resume": ({}, {}),
    "stop": ({}, {}),
    "add": ({"url": _urls}, {"force": _flag}),
    "set": (
        {},
        {
            "delay": _setting("delay"),
            "per_host": _setting("per_host"),
            "concurrency": _or_none(_setting("concurrency")),
            "follow": _flag,
        },
    ),
    "host": (
        {"host": _host},
        {
            "action": choice("allow", "disable", "purge", "reset"),
            "delay": _or_none(_setting("delay")),
        },
    ),
    "rule": (
        {"action": choice("allow", "deny", "remove"), "pattern": _pattern},
        {"at": number(int, 1)},
    ),
}


def check(name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Raises FieldError."""
    required, optional = COMMANDS[name]
    parsers: dict[str, Callable[[Any], Any]] = required | optional
    arguments = {}
    for written, value in given.items():
        if (field := written.strip().lower().replace("-", "_")) not in parsers:
            near = difflib.get_close_matches(field, parsers, n=1)
            hint = (
                f"did you mean {near[0]}?" if near else f"it takes {', '.join(parsers) or 'none'}"
            )
            raise FieldError(written[:100], f"is not an argument of {name}; {hint}")
        try:
            arguments[field] = parsers[field](value)
        except ValueError as error:
            raise FieldError(field, str(error)[:300]) from None
    for field in required.keys() - arguments.keys():
        raise FieldError(field, "is missing")
    if name in ("set", "host") and len(arguments) == len(required):
        first, *others = optional
        raise FieldError(first, f"or {' or '.join(others)} must be given")
    return arguments


def send(command_queue: CommandQueue, name: str, given: Mapping[str, Any]) -> Future[str]:
    return command_queue.ask(Request(name, check(name, given)))
