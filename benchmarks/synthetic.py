"""A web that exists only as arithmetic, and the results that workers would make of it.

It lets a benchmark measure the driver alone, with no server and no parsing.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core import schemas
from pipeline.core.messages import NO_SCRIPTS, Extracted, Found, Job, fingerprints

Numbers = npt.NDArray[np.int64]

_IN_EVERY_PAGE = {
    "status": 200,
    "title": "A title",
    "content_type": "text/html",
    "size": 25_000,
    "seconds": 0.1,
    "fetched_at": 0,
    "handler": "default",
}


@dataclass(frozen=True)
class Web:
    """Each page links to some that are new, and to known ones at random. Nothing is fetched."""

    pages: int
    hosts: int
    children: int
    others: int

    def urls(self, numbers: Numbers) -> pa.StringArray:
        host = pa.array(numbers % self.hosts).cast(pa.string())
        page = pa.array(numbers).cast(pa.string())
        return pc.binary_join_element_wise("http://site-", host, ".test/articles/page/", page, "")

    def results(self, jobs: list[Job], done: int, *, with_rows: bool) -> Extracted:
        """Return what a worker would make of the jobs. `done` counts the pages before them."""
        count = len(jobs)
        links_per_page = self.children + self.others
        numbers = np.arange(done, done + count)[:, None]
        ids = np.array([job.id for job in jobs], np.uint32)
        children = (self.children * numbers + np.arange(1, self.children + 1)) % self.pages
        known = np.minimum(self.children * numbers + 1, self.pages)
        others = np.random.default_rng(done).integers(0, known, (count, self.others))
        distinct, targets = np.unique(np.hstack([children, others]).ravel(), return_inverse=True)
        tasks = self.urls(distinct)
        found = Found(
            tasks=tasks,
            fingerprints=fingerprints(tasks.to_pylist()),
            counts=np.full(count, links_per_page, np.uint32),
            targets=targets.astype(np.uint32),
            kinds=np.zeros(count * links_per_page, np.uint8),
        )
        return Extracted(
            ids=ids,
            failed=np.zeros(count, np.bool_),
            groups=np.full(count, NO_SCRIPTS, np.uint64),
            found=found,
            changed_cookies=[],
            rows=_rows(pa.array([job.url for job in jobs]), ids, found) if with_rows else {},
            refetched=[],
            notices=[],
        )


def _rows(urls: pa.StringArray, ids: npt.NDArray[np.uint32], found: Found) -> dict[str, pa.Table]:
    pages = {"key": urls, "url": urls, "task": ids}
    for name, value in _IN_EVERY_PAGE.items():
        pages[name] = pa.repeat(pa.scalar(value, schemas.FETCHED.field(name).type), len(ids))
    page_of_link = np.repeat(np.arange(len(ids)), found.counts)
    targets = found.tasks.take(found.targets)
    links = {
        "source": urls.take(page_of_link),
        "target": targets,
        "text": pc.utf8_slice_codeunits(targets, -12),
        "nofollow": pa.repeat(False, len(targets)),
        "found_in": pa.repeat("html", len(targets)),
        "task": ids[page_of_link],
    }
    return {name: schemas.from_rows([], schema) for name, schema in schemas.PUBLIC.items()} | {
        "pages": schemas.from_columns(pages, schemas.FETCHED),
        "links": schemas.from_columns(links, schemas.LINKS),
    }
