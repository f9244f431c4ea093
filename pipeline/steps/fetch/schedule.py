"""Which transfer may start now: a line and a pacer for each host."""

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
    line: deque[Transfer] = field(default_factory=deque)
    booked: bool = False


class Schedule:
    def __init__(self, rules: Rules) -> None:
        self.active: dict[Transfer, None] = {}  # the oldest first
        self._rules = rules
        self._hosts: dict[str, _Host] = {}
        self._turns: list[tuple[float, str]] = []  # no host is ready before its turn

    def pacer(self, host: str) -> Pacer:
        return self._host(host).pacer

    def add(self, transfer: Transfer, *, first: bool = False) -> None:
        name = urls.host_of(transfer.url)
        host = self._host(name)
        if first:
            host.line.appendleft(transfer)
        else:
            host.line.append(transfer)
        self._book(name, host)

    def next_turn(self) -> float:
        return self._turns[0][0] if self._turns else math.inf

    def pop(self, now: float) -> Transfer | None:
        """A transfer that the caller must start at once."""
        while self._turns and self._turns[0][0] <= now:
            name = heapq.heappop(self._turns)[1]
            host = self._hosts[name]
            host.booked = False
            if host.line and host.pacer.ready_at() <= now:
                transfer = host.line.popleft()
                host.pacer.start(now)
                transfer.on_sending = host.pacer.note_sending if host.pacer.has_gap() else None
                self.active[transfer] = None
                self._book(name, host)
                return transfer
            self._book(name, host)
        return None

    def finish(self, transfer: Transfer) -> None:
        name = urls.host_of(transfer.url)
        host = self._hosts[name]
        host.pacer.finish()
        del self.active[transfer]
        self._book(name, host)

    def withdraw(
        self, unwanted: Callable[[Transfer], bool], host: str | None = None
    ) -> list[Transfer]:
        """Take transfers that have not started out of one host's line, or out of every line."""
        withdrawn: list[Transfer] = []
        for each in [self._host(host)] if host else self._hosts.values():
            withdrawn += filter(unwanted, each.line)
            each.line = deque(transfer for transfer in each.line if not unwanted(transfer))
        return withdrawn

    def reset(self) -> list[Transfer]:
        """Take up the pace that the rules now give. Returns all that had not started."""
        withdrawn, pace = self.withdraw(lambda _: True), self._rules.orders.pace
        self._turns = []
        for name, host in self._hosts.items():
            host.pacer.gap, host.pacer.slots = pace.delay_of(name), pace.slots_of(name)
            host.booked = False
        return withdrawn

    def _host(self, name: str) -> _Host:
        if name not in self._hosts:
            pace = self._rules.orders.pace
            self._hosts[name] = _Host(Pacer(pace.delay_of(name), pace.slots_of(name)))
        return self._hosts[name]

    def _book(self, name: str, host: _Host) -> None:
        if host.line and not host.booked and (ready := host.pacer.ready_at()) < math.inf:
            host.booked = True
            heapq.heappush(self._turns, (ready, name))
