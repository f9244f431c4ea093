"""The data that passes between the driver and the workers, in the order in which a task meets it.

| Step    | The driver sends             | The worker answers                                   |
|---------|------------------------------|------------------------------------------------------|
| fetch   | a `Feed` of `Job`s           | a `FetchReport`, and keeps each `Response`           |
| extract | the ids of those jobs        | `Extracted`: rows, and the tasks that were `Found`   |
| render  | `Document`s                  | a `RenderReport`, with a `Rendered` for each of them |

All of it is pickled, so it holds only plain data, numpy arrays and Arrow tables. A field named `id`
is the id of a task. Bodies and cookies are kept out of `repr`, which may end up in a log.
"""

from __future__ import annotations

import enum
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from http.cookiejar import Cookie
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import numpy.typing as npt
from xxhash import xxh3_64_intdigest

from pipeline.core.actions import Action
from pipeline.core.logins import Denial, SetCookie, SiteSession, WebStorage
from pipeline.core.packing import Packed
from pipeline.core.secrets import redact
from pipeline.core.tasks import NO_URL, key_of

if TYPE_CHECKING:
    import pyarrow as pa

    from pipeline.core.rules import Orders

Ids = npt.NDArray[np.uint32]
Fingerprints = npt.NDArray[np.uint64]
Headers = dict[str, str]
#: The files that a page loads, each with its kind, such as "image".
Resources = dict[str, str]

_TOKEN_MEMBER = re.compile(
    r'("(?:(?:access|refresh|id|auth|session)_?token|jwt|password)"\s*:\s*)"(?:\\.|[^"\\])*"',
    re.IGNORECASE,
)


def without_token_members(text: str) -> str:
    """Return JSON without the values of members such as "access_token"."""
    return _TOKEN_MEMBER.sub(r'\1"[secret]"', text)


def fingerprints(keys: Iterable[str]) -> Fingerprints:
    """Return the 64-bit hash of each key, by which the frontier recognises its task."""
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, keys)), np.uint64)


# Fetching


class Job(NamedTuple):
    """One attempt at a task. It is a tuple, because thousands are pickled each second."""

    id: int
    url: str
    encoded_task: str
    attempt: int = 0
    has_row: bool = False  # the task is in `pages` already
    for_render: bool = False  # the page is fetched again only for a browser, and gets no new row
    conditions: Headers | None = None  # validators of an earlier response, and a Range
    offset: int = 0  # how many bytes of a download the driver already has
    is_start: bool = False  # a seed, or where a seed's redirects lead


@dataclass(frozen=True)
class Feed:
    """Jobs for one worker's fetch loop, and what it must know of hosts that are new to it."""

    jobs: list[Job] = field(default_factory=list, repr=False)
    number: int = field(default=0, kw_only=True)  # Dask may run feeds in another order
    pauses: dict[str, float] = field(default_factory=dict)  # seconds, by host
    cookies: dict[str, list[Cookie]] = field(default_factory=dict, repr=False)  # by site
    proxies: dict[str, int] = field(default_factory=dict)  # the number of each site's proxy
    #: What a login or a render has added to the cookies that the worker has.
    new_cookies: list[SetCookie] = field(default_factory=list)
    #: The secret headers of the latest login, by origin. They are sent along with `orders`.
    login_headers: dict[str, Headers] = field(default_factory=dict, repr=False)
    login_urls: frozenset[str] = frozenset()  # and so is `Rules.login_urls`
    #: How often the driver has recalled its jobs, as it does when a command changes the rules.
    #: The worker hands back the jobs from before the latest recall, unless they have started.
    recalls: int = 0
    orders: Orders | None = field(default=None, repr=False)  # sent until a recall is confirmed
    added_urls: list[str] = field(default_factory=list)  # by control, and sent with `orders`
    share: int | None = None  # this worker's share of --concurrency
    #: For each origin that has answered before, a URL by which to test whether it is up.
    probe_urls: dict[str, str] = field(default_factory=dict)
    #: Whether a host that has never answered can be tried from another worker.
    can_move: bool = False
    #: The hosts that another worker has already tried in vain.
    second_tries: set[str] = field(default_factory=set)
    #: Whether the default handler has asked for the body of a video or the like.
    wants_media: bool = False
    #: This is false while the worker has too much to parse. Its report then waits, and grows no
    #: further than its limit, which in turn pauses the transfers.
    wants_report: bool = True
    #: The hosts and the sites that have long been idle. The driver keeps what must outlast that.
    idle_hosts: list[str] = field(default_factory=list)
    idle_sites: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ApiResponse:
    """A JSON response that a page has fetched in the browser."""

    method: str
    url: str
    status: int
    text: str = field(repr=False)

    def json(self) -> Any:
        return json.loads(self.text)


