"""Keep handlers to their deadlines, and find the one to blame when their process hangs or dies.

A thread cannot be stopped, so the process is replaced once a handler in it is overdue. It first
drains: it starts no further call, and those under way may end. A call fails only if it is
surely to blame. Any other call that is cut short runs again alone, where nothing can cut it short
a second time.
"""

from __future__ import annotations

import itertools
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from pipeline.core.errors import WavecrawlError
from pipeline.core.exits import describe_exit
from pipeline.core.messages import Output, Response
from pipeline.core.rules import HandlerCode, Rules
from pipeline.core.secrets import redact
from pipeline.steps.handling.handled import Handled
from pipeline.steps.handling.messages import Alive, Drain, Finished, Printed, Run, Started
from pipeline.steps.handling.process import HandlerProcess

#: Calls go to the process in messages of this many, and it holds at most two such messages.
_CALLS_PER_MESSAGE = 64
#: An overdue call runs again alone if others may have taken this share of its time.
_MAX_CONTENDED_SHARE = 0.1
#: A draining process that is silent for this many seconds has its GIL held, and is not waited for.
_MAX_SILENCE_DRAINING = 1.0
#: A process that is silent for this many seconds while no handler runs is taken to be hung.
_MAX_SILENCE_IDLE = 120.0
_MAX_FAILED_STARTS = 5


@dataclass(eq=False)
class Call:
    """A response on its way to a handler. `deliver` gets the result exactly once."""

    response: Response = field(repr=False)
    timeout: float
    deliver: Callable[[Response, Handled], None]
    runs_alone: bool = False
    output: list[Output] = field(default_factory=list, repr=False)  # of its latest attempt


@dataclass
class _Attempt:
    """A call whose handler has started and has not returned."""

    thread_id: int
    deadline: float
    is_overdue: bool = False
    #: Whether another handler has run at any moment since the last heartbeat.
    has_company: bool = False
    #: For how long the process was busy while this handler had company.
    contended_seconds: float = 0.0


