"""Remember what a host has shown, to tell whether a further page or URL brings anything new."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from pipeline.core.messages import Evidence

#: A host's memory is emptied at this many entries. Things then look new, so no page is lost by it.
_MAX_ENTRIES = 300_000
#: Fewer blocks that differ only in their numbers are taken for a clock or a counter.
_MIN_NUMERIC_BLOCKS = 4
#: A parameter changes nothing once so many different pages were each the same under two values.
_MIN_CONFIRMATIONS = 5


class HostMemory:
    """Holds the hashes of one host's text and of the parts of its URLs, and its idle parameters."""

    def __init__(self) -> None:
        self._hashes: set[int] = set()
        self._notes: dict[int, int] = {}
        #: For each parameter: the texts that it has left unchanged, or None if it has changed one.
        self._unchanged: dict[str, set[int] | None] = {}

    def __len__(self) -> int:
        return len(self._hashes) + len(self._notes) + len(self._unchanged)

    def __contains__(self, part: Hashable) -> bool:
        return hash(part) in self._hashes

    def add(self, parts: Iterable[Hashable]) -> None:
        self._hashes.update(map(hash, parts))

    def note(self, key: Hashable, value: int) -> None:
        """Keep a number under a key, unless that has one."""
        self._notes.setdefault(hash(key), value)

    def count_up(self, key: Hashable) -> None:
        self._notes[hash(key)] = self._notes.get(hash(key), 0) + 1

    def recall(self, key: Hashable) -> int | None:
        return self._notes.get(hash(key))

    def learn_text(self, evidence: Evidence) -> bool:
        """Remember a page's text, and say whether any of it is new."""
        if len(self) > _MAX_ENTRIES:
            self._hashes, self._notes, self._unchanged = set(), {}, {}
        known = self._hashes
        exact, wording = evidence.exact.tolist(), evidence.wording.tolist()
        own_wording = evidence.own_wording.tolist()
        pairs = zip(wording, own_wording, strict=True)
        has_words = any(each not in known and own not in known for each, own in pairs)
        has_numbers = len(set(exact) - known) >= _MIN_NUMERIC_BLOCKS
        known.update(exact, wording, own_wording)
        return has_words or has_numbers

    def compare(self, name: str, signature: int, other_signature: int) -> bool:
        """Learn from two URLs that differ only in a parameter. Say if that has proved it idle."""
        was_idle = self.changes_nothing(name)
        unchanged = self._unchanged.setdefault(name, set())
        if signature != other_signature:
            self._unchanged[name] = None
        elif unchanged is not None and len(unchanged) < _MIN_CONFIRMATIONS:
            unchanged.add(signature)
        return self.changes_nothing(name) and not was_idle

    def changes_nothing(self, name: str) -> bool:
        return len(self._unchanged.get(name) or ()) >= _MIN_CONFIRMATIONS
