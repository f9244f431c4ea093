"""This module places the cards: the seed in the middle, hubs around it, and the rest in rings.

GraphViz's own layouts leave so much space between boxes of this size that the screenshots become
specks. Rings shaped like rounded rectangles fill a landscape sheet, and give each branch a wedge. A
hub is a card with several children. Cards then trade seats, so that each lies by its parent.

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
#: An edge from the centre to a hub may be long, so it counts for this share of any other edge.
_CENTRE_PULL = 0.1
_MIN_GAIN = 0.5  # in squared cells; a smaller gain is not worth breaking the order of the ring
_NEAR = 2.8  # a card that is this near to its parent and its children seeks no other seat
_MAX_TRADING_ROUNDS = 20
_FREE_SEAT_GAP = 1.25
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
        seats = np.concatenate([points, _free_seats(points, outer[-1])])
        _draw_together(seats, parents, centre)
        points = seats[: len(parents)]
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


def _free_seats(points: Points, ring: _Ring) -> Points:
    """Return the places on a grid within the ring that are clear of all cards and the centre."""
    half = ring.outline.max(axis=0)
    across, down = (np.arange(-reach, reach + 1) for reach in half // _FREE_SEAT_GAP)
    grid = np.stack(np.meshgrid(across, down), axis=-1).reshape(-1, 2) * _FREE_SEAT_GAP
    is_within = np.linalg.norm(grid / half, _SQUARENESS, axis=1) < 1
    is_clear = np.abs(grid[:, None] - points).max(axis=2).min(axis=1) >= _RING_GAP
    return np.asarray(grid[is_within & is_clear & (np.abs(grid).max(axis=1) > _HUB_SIZE)])


def _draw_together(points: Points, parents: Sequence[int | None], centre: int | None) -> None:
    """Let cards trade seats for as long as that brings children closer to their parents.

    The rings alone spread a large branch around the sheet, and may seat a hub far from the hub
    above it. The cost of a seating is the sum of the squared lengths of the tree's edges.
    `points` has the seat of each card, and then the seats that are free.
    """
    movable = np.array([seat for seat in range(len(points)) if seat != centre])
    pull = np.zeros((len(points), len(points)))
    for page, parent in enumerate(parents):
        if parent is not None and parent != centre:
            pull[page, parent] = pull[parent, page] = 1
        elif parent is not None and page in parents:  # the centre's other children keep to the ring
            pull[page, parent] = pull[parent, page] = _CENTRE_PULL
    strength = pull.sum(axis=1)
    wanted = pull @ points  # for each card, the weighted sum of its neighbours' positions
    for _ in range(_MAX_TRADING_ROUNDS):
        has_traded = False
        for page in movable[strength[movable] > 0]:
            ways = points - points[page]
            lengths = (ways**2).sum(axis=1)
            if not (lengths[pull[page] == 1] > _NEAR**2).any():
                continue
            squares = (points**2).sum(axis=1)
            # This is the change in cost from a trade with each card. The last term is there
            # because an edge between the two keeps its length.
            change = (
                (strength[page] - strength) * (squares - squares[page])
                - 2 * (ways * (wanted[page] - wanted)).sum(axis=1)
                + 2 * pull[page] * lengths
            )
            other = movable[change[movable].argmin()]
            if change[other] < -_MIN_GAIN:
                wanted += np.outer(pull[page] - pull[other], ways[other])
                points[[page, other]] = points[[other, page]]
                has_traded = True
        if not has_traded:
            break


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
        apart = _all_apart(points)
        lack = np.maximum(roomy - apart, 0)
        if lack.max() < 0.005:
            break
        push = 0.4 * lack / apart
        points = points + points * push.sum(axis=1, keepdims=True) - push @ points
    return np.asarray(points * max(1, (wanted / _all_apart(points)).max()))


def _all_apart(points: Points) -> Points:
    """Return the distance between each two points, with 1 from a point to itself."""
    across, down = (np.abs(np.subtract.outer(axis, axis)) for axis in points.T)
    return np.asarray(np.maximum(across, down) + np.eye(len(points)))


def _apart(points: Points, point: Points) -> Points:
    return np.asarray(np.abs(points - point).max(axis=1))
