"""A worker's side of an export of text, which gets batches of stored pages."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from pipeline.core import urls
from pipeline.core.messages import Response
from pipeline.steps.extract import markup
from pipeline.steps.text import content, templates
from pipeline.steps.text.blocks import Block
from pipeline.steps.text.templates import Template

#: Of a longer page in a sample, the middle is left out, since a template lies at the ends.
_MAX_SAMPLED_BLOCKS = 400


class PageText(NamedTuple):
    task: int
    text: str = ""
    markdown: str = ""
    is_canonical: bool = True  # it names no other page as its canonical
    error: str | None = None


def outlines(responses: list[Response]) -> dict[str, list[list[Block]]]:
    """Return the blocks of each page, by its host, for `templates.learn`."""
    by_host = defaultdict(list)
    for response in responses:
        try:
            blocks = content.candidates(response.job.url, _html_of(response))
        except Exception:  # `texts` meets the same error, and reports it
            continue
        del blocks[_MAX_SAMPLED_BLOCKS // 2 : -_MAX_SAMPLED_BLOCKS // 2]
        by_host[urls.host_of(response.job.url)].append([b._replace(markdown="") for b in blocks])
    return by_host


def texts(by_host: Mapping[str, Template], responses: list[Response]) -> list[PageText]:
    """Return the content of each page. One that cannot be read costs no other."""
    pages = []
    for response in responses:
        url = response.job.url
        try:
            template = by_host.get(urls.host_of(url), templates.Template())
            found = content.content_of(url, _html_of(response), template)
        except Exception as error:
            pages.append(PageText(response.job.id, error=f"{type(error).__name__}: {error}"))
        else:
            pages.append(PageText(response.job.id, *found))
    return pages


def _html_of(response: Response) -> str:
    return response.dom or markup.decode(response.headers, response.body)[1]
