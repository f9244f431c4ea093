"""Read a dataset's elements from a text file or from an Arrow table."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import fsspec
import pyarrow as pa

from pipeline.replication.sending import Deployed


def lines(url: str, encoding: str, options: dict[str, Any]) -> Iterator[str]:
    with fsspec.open(url, "rt", encoding=encoding, compression="infer", **options) as file:
        for line in file:
            yield line.removesuffix("\n")


class Rows(Deployed):
    """A table that is read when it is first sent, travels as Arrow, and is iterated as dicts."""

    def __init__(self, table: pa.Table | Callable[[], pa.Table]) -> None:
        self._table = table

    def __reduce__(self) -> tuple[type[Rows], tuple[pa.Table]]:
        return Rows, (self.load(),)

    def __len__(self) -> int:
        return len(self.load())

    def __getitem__(self, at: Any) -> Any:
        picked = range(len(self))[at]
        if isinstance(picked, int):
            return self.load().slice(picked, 1).to_pylist()[0]
        return self.load().take(pa.array(picked, pa.int64())).to_pylist()

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for batch in self.load().to_batches(4096):
            yield from batch.to_pylist()

    def load(self) -> pa.Table:
        if callable(self._table):
            self._table = self._table()
        return self._table
