"""Run a function over a crawl's stored pages, on workers that need not see its folder."""

from __future__ import annotations

import contextlib
import inspect
import pickle
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import cloudpickle
import pyarrow.compute as pc
from distributed import Client, Future

from pipeline.clusters.local import local_cluster
from pipeline.clusters.workers import LocalWorkers
from pipeline.core import usercode
from pipeline.core.errors import InputError
from pipeline.core.messages import Job, Response
from pipeline.core.version_check import require_all
from pipeline.replication.holding import Cargo
from pipeline.steps.handling.page import Page
from pipeline.store.reader import FolderReader
from pipeline.store.responses import StoredResponses

_PAGES, _BYTES = 200, 4 << 20  # in a batch


def map_pages(
    reader: FolderReader, function: Callable[[Page], Any], client: Client | None
) -> list[Any]:
    if not callable(function):
        raise InputError("map takes a function of a page; for handlers, use the `map` command")
    packed, stored = usercode.pack(function, [function]), StoredResponses(reader)
    state = reader.state()
    settings, policy = state.last_settings(), state.link_policy
    if not (len(stored.entries) or settings.bodies):
        raise InputError(f"{reader.files} was crawled with --no-bodies, so it holds no page")
    results: list[tuple[str, Any]] = []
    out: deque[Future[Cargo]] = deque()
    with contextlib.ExitStack() as stack:
        client = client or _some_client(stack)
        require_all(client, __name__)
        threads = max(2, sum(client.nthreads().values()))
        for batch in _batches(stored, threads):
            cargo = Cargo((packed, batch, settings.user_agent, policy))
            out.append(client.submit(_map_batch, cargo, key=f"map-{uuid.uuid4().hex}"))
            if len(out) > 2 * threads:
                results += pickle.loads(out.popleft().result().data)
        while out:
            results += pickle.loads(out.popleft().result().data)
    return [result for _, result in sorted(results, key=lambda pair: pair[0])]


def _some_client(stack: contextlib.ExitStack) -> Client:
    with contextlib.suppress(ValueError):
        current: Client = Client.current()
        return current
    workers = stack.enter_context(contextlib.closing(LocalWorkers(None)))
    client = stack.enter_context(local_cluster(workers, "off")).client
    while not client.nthreads():
        workers.tend()
        with contextlib.suppress(TimeoutError):
            client.wait_for_workers(1, timeout=1)
    return client


def _batches(stored: StoredResponses, threads: int) -> Iterator[list[Response]]:
    pages = stored.pages().filter(pc.field("status") < 300)
    texts = stored.reader.table("tasks", ["task"])["task"]
    for group in pages.to_batches(max(1, min(_PAGES, len(pages) // (4 * threads)))):
        batch, size = [], 0
        for entry, text in zip(
            group.to_pylist(), texts.take(group["task"]).to_pylist(), strict=True
        ):
            batch.append(stored.response(Job(entry["task"], text.partition(" ")[0], text), entry))
            if (size := size + len(batch[-1].body)) > _BYTES:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch


def _map_batch(cargo: Cargo) -> Cargo:
    packed, responses, user_agent, policy = cargo.data
    function, results = pickle.loads(packed), []
    for response in responses:
        try:
            result = function(Page(response, user_agent, policy))
            results.append(
                (response.job.encoded_task, list(result) if inspect.isgenerator(result) else result)
            )
        except Exception as error:
            error.add_note(f"raised on the page {response.job.url}")
            raise
    return Cargo(cloudpickle.dumps(results))
