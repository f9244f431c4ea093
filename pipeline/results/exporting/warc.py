"""This module writes the stored responses as WARC 1.1."""

from __future__ import annotations

import contextlib
import io
from http.client import responses
from typing import IO, Any

import numpy as np
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from pipeline.core import tasks, urls
from pipeline.core.settings import VERSION
from pipeline.store.parts import read_batches
from pipeline.store.reader import FolderReader

_TRANSFER_HEADERS = ("content-length", "transfer-encoding", "content-range")
#: These describe the bytes as they were sent, but a page's body is stored decompressed.
_ENCODING_HEADERS = ("content-encoding", "content-md5", "digest", "content-digest", "repr-digest")


def write_warc(reader: FolderReader, is_compressed: bool, out: IO[bytes]) -> int:
    """Write a record for each stored response to a GET, and return their number.

    A page's response to any other method is left out, since a replay would serve it for a GET. The
    routes of an app share one record, that of their document. What --archive has kept follows.
    """
    writer = WARCWriter(out, gzip=is_compressed, warc_version="1.1")
    count = 0
    about = {"software": f"Wavecrawl/{VERSION}", "format": "WARC File Format 1.1"}
    writer.write_record(writer.create_warcinfo_record("", about))
    pages = reader.table("pages", ["task", "status", "fetched_at", "file", "size"]).combine_chunks()
    encoded_tasks = reader.table("tasks", ["task"])["task"]
    row_of_task = np.full(len(encoded_tasks), -1)
    row_of_task[pages["task"].to_numpy()] = np.arange(len(pages))
    documents = set(reader.table("bodies", ["url"])["url"].to_pylist())
    for bodies in read_batches(reader.files, "bodies"):
        for row in bodies.drop_columns("dom").to_pylist():
            task_id = row["task"]
            if task_id >= len(row_of_task) or row_of_task[task_id] < 0:
                continue  # a running crawl has stored this body since `pages` was read
            if urls.is_route(row["url"]):
                row["url"] = urls.document_of(row["url"])
                if row["url"] in documents:
                    continue
                documents.add(row["url"])
            [page] = pages.slice(row_of_task[task_id], 1).to_pylist()
            if not tasks.decode(encoded_tasks[task_id].as_py()).method:
                with contextlib.suppress(FileNotFoundError):  # a download that has been deleted
                    _write(writer, reader, row | page)
                    count += 1
    return count + _write_archive(writer, reader)


def _write_archive(writer: Any, reader: FolderReader) -> int:
    """Write each resource, and each distinct reply to an API call."""
    written = set()
    for batch in read_batches(reader.files, "archive"):
        for row in batch.to_pylist():
            key = row["method"], row["url"], hash(row["request_body"]), hash(row["body"])
            if key not in written:
                written.add(key)
                _write(writer, reader, row | {"file": None})
    return len(written)


def _write(writer: Any, reader: FolderReader, row: dict[str, Any]) -> None:
    with reader.files.open(row["file"]) if row["file"] else io.BytesIO(row["body"]) as payload:
        payload.seek(0, io.SEEK_END)
        size = payload.tell()
        payload.seek(0)
        was_decoded = not row["file"] and "content-encoding" in dict(row["headers"])
        headers = [
            (name, value)
            for name, value in row["headers"]
            if name not in _TRANSFER_HEADERS and not (was_decoded and name in _ENCODING_HEADERS)
        ]
        status = f"{row['status']} {responses.get(row['status'], 'Unknown')}"
        head = _Head(status, [*headers, ("content-length", str(size))], protocol="HTTP/1.1")
        date = {"WARC-Date": f"{row['fetched_at']:%Y-%m-%dT%H:%M:%S.%fZ}"}
        record = writer.create_warc_record(
            row["url"], "response", payload, size, http_headers=head, warc_headers_dict=date
        )
        if row.get("method", "GET") == "GET":
            writer.write_record(record)
        else:  # a replay tells such calls apart by their bodies
            writer.write_request_response_pair(_request(writer, row), record)


def _request(writer: Any, row: dict[str, Any]) -> Any:
    body = row["request_body"] or b""
    headers = [("Content-Type", row["request_type"] or ""), ("Content-Length", str(len(body)))]
    path = row["url"].removeprefix(urls.origin_of(row["url"]))
    head = _Head(f"{row['method']} {path} HTTP/1.1", headers, is_http_request=True)
    return writer.create_warc_record(
        row["url"], "request", io.BytesIO(body), len(body), http_headers=head
    )


class _Head(StatusAndHeaders):  # type: ignore[misc]
    def to_ascii_bytes(self, filter_func: Any = None) -> bytes:
        """Return the headers as they came. warcio would rewrite values that are not ASCII."""
        return str(self.to_str(filter_func)).encode("latin-1", "replace") + b"\r\n"
