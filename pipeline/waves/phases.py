"""The phases of a run, and the order in which they may follow each other."""

from __future__ import annotations

import enum


class Phase(enum.Enum):
    """What the driver is doing. The progress line and the control page show the value."""

    CRAWLING = "crawling"
    #: With --serve, nothing is left, and the driver waits for control to add something.
    IDLE = "waiting for URLs"
    #: A stop was asked for. No request or render starts, and those under way are committed.
    DRAINING = "stopping"
    #: All pages are committed, and those that the map will show are rendered.
    TAKING_PICTURES = "taking pictures"
    ENDED = "ended"


_FOLLOWING = {
    Phase.CRAWLING: (Phase.IDLE, Phase.DRAINING, Phase.TAKING_PICTURES, Phase.ENDED),
    Phase.IDLE: (Phase.CRAWLING, Phase.DRAINING),
    Phase.DRAINING: (Phase.TAKING_PICTURES, Phase.ENDED),
    Phase.TAKING_PICTURES: (Phase.ENDED,),
    Phase.ENDED: (),
}


def check_transition(old: Phase, new: Phase) -> None:
    if new not in _FOLLOWING[old]:
        raise AssertionError(f"a run cannot go from {old.name} to {new.name}")
