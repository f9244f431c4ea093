"""Check an export's arguments, and write its file in one step."""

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
from pipeline.results.exporting import FORMATS, graphs, rows
from pipeline.store.reader import FolderReader


def export(reader: FolderReader, form: str, file: str, table: str | None) -> int:
    """Returns how many nodes and edges, records or rows were written."""
    if (form := str(form).strip().lower()) not in FORMATS:
        raise InputError(f"there is no format {form!r}, only {', '.join(FORMATS)}")
    if table is not None and form not in ("csv", "jsonl"):
        raise InputError(f"a table can be chosen for csv and jsonl, not for {form}")
    is_packed = file.lower().endswith(".gz")
    write: Callable[[IO[bytes]], int]
    if form == "warc":
        from pipeline.results.exporting.warc import write_warc

        if not reader.state().last_settings().bodies:
            raise InputError(
                f"{reader.files} was crawled with --no-bodies, so it has nothing for a WARC"
            )
        write, is_packed = (
            functools.partial(write_warc, reader, is_packed),
            False,
        )  # record by record
    elif form in ("csv", "jsonl"):
        writer = rows.write_csv if form == "csv" else rows.write_lines
        write = functools.partial(writer, rows.batches(reader, table or "pages", form))
    else:
        others = {
            "graphml": graphs.write_graphml,
            "gexf": graphs.write_gexf,
            "rendler": rows.write_rendler,
        }
        write = functools.partial(others[form], reader)
    with (
        _opened(file) as sink,
        gzip.open(sink, "wb", 6) if is_packed else contextlib.nullcontext(sink) as out,
    ):
        return write(out)


@contextlib.contextmanager
def _opened(file: str) -> Iterator[IO[bytes]]:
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
