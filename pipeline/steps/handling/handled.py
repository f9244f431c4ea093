"""The result of one call of a handler, which travels from the handler process to the worker."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pipeline.core.messages import NOT_A_PAGE, Evidence, Output
from pipeline.steps.extract.page_reader import ParsedPage
from pipeline.steps.handling.effects import StoredRecord

if TYPE_CHECKING:
    from pipeline.core.schemas import Row


@dataclass
class Handled:
    """All the effects of a handler, or the reason why it has none."""

    parsed: ParsedPage | None = None  # the body as the server sent it, without its tree
    html_columns: Row = field(default_factory=dict)  # what `columns.from_html` read from the tree
    tasks: list[str] = field(default_factory=list)  # encoded
    same_depth: set[str] = field(default_factory=set)  # those of `tasks` that add no depth
    records: list[StoredRecord] = field(default_factory=list)
    output: list[Output] = field(default_factory=list)  # which the supervisor adds
    error: str | None = None
    traceback: str | None = None
    skipped: str | None = None  # the reason that the handler gave to `Skip`
    retry_after: float | None = None  # in seconds
    wants_dom: bool = False  # the handler has not run, since its page is to be rendered first
    wants_media: bool = False  # the handler has asked for a body that was skipped
    has_read_links: bool = False  # the handler has asked for `page.links`
    has_read_responses: bool = False  # or for `page.responses`
    evidence: Evidence | None = None  # on traps, if the handler only passes the links on
    group: int = NOT_A_PAGE  # of pages with one template, for `--render auto`
    #: After a run on both the HTML and the DOM: how much the DOM added, and whether the records
    #: are nevertheless those of the HTML.
    gain: int | None = None
    prefers_html: bool = False

    def add_tasks(self, encoded_tasks: list[str], *, same_depth: bool) -> None:
        self.tasks += encoded_tasks
        if same_depth:
            self.same_depth.update(encoded_tasks)
