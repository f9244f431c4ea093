"""Shortest paths from the seeds, kept right whatever order the edges arrive in.

A task's label orders its paths: by depth, then by the steps since the last link that added none,
then by the parent's fingerprint. The least label wins, so depth and parent depend on the graph
alone. Only after 255 such steps is the parent whichever came first.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import numpy.typing as npt

from pipeline.core.edges import kinds_of, targets_of
from pipeline.core.messages import Edge, Ids
from pipeline.frontier.seen import ABSENT
from pipeline.frontier.task_table import UNREACHED, TaskTable

#: From the top, a label holds 24 bits of depth, 8 of steps and 32 of the parent's fingerprint.
#: The depth and the steps together are its rank.
_DEPTH_SHIFT = np.uint64(40)
_RANK_SHIFT = np.uint64(32)
_ONE = np.uint64(1)
_STEP = 5000  # tasks whose edges are in memory at once


def depth(table: TaskTable, ids: Ids) -> npt.NDArray[np.int32]:
    return (table.label[ids] >> _DEPTH_SHIFT).astype(np.int32)


def is_seed(table: TaskTable, ids: Ids) -> npt.NDArray[np.bool_]:
    return np.asarray(table.label[ids] == 0)


def is_linked(table: TaskTable, ids: Ids) -> npt.NDArray[np.bool_]:
    """Say for each task whether a link or a handler leads to it, not a redirect or a sitemap."""
    return np.asarray((table.label[ids] >> _RANK_SHIFT > 0) & (table.hops[ids] == 0))


def redirects_from(table: TaskTable, task_id: int) -> list[int]:
    edges = table.edges(np.array([task_id], np.uint32))
    return list(map(int, targets_of(edges[kinds_of(edges) == Edge.HOP])))


def start(table: TaskTable, seeds: Ids) -> Ids:
    """Put seeds at depth 0, and return every task whose path changed."""
    seeds = seeds[~is_seed(table, seeds)]
    return _distinct(np.concatenate([seeds, *_from_seeds(table, seeds)]))


def rebuild(table: TaskTable, seeds: Ids) -> None:
    """Do as `start` does, but list no changes, since in a table without paths all change."""
    for _ in _from_seeds(table, seeds[~is_seed(table, seeds)]):
        pass


def extend(table: TaskTable, sources: Ids, counts: Ids, edges: Ids) -> Ids:
    """Take new edges into account, and return every task whose path changed."""
    changed, nearer = _relax(table, sources, counts, edges)
    return _distinct(np.concatenate([changed, *_spread(table, nearer)]))


def _from_seeds(table: TaskTable, seeds: Ids) -> Iterator[Ids]:
    table.label[seeds] = 0
    table.parent[seeds] = ABSENT
    table.hops[seeds] = 0
    return _spread(table, seeds)


def _spread(table: TaskTable, nearer: Ids) -> Iterator[Ids]:
    """Pass the better ranks of these tasks on, and yield the tasks whose path changes by that."""
    nearer = nearer[table.edge_count[nearer] > 0]
    while len(nearer):
        following = []
        for at in range(0, len(nearer), _STEP):
            ids = nearer[at : at + _STEP]
            moved, moved_up = _relax(table, ids, table.edge_count[ids], table.edges(ids))
            yield moved
            following.append(moved_up[table.edge_count[moved_up] > 0])
        nearer = _distinct(np.concatenate(following))


def _relax(table: TaskTable, sources: Ids, counts: Ids, edges: Ids) -> tuple[Ids, Ids]:
    """Offer each edge's target a path through its source.

    Returns the targets whose label fell, and those of them whose rank fell.
    """
    source = np.repeat(sources, counts)
    target = targets_of(edges)
    kind = kinds_of(edges)
    own = table.label[source]
    offer = ((own >> _DEPTH_SHIFT) + _ONE) << _DEPTH_SHIFT
    others = np.flatnonzero(kind)  # the edges that are no links, and so add no depth
    if len(others):
        rank = own[others] >> _RANK_SHIFT
        is_full = rank.astype(np.uint8) == 255  # its offer beats no equal, so parents make no cycle
        level = np.where(is_full, own[others] | np.uint64(2**32 - 1), (rank + _ONE) << _RANK_SHIFT)
        offer[others] = np.where(kind[others] == Edge.START, np.uint64(0), level)
    offer |= table.seen.fingerprints[source] >> _RANK_SHIFT | _ONE  # never a seed's 0

    held = table.label[target]
    better = (offer < held) & (own != UNREACHED)
    source, target, offer, held = source[better], target[better], offer[better], held[better]
    np.minimum.at(table.label, target, offer)
    won = table.label[target] == offer
    table.parent[target[won]] = source[won]
    is_hop = kind[better][won] == Edge.HOP
    table.hops[target[won]] = np.where(is_hop, np.minimum(table.hops[source[won]], 254) + 1, 0)
    return target[won], _distinct(target[won & (offer >> _RANK_SHIFT < held >> _RANK_SHIFT)])


def _distinct(ids: Ids) -> Ids:
    """Do what np.unique does. Its hashing is several times slower on ids than this sort."""
    ids = np.sort(ids)
    return np.concatenate((ids[:1], ids[1:][ids[1:] != ids[:-1]]))
