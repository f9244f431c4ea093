"""What crosses a boundary: between frontier and store, and between driver and workers."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from dataclasses import dataclass, field
from http.cookiejar import Cookie
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from pipeline.core.tasks import NO_URL, key_of

if TYPE_CHECKING:
    from pipeline.core.rules import Orders

Ids = npt.NDArray[np.uint32]
Fingerprints = npt.NDArray[np.uint64]
Headers = dict[str, str]


def fingerprints(keys: Iterable[str]) -> Fingerprints:
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, keys)), np.uint64)


class Edge(enum.IntEnum):
    """How one task leads to another. The values are stored."""

    LINK = 0
    HOP = 1  # a redirect, or a sitemap named by another: adds no depth
    START = 2  # a page named by a sitemap: depth 0
    LEVEL = 3  # a task with `same_depth`


#: Encoded tasks, with the kind of edge to them all or to each.
Edges = tuple[Edge | list[Edge], list[str]]


@dataclass(frozen=True)
class Found:
    """The distinct tasks that a batch led to, and which task of the batch led to which."""

    tasks: pa.StringArray
    fingerprints: Fingerprints
    counts: Ids  # edges of each task of the batch, in its order
    targets: Ids  # positions in `tasks`
    kinds: npt.NDArray[np.uint8]

    @classmethod
    def of(cls, edges: Iterable[Edges]) -> Found:
        """Deduplicate and hash the encoded tasks that each task of a batch led to."""
        kinds, counts, flat = bytearray(), [], []
        for kind, targets in edges:
            kinds += bytes(kind) if isinstance(kind, list) else bytes([kind]) * len(targets)
            counts.append(len(targets))
            flat += targets
        distinct = pa.array(flat, pa.string()).dictionary_encode()
        return cls(
            distinct.dictionary,
            fingerprints(map(key_of, distinct.dictionary.to_pylist())),
            np.array(counts, np.uint32),
            distinct.indices.to_numpy().astype(np.uint32),
            np.frombuffer(kinds, np.uint8),
        )


class Job(NamedTuple):
    """One attempt at a task. A tuple, because thousands are pickled each second."""

    id: int
    url: str
    encoded_task: str
    attempt: int = 0
    has_row: bool = False
    for_render: bool = False  # only its body is wanted
    conditions: Headers | None = None  # validators of an earlier response, and a Range
    offset: int = 0  # how much of a download the driver has
    is_start: bool = False  # a seed, or where a seed's redirects lead


@dataclass(frozen=True)
class Feed:
    """Jobs for one worker's fetch loop, and what it must know of hosts that are new to it."""

    jobs: list[Job] = field(default_factory=list, repr=False)
    pauses: dict[str, float] = field(default_factory=dict)  # seconds, by host
    cookies: dict[str, list[Cookie]] = field(default_factory=dict, repr=False)  # by site
    #: Counts the driver's recalls. Jobs from before the latest are handed back unless started.
    recalls: int = 0
    orders: Orders | None = field(default=None, repr=False)  # until that recall is confirmed
    share: int | None = None  # of --concurrency
    #: For each origin that has answered before, a URL by which to test whether it is up.
    witnesses: dict[str, str] = field(default_factory=dict)
    #: Whether a host that has never answered can be tried from another worker.
    can_move: bool = False
    #: The hosts that another worker has already tried in vain.
    second_tries: set[str] = field(default_factory=set)
    #: Whether the default handler has asked for the body of a video or the like.
    wants_media: bool = False


@dataclass(slots=True)
class Response:
    """The end of one transfer. Header names are in lower case and values are Latin-1."""

    job: Job
    status: int | None = None
    headers: Headers = field(default_factory=dict)
    body: bytes = b""
    error: str | None = None
    started_at: float = 0.0
    seconds: float = 0.0
    changed_cookies: bool = False
    reused: str | None = None  # "cache" or "unchanged", if the body did not come from the server
    dom: str | None = None  # as a browser showed it, for its handler
    size: int | None = None  # of a download
    path: str | None = None  # where that lies
    is_body_skipped: bool = False  # a video or the like, of which the headers are enough
    is_rendered: bool = False  # a browser has had its turn, even if that gave no `dom`
    #: Whether its handler runs on both the body and the `dom`, to see which gives it more.
    compares: bool = False

    def length(self) -> int | None:
        """Return the size of the body, or None if it was skipped and the server named none."""
        if not self.is_body_skipped:
            return len(self.body) if self.size is None else self.size
        stated = self.headers.get("content-length", "")
        return int(stated) if stated.isdecimal() and len(stated) < 19 else None

    def is_2xx(self) -> bool:
        return 200 <= (self.status or 0) < 300

    def has_failed(self) -> bool:
        """Say whether the transfer failed, or the server could not answer. A 404 is an answer."""
        if self.status is None:
            return bool(self.error) or self.job.url != NO_URL
        return bool(self.error) or self.status >= 500 or self.status == 429


