"""Which workers are wanted, and which Mesos tasks stand for them. Events in, calls out; no I/O."""

from __future__ import annotations

import math
import uuid
from collections.abc import Callable
from dataclasses import dataclass

from pipeline.clusters.mesos.master import Message
from pipeline.clusters.mesos.offers import Needs, Offer

#: Gives the fields of a TaskInfo that run the named worker on this host and port.
Describe = Callable[[str, str, int], Message]

_ENDED = {
    f"TASK_{state}"
    for state in ("FINISHED", "FAILED", "KILLED", "ERROR", "LOST", "DROPPED", "GONE", "UNKNOWN")
} | {"TASK_GONE_BY_OPERATOR"}
_NEVER_RAN = {"TASK_DROPPED", "TASK_LOST", "TASK_UNKNOWN", "TASK_UNREACHABLE"}
_MAX_FAILED_STARTS, _LONGEST_BACKOFF = 4, 30.0
_STAGING_FACTOR = 10  # of the patience, since an image may have to be pulled
_REPEAT_SECONDS = 5.0  # a call may be lost without a word


@dataclass
class _Slot:
    task: str | None = None
    agent: str = ""
    has_joined: bool = False  # the task's worker has reached the Dask scheduler
    ask_at: float = math.inf  # when to reconcile a task that has not been heard of
    start_at: float = -math.inf
    failed_starts: int = 0
    state: str = ""
    join_by: float = math.inf
    shun_until: float = -math.inf  # other agents than `agent` have the first chance
    trouble: str | None = None  # why it does not start, while that is still being tried


