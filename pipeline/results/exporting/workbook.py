"""Write the whole audit for Excel: a summary, the page facts and a sheet for each check."""

from __future__ import annotations

import re
from typing import IO, Any

import openpyxl
import pandas as pd
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter

from pipeline.results.analysis.audit import audit
from pipeline.results.analysis.checks.site import Site
from pipeline.results.analysis.facts import facts_of
from pipeline.results.analysis.network import for_xml

#: Excel's limits. A longer table goes on in a further sheet.
_MAX_ROWS = 1_048_575
_MAX_TEXT = 32_767
_MAX_NAME = 31
_MAX_WIDTH = 70
_ESCAPE = re.compile(r"_(?=x[0-9A-Fa-f]{4}_)")  # Excel reads `_x0041_` as "A"


def write_workbook(site: Site, out: IO[bytes]) -> int:
    """Write the workbook, and return the number of findings."""
    findings = audit(site)
    summary = [
        (
            name,
            about.title,
            about.severity,
            len(findings[name]),
            about.advice,
            about.unseen_sentence(),
        )
        for name, about in findings.about.items()
    ]
    tables = {
        "Summary": pd.DataFrame(
            summary, columns=["check", "title", "severity", "rows", "advice", "limits"]
        ),
        "Notes": pd.DataFrame({"note": findings.notes}),
        "Page facts": facts_of(site),
    }
    book = openpyxl.Workbook(write_only=True)
    for name, table in (
        tables | {name: rows for name, rows in findings.items() if len(rows)}
    ).items():
        for number, start in enumerate(range(0, max(len(table), 1), _MAX_ROWS), 1):
            title = name[:_MAX_NAME] if number == 1 else f"{name[: _MAX_NAME - 4]} {number}"
            _fill(book.create_sheet(title), table[start : start + _MAX_ROWS])
    book.save(out)
    return sum(map(len, findings.values()))


def _fill(sheet: Any, table: pd.DataFrame) -> None:
    rows = table.astype(object).where(table.notna(), None).to_numpy()
    for position, name in enumerate(table.columns):
        widest = max(len(str(value)) for value in (f"{name}   ", *rows[:200, position]))
        sheet.column_dimensions[get_column_letter(position + 1)].width = min(widest + 2, _MAX_WIDTH)
    sheet.freeze_panes = "A2"
    sheet.auto_filter.ref = f"A1:{get_column_letter(len(table.columns))}{len(table) + 1}"
    header = [_cell(sheet, str(name)) for name in table.columns]
    for cell in header:
        cell.font = Font(bold=True)
    sheet.append(header)
    for row in rows:
        sheet.append([_cell(sheet, value) for value in row])


def _cell(sheet: Any, value: object) -> Any:
    if value is None or isinstance(value, int | float):
        return value
    cell = WriteOnlyCell(sheet, _ESCAPE.sub("_x005F_", for_xml(str(value)))[:_MAX_TEXT])
    cell.data_type = "s"  # and not a formula or an error, whatever it begins with
    return cell