@dataclass(frozen=True)
class Piece:
    """Part of a download. It replaces whatever lies at and after its offset."""

    id: int
    offset: int
    data: bytes = field(repr=False)
    validator: str | None  # without one, the download cannot be resumed


class Outage(NamedTuple):
    """A worker's finding that an origin does not answer. Its jobs come back with the report."""

    reason: str
    witness: str | None  # None if the origin has never answered


@dataclass
class FetchReport:
    """What a fetch loop has finished. The responses to `fetched` stay on the worker."""

    number: int = 0  # counts a session's reports from 1; one that is 0 is empty
    fetched: list[int] = field(default_factory=list)
    size: int = 0
    retry: list[tuple[int, str]] = field(default_factory=list)
    refused: list[tuple[int, str]] = field(default_factory=list)
    returned: list[int] = field(default_factory=list)
    pauses: dict[str, float] = field(default_factory=dict)  # seconds, by host
    gaps: dict[str, float] = field(default_factory=dict)  # Crawl-delay, by host
    given_up: dict[str, str] = field(default_factory=dict)  # reason, by origin
    outages: dict[str, Outage] = field(default_factory=dict)  # by origin
    cookies: dict[str, list[Cookie]] = field(default_factory=dict, repr=False)
    notices: list[str] = field(default_factory=list)
    answered: bool = False
    recalls: int = 0  # confirms a recall
    in_flight: int = 0
    oldest: list[tuple[str, float]] = field(default_factory=list)  # of those: URL and seconds
    pieces: list[Piece] = field(default_factory=list)
    #: Responses that only the driver can complete: whole downloads, and "not modified".
    deferred: list[Response] = field(default_factory=list, repr=False)

    def is_worth_sending(self) -> bool:
        ended = self.fetched or self.deferred or self.retry or self.refused or self.returned
        return bool(ended or self.pauses or self.recalls or self.outages)


@dataclass(frozen=True)
class Document:
    """A fetched page on its way to a browser."""

    id: int
    url: str
    headers: Headers = field(repr=False)
    body: bytes = field(repr=False)
    cookies: list[Cookie] = field(default_factory=list, repr=False)
    for_handler: bool = False  # its task has no row yet, since its handler waits for the DOM


#: `Extracted.groups` for what a browser cannot show, and for a page that runs no script.
NOT_A_PAGE, NO_SCRIPTS = 0, 1


@dataclass(frozen=True)
class Extracted:
    """A batch of results. `ids`, `failed`, `groups` and `found.counts` are in one order."""

    ids: Ids
    failed: npt.NDArray[np.bool_]
    groups: Fingerprints
    found: Found
    changed_cookies: list[int]
    rows: dict[str, pa.Table] = field(repr=False)  # by table
    refetched: list[Response] = field(repr=False)  # the responses to `for_render` jobs
    notices: list[str]
    skipped: list[int] = field(default_factory=list)
    postponed: list[tuple[Job, float]] = field(default_factory=list, repr=False)  # for seconds
    to_render: list[Response] = field(default_factory=list, repr=False)  # before their handlers run
    #: The tasks that were handled after their render. For one whose response `compares`, the value
    #: counts what its handler got from the DOM alone.
    shown: dict[int, int | None] = field(default_factory=dict)
    has_read_links: bool = False  # some handler has asked for `page.links`
    wants_media: bool = False  # some handler has asked for a body that was skipped
    rest: str | None = None  # under which the worker holds the responses that are still handled
    seconds: float = 0.0

    def settled(self) -> set[int]:
        """The jobs that the worker is done with."""
        others = [job for job, _ in self.postponed]
        others += (response.job for response in (*self.refetched, *self.to_render))
        return {*self.ids.tolist(), *(job.id for job in others)}


#: How the error begins of a page that was read although `--wait-for` did not match.
WAIT_FOR_MISSED = "nothing matched --wait-for"


def is_failed_render(error: str | None) -> bool:
    return error is not None and not error.startswith(WAIT_FOR_MISSED)


@dataclass(frozen=True)
class Rendered:
    """One page's visit to a browser. `links` and `found` hold only what its HTML lacked."""

    id: int
    url: str
    title: str | None
    screenshot: bytes | None = field(repr=False)
    error: str | None
    links: pa.Table = field(repr=False)
    found: Found = field(repr=False)
    new_links: int  # how many of those links lead to another page
    dom: str | None = field(default=None, repr=False)  # if the crawl has handlers

    def has_failed(self) -> bool:
        return is_failed_render(self.error)


@dataclass(frozen=True)
class RenderReport:
    """What a worker's browser has finished."""

    rendered: list[Rendered]
    tabs: int  # how many documents it would like to have at once
    broken: str | None = None  # why the browser does not start; the other documents are dropped
