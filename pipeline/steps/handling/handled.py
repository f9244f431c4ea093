"""What one call of a handler has given."""

from __future__ import annotations

from dataclasses import dataclass, field

from pipeline.core.messages import NOT_A_PAGE
from pipeline.steps.extract.markup import Markup
from pipeline.steps.handling.effects import Row


@dataclass
class Handled:
    """All the effects of a handler, or the reason why it has none."""

    markup: Markup | None = None  # of the body, without its tree
    tasks: list[str] = field(default_factory=list)
    level: set[str] = field(default_factory=set)  # those of them with `same_depth`
    records: list[Row] = field(default_factory=list)
    error: str | None = None
    traceback: str | None = None
    skipped: str | None = None
    retry_after: float | None = None
    wants_dom: bool = False  # it has not run, since its page is to be rendered first
    wants_media: bool = False  # it has asked for a body that was skipped
    has_read_links: bool = False
    group: int = NOT_A_PAGE  # of like pages, for `--render auto`
    #: After a run on both the HTML and the DOM: how much the DOM added, and whether the records
    #: are nevertheless those of the HTML.
    gain: int | None = None
    prefers_html: bool = False
