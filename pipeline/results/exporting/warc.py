"""The stored responses as WARC 1.1."""

from __future__ import annotations

import contextlib
import io
from http.client import responses
from typing import IO, Any

import numpy as np
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from pipeline.core import tasks
from pipeline.core.settings import VERSION
from pipeline.store.parts import read_batches
from pipeline.store.reader import FolderReader

_OF_THE_TRANSFER = ("content-length", "transfer-encoding", "content-range")
#: These are of the bytes as they were sent, and a page's body is stored decompressed.
_OF_THE_ENCODING = ("content-encoding", "content-md5", "digest", "content-digest", "repr-digest")


def write_warc(reader: FolderReader, is_packed: bool, out: IO[bytes]) -> int:
    """A response to anything but a GET is left out, since a replay would serve it for one."""
    writer, count = WARCWriter(out, gzip=is_packed, warc_version="1.1"), 0
    about = {"software": f"Wavecrawl/{VERSION}", "format": "WARC File Format 1.1"}
    writer.write_record(writer.create_warcinfo_record("", about))
    pages = reader.table("pages", ["task", "status", "fetched_at", "file", "size"]).combine_chunks()
    texts = reader.table("tasks", ["task"])["task"]
    where = np.full(len(texts), -1)
    where[pages["task"].to_numpy()] = np.arange(len(pages))
    for bodies in read_batches(reader.files, "bodies"):
        for row in bodies.drop_columns("dom").to_pylist():
            if row["task"] >= len(where) or where[row["task"]] < 0:  # the crawl has gone on
                continue
            [page] = pages.slice(where[row["task"]], 1).to_pylist()
            if not tasks.decode(texts[row["task"]].as_py()).method:
                with contextlib.suppress(FileNotFoundError):  # a download that has been deleted
                    _write(writer, reader, row | page)
                    count += 1
    return count


def _write(writer: Any, reader: FolderReader, row: dict[str, Any]) -> None:
    with reader.files.open(row["file"]) if row["file"] else io.BytesIO(row["body"]) as payload:
        payload.seek(0, io.SEEK_END)
        size = payload.tell()
        payload.seek(0)
        was_decoded = not row["file"] and "content-encoding" in dict(row["headers"])
        headers = [
            (name, value)
            for name, value in row["headers"]
            if name not in _OF_THE_TRANSFER and not (was_decoded and name in _OF_THE_ENCODING)
        ]
        status = f"{row['status']} {responses.get(row['status'], 'Unknown')}"
        head = _Head(status, [*headers, ("content-length", str(size))], protocol="HTTP/1.1")
        date = {"WARC-Date": f"{row['fetched_at']:%Y-%m-%dT%H:%M:%S.%fZ}"}
        record = writer.create_warc_record(
            row["url"], "response", payload, size, http_headers=head, warc_headers_dict=date
        )
        writer.write_record(record)


class _Head(StatusAndHeaders):  # type: ignore[misc]
    def to_ascii_bytes(self, filter_func: Any = None) -> bytes:
        """The values go out as they came. warcio would rewrite those that are not ASCII."""
        return str(self.to_str(filter_func)).encode("latin-1", "replace") + b"\r\n"
