"""The responses that a crawl folder holds, found by their tasks' keys."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pipeline.core.errors import WavecrawlError
from pipeline.core.messages import Headers, Job, Response, fingerprints
from pipeline.store import layout
from pipeline.store.parts import BODIES_IN_A_GROUP, read_part
from pipeline.store.reader import FolderReader

#: A page's row, with where its body lies and its validators.
Entry = dict[str, Any]
_FROM_PAGES = ["task", "url", "status", "seconds", "fetched_at", "reused", "file"]
_VALIDATORS = {"etag": "If-None-Match", "last-modified": "If-Modified-Since"}


class StoredResponses:
    def __init__(self, reader: FolderReader) -> None:
        self.reader = reader
        self._group = functools.lru_cache(maxsize=16)(self._read_group)
        numbers = reader.part_numbers("bodies")
        parts = [self._places(number) for number in numbers] or [self._places(None)]
        places, pages = pa.concat_tables(parts), reader.table("pages", ["key", *_FROM_PAGES])
        at = pc.index_in(places["task"], value_set=pages["task"])
        places, pages = places.filter(at.is_valid()), pages.take(at.drop_null())
        for name in _FROM_PAGES[1:]:
            places = places.append_column(name, pages[name])
        #: In the order in which the bodies lie.
        self.entries = places.combine_chunks()
        keys = fingerprints(pages["key"].to_pylist())
        self._order = np.argsort(keys)
        self._keys = keys[self._order]

    def pages(self) -> pa.Table:
        """The entries that are neither downloads nor redirects."""
        status = pc.field("status")
        return self.entries.filter(pc.field("file").is_null() & ((status < 300) | (status >= 400)))

    def find(self, key: str) -> Entry | None:
        [wanted] = fingerprints([key])
        at = np.searchsorted(self._keys, wanted)
        if at == len(self._keys) or self._keys[at] != wanted:
            return None
        entry: Entry = self.entries.slice(int(self._order[at]), 1).to_pylist()[0]
        return entry

    def response(self, job: Job, entry: Entry) -> Response:
        group, place = divmod(entry["row"], BODIES_IN_A_GROUP)
        [row] = self._group(entry["part"], group).slice(place, 1).to_pylist() or [{}]
        if row.get("task") != entry["task"]:
            raise WavecrawlError(f"{self.reader.files} has changed; let its crawl end first")
        return Response(
            job, entry["status"], dict(row["headers"]), row["body"] or b"", None,
            entry["fetched_at"].timestamp(), entry["seconds"], False, entry["reused"], row["dom"],
        )  # fmt: skip

    def _places(self, number: int | None) -> pa.Table:
        rows = layout.SCHEMAS["bodies"].empty_table()
        if number is not None:
            rows = read_part(self.reader.files, "bodies", number, ["task", "headers"])
        places = {"part": np.full(len(rows), number or 0), "row": np.arange(len(rows))}
        headers = rows["headers"].combine_chunks()
        validators = {name: pc.map_lookup(headers, name, "first") for name in _VALIDATORS}
        return pa.table({"task": rows["task"], **places, **validators})

    def _read_group(self, part: int, group: int) -> pa.Table:
        with self.reader.files.open(layout.part_name("bodies", part)) as file:
            return pq.ParquetFile(file, pre_buffer=False).read_row_group(group, use_threads=False)


def conditions(entry: Entry) -> Headers:
    """The request headers that ask whether this response is still good."""
    return {asking: entry[name] for name, asking in _VALIDATORS.items() if entry.get(name)}
