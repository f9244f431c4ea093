"""What a picture shows: cards, their links, and a tree to arrange them by."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.results.analysis.web import Rows, Web

#: What may have become of a page between two crawls. A mark is an index here, or -1.
MARKS = ("new", "gone", "changed")
NEW, GONE, CHANGED = range(3)


@dataclass(frozen=True)
class Page:
    task: int
    url: str
    title: str
    status: int | None
    error: str | None
    redirect_to: str | None
    content_type: str | None
    screenshot: str | None
    mark: int = -1

    @classmethod
    def at(cls, web: Web, row: int) -> Page:
        [fields] = web.pages.slice(row, 1).to_pylist()
        fields["title"] = (fields["title"] or "").strip()
        return cls(*(fields.get(spec.name, -1) for spec in dataclasses.fields(cls)))

    @property
    def is_broken(self) -> bool:
        return self.error is not None or (self.status or 0) >= 400

    @property
    def can_be_shown(self) -> bool:
        return 200 <= (self.status or 0) < 300 and "html" in (self.content_type or "html")


@dataclass(frozen=True)
class Section:
    """The counts take in the cards below it."""

    name: str  # a host and a path; empty for the hosts that have no card of their own
    pages: int
    broken: int
    marks: tuple[int, ...]
    stand_in: Page | None  # its best page with a screenshot


@dataclass(frozen=True)
class Node:
    page: Page
    rank: float
    is_seed: bool = False
    section: Section | None = None
    colour: str | None = None  # by default that of its branch


@dataclass(frozen=True)
class Link:
    source: int
    target: int
    is_strong: bool
    dom_only: bool = False
    count: int = 1
    mark: int = -1


@dataclass(frozen=True)
class Scene:
    """Cards are referred to by their position in `nodes`."""

    nodes: list[Node]
    links: list[Link]
    parents: list[int | None]
    centre: int | None
    card_of: Rows  # for each page of the web, or -1
    summary: str
    meanings: tuple[str, str]  # of a strong and a faint edge
    colours: dict[str, str] = dataclasses.field(default_factory=dict)  # meaning, by colour


def marks_of(web: Web) -> Rows:
    if "mark" in web.pages.column_names:
        return np.asarray(web.pages["mark"].to_numpy(), np.int64)
    return np.full(len(web), -1)


def cards_of(web: Web, rows: Sequence[int] | Rows) -> Rows:
    card_of = np.full(len(web), -1)
    card_of[np.asarray(rows, np.int64)] = np.arange(len(rows))
    return card_of
