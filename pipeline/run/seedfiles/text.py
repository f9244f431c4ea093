"""Read seeds from text: a list of URLs, or a table separated by commas, semicolons or tabs.

A comma or a semicolon may be part of a URL, so lines are split only where something shows that
they are a table. Where they can be read either way, the user is asked to say which.
"""

from __future__ import annotations

import csv
import itertools
import logging
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import charset_normalizer

from pipeline.core.errors import InputError
from pipeline.run.seedfiles.columns import Entry, Row, is_url, named_columns, url_column

#: What Excel saves. The last is a guess, since nearly any bytes are valid in it.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SEPARATORS = "\t;,"
_COMMENT = re.compile(r'\s*"?#(?!"?[,;\t])')
_NUMBER = re.compile(r"[-+]?\d[\d.,]*%?")
#: A separator within a query or coordinates, or one that more of a path follows.
_WITHIN_URL = re.compile(r"[?@].*[,;]|[,;](?:_|.*(?:[a-z]/|/[a-z]|=|%\w\w|\.html?$))", re.I)


class _Line(NamedTuple):
    number: int
    text: str


def read_text(data: bytes, name: str) -> list[Entry]:
    """Return what should be URLs in the content of the file with this name."""
    lines, encoding = _decoded(data)
    entries = _entries(lines, is_csv=name.lower().endswith(".csv"))
    guessed = [entry for entry in entries if not entry.text.isascii()]
    if guessed and encoding == "cp1252":
        logging.getLogger(__name__).warning(
            "%s is not UTF-8, so it is read as Windows-1252, and %s as %r. If those letters are "
            "wrong, save it as CSV UTF-8 or .xlsx.",
            name,
            guessed[0].place,
            re.sub(r"[^/]*@", "", guessed[0].text)[:100],
        )
    return entries


def read_tables(data: bytes) -> list[list[Row]]:
    """Return the rows of a table once for each separator that it may have."""
    lines, _ = _decoded(data)
    return [_rows(lines, separator) for separator in (*_SEPARATORS, "|", " ")]


def _decoded(data: bytes) -> tuple[list[_Line], str]:
    """Return the lines of a file, and its encoding."""
    matches = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    if not matches:
        raise InputError("it is not UTF-8, UTF-16 or Windows-1252; save it as CSV UTF-8 or .xlsx")
    decoded = min(matches, key=lambda match: _ENCODINGS.index(match.encoding))
    texts = re.split("\r\n|\r|\n", str(decoded))
    lines = [_Line(number, text.strip(" \xa0")) for number, text in enumerate(texts, 1)]
    return lines, decoded.encoding


def _entries(every_line: list[_Line], *, is_csv: bool) -> list[Entry]:
    """Skip the titles, and read the rest as a list or as a table."""
    lines = [
        line
        for line in every_line
        if line.text.strip(f' \xa0"{_SEPARATORS}') and not _COMMENT.match(line.text)
    ]
    for position, line in enumerate(lines):
        for separator in sorted(_SEPARATORS, key=line.text.count, reverse=True):
            cells = _cells(line.text, separator)
            if named_columns(cells) == [0] and not any(cells[1:]):
                return _list(lines[position + 1 :])
            if named_columns(cells):
                return url_column(_rows(every_line[line.number - 1 :], separator), "line")
        cells = [cell for separator in _SEPARATORS for cell in _cells(line.text, separator)]
        if is_url(_whole(line.text)) or any(map(is_url, cells)):
            break
    else:
        return _list([line for line in lines if "://" in line.text])
    # A line above that mentions a URL may be a mistyped seed, so it must not pass for a title.
    mistyped = [each for each in lines[:position] if "://" in each.text]
    body = lines[position:]
    above = lines[position - 1].text if position else ""
    for separator in _likely_separators(body):
        rows = _rows(every_line[line.number - 1 :], separator)
        if _is_table(rows, body, separator, _cells(above, separator), is_csv=is_csv):
            header = [] if mistyped else [Row(0, _cells(above, separator))]
            return _list(mistyped) + url_column(header + rows, "line")
    return _list(mistyped + body)


