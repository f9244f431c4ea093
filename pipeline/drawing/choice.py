"""Which pages get drawn: the seeds, then those with the highest PageRank."""

from __future__ import annotations

import numpy as np
import numpy.typing as npt

from pipeline.drawing.web import Rows, Web, read_web
from pipeline.errors import InputError
from pipeline.store.reader import Reader

_DAMPING = 0.85
_TOLERANCE = 1e-9  # the total change in one round
_ROUNDS = 150  # enough to reach the tolerance on any graph


def pages_to_draw(reader: Reader, top: int) -> list[int]:
    """The `task` ids of the pages in the picture, whether or not they have a screenshot yet."""
    web = read_web(reader)
    return list(map(int, web.pages["task"].to_numpy()[choose(web, top)]))


def choose(web: Web, top: int) -> Rows:
    """Rows of `web.pages`, best first. Ties go to the shallower page, then to the lesser URL."""
    if isinstance(top, bool) or not isinstance(top, int | np.integer) or top < 1:
        raise InputError(f"top must be a whole number of pages, 1 or more, not {top!r}")
    count = web.pages.num_rows
    # Rounded, so that noise in the sums does not decide between equals.
    rank = np.round(pagerank(web) * count, 7)
    favoured = np.zeros(count, bool)
    favoured[web.seeds] = len(web.seeds) <= top
    return np.lexsort((web.pages["depth"].to_numpy(), -rank, ~favoured))[:top]


def pagerank(web: Web) -> npt.NDArray[np.float64]:
    count = web.pages.num_rows
    if not count:
        return np.empty(0)
    fan_out = np.bincount(web.source, minlength=count)
    share = _DAMPING / np.maximum(fan_out, 1)
    rank = np.full(count, 1 / count)
    for _ in range(_ROUNDS):
        # Links are sorted by source, so repeating is the same as gathering, and faster.
        passed = np.bincount(web.target, np.repeat(rank * share, fan_out), count)
        # What no link carried, from damping and from dead ends, is spread evenly.
        rank, before = passed + (1 - passed.sum()) / count, rank
        if np.abs(rank - before).sum() < _TOLERANCE:
            break
    return rank
