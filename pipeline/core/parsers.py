"""Parsers that check and convert one value of a setting or of a control command.

A parser takes the value as it was typed, or as it was written in TOML, JSON or Python. It refuses
one with a `ValueError` whose message continues the setting's name, as in "must be true or false".
"""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, urlsplit

import regex

from pipeline.core import limits

Parser = Callable[[Any], Any]

_MAX_PORT = 65535
_SIZE = re.compile(r"(?P<number>\d+(?:\.\d+)?) *(?:(?P<prefix>[kmg])(?P<binary>i?))?b?")
_QUOTED = re.compile(r"\\.|([\"'])(?:\\.|(?!\1)[^\\])*\1")
#: The scheme that is used for each that may be typed. A SOCKS proxy always resolves the names.
_PROXY_SCHEMES = {
    "": "http",
    "http": "http",
    "https": "https",
    **dict.fromkeys(("socks", "socks5", "socks5h"), "socks5h"),
    **dict.fromkeys(("socks4", "socks4a"), "socks4a"),
}
_POWERS = {None: 0, "k": 1, "m": 2, "g": 3}


def number(kind: type[int | float], minimum: float) -> Parser:
    """Return a parser of finite numbers of at least `minimum`."""
    noun = "whole number" if kind is int else "number"

    def parse(value: Any) -> float:
        try:
            parsed = kind(str(value))
        except ValueError:
            parsed = math.nan
        if not minimum <= parsed < math.inf:
            raise ValueError(f"must be a {noun} of at least {minimum:g}, not {value!r}")
        return parsed

    return parse


def size(minimum: int, maximum: int, wanted: str) -> Parser:
    """Return a parser of byte counts such as "2 KiB". `wanted` gives the range in words."""

    def parse(value: Any) -> int:
        count = 0
        if match := _SIZE.fullmatch(str(value).strip().lower()):
            base = 1024 if match["binary"] else 1000
            count = int(float(match["number"]) * base ** _POWERS[match["prefix"]])
        if not minimum <= count <= maximum:
            raise ValueError(f"must be a size {wanted}, not {value!r}")
        return count

    return parse


def choice(*choices: str) -> Parser:
    """Return a parser that takes one of these words, in any case."""

    def parse(value: Any) -> str:
        word = str(value).strip().lower()
        if word not in choices:
            raise ValueError(f"must be one of {', '.join(choices)}, not {value!r}")
        return word

    return parse


def switch(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"must be true or false, not {value!r}")
    return value


def text(value: Any) -> str:
    line = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(line, str) or not line.strip() or not line.isprintable():
        raise ValueError("must be one line of text")
    return line


def path(value: Any) -> str:
    return os.path.expanduser(text(value))


def pattern(value: Any) -> str:
    try:
        return regex.compile(text(value)).pattern
    except regex.error as error:
        raise ValueError(f"takes a regular expression, but {value!r} is none: {error}") from None


def selector(value: Any) -> str:
    """Return a CSS selector. Only a browser knows all that is valid, so this checks its outline."""
    bare = _QUOTED.sub("x", text(value)).strip()
    is_balanced = bare.count("(") == bare.count(")") and bare.count("[") == bare.count("]")
    if not is_balanced or re.search(r"[\"'{};/]|[,>+~#.]$|^[,>+~]", bare):
        raise ValueError(f"takes a CSS selector, such as '.banner', but {value!r} is none")
    return str(value)


def extraction(value: Any) -> str:
    """Return "NAME=SELECTOR", whose selector is one that `selectors.to_xpath` takes."""
    from pipeline.core import schemas, selectors  # whose libraries are slow to import

    match = re.fullmatch(r"\s*([^\W\d][\w-]*)\s*(?:=|: )\s*(\S.*?)\s*", text(value))
    if not match:
        raise ValueError(f"must look like 'price=.price', not {value!r}")
    if match[1].lower() in schemas.FACTS:
        raise ValueError(f"cannot add a column {match[1]!r}, since the page facts have one")
    selectors.to_xpath(match[2])
    return f"{match[1]}={match[2]}"


