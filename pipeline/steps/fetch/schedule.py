"""Decide which transfer may start now, with a queue and a pacer for each host."""

from __future__ import annotations

import heapq
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from pipeline.core import urls
from pipeline.core.rules import Rules
from pipeline.steps.fetch.pacing import Pacer
from pipeline.steps.fetch.transport import Transfer


@dataclass(slots=True)
class _Host:
    pacer: Pacer
    queue: deque[Transfer] = field(default_factory=deque)
    has_turn: bool = False  # it is in the heap of turns


class Schedule:
    """Gives out each host's transfers in order, and none before the host's pacer allows it."""

    def __init__(self, rules: Rules) -> None:
        self.active: dict[Transfer, None] = {}  # the oldest first
        self._rules = rules
        self._hosts: dict[str, _Host] = {}
        #: A heap of times and hosts. No host is ready before its turn, but one may be later.
        self._turns: list[tuple[float, str]] = []

    def pacer(self, host: str) -> Pacer:
        return self._host(host).pacer

    def add(self, transfer: Transfer, *, first: bool = False) -> None:
        """Queue a transfer behind the others of its host, or ahead of them if `first`."""
        name = urls.host_of(transfer.url)
        host = self._host(name)
        if first:
            host.queue.appendleft(transfer)
        else:
            host.queue.append(transfer)
        self._give_turn(name, host)

    def next_turn(self) -> float:
        """Return the earliest time at which `pop` may have a transfer."""
        return self._turns[0][0] if self._turns else math.inf

    def pop(self, now: float) -> Transfer | None:
        """Return a transfer that the caller must start at once, or None if none may start."""
        while self._turns and self._turns[0][0] <= now:
            name = heapq.heappop(self._turns)[1]
            host = self._hosts[name]
            host.has_turn = False
            if host.queue and host.pacer.ready_at() <= now:
                transfer = host.queue.popleft()
                host.pacer.start(now)
                transfer.on_sending = host.pacer.note_sending if host.pacer.has_gap() else None
                self.active[transfer] = None
                self._give_turn(name, host)
                return transfer
            self._give_turn(name, host)
        return None

    def finish(self, transfer: Transfer) -> None:
        """Free the slot of a transfer that has ended."""
        name = urls.host_of(transfer.url)
        host = self._hosts[name]
        host.pacer.finish()
        del self.active[transfer]
        self._give_turn(name, host)

    def withdraw(
        self, unwanted: Callable[[Transfer], bool], host: str | None = None
    ) -> list[Transfer]:
        """Take transfers that have not started out of one host's queue, or out of every queue."""
        withdrawn: list[Transfer] = []
        for each in [self._host(host)] if host else self._hosts.values():
            withdrawn += filter(unwanted, each.queue)
            each.queue = deque(transfer for transfer in each.queue if not unwanted(transfer))
        return withdrawn

    def forget(self, name: str) -> bool:
        """Drop a host unless it has a transfer, and say whether it is gone."""
        host = self._hosts.get(name)
        if host and (host.queue or host.has_turn or host.pacer.active):
            return False
        self._hosts.pop(name, None)
        return True

    def reset(self) -> list[Transfer]:
        """Take up the pace that the rules now give, and return all that had not started."""
        withdrawn = self.withdraw(lambda _: True)
        pace = self._rules.orders.pace
        self._turns = []
        for name, host in self._hosts.items():
            host.pacer.gap = pace.delay_of(name)
            host.pacer.slots = pace.slots_of(name)
            host.has_turn = False
        return withdrawn

    def _host(self, name: str) -> _Host:
        if name not in self._hosts:
            pace = self._rules.orders.pace
            self._hosts[name] = _Host(Pacer(pace.delay_of(name), pace.slots_of(name)))
        return self._hosts[name]

    def _give_turn(self, name: str, host: _Host) -> None:
        """Give a host a turn, if it has none, a transfer waits, and a slot is free."""
        if host.has_turn or not host.queue:
            return
        ready = host.pacer.ready_at()
        if ready < math.inf:
            host.has_turn = True
            heapq.heappush(self._turns, (ready, name))
