"""Read the table of --redirect-map, which has a column of old URLs and one of new URLs."""

from __future__ import annotations

import csv
import re
from collections import Counter

from pipeline.core import urls
from pipeline.core.errors import InputError
from pipeline.core.seeds import parse_seed
from pipeline.run.seedfiles.columns import Row, is_url
from pipeline.run.seedfiles.reading import ZIP_SIGNATURE, read_bytes
from pipeline.run.seedfiles.text import read_tables
from pipeline.run.seedfiles.workbook import visible_sheets

_OLD = re.compile(r"(?<![a-z])(?:old|from|source|original|before|legacy)(?![a-z])", re.IGNORECASE)
_NEW = re.compile(r"(?<![a-z])(?:new|to|target|destination|after|expected)(?![a-z])", re.IGNORECASE)


def read_redirects(path: str, site: str | None) -> list[tuple[str, str]]:
    """Return each old URL with its new one. A path alone is taken to be on `site`."""
    try:
        data = read_bytes(path)
        is_workbook = data.startswith(ZIP_SIGNATURE)
        tables = list(visible_sheets(data).values()) if is_workbook else read_tables(data)
        filled = [table for table in tables if _count_pairs(table)]
        if not filled:
            raise InputError("it has no row with two URLs, an old and a new one")
        if is_workbook and len(filled) > 1:
            raise InputError("several sheets hold URLs; hide all but one")
        return _pairs(max(filled, key=_count_pairs), site)
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None


def _addresses(row: Row) -> list[int]:
    """Return the positions of a row's URLs and paths."""
    return [n for n, cell in enumerate(row.cells) if cell.startswith("/") or is_url(cell)]


def _count_pairs(rows: list[Row]) -> int:
    return sum(len(_addresses(row)) > 1 for row in rows)


def _pairs(rows: list[Row], site: str | None) -> list[tuple[str, str]]:
    first = next(n for n, row in enumerate(rows) if _addresses(row))
    titles, rows = rows[:first], rows[first:]
    columns = _columns(titles, rows)
    pairs: dict[str, str] = {}
    for number, cells in rows:
        texts = [cells[column] if column < len(cells) else "" for column in columns]
        if not any(texts):
            continue
        old, new = (_url(text, site, number) for text in texts)
        if pairs.setdefault(old, new) != new:
            raise InputError(f"row {number} gives {old} a second new URL")
    return list(pairs.items())


def _columns(titles: list[Row], rows: list[Row]) -> list[int]:
    """Return the positions of the old and the new URL. Without a header, the old comes first."""
    counts = Counter(position for row in rows for position in _addresses(row))
    filled = sorted(position for position, count in counts.items() if 2 * count > len(rows))
    for row in reversed(titles):
        names = {n: row.cells[n] for n in counts if n < len(row.cells)}
        old, new = ([n for n, name in names.items() if each.search(name)] for each in (_OLD, _NEW))
        if len(old) == len(new) == 1 and old != new:
            return old + new
    if len(filled) != 2:
        raise InputError("it is unclear which columns hold the URLs; head them 'Old' and 'New'")
    return filled


def _url(text: str, site: str | None, number: int) -> str:
    if text.startswith("/") and not site:
        raise InputError(f"row {number} has only a path; give the site's URL as a seed too")
    url = urls.resolver(site)(text) if site and text.startswith("/") else None
    if not (url or is_url(text)):
        raise InputError(f"row {number} needs an old and a new URL, but has {text[:100]!r}")
    try:
        return url or parse_seed(text).url
    except InputError as error:
        raise InputError(f"row {number}: {error}") from None
