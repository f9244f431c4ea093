"""Decide which Mesos tasks to launch and to kill, so that each wanted worker has one."""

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
#: In these, the master has only lost track of the agent. Dask knows whether the worker lives.
_OUT_OF_TOUCH = {"TASK_UNKNOWN", "TASK_UNREACHABLE"}
_MAX_FAILED_STARTS = 4
_MAX_BACKOFF = 30.0
_AVOID_SECONDS = 1.5  # how long other agents have the first chance after a failed start
_STAGING_FACTOR = 10  # of the patience, since an image may have to be pulled
_REPEAT_SECONDS = 5.0  # a call may be lost without a word


@dataclass
class _Slot:
    """One wanted worker, and the Mesos task that stands for it at present."""

    task_id: str | None = None
    agent: str = ""
    has_joined: bool = False  # the task's worker has reached the Dask scheduler
    reconcile_at: float = math.inf  # when to reconcile a task that has not been heard of
    start_at: float = -math.inf
    failed_starts: int = 0
    state: str = ""
    join_by: float = math.inf
    avoid_until: float = -math.inf  # other agents than `agent` have the first chance
    error: str | None = None  # why it does not start, while that is still being tried


class Roster:
    """The state of the framework, which turns events into calls for the master.

    It does no I/O: its owner passes the events in, and sends what gathers in `calls`. A wanted
    worker has at most one task, and any other task is killed until Mesos says that it has ended.
    """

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
        self._needs = needs
        self._role = role
        self._describe = describe
        self._patience = patience
        self._clock = clock
        self._slots: dict[str, _Slot] = {}
        self._kill_at: dict[str, float] = {}  # when to repeat each task's KILL
        self._suppressed = False
        self._wanting_since = math.inf
        self._largest: Offer | None = None  # of those that were too small
        self._fatal_error: str | None = None  # why nothing more is launched

    @property
    def error(self) -> str | None:
        """The reason why workers that are wanted do not come, or None."""
        errors = (slot.error for slot in list(self._slots.values()) if slot.error)
        known = self._fatal_error or next(errors, None)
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
        slot = self._slots.pop(name, None)
        if slot and slot.task_id:
            self._kill_at[slot.task_id] = -math.inf
        if not self._slots:
            self._fatal_error = None

    def joined(self, name: str) -> None:
        """Note that a worker has reached the Dask scheduler."""
        slot = self._slots.get(name)
        if slot and slot.task_id:
            slot.has_joined = True
            slot.failed_starts = 0
            slot.error = None

    def left(self, name: str) -> None:
        """Replace a worker that Dask has lost, whatever Mesos says of its task."""
        slot = self._slots.get(name)
        if slot and slot.task_id and slot.has_joined:
            self._kill_at[slot.task_id] = -math.inf
            self._vacate(slot)

    def subscribed(self) -> None:
        """Ask about all tasks, since a new subscription is not told of those that run."""
        self.calls = [("RECONCILE", {"tasks": []})]
        self._suppressed = False  # subscribing has reset this
        self._kill_at = dict.fromkeys(self._kill_at, -math.inf)
        for slot in self._slots.values():
            slot.reconcile_at = -math.inf

    def offered(self, offers: list[Message]) -> None:
        """Answer each offer, by launching the workers that are due and fit, or by declining."""
        for message in offers:
            offer = Offer(message, self._needs)
            tasks = []
            due = [name for name in self._due() if not self._avoids(self._slots[name], message)]
            for name in due:
                claim = offer.claim()
                if not claim:
                    break
                tasks.append(self._launch(name, message, *claim))
            answer: Message = {"offer_ids": [message["id"]], "filters": {"refuse_seconds": 1}}
            if tasks:
                self._wanting_since, self._largest = math.inf, None
                answer["operations"] = [{"type": "LAUNCH", "launch": {"task_infos": tasks}}]
            elif due:
                self._largest = max(offer, self._largest or offer, key=_offer_size)
            self.calls.append(("ACCEPT" if tasks else "DECLINE", answer))

    def updated(self, status: Message) -> None:
        """Acknowledge a task's status update, and act on it."""
        if "uuid" in status:
            receipt = {key: status[key] for key in ("agent_id", "task_id", "uuid")}
            self.calls.append(("ACKNOWLEDGE", receipt))
        task_id = status["task_id"]["value"]
        state = status["state"]
        name = task_id.rpartition(".")[0]
        slot = self._slots.get(name)
        has_ended = state in _ENDED or state == "TASK_UNREACHABLE"
        if slot is None or slot.task_id != task_id:
            if has_ended:
                self._kill_at.pop(task_id, None)
            else:
                self._kill_at.setdefault(task_id, -math.inf)
        elif has_ended and not (slot.has_joined and state in _OUT_OF_TOUCH):
            if not slot.has_joined and state not in _NEVER_RAN:
                slot.failed_starts += 1
            reason = f"{state}: {status.get('message', 'no reason given')}"
            if state == "TASK_ERROR":
                self._fatal_error = f"Mesos refuses the worker's task ({reason})"
            elif slot.failed_starts >= _MAX_FAILED_STARTS:
                slot.error = (
                    f"worker {name} ended {slot.failed_starts} times before it reached the "
                    f"scheduler at {self.scheduler} ({reason}); "
                    f"see stderr in the sandbox of task {task_id}"
                )
            self._vacate(slot)
        else:
            if state == "TASK_RUNNING" and slot.state != "TASK_RUNNING":
                slot.join_by = self._clock() + self._patience
            slot.reconcile_at = math.inf
            slot.state = state

    def tick(self) -> None:
        """Make the calls that time has made due."""
        self._kill_late_tasks()
        now = self._clock()
        due = self._due()
        self._wanting_since = min(self._wanting_since, now) if due else math.inf
        should_suppress = not due
        if self._suppressed != should_suppress:
            self._suppressed = should_suppress
            self.calls.append(("REVIVE" if due else "SUPPRESS", {"roles": [self._role]}))
        for task_id in [each for each, when in self._kill_at.items() if when <= now]:
            self._kill_at[task_id] = now + _REPEAT_SECONDS
            self.calls.append(("KILL", {"task_id": {"value": task_id}}))
        unheard = [
            slot for slot in self._slots.values() if slot.task_id and slot.reconcile_at <= now
        ]
        for slot in unheard:
            slot.reconcile_at = now + _REPEAT_SECONDS
        if unheard:
            tasks = [
                {"task_id": {"value": s.task_id}, "agent_id": {"value": s.agent}} for s in unheard
            ]
            self.calls.append(("RECONCILE", {"tasks": tasks}))

    def _kill_late_tasks(self) -> None:
        for slot in self._slots.values():
            if slot.task_id and not slot.has_joined and slot.join_by <= self._clock():
                slot.error = (
                    f"task {slot.task_id} is {slot.state} but has not reached the scheduler "
                    f"in time; check that the agents can connect to {self.scheduler}"
                )
                slot.failed_starts += 1
                self._kill_at[slot.task_id] = -math.inf
                self._vacate(slot)

    def _avoids(self, slot: _Slot, offer: Message) -> bool:
        return bool(slot.agent == offer["agent_id"]["value"] and self._clock() < slot.avoid_until)

    def _due(self) -> list[str]:
        """Return the names of the workers for which a task should be launched now."""
        if self._fatal_error:
            return []
        now = self._clock()
        return [
            name for name, slot in self._slots.items() if not slot.task_id and slot.start_at <= now
        ]

    def _launch(self, name: str, offer: Message, resources: list[Message], port: int) -> Message:
        slot = self._slots[name]
        slot.task_id = f"{name}.{uuid.uuid4().hex[:12]}"
        slot.agent = offer["agent_id"]["value"]
        slot.state = "TASK_STAGING"
        slot.reconcile_at = self._clock() + _REPEAT_SECONDS
        slot.join_by = self._clock() + _STAGING_FACTOR * self._patience
        task = {"name": name, "task_id": {"value": slot.task_id}, "agent_id": offer["agent_id"]}
        return task | {"resources": resources} | self._describe(name, offer["hostname"], port)

    def _vacate(self, slot: _Slot) -> None:
        """Forget a slot's task, and set when its next one may be launched."""
        slot.task_id = None
        slot.has_joined = False
        slot.start_at = self._clock() + min(0.5 * 2 ** min(slot.failed_starts, 9), _MAX_BACKOFF)
        slot.avoid_until = slot.start_at + (_AVOID_SECONDS if slot.failed_starts else 0)


def _offer_size(offer: Offer) -> tuple[int, int]:
    return offer.size("cpus"), offer.size("mem")