def _likely_separators(lines: list[_Line]) -> list[str]:
    """Return the separators that stand outside quotes, first the one that most lines have."""
    bare = [re.sub(r'"[^"]*"', '""', _without_comment(line.text)) for line in lines]
    counts = {separator: sum(separator in text for text in bare) for separator in _SEPARATORS}
    return sorted(filter(counts.get, counts), key=lambda separator: -counts[separator])


def _is_table(
    rows: list[Row], lines: list[_Line], separator: str, above: list[str], *, is_csv: bool
) -> bool:
    """Tell columns from URLs that contain `separator`, or raise InputError if nothing tells.

    "a.test/x,120" could be either. It is a table if all rows have as many cells and something else
    agrees: a header, a quote or space by the separator, an empty cell, or the name of a CSV file.
    It is a list if the separator stands where URLs have one, as in "a.test/?id=1,2".

    `above` holds the cells of the line above the first URL, which may be a header.
    """
    split = [row for row in rows if any(row.cells[1:])]
    if not split:
        return False
    if separator == "\t" or not any(is_url(row.cells[0]) for row in split):
        return True
    texts = [_without_comment(line.text) for line in lines]
    rest = [cell for row in split for cell in row.cells[1:] if cell]
    are_numbers = all(map(_NUMBER.fullmatch, rest))
    has_header = sum(map(bool, above)) > 1 and all(len(row.cells) <= len(above) for row in split)
    # The marks of a table: a quote beside the separator, another URL or a space after it, or
    # only a host before it.
    mark = re.compile(rf'"{separator}|{separator}(?:"|https?://|.*\s)|^(?:\w+://)?[^/]*{separator}')
    is_marked = any(mark.search(text.rstrip(f" {separator}")) for text in texts)
    seems_cut = all(_WITHIN_URL.search(separator.join(row.cells)) for row in split)
    if len({len(row.cells) for row in rows}) == 1:
        has_empty_cell = not all(row.cells[-1] for row in rows)
        if has_header or is_marked or has_empty_cell:
            return True
        may_be_csv = is_csv and len(rows) > 1
        if may_be_csv and not seems_cut:
            return True
        is_doubtful = may_be_csv or (are_numbers and not seems_cut)
    else:
        if has_header and (is_marked or are_numbers):
            return True
        is_mostly_split = 2 * len(split) > len(rows)
        is_doubtful = is_marked or (
            not seems_cut and (has_header or (is_mostly_split and (are_numbers or is_csv)))
        )
    if is_doubtful:
        raise InputError(
            f"line {split[0].number} may hold several columns, or a URL with {separator!r} in it; "
            "add a header line that names each column, and call the one with the URLs 'URL'"
        )
    return False


def _list(lines: list[_Line]) -> list[Entry]:
    return [Entry(f"line {line.number}", _whole(line.text)) for line in lines]


def _without_comment(text: str) -> str:
    return re.sub(r"\s+#\s.*", "", text)


def _whole(text: str) -> str:
    """Return the one URL of a line, without quotes, empty cells or a comment after it."""
    text = _without_comment(text).strip(f" {_SEPARATORS}")
    return text[1:-1].strip() if len(text) > 1 and text[0] == text[-1] in "\"'" else text


def _cells(text: str, separator: str) -> list[str]:
    cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _rows(lines: list[_Line], separator: str) -> list[Row]:
    """Split lines into rows, leaving out comments and empty rows."""
    rest = iter(lines)
    rows = []
    for line in rest:
        if not _COMMENT.match(line.text):
            cells = [cell.strip() for cell in _record(line, rest, separator)]
            if any(cells):
                rows.append(Row(line.number, cells))
    return rows


def _record(first: _Line, rest: Iterator[_Line], separator: str) -> list[str]:
    """Read one row. A quoted cell may go on over further lines, which are taken from `rest`."""
    taken: list[str] = []

    def texts() -> Iterator[str]:
        for line in itertools.chain([first], rest):
            taken.append(f"{line.text}\n")
            yield taken[-1]

    cells = next(csv.reader(texts(), delimiter=separator, skipinitialspace=True))
    if any("://" in text for text in taken[1:]):  # a stray quote must not swallow these URLs
        try:
            next(csv.reader(taken, delimiter=separator, skipinitialspace=True, strict=True))
        except csv.Error:
            raise InputError(f"line {first.number} opens a quote and does not close it") from None
    return cells
