"""Savings at start-up for the processes that are Wavecrawl's own, never for a user's."""

from __future__ import annotations

import gc
import sys


class _NoPandas:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ImportError(name)


def settle() -> None:
    """Call this after the imports, which run with the collector off: they make no garbage."""
    _keep_pandas_unloaded()
    gc.freeze()
    gc.set_threshold(100_000, 5, 5)  # a batch holds that many tuples, and none is in a cycle
    gc.enable()


def _keep_pandas_unloaded() -> None:
    """pyarrow imports pandas, which takes half a second, just to ask whether a list is a Series.

    It asks once. Should something later need pandas, pyarrow imports it then.
    """
    import pyarrow as pa

    sys.meta_path.insert(0, _NoPandas)
    try:
        pa.array([0])
    finally:
        sys.meta_path.remove(_NoPandas)
