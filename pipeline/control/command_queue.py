"""Pass commands from other threads to the driver, and the driver's view back to them."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from pipeline.core.errors import WavecrawlError
from pipeline.core.logs import printable
from pipeline.core.progress import View

_COUNTS = ("done", "failed", "skipped", "waiting", "running", "left_out", "rendered", "to_render")


class EndedError(WavecrawlError):
    """The run has ended before it could carry out a command."""


@dataclass(frozen=True)
class Request:
    """A command whose arguments have been checked. Its answer is a sentence."""

    name: str
    arguments: dict[str, Any]
    answer: Future[str] = field(default_factory=Future)


class CommandQueue:
    """The one object that the driver shares with the threads that watch and steer it.

    Every request gets an answer, from the driver or as the queue closes. The driver replaces `view`
    each second and never changes it in place, so a reader needs no lock and costs it nothing.
    """

    def __init__(self, folder: str) -> None:
        self.view: View = {
            "folder": folder,
            "state": "starting",
            "ended": False,
            "error": None,
            "summary": None,
            "restart": False,
            "is_in_history": False,
            "stays_up": False,
            "dashboard": None,
            "seconds": 0,
            "counts": dict.fromkeys(_COUNTS, 0),
            "totals": dict.fromkeys(("pages", "bytes", "errors", "renders"), 0),
            "rate": dict.fromkeys(("pages", "bytes", "errors", "renders"), 0),
            "settings": {},
            "host_count": 0,
            "requests": 0,
            "rates": [],
            "rules": [],
            "traps": [],
            "hosts": [],
            "steps": [],
            "in_flight": [],
            "workers": [],
            "events": [],
            "errors": [],
            "screenshots": [],
        }
        self.screenshots: dict[str, bytes] = {}  # those of the view, by id
        self.page: str | None = None  # the control page's URL, with its token
        self.opened = threading.Event()  # set once the folder can be read, or the run has failed
        self._lock = threading.Lock()
        self._unanswered: list[Request] = []
        self._new: list[Request] = []
        self._is_closed = False

    def update(self, **members: Any) -> None:
        """Replace the view with one in which these members are new."""
        self.view = self.view | members

    @contextlib.contextmanager
    def tracking_run(self) -> Iterator[None]:
        """Wrap a whole run, so that the view says how it has ended and the queue is closed."""
        try:
            yield
        except BaseException as error:
            self.update(state="stopped by an error", error=printable(str(error)) or repr(error))
            raise
        finally:
            self.update(ended=True)
            self.close()
            self.opened.set()

    def ask(self, request: Request) -> Future[str]:
        """Queue a request for the driver, and return the future of its answer."""
        with self._lock:
            if self._is_closed:
                _answer_as_ended(request)
            else:
                self._unanswered = [each for each in self._unanswered if not each.answer.done()]
                self._unanswered.append(request)
                self._new.append(request)
        return request.answer

    def take(self) -> list[Request]:
        """Return the requests that have come since the last call. The caller must answer them."""
        with self._lock:
            new = self._new
            self._new = []
        return new

    def close(self) -> None:
        """Answer the open requests, and all later ones, by saying that the crawl has ended."""
        with self._lock:
            self._is_closed = True
            for request in self._unanswered:
                if not request.answer.done():
                    _answer_as_ended(request)


def _answer_as_ended(request: Request) -> None:
    if request.name == "stop":
        request.answer.set_result("The crawl has ended.")
    else:
        message = "the crawl has ended; run it again to go on, with --serve to keep it up"
        request.answer.set_exception(EndedError(message))