class Roster:
    def __init__(
        self,
        needs: Needs,
        role: str,
        describe: Describe,
        patience: float,
        clock: Callable[[], float],
    ) -> None:
        self.calls: list[tuple[str, Message]] = []
        self.scheduler = ""  # its address, for messages
        self._needs, self._role, self._describe = needs, role, describe
        self._patience, self._clock = patience, clock
        self._slots: dict[str, _Slot] = {}
        self._dying: dict[str, float] = {}  # when to repeat each task's KILL
        self._suppressed = False
        self._wanting_since = math.inf
        self._largest: Offer | None = None  # of those that were too small
        self._verdict: str | None = None  # why nothing more is launched

    @property
    def fault(self) -> str | None:
        """Why workers that are wanted do not come."""
        troubles = (slot.trouble for slot in list(self._slots.values()) if slot.trouble)
        known = self._verdict or next(troubles, None)
        if known or self._clock() - self._wanting_since < self._patience:
            return known
        if self._largest:
            return (
                f"Mesos' offers are too small: a worker needs {self._needs}, and the largest "
                f"in {self._patience:g} s had {self._largest}; ask for less"
            )
        return (
            f"Mesos has offered nothing to the role {self._role!r} in {self._patience:g} s; "
            "check that its agents have resources free"
        )

    def want(self, name: str) -> None:
        self._slots.setdefault(name, _Slot())

    def drop(self, name: str) -> None:
        if (slot := self._slots.pop(name, None)) and slot.task:
            self._dying[slot.task] = -math.inf
        if not self._slots:
            self._verdict = None

    def joined(self, name: str) -> None:
        if (slot := self._slots.get(name)) and slot.task:
            slot.has_joined, slot.failed_starts, slot.trouble = True, 0, None

    def left(self, name: str) -> None:
        """Dask has lost this worker, whatever Mesos says of its task."""
        if (slot := self._slots.get(name)) and slot.task and slot.has_joined:
            self._dying[slot.task] = -math.inf
            self._vacate(slot)

    def subscribed(self) -> None:
        """Running tasks are not announced again, and suppression has been reset."""
        self.calls, self._suppressed = [("RECONCILE", {"tasks": []})], False
        self._dying = dict.fromkeys(self._dying, -math.inf)
        for slot in self._slots.values():
            slot.ask_at = -math.inf

    def offered(self, offers: list[Message]) -> None:
        for message in offers:
            offer, tasks = Offer(message, self._needs), []
            due = [name for name in self._due() if not self._shuns(self._slots[name], message)]
            for name in due:
                if not (claim := offer.claim()):
                    break
                tasks.append(self._launch(name, message, *claim))
            answer: Message = {"offer_ids": [message["id"]], "filters": {"refuse_seconds": 1}}
            if tasks:
                self._wanting_since, self._largest = math.inf, None
                answer["operations"] = [{"type": "LAUNCH", "launch": {"task_infos": tasks}}]
            elif due:
                self._largest = max(offer, self._largest or offer, key=_bulk)
            self.calls.append(("ACCEPT" if tasks else "DECLINE", answer))

    def updated(self, status: Message) -> None:
        if "uuid" in status:
            receipt = {key: status[key] for key in ("agent_id", "task_id", "uuid")}
            self.calls.append(("ACKNOWLEDGE", receipt))
        task, state = status["task_id"]["value"], status["state"]
        slot = self._slots.get(name := task.rpartition(".")[0])
        if slot is None or slot.task != task:
            if state in _ENDED or state == "TASK_UNREACHABLE":
                self._dying.pop(task, None)
            else:
                self._dying.setdefault(task, -math.inf)
        elif state in _ENDED or (state == "TASK_UNREACHABLE" and not slot.has_joined):
            slot.failed_starts += not slot.has_joined and state not in _NEVER_RAN
            said = f"{state}: {status.get('message', 'no reason given')}"
            if state == "TASK_ERROR":
                self._verdict = f"Mesos refuses the worker's task ({said})"
            elif slot.failed_starts >= _MAX_FAILED_STARTS:
                slot.trouble = (
                    f"worker {name} ended {slot.failed_starts} times before it reached the "
                    f"scheduler at {self.scheduler} ({said}); "
                    f"see stderr in the sandbox of task {task}"
                )
            self._vacate(slot)
        else:
            if state == "TASK_RUNNING" != slot.state:
                slot.join_by = self._clock() + self._patience
            slot.ask_at, slot.state = math.inf, state

    def tick(self) -> None:
        self._end_laggards()
        now, due = self._clock(), self._due()
        self._wanting_since = min(self._wanting_since, now) if due else math.inf
        if self._suppressed == bool(due):
            self._suppressed = not due
            self.calls.append(("REVIVE" if due else "SUPPRESS", {"roles": [self._role]}))
        for task in [task for task, when in self._dying.items() if when <= now]:
            self._dying[task] = now + _REPEAT_SECONDS
            self.calls.append(("KILL", {"task_id": {"value": task}}))
        unheard = [slot for slot in self._slots.values() if slot.task and slot.ask_at <= now]
        for slot in unheard:
            slot.ask_at = now + _REPEAT_SECONDS
        if unheard:
            tasks = [
                {"task_id": {"value": s.task}, "agent_id": {"value": s.agent}} for s in unheard
            ]
            self.calls.append(("RECONCILE", {"tasks": tasks}))

    def _end_laggards(self) -> None:
        for slot in self._slots.values():
            if slot.task and not slot.has_joined and slot.join_by <= self._clock():
                slot.trouble = (
                    f"task {slot.task} is {slot.state} but has not reached the scheduler in time; "
                    f"check that the agents can connect to {self.scheduler}"
                )
                slot.failed_starts += 1
                self._dying[slot.task] = -math.inf
                self._vacate(slot)

    def _shuns(self, slot: _Slot, offer: Message) -> bool:
        return bool(slot.agent == offer["agent_id"]["value"] and self._clock() < slot.shun_until)

    def _due(self) -> list[str]:
        now, slots = self._clock(), {} if self._verdict else self._slots
        return [name for name, slot in slots.items() if not slot.task and slot.start_at <= now]

    def _launch(self, name: str, offer: Message, resources: list[Message], port: int) -> Message:
        slot = self._slots[name]
        slot.task, slot.agent = f"{name}.{uuid.uuid4().hex[:12]}", offer["agent_id"]["value"]
        slot.ask_at, slot.state = self._clock() + _REPEAT_SECONDS, "TASK_STAGING"
        slot.join_by = self._clock() + _STAGING_FACTOR * self._patience
        task = {"name": name, "task_id": {"value": slot.task}, "agent_id": offer["agent_id"]}
        return task | {"resources": resources} | self._describe(name, offer["hostname"], port)

    def _vacate(self, slot: _Slot) -> None:
        slot.task, slot.has_joined = None, False
        slot.start_at = self._clock() + min(0.5 * 2 ** min(slot.failed_starts, 9), _LONGEST_BACKOFF)
        slot.shun_until = slot.start_at + 1.5 * bool(slot.failed_starts)


def _bulk(offer: Offer) -> tuple[int, int]:
    return offer.size("cpus"), offer.size("mem")
