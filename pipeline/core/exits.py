"""Say how a child process ended."""

from __future__ import annotations

import signal


def describe_exit(status: int) -> str:
    """Return the predicate of a sentence for an exit status, which is negative for a signal."""
    if status >= 0:
        return f"exited with status {status}"
    try:
        return f"was killed by {signal.Signals(-status).name}"
    except ValueError:  # real-time signals have no name
        return f"was killed by signal {-status}"
