"""These records say what a picture shows: cards, their links, and a tree to arrange them by."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.results.analysis.web import Rows, Web

#: A mark says what has become of a page or link between two crawls. It is an index into these
#: names, or UNMARKED.
MARKS = ("new", "gone", "changed")
NEW, GONE, CHANGED = range(3)
UNMARKED = -1


@dataclass(frozen=True)
class Page:
    """What a card needs to know of one page of the web. `task` is the page's task id."""

    task: int
    url: str
    title: str
    status: int | None
    error: str | None
    redirect_to: str | None
    content_type: str | None
    screenshot: str | None
    mark: int = UNMARKED

    @classmethod
    def at(cls, web: Web, row: int) -> Page:
        [fields] = web.pages.slice(row, 1).to_pylist()
        fields["title"] = (fields["title"] or "").strip()
        fields.setdefault("mark", UNMARKED)  # only a comparison's web has that column
        return cls(**{spec.name: fields[spec.name] for spec in dataclasses.fields(cls)})

    @property
    def is_broken(self) -> bool:
        return self.error is not None or (self.status or 0) >= 400

    @property
    def can_be_shown(self) -> bool:
        return 200 <= (self.status or 0) < 300 and "html" in (self.content_type or "html")


@dataclass(frozen=True)
class Section:
    """A folder of the site that one card stands for. Its counts include the cards below it."""

    name: str  # a host and a path; empty for the hosts that have no card of their own
    pages: int
    broken: int
    marks: tuple[int, ...]  # the number of pages with each of MARKS
    stand_in: Page | None  # its best page with a screenshot


@dataclass(frozen=True)
class Node:
    """One card. It stands for its page alone, or for a section that the page represents."""

    page: Page
    rank: float
    is_seed: bool = False
    section: Section | None = None
    colour: str | None = None  # by default that of its branch


@dataclass(frozen=True)
class Link:
    """An edge between two cards, which stands for `count` links. It is drawn strong or faint."""

    source: int
    target: int
    is_strong: bool
    dom_only: bool = False
    count: int = 1
    mark: int = UNMARKED


@dataclass(frozen=True)
class Scene:
    """All that one picture shows, without positions. A card is known by its index in `nodes`."""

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
    return np.full(len(web), UNMARKED)


def cards_of(web: Web, rows: Sequence[int] | Rows) -> Rows:
    """Return the card of each page of the web, or -1, if the pages in `rows` have the cards."""
    card_of = np.full(len(web), -1)
    card_of[np.asarray(rows, np.int64)] = np.arange(len(rows))
    return card_of
