"""Pickle a message so that Dask sends it as a few large frames.

Dask makes a frame of each buffer in a result, and each costs about as much as fetching a page. An
Arrow table has several for each column, even when it is empty.
"""

from __future__ import annotations

import functools
import io
import pickle
from typing import TYPE_CHECKING, Any, SupportsIndex

if TYPE_CHECKING:
    import pyarrow as pa

#: A buffer of this size is a frame of its own, which spares a copy.
_LARGE_BYTES = 64 << 10


class Packed:
    """The base of a dataclass that travels between Dask's processes. It must hold plain data."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        import pyarrow as pa  # which a handler process, where this module is loaded too, spares

        large: list[pickle.PickleBuffer] = []

        def is_inline(buffer: pickle.PickleBuffer) -> bool:
            if buffer.raw().nbytes < _LARGE_BYTES:
                return True
            large.append(buffer)
            return False

        file = io.BytesIO()
        pickler = pickle.Pickler(file, 5, buffer_callback=is_inline)
        pickler.dispatch_table = {pa.Table: _reduce_table}
        pickler.dump(vars(self))
        frames = [pickle.PickleBuffer(file.getbuffer()), *large]
        return _unpack, (type(self), *(frames if int(protocol) >= 5 else map(bytes, frames)))


def _unpack(kind: type[Packed], fields: bytes, *large: bytes) -> Packed:
    message = object.__new__(kind)
    vars(message).update(pickle.loads(fields, buffers=large))
    return message


def _reduce_table(table: pa.Table) -> tuple[Any, ...]:
    import pyarrow as pa

    if not table.num_rows:
        return _empty_table, (table.schema.serialize().to_pybytes(),)
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return _read_table, (pickle.PickleBuffer(sink.getvalue()),)


def _read_table(stream: bytes) -> pa.Table:
    import pyarrow as pa

    return pa.ipc.open_stream(pa.py_buffer(stream)).read_all()


@functools.cache
def _empty_table(schema: bytes) -> pa.Table:
    import pyarrow as pa

    return pa.ipc.read_schema(pa.py_buffer(schema)).empty_table()
