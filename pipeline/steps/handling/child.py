"""The program of the handler process, which calls handlers in threads and reports to its worker.

It keeps no deadline itself, because a handler that holds the GIL stops every thread here.
"""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import os
import signal
import socket
import sys
import threading
import time
import traceback
from collections import deque
from typing import TYPE_CHECKING

from pipeline.core.startup import settle
from pipeline.steps.handling import output
from pipeline.steps.handling.handled import Handled
from pipeline.steps.handling.messages import (
    Alive,
    Channel,
    Drain,
    Finished,
    Load,
    Printed,
    Run,
    Started,
    encode,
)

if TYPE_CHECKING:
    from pipeline.core.messages import Response
    from pipeline.steps.handling.calling import Caller

#: On this signal the process writes the stacks of its threads, which needs no GIL.
DUMP_SIGNAL = signal.SIGUSR2
#: Another thread starts when every running handler has taken this many seconds.
_SLOW_SECONDS = 0.4
_MAX_THREADS = 8
_HEARTBEAT_INTERVAL = 0.1


class HandlerThreads:
    """Runs queued calls in as few threads as it takes to get past slow handlers.

    More threads than that would only compete for the GIL.
    """

    def __init__(self, caller: Caller, channel: Channel) -> None:
        self._caller = caller
        self._channel = channel
        self._lock = threading.Lock()  # guards all below
        self._waiting: deque[tuple[int, Response]] = deque()
        self._started_at: dict[int, float] = {}  # by thread
        self._threads = 0

    def add(self, responses: dict[int, Response]) -> None:
        with self._lock:
            self._waiting.extend(responses.items())

    def drop_waiting(self) -> None:
        with self._lock:
            self._waiting.clear()

    def grow(self) -> None:
        """Start a thread if calls are waiting and every thread is held up by a slow handler."""
        with self._lock:
            are_all_slow = self._count_slow() == self._threads
            if self._waiting and are_all_slow and self._threads < _MAX_THREADS:
                self._threads += 1
                threading.Thread(target=self._work, name="wavecrawl-handler", daemon=True).start()

    def _count_slow(self) -> int:
        now = time.monotonic()
        return sum(now - since > _SLOW_SECONDS for since in self._started_at.values())

    def _work(self) -> None:
        thread_id = threading.get_ident()
        result = b""  # it goes out with the start of the next call, which saves a write
        with contextlib.suppress(ConnectionError):  # the worker has gone; `main` sees that too
            while call := self._next_call(thread_id):
                call_id, response = call
                self._channel.send(result + encode(Started(call_id, thread_id)))
                result = self._call(call_id, response)
            self._channel.send(result)

    def _next_call(self, thread_id: int) -> tuple[int, Response] | None:
        """Return this thread's next call, or None if the thread is no longer needed."""
        with self._lock:
            now = time.monotonic()
            since = self._started_at.pop(thread_id, None)
            was_quick = since is not None and now - since < _SLOW_SECONDS
            is_spare = was_quick and self._threads - self._count_slow() > 1
            if is_spare or not self._waiting:
                self._threads -= 1
                return None
            self._started_at[thread_id] = now
            return self._waiting.popleft()

    def _call(self, call_id: int, response: Response) -> bytes:
        """Return the encoded result of a call. A result that cannot be pickled fails its task."""
        try:
            with output.sent_to(lambda line: self._channel.send(encode(Printed(call_id, line)))):
                return encode(Finished(call_id, self._caller.call(response)))
        except BaseException as error:
            reason = f"its handler's result cannot be passed on: {type(error).__name__}: {error}"
            return encode(Finished(call_id, Handled(error=reason)))


def _serve(channel: Channel) -> None:
    """Act on the worker's messages, and send it a heartbeat at least every interval."""
    gc.disable()  # imports are faster without it, and `settle` turns it on again
    from pipeline.steps.handling.calling import Caller

    settle()
    threads: HandlerThreads | None = None
    last_time, last_cpu = time.monotonic(), time.process_time()
    while True:
        for message in channel.receive(_HEARTBEAT_INTERVAL):
            if isinstance(message, Load):
                output.install(verbose=message.rules.settings.verbose)
                threads = HandlerThreads(Caller(message.rules, message.code), channel)
                last_time, last_cpu = time.monotonic(), time.process_time()
            elif threads and isinstance(message, Run):
                threads.add(message.responses)
            elif threads and isinstance(message, Drain):
                threads.drop_waiting()
        now, cpu = time.monotonic(), time.process_time()
        # This thread wakes late if a handler holds the GIL, even one that uses no CPU.
        lateness = now - last_time - _HEARTBEAT_INTERVAL
        channel.send(encode(Alive(max(cpu - last_cpu, lateness))))
        last_time, last_cpu = now, cpu
        if threads:
            threads.grow()


def main(socket_fd: int, stacks_fd: int) -> None:
    """Serve the worker at the other end of the socket until it closes that."""
    for fd in (socket_fd, stacks_fd):
        os.set_inheritable(fd, False)
    faulthandler.enable(stacks_fd)
    faulthandler.register(DUMP_SIGNAL, stacks_fd)
    try:
        _serve(Channel(socket.socket(fileno=socket_fd)))
    except (EOFError, ConnectionError):
        os._exit(0)
    except BaseException:
        traceback.print_exc(file=sys.__stderr__)
        os._exit(1)  # without waiting for threads that handlers have started


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
