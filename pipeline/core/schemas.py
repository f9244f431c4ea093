"""The columns of each table, declared once, and the two ways to build rows that fit them.

To add a column, declare it anywhere in its schema, and fill it by name: for `pages`, in
`steps/extract/columns.py`. It is null in rows that do not name it, and in older folders.
To add a table, enter its schema in `PUBLIC`, and fill it in `steps/extract/batch.py`.

Every table has the column `task`. It holds the task's id, which ties the rows of a task together,
so that they can be replaced when the task runs again.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

#: The values of one row, by column name.
Row = dict[str, Any]

PAGES = pa.schema(
    [
        ("key", pa.string()),
        ("url", pa.string()),
        ("status", pa.int16()),
        ("error", pa.string()),
        ("title", pa.string()),
        ("redirect_to", pa.string()),
        ("content_type", pa.string()),
        ("size", pa.int64()),
        ("seconds", pa.float32()),
        ("fetched_at", pa.timestamp("us", "UTC")),
        ("handler", pa.string()),
        ("skipped", pa.string()),
        ("traceback", pa.string()),
        ("file", pa.string()),
        ("reused", pa.string()),
        ("task", pa.uint32()),
        ("depth", pa.int32()),
        ("parent", pa.string()),
    ]
)
#: A page as a worker knows it. The driver adds where the page stands in the graph.
FETCHED = pa.schema([column for column in PAGES if column.name not in ("depth", "parent")])

LINKS = pa.schema(
    [
        ("source", pa.string()),
        ("target", pa.string()),
        ("text", pa.string()),
        ("nofollow", pa.bool_()),
        ("found_in", pa.string()),
        ("task", pa.uint32()),
        ("unsafe", pa.string()),
        ("written", pa.string()),
    ]
)
RENDERS = pa.schema(
    [
        ("url", pa.string()),
        ("screenshot", pa.string()),
        ("error", pa.string()),
        ("title", pa.string()),
        ("task", pa.uint32()),
    ]
)
#: `dependencies` and `extras` are JSON of the types with those names in messages.py.
DOMS = pa.schema(
    [
        ("url", pa.string()),
        ("dom", pa.large_string()),
        ("dependencies", pa.large_string()),
        ("extras", pa.large_string()),
        ("task", pa.uint32()),
    ]
)
BROWSER_ERRORS = pa.schema(
    [
        ("url", pa.string()),
        ("kind", pa.string()),
        ("resource", pa.string()),
        ("message", pa.string()),
        ("task", pa.uint32()),
    ]
)
BODIES = pa.schema(
    [
        ("url", pa.string()),
        ("headers", pa.map_(pa.string(), pa.string())),
        ("body", pa.large_binary()),
        ("dom", pa.large_string()),
        ("task", pa.uint32()),
    ]
)
#: The links out of scope that --check-external has checked. `skipped` says why one was not.
EXTERNALS = pa.schema(
    [PAGES.field(name) for name in ("url", "status", "error", "redirect_to", "skipped", "task")]
)
#: What each page, and each style sheet, loads.
RESOURCES = pa.schema(
    [
        ("source", pa.string()),
        ("url", pa.string()),
        ("kind", pa.string()),
        ("found_in", pa.string()),
        ("task", pa.uint32()),
    ]
)
#: How the request for each resource has ended.
RESOURCE_RESPONSES = pa.schema(
    [*EXTERNALS, PAGES.field("content_type"), PAGES.field("size"), ("is_html", pa.bool_())]
)
#: What --archive keeps beside the pages. The task is a resource's own, or that of a rendered page.
ARCHIVE = pa.schema(
    [
        ("url", pa.string()),
        ("method", pa.string()),
        ("request_type", pa.string()),
        ("request_body", pa.large_binary()),
        *map(PAGES.field, ("status", "fetched_at")),
        *map(BODIES.field, ("headers", "body", "task")),
    ]
)
#: Records as handlers yielded them. `order` is the task's key, and values.py encodes `fields`.
RECORDS = pa.schema(
    [
        ("name", pa.string()),
        ("key", pa.string()),
        ("order", pa.string()),
        ("fields", pa.large_string()),
        ("task", pa.uint32()),
    ]
)

#: The tables that users read, by the name of their folder.
PUBLIC = {
    "pages": PAGES,
    "links": LINKS,
    "renders": RENDERS,
    "bodies": BODIES,
    "externals": EXTERNALS,
    "doms": DOMS,
    "browser_errors": BROWSER_ERRORS,
    "resources": RESOURCES,
    "resource_responses": RESOURCE_RESPONSES,
    "archive": ARCHIVE,
}
#: The columns of the page facts, which are worked out from the stored tables when asked for.
FACTS = (
    *("url", "status", "indexable", "not_indexable_because", "canonical", "title", "description"),
    *("h1", "language", "words", "links_in", "links_out", "click_depth", "pagerank", "rendered"),
    "changed_by_scripts",
)
#: The tables whose rows come from a render, and are replaced by the next one.
OF_RENDERS = ("renders", "doms", "browser_errors")


class UnknownColumnError(Exception):
    """The code has given a value to a column that the table's schema does not declare."""


def from_rows(rows: Sequence[Row], schema: pa.Schema) -> pa.Table:
    """Return a table of these rows. A column is null in each row that does not name it."""
    if not rows:
        return _empty_table(schema)
    names = set[str]().union(*rows)
    return from_columns({name: [row.get(name) for row in rows] for name in names}, schema)


def from_columns(columns: Mapping[str, Any], schema: pa.Schema) -> pa.Table:
    """Return a table of these lists or arrays, by name. A column that is not named is null."""
    names = schema.names
    if unknown := columns.keys() - names:
        raise UnknownColumnError(
            f"{min(unknown)!r} is not among the columns {', '.join(names)}; "
            "correct the name, or declare it in pipeline/core/schemas.py"
        )
    length = max(map(len, columns.values()), default=0)
    arrays = [
        columns[name] if name in columns else pa.nulls(length, column_type)
        for name, column_type in zip(names, schema.types, strict=True)
    ]
    return pa.Table.from_arrays(arrays, schema=schema)


@functools.cache  # most batches have several empty tables, and those are slow to make
def _empty_table(schema: pa.Schema) -> pa.Table:
    return schema.empty_table()
