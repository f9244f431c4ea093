"""Arrays of task ids, in which the frontier takes and gives many tasks at once."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from pipeline.core.messages import Ids


def as_ids(task_ids: Iterable[int]) -> Ids:
    return np.fromiter(task_ids, np.uint32)
