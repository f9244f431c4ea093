"""Savings at start-up for the processes that are Wavecrawl's own, never for a user's."""

from __future__ import annotations

import sys


def keep_pandas_unloaded() -> None:
    """pyarrow imports pandas, which takes half a second, just to ask whether a list is a Series.

    It asks once. Should something later need pandas, pyarrow imports it then.
    """
    if "pandas" not in sys.modules:
        import pyarrow as pa

        sys.modules["pandas"] = None  # type: ignore[assignment]
        try:
            pa.array([0])
        finally:
            del sys.modules["pandas"]
