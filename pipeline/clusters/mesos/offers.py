"""Cut workers' resources out of an offer."""

from __future__ import annotations

import random
from dataclasses import dataclass

from pipeline.clusters.mesos.master import Message


@dataclass(frozen=True)
class Needs:
    cpus: float
    mebibytes: float
    ports: range  # of which a worker takes one

    def __str__(self) -> str:
        limited = len(self.ports) < 65535
        port = f"a port from {self.ports[0]} to {self.ports[-1]}" if limited else "a port"
        return f"{self.cpus:g} cpus, {self.mebibytes:g} MiB and {port}"


class Offer:
    """One name may stand several times, reserved and not. A claim repeats each entry's marks."""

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
        return sum(
            n for n, each in zip(self._left, self._entries, strict=True) if each["name"] == name
        )

    def claim(self) -> tuple[list[Message], int] | None:
        """The resources and the port of one more worker, if there is room."""
        wanted = {
            "cpus": round(1000 * self._needs.cpus),
            "mem": round(1000 * self._needs.mebibytes),
        }
        if not self._ports or any(self.size(name) < amount for name, amount in wanted.items()):
            return None
        claimed = []
        for n, entry in enumerate(self._entries):
            if amount := min(self._left[n], wanted.get(entry["name"], 0)):
                self._left[n] -= amount
                wanted[entry["name"]] -= amount
                claimed.append(entry | {"scalar": {"value": amount / 1000}})
        # At random, so that a port which something else holds is not tried again and again.
        port, entry = self._ports.pop(random.randrange(len(self._ports)))
        return [*claimed, entry | {"ranges": {"range": [{"begin": port, "end": port}]}}], port
