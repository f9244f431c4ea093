"""Read seeds from an Excel workbook, in which a cell may hold its URL as text or as a link."""

from __future__ import annotations

import io
import re
import warnings
import zipfile
from typing import Any

import openpyxl

from pipeline.core.errors import InputError
from pipeline.run.seedfiles.columns import Entry, Row, find_header, url_column

#: openpyxl reads links only with the whole workbook in memory, so its size is bounded.
_MAX_UNPACKED_BYTES = 64 << 20
_MAX_CELLS = 5_000_000
_WEB_URL = re.compile(r"https?://", re.IGNORECASE)
_LINK_FORMULA = re.compile(r'=\s*HYPERLINK\(\s*"([^"]*)"\s*[,)]', re.IGNORECASE)


def read_workbook(data: bytes) -> list[Entry]:
    """Return what should be URLs in the one visible sheet that has any.

    Of several such sheets, the one with a column named URL or Address is taken.
    """
    sheets = visible_sheets(data)
    with_header = {name: rows for name, rows in sheets.items() if find_header(rows) is not None}
    found = _columns(with_header) or _columns(sheets)
    if len(found) > 1:
        raise InputError(
            f"several sheets hold URLs ({', '.join(map(repr, found))}); "
            "hide the others, or put all URLs in one"
        )
    return next(iter(found.values()), [])


def _columns(sheets: dict[str, list[Row]]) -> dict[str, list[Entry]]:
    columns = {name: url_column(rows, f"sheet {name!r}, row") for name, rows in sheets.items()}
    return {name: column for name, column in columns.items() if column}


def visible_sheets(data: bytes) -> dict[str, list[Row]]:
    workbook, results, sheets = _load(data, data_only=False), None, {}
    for sheet in workbook.worksheets:
        if sheet.sheet_state != "visible":
            continue
        if sheet.max_row * sheet.max_column > _MAX_CELLS:
            raise InputError(
                f"sheet {sheet.title!r} spans more than {_MAX_CELLS:,} cells; save it as CSV UTF-8"
            )
        rows = []
        for number, cells in enumerate(sheet.iter_rows(), 1):
            texts = []
            for cell in cells:
                result = cell
                if cell.data_type == "f":  # a workbook opens with formulas or with their results
                    results = results or _load(data, data_only=True)
                    result = results[sheet.title][cell.coordinate]
                texts.append(_text(cell, result))
            rows.append(Row(number, texts))
        sheets[sheet.title] = rows
    return sheets


def _load(data: bytes, *, data_only: bool) -> Any:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size <= _MAX_UNPACKED_BYTES:
            with warnings.catch_warnings(action="ignore"):  # they are about styles and extensions
                return openpyxl.load_workbook(io.BytesIO(data), data_only=data_only)
    except Exception as error:  # openpyxl passes on whatever a damaged part makes its parsers raise
        raise InputError(
            f"it is no .xlsx workbook, or a damaged one ({error}); save it as .xlsx or CSV UTF-8"
        ) from None
    raise InputError(
        f"it unpacks to more than {_MAX_UNPACKED_BYTES >> 20} MiB, the limit for a workbook; "
        "save it as CSV UTF-8"
    )


def _text(cell: Any, result: Any) -> str:
    """Return what a cell shows, or the target of its link if it does not show a whole URL."""
    # A formula that was never calculated stands for itself, so that its row is not lost unseen.
    is_uncalculated = result.value is None and result.data_type == "n"
    value = cell.value if is_uncalculated else result.value
    shown = "" if value is None else str(value).strip()
    if _WEB_URL.match(shown) and not shown.endswith(("...", "…")):
        return shown
    target = cell.hyperlink.target if cell.hyperlink and shown else None
    if cell.data_type == "f" and (formula := _LINK_FORMULA.match(str(cell.value))):
        target = formula[1]
    return str(target) if target and _WEB_URL.match(target) else shown
