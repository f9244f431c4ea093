"""The values in a row of `pages` that are read straight off a response or its HTML.

To add a column, declare it in `schemas.PAGES`, and return its value under the same name from one
of the two functions here. Both run for every page, so keep them cheap. The columns that say what
became of the task, such as `error`, are filled in `batch.py`.
"""

from __future__ import annotations

import time

from pipeline.core.messages import Response
from pipeline.core.schemas import Row
from pipeline.steps.extract import markup
from pipeline.steps.extract.page_reader import ParsedPage


def from_response(response: Response) -> Row:
    """Return the columns that need no parsing. This runs for every row, of a failed task too.

    The names in `response.headers` are in lower case.
    """
    return {
        "status": response.status,
        "content_type": markup.media_type(response.headers),
        "seconds": response.seconds,
        "fetched_at": int((response.started_at or time.time()) * 1e6),
        "reused": response.reused,
    }


def from_html(page: ParsedPage) -> Row:
    """Return the columns that come from a page's HTML, as the server sent it.

    `page.root` is the lxml tree, and `markup.text_of(element)` gives an element's text. For a page
    that goes to a handler, this runs in the handler process before the handler, so return plain
    values. The columns are null if the response is not HTML, or its handler fails or skips it.
    """
    return {"title": page.title}
