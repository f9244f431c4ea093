"""Read the file of --proxy-list: a proxy on each line, or a table of their hosts and ports."""

from __future__ import annotations

import csv
import re
from urllib.parse import quote

from pipeline.core import parsers
from pipeline.core.errors import InputError
from pipeline.run.seedfiles.columns import Row
from pipeline.run.seedfiles.reading import ZIP_SIGNATURE, read_bytes

_MAX_PROXIES = 10_000
#: The names that a table may have for each column.
_COLUMNS = {
    "host": ("proxy", "proxies", "url", "host", "ip", "ip address", "address", "server"),
    "port": ("port",),
    "scheme": ("scheme", "protocol", "type"),
    "user": ("user", "username", "login"),
    "password": ("password", "pass"),
}
_LOOKS_LIKE_PROXY = re.compile(r"://|\S:[0-9]|^\S+[.:]\S+$")


def read_proxies(path: str) -> tuple[str, ...]:
    """Return the proxies in a file, or raise InputError with the line of a bad one."""
    try:
        proxies = _proxies(_rows(read_bytes(path)))
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None
    if not proxies:
        raise InputError(f"{path} has no proxy; write one on each line, as host:port")
    return proxies


def _rows(data: bytes) -> list[Row]:
    """Return the rows, split by the separator that gives a header, or else only by tabs."""
    if data.startswith(ZIP_SIGNATURE):
        from pipeline.run.seedfiles.workbook import visible_sheets

        return [row for rows in visible_sheets(data).values() for row in rows if any(row.cells)]
    from pipeline.run.seedfiles.text import read_tables

    *tables, _by_spaces = read_tables(data)
    return next((rows for rows in tables if any(_header(row) for row in rows[:10])), tables[0])


def _header(row: Row) -> dict[str, int]:
    """Return the position of each known column, if a row names the one with the hosts."""
    names = [cell.lower().replace("_", " ") for cell in row.cells]
    found = {
        key: n for key, known in _COLUMNS.items() for n, name in enumerate(names) if name in known
    }
    return found if "host" in found else {}


def _proxies(rows: list[Row]) -> tuple[str, ...]:
    if len(rows) > _MAX_PROXIES:
        raise InputError(f"it has more than {_MAX_PROXIES:,} lines, the limit")
    columns = {"host": 0}
    proxies: list[str] = []
    for row in rows:
        cells = {key: row.cells[n] for key, n in columns.items() if n < len(row.cells)}
        text = re.sub(r"\s+#.*", "", cells.get("host", "")).strip(" ,;")
        if not proxies and not _LOOKS_LIKE_PROXY.search(text) and not cells.get("port"):
            columns = _header(row) or columns  # the other lines above the first proxy are titles
            continue
        if cells.get("password") and not cells.get("user"):
            raise InputError(f"line {row.number} has a password, but no column names its user")
        try:
            proxies.append(parsers.proxy(_url(text, cells)))
        except ValueError as error:
            raise InputError(f"line {row.number} {error}") from None
    return tuple(dict.fromkeys(proxies))


def _url(host: str, cells: dict[str, str]) -> str:
    scheme, _, address = host.rpartition("://")
    scheme = scheme or cells.get("scheme") or "http"
    user, password = (quote(cells.get(key, ""), safe="") for key in ("user", "password"))
    port = f":{cells['port']}" if cells.get("port") else ""
    return (
        f"{scheme}://{user}:{password}@{address}{port}" if user else f"{scheme}://{address}{port}"
    )
