"""This module checks an export's arguments, and makes its file appear only when it is complete."""

from __future__ import annotations

import contextlib
import functools
import gzip
import os
import secrets
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from pipeline.core.errors import InputError, WavecrawlError
from pipeline.results.exporting import FORMATS, graphs, rendler, rows
from pipeline.store.reader import FolderReader

_GRAPH_WRITERS = {
    "graphml": graphs.write_graphml,
    "gexf": graphs.write_gexf,
    "rendler": rendler.write_rendler,
}
_TABLE_WRITERS = {"csv": rows.write_csv, "jsonl": rows.write_lines}


def export(reader: FolderReader, form: str, file: str, table: str | None) -> int:
    """Write the file, and return how many nodes and edges, records or rows it has."""
    form = str(form).strip().lower()
    if form not in FORMATS:
        raise InputError(f"there is no format {form!r}, only {', '.join(FORMATS)}")
    if table is not None and form not in _TABLE_WRITERS:
        raise InputError(f"a table can be chosen for csv and jsonl, not for {form}")
    is_compressed = file.lower().endswith(".gz")
    write: Callable[[IO[bytes]], int]
    if form == "warc":
        from pipeline.results.exporting.warc import write_warc

        if not reader.state().last_settings().bodies:
            raise InputError(
                f"{reader.files} was crawled with --no-bodies, so it has nothing for a WARC"
            )
        write = functools.partial(write_warc, reader, is_compressed)
    elif form in _TABLE_WRITERS:
        write = functools.partial(
            _TABLE_WRITERS[form], rows.batches(reader, table or "pages", form)
        )
    else:
        write = functools.partial(_GRAPH_WRITERS[form], reader)
    needs_gzip = is_compressed and form != "warc"  # a WARC is compressed record by record
    with (
        _opened(file) as sink,
        gzip.open(sink, "wb", 6) if needs_gzip else contextlib.nullcontext(sink) as out,
    ):
        return write(out)


@contextlib.contextmanager
def _opened(file: str) -> Iterator[IO[bytes]]:
    """Open a draft that replaces the file on success. A stream is written directly."""
    if file == "-":
        yield sys.stdout.buffer
        return
    path = Path(os.path.expanduser(file))
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"cannot export to {file}; name a file in a folder that exists")
    is_stream = path.exists() and not path.is_file()  # such as a pipe
    path = path if is_stream else path.resolve()
    draft = path if is_stream else path.with_name(f".draft-{secrets.token_hex(6)}")
    try:
        with open(draft, "wb") as sink:
            yield sink
        if not is_stream:
            draft.replace(path)
    except OSError as error:
        raise WavecrawlError(f"cannot write {file}: {error.strerror}") from None
    finally:
        if not is_stream:
            with contextlib.suppress(OSError):
                draft.unlink()
