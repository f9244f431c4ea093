"""Run handlers in threads, so that each has a deadline and none holds up the rest."""

from __future__ import annotations

import ctypes
import sys
import threading
import time
import traceback
import uuid
from collections import deque
from dataclasses import dataclass, field

from pipeline import tasks
from pipeline.model import Reply
from pipeline.steps.contact import PATIENCE, Contact
from pipeline.steps.handling.calling import Caller
from pipeline.steps.handling.handled import Handled

#: Results are handed over at least this often. A handler that takes as long gets company.
_SLICE = 0.4
_MOST_THREADS = 8


Ended = list[tuple[Reply, Handled | None]]


@dataclass
class _Batch:
    left: int = 0
    ended: Ended = field(default_factory=list)


class Crew:
    """One for a worker. More threads than it takes to get past slow handlers only slow Python."""

    def __init__(self, caller: Caller, timeout: float, contact: Contact) -> None:
        self._caller, self._timeout, self._contact = caller, timeout, contact
        self._changed = threading.Condition()  # guards all below
        self._batches: dict[str, _Batch] = {}
        self._waiting: deque[tuple[_Batch, Reply]] = deque()
        self._running: dict[int, tuple[_Batch, Reply, float]] = {}  # and since when, by thread
        self._threads = 0

    def add(self, replies: list[Reply]) -> str:
        """Returns the name under which to take their results."""
        batch, name, wanted = _Batch(), f"batch {uuid.uuid4().hex}", []
        for reply in replies:
            if self._caller.wants(reply):
                wanted.append((batch, reply))
            else:
                batch.ended.append((reply, None))
        with self._changed:
            batch.left, self._batches[name] = len(wanted), batch
            self._waiting += wanted
        return name

    def take(self, name: str) -> tuple[Ended, bool]:
        """What of a batch has ended by now, and whether there is more to come."""
        with self._changed:
            batch, deadline = self._batches[name], time.monotonic() + PATIENCE
            while batch.left and time.monotonic() < deadline:
                self._supervise()
                self._changed.wait_for(lambda: not batch.left, _SLICE)
                if batch.ended:
                    break
            ended, batch.ended = batch.ended, []
            if not batch.left:
                del self._batches[name]
            return ended, bool(batch.left)

    def _supervise(self) -> None:
        now = time.monotonic()
        for thread, (_, reply, since) in list(self._running.items()):
            if now - since > (timeout := tasks.decode(reply.job.task).timeout or self._timeout):
                self._abandon(thread, timeout)
        if self._waiting and self._threads == self._slow() < _MOST_THREADS:
            self._threads += 1
            threading.Thread(target=self._work, name="wavecrawl-handler", daemon=True).start()

    def _slow(self) -> int:
        return sum(time.monotonic() - since > _SLICE for _, _, since in self._running.values())

    def _work(self) -> None:
        me, handled, is_spare = threading.get_ident(), None, False
        while True:
            with self._changed:
                if handled:
                    if me not in self._running:
                        return
                    was_quick = time.monotonic() - self._running[me][2] < _SLICE
                    self._end(me, handled)
                    is_spare = was_quick and self._threads - self._slow() > 1
                if is_spare or not self._waiting or self._contact.ended:
                    self._threads -= 1
                    return
                batch, reply = self._waiting.popleft()
                self._running[me] = batch, reply, time.monotonic()
            handled = self._caller.call(reply)

    def _end(self, thread: int, handled: Handled) -> None:
        batch, reply, _ = self._running.pop(thread)
        batch.ended.append((reply, handled))
        batch.left -= 1
        if not batch.left:
            self._changed.notify_all()

    def _abandon(self, thread: int, timeout: float) -> None:
        """The thread ends at its next line of Python; one that is blocked lingers until then."""
        error = f"its handler did not end within {timeout:g} s (--timeout)"
        frame = sys._current_frames().get(thread)
        stack = "".join(traceback.format_stack(frame))
        self._end(thread, Handled(error=error, traceback=stack))
        self._threads -= 1
        # Not one that has just returned and waits for the lock: it would never release that.
        if any(each.f_code is Caller.call.__code__ for each, _ in traceback.walk_stack(frame)):
            stop = ctypes.py_object(SystemExit)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), stop)