@dataclass(frozen=True)
class Extras:
    """What a handler gets from a render beside the DOM."""

    url: str  # where the task's actions have led
    links: list[str]  # to follow, which a list may since have dropped from the DOM
    results: list[Any]  # of the actions
    #: The JSON that the page has fetched, or a sentence on why that is not at hand.
    responses: list[ApiResponse] | str
    secret_words: frozenset[str] = field(default=frozenset(), repr=False)  # which are never stored

    def to_json(self) -> str:
        """Return these as they are stored, without the session's tokens."""
        stored = {name: value for name, value in asdict(self).items() if name != "secret_words"}
        for response in stored["responses"] if isinstance(self.responses, list) else ():
            response["text"] = without_token_members(response["text"])
        return redact(json.dumps(stored), self.secret_words)

    @classmethod
    def from_json(cls, text: str) -> Extras:
        stored = json.loads(text)
        if isinstance(stored["responses"], list):
            stored["responses"] = [ApiResponse(**each) for each in stored["responses"]]
        return cls(**stored)


@dataclass(slots=True)
class Response:
    """The result of one transfer. Header names are in lower case, and values are Latin-1."""

    job: Job
    status: int | None = None
    headers: Headers = field(default_factory=dict)
    body: bytes = b""
    error: str | None = None
    started_at: float = 0.0  # in Unix time
    seconds: float = 0.0
    changed_cookies: bool = False
    reused: str | None = None  # "cache" or "unchanged", if the body did not come from the server
    dom: str | None = None  # the HTML as a browser showed it, for the page's handler
    extras: Extras | None = field(default=None, repr=False)  # which come with the `dom`
    shown_title: str | None = None  # that the browser has shown
    size: int | None = None  # the size of a download, and None for any other response
    path: str | None = None  # where the download is stored
    is_body_skipped: bool = False  # a video or the like, of which the headers are enough
    is_rendered: bool = False  # a browser has had its turn, even if that gave no `dom`
    #: Whether the handler runs on both the body and the `dom`, to see which gives more.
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
    """A part of a download, which replaces whatever the file holds from `offset` on."""

    id: int
    offset: int
    data: bytes = field(repr=False)
    validator: str | None  # an ETag or a date, without which the download cannot be resumed


class Outage(NamedTuple):
    """A worker's finding that an origin does not answer. Its jobs come back with the report."""

    reason: str
    probe_url: str | None  # None if the origin has never answered


@dataclass
class FetchReport:
    """What a fetch loop has finished. The responses to `fetched` stay on the worker."""

    number: int = 0  # a session's reports count from 1, and an empty one has 0
    fetched: list[int] = field(default_factory=list)  # task ids
    size: int = 0  # of their bodies, in bytes
    retry: list[tuple[int, str]] = field(default_factory=list)  # task id and reason
    refused: list[tuple[int, str]] = field(default_factory=list)  # task id and reason
    returned: list[int] = field(default_factory=list)  # the ids of jobs that are handed back
    pauses: dict[str, float] = field(default_factory=dict)  # seconds, by host
    gaps: dict[str, float] = field(default_factory=dict)  # Crawl-delay, by host
    given_up: dict[str, str] = field(default_factory=dict)  # reason, by origin
    outages: dict[str, Outage] = field(default_factory=dict)  # by origin
    cookies: dict[str, list[Cookie]] = field(default_factory=dict, repr=False)
    proxies: dict[str, int] = field(default_factory=dict)  # as in `Feed`, where that is news
    notices: list[str] = field(default_factory=list)
    answered: bool = False  # some server has answered
    recalls: int = 0  # confirms `Feed.recalls`
    #: Whether robots.txt allows each of `Feed.added_urls`, where the worker has read it.
    allowed: dict[str, bool] = field(default_factory=dict)
    in_flight: int = 0
    oldest: list[tuple[str, float]] = field(default_factory=list)  # in flight: URL and seconds
    pieces: list[Piece] = field(default_factory=list)
    #: Responses that only the driver can complete: whole downloads, and "not modified".
    deferred: list[Response] = field(default_factory=list, repr=False)
    #: Responses that show the crawl to be logged out, for the driver to judge.
    denied: list[tuple[Response, Denial]] = field(default_factory=list, repr=False)
    is_idle: bool = False  # the loop has nothing in flight, and nothing queued
    #: The results of `fetched`, if that is one small response for which the loop has been waiting.
    extracted: Extracted | None = field(default=None, repr=False)

    def is_worth_sending(self) -> bool:
        """Say whether the report holds anything that the driver should act on at once."""
        ended = self.fetched or self.deferred or self.retry or self.refused or self.returned
        return bool(ended or self.denied or self.pauses or self.recalls or self.outages)


