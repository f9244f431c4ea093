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
_HANDOVER_SECONDS = 0.4
#: Deadlines, and the end of the heartbeat, are checked at least this often.
_TICK_SECONDS = 0.05
#: Results gather for this long between two reads, since waking for each costs more than its work.
_GATHERING_SECONDS = 0.005

#: Responses, each with the result of its handler, or with None if it needed no handler.
Results = list[tuple[Response, Handled | None]]


@dataclass
class _Batch:
    pending: int = 0  # the calls that have not ended
    results: Results = field(default_factory=list)  # those that have not been taken


class HandlerPool:
    """Runs the handlers for one crawl on one worker. Their process ends with the heartbeat."""

    def __init__(self, rules: Rules, code: HandlerCode, heartbeat: Heartbeat) -> None:
        """Start the handler process, and raise whatever loading the handlers raises."""
        self._timeout = rules.settings.timeout
        self._heartbeat = heartbeat
        self._changed = threading.Condition()  # guards all below
        self._batches: dict[str, _Batch] = {}
        self._error: BaseException | None = None
        self._supervisor = Supervisor(rules, code)  # first, so that both processes import at once
        try:
            self._caller = Caller(rules, code)
        except BaseException:
            self._supervisor.process.kill()
            raise
        self._thread = threading.Thread(
            target=self._supervise, name="wavecrawl-supervisor", daemon=True
        )
        self._thread.start()

    def add(self, responses: list[Response]) -> str:
        """Queue the responses, and return the name under which to take their results."""
        name = f"batch {uuid.uuid4().hex}"
        batch = _Batch()
        calls = []
        deliver = functools.partial(self._deliver, batch)
        for response in responses:
            if self._caller.wants(response):
                timeout = tasks.decode(response.job.encoded_task).timeout or self._timeout
                calls.append(Call(response, timeout, deliver))
            else:
                batch.results.append((response, None))
        with self._changed:
            batch.pending = len(calls)
            self._batches[name] = batch
            self._supervisor.submit(calls)
        return name

    def take(self, name: str) -> tuple[Results, bool]:
        """Wait briefly for new results of a batch. Return them, and whether more will come."""
        with self._changed:
            batch = self._batches[name]
            deadline = time.monotonic() + PATIENCE
            while batch.pending and time.monotonic() < deadline:
                self._changed.wait_for(lambda: not batch.pending, _HANDOVER_SECONDS)
                if self._error:
                    raise self._error
                if batch.results:
                    break
            results, batch.results = batch.results, []
            if not batch.pending:
                del self._batches[name]
            return results, bool(batch.pending)

    def close(self) -> None:
        """End the heartbeat, and wait until the handler process has gone."""
        self._heartbeat.end()
        self._thread.join()

    def _deliver(self, batch: _Batch, response: Response, handled: Handled) -> None:
        batch.results.append((response, handled))
        batch.pending -= 1
        if not batch.pending:
            self._changed.notify_all()

    def _supervise(self) -> None:
        """Pass the process's messages to the supervisor. `take` raises any error of this thread."""
        supervisor = self._supervisor
        try:
            while not self._heartbeat.ended:
                try:
                    messages = supervisor.process.receive(_TICK_SECONDS)
                except EOFError:
                    with self._changed:
                        supervisor.on_exit()
                else:
                    with self._changed:
                        supervisor.update(messages)
                    if messages:
                        time.sleep(_GATHERING_SECONDS)
        except BaseException as error:
            self._error = error
        finally:
            supervisor.process.kill()