class Supervisor:
    """Runs calls in a handler process, and replaces the process as needed. It is not thread-safe.

    Every call that is submitted is in `_waiting`, `_suspects` or `_sent` until it is delivered.
    """

    def __init__(self, rules: Rules, code: HandlerCode) -> None:
        self._rules, self._code = rules, code
        self._call_ids = itertools.count()
        self._waiting: deque[Call] = deque()
        self._suspects: deque[Call] = deque()  # each of these runs alone
        self._sent: dict[int, Call] = {}
        self._attempts: dict[int, _Attempt] = {}
        self._is_draining = False
        self._failed_starts = 0
        self._last_heartbeat = time.monotonic()
        self.process = HandlerProcess(rules, code)

    def submit(self, calls: list[Call]) -> None:
        self._waiting += calls
        self._dispatch()

    def update(self, messages: list[object]) -> None:
        """Take in what the process has sent, which may be nothing, and act on the deadlines."""
        for message in messages:
            if isinstance(message, Started):
                self._on_started(message)
            elif isinstance(message, Finished):
                self._on_finished(message)
            elif isinstance(message, Printed):
                self._on_printed(message)
            elif isinstance(message, Alive):
                self._on_heartbeat(message)
        now = time.monotonic()
        silence = now - self._last_heartbeat
        for call_id, attempt in self._attempts.items():
            if now > attempt.deadline and not attempt.is_overdue:
                self._on_overdue(call_id, attempt, silence)
        if self._is_draining:
            has_drained = all(attempt.is_overdue for attempt in self._attempts.values())
            if has_drained or silence > _MAX_SILENCE_DRAINING:
                self._replace_process()
        elif not self._attempts and silence > _MAX_SILENCE_IDLE:
            self._count_failed_start(f"was silent for {_MAX_SILENCE_IDLE:g} s")
            self._replace_process()
        self._dispatch()

    def on_exit(self) -> None:
        """Replace a process that has died.

        One death proves nothing, since the process may have been killed from outside. A call
        fails only if the process dies again when it runs alone.
        """
        ending = describe_exit(self.process.exit_status())
        if not self._attempts:
            self._count_failed_start(ending)
        for call_id, attempt in self._attempts.items():
            if call_id in self._sent and self._sent[call_id].runs_alone:
                self._fail(call_id, attempt, f"its handler ended its own process, which {ending}")
        self._replace_process()
        self._dispatch()

    def _dispatch(self) -> None:
        if self._is_draining or any(call.runs_alone for call in self._sent.values()):
            return
        if self._suspects:  # only a replacement makes these, so the process is empty
            self._send([self._suspects.popleft()])
            return
        while self._waiting and len(self._sent) <= _CALLS_PER_MESSAGE:
            count = min(len(self._waiting), _CALLS_PER_MESSAGE)
            self._send([self._waiting.popleft() for _ in range(count)])

    def _send(self, calls: list[Call]) -> None:
        by_id = {next(self._call_ids): call for call in calls}
        self._sent.update(by_id)
        self.process.send(Run({call_id: call.response for call_id, call in by_id.items()}))

    def _on_started(self, message: Started) -> None:
        deadline = time.monotonic() + self._sent[message.call_id].timeout
        self._attempts[message.call_id] = _Attempt(message.thread_id, deadline)
        self._sent[message.call_id].output.clear()
        self._failed_starts = 0
        if len(self._attempts) > 1:
            for attempt in self._attempts.values():
                attempt.has_company = True

    def _on_printed(self, message: Printed) -> None:
        if call := self._sent.get(message.call_id):
            text = redact(message.output.text, self._code.secret_words)
            call.output.append(message.output._replace(text=text))

    def _on_finished(self, message: Finished) -> None:
        del self._attempts[message.call_id]
        call = self._sent.pop(message.call_id, None)
        if call:  # otherwise it has already failed as overdue
            message.handled.output = call.output
            call.deliver(call.response, message.handled)

    def _on_heartbeat(self, message: Alive) -> None:
        self._last_heartbeat = time.monotonic()
        if not self._sent:  # the process is sound, and a later death is no failed start
            self._failed_starts = 0
        for attempt in self._attempts.values():
            if attempt.has_company:
                attempt.contended_seconds += message.busy_seconds
            attempt.has_company = len(self._attempts) > 1

    def _on_overdue(self, call_id: int, attempt: _Attempt, silence: float) -> None:
        """Begin to drain, and fail the call unless other handlers may have taken its time."""
        attempt.is_overdue = True
        if not self._is_draining:
            self._is_draining = True
            self.process.send(Drain())
        timeout = self._sent[call_id].timeout
        contended = attempt.contended_seconds + (silence if attempt.has_company else 0)
        if contended <= _MAX_CONTENDED_SHARE * timeout:
            error = f"its handler did not end within {timeout:g} s (--timeout)"
            self._fail(call_id, attempt, error)

    def _fail(self, call_id: int, attempt: _Attempt, error: str) -> None:
        call = self._sent.pop(call_id)
        stack = self.process.stack_of(attempt.thread_id)
        call.deliver(call.response, Handled(output=call.output, error=error, traceback=stack))

    def _count_failed_start(self, ending: str) -> None:
        self._failed_starts += 1
        if self._failed_starts >= _MAX_FAILED_STARTS:
            raise WavecrawlError(f"the process that runs the handlers does not start: it {ending}")

    def _replace_process(self) -> None:
        """Kill the process, and queue its calls again. Those that had started will run alone."""
        self.process.kill()
        for call_id, call in reversed(self._sent.items()):
            call.runs_alone = call.runs_alone or call_id in self._attempts
            queue = self._suspects if call.runs_alone else self._waiting
            queue.appendleft(call)
        self._sent.clear()
        self._attempts.clear()
        self._is_draining = False
        self._last_heartbeat = time.monotonic()
        self.process = HandlerProcess(self._rules, self._code)
