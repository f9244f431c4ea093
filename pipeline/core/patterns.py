"""The user's regular expressions, with a bound on the time that they may take.

Sites choose the URLs, and one URL can make an innocent pattern backtrack for years. Python's own
`re` cannot be interrupted, so this uses `regex`, which accepts the same syntax.
"""

from __future__ import annotations

import time
from collections.abc import Iterable

import regex

from pipeline.core import limits
from pipeline.core.errors import InputError


class SlowPatternError(InputError):
    """A pattern has used up its time. The work that it interrupted must not be committed."""


class Patterns:
    """The patterns of one flag. They have a reserve of processor time, which each URL adds to."""

    def __init__(self, flag: str, patterns: Iterable[str]) -> None:
        self._flag = flag
        self._compiled = [regex.compile(pattern) for pattern in patterns]
        self._reserve = limits.PATTERN_SECONDS

    def __bool__(self) -> bool:
        return bool(self._compiled)

    def find(self, url: str) -> str | None:
        """Return the first pattern that is found in a URL. Raises SlowPatternError."""
        for pattern in self._compiled:
            began = time.thread_time()
            try:
                # Giving up the GIL for each short search would cost more than the search.
                match = pattern.search(url, concurrent=False, timeout=limits.PATTERN_SECONDS)
            except TimeoutError:
                raise self._too_slow(pattern.pattern, url) from None
            self._reserve += limits.PATTERN_SECONDS_PER_URL - (time.thread_time() - began)
            self._reserve = min(self._reserve, limits.PATTERN_SECONDS)
            if self._reserve < 0:
                raise self._too_slow(pattern.pattern, url)
            if match:
                return pattern.pattern
        return None

    def _too_slow(self, pattern: str, url: str) -> SlowPatternError:
        return SlowPatternError(
            f"{self._flag} {pattern} takes too long on {url[:200]}, as a repeat within a repeat "
            f"can; the crawl is kept, so run it again with a simpler {self._flag}"
        )
