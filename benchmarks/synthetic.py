"""A web that exists only as arithmetic, and the results that workers would make of it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core import schemas
from pipeline.core.messages import NO_SCRIPTS, Extracted, Found, Job, fingerprints

Numbers = npt.NDArray[np.int64]


@dataclass(frozen=True)
class Web:
    """Each page links to some that are new, and to known ones at random. Nothing is fetched."""

    pages: int
    hosts: int
    children: int
    others: int

    def urls(self, numbers: Numbers) -> pa.StringArray:
        host, page = (pa.array(each).cast(pa.string()) for each in (numbers % self.hosts, numbers))
        return pc.binary_join_element_wise("http://site-", host, ".test/articles/page/", page, "")

    def results(self, jobs: list[Job], done: int, *, with_rows: bool) -> Extracted:
        """`done` counts the pages that came before these."""
        count, each = len(jobs), self.children + self.others
        numbers = np.arange(done, done + count)[:, None]
        ids = np.array([job.id for job in jobs], np.uint32)
        children = (self.children * numbers + np.arange(1, self.children + 1)) % self.pages
        known = np.minimum(self.children * numbers + 1, self.pages)
        others = np.random.default_rng(done).integers(0, known, (count, self.others))
        distinct, targets = np.unique(np.hstack([children, others]).ravel(), return_inverse=True)
        tasks = self.urls(distinct)
        found = Found(
            tasks,
            fingerprints(tasks.to_pylist()),
            np.full(count, each, np.uint32),
            targets.astype(np.uint32),
            np.zeros(count * each, np.uint8),
        )
        rows = _rows(pa.array([job.url for job in jobs]), ids, found) if with_rows else {}
        groups = np.full(count, NO_SCRIPTS, np.uint64)
        return Extracted(ids, np.zeros(count, np.bool_), groups, found, [], rows, [], [])


def _rows(urls: pa.StringArray, ids: npt.NDArray[np.uint32], found: Found) -> dict[str, pa.Table]:
    owners, targets = np.repeat(np.arange(len(ids)), found.counts), found.tasks.take(found.targets)
    alike = [200, None, "A title", None, "text/html", 25_000, 0.1, 0, "default", *[None] * 4]
    pages = [
        pa.repeat(pa.scalar(value, spec.type), len(ids))
        for value, spec in zip(alike, list(schemas.FETCHED)[2:-1], strict=True)
    ]
    marks = [pa.repeat(value, len(owners)) for value in (False, "html")]
    links = [urls.take(owners), targets, pc.utf8_slice_codeunits(targets, -12), *marks, ids[owners]]
    links.append(pa.nulls(len(owners), pa.string()))
    return {
        "pages": pa.table([urls, urls, *pages, ids], schema=schemas.FETCHED),
        "links": pa.table(links, schema=schemas.LINKS),
        "bodies": schemas.BODIES.empty_table(),
    }
