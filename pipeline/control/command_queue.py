"""Where a driver meets those who watch and steer it from other threads."""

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


@dataclass(frozen=True)
class Request:
    """A command whose arguments have been checked. Its answer is a sentence."""

    name: str
    arguments: dict[str, Any]
    answer: Future[str] = field(default_factory=Future)


class CommandQueue:
    """The driver replaces `view` each second, so looking at it costs the crawl nothing."""

    def __init__(self, folder: str) -> None:
        self.view: View = {
            "folder": folder,
            "state": "starting",
            "ended": False,
            "error": None,
            "dashboard": None,
            "seconds": 0,
            "counts": dict.fromkeys(("done", "failed", "waiting", "left_out", "to_render"), 0),
            "totals": dict.fromkeys(("pages", "bytes", "errors", "renders"), 0),
            "rate": dict.fromkeys(("pages", "bytes", "errors", "renders"), 0),
            "settings": {},
            "host_count": 0,
            "requests": 0,
            **{name: [] for name in ("rates", "rules", "hosts", "steps", "in_flight", "workers")},
            **{name: [] for name in ("events", "errors", "screenshots")},
        }
        self.screenshots: dict[str, bytes] = {}  # those of the view, by id
        self.page: str | None = None  # the control page's URL, with its token
        self.opened = threading.Event()  # the folder can be read, or the run has failed
        self._lock = threading.Lock()
        self._unanswered: list[Request] = []
        self._new: list[Request] = []
        self._is_closed = False

    def update(self, **members: Any) -> None:
        self.view = self.view | members

    @contextlib.contextmanager
    def attending(self) -> Iterator[None]:
        """Around a whole run, to tell how it has ended."""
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
        with self._lock:
            if self._is_closed:
                _turn_down(request)
            else:
                self._unanswered = [each for each in self._unanswered if not each.answer.done()]
                self._unanswered.append(request)
                self._new.append(request)
        return request.answer

    def take(self) -> list[Request]:
        with self._lock:
            new, self._new = self._new, []
        return new

    def close(self) -> None:
        """The driver takes no more requests."""
        with self._lock:
            self._is_closed = True
            for request in self._unanswered:
                if not request.answer.done():
                    _turn_down(request)


def _turn_down(request: Request) -> None:
    if request.name == "stop":
        request.answer.set_result("The crawl has ended.")
    else:
        message = "the crawl has ended; run it again to go on, with --serve to keep it up"
        request.answer.set_exception(WavecrawlError(message))
