"""The two private tables from which a resume rebuilds the frontier.

`tasks` lists every task that the crawl has met, and a task's id is its row number there. `events`
says what happened to each task, in order.
"""

import enum

import pyarrow as pa

TASKS = pa.schema([("fingerprint", pa.uint64()), ("task", pa.string())])
EVENTS = pa.schema(
    [
        ("task", pa.uint32()),
        ("event", pa.uint8()),
        ("note", pa.string()),
        ("value", pa.uint64()),
        ("edges", pa.list_(pa.uint32())),
    ]
)


class Event(enum.IntEnum):
    """The values are stored."""

    SEED = 0  # note: the URL
    LANDING = 1  # a seed's redirect led here; note: the URL; value: the length of its section, if
    # only that is in scope
    DONE = 2  # value: the page's group
    FAILED = 3
    REFUSED = 4  # note: why
    REOPENED = 5  # has a row, but is to be fetched again
    RENDERED = 6  # value and edges: the links that only the browser saw
    PICTURED = 7  # rendered for the picture alone
    RENDER_FAILED = 8
    SKIPPED = 9
    PURGED = 10  # taken out of its queue by control
    ADDED = 11  # put at the front by control; value: 1 if that made it a seed
    LINKED = 12  # edges: its nofollow links, which a later run has chosen to follow
    SUSPECTED = 13  # may belong to a trap; note: its mark and the pattern of its family
    CLEARED = 14  # is a suspect no longer
    SAMPLED = 15  # a suspect was fetched; value: what that showed, as in frontier/traps.py
    RESTORED = 16  # control has undone PURGED
