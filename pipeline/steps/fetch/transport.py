"""The contract between the fetch loop and an HTTP client, which is called a transport."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Protocol

from pipeline.core import limits
from pipeline.core.messages import Headers, Job
from pipeline.core.tasks import Task
from pipeline.steps.fetch.content_types import BodyKind, body_kind
from pipeline.steps.fetch.downloads import Download

#: OpenSSL's ways to say that it found no path from a certificate to an authority.
_NO_ISSUER = re.compile("unable to (get (local )?issuer|verify the first) certificate")
_NO_ISSUER_ADVICE = (
    "unable to get local issuer certificate: the site's certificate chain may be incomplete, "
    "or from a private authority; --ca-file can supply the missing certificate"
)
#: In X-Robots-Tag, a word before a colon names a crawler, unless it is a directive with a value.
_CRAWLER_NAME = re.compile(r"(?<![\w-])(?!max-|unavailable_after)[a-z][\w-]*:", re.IGNORECASE)


@dataclass(slots=True, eq=False)
class Transfer:
    """One request, which a transport completes with what came back. No redirect is followed."""

    url: str
    job: Job | None  # None for robots.txt, a probe, or a request of the render step
    max_bytes: int
    task: Task | None = None  # if it is more than a URL
    download: Download | None = None  # which takes the body; `timeout` then bounds a stall
    timeout: float = 0.0
    deadline: float = math.inf  # by `time.monotonic()`; the transport sets it as it starts
    method: str = "GET"
    payload: bytes | None = field(default=None, repr=False)
    guarded: bool = True  # private addresses are refused
    proxy: str = field(default="", repr=False)  # the URL of the one that it goes through, if any
    skips_media: bool = False  # the headers of a long video, archive or the like are enough
    request_headers: Headers = field(default_factory=dict, repr=False)
    #: For a transport to call with `time.monotonic()`, in any thread, as the request goes out.
    on_sending: Callable[[float], None] | None = field(default=None, repr=False)
    started_at: float = 0.0  # in Unix time
    seconds: float = 0.0

    # The rest is what came back.
    status: int | None = None
    headers: Headers = field(default_factory=dict)
    set_cookies: list[str] = field(default_factory=list, repr=False)
    body: bytes = field(default=b"", repr=False)  # as sent; only its start if `too_large`
    too_large: bool = False
    was_paused: bool = False  # by throttle.py, so its server may have lost patience
    is_body_skipped: bool = False  # by `skips_media`; the body is empty, and that is no error
    changed_cookies: bool = False  # by `set_cookies`, in its site's jar
    refused: bool = False  # by the address guard, so nothing was sent
    error: str | None = None
    transient: bool = False  # another attempt may end differently
    is_proxy_broken: bool = False  # it could not be reached, or has refused its password
    #: The transport or the proxy has failed, and the next may not, so a repeat needs no attempt.
    needs_repeat: bool = False

    def take_headers(self, pairs: Iterable[tuple[str, str]]) -> None:
        """Take a response's headers, named in lower case, and join those that are repeated."""
        headers = self.headers
        for name, value in pairs:
            if name in ("set-cookie", "set-cookie2"):
                self.set_cookies.append(value)
            elif name not in headers:
                headers[name] = value
            elif name == "x-robots-tag" and value != headers[name]:
                headers[name] = _join_robots_tags(headers[name], value)
            elif name not in ("location", "retry-after") and value != headers[name]:
                headers[name] += f", {value}"

    def body_limit(self, start: bytes = b"") -> int:
        """Return how many bytes of the body are wanted, given the headers and its first bytes."""
        if self._body_kind(start) is BodyKind.OPAQUE:
            return min(self.max_bytes, limits.CHECKED_BYTES)
        return self.max_bytes

    def announces_more_than(self, size: int) -> bool:
        """Return whether the headers promise a body of more than `size` bytes."""
        length = self.headers.get("content-length", "")
        if not length.isdecimal() or float(length) <= size:
            return False
        has_body = self.method != "HEAD" and self.status not in (204, 304)
        return has_body and "transfer-encoding" not in self.headers

    def exceed_limit(self) -> None:
        """Record that the body is longer than `body_limit`, so it is skipped or too large."""
        self.is_body_skipped = self._body_kind() is not BodyKind.TEXT
        self.too_large = not self.is_body_skipped
        if self.is_body_skipped:
            self.body = b""

    def _body_kind(self, start: bytes = b"") -> BodyKind:
        """Return the kind of the body. One that must not be skipped counts as text."""
        if self.skips_media and not self.download and 200 <= (self.status or 0) < 300:
            return body_kind(self.url, self.headers, start)
        return BodyKind.TEXT

    def fail(self, error: str, *, transient: bool) -> None:
        """Record an error. One about a certificate's issuer is replaced by advice."""
        if _NO_ISSUER.search(error):
            error = _NO_ISSUER_ADVICE
            transient = False
        self.error = error
        self.transient = transient

    def describe_failure(self) -> str:
        """Return the error of a transfer that has failed, or else its status in words."""
        return self.error or f"status {self.status}"

    def time_out(self) -> None:
        what = "the download stalled for" if self.download else "no complete reply within"
        self.fail(f"{what} {self.timeout:g} s (--timeout)", transient=True)


def _join_robots_tags(*lines: str) -> str:
    """Join X-Robots-Tag headers, with the directives for all crawlers first.

    A crawler's name holds for all that follows it, so it would capture a later line.
    """
    general, specific = [], []
    for line in lines:
        name = _CRAWLER_NAME.search(line)
        boundary = name.start() if name else len(line)
        general.append(line[:boundary].strip(", "))
        specific.append(line[boundary:])
    return ", ".join(filter(None, general + specific))


class Transport(Protocol):
    """Carries out transfers. Only `wake` may be called from another thread."""

    capacity: int  # how many transfers may be in flight

    def start(self, transfer: Transfer) -> None:
        """Begin a transfer, without waiting for anything."""

    def poll(self, seconds: float) -> list[Transfer]:
        """Wait up to `seconds` for something to happen, and return the transfers that ended."""

    def received(self, min_bytes: int) -> dict[Transfer, int]:
        """Return how much of its body each transfer holds, if that is over `min_bytes`."""

    def pause(self, transfer: Transfer) -> None:
        """Read no more of a transfer's body for now."""

    def resume(self, transfer: Transfer) -> None:
        """Read on, up to the `deadline` that the transfer now has."""

    def wake(self) -> None:
        """Make `poll` return now, or the next call of it if none is waiting."""

    def close(self) -> None:
        """Cut every transfer in flight, and free the connections."""
