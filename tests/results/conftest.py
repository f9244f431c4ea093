import io
import itertools
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from PIL import Image

from pipeline.core import schemas
from pipeline.results.crawl import Crawl
from pipeline.store.disk import Disk
from pipeline.store.store import Commit, Store

SITE = "http://site.test"


def _url(name):
    return SITE + name if name.startswith("/") else name


def _png(size):
    """Green at the top, and red below what a thumbnail should show."""
    image = Image.new("RGB", size, "red")
    image.paste("lime", (0, 0, size[0], size[0] * 3 // 4))
    sink = io.BytesIO()
    image.save(sink, "PNG")
    return sink.getvalue()


@pytest.fixture
def make_crawl(tmp_path):
    """Stores `{path: fields}` as pages, the first being the seed, with `(source, target)` links.

    Beside the columns of `pages`, the fields may hold `shot` (a size) and `dom_title`.
    """
    numbers = itertools.count()

    def make(pages, links=()):
        commit, tasks = Commit(), {name: task for task, name in enumerate(pages)}
        rows = {"pages": [], "links": [], "renders": []}
        for name, fields in pages.items():
            task, url = tasks[name], _url(name)
            row = {
                "key": url,
                "url": url,
                "status": 200,
                "title": f"Page {name}",
                "content_type": "text/html",
                "fetched_at": datetime(2026, 1, 2, tzinfo=UTC),
                "task": task,
                "depth": min(task, 1),
                "parent": _url(next(iter(pages))) if task else None,
            } | fields
            if "redirect_to" in fields:
                row |= {"status": 301, "redirect_to": _url(fields["redirect_to"])}
            rows["pages"].append(row)
            if "shot" in fields:
                shot = f"screenshots/{task}.png"
                commit.files[shot] = _png(fields["shot"])
                title = fields.get("dom_title")
                rows["renders"].append(
                    {"url": url, "screenshot": shot, "title": title, "task": task}
                )
        for source, target, *found_in in links:
            rows["links"].append(
                {
                    "source": _url(source),
                    "target": _url(target),
                    "text": f"to {target}",
                    "nofollow": False,
                    "found_in": found_in[0] if found_in else "html",
                    "task": tasks[source],
                }
            )
        for table, content in rows.items():
            commit.rows[table].append(pa.Table.from_pylist(content, schemas.PUBLIC[table]))
        folder = tmp_path / f"crawl{next(numbers)}"
        store = Store(Disk(folder))
        store.begin()
        try:
            store.commit(commit)
        finally:
            store.close()
        return Crawl(folder)

    return make
