"""Run a batch's handlers in threads, so that each has a deadline and none holds up the rest."""

from __future__ import annotations

import ctypes
import sys
import threading
import time
import traceback
from collections import deque

from pipeline import tasks
from pipeline.model import Reply
from pipeline.steps.contact import Contact
from pipeline.steps.handling.calling import Caller, Handled

#: Results are handed over at least this often. A handler that takes as long gets company.
_SLICE = 0.4
_MOST_THREADS = 8


class Crew:
    def __init__(
        self, replies: list[Reply], caller: Caller, timeout: float, contact: Contact
    ) -> None:
        self._caller, self._timeout, self._contact = caller, timeout, contact
        self._changed = threading.Condition()  # guards all below
        self._waiting: deque[Reply] = deque()
        self._ended: list[tuple[Reply, Handled | None]] = []
        self._running: dict[int, tuple[Reply, float]] = {}  # and since when, by thread
        self._threads = 0
        for reply in replies:
            if caller.wants(reply):
                self._waiting.append(reply)
            else:
                self._ended.append((reply, None))

    def take(self) -> tuple[list[tuple[Reply, Handled | None]], bool]:
        """What has ended by now, and whether there is more to come."""
        with self._changed:
            now = time.monotonic()
            for thread, (reply, since) in list(self._running.items()):
                if now - since > (timeout := tasks.decode(reply.job.task).timeout or self._timeout):
                    self._abandon(thread, timeout)
            slow = sum(now - since > _SLICE for _, since in self._running.values())
            if self._waiting and self._threads == slow < _MOST_THREADS:
                self._threads += 1
                threading.Thread(target=self._work, name="wavecrawl-handler", daemon=True).start()
            self._changed.wait_for(lambda: not (self._waiting or self._running), _SLICE)
            ended, self._ended = self._ended, []
            return ended, bool(self._waiting or self._running)

    def _work(self) -> None:
        me, handled = threading.get_ident(), None
        while True:
            with self._changed:
                if handled:
                    if me not in self._running:
                        return
                    self._ended.append((self._running.pop(me)[0], handled))
                if not self._waiting or self._contact.ended:
                    self._threads -= 1
                    return self._changed.notify_all()
                self._running[me] = (reply := self._waiting.popleft()), time.monotonic()
            handled = self._caller.call(reply)

    def _abandon(self, thread: int, timeout: float) -> None:
        """The thread ends at its next line of Python; one that is blocked lingers until then."""
        error = f"its handler did not end within {timeout:g} s (--timeout)"
        frame = sys._current_frames().get(thread)
        stack = "".join(traceback.format_stack(frame))
        self._ended.append((self._running.pop(thread)[0], Handled(error=error, traceback=stack)))
        self._threads -= 1
        # Not one that has just returned and waits for the lock: it would never release that.
        if any(each.f_code is Caller.call.__code__ for each, _ in traceback.walk_stack(frame)):
            stop = ctypes.py_object(SystemExit)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), stop)
