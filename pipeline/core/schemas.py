"""The columns of each public table. `task` is the id that ties a task's rows together."""

import pyarrow as pa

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
#: A page as a worker knows it; the driver adds where it stands in the graph.
FETCHED = pa.schema(list(PAGES)[:-2])

LINKS = pa.schema(
    [
        ("source", pa.string()),
        ("target", pa.string()),
        ("text", pa.string()),
        ("nofollow", pa.bool_()),
        ("found_in", pa.string()),
        ("task", pa.uint32()),
        ("unsafe", pa.string()),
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
BODIES = pa.schema(
    [
        ("url", pa.string()),
        ("headers", pa.map_(pa.string(), pa.string())),
        ("body", pa.large_binary()),
        ("dom", pa.large_string()),
        ("task", pa.uint32()),
    ]
)
#: Links out of scope that --check-external has asked for, or has `skipped` for this reason.
EXTERNALS = pa.schema(
    [PAGES.field(name) for name in ("url", "status", "error", "redirect_to", "skipped", "task")]
)
#: Records as handlers yielded them. `order` is the task's key, and `fields` is from values.py.
RECORDS = pa.schema(
    [
        ("name", pa.string()),
        ("key", pa.string()),
        ("order", pa.string()),
        ("fields", pa.large_string()),
        ("task", pa.uint32()),
    ]
)

PUBLIC = {
    "pages": PAGES,
    "links": LINKS,
    "renders": RENDERS,
    "bodies": BODIES,
    "externals": EXTERNALS,
}
