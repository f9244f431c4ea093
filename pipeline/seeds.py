"""Start URLs as people type them, and files of them as people save them."""

from __future__ import annotations

import base64
import csv
import itertools
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote_to_bytes

import can_ada

from pipeline import limits, urls
from pipeline.errors import InputError

_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:(?!\d+(?:[/?#]|$))", re.IGNORECASE)
_LOOKS_LIKE_URL = re.compile(
    r"[a-z]+:/|(?:localhost|[\w-]+(?:\.[\w-]+)+\.?|[\w-]+(?=:\d)|\[[\da-f:]+\])(?::\d+)?(?:[/?#]|$)",
    re.IGNORECASE,
)
_COMMENT = re.compile(r'\s*"?#(?!"?[,;\t])')
_COLUMN_NAMES = ("url", "urls", "address")
_SEPARATORS = ",;\t"
_MOST_BYTES = 1 << 30

_Line = tuple[int, str]


@dataclass(frozen=True)
class Seed:
    url: str
    authorization: str | None = field(default=None, repr=False)  # from user:password@


def parse_seed(text: str) -> Seed:
    """Raises InputError, which never repeats a password."""
    typed = text.strip() if isinstance(text, str) else repr(text)
    shown = repr(re.sub(r"[^/]*@", "", typed)[:100])
    full = typed if _SCHEME.match(typed) else f"https://{typed.removeprefix('//')}"
    if not full.lower().startswith(("http:", "https:")):
        raise InputError(f"{shown} is not a web address; it must begin with http:// or https://")
    url = None if typed[:1] in "./" and typed[:2] != "//" else urls.absolute(full)
    if url is None or not re.fullmatch(r"[\w.:\[\]-]+", urls.host_of(url)):
        raise InputError(f"{shown} is not a valid URL; write it like https://example.org/")
    if len(url) > limits.URL_LENGTH:
        raise InputError(
            f"{shown} is longer than {limits.URL_LENGTH} characters, the limit for a URL"
        )
    parts = can_ada.parse(full)
    if not (parts.username or parts.password):
        return Seed(url)
    pair = unquote_to_bytes(f"{parts.username}:{parts.password}")
    return Seed(url, f"Basic {base64.b64encode(pair).decode()}")


def read_seeds(path: str) -> list[Seed]:
    try:
        lines = (line.strip(" \xa0") for line in re.split("\r\n|\r|\n", _text_of(path)))
        seeds = [_seed(*entry) for entry in _entries(list(enumerate(lines, 1)))]
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None
    if not seeds:
        raise InputError(f"{path} has no URL; write one on each line, or under a column named URL")
    return seeds


def _text_of(path: str) -> str:
    try:
        if Path(path).stat().st_size > _MOST_BYTES:
            raise InputError("it is larger than 1 GiB, the limit for a file of seeds")
        return Path(path).read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        number = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"line {number} is not UTF-8; save the file as UTF-8 text or CSV"
        ) from None


def _seed(number: int, text: str) -> Seed:
    try:
        if not _LOOKS_LIKE_URL.match(text):
            raise InputError(f"{text.rpartition('@')[2][:100]!r} is not a URL")
        return parse_seed(text)
    except InputError as error:
        raise InputError(f"line {number}: {error}") from None


def _cells(line: str, separator: str) -> list[str]:
    return [
        cell.strip()
        for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    ]


def _entries(every: list[_Line]) -> list[_Line]:
    """Whatever stands above both the header and the first URL is a title."""
    lines = [
        (number, line)
        for number, line in every
        if line.strip(f' \xa0"{_SEPARATORS}') and not _COMMENT.match(line)
    ]
    for at, (number, line) in enumerate(lines):
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
            names = [cell.lower() for cell in _cells(line, separator)]
            if columns := [n for n, name in enumerate(names) if name in _COLUMN_NAMES]:
                if sum(map(bool, names)) == 1 and columns == [0]:
                    return [(number, _whole(line)) for number, line in lines[at + 1 :]]
                return _column(every[number:], separator, columns, number)
        if "://" in line or _LOOKS_LIKE_URL.match(_whole(line)):
            return _list(lines[at:])
    return []


def _whole(line: str) -> str:
    """A line that holds one URL, without quotes, empty cells or a comment after it."""
    line = re.sub(r"\s+#\s.*", "", line).strip(f" {_SEPARATORS}")
    return line[1:-1].strip() if len(line) > 1 and line[0] == line[-1] in "\"'" else line


def _list(lines: list[_Line]) -> list[_Line]:
    """A comma or semicolon may be part of a URL, so it takes more than one to suspect columns."""
    entries = [(number, _whole(line)) for number, line in lines]
    bare = [
        entry
        for entry, (_, line) in zip(entries, lines, strict=True)
        if not re.fullmatch('"[^"]*"[,;\t]*', line)
    ]
    doubtful = [entry for entry in bare if re.search(r'\t|[,;](?:[\s"]|https?://)|"[,;]', entry[1])]
    if len(bare) > 1 and any(all(mark in text for _, text in bare) for mark in ",;"):
        doubtful = bare
    if doubtful:
        raise InputError(
            f"line {doubtful[0][0]} may hold several columns; "
            "add a header line that names the right one URL"
        )
    return entries


def _column(lines: list[_Line], separator: str, columns: list[int], header: int) -> list[_Line]:
    rest, rows = iter(lines), []
    for number, line in rest:
        if not _COMMENT.match(line):  # a quoted cell may go on over further lines of any kind
            record = (f"{text}\n" for _, text in itertools.chain([(number, line)], rest))
            reader = csv.reader(record, delimiter=separator, skipinitialspace=True)
            rows.append((number, next(reader)))
    found = [
        [(number, row[n].strip()) for number, row in rows if n < len(row) and row[n].strip()]
        for n in columns
    ]
    with_urls = [cells for cells in found if any(_LOOKS_LIKE_URL.match(cell) for _, cell in cells)]
    if len(with_urls) > 1:
        raise InputError(f"line {header} names several columns of URLs; rename all but one")
    return (with_urls or found)[0]
