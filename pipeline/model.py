"""What crosses a boundary: between frontier and store, and between driver and workers."""

from __future__ import annotations

import enum
import json
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from http.cookiejar import Cookie
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa
from xxhash import xxh3_64_intdigest

if TYPE_CHECKING:
    from pipeline.settings import Settings

Ids = npt.NDArray[np.uint32]
Fingerprints = npt.NDArray[np.uint64]
Headers = dict[str, str]

DEFAULT_HANDLER = "default"
#: Built-in handlers whose tasks lead to pages but have no row: an origin's list of sitemaps,
#: and one sitemap.
SITEMAP_LIST, SITEMAP = ":sitemaps", ":sitemap"


@dataclass(frozen=True, slots=True)
class Task:
    """Something to fetch. A crawl runs one task for each key, which by default is the URL."""

    url: str
    key: str | None = None
    handler: str = DEFAULT_HANDLER
    priority: int = 0
    data: Any = None

    @classmethod
    def internal(cls, handler: str, url: str) -> Task:
        return cls(url, key=f"{handler} {url}", handler=handler, priority=1)

    @property
    def is_page(self) -> bool:
        return self.handler not in (SITEMAP_LIST, SITEMAP)

    def encode(self) -> str:
        """The URL, then a space and JSON if any other field is set. A URL has no spaces."""
        values = ((spec, getattr(self, spec.name)) for spec in fields(self)[1:])
        rest = {spec.name: value for spec, value in values if value != spec.default}
        return f"{self.url} {json.dumps(rest)}" if rest else self.url

    @classmethod
    def decode(cls, text: str) -> Task:
        url, _, rest = text.partition(" ")
        return cls(url, **json.loads(rest)) if rest else cls(url)


def key_of(task: str) -> str:
    """The key of an encoded task."""
    if " " not in task:
        return task
    decoded = Task.decode(task)
    return decoded.key or decoded.url


def handler_of(task: str) -> str:
    """The handler of an encoded task."""
    return Task.decode(task).handler if " " in task else DEFAULT_HANDLER


def fingerprints(keys: Iterable[str]) -> Fingerprints:
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, keys)), np.uint64)


class Edge(enum.IntEnum):
    """How one task leads to another. The values are stored."""

    LINK = 0
    HOP = 1  # a redirect, or a sitemap named by another: adds no depth
    START = 2  # a page named by a sitemap: depth 0


@dataclass(frozen=True)
class Found:
    """The distinct tasks that a batch led to, and which task of the batch led to which."""

    tasks: pa.StringArray
    fingerprints: Fingerprints
    counts: Ids  # edges of each task of the batch, in its order
    targets: Ids  # positions in `tasks`
    kinds: npt.NDArray[np.uint8]

    @classmethod
    def of(cls, edges: Iterable[tuple[Edge, list[str]]]) -> Found:
        """Deduplicate and hash the encoded tasks that each task of a batch led to."""
        kinds, counts, flat = [], [], []
        for kind, targets in edges:
            kinds.append(kind)
            counts.append(len(targets))
            flat += targets
        distinct = pa.array(flat, pa.string()).dictionary_encode()
        return cls(
            distinct.dictionary,
            fingerprints(map(key_of, distinct.dictionary.to_pylist())),
            np.array(counts, np.uint32),
            distinct.indices.to_numpy().astype(np.uint32),
            np.repeat(np.array(kinds, np.uint8), counts),
        )


class Job(NamedTuple):
    """One attempt at a task. A tuple, because thousands are pickled each second."""

    id: int
    url: str
    task: str
    attempt: int = 0
    has_row: bool = False
    for_render: bool = False  # only its body is wanted


@dataclass(frozen=True)
class Rules:
    """What every worker needs. It holds secrets, so it never prints its content."""

    settings: Settings = field(repr=False)
    seed_hosts: frozenset[str] = field(repr=False)
    secrets: dict[str, Headers] = field(repr=False)  # by origin; every seed's origin is a key
    session: bytes | None = field(default=None, repr=False)  # pickled
    certificates: bytes | None = field(default=None, repr=False)  # the content of --ca-file

    def may_be_private(self, host: str) -> bool:
        return self.settings.allow_private or host in self.seed_hosts


@dataclass(frozen=True)
class Feed:
    """Jobs for one worker's fetch loop, and what it must know of hosts that are new to it."""

    jobs: list[Job] = field(default_factory=list, repr=False)
    pauses: dict[str, float] = field(default_factory=dict)  # seconds, by host
    cookies: dict[str, list[Cookie]] = field(default_factory=dict, repr=False)  # by site
    recall: bool = False  # hand back every job that has not started


@dataclass(slots=True)
class Reply:
    """The end of one transfer. Header names are in lower case and values are Latin-1."""

    job: Job
    status: int | None = None
    headers: Headers = field(default_factory=dict)
    body: bytes = b""
    error: str | None = None
    started_at: float = 0.0
    seconds: float = 0.0
    changed_cookies: bool = False

    def has_failed(self) -> bool:
        """The transfer failed, or the server could not answer. A 404 is an answer."""
        return bool(self.error) or self.status is None or self.status >= 500 or self.status == 429


@dataclass
class FetchReport:
    """What a fetch loop has finished. The replies stay on the worker, under `batch`."""

    batch: int = 0
    fetched: list[int] = field(default_factory=list)
    size: int = 0
    retry: list[tuple[int, str]] = field(default_factory=list)
    refused: list[tuple[int, str]] = field(default_factory=list)
    returned: list[int] = field(default_factory=list)
    pauses: dict[str, float] = field(default_factory=dict)  # seconds, by host
    gaps: dict[str, float] = field(default_factory=dict)  # Crawl-delay, by host
    given_up: dict[str, str] = field(default_factory=dict)  # reason, by origin
    cookies: dict[str, list[Cookie]] = field(default_factory=dict, repr=False)
    notices: list[str] = field(default_factory=list)
    answered: bool = False

    def has_news(self) -> bool:
        return bool(self.fetched or self.retry or self.refused or self.returned or self.pauses)


@dataclass(frozen=True)
class Document:
    """A fetched page on its way to a browser."""

    id: int
    url: str
    headers: Headers = field(repr=False)
    body: bytes = field(repr=False)
    cookies: list[Cookie] = field(default_factory=list, repr=False)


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
    refetched: list[Reply] = field(repr=False)  # the replies to `for_render` jobs
    notices: list[str]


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
    news: int  # how many of those links lead to another page


@dataclass(frozen=True)
class RenderReport:
    """What a worker's browser has finished."""

    rendered: list[Rendered]
    tabs: int  # how many documents it would like to have at once
    broken: str | None = None  # why the browser does not start; the other documents are dropped
