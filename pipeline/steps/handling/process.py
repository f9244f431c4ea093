"""The worker's hold on a handler process: start it, talk to it, read its stacks and kill it."""

from __future__ import annotations

import contextlib
import os
import queue
import re
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from typing import Any

from pipeline.core.rules import HandlerCode, Rules
from pipeline.steps.handling import child
from pipeline.steps.handling.messages import Channel, Load, encode

#: Kills its process group when its standard input closes, as it does however the worker ends.
#: The handler process cannot watch for that itself while a handler holds the GIL.
_WATCHDOG = ["/bin/sh", "-c", "read line; kill -s KILL 0"]
#: The longest wait for the stacks of a process, or for the exit status of one that has hung up.
_GRACE_SECONDS = 2.0
_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)


class HandlerProcess:
    """A child that runs handlers. Neither it nor what its handlers start outlives the worker.

    It is started with `subprocess`, because `multiprocessing` refuses children to the daemonic
    worker of a nanny.
    """

    def __init__(self, rules: Rules, code: HandlerCode) -> None:
        self._outbox: queue.SimpleQueue[object] = queue.SimpleQueue()
        with contextlib.ExitStack() as stack:
            self._stacks = stack.enter_context(tempfile.TemporaryFile("a+b"))
            ours, theirs = socket.socketpair()
            stack.enter_context(theirs)
            self._channel = stack.enter_context(contextlib.closing(Channel(ours)))
            self._watchdog = stack.enter_context(
                subprocess.Popen(_WATCHDOG, stdin=subprocess.PIPE, process_group=0)
            )
            fds = theirs.fileno(), self._stacks.fileno()
            self._process = subprocess.Popen(
                # Output is unbuffered, since the process always ends by being killed.
                [sys.executable, "-P", "-u", "-m", child.__name__, *map(str, fds)],
                stdin=subprocess.DEVNULL,
                pass_fds=fds,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                process_group=self._watchdog.pid,
            )
            theirs.close()
            self._resources = stack.pop_all()
        self._sender = threading.Thread(target=self._send_all, name="wavecrawl-send", daemon=True)
        self._sender.start()
        self.send(Load(rules, code))

    def send(self, message: object) -> None:
        """Queue a message. This never blocks, even if the process has stopped reading."""
        self._outbox.put(message)

    def receive(self, timeout: float) -> list[Any]:
        """Return the messages that have arrived, or raise EOFError if the process has ended."""
        has_ended = self._process.poll() is not None  # a fork of it may keep the socket open
        messages = self._channel.receive(timeout)
        if has_ended and not messages:
            raise EOFError
        return messages

    def exit_status(self) -> int:
        """Return the exit status after `receive` has raised EOFError."""
        try:
            return self._process.wait(_GRACE_SECONDS)
        except subprocess.TimeoutExpired:  # a handler has closed the socket
            self._process.kill()
            return self._process.wait()

    def stack_of(self, thread_id: int) -> str | None:
        """Return the traceback of where a thread stands, or stood when the process crashed."""
        if self._process.poll() is None:
            self._stacks.truncate(0)
            self._process.send_signal(child.DUMP_SIGNAL)
        # The main thread comes last, so a blank line follows the frames of every other.
        section = re.compile(rf"hread 0x0*{thread_id:x} .*\n((?:  .*\n)+)\n")
        deadline = time.monotonic() + _GRACE_SECONDS
        while True:
            is_last_look = self._process.poll() is not None or time.monotonic() > deadline
            found = section.search(os.pread(self._stacks.fileno(), 1 << 20, 0).decode("latin-1"))
            if found:
                frames = reversed(_FRAME.findall(found[1]))
                entries = [(file, int(line), function, None) for file, line, function in frames]
                return "".join(traceback.format_list(entries))
            if is_last_look:
                return None
            time.sleep(0.005)

    def kill(self) -> None:
        """End the process and all that it has started, and release what was held for it."""
        if self._watchdog.returncode is not None:  # killed before, so the group's id may be reused
            return
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._watchdog.pid, signal.SIGKILL)
        self._process.kill()  # a handler may have taken it out of the group
        self._process.wait()
        self._outbox.put(None)
        with contextlib.suppress(OSError):
            self._channel.shut_down()
        self._sender.join()
        self._resources.close()

    def _send_all(self) -> None:
        with contextlib.suppress(OSError):  # the process has ended, which `receive` reports
            for message in iter(self._outbox.get, None):
                self._channel.send(encode(message))
