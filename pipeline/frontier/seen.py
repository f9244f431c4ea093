"""The seen set, which maps the fingerprints of tasks to their ids, a whole array at a time."""

from __future__ import annotations

import numpy as np

from pipeline.core.messages import Fingerprints, Ids
from pipeline.core.snapshots import Arrays

ABSENT = np.uint32(0xFFFFFFFF)
_REHASH_STEP = 1 << 18


class Seen:
    """A hash table with linear probing that is at most half full. Ids count up from 0."""

    def __init__(self) -> None:
        self.fingerprints: Fingerprints = np.zeros(1024, np.uint64)
        self._slots: Ids = np.full(2048, ABSENT)
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def find(self, wanted: Fingerprints) -> Ids:
        """Return the id of each fingerprint, or ABSENT."""
        found = np.full(len(wanted), ABSENT)
        mask = np.uint64(len(self._slots) - 1)
        pending, slots = np.arange(len(wanted)), wanted & mask
        while len(pending):
            ids = self._slots[slots]
            taken = ids != ABSENT
            pending, slots, ids = pending[taken], slots[taken], ids[taken]
            same = self.fingerprints[ids] == wanted[pending]
            found[pending[same]] = ids[same]
            pending, slots = pending[~same], (slots[~same] + np.uint64(1)) & mask
        return found

    def add(self, new: Fingerprints) -> Ids:
        """Give ids to fingerprints that are distinct and absent."""
        first = self._count
        self._count += len(new)
        if self._count > len(self.fingerprints):
            self.fingerprints.resize(self._count * 33 // 32 + 4096, refcheck=False)
        self.fingerprints[first : self._count] = new
        unplaced = first
        if self._count * 2 > len(self._slots):
            self._slots = np.full(2 << self._count.bit_length(), ABSENT)
            unplaced = 0
        for start in range(unplaced, self._count, _REHASH_STEP):
            self._place(np.arange(start, min(start + _REHASH_STEP, self._count), dtype=np.uint32))
        return np.arange(first, self._count, dtype=np.uint32)

    def copy_arrays(self) -> Arrays:
        return {
            "fingerprints": self.fingerprints[: self._count].copy(),
            "slots": self._slots.copy(),
        }

    def restore_arrays(self, arrays: Arrays) -> None:
        self.fingerprints, self._slots = arrays["fingerprints"], arrays["slots"]
        self._count = len(self.fingerprints)

    def _place(self, ids: Ids) -> None:
        mask = np.uint64(len(self._slots) - 1)
        slots = self.fingerprints[ids] & mask
        while len(ids):
            free = self._slots[slots] == ABSENT
            self._slots[slots[free]] = ids[free]  # of several that want one slot, one wins
            lost = self._slots[slots] != ids
            ids, slots = ids[lost], (slots[lost] + np.uint64(1)) & mask
