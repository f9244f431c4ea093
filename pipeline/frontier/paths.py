"""Shortest paths from the seeds, kept right whatever order the edges arrive in.

A task's label orders its paths: by depth, then by the steps since the last link that added none,
then by the parent's fingerprint. The least label wins, so depth and parent depend on the graph
alone. Only after 255 such steps is the parent whichever came first.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import numpy.typing as npt

from pipeline.core.messages import Edge, Ids
from pipeline.frontier.seen import ABSENT
from pipeline.frontier.task_table import UNREACHED, TaskTable

_KIND_SHIFT = np.uint32(30)
_ID_MASK = np.uint32((1 << 30) - 1)
_RANK_SHIFT, _DEPTH_SHIFT = np.uint64(32), np.uint64(40)
_ONE = np.uint64(1)
_STEP = 5000  # tasks whose edges are in memory at once


def pack(targets: Ids, kinds: npt.NDArray[np.uint8]) -> Ids:
    """An edge as it is stored: its kind in the top two bits, its target's id below."""
    return np.asarray(targets | kinds.astype(np.uint32) << _KIND_SHIFT, np.uint32)


def targets(edges: Ids) -> list[int]:
    return list(map(int, edges & _ID_MASK))


def is_kind(edges: Ids, kind: Edge) -> npt.NDArray[np.bool_]:
    return np.asarray(edges >> _KIND_SHIFT == kind, np.bool_)


def depth(task_table: TaskTable, ids: Ids) -> npt.NDArray[np.int32]:
    return (task_table.label[ids] >> _DEPTH_SHIFT).astype(np.int32)


def hops(task_table: TaskTable, ids: Ids) -> npt.NDArray[np.uint8]:
    return task_table.hops[ids]


def is_linked(task_table: TaskTable, ids: Ids) -> npt.NDArray[np.bool_]:
    """Reached by a link or a yield, and not as a start or by a redirect."""
    return np.asarray((task_table.label[ids] >> _RANK_SHIFT > 0) & (task_table.hops[ids] == 0))


def redirects_from(task_table: TaskTable, task: int) -> list[int]:
    edges = task_table.edges(np.array([task], np.uint32))
    return targets(edges[is_kind(edges, Edge.HOP)])


def start(task_table: TaskTable, seeds: Ids) -> Ids:
    """Put seeds at depth 0. Returns every task whose path changed."""
    seeds = seeds[task_table.label[seeds] != 0]
    return _distinct(np.concatenate([seeds, *_from_seeds(task_table, seeds)]))


def rebuild(task_table: TaskTable, seeds: Ids) -> None:
    """Do as `start` does in a table without paths, but list no changes, since all change."""
    for _ in _from_seeds(task_table, seeds):
        pass


def extend(task_table: TaskTable, sources: Ids, counts: Ids, edges: Ids) -> Ids:
    """Take new edges into account. Returns every task whose path changed."""
    changed, nearer = _relax(task_table, sources, counts, edges)
    return _distinct(np.concatenate([changed, *_spread(task_table, nearer)]))


def _from_seeds(task_table: TaskTable, seeds: Ids) -> Iterator[Ids]:
    task_table.label[seeds], task_table.parent[seeds], task_table.hops[seeds] = 0, ABSENT, 0
    return _spread(task_table, seeds)


def _spread(task_table: TaskTable, nearer: Ids) -> Iterator[Ids]:
    """Pass on the gains of these tasks, and give those whose path changes by that."""
    while len(nearer := nearer[task_table.edge_count[nearer] > 0]):
        following = []
        for at in range(0, len(nearer), _STEP):
            ids = nearer[at : at + _STEP]
            moved, moved_up = _relax(
                task_table, ids, task_table.edge_count[ids], task_table.edges(ids)
            )
            yield moved
            following.append(moved_up[task_table.edge_count[moved_up] > 0])
        nearer = _distinct(np.concatenate(following))


def _relax(task_table: TaskTable, sources: Ids, counts: Ids, edges: Ids) -> tuple[Ids, Ids]:
    """Returns the targets whose label fell, and those of them whose rank fell."""
    source, target, kind = np.repeat(sources, counts), edges & _ID_MASK, edges >> _KIND_SHIFT
    own = task_table.label[source]
    offer = ((own >> _DEPTH_SHIFT) + _ONE) << _DEPTH_SHIFT
    if len(others := np.flatnonzero(kind)):
        rank = own[others] >> _RANK_SHIFT
        is_full = rank.astype(np.uint8) == 255  # its offer beats no equal, so parents make no cycle
        level = np.where(is_full, own[others] | np.uint64(2**32 - 1), (rank + _ONE) << _RANK_SHIFT)
        offer[others] = np.where(kind[others] == Edge.START, np.uint64(0), level)
    offer |= task_table.seen.fingerprints[source] >> _RANK_SHIFT | _ONE  # never a seed's 0
    held = task_table.label[target]
    better = (offer < held) & (own != UNREACHED)
    source, target, offer, held = source[better], target[better], offer[better], held[better]
    np.minimum.at(task_table.label, target, offer)
    won = task_table.label[target] == offer
    task_table.parent[target[won]] = source[won]
    is_hop = kind[better][won] == Edge.HOP
    task_table.hops[target[won]] = (np.minimum(task_table.hops[source[won]], 254) + 1) * is_hop
    return target[won], _distinct(target[won & (offer >> _RANK_SHIFT < held >> _RANK_SHIFT)])


def _distinct(ids: Ids) -> Ids:
    """np.unique, whose hashing is several times slower than this on ids."""
    ids = np.sort(ids)
    return np.concatenate((ids[:1], ids[1:][ids[1:] != ids[:-1]]))
