"""The seen set: fingerprints to dense ids, looked up a whole array at a time."""

from __future__ import annotations

import numpy as np

from pipeline.core.messages import Fingerprints, Ids

ABSENT = np.uint32(0xFFFFFFFF)
_REHASH_STEP = 1 << 18


class Seen:
    """An open-addressing table. Ids count from 0 in order of arrival."""

    def __init__(self) -> None:
        self.fingerprints: Fingerprints = np.zeros(1024, np.uint64)
        self._slots: Ids = np.full(2048, ABSENT)
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def find(self, wanted: Fingerprints) -> Ids:
        """The id of each fingerprint, or ABSENT."""
        found = np.full(len(wanted), ABSENT)
        mask = np.uint64(len(self._slots) - 1)
        open_, at = np.arange(len(wanted)), wanted & mask
        while len(open_):
            ids = self._slots[at]
            taken = ids != ABSENT
            open_, at, ids = open_[taken], at[taken], ids[taken]
            same = self.fingerprints[ids] == wanted[open_]
            found[open_[same]] = ids[same]
            open_, at = open_[~same], (at[~same] + np.uint64(1)) & mask
        return found

    def add(self, fresh: Fingerprints) -> Ids:
        """Give ids to fingerprints that are distinct and absent."""
        first, self._count = self._count, self._count + len(fresh)
        if self._count > len(self.fingerprints):
            self.fingerprints.resize(self._count * 33 // 32 + 4096, refcheck=False)
        self.fingerprints[first : self._count] = fresh
        unplaced = first
        if self._count * 2 > len(self._slots):
            self._slots, unplaced = np.full(2 << self._count.bit_length(), ABSENT), 0
        for start in range(unplaced, self._count, _REHASH_STEP):
            self._place(np.arange(start, min(start + _REHASH_STEP, self._count), dtype=np.uint32))
        return np.arange(first, self._count, dtype=np.uint32)

    def _place(self, ids: Ids) -> None:
        mask = np.uint64(len(self._slots) - 1)
        at = self.fingerprints[ids] & mask
        while len(ids):
            free = self._slots[at] == ABSENT
            self._slots[at[free]] = ids[free]  # of several that want one slot, one wins
            lost = self._slots[at] != ids
            ids, at = ids[lost], (at[lost] + np.uint64(1)) & mask
