"""This module checks an export's arguments, and makes its file appear only when it is complete."""

from __future__ import annotations

import contextlib
import functools
import gzip
import os
import secrets
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from pipeline.core.errors import InputError, WavecrawlError
from pipeline.core.schemas import Row
from pipeline.results.analysis.checks.site import Site
from pipeline.results.analysis.web import read_web
from pipeline.results.exporting import (
    FORMATS,
    graphs,
    junit,
    markdown_folder,
    rendler,
    rows,
    sitemap,
    wacz,
    warc,
    workbook,
)
from pipeline.store.reader import FolderReader

if TYPE_CHECKING:
    from distributed import Client

_TABLE_FORMATS = ("csv", "jsonl")
_TEXT_FORMATS = ("text", "markdown")


@dataclass(frozen=True)
class Options:
    """The arguments of `pipeline.export` that only some formats take."""

    table: str | None
    extract: Sequence[str]
    raw: bool
    since: FolderReader | None
    client: Client | None

    def check(self, form: str) -> None:
        if form not in FORMATS:
            raise InputError(f"there is no format {form!r}, only {', '.join(FORMATS)}")
        if self.table is not None and form not in _TABLE_FORMATS:
            raise InputError(f"a table can be chosen for csv and jsonl, not for {form}")
        if self.extract and form != "xlsx" and self.table != "facts":
            raise InputError("--extract adds to the page facts; export xlsx, or give --table facts")
        if self.raw and form != "csv":
            raise InputError(f"--raw is for csv, not for {form}")
        if (self.since or self.client) and form not in _TEXT_FORMATS:
            raise InputError(f"--since and workers are for text and markdown, not for {form}")


def export(reader: FolderReader, form: str, file: str, options: Options) -> int:
    """Write the file, and return how many nodes and edges, records or rows it has."""
    form = str(form).strip().lower()
    options.check(form)
    table, extract = options.table, options.extract
    for each in filter(None, (reader, options.since)):
        if form in ("warc", "wacz", *_TEXT_FORMATS) and not each.state().last_settings().bodies:
            raise InputError(f"{each.files} was crawled with --no-bodies, so it has no {form}")

    def page_texts() -> Iterator[Row]:
        from pipeline.results.exporting import texts  # which imports Dask

        yield from texts.rows_of(reader, options.since, options.client)

    if form == "markdown":
        return markdown_folder.write(page_texts(), file, is_partial=options.since is not None)
    is_compressed = file.lower().endswith(".gz")

    def site() -> Site:
        return Site(reader, read_web(reader), extract=extract)

    def write_further(suffix: str, content: bytes) -> str:
        if file == "-" or is_compressed:
            raise InputError("this sitemap takes several files, so name one that ends in .xml")
        path = Path(file)
        with _opened(str(further := path.with_stem(path.stem + suffix))) as sink:
            sink.write(content)
        return further.name

    writers: dict[str, Callable[[Any], int]] = {
        "csv": lambda out: rows.write_csv(
            rows.batches(reader, site, table or "pages", form), out, raw=options.raw
        ),
        "text": lambda out: rows.write_objects(page_texts(), out),
        "jsonl": lambda out: rows.write_lines(
            rows.batches(reader, site, table or "pages", form), out
        ),
        "xlsx": lambda out: workbook.write_workbook(site(), out),
        "junit": lambda out: junit.write_junit(site(), out),
        "sitemap": lambda out: sitemap.write_sitemap(site(), out, write_further),
        "graphml": functools.partial(graphs.write_graphml, reader),
        "gexf": functools.partial(graphs.write_gexf, reader),
        "warc": functools.partial(warc.write_warc, reader, is_compressed),
        "wacz": functools.partial(wacz.write_wacz, reader),
        "rendler": functools.partial(rendler.write_rendler, reader),
    }
    needs_gzip = is_compressed and form != "warc"  # a WARC is compressed record by record
    with (
        _opened(file) as sink,
        gzip.open(sink, "wb", 6) if needs_gzip else contextlib.nullcontext(sink) as out,
    ):
        return writers[form](out)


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
