"""Find the responses that a crawl folder holds, so that they can be used without a request."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pipeline.core.errors import WavecrawlError
from pipeline.core.messages import Headers, Job, Response, fingerprints
from pipeline.core.parquet import BODIES_IN_A_GROUP
from pipeline.store import layout
from pipeline.store.parts import conform, read_part
from pipeline.store.reader import FolderReader

#: An entry describes one stored response. It has the `task`, the `part` and `row` of its body,
#: the validators below, and these columns of its row in `pages`.
Entry = dict[str, Any]
_FROM_PAGES = ["url", "title", "status", "seconds", "fetched_at", "reused", "file"]
#: Each response header that names a version, with the request header that asks about it.
_VALIDATORS = {"etag": "If-None-Match", "last-modified": "If-Modified-Since"}


class StoredResponses:
    """Indexes a folder's responses by their tasks' keys. A body is read only when it is wanted."""

    def __init__(self, reader: FolderReader) -> None:
        self.reader = reader
        self._group = functools.lru_cache(maxsize=16)(self._read_group)
        places = self._places()
        pages = reader.table("pages", ["key", "task", *_FROM_PAGES])
        page_rows = pc.index_in(places["task"], value_set=pages["task"])
        entries = places.filter(page_rows.is_valid())
        pages = pages.take(page_rows.drop_null())
        for name in _FROM_PAGES:
            entries = entries.append_column(name, pages[name])
        #: All entries, in the order in which their bodies lie.
        self.entries = entries.combine_chunks()
        keys = fingerprints(pages["key"].to_pylist())
        self._order = np.argsort(keys)
        self._sorted_keys = keys[self._order]

    def pages(self) -> pa.Table:
        """Return the entries that are neither downloads nor redirects."""
        status = pc.field("status")
        return self.entries.filter(pc.field("file").is_null() & ((status < 300) | (status >= 400)))

    def find(self, key: str) -> Entry | None:
        """Return the entry of the task with this key, or None if it has no stored body."""
        [wanted] = fingerprints([key])
        at = np.searchsorted(self._sorted_keys, wanted)
        if at == len(self._sorted_keys) or self._sorted_keys[at] != wanted:
            return None
        entry: Entry = self.entries.slice(int(self._order[at]), 1).to_pylist()[0]
        return entry

    def response(self, job: Job, entry: Entry) -> Response:
        """Read an entry's body, and return it as the response to `job`."""
        group, place = divmod(entry["row"], BODIES_IN_A_GROUP)
        rows = self._group(entry["part"], group).slice(place, 1).to_pylist()
        if not rows or rows[0]["task"] != entry["task"]:
            raise WavecrawlError(f"{self.reader.files} has changed; let its crawl end first")
        [row] = rows
        return Response(
            job,
            status=entry["status"],
            headers=dict(row["headers"]),
            body=row["body"] or b"",
            started_at=entry["fetched_at"].timestamp(),
            seconds=entry["seconds"],
            reused=entry["reused"],
            dom=row["dom"],
        )

    def _places(self) -> pa.Table:
        """Return the task, the place and the validators of every stored body."""
        places = [
            _places_in(number, read_part(self.reader.files, "bodies", number, ["task", "headers"]))
            for number in self.reader.part_numbers("bodies")
        ]
        return pa.concat_tables(places or [_places_in(0, layout.SCHEMAS["bodies"].empty_table())])

    def _read_group(self, part: int, group: int) -> pa.Table:
        with self.reader.files.open(layout.part_name("bodies", part)) as file:
            rows = pq.ParquetFile(file, pre_buffer=False).read_row_group(group, use_threads=False)
        return conform(rows, layout.SCHEMAS["bodies"])


def conditions(entry: Entry) -> Headers:
    """Return the request headers that ask whether a stored response is still good."""
    return {header: entry[name] for name, header in _VALIDATORS.items() if entry.get(name)}


def _places_in(part: int, bodies: pa.Table) -> pa.Table:
    count = len(bodies)
    places = {"task": bodies["task"], "part": np.full(count, part), "row": np.arange(count)}
    headers = bodies["headers"].combine_chunks()
    validators = {name: pc.map_lookup(headers, name, "first") for name in _VALIDATORS}
    return pa.table(places | validators)
