"""Let each seed with data reach its handler, even if it redirects to a page that is known.

Such a seed is a row of the user's table, which must not get lost. The first to reach a page keeps
the page's own key, so a crawl in which no two meet is the same as without data.
"""

from __future__ import annotations

import dataclasses

import numpy as np
import pyarrow as pa

from pipeline.core.messages import Edge, Found, Ids, fingerprints
from pipeline.core.tasks import decode, encode, key_of, row_key
from pipeline.frontier.admission import Admission
from pipeline.frontier.ids import as_ids


def kept_apart(admission: Admission, sources: Ids, found: Found) -> Found:
    """Return what some pages lead to, with a key of its own for each seed that needs one."""
    is_hop = found.kinds == Edge.HOP
    if not is_hop.any():
        return found
    hops = zip(
        np.repeat(sources, found.counts)[is_hop].tolist(),
        found.targets[is_hop].tolist(),
        strict=True,
    )
    renamed = {}
    for source, position in hops:
        task = decode(found.tasks[position].as_py()) if source in admission.starts else None
        if task is None or task.data is None or task.key is not None:
            continue
        known = admission.find(str(task.url))
        if known is None:
            first = np.flatnonzero(found.fingerprints == found.fingerprints[position])[0]
            owner = found.tasks[int(first)].as_py()
        else:
            [owner] = admission.table.encoded_tasks(as_ids([known]))
        if decode(owner).data != task.data:
            key = row_key(str(task.url), task.data)
            renamed[position] = encode(dataclasses.replace(task, key=key))
    if not renamed:
        return found
    encoded = [renamed.get(n, each) for n, each in enumerate(found.tasks.to_pylist())]
    keys = fingerprints(map(key_of, encoded))
    return dataclasses.replace(found, tasks=pa.array(encoded, pa.string()), fingerprints=keys)
