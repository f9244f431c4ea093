"""Cut workers' resources out of an offer."""

from __future__ import annotations

import random
from dataclasses import dataclass

from pipeline.clusters.mesos.master import Message


@dataclass(frozen=True)
class Needs:
    """The resources that one worker takes."""

    cpus: float
    mebibytes: float
    ports: range  # of which a worker takes one

    def __str__(self) -> str:
        limited = len(self.ports) < 65535
        port = f"a port from {self.ports[0]} to {self.ports[-1]}" if limited else "a port"
        return f"{self.cpus:g} cpus, {self.mebibytes:g} MiB and {port}"


class Offer:
    """What is left of one Mesos offer as workers claim parts of it.

    An offer may list one resource in several entries, reserved and not. Mesos accepts a claim only
    if that repeats the role and the reservation of each entry that it takes from.
    """

    def __init__(self, offer: Message, needs: Needs) -> None:
        self._needs = needs
        self._entries = [each for each in offer.get("resources", []) if "revocable" not in each]
        # Mesos counts in thousandths.
        self._left = [
            round(1000 * each.get("scalar", {}).get("value", 0)) for each in self._entries
        ]
        self._ports = [
            (port, each)
            for each in self._entries
            if each["name"] == "ports"
            for span in each.get("ranges", {}).get("range", [])
            for port in range(int(span["begin"]), int(span["end"]) + 1)
            if port in needs.ports
        ]

    def __str__(self) -> str:
        cpus, mebibytes = (self.size(name) / 1000 for name in ("cpus", "mem"))
        return f"{cpus:g} cpus, {mebibytes:g} MiB and {len(self._ports)} usable ports"

    def size(self, name: str) -> int:
        """Return what is left of a scalar resource, in thousandths."""
        pairs = zip(self._left, self._entries, strict=True)
        return sum(left for left, entry in pairs if entry["name"] == name)

    def claim(self) -> tuple[list[Message], int] | None:
        """Take and return the resources and the port of one more worker, if there is room."""
        wanted = {
            "cpus": round(1000 * self._needs.cpus),
            "mem": round(1000 * self._needs.mebibytes),
        }
        if not self._ports or any(self.size(name) < amount for name, amount in wanted.items()):
            return None
        claimed = []
        for n, entry in enumerate(self._entries):
            amount = min(self._left[n], wanted.get(entry["name"], 0))
            if amount:
                self._left[n] -= amount
                wanted[entry["name"]] -= amount
                claimed.append(entry | {"scalar": {"value": amount / 1000}})
        # At random, so that a port which something else holds is not tried again and again.
        port, entry = self._ports.pop(random.randrange(len(self._ports)))
        return [*claimed, entry | {"ranges": {"range": [{"begin": port, "end": port}]}}], port
