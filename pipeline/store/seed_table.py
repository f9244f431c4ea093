"""Keep the rows of --seeds in the crawl folder, so that each can be joined to its outcome."""

from __future__ import annotations

import io
import json
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.core.seeds import Seed
from pipeline.store import layout
from pipeline.store.files import Files


def write(files: Files, seeds: Sequence[Seed]) -> None:
    """Store these rows after those of earlier runs, unless an earlier run has had them."""
    earlier = _read(files)
    known = set(earlier)
    rows = [(seed.url, json.dumps(seed.data)) for seed in seeds]
    if new := [row for row in rows if row not in known]:
        urls, data = zip(*earlier, *new, strict=True)
        sink = io.BytesIO()
        pq.write_table(pa.table({"url": urls, "data": data}), sink, compression="zstd")
        files.put(layout.SEED_TABLE, sink.getvalue())


def read(files: Files) -> list[Seed]:
    return [Seed(url, data=json.loads(data)) for url, data in _read(files)]


def _read(files: Files) -> list[tuple[str, str]]:
    if not files.exists(layout.SEED_TABLE):
        return []
    with files.open(layout.SEED_TABLE) as file:
        return list(zip(*pq.ParquetFile(file).read().to_pydict().values(), strict=True))
