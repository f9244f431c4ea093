"""Write a WACZ 1.1.1 package: a WARC, its index and the list of pages, as replay tools open it."""

from __future__ import annotations

import hashlib
import json
import logging
import tempfile
import zipfile
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

import pyarrow.compute as pc

from pipeline.core.settings import VERSION
from pipeline.results.analysis.coverage import warn_of_shortfall
from pipeline.results.analysis.web import by_url
from pipeline.results.exporting.rows import write_objects
from pipeline.results.exporting.warc import write_warc
from pipeline.store.reader import FolderReader

_WARC = "archive/data.warc.gz"
_INDEX = "indexes/index.cdx"  # it is CDXJ, but pywb finds it only under this ending
_PAGES = "pages/pages.jsonl"


def write_wacz(reader: FolderReader, out: IO[bytes]) -> int:
    """Write the package, and return the number of responses in it."""
    from cdxj_indexer.main import write_cdx_index  # slow to import

    _warn_of_gaps(reader)
    with tempfile.TemporaryDirectory() as folder:
        paths = {name: Path(folder, Path(name).name) for name in (_WARC, _INDEX, _PAGES)}
        with paths[_WARC].open("wb") as file:
            count = write_warc(reader, True, file)
        write_cdx_index(
            str(paths[_INDEX]), [str(paths[_WARC])], {"sort": True, "post_append": True}
        )
        with paths[_PAGES].open("wb") as file:
            write_objects(_pages(reader), file)
        manifest = json.dumps(_manifest(reader, paths), indent=2).encode()
        digest = {
            "path": "datapackage.json",
            "hash": f"sha256:{hashlib.sha256(manifest).hexdigest()}",
        }
        # Nothing is compressed again, since a reader seeks within the files.
        with zipfile.ZipFile(out, "w", zipfile.ZIP_STORED) as package:
            for name, path in paths.items():
                package.write(path, name)
            package.writestr("datapackage.json", manifest)
            package.writestr("datapackage-digest.json", json.dumps(digest))
    return count


def _warn_of_gaps(reader: FolderReader) -> None:
    log = logging.getLogger(__name__)
    warn_of_shortfall(reader)
    settings = reader.state().last_settings()
    if not settings.archive:
        log.warning("The crawl had no --archive, so a replay lacks its styles, scripts and images.")
    elif settings.render == "none":
        log.warning("The crawl had --render none, so a replay lacks what its scripts load.")
    skipped = reader.table("resource_responses", ["skipped"])["skipped"].drop_null()
    for each in pc.value_counts(skipped).to_pylist() if settings.archive else ():
        log.warning("Resources that a replay lacks, since %s: %s.", each["values"], each["counts"])


def _pages(reader: FolderReader) -> list[dict[str, Any]]:
    """Return the list's header and its pages, the shallowest first."""
    rows = by_url(reader, ["status", "content_type", "title", "fetched_at", "depth", "task"])
    is_html = pc.match_substring(pc.field("content_type"), "html")
    rows = rows.filter(is_html & (pc.field("status") < 300)).sort_by("depth")
    pages = [
        {
            "id": str(row["task"]),
            "url": row["url"],
            "ts": f"{row['fetched_at']:%Y-%m-%dT%H:%M:%SZ}",
            "title": row["title"] or row["url"],
        }
        for row in rows.to_pylist()
    ]
    return [{"format": "json-pages-1.0", "id": "pages", "title": "All Pages"}, *pages]


def _manifest(reader: FolderReader, paths: dict[str, Path]) -> dict[str, Any]:
    listed = []
    for name, path in paths.items():
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        size = path.stat().st_size
        listed.append({"name": path.name, "path": name, "hash": f"sha256:{digest}", "bytes": size})
    return {
        "profile": "data-package",
        "wacz_version": "1.1.1",
        "title": str(reader.files).rpartition("/")[2],
        "created": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        "software": f"Wavecrawl {VERSION}",
        "resources": listed,
    }
