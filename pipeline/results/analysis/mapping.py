"""Run a function over a crawl's stored pages, on workers that need not see its folder.

`map_batches` is the one loop for this. `Crawl.map` and the `map` command both use it.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import pickle
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import cloudpickle
import pyarrow as pa
import pyarrow.compute as pc
from distributed import Client, Future, KilledWorker

from pipeline.clusters.connection import Connection
from pipeline.clusters.local import local_cluster
from pipeline.clusters.workers import LocalWorkers
from pipeline.core import limits, usercode
from pipeline.core.errors import InputError, WavecrawlError
from pipeline.core.links import LinkPolicy
from pipeline.core.messages import Extras, Job, Response
from pipeline.core.progress import Progress
from pipeline.core.schemas import Row
from pipeline.core.seeds import parse_seed
from pipeline.core.version_check import require_all
from pipeline.replication.holding import Cargo
from pipeline.results.analysis.why import why
from pipeline.steps.handling.page import Page
from pipeline.store.doms import StoredDoms
from pipeline.store.reader import FolderReader
from pipeline.store.responses import StoredResponses

Result = TypeVar("Result")

#: The most that one batch holds.
_MAX_PAGES = 200
_MAX_BYTES = 4 << 20
_TICK = 0.2


def map_pages(
    reader: FolderReader, function: Callable[[Page], Any], client: Client | None
) -> list[Any]:
    """Return the function's result for each stored page with a 2xx status, in the order of URLs."""
    if not callable(function):
        raise InputError("map takes a function of a page; for handlers, use the `map` command")
    packed = usercode.pack(function, [function])
    stored = StoredResponses(reader)
    state = reader.state()
    settings = state.last_settings()
    if not (len(stored.entries) or settings.bodies):
        raise InputError(f"{reader.files} was crawled with --no-bodies, so it holds no page")
    step = functools.partial(_call_on_each, packed, settings.user_agent, state.link_policy)
    pages = stored.pages().filter(pc.field("status") < 300)
    results: list[tuple[str, Any]] = []
    with connected(client) as connection:
        for batches in map_batches(connection, stored, pages, step):
            for batch in batches:
                results += batch
    return [result for _, result in sorted(results, key=lambda pair: pair[0])]


def stored_page(reader: FolderReader, name: str) -> Page:
    """Return the page that a URL or a key has led to, or raise InputError with the reason."""
    columns = ["key", "url", "status", "error", "redirect_to", "task"]
    rows = reader.table("pages", columns)
    found = rows.filter(pc.field("key") == name).to_pylist() or _rows_at(rows, parse_seed(name).url)
    for _ in range(limits.REDIRECTS):
        if found and (target := found[0]["redirect_to"]):
            own_key = pc.field("key") == f"{found[0]['key']} > {target}"
            found, name = rows.filter(own_key).to_pylist() or _rows_at(rows, target), target
    if not found:
        raise InputError(f"the crawl has no such page: {why(reader, name)}")
    stored = StoredResponses(reader)
    entries = stored.pages().filter(pc.field("task") == found[0]["task"])
    if not len(entries):
        lack = "its redirects do not end" if found[0]["redirect_to"] else "its body is not stored"
        raise InputError(f"{found[0]['url']} is not at hand: {found[0]['error'] or lack}")
    [[response]] = read_batches(stored, entries, 1)
    state = reader.state()
    return Page(response, state.last_settings().user_agent, state.link_policy)


def _rows_at(pages: pa.Table, url: str) -> list[Row]:
    """Return the rows of a URL, first that of the task which has it as its key."""
    return sorted(pages.filter(pc.field("url") == url).to_pylist(), key=lambda r: r["key"] != url)


