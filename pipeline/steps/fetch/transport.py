"""The contract between the fetch loop and an HTTP client."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Protocol

from pipeline.model import Headers, Job
from pipeline.steps.fetch.downloads import Download
from pipeline.tasks import Task


@dataclass(slots=True, eq=False)
class Transfer:
    """One request, which a transport completes with what came back. No redirect is followed."""

    url: str
    job: Job | None  # None for robots.txt
    most_bytes: int
    task: Task | None = None  # if it is more than a URL
    download: Download | None = None  # which takes the body; `timeout` then bounds a stall
    timeout: float = 0.0
    method: str = "GET"
    payload: bytes | None = field(default=None, repr=False)
    guarded: bool = True  # private addresses are refused
    request_headers: Headers = field(default_factory=dict, repr=False)
    #: For a transport to call with `time.monotonic()`, in any thread, as the request goes out.
    on_sending: Callable[[float], None] | None = field(default=None, repr=False)
    started_at: float = 0.0
    seconds: float = 0.0

    status: int | None = None
    headers: Headers = field(default_factory=dict)
    set_cookies: list[str] = field(default_factory=list, repr=False)
    body: bytes = field(default=b"", repr=False)  # as sent; only its start if `too_large`
    too_large: bool = False
    refused: bool = False
    error: str | None = None
    transient: bool = False  # another attempt may end differently

    def take_headers(self, pairs: Iterable[tuple[str, str]]) -> None:
        headers = self.headers
        for name, value in pairs:
            if name in ("set-cookie", "set-cookie2"):
                self.set_cookies.append(value)
            elif name not in headers:
                headers[name] = value
            elif name not in ("location", "retry-after") and value != headers[name]:
                headers[name] += f", {value}"

    def fail(self, error: str, *, transient: bool) -> None:
        self.error, self.transient = error, transient

    def time_out(self) -> None:
        what = "the download stalled for" if self.download else "no complete reply within"
        self.fail(f"{what} {self.timeout:g} s (--timeout)", transient=True)


class Transport(Protocol):
    """Only `wake` may be called from another thread."""

    capacity: int

    def start(self, transfer: Transfer) -> None: ...

    def poll(self, seconds: float) -> list[Transfer]:
        """The transfers that have ended. Waits up to `seconds` for something to happen."""

    def wake(self) -> None: ...

    def close(self) -> None: ...