# Extracting


class Edge(enum.IntEnum):
    """The way in which one task leads to another. The values are stored."""

    LINK = 0
    HOP = 1  # a redirect, or a sitemap named by another: adds no depth
    START = 2  # a page named by a sitemap: depth 0
    LEVEL = 3  # a task with `same_depth`


#: The edges from one task: their kind, once for all or once for each, and the encoded targets.
Edges = tuple[Edge | list[Edge], list[str]]


@dataclass(frozen=True)
class Found:
    """The distinct tasks that a batch led to, and which task of the batch led to which.

    The edges of the batch's first task come first in `targets` and `kinds`, then those of the
    second, and so on.
    """

    tasks: pa.StringArray  # encoded
    fingerprints: Fingerprints  # of their keys
    counts: Ids  # the number of edges from each task of the batch
    targets: Ids  # for each edge, a position in `tasks`
    kinds: npt.NDArray[np.uint8]  # for each edge, its `Edge`

    @classmethod
    def of(cls, edges: Iterable[Edges]) -> Found:
        """Deduplicate and hash the encoded tasks that each task of a batch led to."""
        import pyarrow as pa  # which a handler process, where this module is loaded too, spares

        kinds = bytearray()
        counts: list[int] = []
        all_targets: list[str] = []
        for kind, targets in edges:
            kinds += bytes(kind) if isinstance(kind, list) else bytes([kind]) * len(targets)
            counts.append(len(targets))
            all_targets += targets
        distinct = pa.array(all_targets, pa.string()).dictionary_encode()
        keys = list(dict.fromkeys(all_targets))  # in the same order
        if " " in "".join(keys):  # otherwise all are bare URLs
            keys = list(map(key_of, keys))
        return cls(
            tasks=distinct.dictionary,
            fingerprints=fingerprints(keys),
            counts=np.array(counts, np.uint32),
            targets=distinct.indices.to_numpy().astype(np.uint32),
            kinds=np.frombuffer(kinds, np.uint8),
        )


#: Three reserved values of `Extracted.groups`.
NOT_A_PAGE = 0  # a response that a browser cannot show
NO_SCRIPTS = 1  # a page that runs no script
NEEDS_BROWSER = 2  # a page that shows nothing of its own until its scripts have run


@dataclass(frozen=True)
class Evidence:
    """What the frontier needs of a page that may belong to a trap, or lead into one.

    The arrays have a hash for each block of the page's text, and for each picture.
    """

    exact: Fingerprints  # and for each row of a table, but without dates and counts
    wording: Fingerprints  # without digits
    own_wording: Fingerprints  # and without the words of the page's URL, which it may repeat
    signature: int  # of the whole text
    has_other_canonical: bool
    deepens: bool  # it has a link that repeats a folder of its own path
    needs_browser: bool  # so its text says nothing
    named: frozenset[str] = frozenset()  # the encoded tasks that its handler has chosen itself


class Output(NamedTuple):
    """What a handler has printed or logged, or a warning that it has raised."""

    level: int  # of `logging`
    text: str


@dataclass(frozen=True)
class FinishedPart:
    """A batch's rows of one table, which a worker has already made into a Parquet file."""

    task_ids: Ids  # distinct
    row_count: int
    #: The file itself, or its name if the worker has staged it in the crawl folder.
    file: bytes | str = field(repr=False)

    def holds_any(self, ids: Ids) -> bool:
        return bool(np.isin(self.task_ids, ids).any())


@dataclass(frozen=True)
class Extracted(Packed):
    """The results of a batch. `ids`, `failed`, `groups` and `found.counts` are in one order."""

    ids: Ids
    failed: npt.NDArray[np.bool_]
    groups: Fingerprints  # pages in one group most likely share a template
    found: Found
    changed_cookies: list[int]  # the tasks whose responses changed a cookie
    rows: dict[str, pa.Table] = field(repr=False)  # by the name of their table
    refetched: list[Response] = field(repr=False)  # the responses to `for_render` jobs
    notices: list[str]  # warnings for the user
    #: The tables that come as a file, by name. They are empty in `rows`.
    parts: dict[str, FinishedPart] = field(default_factory=dict)
    output: list[tuple[str, Output]] = field(default_factory=list, repr=False)  # with tasks' keys
    skipped: list[int] = field(default_factory=list)  # the tasks whose handlers raised `Skip`
    #: The jobs that must run again, each with the seconds to wait first.
    postponed: list[tuple[Job, float]] = field(default_factory=list, repr=False)
    #: The responses that must be rendered before their handlers run.
    to_render: list[Response] = field(default_factory=list, repr=False)
    #: The tasks that were handled after their render. For one whose response `compares`, the value
    #: counts what its handler got from the DOM alone.
    dom_gains: dict[int, int | None] = field(default_factory=dict)
    evidence: dict[int, Evidence] = field(default_factory=dict, repr=False)  # by task
    has_read_links: bool = False  # some handler has asked for `page.links`
    has_read_responses: bool = False  # some handler has asked for `page.responses`
    wants_media: bool = False  # some handler has asked for a body that was skipped
    #: If some handlers of the batch still run, the name by which to ask for their results.
    pending_batch: str | None = None
    seconds: float = 0.0  # how long the worker took

    def settled(self) -> set[int]:
        """Return the ids of the jobs that the worker is done with."""
        others = [job for job, _ in self.postponed]
        others += (response.job for response in (*self.refetched, *self.to_render))
        return {*self.ids.tolist(), *(job.id for job in others)}


