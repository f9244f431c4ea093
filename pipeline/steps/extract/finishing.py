"""Turn the bulky rows of a large batch into finished parts, so that the driver need not.

The driver then only gives each part its name. A small batch stays as rows, since those are added
to a part that is still open.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core import parquet, schemas, urls
from pipeline.core.messages import Extracted, FinishedPart, Response
from pipeline.core.settings import Settings

#: So many bytes of rows, uncompressed, are worth a part of their own.
_MIN_BYTES = {"bodies": 2 << 20, "links": 512 << 10, "resources": 512 << 10}
#: Arrow keeps the memory that it has used, which after so many bytes of bodies is too much.
_HUGE_BYTES = 24 << 20


def bulky_tables(batch: Extracted, responses: Sequence[Response], settings: Settings) -> list[str]:
    """Return the tables of which the driver is to get a part in place of the rows."""
    tables = [name for name, size in _MIN_BYTES.items() if _size_of(batch.rows[name]) >= size]
    if "bodies" in tables and _driver_reads_bodies(responses, settings):
        tables.remove("bodies")
    return tables


def with_parts(
    batch: Extracted, tables: list[str], stage: Callable[[memoryview], str | None]
) -> Extracted:
    """Return a batch in which these tables are parts. `stage` is as `Staging.write`."""
    files = {name: parquet.encode(name, batch.rows[name]) for name in tables}
    if "bodies" in tables and _size_of(batch.rows["bodies"]) > _HUGE_BYTES:
        pa.default_memory_pool().release_unused()
    rows, parts = dict(batch.rows), {}
    for name, data in files.items():
        task_ids = pc.unique(rows[name]["task"]).to_numpy()
        parts[name] = FinishedPart(task_ids, len(rows[name]), stage(data) or bytes(data))
        rows[name] = schemas.from_rows([], rows[name].schema)
    return dataclasses.replace(batch, rows=rows, parts=parts)


def _size_of(rows: pa.Table) -> int:
    return int(rows.get_total_buffer_size()) if rows.num_rows else 0


def _driver_reads_bodies(responses: Sequence[Response], settings: Settings) -> bool:
    """Say whether the driver needs the bodies at once, for a cache, a browser or routes."""
    if not settings.bodies or settings.cache or settings.render == "all":
        return True
    return any(each.job.has_row or urls.is_route(each.job.url) for each in responses)
