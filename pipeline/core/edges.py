"""An edge from one task to another as `events` stores it, in 32 bits.

The top two bits hold its kind, which is an `Edge`, and the others hold its target's id.
"""

from __future__ import annotations

import numpy as np
import numpy.typing as npt

from pipeline.core.messages import Ids

_KIND_SHIFT = np.uint32(30)
_ID_MASK = np.uint32((1 << 30) - 1)


def pack_edges(targets: Ids, kinds: npt.NDArray[np.uint8]) -> Ids:
    return np.asarray(targets | kinds.astype(np.uint32) << _KIND_SHIFT, np.uint32)


def targets_of(edges: Ids) -> Ids:
    return np.asarray(edges & _ID_MASK)


def kinds_of(edges: Ids) -> Ids:
    return np.asarray(edges >> _KIND_SHIFT)
