"""Encode rows as a part of a table. Both the driver and the workers do that."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.parquet as pq

#: The size of a row group of `bodies`, so that one body can be read without its whole part.
BODIES_IN_A_GROUP = 256
#: A text column is written with a dictionary, unless it is named here because that would not pay.
_WITHOUT_DICTIONARY = {
    *("key", "url", "title", "redirect_to", "skipped", "traceback", "file"),
    *("text", "screenshot", "task", "order"),
}
_WITH_STATISTICS = ["task", "status", "depth", "fetched_at"]


def encode(table: str, rows: pa.Table) -> memoryview:
    """Return the Parquet file of these rows of a table."""
    texts = [field.name for field in rows.schema if field.type == pa.string()]
    sink = pa.BufferOutputStream()
    pq.write_table(
        rows,
        sink,
        compression="zstd",
        use_dictionary=[name for name in texts if name not in _WITHOUT_DICTIONARY],
        write_statistics=_WITH_STATISTICS,
        row_group_size=BODIES_IN_A_GROUP if table == "bodies" else None,
    )
    return memoryview(sink.getvalue())
