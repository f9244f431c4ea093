"""The values in a row, above all of `pages`, that are read straight off a response or its HTML.

To add a column to `pages`, declare it in `schemas.PAGES`, and return its value under the same name
from `from_response` or `from_html`. Both run for every page, so keep them cheap. The columns that
say what became of the task, such as `error`, are filled in `batch.py`.
"""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from pipeline.core.messages import Response
from pipeline.steps.extract import markup
from pipeline.steps.extract.page_reader import ParsedPage

if TYPE_CHECKING:
    from pipeline.core.schemas import Row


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


def from_resource(response: Response) -> Row:
    """Return a row of `resource_responses`. A body that was cut off for its size is no error."""
    size = len(response.body) if response.status and not response.error else None
    stated = response.headers.get("content-length", "")
    if size is None and stated.isdecimal() and len(stated) < 19:
        size = int(stated)
    is_cut_off = response.status is not None and "larger than" in (response.error or "")
    return {
        "task": response.job.id,
        "url": response.job.url,
        "status": response.status,
        "error": None if is_cut_off else response.error,
        "content_type": markup.media_type(response.headers),
        "size": size,
        "is_html": markup.media_type(response.headers) == "text/html"
        and markup.is_html(None, response.body),
    }


def from_archived(response: Response) -> Row:
    """Return the row of `archive` for a resource."""
    return {
        "task": response.job.id,
        "url": response.job.url,
        "method": "GET",
        "status": response.status,
        "fetched_at": from_response(response)["fetched_at"],
        "headers": list(response.headers.items()),
        "body": response.body,
    }
