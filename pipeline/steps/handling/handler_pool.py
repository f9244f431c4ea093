"""Hand batches of responses to the user's handlers, and collect the results as they end.

The handlers run in a child process, so that one that holds the GIL or crashes costs no worker.
"""

from __future__ import annotations

import functools
import threading
import time
import uuid
from dataclasses import dataclass, field

from pipeline.core import tasks
from pipeline.core.messages import Response
from pipeline.core.rules import HandlerCode, Rules
from pipeline.steps.handling.calling import Caller
from pipeline.steps.handling.handled import Handled
from pipeline.steps.handling.supervisor import Call, Supervisor
from pipeline.steps.heartbeat import PATIENCE, Heartbeat

#: Results are handed over at least this often.
_SLICE = 0.4
#: Deadlines, and the end of the session, are checked at least this often.
_TICK = 0.05
#: Results gather for this long between two reads, since waking for each costs more than its work.
_GATHERING = 0.005

Ended = list[tuple[Response, Handled | None]]


@dataclass
class _Batch:
    left: int = 0
    ended: Ended = field(default_factory=list)


class HandlerPool:
    """The handlers of one session. Their process ends when the session does."""

    def __init__(self, rules: Rules, code: HandlerCode, heartbeat: Heartbeat) -> None:
        """Raise whatever loading the handlers raises."""
        self._timeout, self._heartbeat = rules.settings.timeout, heartbeat
        self._changed = threading.Condition()  # guards all below
        self._batches: dict[str, _Batch] = {}
        self._fault: BaseException | None = None
        self._supervisor = Supervisor(rules, code)  # first, so that both processes import at once
        try:
            self._caller = Caller(rules, code)
        except BaseException:
            self._supervisor.process.kill()
            raise
        self._thread = threading.Thread(target=self._supervise, name="wavecrawl-crew", daemon=True)
        self._thread.start()

    def add(self, responses: list[Response]) -> str:
        """Queue the responses, and return the name under which to take their results."""
        batch, name, calls = _Batch(), f"batch {uuid.uuid4().hex}", []
        deliver = functools.partial(self._deliver, batch)
        for response in responses:
            if self._caller.wants(response):
                timeout = tasks.decode(response.job.encoded_task).timeout or self._timeout
                calls.append(Call(response, timeout, deliver))
            else:
                batch.ended.append((response, None))
        with self._changed:
            batch.left, self._batches[name] = len(calls), batch
            self._supervisor.submit(calls)
        return name

    def take(self, name: str) -> tuple[Ended, bool]:
        """Return what of a batch has ended by now, and whether there is more to come."""
        with self._changed:
            batch, deadline = self._batches[name], time.monotonic() + PATIENCE
            while batch.left and time.monotonic() < deadline:
                self._changed.wait_for(lambda: not batch.left, _SLICE)
                if self._fault:
                    raise self._fault
                if batch.ended:
                    break
            ended, batch.ended = batch.ended, []
            if not batch.left:
                del self._batches[name]
            return ended, bool(batch.left)

    def close(self) -> None:
        """End the session's contact, and wait until the handler process has gone."""
        self._heartbeat.end()
        self._thread.join()

    def _deliver(self, batch: _Batch, response: Response, handled: Handled) -> None:
        batch.ended.append((response, handled))
        batch.left -= 1
        if not batch.left:
            self._changed.notify_all()

    def _supervise(self) -> None:
        supervisor = self._supervisor
        try:
            while not self._heartbeat.ended:
                try:
                    messages = supervisor.process.receive(_TICK)
                except EOFError:
                    with self._changed:
                        supervisor.on_exit()
                else:
                    with self._changed:
                        supervisor.update(messages)
                    if messages:
                        time.sleep(_GATHERING)
        except BaseException as fault:
            self._fault = fault
        finally:
            supervisor.process.kill()
