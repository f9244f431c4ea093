"""Recognise the parts by which URLs can grow without end, such as dates and tokens."""

from __future__ import annotations

import re

_YEAR = r"(?:1[6-9]|2\d)\d\d"
_DATE = rf"{_YEAR}(?:(?:[-_./]|%2f)w?\d\d?){{1,2}}(?:t[\d:%a.+z]*)?"
_DATE_VALUE = re.compile(
    rf"{_DATE}|\d\d?(?:[-.]|%2f|/)(?:\d\d?(?:[-.]|%2f|/))?{_YEAR}", re.IGNORECASE
)
_DATE_NAME = re.compile(
    r"date|year|month|week|day|time|^cal|jahr|monat|datum|annee|mois|^(?:y|yr|ym|m|mo|d|ts)$",
    re.IGNORECASE,
)
_DATE_IN_PATH = re.compile(
    rf"(?:/{_DATE}|/{_YEAR}/[a-z]{{3}}(?:/\d\d?)?"
    r"|(?:(?<=calendar)|(?<=/events)|(?<=/year)|(?<=/month)|(?<=/week)|(?<=/day))/-?\d+)"
    r"(?=(?:/(?:list|grid|agenda|month|week|day))?(?:\.\w+|/)?$)",
    re.IGNORECASE,
)
_PAGE_IN_PATH = re.compile(r"(?<=/page)[/-]?\d+(?=(?:\.\w+|/)?$)", re.IGNORECASE)
#: A quick test that most paths fail.
_MAY_HAVE_STEP_OR_TOKEN = re.compile(
    r"/(?:\d{4}(?!\d|\.html|$)|page|[^/]{16,}/|(?:[^/]*calendar|events|year|month|week|day)/)",
    re.IGNORECASE,
)
_PAGE_NAME = re.compile(
    r"(?:^|_|%5b|\[)(?:p|pg|page[sd]?|page_?(?:no|nr|num|number|index|token)|seite|start|offset|skip"
    r"|from|next|cursor|after|before|limitstart|continue)(?:%5d|\])?$",
    re.IGNORECASE,
)
_NAMES_A_PAGE = re.compile(
    r"(?:^|_)(?:id|sku|slug|item|product|article|post|topic|thread|doc)$|[a-z]Id$"
)
_TOKEN = re.compile(
    r"(?=.*\d.*\d)(?=.*[a-z])(?:[0-9a-f-]{16,}|[a-z0-9%+=_-]*[a-z0-9]{16}[\w%+=.-]*)", re.IGNORECASE
)
#: A short word or number, unlike a time stamp or a random string that defeats caches.
_PLAIN_VALUE = re.compile(r"(?!\d{10,13}$|0\.\d{8}|(?:[a-zA-Z]*\d+[a-zA-Z]){2})[\w.%+:-]{1,80}")
_NESTED = re.compile(r"\?|%(?:25)*3f|^[a-z_]\w{0,30}%(?:25)*3d(?!%(?:25)*3d)", re.IGNORECASE)
_MEMBER_SEPARATOR = re.compile(r"[.,|+~]|%(?:2c|7c|20)", re.IGNORECASE)
_NUMBER_OR_HASH = re.compile(r"[0-9a-f]{12,}|\d+")

#: A parameter's name and its value, as they stand in the URL.
Pair = tuple[str, str]


def split(url: str) -> tuple[str, frozenset[Pair]]:
    """Return a URL without its parameters, and those. Some stand in the path, after a semicolon."""
    address, _, query = url.partition("#")[0].partition("?")
    address, _, in_path = address.partition(";")
    parts = (part.partition("=") for part in re.split("[&;]", f"{in_path}&{query}") if part)
    return address, frozenset((name, value) for name, _, value in parts)


def shape_of(address: str) -> str:
    """Return an address with a `*` for each number in its path."""
    start = address.index("/", len("https://"))
    return address[:start] + _NUMBER_OR_HASH.sub("*", address[start:])


def is_date(name: str, value: str) -> bool:
    is_number = value.lstrip("-").isdecimal()
    return bool(_DATE_VALUE.fullmatch(value) or (is_number and _DATE_NAME.search(name)))


def is_paging(name: str) -> bool:
    return _PAGE_NAME.search(name) is not None


def is_token(value: str) -> bool:
    return 16 <= len(value) <= 500 and _TOKEN.fullmatch(value) is not None


def without_token_folder(address: str) -> str | None:
    """Return an address with a `*` for its first folder that is a token, or None if none is."""
    segments = address.split("/")
    for position in range(3, len(segments) - 1):
        if is_token(segments[position]) and any(segments[position + 1 :]):
            return "/".join([*segments[:position], "*", *segments[position + 1 :]])
    return None


def has_step_or_token(address: str) -> bool:
    """Say whether a path has a date, a page number or a token. This runs for every page."""
    if not _MAY_HAVE_STEP_OR_TOKEN.search(address, address.index("/", len("https://"))):
        return False
    return bool(
        without_date(address) or without_page_number(address) or without_token_folder(address)
    )


def names_a_page(name: str) -> bool:
    """Say whether a parameter has a name such as `id` or `topic`."""
    return _NAMES_A_PAGE.search(name) is not None


def is_plain(value: str) -> bool:
    """Say whether a value looks like the name or the number of one thing."""
    return bool(_PLAIN_VALUE.fullmatch(value)) and not (is_token(value) or nests(value))


def nests(value: str) -> bool:
    """Say whether a value holds a URL that has a query of its own, or only such a query."""
    return _NESTED.search(value) is not None


def members_of(value: str) -> list[str]:
    """Return the things that a value lists, such as the columns in "2.-1" or the tags in "a,b"."""
    return [member.lstrip("-") for member in _MEMBER_SEPARATOR.split(value)]


def without_date(address: str) -> str | None:
    """Return an address with a `*` for the date that ends its path, or None if none does."""
    dateless, count = _DATE_IN_PATH.subn("/*", address, count=1)
    return dateless if count else None


def without_page_number(address: str) -> str | None:
    unnumbered, count = _PAGE_IN_PATH.subn("/*", address, count=1)
    return unnumbered if count else None
