"""How long a request waits before its next attempt."""

_MAX_SECONDS = 60.0


def backoff(attempt: int) -> float:
    """Return the seconds to wait after the failure of an attempt, which is counted from 0."""
    return min(_MAX_SECONDS, 2.0 ** min(attempt, 10))