def map_batches(
    connection: Connection,
    stored: StoredResponses,
    pages: pa.Table,
    step: Callable[[list[Response]], Result],
    should_stop: Callable[[], bool] = lambda: False,
    further: Sequence[Response] = (),
) -> Iterator[list[Result]]:
    """Call `step` on the workers with batches of these entries of `stored`, and then of `further`.

    Several times a second, it yields the next results in order, which may be none.
    """
    client = connection.client
    if not _await_a_worker(connection, len(pages), should_stop):
        return
    require_all(client, __name__)
    threads = max(2, connection.expected_workers, sum(client.nthreads().values()))
    size = max(1, min(_MAX_PAGES, (len(pages) + len(further)) // (4 * threads)))
    batches = itertools.chain(
        read_batches(stored, pages, size),
        (list(further[n : n + size]) for n in range(0, len(further), size)),
    )
    out: deque[Future[Cargo]] = deque()
    while not should_stop():
        while len(out) < 2 * threads and (batch := next(batches, None)):
            out.append(client.submit(_call, Cargo((step, batch)), key=f"map-{uuid.uuid4().hex}"))
        if not out:
            return
        connection.maintain()
        _wait_a_tick(out[0])
        results = []
        try:
            while out and out[0].done():
                results.append(pickle.loads(out.popleft().result().data))
        except KilledWorker:
            raise WavecrawlError("workers keep dying while they map the stored pages") from None
        yield results


@contextlib.contextmanager
def connected(client: Client | None) -> Iterator[Connection]:
    """Use the given client, else the current one, else local workers."""
    with contextlib.suppress(ValueError):
        client = client or Client.current()
    if client:
        yield Connection(client)
        return
    with contextlib.closing(LocalWorkers(None)) as workers, local_cluster(workers, "off") as local:
        yield local


def _await_a_worker(connection: Connection, pages: int, should_stop: Callable[[], bool]) -> bool:
    """Ask for workers and wait for the first. Say whether that was not stopped."""
    connection.grow(Progress("mapping", 0, 0, pages, 0, 0, 0, {}))
    wake_up = connection.client.submit(int, pure=False)  # an adaptive cluster grows only for a task
    while not (wake_up.done() or should_stop()):
        connection.maintain()
        _wait_a_tick(wake_up)
    return bool(wake_up.done())


def _wait_a_tick(future: Future[Any]) -> None:
    """Wait for a future for one tick at most. Dask's `wait` needs the default client."""
    deadline = time.monotonic() + _TICK
    while time.monotonic() < deadline and not future.done():
        time.sleep(0.005)


def read_batches(stored: StoredResponses, pages: pa.Table, size: int) -> Iterator[list[Response]]:
    """Yield the responses of these entries, each with its DOM if that is stored."""
    encoded_tasks = stored.reader.table("tasks", ["task"])["task"]
    doms = StoredDoms(stored.reader)
    rendered = set(stored.reader.table("renders", ["task"])["task"].to_pylist())
    for entries in pages.to_batches(size):
        batch: list[Response] = []
        batch_bytes = 0
        own_tasks = encoded_tasks.take(entries["task"]).to_pylist()
        for entry, encoded in zip(entries.to_pylist(), own_tasks, strict=True):
            response = stored.response(Job(entry["task"], entry["url"], encoded), entry)
            response.shown_title = entry["title"] if entry["task"] in rendered else None
            if shown := doms.find(entry["task"]):
                # Unless the crawl's own handler has chosen the DOM, a new one tries both.
                response.compares = response.dom is None
                response.dom = shown["dom"]
                response.extras = Extras.from_json(shown["extras"]) if shown["extras"] else None
            batch.append(response)
            batch_bytes += len(response.body) + len(response.dom or "")
            if batch_bytes > _MAX_BYTES:
                yield batch
                batch, batch_bytes = [], 0
        if batch:
            yield batch


def _call(cargo: Cargo) -> Cargo:
    step, responses = cargo.data
    return Cargo(cloudpickle.dumps(step(responses)))


def _call_on_each(
    packed: bytes, user_agent: str, policy: LinkPolicy, responses: list[Response]
) -> list[tuple[str, Any]]:
    """Return each response's encoded task, by which results are ordered, with its result."""
    function = pickle.loads(packed)
    results = []
    for response in responses:
        try:
            result = function(Page(response, user_agent, policy))
            if inspect.isgenerator(result):
                result = list(result)
        except Exception as error:
            error.add_note(f"raised on the page {response.job.url}")
            raise
        results.append((response.job.encoded_task, result))
    return results