# Rendering

#: The files that a render has loaded, each with the headers that ask whether it has changed.
Dependencies = dict[str, Headers]


@dataclass(frozen=True)
class Document:
    """A fetched page on its way to a browser."""

    id: int
    url: str
    headers: Headers = field(repr=False)
    body: bytes = field(repr=False)
    cookies: list[Cookie] = field(default_factory=list, repr=False)
    for_handler: bool = False  # its task has no row yet, since its handler waits for the DOM
    for_picture: bool = False  # only the screenshot is needed, so the page is not made to grow
    actions: Sequence[Action] = ()
    timeout: float | None = None  # in place of the crawl's
    storage: WebStorage = field(default_factory=dict, repr=False)  # of the login, for its origin
    proxy: int | None = None  # the number of its site's
    login_count: int = 0  # how often the crawl had logged in when the browser got this
    #: What an earlier render depended on. If none of it has changed, no new render is needed.
    dependencies: Dependencies | None = field(default=None, repr=False)


#: The start of the error for a page that was read although `--wait-for` did not match.
WAIT_FOR_MISSED = "nothing matched --wait-for"
#: The start of the error for a page that was read although it had more to show.
CUT_SHORT = "cut short"
#: The error of a render has these words if the site failed to send a script or to answer a call.
DID_NOT_LOAD = "did not load"


def is_failed_render(error: str | None) -> bool:
    """Say whether a render with this error has failed. One that was read in part has not."""
    return error is not None and not error.startswith((WAIT_FOR_MISSED, CUT_SHORT))


def is_cut_short(error: str | None) -> bool:
    return error is not None and error.startswith(CUT_SHORT)


class BrowserError(NamedTuple):
    """A script error or a failed request. The fields are columns of `browser_errors`."""

    kind: str  # "script" or "request"
    resource: str | None
    message: str


@dataclass(frozen=True)
class Exchange:
    """An API call of a page and its reply, which an archive needs for a replay."""

    method: str
    url: str
    request_type: str | None
    request_body: bytes | None = field(repr=False)
    status: int
    headers: Headers = field(repr=False)
    body: bytes = field(repr=False)


@dataclass(frozen=True)
class Rendered:
    """The result of one page's render. `links` and `found` hold only what its HTML lacked."""

    id: int
    url: str
    title: str | None
    screenshot: bytes | None = field(repr=False)
    error: str | None
    links: pa.Table = field(repr=False)
    found: Found = field(repr=False)
    new_links: int  # how many of those links lead to another page
    dom: str | None = field(default=None, repr=False)
    extras: Extras | None = field(default=None, repr=False)  # if the crawl has handlers
    page_title: str | None = None  # for its row in `pages`, if that is not the HTML's
    browser_errors: Sequence[BrowserError] = ()
    resources: pa.Table | None = field(default=None, repr=False)  # all, with those of its HTML
    exchanges: Sequence[Exchange] = field(default=(), repr=False)  # with --archive
    dependencies: Dependencies | None = field(default=None, repr=False)  # if all can be checked
    is_unchanged: bool = False  # the document's `dependencies` are, so nothing was rendered
    #: The page is only a stub that sets a cookie and reloads, so it must be fetched again.
    reloads: bool = False
    session: SiteSession | None = None  # what the page has changed that the crawl must know of
    denial: Denial | None = None

    def has_failed(self) -> bool:
        return is_failed_render(self.error)


@dataclass(frozen=True)
class RenderReport(Packed):
    """The renders that a worker's browser has finished since the last report."""

    rendered: list[Rendered]
    tabs: int  # how many documents it would like to have at once
    #: Why the browser does not start. The other documents are dropped.
    start_error: str | None = None
