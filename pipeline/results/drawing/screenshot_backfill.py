"""Take the screenshots that a picture lacks, with this machine's browser, from stored bodies."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from pipeline.core import urls
from pipeline.core.messages import Document, Job
from pipeline.core.rules import Orders, Rules
from pipeline.core.secrets import Secrets
from pipeline.results.drawing.scene import Page
from pipeline.steps import addresses
from pipeline.steps.heartbeat import Heartbeat
from pipeline.steps.render.locate import find_browsers
from pipeline.steps.render.slots import RenderSlots
from pipeline.steps.render.tab_limit import MIN_TABS
from pipeline.store.reader import FolderReader
from pipeline.store.responses import StoredResponses

SECONDS = 30.0  # for all of them
_CONNECT_SECONDS = 2.0


def take(reader: FolderReader, pages: list[Page]) -> dict[int, bytes]:
    """Return a screenshot for each task id that it can. The page's site must still be there.

    That is where its styles and images come from.
    """
    deadline = time.monotonic() + SECONDS
    state = reader.state()
    browsers = find_browsers(None)
    pages = [
        page
        for page in pages
        if not state.steering.denial(page.url)
        and state.pauses.get(urls.host_of(page.url), 0) < time.time()
    ]
    # A running crawl keeps its hosts' slots to itself, and a proxy's password is not stored.
    if not (pages and browsers) or reader.is_running() or state.has_proxy:
        return {}
    settings = replace(state.last_settings(), full_page=False)
    rows = reader.table("pages", ["url", "depth"]).drop_null().to_pylist()
    seed_hosts = frozenset(urls.host_of(row["url"]) for row in rows if row["depth"] == 0)
    rules = Rules(settings, seed_hosts, Orders(state.steering.pace(settings, {})))
    documents = list(_documents(reader, pages))
    origins = list({urls.origin_of(document.url) for document in documents})
    with ThreadPoolExecutor(16) as pool:
        answers = pool.map(lambda origin: _answers(origin, rules), origins)
        living = set(itertools.compress(origins, answers))
    documents = [document for document in documents if urls.origin_of(document.url) in living]
    return _render(documents, rules, browsers, deadline) if documents else {}


def _documents(reader: FolderReader, pages: list[Page]) -> Iterator[Document]:
    stored = StoredResponses(reader)
    for page in pages:
        if entry := stored.find(page.url):
            response = stored.response(Job(page.task, page.url, page.url), entry)
            yield Document(page.task, page.url, response.headers, response.body, for_picture=True)


def _answers(origin: str, rules: Rules) -> bool:
    guarded = not rules.may_be_private(urls.host_of(origin))
    return addresses.is_reachable(origin, guarded=guarded, timeout=_CONNECT_SECONDS)


def _render(
    waiting: list[Document], rules: Rules, browsers: list[str], deadline: float
) -> dict[int, bytes]:
    from pipeline.steps.render.loop import RenderLoop

    heartbeat = Heartbeat(lambda: False)
    loop = RenderLoop(rules, Secrets(), browsers, heartbeat)
    slots = RenderSlots(rules, is_paused=lambda host: False)
    screenshots = {}
    tabs = MIN_TABS
    try:
        while (waiting or len(slots)) and time.monotonic() < deadline:
            heartbeat.renew()
            given = []
            for document in list(waiting):
                if len(slots) < tabs and slots.is_free(urls.host_of(document.url)):
                    slots.take(document.url)
                    waiting.remove(document)
                    given.append(document)
            report = loop.exchange(given, 1.0)
            if report.start_error:
                break
            tabs = report.tabs
            for rendered in report.rendered:
                slots.release(rendered.url)
                if rendered.screenshot:
                    screenshots[rendered.id] = rendered.screenshot
    finally:
        heartbeat.end()
        loop.close()
    return screenshots
