"""Take the screenshots that a picture lacks, with this machine's browser, from stored bodies."""

from __future__ import annotations

import contextlib
import socket
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.parse import urlsplit

from pipeline.core import urls
from pipeline.core.messages import Document, Job
from pipeline.core.rules import Orders, Rules
from pipeline.core.secrets import Secrets
from pipeline.results.drawing.scene import Page
from pipeline.steps import addresses
from pipeline.steps.heartbeat import Heartbeat
from pipeline.steps.render.locate import find_browser
from pipeline.store.reader import FolderReader
from pipeline.store.responses import StoredResponses

SECONDS = 30.0  # for all of them
_TABS, _CONNECT_SECONDS = 3, 2.0


def take(reader: FolderReader, pages: list[Page]) -> dict[int, bytes]:
    """By task. A page's styles and images come from its site, so that must still be there."""
    deadline, state = time.monotonic() + SECONDS, reader.state()
    steering, browser = state.steering, find_browser(None)
    pages = [
        page
        for page in pages
        if not steering.denial(page.url)
        and state.pauses.get(urls.host_of(page.url), 0) < time.time()
    ]
    # A running crawl keeps its hosts' slots to itself, and a proxy's password is not stored.
    if not (pages and browser) or reader.is_running() or state.has_proxy:
        return {}
    settings = replace(state.last_settings(), full_page=False)
    seeds = reader.table("pages", ["url", "depth"]).drop_null().to_pylist()
    hosts = frozenset(urls.host_of(row["url"]) for row in seeds if not row["depth"])
    rules = Rules(settings, hosts, Orders(steering.pace(settings, {})))
    documents = list(_documents(reader, pages))
    origins = list({urls.origin_of(document.url) for document in documents})
    with ThreadPoolExecutor(16) as pool:
        answers = dict(
            zip(origins, pool.map(lambda origin: _answers(origin, rules), origins), strict=True)
        )
    documents = [document for document in documents if answers[urls.origin_of(document.url)]]
    return _render(documents, rules, browser, deadline) if documents else {}


def _documents(reader: FolderReader, pages: list[Page]) -> Iterator[Document]:
    stored = StoredResponses(reader)
    for page in pages:
        if entry := stored.find(page.url):
            response = stored.response(Job(page.task, page.url, page.url), entry)
            yield Document(page.task, page.url, response.headers, response.body)


def _answers(origin: str, rules: Rules) -> bool:
    parts = urlsplit(origin)
    with contextlib.suppress(OSError, UnicodeError):
        port = parts.port or (443 if parts.scheme == "https" else 80)
        for *_, address in socket.getaddrinfo(parts.hostname, port, type=socket.SOCK_STREAM):
            if rules.may_be_private(parts.netloc) or addresses.is_public(str(address[0])):
                with contextlib.suppress(OSError):
                    socket.create_connection((str(address[0]), port), _CONNECT_SECONDS).close()
                    return True
    return False


def _render(
    waiting: list[Document], rules: Rules, browser: str, deadline: float
) -> dict[int, bytes]:
    from pipeline.steps.render.loop import RenderLoop

    contact, taken, out = Heartbeat(lambda: False), {}, dict[int, str]()
    loop = RenderLoop(rules, Secrets(), browser, contact)
    try:
        while (waiting or out) and time.monotonic() < deadline:
            contact.renew()
            given = []
            for document in list(waiting):
                host = urls.host_of(document.url)
                if len(out) < _TABS and Counter(out.values())[host] < rules.orders.pace.slots_of(
                    host
                ):
                    out[document.id] = host
                    given.append(document)
                    waiting.remove(document)
            if (report := loop.exchange(given, 1.0)).broken:
                break
            for rendered in report.rendered:
                del out[rendered.id]
                if rendered.screenshot:
                    taken[rendered.id] = rendered.screenshot
    finally:
        contact.end()
        loop.close()
    return taken
