"""Notice a crawl folder that has lost some of its files.

Each commit records how many parts every table has. Without that check, a resume would take the
pages of a deleted part for stored, or store them twice once the record of its work is gone.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from pipeline.core.errors import InputError
from pipeline.core.events import Event
from pipeline.core.state import CrawlState
from pipeline.store import journal, layout
from pipeline.store.files import Files
from pipeline.store.parts import count_rows, read_parts

_REMEDY = "restore it from a copy, or crawl again with --restart"


def check_journal(files: Files) -> None:
    """Raise if the folder has pages, but no record of the crawl that stored them."""
    numbers = layout.part_numbers(files, "pages")
    has_pages = any(count_rows(files, "pages", number) for number in numbers)
    if has_pages and not files.exists(layout.JOURNAL):
        raise InputError(
            f"{files} has pages but lacks {layout.JOURNAL}, as after a copy that leaves out "
            f"hidden folders; {_REMEDY}"
        )


def check_tables(files: Files, tables: Iterable[str]) -> None:
    """Raise if a part of these tables is missing. A crawl may be writing the folder meanwhile."""
    entry = journal.read(files)
    for table in tables:
        _check_table(files, table, entry)


def _check_table(files: Files, table: str, entry: journal.Entry) -> None:
    # The parts of the last commit are staged until they are published, so look there first.
    folder = f"{layout.folder_of(table)}/"
    moves = [(source, target) for source, target in entry.moves if target.startswith(folder)]
    staged = {target for source, target in moves if files.exists(source)}
    present = set(layout.part_numbers(files, table))
    recorded = entry.tables.get(table)
    # Without a record, as in format 1 or for a new table, only a gap can be noticed.
    count = recorded.parts if recorded else max(present, default=0)
    for number in range(count):
        name = layout.part_name(table, number)
        if number not in present and name not in staged:
            raise InputError(f"{files.locate(name)} is missing; {_REMEDY}")


def check_folder(files: Files) -> None:
    """Raise unless the tables are as the last commit left them. The caller holds the lock."""
    check_journal(files)
    entry = journal.read(files)
    for table in layout.SCHEMAS:
        _check_table(files, table, entry)
    if not entry.tables:
        _check_totals(files, entry.state)
    for table, extent in entry.tables.items():
        if table not in layout.SCHEMAS:  # a later release has added it, and it is left alone
            continue
        last = layout.part_numbers(files, table)[-1]
        if (last + 1, count_rows(files, table, last)) != (extent.parts, extent.last_rows):
            raise InputError(
                f"{files.locate(layout.part_name(table, last))} is not what the last commit "
                f"wrote, as after a copy of a running crawl; {_REMEDY}"
            )


def _check_totals(files: Files, state: CrawlState) -> None:
    """Format 1 has no record of its parts, so compare its rows with the totals that it kept."""
    counts, totals = state.counts, state.totals
    min_rows = {
        "tasks": sum(counts.values()),
        "pages": sum(counts.get(name, 0) for name in ("done", "failed", "skipped")),
        "links": totals.links,
        "renders": totals.renders,
    }
    found = {
        table: sum(count_rows(files, table, n) for n in layout.part_numbers(files, table))
        for table in min_rows
    }
    endings = (Event.DONE, Event.FAILED, Event.SKIPPED)
    parts = read_parts(files, "events", ["event"])
    found["events"] = sum(int(np.isin(part["event"].to_numpy(), endings).sum()) for part in parts)
    min_rows["events"] = found["pages"]
    for table, rows in found.items():
        if rows < min_rows[table]:
            folder = files.locate(layout.folder_of(table))
            raise InputError(f"a part of {folder} is missing; {_REMEDY}")
