"""This module places the cards: the seed in the middle, hubs around it, and the rest in rings.

GraphViz's own layouts leave so much space between boxes of this size that the screenshots become
specks. Rings shaped like rounded rectangles fill a landscape sheet, and give each branch a wedge. A
hub is a card with several children.

The unit is a cell, the room that one card of normal size needs with its margin. Two such cards are
clear of each other when they are a unit apart in x or in y.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

Points = npt.NDArray[np.float64]

_HUB_SIZE = 1.7
_ELBOW_ROOM = 0.3  # between a card and its parent, for their edge
_MAX_PUSHES = 200
_SQUARENESS = 4  # a superellipse's exponent
_FIRST_RING = 1.6  # the least half height of a ring
_RING_GAP = 1.12
_HUB_GAP = 1.35  # between the rings of hubs and the rings of the rest
_SPACING = 1.04  # along a ring; over 1 because chords are shorter than arcs
_ASPECT = 1.58
_ONE_RING = 32  # so many pages read better on one wide ring than on two


@dataclass(frozen=True)
class Place:
    """The position of one card's centre, in cells."""

    x: float
    y: float
    size: float  # 1 for a normal card
    branch: int | None  # shared by a hub and the pages under it


def place(
    parents: Sequence[int | None], centre: int | None, sizes: Sequence[float], hub_children: int = 3
) -> list[Place]:
    """Arrange a forest so that no two cards overlap. `centre` is one of its roots."""
    children = defaultdict(list)
    for page, parent in enumerate(parents):
        children[parent].append(page)
    order = []  # depth first, which keeps each branch together on the rings
    stack = children[None][::-1]
    while stack:
        page = stack.pop()
        order.append(page)
        stack += children[page][::-1]
    around = [page for page in order if page != centre]
    hubs = [page for page in around if len(children[page]) >= hub_children]
    is_hub = set(hubs)
    rest = [page for page in around if page not in is_hub]

    points = np.zeros((len(parents), 2))
    if rest:
        inner, outer = _rings(len(hubs), len(rest))
        points[rest] = _deal(outer, len(rest))
        _seat_hubs(points, hubs[::-1], children, inner)
        points = _make_room(points * np.mean([sizes[page] for page in rest]), sizes, parents)

    branches: dict[int | None, int | None] = {hub: number for number, hub in enumerate(hubs)}
    for page in order:
        branches.setdefault(page, branches.get(parents[page]))
    return [
        Place(float(x), float(y), float(sizes[page]), branches[page])
        for page, (x, y) in enumerate(points)
    ]


@dataclass(frozen=True)
class _Ring:
    """A closed line on which cards are seated. Distances along it count the larger of x and y."""

    outline: Points  # clockwise from the left
    distance: Points  # along the outline

    @classmethod
    def of(cls, half_width: float, half_height: float) -> _Ring:
        angle = np.linspace(np.pi, -np.pi, 721)
        circle = np.column_stack([np.cos(angle), np.sin(angle)])
        norm = np.linalg.norm(circle, _SQUARENESS, axis=1, keepdims=True)
        outline = circle / norm * (half_width, half_height)
        steps = np.abs(np.diff(outline, axis=0)).max(axis=1)
        return cls(outline, np.concatenate(([0], np.cumsum(steps))))

    @property
    def capacity(self) -> int:
        return int(self.distance[-1] / _SPACING)

    def seats(self, count: int) -> Points:
        at = np.arange(count) / count * self.distance[-1]
        return np.column_stack([np.interp(at, self.distance, axis) for axis in self.outline.T])


def _rings(hubs: int, rest: int) -> tuple[list[_Ring], list[_Ring]]:
    """Return the rings for the hubs and for the rest, in the smallest sheet that seats them all."""
    height = _FIRST_RING
    while True:
        stretch = (_ASPECT - 1) * height
        outer = [_Ring.of(height + stretch, height)]
        at = height
        while rest > _ONE_RING and _capacity(outer) < rest and at - _RING_GAP >= _FIRST_RING:
            at -= _RING_GAP
            outer.append(_Ring.of(at + stretch, at))
        inner: list[_Ring] = []
        at -= _HUB_GAP
        while _capacity(inner) < hubs and at >= _FIRST_RING:
            inner.append(_Ring.of(at + stretch * 0.7, at))
            at -= _RING_GAP
        if _capacity(outer) >= rest and _capacity(inner) >= hubs:
            return inner, outer
        height *= 1.02


def _capacity(rings: list[_Ring]) -> int:
    return sum(ring.capacity for ring in rings)


def _deal(rings: list[_Ring], count: int) -> Points:
    """Return `count` seats that are spread evenly over the rings, in clockwise order."""
    filled = np.cumsum([0, *(ring.capacity for ring in rings)]) * count // _capacity(rings)
    shares = np.diff(filled)
    seats = np.concatenate([ring.seats(n) for ring, n in zip(rings, shares, strict=True)])
    turns = np.concatenate([np.arange(n) / n for n in shares])
    return seats[np.argsort(turns, kind="stable")]


def _seat_hubs(
    points: Points, hubs: list[int], children: dict[int | None, list[int]], rings: list[_Ring]
) -> None:
    """Give each hub the free seat nearest to its children. A hub comes after those below it."""
    if not hubs:
        return
    # With room to spare a hub may sit anywhere on the ring; otherwise that would waste seats.
    fineness = 8 if 2 * len(hubs) <= _capacity(rings) else 1
    seats = np.concatenate([ring.seats(ring.capacity * fineness) for ring in rings])
    crowding = np.zeros(len(seats))
    for hub in hubs:
        distance = np.linalg.norm(seats - points[children[hub]].mean(axis=0), axis=1)
        points[hub] = seats[np.lexsort((distance, crowding))[0]]
        crowding = np.maximum(crowding, _HUB_SIZE - _apart(seats, points[hub]))


def _make_room(points: Points, sizes: Sequence[float], parents: Sequence[int | None]) -> Points:
    """Push apart the cards that overlap, and then scale the whole until no overlap is left."""
    wanted = np.add.outer(sizes, sizes) / 2
    np.fill_diagonal(wanted, 0)
    roomy = wanted * 1.01
    for page, parent in enumerate(parents):
        if parent is not None:
            roomy[[page, parent], [parent, page]] += _ELBOW_ROOM
    points = points + np.random.default_rng(0).normal(0, 1e-4, points.shape)  # none may coincide
    for _ in range(_MAX_PUSHES):
        ways = points[:, None] - points
        apart = np.abs(ways).max(axis=2) + np.eye(len(points))
        lack = np.maximum(roomy - apart, 0)
        if lack.max() < 0.005:
            break
        points = points + (ways * (0.4 * lack / apart)[..., None]).sum(axis=1)
    apart = np.abs(points[:, None] - points).max(axis=2) + np.eye(len(points))
    return np.asarray(points * max(1, (wanted / apart).max()))


def _apart(points: Points, point: Points) -> Points:
    return np.asarray(np.abs(points - point).max(axis=1))