def parameter(value: Any) -> str:
    name = text(value).strip().lstrip("?&;").removesuffix("=")
    if not name or re.search(r"[=&,\s]", name):
        raise ValueError(f"takes the name of one parameter, such as 'ref' or 'x_*', not {value!r}")
    return name


def record_count(value: Any) -> str:
    """Return "NAME=N", in which the name is empty if all records count."""
    match = re.fullmatch(
        r"\s*(?:(?:records/)?([\w-]*)\s*[=:]\s*)?([0-9][0-9_]{0,17})\s*", str(value)
    )
    if not match:
        raise ValueError(f"must look like 100 or products=100, not {value!r}")
    return f"{match[1] or ''}={match[2].replace('_', '')}"


def status_count(value: Any) -> str:
    """Return "STATUS=N" or "STATUS=N%", for a status such as 403, 5xx or none."""
    status, count = r"[1-9](?:[0-9]{2}|[0-9]x|xx)|none", r"[0-9]{1,18}|[0-9]{1,3}(?:\.[0-9]+)?%"
    match = re.fullmatch(f"({status})[=:]({count})", str(value).lower().replace(" ", ""))
    if not match:
        raise ValueError(f"must look like 403=0, 5xx=2% or none=10, not {value!r}")
    return f"{match[1]}={match[2]}"


def viewport(value: Any) -> str:
    """Return "WIDTHxHEIGHT" or "phone"."""
    word = str(value).strip().lower()
    if word == "phone":
        return word
    match = re.fullmatch(r"([0-9]{1,5}) *[x×*,] *([0-9]{1,5})", word)
    if not match or not all(100 <= int(side) <= limits.VIEWPORT_SIDE for side in match.groups()):
        sides = f"with sides of 100 to {limits.VIEWPORT_SIDE}"
        raise ValueError(f"must be phone, or a size such as 1280x800 {sides}, not {value!r}")
    return f"{int(match[1])}x{int(match[2])}"


def header(value: Any) -> str:
    # The value is a secret, so the message leaves it out.
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+:.*\S.*", text(value), re.ASCII):
        raise ValueError("must look like 'Name: value'")
    return str(value)


def proxy(value: Any) -> str:
    """Return a proxy's URL, with "http://" where the scheme was left out."""
    scheme, _, rest = text(value).strip().rpartition("://")
    # Sellers of proxies list them as host:port:user:password.
    if listed := re.fullmatch(r"([\w.-]+:[0-9]{1,5}):([^:@]+):(.+)", rest):
        rest = f"{quote(listed[2], safe='')}:{quote(listed[3], safe='')}@{listed[1]}"
    url = f"{_PROXY_SCHEMES.get(scheme.lower(), scheme)}://{rest.removesuffix('/')}"
    try:
        parts = urlsplit(url)
        is_usable = bool(parts.hostname and parts.port and " " not in url and not parts.path)
    except ValueError:
        is_usable = False
    if not is_usable or scheme.lower() not in _PROXY_SCHEMES:
        named = re.sub(r"(:[0-9]*)[^0-9].*", r"\1…", rest.rpartition("@")[2])[
            :100
        ]  # and no password
        wanted = "[http|https|socks5|socks4://][user:password@]host:port"
        named = f"{scheme[:10]}://{named}" if scheme else named
        raise ValueError(f"must look like {wanted}, which {named!r} does not")
    return url


def address_or_off(value: Any) -> str:
    """Return "HOST:PORT" or "off". A port alone stands for that port on loopback."""
    word = str(value).strip().lower()
    if word == "off":
        return word
    match = re.fullmatch(r"(?:(?P<host>[\w.-]*):)?(?P<port>\d{1,5})", word)
    if not match or int(match["port"]) > _MAX_PORT:
        raise ValueError(f"must be PORT, HOST:PORT or off, not {value!r}")
    return f"{match['host'] or '127.0.0.1'}:{match['port']}"


def port_or_off(value: Any) -> int | str:
    word = str(value).strip().lower()
    if word == "off":
        return word
    if not re.fullmatch("[0-9]{1,5}", word) or int(word) > _MAX_PORT:
        raise ValueError(f"must be a port or off, not {value!r}")
    return int(word)
