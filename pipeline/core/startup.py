"""Save time and memory as one of Wavecrawl's own processes starts.

This changes the whole interpreter, so it is never called in a user's process.
"""

from __future__ import annotations

import gc
import sys


class _NoPandas:
    """An import finder that makes pandas look as if it were not installed."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ImportError(name)


def settle() -> None:
    """Tune the garbage collector and turn it on.

    Call this after the imports, which should run with the collector off, as they make no garbage.
    """
    if "pyarrow" in sys.modules:  # a handler process has no use for it
        _keep_pandas_unloaded()
    gc.freeze()
    gc.set_threshold(100_000, 5, 5)  # a batch holds that many tuples, and none is in a cycle
    gc.enable()


def _keep_pandas_unloaded() -> None:
    """Keep pyarrow from importing pandas only to ask whether a list is a Series.

    That import costs each process about 40 MB and 0.2 s of CPU. pyarrow asks once and remembers
    the answer, so pandas is hidden for that one call. Should something later need pandas, pyarrow
    imports it then. It documents neither habit, so tests/core/test_startup.py checks both.
    """
    import pyarrow as pa

    sys.meta_path.insert(0, _NoPandas)
    try:
        pa.array([0])
    finally:
        sys.meta_path.remove(_NoPandas)
